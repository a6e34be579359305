"""A trace's events, kept packed in a spool and given out as frames.

A frame has the events of a span of time and those of one moment (``is_instant``), in the order of their starts, with
the longer of two first. ``pid`` and ``tid`` are as written, and ``thread`` is a number for the two.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rcpnb.core.errors import FileError
from rcpnb.core.file_io.text_file import Stream
from rcpnb.core.formats.chrome.scanner import Event, Scanner
from rcpnb.core.importing.event_rows import TIMES
from rcpnb.core.model.bad_times import OUT_OF_RANGE_NS
from rcpnb.core.model.columns import Rows
from rcpnb.core.storage.spool import Spool, Ticket
from rcpnb.core.util.groupby import rows_by_key

MAX_MICROSECONDS = OUT_OF_RANGE_NS // 1000
#: A window is about this many events, or fewer if their names and arguments are long.
WINDOW_EVENTS = 200_000
_USUAL_EVENT_BYTES = 300
_BATCH_EVENTS = 20_000
_SAMPLES_PER_WINDOW = 200
_SCHEMA = pa.schema(
    {
        "name": pa.large_string(),
        "category": pa.int32(),
        "thread": pa.int32(),
        "start_ns": pa.int64(),
        "duration_ns": pa.int64(),
        "args": pa.large_binary(),
        "is_instant": pa.bool_(),
    }
)
_TIMES = ["start_ns", "duration_ns"]
_NULLABLE = {pa.int64(): pd.Int64Dtype()}.get
_ANY = msgspec.json.Decoder(float_hook=Decimal)


class Events:
    def __init__(self, stream: Stream, spool: Spool) -> None:
        self.scanner = Scanner(stream)
        self.about = self.scanner.about
        self.metadata: list[dict[str, Any]] = []
        #: To their numbers.
        self.categories: dict[str, int] = {}
        self._threads: dict[tuple[Any, Any], int] = {}
        self._spool = spool
        self._batches: list[Ticket] = []
        self._samples: list[Rows] = []
        self._count, self._weight = 0, 0.0
        self._read()
        if not (self._count or self.scanner.truncated or self.scanner.is_bare_array or "traceEvents" in self.about):
            raise FileError(f"{stream.path} is JSON without traceEvents, so it is not a Chrome trace. Check the path.")

    @property
    def is_one_window(self) -> bool:
        return sum(map(len, self._samples)) <= _SAMPLES_PER_WINDOW

    def spans(self, categories: Collection[str]) -> Iterator[pd.DataFrame]:
        """As ``of``, without the instants."""
        if present := [each for each in categories if each in self.categories]:
            yield from (rows[~rows["is_instant"]] for rows in self.of(present))

    def of(self, categories: Collection[str], names: Collection[str] = ()) -> Iterator[pd.DataFrame]:
        """Those with one of the categories or names, in the file's order. The index counts the file's events."""
        codes, first = pa.array([self.categories[each] for each in categories], pa.int32()), 0
        for batch in map(self._spool.get, self._batches):
            is_named = pc.is_in(batch["name"], pa.array(names, pa.large_string()))
            rows = np.flatnonzero(pc.or_(pc.is_in(batch["category"], codes), is_named).to_numpy())
            if len(rows):
                yield self._frame(batch.take(rows)).set_axis(first + rows)
            first += len(batch)

    def windows(self, moved: "pd.Series[int]") -> Iterator[tuple[pd.DataFrame, int | None]]:
        """All events, period by period, each with the start of the next period. They are not yet in order.

        The column ``at`` has the time that counts: the start, or what ``moved`` has under the event's index.
        """
        cuts = np.unique(np.sort(np.concatenate(self._samples))[_SAMPLES_PER_WINDOW::_SAMPLES_PER_WINDOW])
        parts: list[list[Ticket]] = [[] for _ in range(len(cuts) + 1)]
        first = 0
        for batch in map(self._spool.get, self._batches):
            at, own = batch["start_ns"].to_numpy().copy(), moved.loc[first : first + len(batch) - 1]
            at[own.index - first] = own
            window, timed = np.searchsorted(cuts, at, "right"), batch.append_column("at", pa.array(at))
            for rows in rows_by_key(window):
                parts[window[rows[0]]].append(self._spool.put(timed.take(rows)))
            first += len(batch)
        empty = _SCHEMA.append(pa.field("at", pa.int64())).empty_table()
        for tickets, end in zip(parts, [*cuts.tolist(), None], strict=True):
            yield self._frame(pa.concat_tables([empty, *map(self._spool.get, tickets)])), end

    def _read(self) -> None:
        rows: list[tuple[Any, ...]] = []
        begun: defaultdict[Any, list[tuple[Any, ...]]] = defaultdict(list)
        for run in self.scanner.runs():
            for place, event in enumerate(run):
                try:
                    if (phase := event.ph) == "X":
                        rows.append(self._row(event, None if event.dur is None else _nanoseconds(event.dur)))
                    elif phase == "i" and event.ts is not msgspec.UNSET:
                        rows.append(self._row(event, 0))
                    elif phase == "B":
                        begun[event.pid, event.tid].append(self._row(event, None))
                    elif phase == "E" and (stack := begun[event.pid, event.tid]):
                        row = stack.pop()
                        length = max(-OUT_OF_RANGE_NS, min(_nanoseconds(event.ts) - row[3], OUT_OF_RANGE_NS))
                        rows.append((*row[:4], length, *row[5:]))
                    elif phase == "M":
                        self.metadata.append({"name": event.name, "tid": event.tid, "args": _ANY.decode(event.args)})
                except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
                    raise self.scanner.refusal(error, place) from error
            if len(rows) >= _BATCH_EVENTS:
                self._set_aside(rows)
                rows = []
        self._set_aside(rows + [row for stack in begun.values() for row in stack])

    def _row(self, event: Event, duration_ns: int | None) -> tuple[Any, ...]:
        if not (name := str(event.name)).isascii():
            name = name.encode("utf-8", "replace").decode()
        if not (args := bytes(event.args)).startswith(b"{"):
            args = msgspec.json.encode(dict(_ANY.decode(args) or {}))
        category = self.categories.setdefault(str(event.cat), len(self.categories))
        thread = self._threads.setdefault((event.pid, event.tid), len(self._threads))
        return name, category, thread, _nanoseconds(event.ts), duration_ns, args, event.ph == "i"

    def _set_aside(self, rows: list[tuple[Any, ...]]) -> None:
        """Also samples the starts, so that as much data lies between one sample and the next."""
        batch = pa.table([[row[place] for row in rows] for place in range(len(_SCHEMA))], schema=_SCHEMA)
        self._batches.append(self._spool.put(batch))
        self._count += len(batch)
        earlier = int(self._weight)
        self._weight += max(len(batch), batch.nbytes / _USUAL_EVENT_BYTES) * _SAMPLES_PER_WINDOW / WINDOW_EVENTS
        places = np.linspace(0, len(batch), int(self._weight) - earlier, endpoint=False).astype(int)
        self._samples.append(batch["start_ns"].to_numpy()[places])

    def _frame(self, table: pa.Table) -> pd.DataFrame:
        frame: pd.DataFrame = table.to_pandas(use_threads=False)
        start, duration = (table[name].to_pandas(types_mapper=_NULLABLE) for name in _TIMES)
        pid, tid = np.array([*self._threads], object).reshape(-1, 2)[frame["thread"].to_numpy()].T
        category = np.array([*self.categories], object)[frame["category"].to_numpy()]
        given = {"pid": pid, "tid": tid, "category": category}
        return frame.assign(
            start_ns=start,
            duration_ns=duration,
            end_ns=start + duration,
            **{name: pd.Series(values, dtype=object) for name, values in given.items()},
        )


def launch_times(calls: "list[pd.Series[int]]", commands: "list[pd.Series[int]]") -> "pd.Series[int]":
    """For each command, the start of its call. It uses up ``calls``, starts by id, and ``commands``, ids by event."""
    found: list[Any] = [pd.Series([], np.empty(0, np.int64), np.int64)]
    if sum(map(len, calls)):  # sorted, because a hash table would take several times the memory
        starts = pd.concat([each for each in calls if len(each)])
        calls.clear()
        starts = starts.take(np.lexsort((starts, starts.index)))
        while commands:
            ids = commands.pop(0)
            own = starts.take(np.searchsorted(starts.index, ids).clip(max=len(starts) - 1))
            found.append(own.set_axis(ids.index)[own.index == ids.to_numpy()])
    times: pd.Series[int] = pd.concat(found)
    return times


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    start, duration = (frame[name].to_numpy(np.int64, na_value=-OUT_OF_RANGE_NS) for name in _TIMES)
    return frame.take(np.lexsort((frame["is_instant"], -duration, start))).reset_index(drop=True)


def host_rows(spans: pd.DataFrame) -> pd.DataFrame:
    """Events on the host's threads. Old versions of torch give a duration of -1 to one that never ended."""
    rows = spans[["name", *TIMES]].assign(pid=whole_numbers(spans["pid"]), tid=whole_numbers(spans["tid"]))
    rows.loc[(rows["duration_ns"] == -1000).fillna(False), ["end_ns", "duration_ns"]] = pd.NA
    return rows.reset_index(drop=True)


