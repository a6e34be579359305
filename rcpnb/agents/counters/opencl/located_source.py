"""A capture's source, prepared so that a compiler's line tables name the files and lines that the user wrote."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rcpnb.agents.counters.counter_source import SourceError
from rcpnb.agents.counters.line_source import line_columns
from rcpnb.agents.counters.opencl.program import FROM_SOURCE
from rcpnb.agents.counters.opencl.replay_hazards import INCLUDE
from rcpnb.core.model.capture import Capture

#: A program's source is a string, which has no name of its own.
MAIN_FILE = "kernel.cl"
_LINE_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(line[ \t]+)?\d.*")


def source_files(capture: Capture) -> dict[str, str]:
    """By the names that ``located`` gives them."""
    if not capture.source:
        raise SourceError(f"The program was made from a binary. {FROM_SOURCE}.")
    return {_plain(name): text for name, text in capture.headers.items()} | {MAIN_FILE: capture.source}


def located(capture: Capture, folder: Path) -> Capture:
    """Its headers go into ``folder``, since pasting them in would move the lines after them."""
    paths = {name: folder / f"header-{number}.h" for number, name in enumerate(capture.headers)}

    def marked(name: str, text: str) -> str:
        text = INCLUDE.sub(lambda line: f'#include "{paths[line[1]]}"' if line[1] in paths else line[0], text)
        return f'#line 1 "{name}"\n{_LINE_DIRECTIVE.sub("", text)}\n'

    for name, path in paths.items():
        path.write_text(marked(_plain(name), capture.headers[name]), encoding="utf-8")
    return replace(capture, source=marked(MAIN_FILE, capture.source), headers={})


def place_columns(places: Iterable[tuple[str, int]], files: Mapping[str, str]) -> dict[str, Any]:
    """From an instruction's own file and line, and those of its callers. Code in other files is its caller's."""
    return line_columns([(name, line) for file, line in places if (name := _own_name(file, files))])


def _own_name(file: str, files: Mapping[str, str]) -> str | None:
    """A compiler may put a folder before a name."""
    return max((name for name in files if f"/{file}".endswith(f"/{name}")), key=len, default=None)


def _plain(name: str) -> str:
    """A relative path that needs no escape in a string, and that a compiler will not shorten."""
    return re.sub(r'["\\]|^/|(?<![^/])\.+/', "_", name)
