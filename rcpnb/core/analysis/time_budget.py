"""Where the wall time went. Each instant goes to the first cause that was active, so the parts add up."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcpnb.core.apis.call_kinds import Kind, call_kinds
from rcpnb.core.model.excluded_time import REASONS, excluded_ranges
from rcpnb.core.model.tables import COMMAND_TABLES, SIZES
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import without_trials
from rcpnb.core.storage.time_ranges import is_chunked, run_span, time_chunks
from rcpnb.core.util.intervals import Intervals, Times, joined, length_ns, outside_ns, spans_of

CAUSES = ("computing", "copying", "compiling", "api_calls", "host", "profiler", "unrecorded")

_COMPILES_AT_LAUNCH = "Portable Computing Language"
#: Its quickest compilation takes longer, and a wait for a core is nearly always shorter.
_LEAST_COMPILATION_NS = 25_000_000
_SAMPLE = 40_000
_VARIANT = ["host", "pid", "device", "name", *SIZES]
_SPAN = ["start_ns", "end_ns"]
_WORK = {name: [*_SPAN, "tuner"] for name in ("kernels", "transfers")}
_COLUMNS = {
    "calls": [*_SPAN, "name", "in_flight", "file", "line"],
    **_WORK,
    "host_events": [*_SPAN, "kind"],
}

#: A call's function, file and line, and whether it is the first of the run.
NextCall = tuple[Any, Any, Any, bool]


class Budget:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.wall_ns: int | None = trace.info.wall_ns
        self.parts: dict[str, int] = {}
        self._idle: Counter[str] = Counter()
        self._gaps: Counter[NextCall | None] = Counter()
        #: The latest chunk. Its details are added only if they are asked for, or before it is dropped.
        self._chunk: _Chunk | None = None
        if self.wall_ns is None:
            return
        self._span = span = run_span(trace, ("calls", *COMMAND_TABLES)) or (0, self.wall_ns)
        for first, last, tables in time_chunks(trace, _COLUMNS, span):
            if self._chunk:
                self._idle, self._gaps = self.idle_ns_by_function(), self.host_ns_by_next_call()
            self._chunk = chunk = _Chunk(self, first, last, tables)
            self.parts = {cause: self.parts.get(cause, 0) + chunk.parts[cause] for cause in CAUSES}

    def series(self) -> "pd.Series[int]":
        values = [self.parts.get(cause) for cause in CAUSES]
        return pd.Series(values, pd.Index(CAUSES, name="cause"), "Int64", "duration_ns")

    def idle_ns_by_function(self) -> Counter[str]:
        """Each function's part of ``api_calls``. If several threads were in calls at once, all of them count."""
        return self._idle + Counter(self._chunk.idle_ns_by_function() if self._chunk else {})

    def host_ns_by_next_call(self) -> Counter[NextCall | None]:
        """The gaps that make up ``host``, by the call that came next. None stands for the time after the last call."""
        totals = self._gaps.copy()
        if self._chunk:
            lengths, following = self._chunk.host_gaps()
            lengths, following = np.append(totals.pop(None, 0), lengths), np.append(0, following)
            is_known = following < len(self._chunk.calls)
            totals[None] = lengths[~is_known].sum()
            calls = self._chunk.calls[["name", "file", "line"]].iloc[following[is_known]]
            gaps = calls.assign(first=calls.index == 0, length=lengths[is_known])
            groups = gaps.groupby(["name", "file", "line", "first"], observed=True, dropna=False, as_index=False)
            for name, file, line, first, length in groups.sum().itertuples(index=False):
                totals[name, file, line, first] += length
        return totals

    def host_covers(self) -> Iterator[tuple[int, int, Intervals, Intervals]]:
        """For each chunk: its start, its end, the time in API calls, and the time that is not ``host``."""
        if not self._chunk:
            return
        chunks: Iterable[_Chunk] = [self._chunk]
        if is_chunked(self.trace):
            chunks = (_Chunk(self, *each) for each in time_chunks(self.trace, _COLUMNS, self._span))
        yield from (chunk.host_cover() for chunk in chunks)

    @cached_property
    def compiled_at_launch(self) -> Intervals:
        """PoCL compiles a kernel between the submission and the start of its first launch with each size."""
        trace, times = self.trace, ["submit_ns", "start_ns"]
        lazy = trace.devices["name"][trace.devices["platform"] == _COMPILES_AT_LAUNCH]
        if not len(lazy) or not any(_started_late(piece).any() for piece in trace.chunks("kernels", times)):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        columns = [*_VARIANT, *times]
        firsts = pd.concat(piece[columns].drop_duplicates(_VARIANT) for piece in trace.chunks("kernels", columns))
        firsts = firsts.sort_index().drop_duplicates(_VARIANT)
        late = firsts[_started_late(firsts) & firsts["device"].isin(lazy).to_numpy()]
        return late["submit_ns"].to_numpy(np.int64), late["start_ns"].to_numpy(np.int64)


