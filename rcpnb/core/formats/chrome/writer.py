"""A trace for Perfetto and chrome://tracing: a track for each thread and queue, and arrows from calls to commands."""

import heapq
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rcpnb.core.file_io.atomic_write import replacing
from rcpnb.core.formats.chrome import rcpnb_extension
from rcpnb.core.formats.chrome.python_stacks import function_spans, with_stack_texts
from rcpnb.core.formats.chrome.scanner import OWN_KEY
from rcpnb.core.importing.event_rows import TIMES
from rcpnb.core.model import tables
from rcpnb.core.model.stacks import Stacks
from rcpnb.core.model.trace import Trace

_ROWS_AT_ONCE = 1 << 15
#: Above any thread id that Linux gives.
_FIRST_MADE_UP_ID = 1 << 23
_PLACE = ["host", "pid", "tid", "device", "queue"]


def write(trace: Trace, path: Path) -> None:
    categories = {name: table.chrome_category for name, table in tables.TABLES.items() if table.chrome_category}
    stacks = Stacks(trace.table("stacks")).frames()
    frames = {name: trace.table(name) for name in categories}
    categories["python"], frames["python"] = "python_function", function_spans(trace.table("samples"), stacks)
    shown = {name: with_stack_texts(frame[rcpnb_extension.has_span(frame)], stacks) for name, frame in frames.items()}
    tracks, names = _tracks(shown)
    with replacing(path) as draft, draft.open("wb") as file:
        described = _json(rcpnb_extension.describe(trace))
        file.write(f'{{"displayTimeUnit":"ns","{OWN_KEY}":{described},\n"traceEvents":[\n'.encode())
        file.write(",\n".join(map(_json, names)).encode())
        for name, frame in shown.items():
            for first in range(0, len(frame), _ROWS_AT_ONCE):
                rows = frame.iloc[first : first + _ROWS_AT_ONCE]
                file.write(_spans(rows, categories[name], tracks[name]))
                if name in tables.COMMAND_TABLES:
                    file.writelines(_arrows(rows, name, tracks))
        file.write(b"\n]}\n")


def _tracks(shown: dict[str, pd.DataFrame]) -> tuple[dict[str, pd.DataFrame], list[dict[str, Any]]]:
    """The viewer's ``pid`` and ``tid`` for each row, with its start; and the events that name the tracks."""
    parts = {name: frame.reindex(columns=[*_PLACE, "start_ns", "end_ns"]) for name, frame in shown.items()}
    for name in tables.COMMAND_TABLES:
        parts[name]["tid"] = pd.Series(dtype=tables.INT)
    types = {"host": "string", "device": "string", "queue": tables.SMALL}
    kinds = {name: "queue" if name in tables.COMMAND_TABLES else name for name in parts}
    every = pd.concat([part.astype(types).assign(kind=kinds[name]) for name, part in parts.items()])
    starts, ends = (every[edge].to_numpy(np.int64) for edge in ("start_ns", "end_ns"))
    pids, tids = np.zeros((2, len(every)), np.int64)
    processes: dict[Any, int] = {}
    names: list[dict[str, Any]] = []
    numbers = every.groupby([*_PLACE, "kind"], dropna=False).ngroup().to_numpy()
    for rows in every.groupby(numbers).indices.values():
        host, pid, tid, device, queue, kind = (
            None if pd.isna(each) else each for each in every[[*_PLACE, "kind"]].iloc[rows[0]]
        )
        if (host, pid) not in processes:
            usable = pid and pid not in processes.values()
            processes[host, pid] = int(pid or 0) if usable else _FIRST_MADE_UP_ID + len(processes)
            title = " ".join(str(each) for each in ("Process", pid, host) if each)
            names.append(_name("process", processes[host, pid], 0, title))
        titles = {"calls": "Thread", "queue": f"{device or 'Device'}, queue"}
        title = titles.get(str(kind), f"{str(kind).capitalize()} of thread")
        title += f" {next((each for each in (tid, queue) if each is not None), '?')}"
        lanes = _lanes(starts[rows], ends[rows], may_nest=kind != "queue")
        for lane in range(lanes.max() + 1):
            track = int(tid) if kind == "calls" and tid and not lane else _FIRST_MADE_UP_ID + len(names)
            names.append(_name("thread", processes[host, pid], track, f"{title} ({lane + 1})" if lane else title))
            pids[rows[lanes == lane]], tids[rows[lanes == lane]] = processes[host, pid], track
    whole = pd.DataFrame({"pid": pids, "tid": tids, "start_ns": starts}, every.index)
    edges = np.cumsum([0, *map(len, parts.values())])
    return {name: whole.iloc[edges[place] : edges[place + 1]] for place, name in enumerate(parts)}, names


