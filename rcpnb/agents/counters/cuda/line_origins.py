"""Finds the source lines of a CUDA kernel that was measured by instruction.

The program's own code is never changed. If it has no line table, a twin is built with one, and is believed only if its
machine code is the same. The program leaves twins (python_hooks/kernel_origins.py), and the input of NVRTC as recipes
(that hook, and native/cuda/compilers.cpp).
"""

import fcntl
import json
import linecache
import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rcpnb.agents.counters.line_source import line_columns
from rcpnb.agents.subprocesses.client import ChildProcess
from rcpnb.agents.vendors.nvidia.cubin import Cubin
from rcpnb.agents.vendors.nvidia.disassembly import add_texts
from rcpnb.agents.vendors.nvidia.line_table import PTX_LINES, SOURCE_LINES, File, Place, line_table, places_at
from rcpnb.core.errors import RcpnbError
from rcpnb.core.util.kernel_names import bare_name, unnumbered

_MOST_BUILDS, _BUILD_S, _LARGEST_SOURCE = 6, 60.0, 1 << 20
_NO_LINES = (
    "Its code has no line table, so it is shown by instruction only. If you have its source, build it with -lineinfo "
    "(nvcc, NVRTC, CuPy) or lineinfo=True (Numba)."
)
_NO_TEXT = "{} has changed or is gone since the kernel was built, so its text is not shown. Build the kernel again."
_INSTALLED = re.compile(r"/(site|dist)-packages/|^/(usr|opt)/(.*/)?include/|/targets/\w+-linux/include/")
#: Triton names the line that a function is inlined at only in a comment: `// standard.py:170:27 @[ mine.py:50:9 ]`.
_CALLER = re.compile(r":(\d+):\d+( \])+\s*$")


@dataclass
class _Origin:
    table: dict[int, Place]
    #: The true name of the kernel's own file. A library's cache keeps the name that it had at first.
    file: str = ""
    #: By name, for source that was in no file.
    texts: dict[str, str] = field(default_factory=dict)

    @cached_property
    def own_file(self) -> File:
        """The one that has the kernel's body."""
        return next(place for place in self.table.values() if place)[-1][0]

    def columns(self, place: Place) -> dict[str, Any]:
        """Code of a library, such as ``atomicAdd`` or ``tl.sum``, belongs to the user's line that calls it."""
        known = [(file, line) for file, line in place if line]
        mine = [(file, line) for file, line in known if file == self.own_file or not _INSTALLED.search(file.path)]
        return line_columns([(self.name_of(file), line) for file, line in mine or known[:1]])

    def name_of(self, file: File) -> str:
        if self.file and file == self.own_file:
            return self.file
        return next((name for name in self.texts if f"/{file.path}".endswith(f"/{name}")), file.path)

    def text_of(self, file: File) -> str:
        name = self.name_of(file)
        if name in self.texts:
            return self.texts[name]
        with suppress(OSError):
            if name == file.path and file.size and int(Path(name).stat().st_mtime) != file.modified_s:
                return ""
        linecache.checkcache(name)
        text = "".join(linecache.getlines(name))
        return text if len(text) <= _LARGEST_SOURCE else ""


def add_source_lines(costs: dict[str, Any], name: str, folder: Path) -> None:
    """Fills in the lines, texts, sources and note of the helper's entry for one kernel."""
    stem = folder / costs["code"]
    cubin, symbol = Cubin(stem.with_suffix(".cubin").read_bytes()), stem.with_suffix(".symbol").read_text("utf-8")
    own = _Origin(line_table(cubin, symbol))
    origin = next(_twins(cubin, symbol, folder), None)
    if not origin and not (own.table and own.text_of(own.own_file)):
        origin = next(_rebuilt(cubin, symbol, name, costs["architecture"], folder), None)
    origin, note = origin or own, _NO_LINES
    if origin.table:
        rows = costs["instructions"]
        for row, place in zip(rows, places_at(origin.table, (row.get("address") for row in rows)), strict=True):
            row |= origin.columns(place)
        used = {row.get(column) for row in rows for column in ("file", "site_file")}
        files = {origin.name_of(file): file for file in {file for each in origin.table.values() for file, _ in each}}
        texts = {shown: origin.text_of(file) for shown, file in files.items() if shown in used}
        costs["sources"] = {shown: text for shown, text in texts.items() if text}
        note = next((_NO_TEXT.format(shown) for shown, text in texts.items() if not text), "")
    with stem.with_suffix(".listing").open("rb") as listing:
        fcntl.flock(listing, fcntl.LOCK_SH)
        instructions, no_instructions = json.loads(listing.read() or '[{}, "Its machine code is lost."]')
    add_texts(costs["instructions"], {int(address): text for address, text in instructions.items()})
    costs["note"] = " ".join(filter(None, [note, no_instructions, costs["note"]]))


def _twins(cubin: Cubin, symbol: str, folder: Path) -> Iterator[_Origin]:
    for path in folder.glob("*.twin"):
        facts = json.loads(path.read_bytes())
        twin = Cubin(bytes.fromhex(facts["cubin"]))
        is_same = facts["of"] == symbol and twin.code(facts["symbol"]) == cubin.code(symbol)
        has_same_lines = cubin.section(SOURCE_LINES) in (b"", twin.section(SOURCE_LINES))
        if is_same and has_same_lines and (table := line_table(twin, facts["symbol"])):
            yield _Origin(_with_callers(table, line_table(twin, symbol, PTX_LINES), facts["ptx"]), facts["file"])


def _with_callers(table: dict[int, Place], ptx_table: dict[int, Place], ptx: str) -> dict[int, Place]:
    if not ptx:
        return table
    callers: dict[int, int] = {}
    caller = None
    for number, text in enumerate(ptx.split("\n"), 1):
        if text.split(None, 1)[:1] == [".loc"]:
            caller = _CALLER.search(text)
        callers[number] = int(caller[1]) if caller else 0
    own, addresses, joined = _Origin(table).own_file, sorted({*table, *ptx_table}), {}
    places = places_at(table, addresses), places_at(ptx_table, addresses)
    for address, place, in_ptx in zip(addresses, *places, strict=True):
        line = len(place) == 1 and in_ptx and callers.get(in_ptx[0][1])
        joined[address] = (*place, (own, line)) if line else place
    return joined


def _rebuilt(cubin: Cubin, symbol: str, name: str, architecture: str, folder: Path) -> Iterator[_Origin]:
    """A recipe has NVRTC's path, the number of files, their names and texts, and options. Each ends in a NUL."""
    function, paths = bare_name(name), sorted(folder.glob("*.recipe"), key=os.path.getmtime, reverse=True)
    recipes = dict.fromkeys(text for path in paths if function in (text := path.read_text("utf-8", "replace")))
    instance = re.fullmatch(r"void (.*>)\(.*\)", unnumbered(name))
    for recipe in list(recipes)[:_MOST_BUILDS]:
        library, count, *rest = recipe.split("\0")[:-1]
        files, options = rest[: 2 * int(count)], rest[2 * int(count) :]
        texts = dict(zip([files[0] or f"{function}.cu", *files[2::2]], files[1::2], strict=True))
        with closing(ChildProcess("rcpnb.agents.vendors.nvidia.nvrtc:TwinService")) as child, suppress(RcpnbError):
            given = {"library": library, "texts": texts, "options": options, "instance": instance and instance[1]}
            twin = Cubin(child.call("build", _BUILD_S, architecture=architecture, **given))
            if twin.code(symbol) == cubin.code(symbol):
                yield _Origin(line_table(twin, symbol), texts=texts)