class _Chunk:
    """The budget of the time from ``first`` to ``last``."""

    def __init__(self, budget: Budget, first: int, last: int, tables: Mapping[str, pd.DataFrame]) -> None:
        self._first, self._last, self.calls = first, last, tables["calls"]
        self._call_spans = calls = self._clipped(self._spans_of_calls())
        compiles = call_kinds(self.calls) == Kind.COMPILE
        compilations = tables["host_events"].loc[tables["host_events"]["kind"] == "compile", _SPAN]
        excluded = {why: excluded_ranges(budget.trace, why) for why in REASONS}
        by_precedence: dict[str, list[Intervals]] = {
            "computing": [spans_of(without_trials(tables["kernels"]))],
            "copying": [spans_of(without_trials(tables["transfers"]))],
            "profiler": [(excluded["profiler"][:, 0], excluded["profiler"][:, 1])],
            "compiling": [(calls[0][compiles], calls[1][compiles]), budget.compiled_at_launch, spans_of(compilations)],
            "api_calls": [calls],
            "unrecorded": [(excluded["unrecorded"][:, 0], excluded["unrecorded"][:, 1])],
        }
        #: By cause: the time of that cause and of all that come before it.
        self._covers: dict[str, Intervals] = {}
        self.parts: dict[str, int] = {}
        cover: Intervals = np.empty(0, np.int64), np.empty(0, np.int64)
        for cause, spans in by_precedence.items():
            if present := [self._clipped(each) for each in spans if len(each[0])]:
                cover = joined([cover, *present])
            self.parts[cause] = length_ns(cover) - sum(self.parts.values()) if present else 0
            self._covers[cause] = cover
        self.parts["host"] = last - first - sum(self.parts.values())

    def idle_ns_by_function(self) -> dict[str, float]:
        names, (starts, ends) = self.calls["name"].cat, self._call_spans
        rows, weights = _sample(ends - starts)
        idle = outside_ns((starts[rows], ends[rows]), self._covers["compiling"]) * weights
        totals = np.bincount(names.codes.to_numpy()[rows].astype(np.intp) + 1, idle, len(names.categories) + 1)
        return dict(zip(names.categories, totals[1:].tolist(), strict=True))

    def host_cover(self) -> tuple[int, int, Intervals, Intervals]:
        return self._first, self._last, joined([self._call_spans]), self._covers["unrecorded"]

    def host_gaps(self) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Each gap's length, and the position of the next call. After the last call, that is the number of calls."""
        starts, ends = self._covers["unrecorded"]
        until = np.append(starts, self._last)
        lengths = until - np.append(self._first, ends)
        rows, weights = _sample(lengths)
        return lengths[rows] * weights, np.searchsorted(np.maximum.accumulate(self._call_spans[0]), until[rows])

    def _spans_of_calls(self) -> Intervals:
        """One for each row. A call that never returned lasts to the end, and one without times takes none."""
        starts, ends = self.calls["start_ns"], self.calls["end_ns"]
        if ends.hasnans or starts.hasnans:
            ends = ends.mask(self.calls["in_flight"].fillna(False), self._last).where(starts.notna())
        return starts.to_numpy(np.int64, na_value=self._first), ends.to_numpy(np.int64, na_value=self._first)

    def _clipped(self, spans: Intervals) -> Intervals:
        (starts, ends), first, last = spans, self._first, self._last
        if not len(starts) or (first <= starts.min() and ends.max() <= last and (starts <= ends).all()):
            return spans
        starts = starts.clip(first, last)
        return starts, ends.clip(starts, last)


def device_busy_ns(trace: Trace) -> int:
    """The time in which any kernel or transfer of the program ran. Unlike a budget, this needs no wall time."""
    total = 0
    for first, last, tables in time_chunks(trace, _WORK):
        starts, ends = joined(spans_of(without_trials(work)) for work in tables.values())
        total += length_ns((starts.clip(first, last), ends.clip(first, last)))
    return total


def _started_late(kernels: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether each started long enough after its submission to have been compiled in between."""
    return (kernels["start_ns"] - kernels["submit_ns"]).to_numpy(np.int64, na_value=0) >= _LEAST_COMPILATION_NS


def _sample(lengths: Times) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Rows that stand for all, and their weights. Of many rows, those at random instants give shares to 0.5%."""
    if len(lengths) <= _SAMPLE or not (total := int((until := np.cumsum(lengths))[-1])):
        return np.arange(len(lengths)), np.ones(len(lengths))
    instants = (np.arange(_SAMPLE) + np.random.default_rng(0).random(_SAMPLE)) * (total / _SAMPLE)
    rows = np.searchsorted(until, instants.astype(np.int64).clip(max=total - 1), "right")
    return rows, total / _SAMPLE / lengths[rows]
