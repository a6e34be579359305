"""The report's tables of statistics."""

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.summary import summary
from rcpnb.core.model.trace import Trace
from rcpnb.widgets.base import html, theme
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.table import table
from rcpnb.widgets.links import LinkingView

#: By grouping: the title, and what to say when there are no rows.
_SUMMARIES = {
    "kernels": ("Kernels", "The program launched no kernel of its own while recording."),
    "configurations": ("Configurations", "No kernel was launched while recording."),
    "transfers": ("Transfers", "Nothing was copied, mapped or filled while recording."),
    "calls": ("API calls", "This profile has no API calls. A counter file never has them: load a trace of the run."),
    "lines": (
        "Source lines",
        "No device work has a source line. Only work that is launched from Python has one by default.",
    ),
    "functions": ("Functions", "This profile has no Python stacks."),
    "markers": ("Markers", 'Name a part of your code with `with rcpnb.marker("solve"):` to see its time here.'),
    "contexts": ("Contexts", "No work ran on a device."),
}


def configuration_table(trace: Trace, rows: pd.DataFrame, form: Form = Form.STATIC) -> Markup:
    """Without the columns that say nothing."""
    rows = rows.dropna(axis="columns", how="all")
    rows = rows.drop(columns="device") if "device" in rows and rows["device"].nunique() == 1 else rows
    titles = {"count": "Launches", "spill_bytes": "Spills"}
    colours = theme.kernel_colours(trace) if "name" in rows else None
    limit = form.limit(20, 1000)
    return table(rows, form, titles=titles, colours=colours, wrap=("configuration",), limit=limit, text_limit=200)


class SummariesView(LinkingView):
    """Count, total, mean, minimum and maximum time, by kernel, transfer, API call, line, marker and context."""

    title = "Summaries"

    def _render(self, form: Form) -> Markup:
        if not form.interactive:
            return self._table("kernels", form)
        return html.tabs({title: self._table(by, form) for by, (title, _) in _SUMMARIES.items()})

    def _table(self, by: str, form: Form) -> Markup:
        rows = summary(self._trace, by).reset_index()
        if rows.empty or (by == "lines" and rows["file"].isna().all()):
            return html.note(_SUMMARIES[by][1], "empty")
        if by == "configurations":
            return configuration_table(self._trace, rows, form)
        if "untimed" in rows and not rows["untimed"].any():
            rows = rows.drop(columns="untimed")
        if by == "functions":
            rows = rows.assign(file=rows["file"].str.replace(r"^.*/(?=[^/]+/[^/]+$)", "…/", regex=True))
        colours = theme.kernel_colours(self._trace) if by == "kernels" else None
        longest = 2000 if len(rows) <= 100 and form.interactive else 200
        return table(rows, form, colours=colours, limit=form.limit(20, 1000, 20_000), text_limit=longest)
