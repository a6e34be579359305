"""Saves a held dispatch's memory for replay, and copies it out for a capture."""

import mmap
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rcpnb.agents.counters.capture_store import Obstacle
from rcpnb.agents.counters.opencl.bindings import Binding
from rcpnb.agents.counters.opencl.channel import Dispatch, Storage
from rcpnb.agents.counters.opencl.program import Program
from rcpnb.core.capture import Capture, Memory
from rcpnb.core.memory import free_bytes


def save_for_replay(dispatch: Dispatch, bindings: Sequence[Binding], limit: float, *, on_host: bool) -> None:
    """All regions are saved before any run, so those that overlap agree."""
    read_only = _read_only_pages(dispatch.pid) if any(each.host_address for each in bindings) else []
    regions = {
        each.region
        for each in bindings
        if each.region and not each.read_only and not any((each.host_address or -1) in pages for pages in read_only)
    }
    size = sum(region.size for region in regions)
    # The host grants memory that it does not have, and then kills the process.
    in_host_memory = sum(region.size for region in regions if on_host or region.storage == Storage.SVM)
    if size > limit or in_host_memory > free_bytes() / 2 or any(map(dispatch.save, regions)):
        dispatch.restore(and_forget=True)
        raise Obstacle(f"there is no room to save its {size:,} bytes. Use smaller data, or replay='application'")


@dataclass
class _Block:
    """Bindings that overlap."""

    start: int
    end: int
    members: list[Binding]


class Snapshot:
    """Copies a dispatch's memory into files of ``folder``, before and after it runs."""

    def __init__(self, dispatch: Dispatch, bindings: Sequence[Binding], folder: Path) -> None:
        self._dispatch, self._bindings, self._folder = dispatch, bindings, folder
        self._blocks: list[_Block] = []
        for each in sorted(bindings, key=lambda binding: (binding.space, binding.start)):
            if each.region is None:
                continue
            last = self._blocks[-1] if self._blocks else None
            if last is None or last.members[0].space != each.space or last.end <= each.start:
                self._blocks.append(last := _Block(each.start, each.start, []))
            last.end = max(last.end, each.start + each.region.size)
            last.members.append(each)
        self.size = sum(block.end - block.start for block in self._blocks)
        self._taken: dict[str, list[memoryview]] = {}

    def take(self, moment: str) -> None:
        self._folder.mkdir(exist_ok=True)
        no_room = Obstacle(f"there is no room to copy its {self.size:,} bytes. Use smaller data, or a larger TMPDIR")
        # The folder may be in memory, and the recording needs room there too.
        if self.size > min(shutil.disk_usage(self._folder).free, free_bytes()) / 3:
            raise no_room
        views = []
        for number, block in enumerate(self._blocks):
            path = self._folder / f"{moment}-{number}"
            for region, start in {(each.region, each.start) for each in block.members if each.region}:
                if self._dispatch.dump(region, path, start - block.start):
                    raise no_room
            with path.open("rb") as file:
                views.append(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
        self._taken[moment] = views

    def capture(self, program: Program) -> Capture:
        dispatch, after = self._dispatch, self._taken.get("after")
        placed = {
            each: replace(each.argument, memory=number, offset=each.argument.offset + each.start - block.start)
            for number, block in enumerate(self._blocks)
            for each in block.members
        }
        # PoCL compiles every kernel of a program anew to give its binary.
        wants_binary = not (program.source and program.device.is_cpu)
        return Capture(
            name=dispatch.name,
            source=program.source,
            options=program.options,
            binary=program.binary(dispatch) if wants_binary else b"",
            device=program.device.name,
            platform=program.device.platform,
            global_size=dispatch.global_size,
            local_size=dispatch.local_size,
            global_offset=dispatch.global_offset,
            arguments=tuple(placed.get(each, each.argument) for each in self._bindings),
            memories=tuple(
                Memory(self._taken["before"][number], after[number] if after else None, block.members[0].image)
                for number, block in enumerate(self._blocks)
            ),
            headers=program.headers,
        )

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _read_only_pages(pid: int) -> list[range]:
    """No kernel can change these, and putting them back would crash the program."""
    mappings = re.findall(rb"(?m)^(\w+)-(\w+) r-", Path(f"/proc/{pid}/maps").read_bytes())
    return [range(int(start, 16), int(end, 16)) for start, end in mappings]
