"""Between sets of events and the DataFrames that users hold."""

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from rcpnb.core import units
from rcpnb.core.analyses.summary import statistics
from rcpnb.core.errors import OptionError
from rcpnb.widgets import markup
from rcpnb.widgets.table import table as html_table
from rcpnb.widgets.timeline.events import TABLES, Events, Numbers

_NONE = np.empty(0, np.int64)


def rows_of(events: Events, chosen: Numbers) -> pd.DataFrame:
    """Each row keeps its index, and ``table`` says where it is from."""
    parts = {table: events.tables[table].iloc[positions] for table, positions in events.by_table(chosen)}
    parts = parts or {"kernels": events.tables["kernels"].iloc[:0]}
    rows = pd.concat(parts, names=["table", None]).reset_index("table")
    names = {name for part in parts.values() for name in part.select_dtypes("category")}
    return rows.astype(dict.fromkeys(["table", *names], "category"))


def events_of(events: Events, rows: Any) -> Numbers:
    if isinstance(rows, pd.Series) and "name" in rows.index:
        rows = pd.DataFrame([rows])
    if rows is None or (isinstance(rows, pd.DataFrame) and len(rows) == 0):
        return _NONE
    if isinstance(rows, pd.DataFrame):
        if "rule" in rows and "call" in rows:
            calls = events.tables["calls"].index.get_indexer(pd.Index(rows["call"].dropna()))
            return np.unique(calls[calls >= 0] + events.first["calls"]).astype(np.int64)
        parts = [part for _, part in rows.groupby("table", observed=True)] if "table" in rows else [rows]
        found = [_find(events, part) for part in parts]
        if all(len(each) for each in found):
            return np.unique(np.concatenate([_NONE, *found]))
    raise OptionError(
        "select takes rows of this profile's kernels, transfers, commands, calls, markers or findings, with their "
        "index and `name` column, such as p.kernels.nlargest(5, 'duration_ns'); or None to select nothing."
    )


def _find(events: Events, rows: pd.DataFrame) -> Numbers:
    for table in TABLES if "name" in rows else ():
        frame = events.tables[table]
        positions = frame.index.get_indexer(rows.index)
        shared = [name for name in ("name", "start_ns") if name in rows]
        if (positions >= 0).all() and all(_same(frame[name].iloc[positions], rows[name]) for name in shared):
            return np.asarray(positions + events.first[table], np.int64)
    return _NONE


def _same(ours: "pd.Series[Any]", theirs: "pd.Series[Any]") -> bool:
    return ours.astype("string").reset_index(drop=True).equals(theirs.astype("string").reset_index(drop=True))


def selection_summary(events: Events, chosen: Numbers) -> Markup:
    """Statistics of whole durations, also of events that reach beyond a dragged range."""
    parts = []
    for table, positions in events.by_table(chosen):
        found = statistics(events.tables[table][["name", "duration_ns"]].iloc[positions], ["name"]).reset_index()
        found["count"] += found["untimed"]
        parts.append(found[["name", "count", "total_ns", "mean_ns", "max_ns"]].assign(kind=table.removesuffix("s")))
    said = markup.note(
        f"{units.counted(len(chosen), 'event')} selected. A view from `p.timeline()` has them in `.selection`."
    )
    if not parts:
        return said
    rows = pd.concat(parts)[["name", "kind", "count", "total_ns", "mean_ns", "max_ns"]]
    return said + html_table(rows, colours=events.kernel_colours, limit=500, text_limit=300)