def arguments(spans: pd.DataFrame) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = _ANY.decode(_listed(spans))
    return found


def argument(spans: pd.DataFrame, name: str) -> "pd.Series[Any]":
    return pd.Series([each.value for each in _decoder(name, Any).decode(_listed(spans))], spans.index, object)


def argument_texts(spans: pd.DataFrame, name: str) -> list[bytes]:
    """As JSON."""
    return [bytes(each.value or b"null") for each in _decoder(name, msgspec.Raw).decode(_listed(spans))]


@cache
def _decoder(name: str, kind: Any) -> "msgspec.json.Decoder[Any]":
    holder: Any = msgspec.defstruct("Arguments", [("value", kind, None)], rename={"value": name}, gc=False)
    return msgspec.json.Decoder(list[holder], float_hook=Decimal)


def _listed(spans: pd.DataFrame) -> bytes:
    return b"[%b]" % b",".join(spans["args"].tolist())


def whole_numbers(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Missing where a value is neither a whole number of 64 bits nor the text of one."""
    numbers = pa.array([whole_number(value) for value in values.tolist()], pa.int64())
    return pd.Series(numbers.to_pandas(types_mapper=_NULLABLE).array, values.index)


def whole_number(value: Any) -> int | None:
    if type(value) is int:
        return value if value.bit_length() < 64 else None
    match = re.fullmatch(r"(-?[0-9]{1,18})(\.0+)?", str(value)) if isinstance(value, str | Decimal) else None
    return int(match[1]) if match else None


def _nanoseconds(microseconds: Any) -> int:
    value: int | Decimal = microseconds
    if type(value) is not int and not (type(value) is Decimal and value.is_finite()):
        if microseconds is msgspec.UNSET:
            raise KeyError("ts")
        if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", str(value)):
            raise ValueError(f"{str(value)!r} is not a time")
        value = Decimal(value)
    if not -MAX_MICROSECONDS < value < MAX_MICROSECONDS:
        return OUT_OF_RANGE_NS
    return round(value * 1000)
