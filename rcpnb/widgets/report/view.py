"""The report that a profile displays: sections that are always in view, then tabs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from markupsafe import Markup

from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.time_ranges import is_chunked
from rcpnb.widgets.base import budget_bar, html, theme
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.table import table
from rcpnb.widgets.base.view import TraceView, View
from rcpnb.widgets.base.warning_list import warning_notes
from rcpnb.widgets.links import follow
from rcpnb.widgets.memory.view import out_of_memory
from rcpnb.widgets.registry import VIEWS, view_class
from rcpnb.widgets.report.headline import Headline
from rcpnb.widgets.report.host_section import host_markup
from rcpnb.widgets.report.plain_text import headline_text

_TOP = 5
#: With more, the report appears before its head is ready.
_MOST_ROWS_WAITED_FOR = 100_000


def _out_of_memory(headline: Headline) -> Markup:
    return html.note(said, "error") if (said := out_of_memory(headline.trace)) else Markup()


def _budget(headline: Headline) -> Markup:
    if not headline.bottleneck:
        return Markup()
    parts = html.verdict(headline.bottleneck), budget_bar.bar(headline.budget)
    host = host_markup(headline.trace, headline.host) if headline.host else Markup()
    finding = headline.findings.top_card() if headline.findings else Markup()
    # On a line of its own, so that tools that compare notebooks can ignore it.
    return Markup('<div class="rcpnb-budget">{}</div>\n').format(html.join([*parts, host, finding]).replace("\n", " "))


def _imbalance(headline: Headline) -> Markup:
    return html.note(headline.imbalance, "advice") if headline.imbalance else Markup()


def _figures(headline: Headline) -> Markup:
    return html.figures(headline.figures())


def _warnings(headline: Headline) -> Markup:
    return warning_notes(headline.warnings)


def _top_kernels(headline: Headline) -> Markup:
    kernels = headline.kernels
    if kernels.empty:
        return Markup()
    title = f"Top {_TOP} of {len(kernels):,} kernels" if len(kernels) > _TOP else "Kernel"
    colours = theme.kernel_colours(headline.trace)
    return table(kernels.head(_TOP), titles={"name": title}, colours=colours, text_limit=300)


def _tuning(headline: Headline) -> Markup:
    return headline.tuning


#: Plain markup with no component, since it is also saved in the notebook.
SECTIONS: tuple[Callable[[Headline], Markup], ...] = (
    _out_of_memory,
    _budget,
    _imbalance,
    _figures,
    _warnings,
    _top_kernels,
    _tuning,
)


class ReportView(View):
    title = "rcpnb report"

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._headline = Headline(trace)
        self._views: dict[type[TraceView], TraceView] = {}

    def _text(self) -> str:
        return headline_text(self._headline)

    def _render(self, form: Form) -> Markup:
        """The static copy has only the first tab."""
        if not form.interactive:
            return self._head + self.view(self.tabs[0]).render(form)
        return self._head + html.tabs({tab.title: self.view(tab).render(form) for tab in self.tabs})

    def _live(self) -> Any:
        from ipywidgets import Tab, VBox

        from rcpnb.widgets.base.notebook_widget import Panel

        is_quick = sum(map(self._trace.row_count, ("calls", "kernels"))) <= _MOST_ROWS_WAITED_FOR
        head = self._head if is_quick else html.note("Analyzing where the time went…")
        tabs = Tab([VBox() for _ in self.tabs], titles=[tab.title for tab in self.tabs], selected_index=0)
        tabs.observe(lambda _change: self._fill_open_tab(tabs), "selected_index")
        # The quicker part comes first: the timeline of tables in memory, but the head of tables on disk.
        if not is_chunked(self._trace):
            self._fill_open_tab(tabs)
        return VBox([Panel(head, self._answer), tabs]).add_class("rcpnb-linked")

    def _answer(self, question: dict[str, Any]) -> None:
        follow(question, self._open_tab)

    def _finish_live(self) -> None:
        head, tabs = self._widget.children
        head.show(self._head)
        self._fill_open_tab(tabs)

    def _fill_open_tab(self, tabs: Any) -> None:
        from rcpnb.widgets.base.notebook_widget import Panel

        if tabs.selected_index is not None and not (page := tabs.children[tabs.selected_index]).children:
            try:
                page.children = [self.view(self.tabs[tabs.selected_index]).widget]
            except Exception as error:  # raised here, it would reach only a log and leave the tab blank
                page.children = [Panel(html.note(f"{type(error).__name__}: {error}", "error"))]

    def close(self) -> None:
        for view in self._views.values():
            view.close()
        self._views.clear()
        super().close()

    @cached_property
    def _head(self) -> Markup:
        return html.join(section(self._headline) for section in SECTIONS)

    @cached_property
    def tabs(self) -> list[type[TraceView]]:
        found = [tab for tab in map(view_class, VIEWS) if tab.applies(self._trace)]
        return sorted(found, key=lambda tab: not tab.opens_first(self._trace))

    def view(self, tab: type[TraceView]) -> TraceView:
        if tab not in self._views:
            self._views[tab] = tab.as_tab(self._trace, self._open_tab)
        return self._views[tab]

    def _open_tab(self, tab: type[TraceView]) -> TraceView:
        self.widget.children[-1].selected_index = self.tabs.index(tab)
        return self.view(tab)
