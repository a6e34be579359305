"""Gives rows new numbers, and keeps every reference to them right."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from rcpnb.core.model.columns import Rows, integers, plain_index, row_numbers
from rcpnb.core.model.table_declaration import Table, in_dependency_order

#: From old numbers to new ones. It gives -1 for a row that is gone.
RowMap = Callable[[Rows], Rows]


def renumbered(table: Table, frame: pd.DataFrame, row_maps: Mapping[str, RowMap]) -> pd.DataFrame:
    """``frame`` is any part of the table. ``row_maps`` has an entry for each table, or kind of id, that changes."""
    columns = {}
    for name, column in table.declared.items():
        if (row_map := row_maps.get(column.target or column.id_of or "")) and name in frame:
            rows = row_numbers(frame[name]).copy()
            known = frame[name].notna().to_numpy() if frame[name].hasnans else slice(None)
            rows[known] = row_map(rows[known])
            columns[name] = integers(rows, rows < 0).astype(frame[name].dtype, copy=False)
    frame = frame.assign(**columns)
    if row_map := row_maps.get(table.indexed_like or table.name):
        frame = frame.set_axis(row_map(frame.index.to_numpy(np.int64)))
    return frame


def shifted_by(offset: int) -> RowMap:
    return lambda rows: rows + offset


def compacted(frames: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Tables that have lost rows, numbered from 0 again. A row that belongs to a lost one goes too.

    A table that is not among ``frames`` has lost none.
    """
    result: dict[str, pd.DataFrame] = {}
    row_maps: dict[str, RowMap] = {}
    for table in (each for each in in_dependency_order() if each.name in frames):
        frame = without_orphans(table, frames[table.name], row_maps)
        note_kept(table, frame.index, row_maps)
        result[table.name] = plain_index(renumbered(table, frame, row_maps))
    return result


def without_orphans(table: Table, frame: pd.DataFrame, row_maps: Mapping[str, RowMap]) -> pd.DataFrame:
    """``frame`` is any part of the table. An orphan belongs to a row that is gone."""
    if row_map := row_maps.get(table.indexed_like or ""):
        frame = frame[row_map(frame.index.to_numpy(np.int64)) >= 0]
    for column, owner in table.owners.items():
        if owner in row_maps:
            frame = frame[frame[column].isna() | (row_maps[owner](row_numbers(frame[column])) >= 0)]
    return frame


def note_kept(table: Table, kept: "pd.Index[int]", row_maps: dict[str, RowMap]) -> None:
    """Adds the map that numbers all the rows that a table keeps from 0."""
    if not table.indexed_like and (len(kept) or not table.may_be_unlisted):
        row_maps[table.name] = lambda rows: kept.get_indexer(pd.Index(rows, copy=False))
