"""The calls and the device work of one process, as arrays. Times count from the start of the run."""

import re
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from rcpnb.core.analysis.host_time import RUNNING, host_samples
from rcpnb.core.apis.call_kinds import Kind, failed_calls, has_tag, kind_of
from rcpnb.core.call_arguments.lookup import SelectedArguments
from rcpnb.core.errors import RcpnbError
from rcpnb.core.model.run_warning import FALSELY_IDLE
from rcpnb.core.model.tables import ROW
from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.time_ranges import run_span
from rcpnb.core.util.groupby import Rows, order_of, rows_by_key
from rcpnb.core.util.intervals import Times, joined, length_ns, outside_ns, spans_of
from rcpnb.core.util.units import counted

Mask = NDArray[np.bool_]
#: A host and a pid.
Process = tuple[Any, int]

#: These wait for the whole device before they free.
_WAITS_TO_FREE = re.compile(r"(cuda|hip|cuMem)(Host)?Free(Host|Array)?(_v2)?")
_ORDERS_QUEUES = re.compile(r"clEnqueue\w+|(cuda|cu|hip)(EventRecord|StreamWaitEvent|StreamCreate)\w*")
_ASKS_FOR_CALLBACK = re.compile(r"clSetEventCallback|(cuda|cu|hip)(LaunchHostFunc|StreamAddCallback)\w*")
_MOST_UNKNOWN = 0.1


class UnknownDependenciesError(RcpnbError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"This profile cannot show what waited for what. {reason}")


class Activity:
    """Raises ``UnknownDependenciesError`` if the trace lacks too much. Without ``process``, only one may have work."""

    def __init__(self, trace: Trace, process: Process | None = None) -> None:
        _check(trace)
        self.trace: Trace = weakref.proxy(trace)  # which keeps the graph in its cache
        self.origin_ns, end_ns = run_span(trace, ("calls", "kernels", "transfers")) or (0, 0)
        self.wall_ns = end_ns - self.origin_ns
        self.tables = {name: _whole(trace, name) for name in ("calls", "kernels", "transfers")}
        calls = self.tables["calls"]
        self.work = Work(self, _is_in(calls, process) if process else None)
        self.host = Host(self, _is_in(calls, process or _only_process(calls, self.work.call)))
        self.work.join(self.host)
        if self.host.calling(_ASKS_FOR_CALLBACK.fullmatch).any() and self._may_wait_unseen():
            raise UnknownDependenciesError(
                "The program has the driver call it back, as JAX does. So it may have waited for the device outside "
                "any API call, and that looks like host code. Use the budget and the timeline instead."
            )

    def _may_wait_unseen(self) -> bool:
        """Unless the samples show that the host was seldom blocked while the device worked."""
        busy = joined([(self.work.start + self.origin_ns, self.work.end + self.origin_ns)])
        blocked_ns = 0 if self.trace.row_count("samples") else length_ns(busy)
        for rows in host_samples(self.trace):
            waits = spans_of(rows[~rows["state"].isin([RUNNING, "sleeping", "gil"])])
            blocked_ns += length_ns(waits) - int(outside_ns(waits, busy).sum())
        return blocked_ns > _MOST_UNKNOWN * self.wall_ns

    def times(self, column: "pd.Series[Any]", missing: int = 0) -> Times:
        times: Times = column.to_numpy(np.int64, na_value=self.origin_ns + missing) - self.origin_ns
        return times.clip(0, self.wall_ns)

    def arguments(self, calls: Rows) -> SelectedArguments:
        """Of some calls of ``host``."""
        count = len(self.tables["calls"])
        every = self.trace.arguments_of(np.arange(count)) if self.trace.on_disk("arguments") else self.trace.arguments
        return SelectedArguments(self.tables["calls"], every, self.host.row[calls])


