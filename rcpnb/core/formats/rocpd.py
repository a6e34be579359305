"""The rocpd database, which rocprofv3 writes by default since ROCm 7.

Each process has its own tables, whose names end in an id. The views that join them are not used.
Schema 4 moves an event's thread, device and queue to a table of tracks. Only 4.0 has its times in a table of their own.
"""

import json
import re
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from rcpnb.core.apis.call_kinds import Kind, call_kinds
from rcpnb.core.errors import FileError
from rcpnb.core.file_io.database import Database, opened, table_names
from rcpnb.core.file_io.file_format import Format
from rcpnb.core.importing.build_trace import assemble, axes, device_names, spans, warn_if_no_kernels
from rcpnb.core.importing.counter_table import counter_tables
from rcpnb.core.importing.event_rows import TIMES, blocks_of, call_rows, looked_up, timed, with_device_rows
from rcpnb.core.importing.occupancy_table import occupancy_of
from rcpnb.core.model.nesting import depths
from rcpnb.core.model.trace import Trace

_MAIN_TABLE = "rocpd_kernel_dispatch"
_SCHEMAS = ("3", "4")
_RECORD_ALL = "rocprofv3 --runtime-trace"
_TRACK = ["pid", "tid", "agent_id", "queue_id", "stream_id"]
_EDGES = ["start", "end"]
_SIZES = {"global": "grid_size", "local": "workgroup_size"}
_REGISTERS = {
    "arch_vgpr_count": "registers",
    "sgpr_count": "scalar_registers",
    "accum_vgpr_count": "accumulation_registers",
}
_SEGMENTS = {"group_segment_size": "local_memory_bytes", "private_segment_size": "private_memory_bytes"}
_AGENT = {"cu_count": "compute_units", "wave_front_size": "wave_size", "workgroup_max_size": "max_work_group_size"}
_DIRECTIONS = {("CPU", "GPU"): "to_device", ("GPU", "CPU"): "to_host", ("GPU", "GPU"): "on_device"}
_THREAD = ["pid", "tid", "host"]
#: Each process numbers its calls and dispatches from 1.
_IDS_PER_PROCESS = 1 << 40


def read(path: Path) -> Trace:
    with opened(path) as database:
        suffixes = [name.removeprefix(_MAIN_TABLE) for name in database.tables if name.startswith(_MAIN_TABLE)]
        processes = [_Process(database, suffix, number) for number, suffix in enumerate(suffixes)]
        if len({each.host for each in processes}) > 1:
            raise FileError(f"{path} joins several hosts, whose clocks differ. Open the database of one process.")
        parts = [each.frames() for each in processes]
        rows = {name: pd.concat([each[name] for each in parts], ignore_index=True) for name in parts[0]}
        trace = assemble(_joined(rows))
        options = {option for each in processes for option in each.options()}
    warn_if_no_kernels(trace, _RECORD_ALL)
    if options and (trace.row_count("kernels") or trace.row_count("transfers")):
        _warn_of_options(trace, options)
    return trace


def _warn_of_options(trace: Trace, options: set[str]) -> None:
    """What rocprofv3 was not asked to record, or made wait, looks like an idle device."""
    is_counted, is_filtered = "COUNTER_COLLECTION" in options, any(x.startswith("KERNEL_FILTER") for x in options)
    if not ("KERNEL_TRACE" in options or (is_counted and not is_filtered) or trace.info.warnings_of("kernels_missing")):
        text = f"rocprofv3 was not asked to record every kernel. Record with `{_RECORD_ALL}`."
        trace.warn("kernels_missing", text, incomplete=True)
    may_copy = not trace.row_count("calls") or (call_kinds(trace.calls) == Kind.COPY).any()
    if may_copy and not trace.row_count("transfers") and "MEMORY_COPY_TRACE" not in options:
        text = f"rocprofv3 was not asked to record copies, so their time looks idle. Record with `{_RECORD_ALL}`."
        trace.warn("copies_missing", text)
    if is_counted:
        text = "With `--pmc`, kernels run one at a time and start later. Take times from a run without it."
        trace.warn("kernels_serialized", text)


