"""The largest part of a budget, in one sentence."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from rcpnb.core.analysis.dependencies.critical_path import critical_path
from rcpnb.core.analysis.dependencies.graph import Graph, quick_graph
from rcpnb.core.analysis.dependencies.largest_savings import kernels_to_tune, saving_without
from rcpnb.core.analysis.host_budget import host_budget
from rcpnb.core.analysis.host_time import RUNNING, UNKNOWN, UNSAMPLED, activity_words, host_samples
from rcpnb.core.analysis.summary import summary_by
from rcpnb.core.analysis.time_budget import Budget
from rcpnb.core.apis.call_kinds import Kind, call_kinds, kind_of
from rcpnb.core.model.excluded_time import REASONS
from rcpnb.core.model.run_warning import FALSELY_IDLE
from rcpnb.core.model.tables import COMMAND_TABLES
from rcpnb.core.model.trials import own_count, trial_count
from rcpnb.core.util import units
from rcpnb.core.util.intervals import joined, length_ns, outside_ns, spans_of
from rcpnb.core.util.kernel_names import short_name

_LONGEST_NAME = 60
_SAVERS = {"computing": "kernels", "copying": "copies", "host": "host code", "api_calls": "API calls"}
_ON_PATH = {"computing": ["kernel"], "copying": ["transfer"], "host": ["host"], "api_calls": ["call", "delay"]}
_WAYS = {
    "to_device": "to the device",
    "to_host": "to the host",
    "on_device": "within the device",
    "between_devices": "between devices",
}


def bottleneck(budget: Budget) -> str | None:
    """None where the profile shows neither samples nor use of a GPU API in a known time."""
    own = {cause: spent for cause, spent in budget.parts.items() if cause not in REASONS}
    if not any(spent for cause, spent in own.items() if cause != "host"):
        return _without_device(budget)
    cause, total = max(own, key=own.__getitem__), sum(own.values())
    subject, detail = _CAUSES[cause]
    subject += " and tuning" * (cause == "compiling" and trial_count(budget.trace) > 0)
    lead = "The bottleneck is" if 2 * own[cause] > total else "No one cause dominates; the largest is"
    share = f"{units.duration(own[cause])}, {_share(budget, cause)}"
    for code, reason in FALSELY_IDLE.items():
        if cause in ("api_calls", "host") and budget.trace.info.warnings_of(code):
            return f"The bottleneck is not known: {reason}, so the device may only look idle."
    if cause in ("api_calls", "host") and (untimed := _untimed(budget)):
        return (
            f"The bottleneck is not known: {share}, shows no device work, "
            f"but {units.counted(untimed, 'command')} had no times."
        )
    # Counters hold each launch until it ends. The time between launches is then not that of a normal run.
    if cause in ("api_calls", "host") and (counting := budget.trace.info.counter_overhead_ns or 0) > total:
        return (
            f"The bottleneck is not known: rcpnb took {units.duration(counting)} to measure the launches one at a "
            f"time, and the program itself took only {units.duration(total)}. "
            "Profile without counters or captures to find it."
        )
    said = f"{lead} {subject}: {', '.join(filter(None, [share, detail(budget)]))}.".replace("….", "…")
    return _checked_by_replay(budget, cause, said) if cause in ("computing", "copying") else said


def _share(budget: Budget, cause: str) -> str:
    total = sum(spent for each, spent in budget.parts.items() if each not in REASONS)
    whole = "the wall time" if total == budget.wall_ns else "the program's own recorded time"
    return f"{budget.parts[cause] / total:.0%} of {whole}"


def _checked_by_replay(budget: Budget, cause: str, said: str) -> str:
    """The budget gives the device all the time that it works, even if the host is slower still."""
    if not (graph := quick_graph(budget.trace)):
        return said
    if cause == "computing" and len(kernels := kernels_to_tune(budget.trace)):
        name, most = _clipped_name(kernels.index[0]), units.duration(kernels.iloc[0])
        said += f" Other work overlaps the longest kernel. Start with {name}, where tuning can save up to {most}."
    elif 2 * (saving := saving_without(graph, cause)) < budget.parts[cause]:
        return _behind_other_work(budget, graph, cause, saving) or (
            f"{said} Other work overlaps it, so {_limit(cause, saving)}."
        )
    return said


def _limit(cause: str, saving: int) -> str:
    return f"faster {_SAVERS[cause]} would save " + (f"at most {units.duration(saving)}" if saving else "nothing")


def _behind_other_work(budget: Budget, graph: Graph, cause: str, saving: int) -> str | None:
    """None unless another cause has clearly more to save."""
    savings = pd.Series({each: saving if each == cause else saving_without(graph, each) for each in _SAVERS})
    if (best := str(savings.idxmax())) == cause or savings[best] < 2 * saving:
        return None
    path = critical_path(graph)
    on_path = path[path["kind"].isin(_ON_PATH[best])]
    total, where = int(on_path["duration_ns"].sum()), _line_on_path(budget, on_path, is_host=best == "host")
    own_ns = int(path["duration_ns"][~path["kind"].isin(REASONS)].sum())
    whole = "the critical path" if own_ns == path["duration_ns"].sum() else "the program's own critical path"
    facts = [units.duration(total), f"{total / own_ns:.0%} of {whole}", where]
    return (
        f"The bottleneck is {best if best == 'copying' else _SAVERS[best]}: {', '.join(filter(None, facts))}. "
        f"{_SAVERS[cause].capitalize()} run for {_share(budget, cause)}, but {_limit(cause, saving)}."
    )


def _line_on_path(budget: Budget, pieces: pd.DataFrame, *, is_host: bool) -> str:
    """Without samples, host code is known only by the call that came next."""
    word, parts = "before" if is_host else "at", [pieces]
    if is_host and budget.trace.row_count("samples"):
        word, parts = "at", []
        for chunk in host_samples(budget.trace):
            rows = chunk.dropna(subset=["start_ns", "end_ns"])
            starts, ends = spans_of(rows)
            parts.append(rows.assign(duration_ns=ends - starts - outside_ns((starts, ends), spans_of(pieces))))
    lines = pd.concat(parts).groupby(["file", "line"], observed=True, as_index=False)[["duration_ns"]].sum()
    if 2 * lines["duration_ns"].sum() < pieces["duration_ns"].sum():
        return ""
    return _largest({f"{word} {file.rpartition('/')[2]}, line {line}": ns for file, line, ns in lines.to_numpy()}, str)


def _without_device(budget: Budget) -> str | None:
    if any(map(budget.trace.row_count, ("calls", *COMMAND_TABLES))) or not host_budget(budget).is_known:
        return None
    said = [f"No GPU call was recorded. Host code took {units.duration(budget.parts['host'])}", _host(budget)]
    return f"{', '.join(filter(None, said))}."


def _untimed(budget: Budget) -> int:
    """Zero if they are too few to hide much."""
    count, untimed, unfinished = 0, 0, False
    for name in ("kernels", "transfers"):
        for work in budget.trace.chunks(name, ["start_ns", "state"]):
            count, untimed = count + len(work), untimed + int(work["start_ns"].isna().sum())
            unfinished |= bool((work["state"] == "unfinished").any())
    return untimed if unfinished or 10 * untimed > count else 0


def _largest(totals: Mapping[Any, Any], wording: Callable[[str], str]) -> str:
    if not (whole := sum(totals.values())):
        return ""
    largest = max(totals, key=totals.__getitem__)
    share = totals[largest] / whole
    return f"{_amount(share)} of it {wording(_clipped_name(largest))}" if share >= 0.1 else ""


def _clipped_name(name: Any) -> str:
    short = short_name(str(name))
    return short if len(short) <= _LONGEST_NAME else f"{short[: _LONGEST_NAME - 1]}…"


def _amount(share: float) -> str:
    return "all" if share >= 0.9995 else "nearly all" if share >= 0.95 else f"{share:.0%}"


def _times(summary: pd.DataFrame) -> dict[Any, Any]:
    return summary["total_ns"][summary.index.notna()].dropna().to_dict()


def _computing(budget: Budget) -> str:
    return _largest(_times(summary_by(budget.trace, "kernels", ["name"])), "in {}".format)


def _copying(budget: Budget) -> str:
    directions = summary_by(budget.trace, "transfers", ["direction"], ["bytes"])
    moved, count = directions["bytes"].sum(min_count=1), own_count(budget.trace, "transfers")
    way = _largest(_times(directions), lambda direction: _WAYS.get(direction, direction))
    amount = "" if pd.isna(moved) else f"for {units.size(moved)} in {units.counted(count, 'transfer')}"
    return ", ".join(filter(None, [way, amount]))


def _compiling(budget: Budget) -> str:
    """One compiler may call another, or the API. The outermost gets the time."""
    events = budget.trace.where("host_events", pc.field("kind") == "compile").sort_values("start_ns")
    events = events[(events["end_ns"] > events["end_ns"].cummax().shift(fill_value=0)).fillna(False)]
    totals: Counter[str] = Counter()
    for compiler, name, length in (
        events[["compiler", "name", "duration_ns"]].dropna(subset="duration_ns").itertuples(False)
    ):
        totals[f"in {compiler}" + (f", for {name}" if pd.notna(name) else "")] += length
    cover = joined([spans_of(events)])
    for calls in budget.trace.chunks("calls", ["name", "start_ns", "end_ns"]):
        calls = calls[call_kinds(calls) == Kind.COMPILE].dropna(subset=["start_ns", "end_ns"])
        lengths = pd.Series(outside_ns(spans_of(calls), cover), calls["name"])
        totals.update({f"in {name}": total for name, total in lengths.groupby(level=0, observed=True).sum().items()})
    totals["at kernels' first launches, which a second run skips"] = length_ns(budget.compiled_at_launch)
    return _largest(totals, str)


def _api_calls(budget: Budget) -> str:
    def wording(name: str) -> str:
        return f"in {name}" + ", waiting for work to start or be reported" * (kind_of(name) == Kind.WAIT)

    return _largest(budget.idle_ns_by_function(), wording)


def _host(budget: Budget) -> str:
    """Its most expensive line. Without samples, only the call that came next is known."""
    if not (host := host_budget(budget)).is_known:
        return _before_calls(budget)
    place = host.places()[0]
    activity, spent = place.activities.most_common(1)[0]
    doing = f", {activity_words(activity)}" * (activity not in (RUNNING, UNKNOWN) and spent >= 0.9 * place.total_ns)
    if host.parts[UNSAMPLED] > host.parts.total() / 2:
        return f"{host.parts[UNSAMPLED] / host.parts.total():.0%} of it not sampled"
    share = place.total_ns / host.parts.total()
    return f"{_amount(share)} of it at {place}{doing}" if share >= 0.1 else "spread over many lines"


def _before_calls(budget: Budget) -> str:
    if not budget.trace.row_count("calls"):
        return ""
    totals: Counter[str] = Counter()
    for call, length in budget.host_ns_by_next_call().items():
        if call is None:
            totals["after the last call"] += length
            continue
        name, file, line, is_first = call
        if pd.notna(file) and pd.notna(line):
            totals[f"before {file.rpartition('/')[2]}, line {line}"] += length
        else:
            totals["before the first call" if is_first else f"before {name}"] += length
    return _largest(totals, str)


_CAUSES: dict[str, tuple[str, Callable[[Budget], str]]] = {
    "computing": ("computing on the device", _computing),
    "copying": ("copying", _copying),
    "compiling": ("compiling", _compiling),
    "api_calls": ("API calls with the device idle", _api_calls),
    "host": ("host code with the device idle", _host),
}