class Work:
    """The kernels and transfers that have times, in the order of their calls."""

    def __init__(self, activity: Activity, is_own_call: Mask | None) -> None:
        self._tables = kernels, transfers = activity.tables["kernels"], activity.tables["transfers"]
        self._queues, self._devices = activity.trace.queues, activity.trace.devices
        #: A kernel's row, or the number of kernels plus a transfer's row.
        self.number = np.arange(len(kernels) + len(transfers))
        call = self.column("call")
        start, end = (
            np.concatenate([activity.times(t[edge]) for t in self._tables]) for edge in ("start_ns", "end_ns")
        )
        is_timed = (self.column("start_ns") >= 0) & (self.column("end_ns") >= 0)
        is_own = np.ones(len(call), bool) if is_own_call is None else np.append(is_own_call, False)[call]
        # Work that was queued before the recording began has no call.
        is_known = is_own & is_timed & ((call >= 0) | (start < start[is_timed & (call >= 0)].min(initial=2**62)))
        if not is_own.any():
            raise UnknownDependenciesError("It has no kernels or transfers, so all of its time is the host's.")
        if (unknown := np.count_nonzero(is_own & ~is_known)) > _MOST_UNKNOWN * np.count_nonzero(is_own):
            raise UnknownDependenciesError(f"It lacks the times or the calls of {counted(int(unknown), 'command')}.")
        self.number, self.call, self.start, self.end = (each[is_known] for each in (self.number, call, start, end))

    def join(self, host: "Host") -> None:
        """``call`` becomes a place in ``host``."""
        call = host.place_of_row[self.call].clip(0)
        order = np.lexsort((self.end, host.turn[call]))
        self.number, self.call = self.number[order], call[order]
        # Another tool's clocks may show work before its call.
        self.start = np.maximum(self.start[order], host.start[self.call])
        self.end = np.maximum(self.end[order], self.start)
        self.queue, self.is_kernel = self.column("queue"), self.number < len(self._tables[0])
        self.row = np.where(self.is_kernel, self.number, self.number - len(self._tables[0]))
        self.device = self._queues["device_row"].reindex(self.queue).to_numpy(np.int64, na_value=-1)

    def of_device(self, column: str) -> Any:
        return self._devices[column].array.take(self.device, allow_fill=True)

    def column(self, name: str) -> NDArray[np.int64]:
        """It is -1 where it is unknown."""
        parts = [t[name].to_numpy(np.int64, na_value=-1) if name in t else np.full(len(t), -1) for t in self._tables]
        return np.concatenate(parts)[self.number]

    def is_transfer_with(self, column: str, label: str) -> Mask:
        has_label = (self._tables[1][column] == label).to_numpy(bool, na_value=False)
        return np.append(np.zeros(len(self._tables[0]), bool), has_label)[self.number]


class Host:
    """The calls, lane by lane. A lane is a thread, or several that take turns, as PyTorch's two do in a training step.

    The calls of a lane do not overlap. The first lane begins and ends with a made-up call, whose row is -1.
    """

    def __init__(self, activity: Activity, is_own: Mask) -> None:
        calls, wall_ns = activity.tables["calls"], activity.wall_ns
        self.functions: list[str] = [*calls["name"].cat.categories, ""]
        self.function = calls["name"].cat.codes.to_numpy(np.intp) % len(self.functions)
        start, end = activity.times(calls["start_ns"]), activity.times(calls["end_ns"])
        end[calls["in_flight"].to_numpy(bool, na_value=False)] = wall_ns
        thread, works = calls["tid"].to_numpy(np.int64, na_value=0), ~failed_calls(calls)
        waits = self.calling(lambda name: kind_of(name) == Kind.WAIT or bool(_WAITS_TO_FREE.fullmatch(name))) & works
        # Before it gives up, the driver waits for running work that might free memory.
        waits |= self.calling(lambda name: kind_of(name) == Kind.ALLOCATE) & ~works
        if "repeats" in calls:  # a polling loop is one row, and its last call may be another
            polls = self.calling(lambda name: has_tag(name, "poll")) & (calls["repeats"].to_numpy(int, na_value=1) > 1)
            goes_on = np.flatnonzero(polls[:-1] & (np.diff(self.function) == 0) & (np.diff(thread) == 0))
            end[goes_on], waits = end[goes_on + 1], waits | polls
        queues = np.zeros(len(calls) + 1, bool)
        queues[activity.work.call] = True
        matters = queues[:-1] | waits | (self.calling(_ORDERS_QUEUES.fullmatch) & works)

        rows = np.flatnonzero(is_own & (calls["start_ns"].notna().to_numpy() | queues[:-1]))
        rows = rows[np.argsort(start[rows], kind="stable")]
        lane = _lanes(thread[rows], start[rows], end[rows], matters[rows], queues[rows])
        rows, lane = rows[lane >= 0], lane[lane >= 0]
        # The run may have gone on after the program's code, until its last command ended.
        last_ns = int(end[rows].max(initial=0))
        drain_ns = wall_ns if activity.trace.info.cut else activity.trace.info.drain_ns or wall_ns
        code_end_ns = max(last_ns, wall_ns - drain_ns) if activity.work.end.max() >= wall_ns else wall_ns

        def framed(values: Any, first: int, last: int) -> Any:
            return np.concatenate([[first], values, [last]]).astype(values.dtype)

        start, end, lane = framed(start[rows], 0, code_end_ns), framed(end[rows], 0, wall_ns), framed(lane, 0, 0)
        matters, turn = framed(matters[rows], True, True), order_of(lane)
        apart = lane[turn] * (wall_ns + 1)
        is_nested = (start[turn] + apart)[1:] < np.maximum.accumulate(end[turn] + apart)[:-1]
        #: Each call's rank in time.
        self.turn: Rows = turn[matters[turn] | np.append(True, ~is_nested)]
        self.row, self.lane = framed(rows, -1, -1)[self.turn], lane[self.turn]
        self.start, self.matters = start[self.turn], matters[self.turn]
        self.is_first: Mask = np.diff(self.lane, prepend=-1) != 0
        next_start = np.append(np.where(self.is_first, wall_ns, self.start)[1:], wall_ns)
        self.end: Times = end[self.turn].clip(self.start, next_start)
        self.function = np.append(self.function, len(self.functions) - 1)[self.row]
        self.thread, self.waits = np.append(thread, -1)[self.row], np.append(waits, False)[self.row]
        #: The made-up call that ends the run.
        self.last = int(np.count_nonzero(self.lane == 0)) - 1
        self.place_of_row = np.full(len(calls) + 1, -1)
        self.place_of_row[self.row] = np.arange(len(self.row))
        self.place_of_row[-1] = -1

    def calling(self, test: Callable[[str], Any]) -> Mask:
        return np.array([bool(test(name)) for name in self.functions])[self.function]


