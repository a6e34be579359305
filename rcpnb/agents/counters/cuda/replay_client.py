"""Repeats a CUDA launch in another process, on a copy of its memory.

That process cannot reach the program's memory or its output, and is ended if the kernel faults or hangs there.
"""

import math
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from rcpnb.agents.counters.agent_messages import Allocation, CopyRange, CopyToProcess
from rcpnb.agents.counters.capture_store import ReplayError
from rcpnb.agents.counters.counter_source import SourceError
from rcpnb.agents.counters.cuda.held_launch import CudaLaunch
from rcpnb.agents.counters.cuda.replay_server import InstructionCosts
from rcpnb.agents.counters.time_and_memory_limits import Limits
from rcpnb.agents.subprocesses.client import ChildError, ChildProcess, ChildTimeoutError
from rcpnb.agents.vendors.nvidia.cubin import Cubin
from rcpnb.agents.vendors.nvidia.metric_scheduling import Schedule
from rcpnb.core.errors import RcpnbError
from rcpnb.core.model.capture import words_of

_START_S, _PREPARING_S, _SAMPLING_S = 60.0, 10.0, 40.0
#: A copy keeps its original's place within a page.
_PAGE = 1 << 16
_LEAST_REACH = 1 << 26


class Replayer:
    """One launch at a time: ``copy_inputs`` before the program's own, and ``measure`` after it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._children: dict[str, ChildProcess] = {}
        self._uuid = ""
        self._launch: dict[str, Any] = {}

    def copy_inputs(self, launch: CudaLaunch) -> list[bytes]:
        """Gives the arguments, with addresses in the copy."""
        described = launch.description
        found = launch.allocations({word for value in described.values for word in words_of(value)})
        pointed = {address: allocation for address, allocation in found.items() if not allocation.is_on_host}
        # A struct may hold such an address in bytes that nobody uses. If the kernel does use it, the copy faults.
        if any(len(value) == 8 and words_of(value)[0] in found.keys() - pointed.keys() for value in described.values):
            raise ReplayError("it works on pinned host memory, which others may change at any time")
        launch.synchronize(self._limits.settle_s)
        self._uuid = launch.device_uuid()
        # CUPTI takes as much again to put the copy back between passes, and the program's own launch may need some.
        room = min(self._ask("free_bytes", _START_S, cupti_path=launch.cupti_path) / 3, self._limits.replay_bytes)
        ranges = ranges_to_copy(pointed, room)
        size = max((each.offset + each.end - each.start for each in ranges), default=1)
        copy_address, ipc_handle = self._ask("allocate", _START_S, size=size)
        launch.ask(CopyToProcess(ipc_handle, ranges))
        moved = {
            address: copy_address + each.offset + address - each.start
            for each in ranges
            for address in pointed
            if each.start <= address < each.end
        }
        values = [_relocated(value, moved) for value in described.values]
        self._launch = asdict(described) | {"values": values}
        return values

    def measure(self, launch: CudaLaunch, code: bytes, schedule: Schedule) -> bytes:
        """Gives the counters' data."""
        planned = schedule.metrics, bytes(schedule.image), schedule.passes
        data: bytes = self._ask("measure", self.timeout_s(schedule), **self._kernel(launch, code), schedule=planned)
        return data

    def measure_graph(
        self, modules: dict[int, Any], steps: list[Any], chosen: list[int], schedule: Schedule, timeout_s: float
    ) -> list[bytes]:
        """Runs all steps on the copy, and gives the counters' data for the chosen ones."""
        planned = schedule.metrics, bytes(schedule.image), schedule.passes
        graph = {"modules": modules, "steps": steps, "chosen": chosen}
        return list(self._ask("measure_graph", timeout_s, **graph, schedule=planned))

    def time_copy(self, launch: CudaLaunch, code: bytes) -> float:
        """Prepares for ``measure_instructions``, and gives the seconds of one run."""
        launch.expect(_START_S + (timeout_s := _PREPARING_S + 2 * self._limits.hold_s))
        return float(self._ask("prepare", timeout_s, **self._kernel(launch, code)))

    def measure_instructions(self, launch: CudaLaunch, duration_s: float) -> InstructionCosts:
        launch.expect(_START_S + (timeout_s := _SAMPLING_S + 2 * self._limits.hold_s))
        costs: InstructionCosts | str = self._ask("measure_instructions", timeout_s, duration_s=duration_s)
        if isinstance(costs, str):
            raise SourceError(costs)
        return costs

    def _kernel(self, launch: CudaLaunch, code: bytes) -> dict[str, Any]:
        if not code:
            raise ReplayError("CUPTI did not provide its machine code")
        variables = self.variables(launch, code)
        return {"code": code, "symbol": launch.symbol, "variables": variables, "launch": self._launch}

    def variables(self, launch: CudaLaunch, code: bytes) -> dict[str, bytes]:
        found = launch.variables(Cubin(code).variable_names())
        return {name.decode(): bytes(launch.read(address, size)) for name, (address, size) in found.items()}

    def thread_count(self) -> int:
        return int(math.prod([*self._launch["grid"], *self._launch["block"]]))

    def timeout_s(self, schedule: Schedule) -> float:
        return _PREPARING_S + self._limits.hold_s * schedule.passes

    def discard(self) -> None:
        """Gives the copy's memory back before the program goes on."""
        if child := self._children.get(self._uuid):
            with suppress(RcpnbError):  # the next replay will report it
                child.call("free", _START_S)

    def _ask(self, task: str, timeout_s: float, **arguments: Any) -> Any:
        if self._uuid not in self._children:
            environment = {name: value for name, value in os.environ.items() if "_INJECTION64_" not in name}
            only = {"CUDA_VISIBLE_DEVICES": f"GPU-{self._uuid}"}
            self._children[self._uuid] = ChildProcess(f"{__package__}.replay_server:ReplayService", environment | only)
        child = self._children[self._uuid]
        try:
            return child.call(task, timeout_s, **arguments)
        except ChildTimeoutError:
            cause = f"its copy did not finish in {timeout_s:.0f} s. If it is only slow, raise RCPNB_HOLD_S"
        except ChildError:
            cause = f"the process that runs its copy {child.failure()}"
        except RcpnbError as error:
            cause = str(error)
        self._children.pop(self._uuid).close()
        raise ReplayError(cause)


def ranges_to_copy(pointed: Mapping[int, Allocation], room: float) -> list[CopyRange]:
    """Whole allocations if they fit. Of a larger pool, such as JAX's, as much as fits around each address."""
    reach = max((each.end - each.start for each in pointed.values()), default=0)
    while True:
        ranges: list[CopyRange] = []
        for address, allocation in sorted(pointed.items()):
            start, end = max(allocation.start, address - reach), min(allocation.end, address + reach)
            if ranges and start <= (last := ranges[-1]).end:
                ranges[-1] = CopyRange(last.start, max(end, last.end), last.offset)
            else:
                used = ranges[-1].offset + ranges[-1].end - ranges[-1].start if ranges else 0
                ranges.append(CopyRange(start, end, used + (start - used) % _PAGE))
        if sum(each.end - each.start for each in ranges) <= room:
            return ranges
        if (reach := reach // 2) < _LEAST_REACH:
            raise ReplayError("there is no room to copy its memory. Free some on the GPU, or raise RCPNB_REPLAY_BYTES")


def _relocated(value: bytes, moved: Mapping[int, int]) -> bytes:
    words = [moved.get(word, word) for word in words_of(value)]
    return struct.pack(f"<{len(words)}Q", *words) + value[8 * len(words) :]
