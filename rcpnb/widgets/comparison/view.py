"""Two runs side by side: the totals, what explains their change, and a verdict for each kernel."""

import os
from collections.abc import Sequence
from math import log
from typing import Any

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.comparison.verdicts import Compared
from rcpnb.core.file_io.atomic_write import replacing
from rcpnb.core.util import units
from rcpnb.core.util.kernel_names import distinct_names, short_name
from rcpnb.core.util.paths import user_path
from rcpnb.widgets.base import budget_bar, html, markdown, theme
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.html_to_text import html_to_text
from rcpnb.widgets.base.table import Format, format_of, table, title_of
from rcpnb.widgets.base.view import View
from rcpnb.widgets.comparison import totals
from rcpnb.widgets.comparison.model import model_tables

_COLOURS = {"faster": theme.GOOD, "slower": theme.BAD}
_TITLES = {
    "name": "Kernel",
    "mean_a_ns": "Before",
    "mean_b_ns": "After",
    "picture": "← Faster · slower →",
    "interval": "95% interval",
}
_METHOD = "Times are per launch, without warm-up and outliers. The ratio is After divided by Before."


class ComparisonView(View):
    title = "Comparison"

    def __init__(self, compared: Compared, check: Sequence[str] = ()) -> None:
        """``check`` is the result of a CI check, and its causes."""
        self._compared, self._check = compared, check

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a web page that needs no kernel or network, or for a name that ends in .md, a short summary."""
        if (target := user_path(path)).suffix.lower() != ".md":
            super().save(path)
            return
        with replacing(target) as draft:
            draft.write_text(self._markdown(), encoding="utf-8", errors="replace")

    def _markdown(self) -> str:
        compared = self._compared
        lead, *causes = [*self._check, totals.headline(compared)]
        parts = [f"### {markdown.plain(lead)}", *map(markdown.plain, [*causes, *compared.warnings])]
        tables = totals.total_rows(compared, 20), totals.difference_rows(compared, 10)
        parts += [markdown.table(rows.columns.tolist(), rows.to_numpy().tolist()) for rows in tables if len(rows)]
        for title, rows in model_tables(compared, 20):
            parts += [
                markdown.plain(title),
                *[markdown.table(rows.columns.tolist(), rows.to_numpy().tolist())] * bool(len(rows)),
            ]
        return "\n\n".join([*parts, *[markdown.plain(self._sentence())] * self._lists_kernels]) + "\n"

    @property
    def _lists_kernels(self) -> bool:
        return self._compared.by == "kernels" and len(self._compared.kernels) > 0

    def _text(self) -> str:
        """Slower kernels are never left out, since a CI job's log must name them."""
        kernels = self._compared.kernels
        shown = kernels[(kernels["verdict"] == "slower") | kernels.index.isin(kernels.index[:20])]
        short = distinct_names(kernels.index)
        formats: dict[str, Format] = {"name": short.__getitem__, "ratio": totals.times}
        grid = html_to_text(
            table(_rows(shown).drop(columns="picture"), titles=_TITLES, formats=formats, limit=len(shown))
        )
        more = [f"{len(kernels) - len(shown):,} more kernels are in the comparison's .kernels."] * (
            len(shown) < len(kernels)
        )
        changed = [f"{short[name]}: {what}" for name, what in self._changed(shown).items()]
        lead = [totals.headline(self._compared), *(f"Warning: {warning}" for warning in self._compared.warnings)]
        tables = totals.total_rows(self._compared, 20), totals.difference_rows(self._compared, 5)
        by_kernel = [self._sentence(), grid, *more, *changed, *self._notes(shown)] * self._lists_kernels
        by_model = [
            [title, *[html_to_text(table(rows))] * bool(len(rows))] for title, rows in model_tables(self._compared, 20)
        ]
        blocks = [
            lead,
            *([html_to_text(table(rows))] for rows in tables if len(rows)),
            *by_model,
            by_kernel,
            self._check,
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _render(self, form: Form) -> Markup:
        kernels, limit = self._compared.kernels, form.limit(12, 500)
        parts = [
            html.verdict(totals.headline(self._compared)),
            *[html.note(" ".join(self._check), "warning")] * bool(self._check),
        ]
        parts += [html.note(warning, "warning") for warning in self._compared.warnings]
        if len(whole := totals.total_rows(self._compared, limit)):
            parts.append(table(whole, formats={"Verdict": _badge}))
        if len(differences := totals.difference_rows(self._compared, form.limit(5, 10))):
            parts += [html.heading("Largest changes"), table(differences)]
        for title, rows in model_tables(self._compared, limit):
            parts += [html.heading(title), *[table(rows, formats={"Verdict": _badge})] * bool(len(rows))]
        if self._lists_kernels:
            parts += [html.heading(self._sentence()), _verdicts(self._compared, form, limit), html.note(_METHOD)]
            parts += map(html.note, self._notes(kernels.head(limit)))
        if self._lists_kernels and (changed := self._changed(kernels.head(limit))):
            rows = pd.DataFrame({"kernel": list(changed), "from before to after": list(changed.values())})
            shown = table(rows, wrap=("from before to after",), text_limit=600)
            parts += [html.heading("What else changed"), shown]
        budgets = [run.budget for run in self._compared.pairs[0]]
        if all(walls := [budget.wall_ns or 0 for budget in budgets]):
            which = ", in the first pair" * (len(self._compared.pairs) > 1)
            for label, budget in zip(("Before", "After"), budgets, strict=True):
                title = html.heading(f"{label}{which}: {units.duration(budget.wall_ns)} of wall time")
                parts += [title, budget_bar.bar(budget, max(walls))]
        return html.join(parts)

    def _sentence(self) -> str:
        kernels = self._compared.kernels
        if kernels["ratio"].isna().all():
            return "No kernel was timed in both profiles."
        clauses = []
        for verdict in ("slower", "faster"):
            if len(ratios := kernels["ratio"][kernels["verdict"] == verdict]):
                name, ratio = html.clipped(short_name(ratios.index[0]), 60), ratios.iloc[0]
                more = f" (and {len(ratios) - 1:,} more)" * (len(ratios) > 1)
                clauses.append(f"{name} is {totals.factor(ratio)} {verdict}{more}")
        return f"For each launch: {'; '.join(clauses) or 'no kernel is clearly faster or slower'}."

    def _changed(self, shown: pd.DataFrame) -> dict[str, str]:
        changes = self._compared.changes
        found: dict[str, list[str]] = {}
        for name, what, *values in changes[changes["name"].isin(shown.index)].itertuples(index=False):
            plain, _, simulated = what.partition(" ")
            before, after = (each if isinstance(each, str) else format_of(plain)(each) for each in values)
            label = " ".join(filter(None, [title_of(plain).lower() if plain.islower() else plain, simulated]))
            found.setdefault(name, []).append(f"{label} {before} → {after}")
        return {name: "; ".join(each) for name, each in found.items()}

    @staticmethod
    def _notes(shown: pd.DataFrame) -> list[str]:
        def named(names: "pd.Index[str]") -> str:
            listed = ", ".join(map(short_name, names))
            return units.counted(len(names), "kernel") if len(names) > 1 and len(listed) > 120 else listed

        return [f"{html.clipped(named(rows.index), 120)}: {note}" for note, rows in shown.groupby("note", sort=False)]


def _rows(kernels: pd.DataFrame) -> pd.DataFrame:
    intervals = [totals.interval(low, high) for low, high in zip(kernels["low"], kernels["high"], strict=True)]
    rows = kernels.reset_index()[["name", "mean_a_ns", "mean_b_ns", "ratio"]]
    return rows.assign(interval=intervals, picture=rows["ratio"], verdict=kernels["verdict"].array)


def _verdicts(compared: Compared, form: Form, limit: int) -> Markup:
    kernels = compared.kernels
    colours = theme.kernel_colours(*(run.trace for run in reversed(compared.pairs[0])))  # as in the later profile
    known = kernels.head(limit)["ratio"].dropna()
    reach = 1.25 * max([log(1.5), *(abs(log(ratio)) for ratio in known)])
    records = kernels.head(limit).to_dict("records")
    # The table gives each format one value at a time, in order, and skips missing ones.
    pictures = iter([_picture(row, reach) for row in records if pd.notna(row["ratio"])])
    formats: dict[str, Any] = {"ratio": totals.times, "picture": lambda _: next(pictures), "verdict": _badge}
    return table(
        _rows(kernels),
        form,
        titles=_TITLES,
        colours={name: colours.get(name, theme.MUTED[0]) for name in kernels.index},
        formats=formats,
        missing={"picture": ""},
        limit=limit,
        text_limit=300,
    )


def _picture(row: Any, reach: float) -> Markup:
    def place(ratio: Any) -> float:
        return min(max(50 + 50 * log(row["ratio"] if pd.isna(ratio) else ratio) / reach, 0), 100)

    low, middle, high = map(place, (row["low"], row["ratio"], row["high"]))
    drawn = (
        '<span class="rcpnb-range" style="color:{}">'
        '<i style="left:{:.1f}%;width:{:.1f}%"></i><b style="left:{:.1f}%"></b></span>'
    )
    return Markup(drawn).format(_COLOURS.get(row["verdict"], theme.NEUTRAL), low, high - low, middle)


def _badge(verdict: str) -> Markup:
    colour = _COLOURS.get(verdict, theme.NEUTRAL)
    return Markup('<span class="rcpnb-badge" style="background:{}38">{}</span>').format(colour, verdict)
