"""Merges the counters of repeated runs of one program, each of which measured one pass."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from rcpnb.core.errors import OptionError
from rcpnb.core.importing.counter_table import counter_columns, derived_columns
from rcpnb.core.merging.stacks import joined_stacks
from rcpnb.core.merging.thread_matching import ambiguous_threads, match_threads, thread_rows
from rcpnb.core.model import tables
from rcpnb.core.model.columns import plain_index
from rcpnb.core.model.renumbering import RowMap, renumbered
from rcpnb.core.model.run_info import RunInfo
from rcpnb.core.model.tables import SIZES, stack
from rcpnb.core.model.trace import Trace
from rcpnb.core.util.groupby import Rows
from rcpnb.core.util.units import counted

_LAUNCH = ["name", "device", "call_index", *SIZES]
_RESOURCES = ["local_memory_bytes", "registers", "scalar_registers", "scratch_registers"]
#: These change when threads take turns differently, as kernel objects are numbered by their first launch.
_GLOBAL_ORDER = ["execution_order", "method"]
#: These mean nothing outside their own run.
_OF_ONE_RUN = ["start_ns", "end_ns", "queued_ns", "submit_ns", "call", "queue", "operator"]


def merge_traces(traces: Sequence[Trace]) -> Trace:
    """The first trace, with the counters of all. Dispatches that it lacks follow its own."""
    if not traces:
        raise OptionError("There is nothing to merge. Give a profile for each pass.")
    if len(traces) == 1:
        return traces[0]
    if any("tid_pass_0" in trace.kernels for trace in traces):
        raise OptionError("One of these profiles is already merged. Give the profile of each single pass.")
    places, ambiguous = _places(traces)
    traces = [_without_ambiguous_values(*each) for each in zip(traces, ambiguous, strict=True)]
    count = max(int(place.max(initial=-1)) for place in places) + 1
    stacks, stack_ids = joined_stacks([trace.table("stacks") for trace in traces])
    kernels = _kernels(traces, places, count, stack_ids)
    has_use = stacks["stack"].isin(traces[0].table("stacks")["stack"]) | stacks["stack"].isin(kernels["stack"])
    counters, notes = _counters(traces, places, kernels)
    others = [name for name, table in tables.TABLES.items() if table.indexed_like == "kernels" and name != "counters"]
    merged = traces[0].replace(
        kernels=kernels,
        stacks=stacks[has_use].reset_index(drop=True),
        sources={name: text for trace in reversed(traces) for name, text in trace.sources.items()},
        counters=counters,
        counter_notes=notes,
        info=RunInfo.merged([trace.info for trace in traces], "passes"),
        **{name: _first_of_each(name, [trace.table(name) for trace in traces], traces, places) for name in others},
    )
    if partial := int((np.bincount(np.concatenate(places), minlength=count) < len(traces)).sum()):
        merged.warn(
            "passes_differ",
            f"The launches differ between the runs, so the program is not deterministic: {partial:,} of {count:,} "
            "rows lack some passes. Fix its seeds and inputs, or use kernel replay.",
        )
    return merged


def _places(traces: Sequence[Trace]) -> tuple[list[Rows], list[pd.DataFrame]]:
    """For each trace, the merged row of each of its kernels, and the kernels for which that is a guess."""
    launches = [_launches(trace) for trace in traces]
    shared = [column for column in launches[0] if all(column in each for each in launches)]
    both = pd.concat([each[shared] for each in launches], ignore_index=True)
    ends = np.cumsum([len(each) for each in launches])[:-1]
    keys: list[Any] = [
        np.split(both.groupby(columns, observed=True, dropna=False).ngroup().to_numpy(), ends)
        for columns in (shared, [column for column in shared if column not in _GLOBAL_ORDER])
    ]
    threads = [thread_rows(trace.kernels) for trace in traces]
    places, count = [np.arange(len(launches[0]))], len(launches[0])
    groups, ambiguous = list(threads[0]), [pd.DataFrame()]
    for number in range(1, len(traces)):
        partners = match_threads(*([[key[run][rows] for rows in threads[run]] for key in keys] for run in (0, number)))
        place = np.full(len(launches[number]), -1)
        for own, partner in partners.items():
            rows = threads[number][partner][: len(groups[own])]
            place[rows] = groups[own][: len(rows)]
        group = np.full(len(place), -1)
        for thread, its_group in ambiguous_threads(
            *([keys[-1][run][rows] for rows in threads[run]] for run in (0, number))
        ).items():
            group[threads[number][thread]] = its_group
        unsure = {"group": group, "launch": keys[-1][number], "is_paired": place >= 0}
        ambiguous.append(pd.DataFrame(unsure, traces[number].kernels.index)[group >= 0])
        new = np.flatnonzero(place < 0)
        place[new] = count + np.arange(len(new))
        count += len(new)
        for own, partner in partners.items():
            groups[own] = max(groups[own], place[threads[number][partner]], key=len)
        places.append(place)
    return places, ambiguous


def _without_ambiguous_values(trace: Trace, unsure: pd.DataFrame) -> Trace:
    """A value stays only if the dispatches that it could be swapped with all have the same."""
    if unsure.empty:
        return trace

    def certain(column: "pd.Series[Any]") -> "pd.Series[Any]":
        alike = column.reindex(unsure.index).groupby([unsure["group"], unsure["launch"]])
        agrees = (alike.transform("nunique") == 1) & (alike.transform("count") == alike.transform("size").clip(2))
        return column.mask(column.index.isin(unsure.index[unsure["is_paired"] & ~agrees]))

    kernels = trace.kernels.assign(**{name: certain(trace.kernels[name]) for name in ("tid", "duration_ns")})
    counters = trace.counters.assign(
        **{name: certain(trace.counters[name]) for name in counter_columns(trace.counters)}
    )
    lost = counters.isna() & trace.counters.notna()
    result = trace.replace(
        kernels=kernels, counters=counters, counter_notes=trace.counter_notes.copy(), info=deepcopy(trace.info)
    )
    if count := int(lost.any(axis=1).sum()):
        reason = (
            f"Counters of {counted(count, 'row')} are left out: several threads or processes launch the same "
            "kernels, so the launches cannot be matched between runs. Use kernel replay, or open this pass by itself."
        )
        notes = result.counter_notes
        _add_reason(notes, notes["counter"].isin(lost.columns[lost.any()]), reason)
        result.warn("passes_ambiguous", reason)
    return result


def _add_reason(notes: pd.DataFrame, rows: "pd.Series[bool] | bool", reason: str) -> None:
    """To those of the rows that are about all kernels."""
    general = notes["kernel"].isna() & rows
    notes.loc[general, "reason"] = (notes.loc[general, "reason"].fillna("") + " " + reason).str.strip()


def _launches(trace: Trace) -> pd.DataFrame:
    """What must agree for two rows to be one dispatch. Only columns that every run has are compared."""
    kernels = trace.kernels
    if "execution_order" not in kernels:
        kernels = kernels.assign(execution_order=np.arange(len(kernels)) + 1)
    launches = kernels.filter([*_LAUNCH, *_GLOBAL_ORDER, *["rank"] * bool(kernels["rank"].count())])
    return launches.join(trace.occupancy.filter(_RESOURCES)) if len(trace.occupancy) else launches


def _moved(frame: Any, trace: Trace, place: Rows) -> Any:
    return frame.set_axis(place[trace.kernels.index.get_indexer(frame.index)])


def _first_of_each(table: str, frames: list[pd.DataFrame], traces: Sequence[Trace], places: list[Rows]) -> pd.DataFrame:
    moved = [_moved(*each) for each in zip(frames, traces, places, strict=True)]
    whole = stack(table, moved, keep_index=True)
    return plain_index(whole[~whole.index.duplicated()].sort_index())


def _kernels(traces: Sequence[Trace], places: list[Rows], count: int, stack_ids: list[RowMap]) -> pd.DataFrame:
    frames = [traces[0].kernels, *(trace.kernels.drop(columns=_OF_ONE_RUN) for trace in traces[1:])]
    frames = [
        renumbered(tables.TABLES["kernels"], each, {"stack": ids}) for each, ids in zip(frames, stack_ids, strict=True)
    ]
    if not all("execution_order" in frame for frame in frames):
        frames = [frame.drop(columns="execution_order", errors="ignore") for frame in frames]
    kernels = _first_of_each("kernels", frames, traces, places)
    for column in ("tid", "duration_ns"):
        for number, (trace, place) in enumerate(zip(traces, places, strict=True)):
            if column == "tid" or trace.kernels[column].notna().any():
                own = _moved(trace.kernels[column], trace, place).reindex(range(count))
                kernels[f"{column}_pass_{number}"] = own
                kernels[column] = kernels[column].fillna(own)
    return kernels


def _counters(traces: Sequence[Trace], places: list[Rows], kernels: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    moved = [_moved(trace.counters, trace, place) for trace, place in zip(traces, places, strict=True)]
    rows = np.unique(np.concatenate([frame.index for frame in moved]))
    uses = Counter(name for frame in moved for name in counter_columns(frame))
    columns: dict[str, dict[str, Any]] = {name: {} for name in uses}
    notes = []
    for number, (trace, place, frame) in enumerate(zip(traces, places, moved, strict=True)):
        titles = {name: f"{name}_pass_{number}" if uses[name] > 1 else name for name in counter_columns(frame)}
        for name, title in titles.items():
            columns[name][title] = frame[name].reindex(rows)
        own = trace.counter_notes
        notes.append(
            own.assign(
                counter=own["counter"].astype("string").replace(titles),
                kernel=own["kernel"].map(pd.Series(place, trace.kernels.index, tables.INT)),
            )
        )
        if lacking := len(rows) - len(frame):
            reason = f"Pass {number} has no match for {lacking:,} of {len(rows):,} dispatches."
            _add_reason(notes[-1], True, reason)
    passes = sum(frame["passes"].fillna(1).reindex(rows, fill_value=0) for frame in moved)
    values = {title: column for titled in columns.values() for title, column in titled.items()}
    counters = pd.DataFrame({"name": kernels["name"].iloc[rows], "passes": passes, **values}, index=rows)
    derived = derived_columns(counters)
    return plain_index(counters[[*counters.columns.drop(derived), *derived]]), stack("counter_notes", notes)
