"""Lets IPython itself run a profiled cell.

A cell magic receives its cell as a string, and running that loses top-level ``await``, line
numbers and the way errors fail a batch run. So the magic's line is instead replaced by a call that
starts recording, and the shell's own end-of-cell event stops it.
"""

import linecache
import re

from IPython.core.interactiveshell import InteractiveShell

from rcpnb.core.errors import OptionError
from rcpnb.magics.syntax import HelpWanted, parse_cell_line

_MAGIC_LINE = re.compile(r"%%gpuprof(?:\s+(.*?))?\s*")
_START = "get_ipython().find_cell_magic('gpuprof').__self__.start({!r})\n"
_SHOWN = "#: %%gpuprof"


class CellRewriter:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell

    def __call__(self, lines: list[str]) -> list[str]:
        match = _MAGIC_LINE.fullmatch(lines[0]) if lines else None
        if match is None or not self._runs_in_place(match[1] or ""):
            return lines
        return [_START.format(match[1] or ""), *python_body(self._shell, "".join(lines[1:])).splitlines(True)]

    @staticmethod
    def _runs_in_place(line: str) -> bool:
        try:
            return not parse_cell_line(line).fresh
        except (OptionError, HelpWanted):
            return False  # the magic itself reports it


def python_body(shell: InteractiveShell, body: str) -> str:
    """The cell below the magic as Python, each line where it was."""
    lines = body.splitlines(True)
    blank = next((number for number, line in enumerate(lines) if line.strip()), len(lines))
    python = str(shell.input_transformer_manager.transform_cell(body))
    if len(python.splitlines()) == 1 and shell.prefilter_manager:  # only then may a magic omit its %
        with shell.builtin_trap:
            python = shell.prefilter_manager.prefilter_lines(python) + "\n"
    return "\n" * blank + python


def show_magic_line(code_name: str, line: str) -> None:
    """Has tracebacks show the magic in place of our call. As a comment, since they and ``inspect`` parse the text."""
    lines = linecache.getlines(code_name)
    if lines[:1] == [_START.format(line)]:
        lines[0] = f"{_SHOWN} {line}".rstrip() + "\n"


def as_typed(source: str) -> str:
    """A rewritten cell's source, with its magic line back."""
    return source[source.index("%") :] if source.startswith(_SHOWN) else source
