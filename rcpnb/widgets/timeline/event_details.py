"""The details of an event that was clicked, as text under headings."""

from typing import Any

import numpy as np
import pandas as pd

from rcpnb.core.analysis.call_paths import call_paths
from rcpnb.core.analysis.counter_comparison import CounterFacts
from rcpnb.core.call_arguments.lookup import call_arguments
from rcpnb.core.model.tables import COMMAND_TABLES, SIZE_AXES, SIZES
from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.row_lookup import read_rows
from rcpnb.core.util import units
from rcpnb.widgets.base.code_listing import quoted_line
from rcpnb.widgets.base.html import clipped, place_text
from rcpnb.widgets.base.table import format_of, title_of
from rcpnb.widgets.counters.table import quantity
from rcpnb.widgets.occupancy.scenario import limiter_words
from rcpnb.widgets.timeline.events import FIRST_EVENT, UNNAMED, rows_of
from rcpnb.widgets.timeline.tracks import Tracks

Sections = dict[str, dict[str, str]]

_PLAIN = ("status", "state", "in_flight", "direction", "bytes", "host_memory", "group", "repeats", "device", "kind")
_OCCUPANCY = ("occupancy_pct", "limiters", "registers", "scalar_registers", "local_memory_bytes")
#: The columns of an event's own table that ``sections`` reads.
FACTS = (*_PLAIN, *SIZES, "file", "line", "stack")
_UNREMARKABLE = (("state", "ok"), ("repeats", 1))
_COUNTER = "counter:"
_MOST_LINKS = 8


def fact_columns(trace: Trace, table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """All that ``sections`` reads about some rows of a table. It has no times, so most rows repeat."""
    rows = rows.filter(FACTS)
    if table != "kernels":
        return rows
    counters = trace.counters.drop(columns=["name", "passes"], errors="ignore").add_prefix(_COUNTER)
    return rows.join(read_rows(trace, "occupancy", rows.index.to_numpy(), _OCCUPANCY)).join(counters)


def sections(tracks: Tracks, table: str, row: dict[Any, Any]) -> Sections:
    known = {name: value for name, value in row.items() if pd.notna(value) and value is not False}
    known = {name: value for name, value in known.items() if (name, value) not in _UNREMARKABLE}
    own = {title_of(name): format_of(name)(known[name]) for name in _PLAIN if name in known}
    for size, names in SIZE_AXES.items():
        sizes = [f"{int(known[name]):,}" for name in names if name in known]
        while sizes[1:] and sizes[-1] == "1":
            sizes.pop()
        if sizes:
            own[f"{size.title()} size"] = " × ".join(sizes)
    if "file" in known and "line" in known:
        own["Source"] = place_text(known["file"], int(known["line"]))
        if code := quoted_line(tracks.trace, known["file"], int(known["line"])):
            own["Code"] = code
    path = call_paths(tracks.trace).of(known["stack"]) if "stack" in known else ()
    if path and not path[-1].user:
        own["Library function"] = path[-1].function
    callers = [frame for frame in path if frame.user][-_MOST_LINKS:]
    stack = {f"{at}. {each.function}": place_text(each.file, each.line) for at, each in enumerate(callers, 1)}
    counters = {name.removeprefix(_COUNTER): value for name, value in known.items() if name.startswith(_COUNTER)}
    usage = {title_of(name): format_of(name)(known[name]) for name in _OCCUPANCY if name in known}
    if "limiters" in known:
        usage["Limiters"] = limiter_words(known["limiters"])
    return {
        title_of(table.removesuffix("s")): own,
        "Stack": stack if len(stack) > 1 else {},
        "Occupancy" if "occupancy_pct" in known else "Resources": usage,
        "Counters": {name: _counter_text(value, tracks.counter_facts(name)) for name, value in counters.items()},
    }


def _counter_text(value: Any, facts: CounterFacts) -> str:
    """Counts keep all their digits."""
    text = quantity(value, facts.unit) if facts.unit in ("bytes", "KiB", "ns", "%") else format_of("")(value)
    return text + " (simulated)" * facts.simulated


def inspection(tracks: Tracks, event: int) -> dict[str, Any]:
    """In the form that ``offline.js`` also makes."""
    trace = tracks.trace
    ((table, number),) = rows_of(np.array([event]))
    if (rows := tracks.read(table, number)).empty:  # the user has removed it from the table
        return {}
    found, row = sections(tracks, table, fact_columns(trace, table, rows).to_dict("records")[0]), rows.iloc[0]
    linked: dict[str, pd.DataFrame] = {}
    if table == "calls":
        linked = {name: read_rows(trace, name, number, ["name", "start_ns"], by="call") for name in COMMAND_TABLES}
        found["Arguments"] = argument_texts(trace, int(number[0]))
    elif table in COMMAND_TABLES:
        if pd.notna(wait := row["start_ns"] - row["queued_ns"]):
            found[next(iter(found))]["Time in queue"] = units.duration(wait)
        linked = {"calls": read_rows(trace, "calls", rows["call"].dropna().to_numpy(np.int64), ["name", "start_ns"])}
        if len(linked["calls"]):
            found["Arguments"] = argument_texts(trace, int(row["call"]))
    links = [
        place | {"name": clipped(_name(name), 60)}
        for other, own in linked.items()
        for each, name, start_ns in own.head(_MOST_LINKS).itertuples()
        if (place := tracks.place(FIRST_EVENT[other] + each, start_ns))
    ]
    return {
        "title": _name(row["name"]),
        "place": tracks.place(event, row["start_ns"]),
        "ended": bool(pd.notna(row["end_ns"])),
        "sections": found,
        "links": links[:_MOST_LINKS],
    }


def argument_texts(trace: Trace, call: int) -> dict[str, str]:
    return {str(name): _argument_text(value) for name, value in call_arguments(trace, call).items()}


def _name(name: Any) -> str:
    return str(name) if pd.notna(name) else UNNAMED


def _argument_text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{clipped(', '.join(map(str, value)), 64)}]"
    return "NULL" if value is None else clipped(str(value), 300)
