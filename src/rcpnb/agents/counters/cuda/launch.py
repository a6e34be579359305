"""The helper's end of the conversation about one CUDA launch. The agent's is native/cuda/counters.cpp."""

import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from rcpnb.agents.counters.capture_store import Obstacle
from rcpnb.agents.counters.conversation import Conversation, Operation, receive
from rcpnb.agents.counters.cuda.source import VENDOR, ProgramDevice
from rcpnb.agents.counters.source import SourceError
from rcpnb.agents.nvidia.errors import CallError
from rcpnb.agents.nvidia.gpu import explained
from rcpnb.agents.nvidia.metrics import Schedule

CUDA_GREETING, WARM_UP_GREETING = 1, 2
_TORCHS_PINNER = b"pt_data_pin\n"
_COLLECTIVES = ("nccl", "nvshmem")
_CALLER, _SHAPE = struct.Struct("<4Q"), struct.Struct("<8Q")
_CHUNK_BYTES = 1 << 24
_Subject = IntEnum("_Subject", "CHIP LAUNCH ALLOCATIONS", start=0)
_Answer = IntEnum("_Answer", "DONE CUPTI_FAILED LAUNCH_FAILED OTHERS_BUSY STILL_BUSY OLD_DRIVER UNREADABLE", start=0)
_REASONS: dict[int, str] = {
    _Answer.OTHERS_BUSY: "another thread was copying or freeing memory for too long",
    _Answer.STILL_BUSY: "work on the GPU did not finish in time, and may be waiting for this thread",
    _Answer.OLD_DRIVER: "the driver does not tell a kernel's arguments before CUDA 12.4. Update it",
    _Answer.UNREADABLE: "its memory cannot be read ({})",
}


class RefusedError(Exception):
    """The driver did not accept the launch."""


@dataclass(frozen=True)
class Description:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    #: In clusters, or by a cooperative launch.
    joins_blocks: bool
    values: list[bytes]


@dataclass(frozen=True)
class Allocation:
    is_on_host: bool
    start: int
    end: int


class CudaLaunch(Conversation):
    """Its methods raise Obstacle where the agent cannot do what is asked, and SourceError where CUPTI fails."""

    def __init__(self, connection: socket.socket, greeting: bytes) -> None:
        super().__init__(connection)
        self.pid, self.tid, self.call_start_ns, count = map(int, _CALLER.unpack_from(greeting))
        self._host_writers = struct.unpack_from(f"<{count}Q", greeting, _CALLER.size)
        self.device_name, self._cupti_path, self.symbol, self.name = _texts(greeting[_CALLER.size + 8 * count :])

    def is_collective(self) -> bool:
        return any(library in self.name.partition("(")[0] for library in _COLLECTIVES)

    def has_host_writer(self) -> bool:
        """Whether a background thread is likely to be filling pinned or managed memory."""
        for thread in Path(f"/proc/{self.pid}/task").glob("*"):
            with suppress(OSError):
                writes = int(thread.name) in self._host_writers or (thread / "comm").read_bytes() == _TORCHS_PINNER
                if writes and int(thread.name) not in (self.tid, self.pid):
                    return True
        return False

    def device(self) -> ProgramDevice:
        chip, trouble = "", None
        try:
            chip = _checked(*self._ask(Operation.QUERY, _Subject.CHIP)).decode()
        except SourceError as error:
            trouble = str(error)
        return _device(self.device_name, self._cupti_path, chip, trouble)

    @contextmanager
    def settling(self) -> Iterator[None]:
        """Meanwhile the agent waits for earlier work, and takes the GPU's counters."""
        self._request(Operation.SETTLE, True)
        try:
            yield
        finally:
            reply = receive(self._connection)
        _checked(*reply)

    def run(self, schedule: Schedule) -> bytes:
        """Lets the launch go ahead under the range profiler, and gives the counters' data."""
        names = "".join(f"{metric}\0" for metric in schedule.metrics).encode()
        return _checked(*self._ask(Operation.RUN, len(schedule.image), text=bytes(schedule.image) + names))

    def describe(self) -> Description:
        data = _checked(*self._ask(Operation.QUERY, _Subject.LAUNCH))
        *sizes, shared_bytes, joins_blocks = _SHAPE.unpack_from(data)
        values, position = [], _SHAPE.size
        while position < len(data):
            end = position + 8 + int.from_bytes(data[position : position + 8], "little")
            values.append(data[position + 8 : end])
            position = end
        return Description(tuple(sizes[:3]), tuple(sizes[3:]), shared_bytes, bool(joins_blocks), values)

    def allocations(self, addresses: Collection[int]) -> dict[int, Allocation]:
        """For those of the addresses that lie in memory that the GPU can reach."""
        text = struct.pack(f"<{len(addresses)}Q", *addresses)
        found = struct.iter_unpack("<3Q", _checked(*self._ask(Operation.QUERY, _Subject.ALLOCATIONS, text=text)))
        return {
            address: Allocation(bool(is_on_host), start, start + size)
            for address, (is_on_host, start, size) in zip(addresses, found, strict=True)
            if start <= address < start + size
        }

    def settle(self) -> None:
        """Waits for earlier work. From then on, the program's other threads cannot launch or copy."""
        _checked(*self._ask(Operation.SETTLE, False))

    def read(self, address: int, size: int) -> memoryview:
        content = bytearray()
        while len(content) < size:
            wanted = min(size - len(content), _CHUNK_BYTES)
            content += _checked(*self._ask(Operation.DUMP, address + len(content), wanted))
        return memoryview(content)

    def let_go(self) -> None:
        """Lets the launch go ahead, unless it has been made."""
        _checked(*self._ask(Operation.LAUNCH))

    def wait(self) -> None:
        _checked(*self._ask(Operation.AWAIT))

    def binary(self) -> bytes:
        """Known after ``settle`` and the launch."""
        return self._ask(Operation.BINARY)[1]


def device_to_warm_up(greeting: bytes) -> ProgramDevice:
    return _device(*_texts(greeting))


def _device(name: str, cupti_path: str, chip: str, trouble: str | None = None) -> ProgramDevice:
    return ProgramDevice(name, VENDOR, "CUDA", False, api="cuda", cupti_path=cupti_path, chip=chip, trouble=trouble)


def _checked(answer: int, data: bytes) -> bytes:
    if answer == _Answer.LAUNCH_FAILED:
        raise RefusedError(data.decode())
    if answer == _Answer.CUPTI_FAILED:
        raise SourceError(str(explained(CallError(*_texts(data)))))
    if answer != _Answer.DONE:
        raise Obstacle(_REASONS[answer].format(data.decode()))
    return data


def _texts(data: bytes) -> list[str]:
    return data.decode(errors="replace").split("\0")
