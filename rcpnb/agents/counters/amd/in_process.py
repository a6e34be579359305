"""AMD's counters for a cell or block: the agent has rocprofiler-sdk read as many as fit one pass.

native/rocprofiler/counters.cpp is the other side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from rcpnb.agents.counters.amd.counter_formulas import possible_terms
from rcpnb.agents.counters.amd.counter_set import DEFAULTS
from rcpnb.agents.counters.amd.measurement import chosen_devices, source_name
from rcpnb.agents.counters.amd.rocprofv3 import Gpu, Tool
from rcpnb.agents.counters.amd.tables import add_columns
from rcpnb.agents.counters.counter_source import Counter
from rcpnb.agents.options import Options
from rcpnb.core.model.trace import Trace

_SOURCE = "rocprofiler-sdk"
_NOT_PREPARED = (
    "A cell or block has AMD's counters only for HIP and HSA on ROCm 7.0 or later, and only if they were asked for "
    "before the GPU was first used. Restart Python with RCPNB_AMD_COUNTERS=1 set, or use --fresh or rcpnb.launch()."
)
_UNDEFINED = (
    "The program's rocprofiler-sdk has no definitions of this GPU's counters. Set ROCPROFILER_METRICS_PATH to the "
    "folder share/rocprofiler-sdk of a ROCm that supports the GPU, and restart Python."
)
_NO_ROOM = (
    "It does not fit the one pass that a cell or block has. Use --fresh or rcpnb.launch(), which run several passes."
)
_NO_VALUE = "rocprofiler-sdk gave no value. This happens for a ratio of events that never occurred."
_DISTURBED = (
    "While AMD's counters are read, kernels run one at a time and start later. Take times from a profile without them."
)


def ask_agent(folder: Path, options: Options) -> None:
    names = [name for group in options.counter_groups() for name in group or DEFAULTS]
    if names:
        (folder / "amd-wanted").write_text("".join(" ".join(possible_terms(source_name(x))) + "\n" for x in names))


def add_readings(trace: Trace, folder: Path, options: Options) -> None:
    launches = _launches_by_row(trace, folder)
    tool = Tool()
    if launches:
        available = {trace.kernels["device"][row]: launch.available for row, launch in launches.items()}
        tool.gpus = [Gpu(0, name, {x: Counter(x, "", "") for x in names}) for name, names in available.items()]
        trace.warn("kernels_serialized", _DISTURBED)
    for device in chosen_devices(trace, options, tool):
        own = {row: launches[row].values for row in device.kernels.index if row in launches}
        if not own:
            device.mark_all_missing(_UNDEFINED if (folder / "amd-undefined").exists() else _NOT_PREPARED)
        else:
            readings = pd.DataFrame.from_dict(own, "index").reindex(device.kernels.index).astype("Float64")
            counted = [x for x in device.names() if set(device.source.terms([source_name(x)])) <= set(readings)]
            # Of the default set, those that do not fit are left out.
            named = {name for group in device.groups for name in group}
            reason = _NO_ROOM + " Or ask for fewer counters." * (len(device.names()) > 1)
            device.mark_missing([x for x in device.names() if x in counted or x in named], reason)
            device.fill(counted, readings, pd.Series(_NO_VALUE, readings.index, "string"), _SOURCE, 1)
        add_columns(trace, device.columns)


@dataclass
class _Launch:
    #: The thread, and the start of the call.
    call: tuple[int, int]
    available: list[str]
    values: dict[str, float] = field(default_factory=dict)


def _launches_by_row(trace: Trace, folder: Path) -> dict[int, _Launch]:
    """The kernels of one call are in the order in which they were launched."""
    by_call: dict[tuple[int, int], list[_Launch]] = {}
    for path in folder.glob("amd-*.txt"):
        for launch in _read(path):
            by_call.setdefault(launch.call, []).append(launch)
    if not by_call:
        return {}
    kernels = trace.kernels.dropna(subset="call")
    calls = zip(kernels["tid"].tolist(), trace.calls["start_ns"][kernels["call"]].tolist(), strict=True)
    return {row: by_call[call].pop(0) for row, call in zip(kernels.index, calls, strict=True) if by_call.get(call)}


def _read(path: Path) -> Iterator[_Launch]:
    """A dispatch has a line when it is launched, and another when its values arrive."""
    available: dict[str, list[str]] = {}
    launches: dict[str, _Launch] = {}
    for line in path.read_text().split("\n")[:-1]:
        match line.split():
            case ["agent", agent, *names]:
                available[agent] = names
            case ["dispatch", agent, number, tid, start_ns, *pairs] if agent in available:
                values = {name: float(value) for name, _, value in (pair.rpartition("=") for pair in pairs)}
                launches[number] = _Launch((int(tid), int(start_ns)), available[agent], values)
    yield from launches.values()
