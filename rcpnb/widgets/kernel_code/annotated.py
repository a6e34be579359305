"""A kernel's source and machine code, with each line's cost beside it."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from markupsafe import Markup, escape

from rcpnb.core.util import units
from rcpnb.widgets.base import html, theme
from rcpnb.widgets.base.code_listing import highlighted, numbered
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.html_to_text import html_to_text
from rcpnb.widgets.base.table import table
from rcpnb.widgets.kernel_code.costs import SHARES, KernelCosts, Row, counts, remarks, stalls, waste

_COLOURS = {"time_pct": theme.BAD, "steps_pct": theme.ACCENT}
_COUNTS = ("Instructions", "Loads", "Loaded", "Stores", "Stored")
_TOP, _CONTEXT, _WIDTH = 5, 2, 200
#: A cheaper line or instruction gets no remark.
_REMARKED_PCT = 3.0
_OPERATION = re.compile(r"((?:%\S+ = |@\S+ )?)(\S*)(.*)", re.DOTALL)
_PANE = Markup(
    '<div class="rcpnb-pane {}"><table class="rcpnb-table"><thead><tr>{}<th class="rcpnb-line">{}</th></tr></thead>\n'
    "<tbody>{}</tbody></table></div>"
)


def top_lines_text(costs: KernelCosts, *, charge_callers: bool = False) -> str:
    lines = costs.lines(charge_callers=charge_callers)
    if not any(row["line"] for row in lines):
        lines = sorted((row for rows in costs.listings().values() for row in rows), key=lambda row: -row["heat"])
    top = [row for row in lines[:_TOP] if row["heat"] >= 1]
    columns = {SHARES[share]: [row[share] for row in top] for share in costs.shares}
    frame = pd.DataFrame(columns, dtype="Float64").assign(
        Place=[costs.place(row) for row in top],
        Code=[html.clipped((row["text"] or "").strip(), 60) for row in top],
        Remark=["; ".join(remarks(row)) for row in top],
    )
    shown = table(
        frame if frame["Remark"].any() else frame.drop(columns="Remark"), formats=dict.fromkeys(columns, units.percent)
    )
    return "\n".join([costs.verdict(lines), html_to_text(shown)])


def annotated(costs: KernelCosts, form: Form, *, charge_callers: bool, at_fault: tuple[str, int] | None) -> Markup:
    """``charge_callers`` is only the first choice where a script can change it.

    The view opens at the file and line ``at_fault``, since the line that waits most may only wait for that one.
    """
    listings = costs.listings()
    modes = [False, True] if form.interactive and costs.has_inlined else [charge_callers]
    lines = {mode: costs.lines(charge_callers=mode) for mode in modes}
    has_lines = any(row["line"] for row in lines[modes[0]])
    keys = _Keys()

    def for_modes(parts: Iterator[Markup]) -> Markup:
        if not form.interactive:
            return html.join(parts)
        part = Markup('<div data-charged="{:d}">{}</div>')
        return html.join(part.format(mode, each) for mode, each in zip(modes, parts, strict=True))

    lead = for_modes(
        html.verdict(_to_change(costs, lines[mode], at_fault) + costs.verdict(lines[mode])) for mode in modes
    )
    source = for_modes(_source(costs, lines[mode], keys, form) for mode in modes) if has_lines else Markup()
    machine = {title: _instructions(costs, title, rows, keys, form) for title, rows in listings.items()}
    if not form.interactive:
        return lead + (source or html.join(machine.values())) + html.note(costs.basis())
    box = Markup('<label><input type="checkbox"{}> Charge inlined code to the line that calls it</label>')
    choices = box.format(" checked" * charge_callers) if costs.has_inlined else Markup()
    if len(machine) > 1:
        choices += Markup('<select class="rcpnb-button" aria-label="Kind of code">{}</select>').format(
            html.join(Markup("<option>{}</option>").format(title) for title in machine)
        )
    details = for_modes(html.join(_details(costs, row, keys) for row in lines[mode]) for mode in modes)
    panes = html.join(Markup("<div>{}</div>").format(pane) for pane in (source, html.join(machine.values())) if pane)
    content = Markup(
        '{}<div class="rcpnb-choices">{}</div><div class="rcpnb-panes" data-kernel="{}">{}</div>'
        '<div class="rcpnb-details">{}</div>'
    ).format(lead, choices, html.kernel_id(costs.name), panes, details)
    places = {html.place_text(file, line): str(key) for (file, line), key in keys.items() if file and line}
    first = str(keys[at_fault]) if at_fault and at_fault in keys else None
    return html.component("annotated", {"places": places, "first": first}, content) + html.note(costs.basis())


def _to_change(costs: KernelCosts, lines: list[Row], at_fault: tuple[str, int] | None) -> str:
    """Nothing if it is the costliest line, which the next sentence names."""
    return "".join(f"Change {costs.place(row)} first. " for row in lines[1:] if (row["file"], row["line"]) == at_fault)


class _Keys(dict[tuple[str | None, int | None], int]):
    """A number for each file and line, which links a line to its instructions."""

    def __missing__(self, place: tuple[str | None, int | None]) -> int:
        return self.setdefault(place, len(self))


def _source(costs: KernelCosts, lines: list[Row], keys: _Keys, form: Form) -> Markup:
    # Beside the machine code there is no room for counts, and a click shows them.
    titles = [] if form.interactive else [each for each in _COUNTS if any(each in counts(row) for row in lines)]
    largest, files = _largest(lines, costs.shares), dict[str, dict[int, Row]]()
    for row in lines:
        if row["line"]:
            files.setdefault(row["file"], {})[row["line"]] = row

    def line(row: Row | None, number: int | str, code: str) -> Markup:
        own = counts(row) if row else {}
        link = Markup(' data-at="{}"').format(keys[row["file"], row["line"]]) if row and form.interactive else ""
        cells = html.join(Markup('<td class="rcpnb-number">{}</td>').format(own.get(title, "")) for title in titles)
        return _row(link, _shares(row, largest) + cells, numbered(number, code) + _remark(row))

    shown, room = [], form.limit(24, 600, 2000)
    for place, (file, rows) in enumerate(files.items()):
        if room <= 0:
            break
        code = costs.files.get(file, [])
        own_room = room if place == len(files) - 1 else (room + 1) // 2
        numbers = _kept({number: row["heat"] for number, row in rows.items()}, range(1, len(code) + 1), own_room)
        room -= len(numbers)
        if len(files) > 1 or not code:
            title = html.clipped(file, _WIDTH) + " (the profile does not have its text)" * (not code)
            span = len(costs.shares) + len(titles) + 1
            shown.append(Markup('<tr><td class="rcpnb-file" colspan="{}">{}</td></tr>').format(span, title))
        coloured = _coloured(code, numbers)
        for before, number in zip([numbers[0] - 1, *numbers], numbers, strict=False):
            shown += [line(None, "⋮", "")] * (number > before + 1)
            shown.append(line(rows.get(number), number, coloured.get(number, "")))
    shown += [line(row, "", "(code with no line)") for row in lines if not row["line"] and row["heat"]]
    head = _head([*(SHARES[share] for share in costs.shares), *titles])
    return _PANE.format("rcpnb-lines", head, "Source", Markup("\n").join(shown))


def _instructions(costs: KernelCosts, title: str, rows: list[Row], keys: _Keys, form: Form) -> Markup:
    shares = [share for share in costs.shares if any(row[share] is not None for row in rows)]
    places = _kept(dict(enumerate(row["heat"] for row in rows)), range(len(rows)), form.limit(24, 1500, 3000))
    largest, shown, last_remark = _largest(rows, shares), [], Markup()
    for before, place in zip([-1, *places], places, strict=False):
        row = rows[place]
        own = keys[row["file"], row["line"]]
        site = keys[row["site_file"], row["site_line"]] if row["site_line"] else own
        link = Markup(' data-at="{}" data-site="{}"').format(own, site) if form.interactive else ""
        parts = _OPERATION.fullmatch(html.clipped(row["text"], _WIDTH))
        assert parts is not None
        code = Markup('{}<span class="rcpnb-code-word">{}</span>{}').format(*parts.groups())
        address = "" if row["address"] is None else f"{row['address']:x}"
        shown += [_row("", _shares(None, largest), numbered("⋮", ""))] * (place > before + 1)
        remark = _remark(row, most=1)
        shown.append(_row(link, _shares(row, largest), numbered(address, code) + remark * (remark != last_remark)))
        last_remark = remark
    title += f" ({len(places):,} of {len(rows):,} instructions)" * (len(places) < len(rows))
    return _PANE.format("rcpnb-machine", _head([SHARES[x] for x in shares]), title, Markup("\n").join(shown))


def _details(costs: KernelCosts, row: Row, keys: _Keys) -> Markup:
    facts = {SHARES[share]: units.percent(row[share]) for share in costs.shares if row[share] is not None}
    facts |= ({"Samples": f"{row['samples']:,}"} if row["samples"] else {}) | counts(row)
    stall = Markup('<div>{} <span class="rcpnb-share">{:.0f}%</span> It {}. <span class="rcpnb-hint">{}</span></div>')
    reasons = [stall.format(html.meter(share), share, *words) for share, *words in stalls(row)[:4] if share >= 5]
    wasted = [Markup("<div>It {}.</div>").format(each) for each in waste(row)]
    summary = " · ".join(f"{title} {value}" for title, value in facts.items())
    place = costs.place(row)
    return Markup('<div data-at="{}" hidden><div><b>{}</b> {}</div>{}</div>').format(
        keys[row["file"], row["line"]], place[0].upper() + place[1:], summary, html.join([*reasons, *wasted])
    )


def _kept(heat: Mapping[int, float], whole: range, room: int) -> list[int]:
    """All if they fit. Otherwise the costliest, with their neighbours."""
    if len(whole) <= room and all(number in whole for number in heat):
        return list(whole)
    kept: set[int] = set()
    for number in sorted(heat, key=lambda number: -heat[number]):
        if len(kept) >= room:
            break
        kept |= {number, *(near for near in range(number - _CONTEXT, number + _CONTEXT + 1) if near in whole)}
    return sorted(kept)


def _coloured(code: list[str], numbers: list[int]) -> dict[int, Markup]:
    """From the top, since a comment may span lines. A very long file would take seconds."""
    lines = [html.clipped(line, _WIDTH) for line in code[: numbers[-1]]]
    text = "\n".join(lines)
    language = "python" if re.search(r"(?m)^\s*def \w+\(", text) else "c"
    coloured = map(Markup, highlighted(text, language)) if len(text) < 200_000 else map(escape, lines)
    return dict(enumerate(coloured, 1))


def _head(titles: Sequence[str]) -> Markup:
    return html.join(Markup('<th class="rcpnb-number">{}</th>').format(title) for title in titles)


def _row(link: str, cells: Markup, code: Markup) -> Markup:
    return Markup('<tr{}>{}<td class="rcpnb-line">{}</td></tr>').format(link, cells, code)


def _largest(rows: list[Row], shares: Sequence[str]) -> dict[str, float]:
    return {share: max(row[share] or 0 for row in rows) for share in shares}


def _shares(row: Row | None, largest: Mapping[str, float]) -> Markup:
    cells = []
    for share, most in largest.items():
        if row and (value := row[share] or 0) >= 0.05:
            paint = f"{_COLOURS[share]}{round(170 * value / most):02x}"
            cell = Markup('<td class="rcpnb-number" style="background:{}" data-heat="{:.2f}">{}</td>')
            cells.append(cell.format(paint, value, units.percent(value)))
        else:
            cells.append(Markup("<td></td>"))
    return html.join(cells)


def _remark(row: Row | None, most: int = 3) -> Markup:
    said = remarks(row)[:most] if row and row["heat"] >= _REMARKED_PCT else []
    return Markup('<span class="rcpnb-remark">{}</span>').format("; ".join(said)) if said else Markup()
