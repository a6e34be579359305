"""What rcpnb adds to a Chrome trace, so that it reads back as the same tables.

An event's arguments hold its row. Rows without a span of time, and the tables that have no events, are
under a top-level key that viewers pass over.
"""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rcpnb.core.errors import FileError
from rcpnb.core.formats.chrome.events import MAX_MICROSECONDS, WINDOW_EVENTS, Events, arguments
from rcpnb.core.formats.chrome.scanner import OWN_KEY
from rcpnb.core.importing.event_rows import TIMES
from rcpnb.core.model import tables
from rcpnb.core.model.bad_times import drop_bad_times, warn_of_bad_times
from rcpnb.core.model.columns import plain_index
from rcpnb.core.model.excluded_time import add_exclusion_records
from rcpnb.core.model.renumbering import RowMap, compacted, note_kept, renumbered, without_orphans
from rcpnb.core.model.run_info import RunInfo
from rcpnb.core.model.table_declaration import Table, in_dependency_order
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.validation import check_table, warn_of_unknown_tables
from rcpnb.core.storage.spill_to_disk import spilling
from rcpnb.core.storage.spool import Spool

#: Format 1 has no "version", and keeps the excluded time under "asides".
FORMAT_VERSION = 2
_ROWS_AT_ONCE = 20_000
_KINDS = (tables.NAME, tables.INT, tables.SMALL, tables.FLOAT, tables.FLAG, tables.TEXT, tables.HANDLE)


def has_span(frame: pd.DataFrame) -> Any:
    start, duration, most = frame["start_ns"], frame["duration_ns"], MAX_MICROSECONDS * 1000
    in_range = (start > -most) & (start < most) & (duration < most)
    return (in_range & (frame["end_ns"] - start == duration)).fillna(False) & frame["name"].notna()


def describe(trace: Trace) -> dict[str, Any]:
    described = {}
    for name, table in _exported().items():
        if not (table.public or trace.row_count(name)):
            continue
        frame = trace.table(name)
        rows = frame[~has_span(frame)] if table.chrome_category else frame
        described[name] = {
            "types": {column: _kind(frame[column]) for column in frame.columns},
            "rows": rows.index.tolist(),
            "columns": {column: _values(rows[column]) for column in rows.columns if rows[column].notna().any()},
        }
    return {"version": FORMAT_VERSION, "info": trace.info.to_json(), "tables": described}


def to_trace(events: Events) -> Trace:
    about = _plain(events.about[OWN_KEY])
    if (version := int(about.get("version", 1))) > FORMAT_VERSION:
        raise FileError(f"This trace has format {version}, and this rcpnb reads up to {FORMAT_VERSION}. Upgrade rcpnb.")
    info = RunInfo.from_json(about["info"])
    parts = {name: _parts(events, table, about["tables"].get(name)) for name, table in _exported().items()}
    # A file that was truncated or edited has lost rows that others refer to, so the rest get new numbers.
    if events.is_one_window and sum(1 for each in about["tables"].values() for _ in each["rows"]) <= WINDOW_EVENTS:
        frames = {name: tables.stack(name, [*own], keep_index=True).sort_index() for name, own in parts.items()}
        for name, frame in frames.items():
            _check_unique(name, frame.index)
        trace = Trace(**compacted(frames), info=info)  # type: ignore[arg-type]
        bad_times = drop_bad_times(trace)
    else:
        trace, bad_times = _on_disk(parts, info)
    add_exclusion_records(trace, about.get("asides", []))
    warn_of_unknown_tables(trace, about["tables"])
    warn_of_bad_times(trace, bad_times)
    return trace


def _on_disk(parts: dict[str, Iterator[pd.DataFrame]], info: RunInfo) -> tuple[Trace, Counter[str]]:
    """With the counts of bad times. A table's parts wait in a spool until it is known which rows it has."""
    row_maps: dict[str, RowMap] = {}
    counts, bad_times, checked = Counter[str](), Counter[str](), Trace(info=info)
    with spilling() as spill, Spool() as spool:
        for table in (each for each in in_dependency_order() if each.name in parts):
            name, tickets, rows = table.name, [], [np.empty(0, np.int64)]
            for part in (without_orphans(table, each, row_maps) for each in parts[name]):
                tickets.append(spool.put(pa.Table.from_pandas(part, preserve_index=True, nthreads=1)))
                rows.append(part.index.to_numpy(np.int64))
            kept = plain_index(pd.DataFrame(index=np.sort(np.concatenate(rows)))).index
            _check_unique(name, kept)
            note_kept(table, kept, row_maps)
            counts[name] = len(kept)
            for ticket in tickets:
                part = tables.conform(name, renumbered(table, spool.get(ticket).to_pandas(), row_maps))
                if name == "queues":
                    checked.append(name, part)
                elif name in tables.EVENT_TABLES:
                    bad_times += drop_bad_times(own := checked.replace(**{name: part}))
                    part = own.table(name)
                check_table(name, part, counts)
                spill.add(name, part)
    return spill.open(info), bad_times


def _check_unique(name: str, ascending: "pd.Index[int]") -> None:
    if (ascending[1:] == ascending[:-1]).any():
        raise ValueError(f"two events are the same row of {name}")


def _parts(events: Events, table: Table, described: dict[str, Any] | None) -> Iterator[pd.DataFrame]:
    """The listed rows and then the events, some at a time. Their index has the file's row numbers."""
    if described is None:
        return
    types = {column: kind for column, kind in described["types"].items() if kind in _KINDS}
    spans = events.spans([table.chrome_category] if table.chrome_category else ())
    for part in chain(_listed_rows(described), map(_rows_in, filter(len, spans))):
        part = part.reindex(columns=list(types)).astype(types)
        yield tables.conform(table.name, part.set_axis(part.index.astype("int64")))


def _listed_rows(described: dict[str, Any]) -> Iterator[pd.DataFrame]:
    """At least one frame, so that a table with no rows keeps its columns."""
    rows, names = zip(described["rows"], *described["columns"].values(), strict=True), [*described["columns"]]
    yield pd.DataFrame()
    while some := [*islice(rows, _ROWS_AT_ONCE)]:
        yield pd.DataFrame([row[1:] for row in some], [row[0] for row in some], names, dtype=object)


def _rows_in(spans: pd.DataFrame) -> pd.DataFrame:
    rows = pd.DataFrame(_plain(arguments(spans)), spans.index, dtype=object)
    rows = rows.assign(**{column: spans[column].astype(object) for column in ("name", *TIMES)})
    return rows.set_index("row").rename_axis(None)


def _exported() -> dict[str, Table]:
    return {name: table for name, table in tables.TABLES.items() if not table.has_bytes}


def _kind(column: "pd.Series[Any]") -> str:
    kind = str(column.dtype) if str(column.dtype) in _KINDS else str(column.convert_dtypes().dtype)
    return kind if kind in _KINDS else tables.TEXT


def _values(column: "pd.Series[Any]") -> list[Any]:
    column = column.astype(_kind(column))  # type: ignore[call-overload]
    return [None if pd.isna(value) or value in (float("inf"), float("-inf")) else value for value in column.tolist()]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: each if type(each) in (int, str) else _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return float(value) if isinstance(value, Decimal) else value
