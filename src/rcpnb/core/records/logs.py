"""Reads the files of a recording, whether or not their writers ended cleanly."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rcpnb.core.records import layout
from rcpnb.core.records.notes import Notes, read_notes

RECORDS_PER_BLOCK = 8_192  # fits the processor's cache
_MAP_FROM_BYTES = 1 << 20
_HEADER_SIZE = layout.STREAM_HEADER.size * len(layout.STREAMS)


@dataclass(frozen=True)
class Stream:
    """The first ``flushed`` bytes of a file, and then the tail that was still in the live buffer."""

    path: Path
    flushed: int
    tail: bytes | memoryview

    def __len__(self) -> int:
        return self.flushed + len(self.tail)

    def count(self, dtype: np.dtype[np.void]) -> int:
        return self.flushed // dtype.itemsize + len(self.tail) // dtype.itemsize

    def blocks(self, dtype: np.dtype[np.void]) -> Iterator[NDArray[np.void]]:
        return (self.block(dtype, first) for first in range(0, self.count(dtype), RECORDS_PER_BLOCK))

    def block(self, dtype: np.dtype[np.void], first: int) -> NDArray[np.void]:
        """The records from ``first`` on, a block at most."""
        size, flushed = dtype.itemsize, self.flushed // dtype.itemsize
        stop = min(first + RECORDS_PER_BLOCK, self.count(dtype))
        tail = self.tail[max(first - flushed, 0) * size : max(stop - flushed, 0) * size]
        if first >= flushed:
            return np.frombuffer(tail, dtype)
        head = np.fromfile(self.path, dtype, min(stop, flushed) - first, offset=first * size)
        return np.frombuffer(head.tobytes() + tail, dtype) if tail else head

    def parts(self) -> list[NDArray[np.uint8]]:
        """The bytes. A large file is mapped, and stays readable after it is deleted."""
        head = b""
        if self.flushed:
            with (pa.memory_map if self.flushed >= _MAP_FROM_BYTES else pa.OSFile)(str(self.path)) as file:
                head = file.read_buffer(self.flushed)
        return [np.frombuffer(head, np.uint8), np.frombuffer(self.tail, np.uint8)]


@dataclass(frozen=True)
class Process:
    pid: int
    forked: bool
    exited: bool
    #: Whether this image gave way to another by exec.
    replaced: bool
    #: Each log's streams by name, at the log's number.
    logs: list[dict[str, Stream]]
    notes: Notes
    damaged_notes: int

    def noted(self, kind: str) -> Notes:
        return {key: note for key, note in sorted(self.notes.items()) if note.get("is") == kind}


def read_processes(folder: Path) -> list[Process]:
    """The processes that recorded anything, in the order in which they started."""
    folders = (path for path in folder.glob("*") if re.fullmatch("[0-9]{1,10}-[0-9]+", path.name) and path.is_dir())
    return list(map(_read_process, sorted(folders, key=lambda path: int(path.name.partition("-")[2]))))


def _read_process(folder: Path) -> Process:
    logs: list[dict[str, Stream]] = []
    while (live := folder / f"{len(logs)}.live").exists():
        logs.append(_read_log(live))
    notes, damaged = read_notes(b"".join(part.tobytes() for part in log["notes"].parts()) for log in logs)
    pid = int(folder.name.partition("-")[0])
    forked, exited, replaced = ((folder / fact).exists() for fact in ("forked", "exited", "replaced"))
    return Process(pid, forked, exited, replaced, logs, notes, damaged)


def read_live(live: Path) -> bytes:
    content = live.read_bytes()
    # A writer that is still running may have flushed, and so reused a buffer, while we read.
    while _flushed(again := live.read_bytes()) != _flushed(content):
        content = again
    return content


def progress_of(folder: Path) -> bytes:
    """Changes whenever anything is recorded."""
    headers = []
    for path in sorted(folder.glob("*/*.live")):
        with suppress(OSError), path.open("rb") as live:
            headers.append(live.read(_HEADER_SIZE))
    return b"".join(headers)


def _read_log(live: Path) -> dict[str, Stream]:
    content = read_live(live)
    headers = layout.STREAM_HEADER.iter_unpack(content[:_HEADER_SIZE].ljust(_HEADER_SIZE, b"\0"))
    streams = {}
    for name, (offset, flushed, total) in zip(layout.STREAMS, headers, strict=True):
        path = live.with_suffix(f".{name}")
        on_disk = path.stat().st_size if path.exists() else 0
        tail = content[offset : offset + total - flushed] if on_disk >= flushed and total > flushed else b""
        streams[name] = Stream(path, min(flushed, on_disk), tail)
    return streams


def _flushed(content: bytes) -> list[bytes]:
    return [content[at + 8 : at + 16] for at in range(0, _HEADER_SIZE, layout.STREAM_HEADER.size)]
