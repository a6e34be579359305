"""A kernel's source, intermediate language and machine code, with the cost of each line if that was measured."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.host_time import is_host_only
from rcpnb.core.analysis.rules.engine.measured_kernels import measured_kernels
from rcpnb.core.analysis.summary import summary
from rcpnb.core.errors import FileError, OptionError, suggestion
from rcpnb.core.findings import findings_of
from rcpnb.core.model.capture import captured_rows, read_capture
from rcpnb.core.model.kernel_code import kernel_code
from rcpnb.core.model.trace import Trace
from rcpnb.core.util import units
from rcpnb.core.util.kernel_names import matching
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.html import clipped, heading, join, kernel_id, note, tabs
from rcpnb.widgets.base.table import table
from rcpnb.widgets.base.view import TraceView
from rcpnb.widgets.base.warning_list import warning_notes
from rcpnb.widgets.findings.view import MOST_CALLS_FOR_FINDINGS, FindingsView
from rcpnb.widgets.kernel_code.annotated import annotated, top_lines_text
from rcpnb.widgets.kernel_code.costs import SIMULATED, KernelCosts
from rcpnb.widgets.kernel_code.listing import listing

EMPTY = (
    "No kernel code was recorded. Profile with `--kernel-lines` or `kernel_lines=True` for the cost of each line. "
    "For OpenCL code alone, use `-k all` or `kernel_code=['source', 'il', 'isa']`."
)
_KINDS = {"source": "Source", "il": "IL", "isa": "ISA"}
_MOST_LISTED = 1000
_OFFLINE_KERNELS, _TEXT_KERNELS, _STATIC_LINES = 8, 3, 24


class CodeView(TraceView):
    """``kernel`` is the name of the kernel to show first. ``charge_callers`` moves inlined code's cost to its call."""

    title = "Code"

    @classmethod
    def applies(cls, trace: Trace) -> bool:
        return not is_host_only(trace)

    @classmethod
    def opens_first(cls, trace: Trace) -> bool:
        return trace.row_count("kernel_instructions") > 0

    def __init__(self, trace: Trace, kernel: str | None = None, *, charge_callers: bool = False) -> None:
        super().__init__(trace)
        self._charge_callers = charge_callers
        self._asked = next(iter(matching(self._names, kernel)), None) if isinstance(kernel, str) else None
        if kernel is not None and self._asked is None:
            known = suggestion(str(kernel), self._names) if self._names else EMPTY
            raise OptionError(f"There is no code of a kernel named {kernel!r}. {known}")

    def follow_link(self, link: dict[str, Any]) -> None:
        kernel, panel = self.widget.children
        kernel.value = next(name for name in self._names if kernel_id(name) == link["id"])
        panel.data = {"line": {"place": link["place"], "serial": panel.data.get("line", {}).get("serial", 0) + 1}}

    @cached_property
    def _kept(self) -> dict[str, dict[str, bytes]]:
        """By kernel and kind. A captured launch has its source too."""
        kept = defaultdict[str, dict[str, bytes]](dict)
        for row in captured_rows(self._trace):
            with suppress(FileError):  # dispatch() says what is wrong with it
                if (capture := read_capture(self._trace, row)).source:
                    kept[self._trace.kernels["name"].get(row, capture.name)]["source"] = capture.source.encode(
                        errors="replace"
                    )
        for (name, kind), content in kernel_code(self._trace).items():
            if kind in _KINDS:
                kept[name][kind] = content
        return kept

    @cached_property
    def _names(self) -> list[str]:
        """Those that were measured by line come first, and then those that took the most time."""
        names = self._measured | self._kept.keys()
        time = summary(self._trace, "kernels")["total_ns"].dropna().to_dict() if names else {}
        return sorted(names, key=lambda name: (name not in self._measured, -time.get(name, 0), name))

    @cached_property
    def _measured(self) -> set[str]:
        return set(self._trace.table("kernel_instructions")["name"].dropna())

    @property
    def _first(self) -> str:
        return self._asked or self._names[0]

    def _empty_message(self) -> str | None:
        if self._names:
            return None
        return " ".join(each.text for each in self._trace.info.warnings_of("kernel_lines_missing")[:3]) or EMPTY

    def _top_lines(self) -> str:
        """Of the kernels that took the most time, for a terminal."""
        names = [self._asked] if self._asked else [name for name in self._names if name in self._measured]
        shown = [KernelCosts(self._trace, name) for name in names[:_TEXT_KERNELS]]
        said = []
        for costs in shown:
            said.append(top_lines_text(costs, charge_callers=self._charge_callers))
            said += self._findings.messages_inside(costs.call, costs.files) if self._findings else []
        if any(costs.is_simulated for costs in shown):
            said.append(SIMULATED)
        return "\n".join([*said, *self._others(len(shown))])

    def _others(self, shown: int) -> list[str]:
        more = len(self._measured) - shown
        return [f"{units.counted(more, 'more kernel')} measured by line. See `code_view(name)`."] * (
            more > 0 and not self._asked
        )

    def _text(self) -> str:
        if self._first in self._measured:
            return self._top_lines()
        title, code, _, shown = self._excerpt()
        return "\n".join([title, *(clipped(line, 160) for line in code.split("\n")[shown.start : shown.stop])])

    def _render(self, form: Form) -> Markup:
        if not form.interactive and self._first in self._measured:
            return self._annotated(self._first, form) + join(map(note, self._others(1)))
        if not form.interactive:
            title, code, kind, shown = self._excerpt()
            kept = [(name, ", ".join(_KINDS[kind] for kind in self._code(name))) for name in self._names[:10]]
            available = table(pd.DataFrame(kept, columns=["kernel", "available"]), text_limit=120)
            return heading(title) + listing(code, kind, shown, width=160) + available
        names = [self._asked] if self._asked else self._offline_names()
        pages = {f"{place}. {clipped(name, 24)}": self._page(name, form) for place, name in enumerate(names, 1)}
        left_out = f"This page has {len(names)} of {units.counted(len(self._names), 'kernel')}. A notebook shows all."
        content = tabs(pages) if len(pages) > 1 else join(pages.values())
        return content + note(left_out) if len(names) < len(self._names) else content

    def _offline_names(self) -> list[str]:
        """The first few, and those to which a finding links."""
        judged = measured_kernels(self._trace)
        calls = set(findings_of(self._trace)["call"].dropna()) if judged else set()
        linked = {kernel.name for kernel in judged if kernel.caller.row in calls}
        return [name for place, name in enumerate(self._names) if place < _OFFLINE_KERNELS or name in linked]

    def _live(self) -> Any:
        import ipywidgets

        from rcpnb.widgets.base.controls import control
        from rcpnb.widgets.base.notebook_widget import Panel

        choices = [(clipped(name, 80), name) for name in dict.fromkeys([*self._names[:_MOST_LISTED], self._first])]
        kernel = control(ipywidgets.Dropdown, "Kernel", 420, options=choices, value=self._first)
        kernel.style.description_width = "initial"
        panel = Panel(self._page(kernel.value, Form.LIVE))
        kernel.observe(lambda change: panel.show(self._page(change["new"], Form.LIVE)), "value")
        return ipywidgets.VBox([kernel, panel])

    def _excerpt(self) -> tuple[str, str, str, range]:
        """The start of the first kernel: a title, the code, its kind, and which lines to show."""
        kind, code = next(iter(self._code(self._first).items()))
        first = _definition(code, self._first) or 0
        return f"{_KINDS[kind]} of {clipped(self._first, 120)}", code, kind, range(first, first + _STATIC_LINES)

    def _code(self, name: str) -> dict[str, str]:
        kept = self._kept.get(name, {})
        return {
            kind: bytes(kept[kind]).decode(errors="replace").replace("\r\n", "\n").rstrip("\0\n")
            for kind in _KINDS
            if kind in kept
        }

    def _page(self, name: str, form: Form) -> Markup:
        kept, most_lines = self._code(name), form.limit(_STATIC_LINES, 800, 5000)
        by_line = {"Cost by line": self._annotated(name, form)} if name in self._measured else {}
        if by_line and not kept:
            return join(by_line.values())
        pages = {
            title: note(f"The profile has no {title} of this kernel. Not every driver provides it.", "empty")
            for title in _KINDS.values()
        }
        for kind, code in kept.items():
            defined = _definition(code, name)
            first = max(min(defined or 0, code.count("\n") + 1 - most_lines), 0)
            pages[_KINDS[kind]] = listing(code, kind, range(first, first + most_lines), marked=defined)
        # The first tab is the one that opens, so it should have something in it.
        order = sorted(_KINDS, key=lambda kind: kind not in kept)
        return heading(clipped(name, 300)) + tabs(by_line | {_KINDS[kind]: pages[_KINDS[kind]] for kind in order})

    def _annotated(self, name: str, form: Form) -> Markup:
        costs = KernelCosts(self._trace, name)
        advice = self._findings.cards_inside(costs.call, costs.files) if self._findings else Markup()
        warnings = warning_notes([] if self._in_report else costs.warnings)
        at_fault = self._findings.place_inside(costs.call, costs.files) if self._findings else None
        return annotated(costs, form, charge_callers=self._charge_callers, at_fault=at_fault) + advice + warnings

    @cached_property
    def _findings(self) -> FindingsView | None:
        return FindingsView(self._trace) if self._trace.row_count("calls") <= MOST_CALLS_FOR_FINDINGS else None


def _definition(code: str, name: str) -> int | None:
    """The line, from 0, at which the kernel starts in a listing of its whole program."""
    word = re.escape(name)
    found = re.search(rf"(?:\bvoid\s+|\.entry\s+|^define [^@\n]*@){word}\s*\(|^{word}:|<{word}>:", code, re.MULTILINE)
    return code.count("\n", 0, found.start()) if found else None
