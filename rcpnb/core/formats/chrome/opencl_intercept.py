"""Traces of Intel's opencl-intercept-layer, with its events by queue, by kernel or in stages."""

import re
from typing import Any

import pandas as pd

from rcpnb.core.apis import command_name
from rcpnb.core.formats.chrome.events import Events, argument, host_rows, in_order, launch_times, whole_numbers
from rcpnb.core.importing.build_trace import Assembly, axes, directions_in
from rcpnb.core.importing.event_rows import TIMES, command_rows, looked_up
from rcpnb.core.model import tables
from rcpnb.core.model.columns import row_numbers
from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.spill_to_disk import spilled

_FUNCTION = r"cl[A-Z]\w+"
_TRANSFER = r"clEnqueue.*(Read|Write|Copy|Fill|Map|Unmap|Migrate|Mem)"
_DIRECTIONS = {"Read": "to_host", "Write": "to_device", "Copy": "on_device", "Fill": "on_device"}
_DIRECTIONS |= {"DtoH": "to_host", "HtoD": "to_device", "DtoD": "on_device"}
_STAGES = {"Queued": "queued_ns", "Submitted": "submit_ns"}
_STAGE = r" \((Queued|Submitted|Execution)\)$"
_THREAD = re.compile(r"\d+(\.0)?")
_QUEUE_NAME = re.compile(r"\w+ 0x[\w.]+ (.+) \(CL_DEVICE_TYPE_(\w+)\)")


def wrote(events: Events) -> bool:
    if any(str(each.get("name")).startswith("clintercept") for each in events.metadata):
        return True
    return {*events.categories} == {""} and any(
        rows["name"].str.startswith("clEnqueue").any() for rows in events.of([""])
    )


def to_trace(events: Events) -> Trace:
    devices = _devices(events)
    assembly = Assembly(devices.dropna().drop_duplicates("name"), None)
    periods = (in_order(_facts(rows[~rows["is_instant"]])) for rows, _ in events.windows(_launch_times(events)))
    chunks = (Trace(**assembly.add(_frames(spans, devices))) for spans in periods)  # type: ignore[arg-type]
    trace = next(chunks) if events.is_one_window else spilled(chunks)
    for name, frame in assembly.hardware().items():
        trace.set_table(name, frame)
    assembly.finish(trace)
    return trace


def _launch_times(events: Events) -> "pd.Series[int]":
    """They bring a command and its stages into the period of its call, or in a file without calls, of its queuing."""
    calls, queued, commands = [], [], []
    for rows in events.spans(() if events.is_one_window else events.categories):
        ids = whole_numbers(argument(rows, "id")).dropna().astype("int64")
        rows = rows.loc[ids.index]
        starts, on_host = pd.Series(row_numbers(rows["start_ns"]), ids), _on_host(rows)
        calls.append(starts[on_host.to_numpy()])
        queued.append(starts[rows["name"].str.endswith(" (Queued)").to_numpy(bool)])
        commands.append(ids[~on_host])
    return launch_times(calls if any(map(len, calls)) else queued, commands)


def _frames(spans: pd.DataFrame, devices: pd.DataFrame) -> dict[str, pd.DataFrame]:
    stage, ids, on_host = spans["stage"], spans["id"], spans["on_host"]
    calls = host_rows(spans[on_host]).assign(api="opencl")

    work = spans[~on_host & ~stage.isin(_STAGES)]
    rows = command_rows(work, work["id"], calls, ids[on_host]).assign(api="opencl", **work[["pid", "queue"]])
    for title, column in _STAGES.items():
        rows[column] = looked_up(work["id"], spans["start_ns"].set_axis(ids)[(stage == title).to_numpy()])
    rows["device"] = looked_up(rows["queue"], devices["name"].astype("category"))
    if devices["name"].nunique() == 1 and not devices["name"].hasnans:
        rows["device"] = tables.repeated(devices["name"].iloc[0], len(rows))

    kernel = ~rows["name"].str.fullmatch(r"clEnqueue\w+")
    transfer = ~kernel & rows["name"].str.match(_TRANSFER)
    names = rows["name"].cat
    rows["name"] = tables.names(names.codes.to_numpy(), [command_name(name) or name for name in names.categories])
    frames = {
        "kernels": rows[kernel].join(work.filter(regex="^(global|local)_")),
        "transfers": rows[transfer].join(work[["direction", "bytes"]]),
        "commands": rows[~kernel & ~transfer],
        "calls": calls,
    }
    return {name: frame.reset_index(drop=True) for name, frame in frames.items()}


def _facts(spans: pd.DataFrame) -> pd.DataFrame:
    """Options add a kernel's sizes or a copy's bytes to a name."""
    details = spans["name"].astype("string")
    stage = details.str.extract(_STAGE, expand=False)
    return spans[[*TIMES, "is_instant"]].assign(
        name=details.str.extract(r"^([^\s(]*)", expand=False).astype("category"),
        stage=stage.astype("category"),
        on_host=_on_host(spans),
        id=whole_numbers(argument(spans, "id")),
        pid=whole_numbers(spans["pid"]),
        tid=whole_numbers(spans["tid"]),
        queue=pd.Series(map(_queue, spans["tid"], stage.notna()), spans.index, tables.INT),
        direction=directions_in(details, _DIRECTIONS).astype("category"),
        bytes=whole_numbers(details.str.extract(r"\b(\d+) bytes", expand=False)),
        **_size(details, "GWS", "global"),
        **_size(details, "LWS", "local"),
    )


def _on_host(spans: pd.DataFrame) -> "pd.Series[bool]":
    names = spans["name"].astype("string")
    on_thread = [bool(_THREAD.fullmatch(str(tid))) for tid in spans["tid"]]
    is_call = names.str.match(_FUNCTION) & names.str.extract(_STAGE, expand=False).isna()
    return is_call.astype(bool) & pd.Series(on_thread, spans.index, bool)


def _queue(tid: Any, staged: bool) -> int | None:
    """Queue 2 is the thread -2 or 2.1, and in stages 1.2, 2.2 and so on. A thread named for a kernel has none."""
    match = re.fullmatch(r"-?([0-9]{1,9})(?:\.([0-9]{1,9}))?", str(tid))
    return None if match is None else int(match[2] if staged and match[2] else match[1])


def _devices(events: Events) -> pd.DataFrame:
    """By queue. Only a queue's name tells its device, so that of a renamed one is missing."""
    rows: dict[int | None, tuple[str | None, ...]] = {}
    for event in (each for each in events.metadata if each["name"] == "thread_name"):
        queue = _queue(event["tid"], False)
        if match := _QUEUE_NAME.fullmatch(str(event["args"]["name"])):
            rows[queue] = (match[1], match[2].lower(), "opencl")
        elif queue is not None and not _THREAD.fullmatch(str(event["tid"])):
            rows.setdefault(queue, (None, None, None))
    return pd.DataFrame(list(rows.values()), list(rows), ["name", "type", "api"])


def _size(details: "pd.Series[Any]", label: str, prefix: str) -> dict[str, Any]:
    found = details.str.extract(rf"{label}\[ (\d+)(?: x (\d+))?(?: x (\d+))? \]")
    x, y, z = (whole_numbers(found[axis]) for axis in found.columns)
    return axes(prefix, [x, y.fillna(x.clip(upper=1)), z.fillna(x.clip(upper=1))])
