"""Counters of dispatches, kernels, passes or whole profiles, side by side."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rcpnb.core.errors import OptionError, suggestion
from rcpnb.core.importing.counter_table import counter_columns
from rcpnb.core.model.counter_catalogue import ESTIMATED, Better, meaning
from rcpnb.core.model.tables import SIZE_AXES, SIZES
from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.row_lookup import read_rows
from rcpnb.core.util.kernel_names import matching

MOST_COMPARED = 8
#: What a value is, by what is compared.
METHODS = {
    "kernels": "Each value, the time too, is a mean over the kernel's fully measured launches. A total is their sum.",
    "dispatches": "Each value is one dispatch's.",
    "passes": "Each value, the time too, is a mean over the fully measured launches of that pass.",
    "profiles": "Counts, sizes and times are totals of the measured dispatches. The rest are means, weighted by time.",
}
_ADDING_UNITS = {"count", "cycles", "bytes", "KiB", "ns"}
_PASS = re.compile(r"(.*)_pass_(\d+)")

#: A profile's label, and a kernel's name, a dispatch's row, a pass's number or None for all of it.
Item = tuple[str, Any]


@dataclass(frozen=True)
class CounterFacts:
    unit: str
    better: Better
    description: str
    sources: list[str]
    simulated: bool
    #: Why values are missing.
    reasons: list[str]

    @property
    def estimated(self) -> bool:
        return any(reason.startswith(ESTIMATED) for reason in self.reasons)


class Counters:
    """The counters of one or more profiles, by their labels."""

    def __init__(self, traces: Mapping[str, Trace]) -> None:
        self.traces = dict(traces)

    @cached_property
    def values(self) -> dict[str, pd.DataFrame]:
        """Floats, a row for each measured dispatch, with the dispatch's time as one more counter."""
        return {label: _values(trace) for label, trace in self.traces.items()}

    @property
    def empty(self) -> bool:
        return all(trace.counters.empty for trace in self.traces.values())

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(str(name) for frame in self.values.values() for name in frame))

    def items(self, by: str, most: int) -> list[Item]:
        """What can be compared. Kernels with the most time come first, beside their namesakes in other profiles."""
        if by == "kernels":
            times = [
                _measured_kernels(trace)["duration_ns"]
                .reindex(trace.counters.index)
                .groupby(trace.counters["name"], observed=True)
                .sum()
                for trace in self.traces.values()
            ]
            order = (
                pd.concat(times)
                .groupby(level=0, observed=True)
                .sum()
                .sort_values(ascending=False, kind="stable")
                .index[:most]
            )
            found = [
                (label, name)
                for name in order
                for label, own in zip(self.traces, times, strict=True)
                if name in own.index
            ]
        elif by == "dispatches":
            found = [
                (label, row)
                for label, frame in self.values.items()
                for row in frame.index[: most // len(self.traces)].tolist()
            ]
        elif by == "passes":
            found = [
                (label, number)
                for label, frame in self.values.items()
                for number in sorted({int(match[2]) for match in map(_PASS.fullmatch, frame.columns) if match})
            ]
        elif by == "profiles":
            found = [(label, None) for label in self.traces]
        else:
            raise OptionError(f"Counters cannot be compared by {by!r}. {suggestion(str(by), METHODS)}")
        return found[:most]

    def find(self, by: str, wanted: Any) -> list[Item]:
        """The items that a name, row, pass or label means, in each profile that has it."""
        if by == "dispatches":
            found = [
                (label, wanted)
                for label, frame in self.values.items()
                if isinstance(wanted, int | np.integer) and wanted in frame.index
            ]
            hint = "Give a row of the counters table."
        else:
            keys = {item: item[0] if by == "profiles" else item[1] for item in self.items(by, 2**31)}
            fitting = matching(map(str, keys.values()), str(wanted)) if by == "kernels" else [str(wanted)]
            found = [item for item, key in keys.items() if str(key) in fitting]
            hint = suggestion(str(wanted), set(map(str, keys.values()))) if keys else "There are none."
        if not found:
            raise OptionError(f"{wanted!r} is not among the measured {by}. {hint}")
        return list(found)

    def label(self, by: str, item: Item) -> str:
        profile, key = item
        if by == "profiles":
            return profile
        own = f"pass {key}" if by == "passes" else key
        if by == "dispatches":
            own = f"#{key} {self.traces[profile].counters.at[key, 'name']!s}"
        return f"{profile}: {own}" if len(self.traces) > 1 else str(own)

    def compare(self, by: str, items: Sequence[Item]) -> pd.DataFrame:
        """A row for each counter and a column for each item."""
        columns = [self._column(by, *item).rename(self.label(by, item)) for item in items]
        return pd.concat(columns, axis="columns", sort=False).rename_axis("counter") if columns else pd.DataFrame()

    def launches(self, by: str, item: Item) -> tuple[int, int]:
        """How many launches an item's values are from, and how many it had."""
        profile, key = item
        used = len(self.values[profile] if by == "profiles" else self._averaged(by, *item))
        names = self.traces[profile].kernels["name"]
        had = 1 if by == "dispatches" else names.isin([key]).sum() if by == "kernels" else len(names)
        return used, max(int(had), used)

    def totals(self, item: Item) -> "pd.Series[float]":
        """For a kernel, the sums over the launches behind its means. Rates and shares have none."""
        sums = self._averaged("kernels", *item).sum(skipna=False, min_count=1)
        return sums[[self.facts(str(name)).unit in _ADDING_UNITS for name in sums.index]]

    def sizes(self, item: Item) -> list[tuple[int, ...]]:
        """The global sizes behind a kernel's means, most frequent first. Empty if all its launches have one size."""
        kernels = self.traces[item[0]].kernels
        sizes = kernels.loc[kernels["name"].isin([item[1]]), SIZE_AXES["global"]].dropna()
        if len(sizes.drop_duplicates()) < 2:
            return []
        used = sizes[sizes.index.isin(self._averaged("kernels", *item).index)]
        return list(used.value_counts().index)

    def count(self, by: str) -> int:
        """Of the items that could be compared."""
        return sum(map(len, self.values.values())) if by == "dispatches" else len(self.items(by, 2**31))

    def facts(self, counter: str) -> CounterFacts:
        notes = self._notes.get(counter, {})
        known = meaning(counter)
        return CounterFacts(
            unit=next(iter(notes.get("unit", [])), known.unit if known else ""),
            better=known.better if known else None,
            description=next(iter(notes.get("description", [])), known.description if known else ""),
            sources=notes.get("source", []),
            simulated=True in notes.get("simulated", []),
            reasons=notes.get("reason", []),
        )

    @cached_property
    def _notes(self) -> dict[str, dict[str, list[Any]]]:
        """The distinct things said of each counter. What is said of one pass is said of the counter too."""
        notes: dict[str, dict[str, list[Any]]] = {}
        for trace in self.traces.values():
            for note in trace.counter_notes.drop(columns="kernel").drop_duplicates().to_dict("records"):
                name = str(note.pop("counter"))
                for counter in {name, _PASS.sub(r"\1", name)}:
                    for field, value in note.items():
                        said = notes.setdefault(counter, {}).setdefault(str(field), [])
                        if pd.notna(value) and value not in said:
                            said.append(value)
        return notes

    def _averaged(self, by: str, profile: str, key: Any) -> pd.DataFrame:
        """The dispatches behind a column. Means over different ones could not be read side by side."""
        frame = self.values[profile]
        if by == "dispatches":
            return frame.loc[[key]]
        if by == "kernels":
            frame = frame[self.traces[profile].counters["name"].isin([key])]
        else:
            own = {
                match[0]: match[1] for match in map(_PASS.fullmatch, frame.columns) if match and int(match[2]) == key
            }
            frame = frame[list(own)].rename(columns=own)
        known = frame.notna().loc[:, frame.notna().any()]
        if (is_whole := known.all(axis="columns")).any():
            return frame[is_whole]
        # Launches that cannot be repeated take the passes in turn. Those of one size then stand for each other.
        sizes = self.traces[profile].kernels[SIZES].reindex(frame.index)
        size = sizes.groupby(SIZES, dropna=False).ngroup()
        return frame[size == known.groupby(size).any().sum(axis="columns").idxmax()]

    def _column(self, by: str, profile: str, key: Any) -> "pd.Series[float]":
        frame = self.values[profile]
        if by != "profiles":
            return self._averaged(by, profile, key).mean()
        timed = "duration_ns" in frame and (frame["duration_ns"] > 0).all()
        weights = frame["duration_ns"] if timed else pd.Series(1.0, frame.index)
        means = frame.mul(weights, axis="index").sum(min_count=1) / frame.notna().mul(weights, axis="index").sum()
        # A total that lacks some dispatches would look like a saving.
        totals = frame.sum(skipna=False, min_count=1)
        adds = [self.facts(name).unit in _ADDING_UNITS for name in frame.columns]
        return pd.Series(np.where(adds, totals, means), frame.columns, float)


def _measured_kernels(trace: Trace) -> pd.DataFrame:
    return read_rows(trace, "kernels", trace.counters.index.to_numpy())


def _values(trace: Trace) -> pd.DataFrame:
    own = trace.counters[counter_columns(trace.counters)].select_dtypes("number")
    times = (
        _measured_kernels(trace)
        .filter(regex=r"^duration_ns(_pass_\d+)?$")
        .reindex(own.index)
        .dropna(axis="columns", how="all")
    )
    frame = pd.concat([times.drop(columns=own.columns, errors="ignore"), own], axis="columns")
    numbers = frame.to_numpy(float, na_value=np.nan)
    return pd.DataFrame(np.where(np.isfinite(numbers), numbers, np.nan), own.index, frame.columns.astype(str))