def _lanes(starts: Any, ends: Any, *, may_nest: bool) -> Any:
    """A viewer drops spans that partly overlap on one track, so those go to further lanes."""
    order = np.lexsort([-ends, starts])
    lanes = np.zeros(len(order), np.int64)
    if (starts[order][1:] >= ends[order][:-1]).all():
        return lanes
    enclosing: list[int] = []
    free_at: list[tuple[int, int]] = []
    for row, start, end in zip(order.tolist(), starts[order].tolist(), ends[order].tolist(), strict=True):
        while enclosing and enclosing[-1] <= start:
            enclosing.pop()
        if not enclosing or (may_nest and end <= enclosing[-1]):
            enclosing.append(end)
        else:
            lanes[row] = heapq.heappop(free_at)[1] if free_at and free_at[0][0] <= start else len(free_at) + 1
            heapq.heappush(free_at, (end, lanes[row]))
    return lanes


def _name(kind: str, pid: int, tid: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _spans(rows: pd.DataFrame, category: str, track: pd.DataFrame) -> Any:
    arguments = [
        pc.binary_join_element_wise(f",{_json(column)}:", _texts(rows[column]), "")
        for column in rows.columns.drop(["name", *TIMES])
        if rows[column].notna().any()
    ]
    return _events(
        f'{{"ph":"X","cat":"{category}","name":',
        _texts(rows["name"]),
        *_place(track.loc[rows.index]),
        ',"dur":',
        _microseconds(rows["duration_ns"]),
        ',"args":{"row":',
        _texts(rows.index.to_series()),
        *arguments,
        "}}",
    )


def _arrows(rows: pd.DataFrame, table: str, tracks: dict[str, pd.DataFrame]) -> Iterator[Any]:
    """A viewer binds each end to the span that holds its time."""
    rows = rows[rows["call"].isin(tracks["calls"].index)]
    ids = _texts(rows.index.to_series() * len(tables.COMMAND_TABLES) + tables.COMMAND_TABLES.index(table) + 1)
    ends = {'"s"': tracks["calls"].loc[rows["call"]], '"f","bp":"e"': tracks[table].loc[rows.index]}
    for phase, track in ends.items():
        if len(rows):
            yield _events(f'{{"ph":{phase},"cat":"launch","name":"launch","id":', ids, *_place(track), "}")


def _place(track: pd.DataFrame) -> list[Any]:
    pid, tid, start = _texts(track["pid"]), _texts(track["tid"]), _microseconds(track["start_ns"])
    return [',"pid":', pid, ',"tid":', tid, ',"ts":', start]


def _events(*pieces: Any) -> Any:
    lines = pc.binary_join_element_wise(",\n", *pieces, "", null_handling="replace")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _texts(column: "pd.Series[Any]") -> Any:
    """Each value as JSON, or null."""
    if pd.api.types.is_integer_dtype(column):
        return pc.cast(pa.array(column), pa.string())
    codes, values = column.factorize()
    texts = [_json(value) if value not in (np.inf, -np.inf) else None for value in values.tolist()]
    return pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0))


def _microseconds(nanoseconds: "pd.Series[Any]") -> Any:
    """Written from the integers, since a float would round them."""
    values = nanoseconds.to_numpy(np.int64)
    whole, part = (pc.cast(pa.array(each), pa.string()) for each in np.divmod(np.abs(values), 1000))
    return pc.binary_join_element_wise(pc.if_else(values < 0, "-", ""), whole, ".", pc.utf8_lpad(part, 3, "0"), "")


def _json(value: Any) -> str:
    """Safe to paste into a page's script, too."""
    return json.dumps(value, separators=(",", ":"), default=str).replace("<", "\\u003c")
