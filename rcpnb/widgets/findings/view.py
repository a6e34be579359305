"""The findings, each with its cost, its line of code and its fix."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.rules.engine.measured_kernels import measured_kernels
from rcpnb.core.findings import findings_of
from rcpnb.core.findings.ranking import grouped
from rcpnb.core.model.excluded_time import program_ns
from rcpnb.core.model.trace import Trace
from rcpnb.core.rcprof.rules.resource_leaks import leak_note
from rcpnb.core.storage.row_lookup import read_rows
from rcpnb.core.util import units
from rcpnb.widgets.base import html
from rcpnb.widgets.base.code_listing import quoted_line
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.links import LinkingView

_PARTS = re.compile(r"(?P<title>.*?(?:[:.](?= )|$))(?P<problem>.*?(?:\.(?= )|$))(?P<fix>.*)", re.DOTALL)
_CARD = Markup(
    '<div class="rcpnb-finding"><div class="rcpnb-cost">{cost}</div><div>'
    "<div><b>{title}</b>{problem}</div><div>{fix}</div>"
    '<div class="rcpnb-location"><div>{code}</div><span>{facts}</span></div></div></div>'
)
#: With more, the rules would keep the reader waiting, so they run when their tab is opened.
MOST_CALLS_FOR_FINDINGS = 500_000
_MINOR_SHARE = 0.01
_ESTIMATES = "≈ marks an estimate of what the fix would save. Costs can overlap, so do not add them up."


class FindingsView(LinkingView):
    """What to fix, with its cost and its line of code. Errors come first, then the most expensive."""

    title = "Findings"

    def _text(self) -> str:
        return "\n".join(filter(None, [self._lines(self._rows.head(20)), self._left_out(20)])) or self._why_empty()

    def top_card(self) -> Markup:
        """The most expensive finding, for the top of a report. Empty if all are minor."""
        return html.join(self._card(row) for row in self._expensive.head(1).itertuples())

    def top_text(self) -> str:
        return self._lines(self._expensive.head(3))

    def cards_inside(self, call: int | None, files: Collection[str]) -> Markup:
        """The findings about the source lines of the kernel that ``call`` launched."""
        return html.join(map(self._card, self._inside(call, files).itertuples()))

    def messages_inside(self, call: int | None, files: Collection[str]) -> list[str]:
        return self._lines(self._inside(call, files)).splitlines()

    def place_inside(self, call: int | None, files: Collection[str]) -> tuple[str, int] | None:
        """The file and line of the first of those findings."""
        return next(self._inside(call, files)[["file", "line"]].dropna().itertuples(False, None), None)

    def _inside(self, call: int | None, files: Collection[str]) -> pd.DataFrame:
        return self._rows[self._rows["call"].isin([call]) & self._rows["file"].isin(files)]

    @cached_property
    def _rows(self) -> pd.DataFrame:
        found = findings_of(self._trace)
        calls = read_rows(self._trace, "calls", found["call"].dropna().to_numpy("int64"), ["rank"])
        rows = grouped(found, calls)
        is_minor = rows["cost_ns"] < _MINOR_SHARE * program_ns(self._trace)
        # Whoever measures a kernel by line cares about it, however short it is.
        is_asked_for = rows["call"].isin([kernel.caller.row for kernel in measured_kernels(self._trace)])
        return rows.assign(minor=is_minor.fillna(False) & ~is_asked_for)

    @property
    def _expensive(self) -> pd.DataFrame:
        return self._rows[self._rows["cost_ns"].notna() & ~self._rows["minor"]]

    def _render(self, form: Form) -> Markup:
        limit = form.limit(10, 200)
        rows = self._rows.sort_values("minor", kind="stable").head(limit)
        major, minor = rows[~rows["minor"]], rows[rows["minor"]]
        parts = list(map(self._card, major.itertuples()))
        if major.empty:
            parts.append(html.note(self._why_empty(), "empty"))
        if len(minor):
            folded = Markup(
                '<details class="rcpnb-minor"><summary>{}, each under 1% of the wall time</summary>{}</details>'
            )
            cards = html.join(map(self._card, minor.itertuples()))
            parts.append(folded.format(units.counted(len(minor), "minor finding"), cards))
        notes = [
            self._left_out(limit),
            _ESTIMATES if major["estimated"].any() else None,
            leak_note(self._trace),
        ]
        return html.join([*parts, *(html.note(note) for note in notes if note)])

    def _left_out(self, limit: int) -> str | None:
        count = len(self._rows)
        return (
            f"Showing the first {limit} of {count:,} findings. `p.findings` has all of them." if count > limit else None
        )

    def _why_empty(self) -> str:
        if len(self._rows):
            return "No expensive problem was found."
        if self._trace.row_count("calls"):
            return "No problem was found."
        return "Most checks need API calls, and this profile has none. Load a trace of the run."

    def _card(self, row: Any) -> Markup:
        details = row.message[len(row.summary) + len(" (") : -len(")")]
        parts = _PARTS.fullmatch(html.clipped(row.summary, 800))
        assert parts
        facts = [f"{row.count:,} times" if row.count > 1 else None, details, row.rule]
        return _CARD.format(
            cost=self._cost(row),
            title=parts["title"],
            problem=parts["problem"],
            fix=html.with_code(parts["fix"]),
            code=self._code(row),
            facts=" · ".join(filter(None, facts)),
        )

    def _cost(self, row: Any) -> Markup:
        if row.severity != "advice":
            return Markup('<span class="rcpnb-badge rcpnb-{0}">{0}</span>').format(row.severity)
        if pd.isna(row.cost_ns):
            return html.subtext("cost unknown")
        cost = Markup("<b>{}{}</b>").format("≈ " if row.estimated else "", units.duration(row.cost_ns))
        if wall_ns := program_ns(self._trace):
            share = 100 * row.cost_ns / wall_ns
            cost += html.meter(share) + html.subtext(f"{units.percent(share)} of the run")
        return cost

    def _code(self, row: Any) -> Markup:
        if pd.isna(row.file) or pd.isna(row.line):
            return Markup()
        link, quoted = html.line_link(row.file, row.line), self._trace
        for kernel in measured_kernels(self._trace) if pd.notna(row.call) else ():
            if kernel.caller.row == row.call and kernel.places.eq([row.file, row.line]).fillna(False).all(axis=1).any():
                link, quoted = html.kernel_line_link(kernel.name, row.file, row.line), Trace(sources=kernel.sources)
        return Markup('<span title="{}"{}>{}</span> <code>{}</code>').format(
            row.file, link, _where(row), quoted_line(quoted, row.file, row.line)
        )

    @staticmethod
    def _lines(rows: pd.DataFrame) -> str:
        def line(row: Any) -> str:
            cost = f"{'about ' if row.estimated else ''}{units.duration(row.cost_ns)}"
            place = "" if pd.isna(row.file) or pd.isna(row.line) else f" at {_where(row)}"
            repeats = f", {row.count:,} times" if row.count > 1 else ""
            return f"[{row.severity if pd.isna(row.cost_ns) else cost}{place}{repeats}] {row.message}"

        return "\n".join(map(line, rows.itertuples()))


def _where(row: Any) -> str:
    return f"{row.file.rpartition('/')[2]}, line {row.line}"
