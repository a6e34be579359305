"""The csv files of ROCm's profilers: rocprof, rocprofv2 and rocprofv3, also as Omniperf renames their columns."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rcpnb.core.errors import FileError
from rcpnb.core.file_io.csv.header_row import Layout
from rcpnb.core.file_io.csv.reader import MAX_SMALL, Sheet
from rcpnb.core.file_io.file_format import Format
from rcpnb.core.importing.build_trace import MAX_GLOBAL_SIZE, assemble, axes, flat, spans, warn_of_totals
from rcpnb.core.importing.counter_spelling import usual_spellings
from rcpnb.core.importing.counter_table import check_size, counter_tables
from rcpnb.core.importing.occupancy_table import occupancy_of
from rcpnb.core.model import tables
from rcpnb.core.model.bad_times import OUT_OF_RANGE_NS
from rcpnb.core.model.trace import Trace

_SIZES = {"global": ("Grid_Size", MAX_GLOBAL_SIZE), "local": ("Workgroup_Size", MAX_SMALL)}
_COLUMNS = {
    "Dispatch_Id": ["Index"],
    "Agent_Id": ["gpu-id"],
    "Process_Id": ["pid"],
    "Thread_Id": ["tid"],
    "Grid_Size": ["grd"],
    "Workgroup_Size": ["wgr"],
    "LDS_Block_Size": ["lds", "LDS_Per_Workgroup", "Group_Segment_Size"],
    "Scratch_Size": ["scr", "Scratch_Per_Workitem", "Private_Segment_Size"],
    "VGPR_Count": ["vgpr", "Arch_VGPR"],
    "Accum_VGPR_Count": ["Accum_VGPR"],
    "SGPR_Count": ["sgpr"],
    "Start_Timestamp": ["BeginNs"],
    "End_Timestamp": ["EndNs", "Stop_Timestamp"],
    **{f"{name}_{axis}": [] for name, _ in _SIZES.values() for axis in "XYZ"},
    **{name: [] for name in ("Kernel_Name", "Kernel_Id", "Kind", "Queue_Id", "Queue_Index", "Stream_Id", "Wave_Size")},
    **{name: [] for name in ("Correlation_Id", "Counter_Name", "Counter_Value", "fbar", "sig", "obj")},
    **{name: [] for name in ("DispatchNs", "CompleteNs", "DurationNs", "Domain", "Function", "Direction", "Bytes")},
    **{name: [] for name in ("Source_Agent_Id", "Destination_Agent_Id")},
}
_RESOURCES = {
    "VGPR_Count": "registers",
    "SGPR_Count": "scalar_registers",
    "LDS_Block_Size": "local_memory_bytes",
    "Accum_VGPR_Count": "accumulation_registers",
    "Scratch_Size": "private_memory_bytes",
    "Wave_Size": "wave_size",
}
_DIRECTIONS = {"HOST_TO_DEVICE": "to_device", "DEVICE_TO_HOST": "to_host", "DEVICE_TO_DEVICE": "on_device"}
#: Only its file's name tells such totals from those of kernels.
_OTHER_TOTALS = r"(domain|memory_allocation|scratch_memory|(marker|rccl|rocdecode|rocjpeg)_api)_stats\.csv"

DISPATCHES = Layout(_COLUMNS, required=["Kernel_Name", "Agent_Id"], hint="kernel.?name")
CALLS = Layout(_COLUMNS, required=["Function", "Domain", "Start_Timestamp"], hint="start.?timestamp")
COPIES = Layout(_COLUMNS, required=["Direction", "Start_Timestamp"], hint="start.?timestamp")
TOTALS = Layout(
    dict.fromkeys(["Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage"], ()),
    required=["Name", "Calls", "TotalDurationNs"],
    hint="total.?duration",
)


def read_dispatches(path: Path) -> Trace:
    """A row is a dispatch, with a column for each counter; or in rocprofv3, one counter of a dispatch."""
    sheet = Sheet(path, DISPATCHES)
    sheet.require(
        "Kernel_Name", *(name for name in ("End_Timestamp", "Counter_Name", "Counter_Value") if name in sheet)
    )
    number = sheet.integers("Dispatch_Id", required=True) if "Dispatch_Id" in sheet else np.arange(len(sheet))
    ids = pd.DataFrame({"pid": sheet.integers("Process_Id"), "number": number})
    if "Counter_Name" in sheet:
        dispatch = ids.groupby(["pid", "number"], dropna=False).ngroup().to_numpy()
        values = _sum_by_dispatch(sheet, dispatch)
        sheet.take(np.unique(dispatch, return_index=True)[1])
    else:
        sheet.rename(usual_spellings(sheet.other_names(), "rocprof"))
        sheet.take(ids.sort_values(["pid", "number"], kind="stable").index.to_numpy())
        values = sheet.numbers(sheet.counter_names() if "Kind" not in sheet else [])
    kernels = pd.DataFrame(
        {
            "name": sheet.text("Kernel_Name"),
            **(_spans(sheet) if "Start_Timestamp" in sheet else {}),
            **_sizes(sheet),
            "device": _agents(sheet, "Agent_Id"),
            "queue": sheet.integers("Queue_Id"),
            **_thread(sheet),
        }
    )
    early = 0
    if "DispatchNs" in sheet and "start_ns" in kernels:
        queued = pd.Series(sheet.times("DispatchNs")).replace(0, pd.NA)
        kernels["queued_ns"] = queued.where((queued <= kernels["start_ns"]).fillna(False))
        early = ((queued > kernels["start_ns"]) & (queued < OUT_OF_RANGE_NS)).sum()
    used = {column: sheet.integers(name, at_most=MAX_SMALL) for name, column in _RESOURCES.items() if name in sheet}
    frames = {"kernels": kernels, "occupancy": occupancy_of(kernels, used, None)}
    if values:
        frames |= counter_tables(kernels["name"], values, "rocprof")
    trace = sheet.finish(assemble(frames))
    if early:
        trace.warn(
            "bad_times",
            f"In this file {early:,} kernels begin before their dispatch, as happens when rocprof collects "
            "counters. Take times from a run without counters.",
        )
    return trace


def read_calls(path: Path) -> Trace:
    sheet = Sheet(path, CALLS)
    sheet.require("Function", "End_Timestamp")
    start, end = (pd.Series(sheet.times(f"{edge}_Timestamp")) for edge in ("Start", "End"))
    end = end.mask((end == 0) & (start > 0))  # it had not returned
    times = {"start_ns": start, "end_ns": end, "duration_ns": end - start}
    rows = pd.DataFrame({"name": sheet.text("Function"), **times, **_thread(sheet), "group": sheet.text("Domain")})
    rows = rows.assign(api=_apis_of(rows["name"])).sort_values("start_ns", kind="stable")
    marks = rows["group"].astype("string").str.upper().str.startswith("MARKER", na=False)
    frames = {"calls": rows[~marks].drop(columns="group"), "markers": rows[marks].drop(columns="api")}
    return sheet.finish(assemble({name: frame.reset_index(drop=True) for name, frame in frames.items()}))


def read_copies(path: Path) -> Trace:
    sheet = Sheet(path, COPIES)
    sheet.require("Direction", "End_Timestamp")
    name = pd.Series(sheet.text("Direction"))
    direction = name.astype("string").str.upper().str.removeprefix("MEMORY_COPY_").map(_DIRECTIONS)
    source, target = (
        pd.Series(_agents(sheet, f"{end}_Agent_Id")).astype("string") for end in ("Source", "Destination")
    )
    transfers = pd.DataFrame(
        {
            "name": name,
            **_spans(sheet),
            "direction": direction.mask(
                (direction == "on_device") & (source != target).fillna(False), "between_devices"
            ),
            "bytes": sheet.integers("Bytes"),
            "device": target.where(direction == "to_device", source),
            **_thread(sheet),
        }
    )
    return sheet.finish(assemble({"transfers": transfers.sort_values("start_ns", kind="stable", ignore_index=True)}))


def read_totals(path: Path) -> Trace:
    """The statistics of kernels, calls and copies have the same columns, and are told apart by their names."""
    if re.search(_OTHER_TOTALS, path.name):
        raise FileError(
            f"{path} has totals that rcpnb does not read. Open the `kernel_stats`, `memory_copy_stats`, "
            "`hip_api_stats` or `hsa_api_stats` file of the run, or its database."
        )
    sheet = Sheet(path, TOTALS)
    sheet.require("Name")
    rows = pd.DataFrame(
        {
            "name": sheet.text("Name"),
            "duration_ns": sheet.times("TotalDurationNs", required=True),
            "launches": sheet.integers("Calls", required=True),
            "api": "hsa",
        }
    )
    names = rows["name"].astype("string")
    # A kernel may be named "total" too, but it does not have exactly half of all the launches and time.
    is_half = (2 * rows[["launches", "duration_ns"]] == rows[["launches", "duration_ns"]].sum()).all(axis=1)
    is_sum = is_half & names.str.fullmatch(r"(?i)(grand )?(totals?|sum):?")
    sheet.refuse(is_sum, "Name", "and this row is the sum of the others", "Delete it.")
    if names.str.fullmatch(r"(_*hip[A-Z]|hsa_)\w+").all():
        frames = {"calls": rows.assign(api=_apis_of(names))}
    else:
        copies = names.str.fullmatch(r"MEMORY_COPY_\w+|Copy(Host|Device)To(Host|Device)").all()
        frames = {"transfers" if copies else "kernels": rows.assign(state="ok")}
    trace = sheet.finish(assemble(frames))
    warn_of_totals(trace)
    return trace


def _apis_of(functions: "pd.Series[Any]") -> pd.Categorical:
    return tables.names(functions.str.match("_*hip", na=False).to_numpy().astype(np.int8), ["hsa", "hip"])


def _sum_by_dispatch(sheet: Sheet, dispatch: Any) -> dict[str, Any]:
    """Some versions give a row for each instance of a hardware block; later ones add them up."""
    given = sheet.text("Counter_Name")
    names = given.rename_categories(usual_spellings(given.categories, "rocprof"))
    count = int(dispatch.max(initial=-1)) + 1
    check_size(sheet, count, len(names.categories))
    values = pd.Series(sheet.numbers(["Counter_Value"])["Counter_Value"])
    return {
        str(name): own.groupby(dispatch[own.index]).sum(min_count=1).reindex(range(count)).array
        for name, own in values.groupby(pd.Series(names), observed=True, sort=False)
    }


def _spans(sheet: Sheet) -> dict[str, Any]:
    return spans(sheet.times("Start_Timestamp"), sheet.times("End_Timestamp"))


def _thread(sheet: Sheet) -> dict[str, Any]:
    return {
        "api": tables.repeated("hsa", len(sheet)),
        "pid": sheet.integers("Process_Id"),
        "tid": sheet.integers("Thread_Id"),
    }


def _sizes(sheet: Sheet) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for prefix, (name, limit) in _SIZES.items():
        if f"{name}_X" in sheet:
            sizes: list[Any] = [sheet.integers(f"{name}_{axis}", at_most=limit) for axis in "XYZ"]
            total = sizes[0].astype("Float64") * sizes[1] * sizes[2]
            sheet.refuse(total > limit, f"{name}_X", "which with Y and Z is out of range")
            columns |= axes(prefix, sizes)
        else:
            columns |= flat(prefix, sheet.integers(name, at_most=limit))
    return columns


def _agents(sheet: Sheet, name: str) -> pd.Categorical:
    given = sheet.text(name)
    return tables.names(given.codes, [re.sub(r"^(\d+)(\.0)?$", r"Agent \1", each) for each in given.categories])


FORMATS = [
    Format(title="the CSV of rocprof", layout=DISPATCHES, read=read_dispatches),
    Format(layout=CALLS, read=read_calls),
    Format(layout=COPIES, read=read_copies),
    Format(layout=TOTALS, read=read_totals),
]
