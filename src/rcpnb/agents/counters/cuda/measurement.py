"""Takes one held CUDA launch through its passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rcpnb.agents.counters.capture_store import Obstacle
from rcpnb.agents.counters.cuda.launch import CudaLaunch
from rcpnb.agents.counters.cuda.source import CudaSource
from rcpnb.agents.counters.dispatch_result import ONE_PASS_ONLY, Result
from rcpnb.agents.counters.registry import Plan
from rcpnb.agents.counters.source import SourceError, first_fit

_UNDOES_WRITES = (
    "Not replayed: that would undo what another thread writes to pinned or managed memory meanwhile. Stop that thread; "
    "for a DataLoader, pass pin_memory=False."
)
_WAITS_FOR_OTHERS = "Not measured: it exchanges data with other GPUs, and would hang if it ran alone."


@dataclass
class CudaResult(Result):
    #: From the counters, since the trace has no times of a measured kernel. 0 is unknown.
    duration_ns: int = 0
    #: Whether it failed in a way that later launches would too, each after waiting for the GPU in vain.
    is_hopeless: bool = False


def measure_launch(launch: CudaLaunch, result: CudaResult, make_plan: Callable[[], Plan], *, may_replay: bool) -> None:
    """Fills ``result``. All counters go into one measurement, as it can be made only once."""
    if launch.is_collective():
        result.reasons = dict.fromkeys(make_plan().columns, _WAITS_FOR_OTHERS)
        return
    names: dict[str, str] = {}
    try:
        with launch.settling():
            steps = make_plan().steps
            names = {column: own for step in steps for column, own in step.names.items()}
            if not steps or not isinstance(source := steps[0].source, CudaSource):
                result.is_hopeless = True
                return
            chosen = _measurable(source, sorted(set(names.values())), may_replay and not launch.has_host_writer())
            left_out = _UNDOES_WRITES if may_replay else ONE_PASS_ONLY
            result.reasons = {column: left_out for column, own in names.items() if own not in chosen}
            schedule = source.schedule(chosen)
        data = launch.run(schedule)
        result.passes = schedule.passes
        readings, duration_ns = source.read(chosen, data)
    except (SourceError, Obstacle) as error:
        reason = f"Not measured: {error}." if isinstance(error, Obstacle) else str(error)
        result.reasons = dict.fromkeys(names, reason) | result.reasons
        result.is_hopeless = not result.passes
        return
    result.duration_ns = round(duration_ns) if math.isfinite(duration_ns) else 0
    result.values = {column: readings.values[own] for column, own in names.items() if own in readings.values}
    result.reasons |= {column: readings.reasons[own] for column, own in names.items() if own in readings.reasons}


def _measurable(source: CudaSource, names: list[str], may_replay: bool) -> list[str]:
    def fits(group: list[str]) -> bool:
        return source.schedule(group).passes == 1

    return names if may_replay or fits(names) else next(filter(fits, first_fit(names, fits)), [])