class _Process:
    def __init__(self, database: Database, suffix: str, number: int) -> None:
        self._database, self._suffix, self._first_id = database, suffix, number * _IDS_PER_PROCESS
        about = database.read(f"rocpd_metadata{suffix}", {"tag": str, "value": str})
        version = next(iter(about["value"][about["tag"] == "schema_version"]), "3")
        if (major := version.partition(".")[0]) not in _SCHEMAS:
            raise FileError(
                f"{database.path} has version {version[:20]} of rocpd's schema, and rcpnb reads "
                f"{' and '.join(_SCHEMAS)}. Run `rocpd convert --output-format csv --input "
                f"{shlex.quote(str(database.path))}`, and open a CSV file."
            )
        self.host = next(iter(self._lookup("info_node", "hostname")), None)
        self._strings = self._lookup("string", "string")
        self._ids = {
            name: self._lookup(table, name, int) for name, table in (("pid", "info_process"), ("tid", "info_thread"))
        }
        self._events = self._table("event", ["category_id", "stack_id", "parent_stack_id"], extdata=str)
        self._times = self._lookup("timestamp", "value", int)
        self._tracks = self._table("track", _TRACK) if major == "4" else None
        self._categories = self._lookup("info_category", "name") if major == "4" else self._strings
        architecture = "generic_name" if major == "4" else "name"
        texts = dict.fromkeys(["type", architecture, "product_name", "extdata"], str)
        self._agents = self._table("info_agent", ["type_index"], **texts).rename(columns={architecture: "architecture"})

    def frames(self) -> dict[str, pd.DataFrame]:
        """Events have the ``id`` of their call, and the number of their GPU as ``device``."""
        return {
            "regions": self._regions(),
            "kernels": self._kernels(),
            "transfers": self._copies(),
            "memory": self._memory(),
            "values": self._counter_values(),
            "gpus": self._agents[self._agents["type"] == "GPU"],
        }

    def options(self) -> list[str]:
        """rocprofv3 passes each option that is on as a variable. A file of another tool has none."""
        texts = self._database.read(f"rocpd_info_process{self._suffix}", {}, {"environment": str})["environment"]
        found = (re.findall(r'"ROCPROF_(\w+)":\s*"(?!0?")', text) for text in texts.dropna())
        return [name for names in found for name in names]

    def _regions(self) -> pd.DataFrame:
        rows = pd.concat([self._spans("region", "name_id"), self._marks()], ignore_index=True)
        group = self._group(rows)
        api = group.str.lower().str.extract("^(hip|hsa)_", expand=False)
        # A range has ROCTx's function as its name and its own text as the message, or in later versions the reverse.
        name = looked_up(rows["name_id"], self._strings).astype("string")
        name = name.mask(name.isna() & (group == "ROCTx"), "roctxMarkA")
        message = self._event(rows[name.str.startswith("roctx")], "extdata").astype(object).map(cache(_message))
        name = message.reindex(rows.index).astype("string").fillna(name)
        caller = self._event(rows, "parent_stack_id") + self._first_id
        return rows.assign(name=name, api=api, group=group, caller=caller)

    def _marks(self) -> pd.DataFrame:
        """ROCTx's marks are among the samples. In schema 3 they have only a message, and no name."""
        required, optional = ["track_id", "event_id"], ["timestamp", "timestamp_id", "name_id"]
        rows = self._database.read(
            f"rocpd_sample{self._suffix}", dict.fromkeys(required, int), dict.fromkeys(optional, int)
        )
        rows, tracks = rows[self._group(rows) == "ROCTx"], self._table("track", ["pid", "tid"])
        time = rows["timestamp"].fillna(looked_up(rows["timestamp_id"], self._times))
        ids = {each: looked_up(looked_up(rows["track_id"], tracks[each]), own) for each, own in self._ids.items()}
        return rows[["event_id", "name_id"]].assign(start=time, end=time, **ids, host=self.host)

    def _group(self, rows: pd.DataFrame) -> "pd.Series[Any]":
        category = looked_up(self._event(rows, "category_id"), self._categories).astype("string").fillna("")
        return category.mask(category.str.lower().str.startswith("marker_"), "ROCTx")

    def _kernels(self) -> pd.DataFrame:
        sizes = [f"{size}_{axis}" for size in _SIZES.values() for axis in "xyz"]
        rows = self._spans("kernel_dispatch", "agent_id", "kernel_id", "queue_id", "stream_id", *sizes, *_SEGMENTS)
        symbols = self._table("info_kernel_symbol", [*_REGISTERS], display_name=str)
        facts = {name: looked_up(rows["kernel_id"], symbols[name]) for name in ("display_name", *_REGISTERS)}
        rows = rows.assign(**facts, device=self._agent(rows["agent_id"], "type_index"))
        return rows.assign(event=rows["event_id"] + self._first_id).rename(columns={"display_name": "name"})

    def _copies(self) -> pd.DataFrame:
        rows = self._spans("memory_copy", "name_id", "src_agent_id", "dst_agent_id", "size", "stream_id")
        source, target = rows["src_agent_id"], rows["dst_agent_id"]
        ways = zip(self._agent(source, "type"), self._agent(target, "type"), strict=True)
        direction = pd.Series([*map(_DIRECTIONS.get, ways)], rows.index, object)
        gpu = self._agent(target.where(direction == "to_device", source), "type_index")
        return rows.assign(
            name=looked_up(rows["name_id"], self._strings),
            direction=direction.mask((direction == "on_device") & (source != target).fillna(False), "between_devices"),
            device=gpu.where(direction.notna()),
        )

    def _memory(self) -> pd.DataFrame:
        rows = self._spans("memory_allocate", "agent_id", "address", "size", type=str, level=str)
        rows = rows[rows["type"].isin(["ALLOC", "FREE"]) & (rows["level"] != "SCRATCH")]
        kind = self._agent(rows["agent_id"], "type").astype(object).map({"GPU": "device", "CPU": "pinned"})
        return rows[["address", *_THREAD]].assign(
            start_ns=rows["end"],
            bytes=rows["size"],
            is_release=rows["type"] == "FREE",
            kind=kind,
            device=self._agent(rows["agent_id"], "type_index").where(kind == "device"),
        )

    def _counter_values(self) -> pd.DataFrame:
        """A value with a sample is one of a time series, and not a dispatch's total."""
        wanted = {"event_id": int, "pmc_id": int, "value": float}
        rows = self._database.read(f"rocpd_pmc_event{self._suffix}", wanted, {"sample_id": int})
        rows = rows[rows["sample_id"].isna()]
        counter = looked_up(rows["pmc_id"], self._lookup("info_pmc", "name"))
        return rows[["value"]].assign(event=rows["event_id"] + self._first_id, counter=counter)

    def _spans(self, table: str, *numbers: str, **others: type) -> pd.DataFrame:
        name, wanted = f"rocpd_{table}{self._suffix}", ["pid", "tid", "event_id", *numbers]
        times = [f"{edge}_id" for edge in _EDGES] if "start_id" in self._database.columns(name) else _EDGES
        if self._tracks is not None:
            wanted = ["track_id", *(each for each in wanted if each not in _TRACK)]
        rows = self._database.read(name, dict.fromkeys([*times, *wanted], int) | others)
        if self._tracks is not None:
            rows = rows.assign(**{each: looked_up(rows["track_id"], self._tracks[each]) for each in _TRACK})
        if times != _EDGES:
            rows = rows.assign(**{edge: looked_up(rows[f"{edge}_id"], self._times) for edge in _EDGES})
        ids = {each: looked_up(rows[each], own) for each, own in self._ids.items()}
        return rows.assign(**ids, host=self.host, id=self._event(rows, "stack_id") + self._first_id)

    def _table(self, table: str, numbers: list[str], **others: type) -> pd.DataFrame:
        wanted = dict.fromkeys(["id", *numbers], int) | others
        return self._database.read(f"rocpd_{table}{self._suffix}", wanted).set_index("id")

    def _lookup(self, table: str, column: str, kind: type = str) -> "pd.Series[Any]":
        return self._database.lookup(f"rocpd_{table}{self._suffix}", column, kind)

    def _event(self, rows: pd.DataFrame, column: str) -> "pd.Series[Any]":
        return looked_up(rows["event_id"], self._events[column])

    def _agent(self, ids: "pd.Series[Any]", column: str) -> "pd.Series[Any]":
        return looked_up(ids, self._agents[column])


