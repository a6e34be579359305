"""A run as the rules see it: facts about the whole of it, and the chunks in which they read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from rcpnb.core.model.renumbering import compacted
from rcpnb.core.model.tables import COMMAND_TABLES, is_among
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import own_kernel_ns
from rcpnb.core.storage import time_ranges
from rcpnb.core.storage.row_lookup import read_rows
from rcpnb.core.storage.time_ranges import ALL_TIME, chunk_edges, overlapping, starting
from rcpnb.core.util.groupby import Rows, codes_of, representatives

#: How many events before and after its own calls a chunk also holds, so that rules see what surrounds them.
MARGIN_EVENTS = 50_000
_PYTHON_SUFFIXES = ("", ".py", ".ipy", ".ipynb")
_DEVICE_WORK = ("kernels", "transfers")
_WORK_COLUMNS = ["start_ns", "end_ns", "call", "host", "pid"]
#: With more commands untimed, a busy device would look idle.
_MOST_UNTIMED = 0.1


@dataclass(frozen=True, eq=False)
class Chunk:
    """The calls that start in ``window``, with their commands. Those that start in ``own`` are judged here."""

    trace: Trace
    #: The kernels and transfers that ran during the window, whenever they were queued. ``call`` has rows of the run.
    work: Sequence[pd.DataFrame]
    own: tuple[int, int] = ALL_TIME
    window: tuple[int, int] = ALL_TIME
    #: Where the window of the next chunk starts.
    next_window_ns: int = ALL_TIME[1]
    #: For each of its calls, the row in the run. None if they are the same.
    origins: "pd.Index[int] | None" = None
    kernel_origins: "pd.Index[int] | None" = None

    @classmethod
    def whole(cls, trace: Trace) -> "Chunk":
        return cls(trace, [trace.table(name) for name in _DEVICE_WORK])

    @property
    def is_whole(self) -> bool:
        return self.own == ALL_TIME

    @property
    def is_last(self) -> bool:
        return self.own[1] == ALL_TIME[1]

    def rows_in_run(self, rows: Rows) -> Rows:
        """Of rows of ``calls``. The row -1 stays -1, here and in ``rows_here``."""
        return rows if self.origins is None else np.append(self.origins, -1)[rows]

    def kernels_in_run(self, rows: Rows) -> Rows:
        return rows if self.kernel_origins is None else self.kernel_origins.to_numpy()[rows]

    def rows_here(self, rows: Rows) -> Rows:
        return rows if self.origins is None else self.origins.get_indexer(pd.Index(rows))


class Run:
    """No table is read whole."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        #: A number for each host and pid.
        self.processes: dict[tuple[Any, int], int] = {}
        python: set[int] = set()
        for calls in trace.chunks("calls", ["host", "pid", "file"]):
            codes, keys = _process_keys(calls)
            numbers = np.array([self.processes.setdefault(key, len(self.processes)) if key else -1 for key in keys])
            # A trace file's call sites may be native ones. Cells have no suffix.
            files = calls["file"].cat
            is_python = np.array([*(PurePath(name).suffix in _PYTHON_SUFFIXES for name in files.categories), False])
            if is_python.any():
                python.update(numbers[pd.unique(codes[is_python[files.codes]])] if len(keys) > 1 else numbers)
        #: For each process, whether a Python program made its calls.
        self.is_python: NDArray[np.bool_] = np.isin(np.arange(len(self.processes)), list(python))

    def process_numbers(self, rows: pd.DataFrame) -> NDArray[np.int64]:
        """For each row of a table. A process that made no call gets -1."""
        if len(self.processes) == 1:
            return np.zeros(len(rows), np.int64)
        codes, keys = _process_keys(rows)
        return np.array([self.processes.get(key, -1) if key else -1 for key in keys], np.int64)[codes]

    @cached_property
    def has_device_times(self) -> bool:
        """Whether enough commands have times to tell when a device was idle."""
        count = timed = 0
        for work in (work for name in _DEVICE_WORK for work in self.trace.chunks(name, ["start_ns", "end_ns"])):
            starts, ends = (work[edge].to_numpy(np.int64, na_value=-1) for edge in ("start_ns", "end_ns"))
            count, timed = count + len(work), timed + int(np.count_nonzero((starts >= 0) & (ends >= starts)))
        return not count or timed / count >= 1 - _MOST_UNTIMED

    @cached_property
    def kernel_ns(self) -> int:
        return own_kernel_ns(self.trace)

    def calls_at(self, rows: Rows, columns: Sequence[str]) -> dict[str, Any]:
        """Those of the columns that ``calls`` has, at some rows of the run. The row -1 gives missing values."""
        if self.trace.on_disk("calls"):
            calls = read_rows(self.trace, "calls", np.unique(rows[rows >= 0]), columns)
            rows = calls.index.get_indexer(pd.Index(rows))
        else:
            calls = self.trace.calls
        return {name: calls[name].array.take(rows, allow_fill=True) for name in columns if name in calls}

    def lines(self, rows: Rows) -> dict[str, Any]:
        """The ``file`` and ``line`` of each call: its Python line, or else its native one."""
        found = self.calls_at(rows, ["file", "line", "site_file", "site_line"])
        if "site_file" not in found:
            return found
        is_python = pd.notna(found["file"])
        return {
            name: pd.Series(found[name], dtype=kind).where(is_python, pd.Series(found[f"site_{name}"], dtype=kind))
            for name, kind in [("file", "string"), ("line", "Int32")]
        }

    def lines_of_kernels(self, calls: Rows) -> pd.DataFrame:
        """Of the kernel that each call launched. In a backward pass the call has no line, but its kernel has one."""
        kernels = read_rows(self.trace, "kernels", np.unique(calls[calls >= 0]), ["call", "file", "line"], by="call")
        lines = kernels.drop_duplicates("call").set_index("call").reindex(calls)[["file", "line"]]
        return lines.astype({"file": "string"}).reset_index(drop=True)

    def chunks(self) -> Iterator[Chunk]:
        """In order of time. A trace in memory is one chunk."""
        if not time_ranges.is_chunked(self.trace):
            yield Chunk.whole(self.trace)
            return
        edges = chunk_edges(self.trace, events=MARGIN_EVENTS)
        events = time_ranges.EVENTS_PER_CHUNK // 2  # these have every column, and the arguments
        step, last = max(1, events // MARGIN_EVENTS), len(edges) - 1
        for first in range(0, last, step):
            stop = min(first + step, last)
            window = edges[max(first - 1, 0)], edges[min(stop + 1, last)]
            yield self._chunk((edges[first], edges[stop]), window, edges[stop - 1])

    def _chunk(self, own: tuple[int, int], window: tuple[int, int], next_window_ns: int) -> Chunk:
        trace = self.trace
        calls = trace.where("calls", starting(*window))
        belongs = is_among("call", calls.index.to_numpy()) | (pc.field("call").is_null() & starting(*own))
        tables = {"calls": calls} | {name: trace.where(name, belongs) for name in COMMAND_TABLES}
        tables["occupancy"] = read_rows(trace, "occupancy", tables["kernels"].index.to_numpy())
        part = Trace(
            **compacted(tables),
            devices=trace.devices,
            queues=trace.queues,
            info=trace.info,
            sources=trace.sources,
            arguments=trace.arguments_of(calls.index.to_numpy()),
        )
        work = [trace.where(name, overlapping(*window), _WORK_COLUMNS) for name in _DEVICE_WORK]
        return Chunk(part, work, own, window, next_window_ns, calls.index, tables["kernels"].index)


def _process_keys(rows: pd.DataFrame) -> tuple[Rows, list[tuple[Any, int] | None]]:
    """A code for each row, and the host and pid of each code that is in use."""
    hosts, pids = rows["host"].cat, rows["pid"].to_numpy(np.int64, na_value=0)
    places, names = hosts.codes.to_numpy(), [*hosts.categories, None]
    codes = codes_of([places, pids], len(rows))
    examples = representatives(codes).tolist() if codes.any() else range(min(len(rows), 1))
    return codes, [(names[places[row]], int(pids[row])) if row >= 0 else None for row in examples]
