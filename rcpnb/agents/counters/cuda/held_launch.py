"""A CUDA kernel launch that the agent is holding. The agent's end is native/cuda/counters.cpp."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property

from rcpnb.agents.counters import agent_messages as messages
from rcpnb.agents.counters.agent_messages import (
    Allocation,
    CudaFailure,
    CudaGreeting,
    CudaStatus,
    CudaWarmUp,
    Reply,
    Request,
)
from rcpnb.agents.counters.agent_protocol import AgentConnection, HeldLaunch
from rcpnb.agents.counters.capture_store import ReplayError
from rcpnb.agents.counters.counter_source import SourceError
from rcpnb.agents.counters.cuda.source import VENDOR, ProgramDevice
from rcpnb.agents.vendors.nvidia.counter_session import explained
from rcpnb.agents.vendors.nvidia.errors import CallError
from rcpnb.agents.vendors.nvidia.metric_scheduling import Schedule

_COLLECTIVES = ("nccl", "nvshmem")
_LONGEST_S = 1e6
_CHUNK_BYTES = 1 << 24
OLD_DRIVER = "drivers before CUDA 12.4 do not report a kernel's arguments. Update the driver"
_REASONS = {
    CudaStatus.OLD_DRIVER: OLD_DRIVER,
    CudaStatus.UNREADABLE: "its memory cannot be read ({})",
    CudaStatus.FAULTED: "a kernel has faulted",
    CudaStatus.CAPTURING: "a graph was being captured in another stream, and synchronizing would break it",
}
_STALLS = {
    CudaStatus.OTHERS_BUSY: "another thread was copying or freeing memory for too long",
    CudaStatus.STILL_BUSY: (
        "earlier work on the GPU did not finish in time, and may be waiting for this thread. If it is only slow, "
        "raise RCPNB_SETTLE_S"
    ),
    CudaStatus.STILL_RUNNING: (
        "it did not finish while the program was held, and may be waiting for the host or for another kernel. If it "
        "is only slow, raise RCPNB_HOLD_S"
    ),
}


class RefusedError(Exception):
    """The driver did not accept the launch."""


class StallError(ReplayError):
    """A wait timed out while the program was held."""


class CudaLaunch(HeldLaunch):
    """A request raises ReplayError if the agent cannot carry it out, and SourceError if CUPTI fails."""

    def __init__(self, connection: AgentConnection, greeting: CudaGreeting) -> None:
        super().__init__(connection)
        self.pid, self.tid, self.call_start_ns = greeting.pid, greeting.tid, greeting.call_start_ns
        self.device_name, self.cupti_path = greeting.device_name, greeting.cupti_path
        self.symbol, self.name, self.kernel = greeting.symbol, greeting.name, greeting.kernel

    @cached_property
    def description(self) -> messages.LaunchDescription:
        return self.ask(messages.DescribeLaunch())

    def device(self) -> ProgramDevice:
        chip, problem = "", None
        try:
            chip = self.ask(messages.GetChipName())
        except SourceError as error:
            problem = str(error)
        return _device(self.device_name, self.cupti_path, chip, problem)

    def device_uuid(self) -> str:
        return str(uuid.UUID(bytes=self.ask(messages.GetDeviceUuid())))

    @contextmanager
    def synchronizing(self, timeout_s: float) -> Iterator[None]:
        """The agent waits for earlier work while the block runs."""
        request = messages.SynchronizeDevice(keep_cubin=False, timeout_ms=_milliseconds(timeout_s))
        self._connection.send(request)
        try:
            yield
        finally:
            reply = self._connection.receive(request)
        _raise_if_failure(reply)

    def synchronize(self, timeout_s: float) -> None:
        self.ask(messages.SynchronizeDevice(keep_cubin=True, timeout_ms=_milliseconds(timeout_s)))

    def profile(self, schedule: Schedule, timeout_s: float, *, release_counters: bool) -> bytes:
        image, metrics = bytes(schedule.image), list(schedule.metrics)
        return self.ask(messages.ProfileLaunch(image, metrics, _milliseconds(timeout_s), release_counters))

    def wait(self, timeout_s: float) -> None:
        self.ask(messages.WaitForLaunch(_milliseconds(timeout_s)))

    def allocations(self, addresses: Collection[int]) -> dict[int, Allocation]:
        """For those of the addresses that lie in memory that the GPU can reach."""
        found = zip(addresses, self.ask(messages.FindAllocations(list(addresses))), strict=True)
        return {address: each for address, each in found if each.start <= address < each.end}

    def variables(self, names: list[bytes]) -> dict[bytes, tuple[int, int]]:
        """The address and size of those that the kernel's module has."""
        found = zip(names, self.ask(messages.FindVariables(names)), strict=True)
        return {name: (address, size) for name, (address, size) in found if address and size}

    def read(self, address: int, size: int) -> memoryview:
        content = bytearray()
        while len(content) < size:
            wanted = min(size - len(content), _CHUNK_BYTES)
            content += self.ask(messages.ReadDeviceMemory(address + len(content), wanted))
        return memoryview(content)

    def ask(self, request: Request[Reply]) -> Reply:
        _raise_if_failure(reply := super().ask(request))
        return reply


def is_collective(kernel: str) -> bool:
    return any(library in kernel.partition("(")[0] for library in _COLLECTIVES)


def device_to_warm_up(greeting: CudaWarmUp) -> ProgramDevice:
    return _device(greeting.device_name, greeting.cupti_path, greeting.chip)


def _device(name: str, cupti_path: str, chip: str, problem: str | None = None) -> ProgramDevice:
    return ProgramDevice(name, VENDOR, "CUDA", False, api="cuda", cupti_path=cupti_path, chip=chip, problem=problem)


def _raise_if_failure(reply: object) -> None:
    if not isinstance(reply, CudaFailure):
        return
    if reply.status == CudaStatus.LAUNCH_FAILED:
        raise RefusedError(reply.error)
    if reply.status == CudaStatus.CUPTI_FAILED:
        raise SourceError(str(explained(CallError(reply.function, reply.error))))
    if reply.status in _STALLS:
        raise StallError(_STALLS[reply.status])
    raise ReplayError(_REASONS[reply.status].format(reply.error))


def _milliseconds(seconds: float) -> int:
    return round(1000 * min(seconds, _LONGEST_S))