def _joined(rows: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    regions = timed(rows["regions"])
    called, marked = (
        regions[chosen].reset_index(drop=True) for chosen in (regions["api"].notna(), regions["api"].isna())
    )
    used = pd.concat([rows[name]["device"] for name in ("kernels", "transfers", "memory")]).dropna().unique()
    devices = _devices(rows["gpus"], sorted(used))
    # HIP puts several streams on one of HSA's queues, and a program without HIP has no streams.
    has_streams = (called["api"] == "hip").any() or (rows["kernels"]["stream_id"] > 0).any()
    kernels, launches = _commands(rows["kernels"], called, devices, "stream_id" if has_streams else "queue_id")
    transfers, copies = _commands(rows["transfers"], called, devices, "stream_id")
    for prefix, size in _SIZES.items():
        kernels = kernels.assign(**axes(prefix, [launches[f"{size}_{axis}"] for axis in "xyz"]))
    usage = {column: launches[name] for name, column in (_REGISTERS | _SEGMENTS).items()}
    # From gfx90a on, AGPRs come out of the same file as VGPRs. On gfx908 they have a file of their own.
    architecture = looked_up(launches["device"], devices["architecture"])
    usage["registers"] += usage.pop("accumulation_registers").fillna(0).mask(architecture == "gfx908", 0)
    blocks = blocks_of(rows["memory"])
    frames = {
        "calls": called[["name", *TIMES, "api", *_THREAD]],
        "markers": marked[["name", "group", *TIMES, *_THREAD]].assign(depth=depths(marked)),
        "kernels": kernels,
        "transfers": transfers.assign(direction=copies["direction"], bytes=copies["size"]),
        "occupancy": occupancy_of(kernels, usage, architecture),
        "allocations": with_device_rows(blocks.assign(device=looked_up(blocks["device"], devices["name"])), devices),
        "devices": devices,
    }
    # Each instance of a hardware block has its own value.
    values = rows["values"].assign(kernel=call_rows(rows["values"]["event"], launches["event"]))
    totals = values.groupby(["kernel", "counter"], observed=True)["value"].sum(min_count=1)
    if len(totals):
        table = totals.unstack().set_axis(totals.index.unique("kernel").astype("int64").rename(None))
        frames |= counter_tables(kernels["name"][table.index], {str(name): table[name] for name in table}, "rocprof")
    return frames


def _commands(
    facts: pd.DataFrame, called: pd.DataFrame, devices: pd.DataFrame, queue: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """In the order of their calls, and ``facts`` in that order. An HSA call inside a HIP call stands for that one."""
    call, callers = call_rows(facts["id"], called["id"]), call_rows(called["caller"], called["id"])
    while (further := looked_up(call, callers).where(lambda rows: rows < call)).count():  # noqa: B023
        call = further.fillna(call)
    launched_ns = looked_up(call, called["start_ns"]).fillna(facts["start"])
    facts = facts.assign(call=call).loc[launched_ns.sort_values(kind="stable").index].reset_index(drop=True)
    rows = facts[["name", "call", *_THREAD]].assign(
        **spans(facts["start"].array, facts["end"].array),
        api=looked_up(facts["call"], called["api"]).fillna("hsa"),
        device=looked_up(facts["device"], devices["name"]),
        queue=facts[queue],
    )
    return rows, facts


def _devices(gpus: pd.DataFrame, numbers: list[int]) -> pd.DataFrame:
    gpus = gpus.drop_duplicates("type_index").set_index("type_index").loc[numbers]
    facts = [json.loads(text) for text in gpus["extdata"]]
    columns: dict[str, Any] = {
        "name": pd.Categorical(
            device_names(numbers, [name if isinstance(name, str) else None for name in gpus["product_name"]])
        ),
        "architecture": gpus["architecture"].astype("category"),
        **{column: pd.array([each.get(name) for each in facts], "Int32") for name, column in _AGENT.items()},
    }
    return pd.DataFrame(columns, gpus.index).assign(vendor="AMD", api="hsa", type="gpu")


def _message(text: Any) -> str | None:
    message = json.loads(text).get("message") if isinstance(text, str) and text else None
    return message if isinstance(message, str) else None


FORMATS = [
    Format(
        title="rocprofv3's database",
        sniff=lambda head: any(name.startswith(_MAIN_TABLE) for name in table_names(head)),
        read=read,
    )
]