def _lanes(thread: Rows, start: Times, end: Times, matters: Mask, queues: Mask) -> Rows:
    """For calls in order of time. A thread that queues nothing gets no lane of its own, but -1."""
    lane, spans = np.full(len(thread), -1), list[tuple[Times, Times]]()
    for own in sorted(rows_by_key(thread), key=lambda own: not queues[own].any()):
        if not len(chosen := own[matters[own]]):
            continue
        for number, (starts, ends) in enumerate(spans):
            if (np.searchsorted(starts, end[chosen]) <= np.searchsorted(ends, start[chosen], "right")).all():
                lane[own] = number
                spans[number] = np.sort(np.append(starts, start[chosen])), np.sort(np.append(ends, end[chosen]))
                break
        else:
            if queues[own].any():
                lane[own] = len(spans)
                spans.append((start[chosen], np.sort(end[chosen])))
    return lane


def _check(trace: Trace) -> None:
    if not trace.info.wall_ns:
        raise UnknownDependenciesError("It has no wall time. Load a whole trace of the run, not counters or a summary.")
    if not trace.row_count("calls"):
        raise UnknownDependenciesError("It has no API calls. Record the run with its calls.")
    if trace.info.warnings_of("waits_missing"):
        raise UnknownDependenciesError("Its file lacks the host's waits. Use the budget and the timeline instead.")
    for code, reason in FALSELY_IDLE.items():
        if trace.info.warnings_of(code):
            raise UnknownDependenciesError(f"{reason.capitalize()}. See the profile's warnings.")
    if trace.info.counter_overhead_ns:
        raise UnknownDependenciesError("Its launches were measured one at a time. Record without counters or captures.")
    if lacking := [name for name in trace.info.excluded_apis if kind_of(name) in (Kind.LAUNCH, Kind.COPY, Kind.WAIT)]:
        raise UnknownDependenciesError(f"It was recorded without {lacking[0]}. Record all launches, copies and waits.")
    if trace.info.dropped or trace.info.warnings_of("unfinished_commands"):
        raise UnknownDependenciesError("Some of its calls or commands were lost or did not finish. See its warnings.")


def _whole(trace: Trace, name: str) -> pd.DataFrame:
    """A table on disk is not kept in the trace."""
    return trace.where(name, pc.field(ROW) >= 0).sort_index() if trace.on_disk(name) else trace.table(name)


def _only_process(calls: pd.DataFrame, launching: Rows) -> Process:
    launching = launching[launching >= 0]
    if not len(launching):
        raise UnknownDependenciesError("It does not say which call queued each command.")
    host, pid = calls["host"].iloc[launching[0]], calls["pid"].iloc[launching[0]]
    process = None if pd.isna(host) else host, 0 if pd.isna(pid) else int(pid)
    if not _is_in(calls, process)[launching].all():
        raise UnknownDependenciesError(
            "Several processes used a device, and rcpnb does not see them wait for each other. "
            "Profile one process, or open one rank of a saved job, as in rcpnb.load(path, ranks=0)."
        )
    return process


def _is_in(calls: pd.DataFrame, process: Process) -> Mask:
    on_host = calls["host"].isna() if process[0] is None else calls["host"] == process[0]
    is_in: Mask = on_host.to_numpy(bool) & (calls["pid"].to_numpy(np.int64, na_value=0) == process[1])
    return is_in
