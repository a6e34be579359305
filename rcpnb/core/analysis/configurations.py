"""A row for each way in which a kernel was launched: with a tuner's settings, or in a size of the program's own."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from rcpnb.core.model.tables import FLOAT, INT, SIZE_AXES, SIZES, TEXT
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import is_trial
from rcpnb.core.storage.row_lookup import read_rows
from rcpnb.core.util.kernel_names import bare_name, unnumbered
from rcpnb.core.util.units import extent

_SETTINGS = ["tuner", "problem", "configuration"]
_RESOURCES = {"registers": INT, "spill_bytes": INT, "local_memory_bytes": INT, "occupancy_pct": FLOAT}
_TEXTS = ["name", *_SETTINGS, "device"]
_KEYS = [*_TEXTS, *SIZES]
_COLUMNS = {
    **dict.fromkeys(["name", *_SETTINGS, "global_size", "local_size"], TEXT),
    **dict.fromkeys(["count", "median_ns", "spread_ns", "total_ns"], INT),
    **_RESOURCES,
    "device": TEXT,
}


def configurations(trace: Trace, is_wanted: Callable[[str], bool] = lambda _: True) -> pd.DataFrame:
    """Of the kernels whose names are wanted. The rows of one ``search`` follow one another, fastest first."""
    pieces = list(_counted(trace, is_wanted))
    rows = _statistics(trace, pd.concat(pieces, ignore_index=True)) if pieces else pd.DataFrame(columns=list(_COLUMNS))
    rows = rows.astype(_COLUMNS)
    if len(failed := _never_launched(trace, rows.dropna(subset="tuner"))):
        rows = pd.concat([rows, failed.reindex(columns=list(_COLUMNS)).astype(_COLUMNS)], ignore_index=True)
    search = searches(rows)
    order = rows.assign(search=search, spent_ns=rows["total_ns"].groupby(search).transform("sum"))
    order = order.sort_values(["spent_ns", "search", "median_ns"], ascending=[False, True, True])
    return rows.loc[order.index].set_index("name")


def searches(rows: pd.DataFrame) -> "pd.Series[int]":
    """A number for each row. It is the same for the rows of one kernel, tuner and problem."""
    kernels = rows["name"].map(unnumbered, na_action="ignore")
    kernels = kernels.where(rows["tuner"].isna(), rows["name"].map(bare_name, na_action="ignore"))
    return rows.groupby([kernels, rows["tuner"], rows["problem"]], dropna=False, sort=False).ngroup()


def _counted(trace: Trace, is_wanted: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
    """How often each configuration took each time, which is all that an exact median needs."""
    for chunk in trace.chunks("kernels", [*_KEYS, "duration_ns", "launches"]):
        chosen = chunk["name"].isin(list(filter(is_wanted, chunk["name"].cat.categories))).to_numpy()
        if "configuration" in chunk:
            chosen = chosen & (~is_trial(chunk) | chunk["configuration"].notna().to_numpy())
        if "launches" in chunk:  # a row of a summary file has no times of single launches
            chosen = chosen & (chunk["launches"].fillna(1) == 1).to_numpy(bool)
        if chosen.any():
            rows = chunk.reindex(columns=[*_KEYS, "duration_ns"])[chosen]
            groups = rows.assign(row=rows.index).groupby(list(rows), observed=True, dropna=False, as_index=False)
            yield groups["row"].agg(["size", "max"]).astype(dict.fromkeys(_TEXTS, TEXT))


def _statistics(trace: Trace, counted: pd.DataFrame) -> pd.DataFrame:
    counted["kind"] = counted.groupby(_KEYS, dropna=False).ngroup()
    counted["total_ns"] = counted["duration_ns"] * counted["size"]
    kinds = counted.groupby("kind")
    rows = kinds[_KEYS].first().assign(count=kinds["size"].sum(), total_ns=kinds["total_ns"].sum(min_count=1))

    timed = counted.dropna(subset="duration_ns").sort_values(["kind", "duration_ns"])
    durations, until = timed["duration_ns"].to_numpy(float), timed["size"].to_numpy().cumsum()
    counts = timed.groupby("kind")["size"].sum()

    def quantile(share: float) -> "pd.Series[float]":
        place = (counts.cumsum() - counts + share * (counts - 1)).astype(float)
        low, high = (durations[np.searchsorted(until, edge(place), "right")] for edge in (np.floor, np.ceil))
        return pd.Series(place % 1 * (high - low) + low, dtype=float).round()

    rows["median_ns"], rows["spread_ns"] = quantile(0.5), (quantile(0.75) - quantile(0.25))[counts > 1]
    for size, axes in SIZE_AXES.items():
        known = rows[axes].dropna()
        rows[f"{size}_size"] = pd.Series([extent(tuple(each)) for each in known.to_numpy(int)], known.index, TEXT)
    last = kinds["max"].max()
    used = read_rows(trace, "occupancy", last.to_numpy()).rename(columns={"private_memory_bytes": "spill_bytes"})
    used = used.reindex(last, columns=list(_RESOURCES)).set_axis(rows.index)
    # A CPU's driver reports its stack as private memory.
    used["spill_bytes"] = used["spill_bytes"].where(used["registers"].notna())
    return rows.join(used)[list(_COLUMNS)]


def _never_launched(trace: Trace, rows: pd.DataFrame) -> pd.DataFrame:
    """Configurations that the tuner gave up, as when they need too much memory."""
    events = trace.where("host_events", pc.field("kind") == "trial").rename(columns={"compiler": "tuner"})
    tried = events.reindex(columns=["name", *_SETTINGS]).astype("string").dropna(subset="name").drop_duplicates()

    def is_among_rows(columns: list[str]) -> Any:
        ours, theirs = (each[columns].fillna("").assign(name=each["name"].map(bare_name)) for each in (tried, rows))
        return pd.MultiIndex.from_frame(ours).isin(pd.MultiIndex.from_frame(theirs))

    # If no configuration has launches, as when Inductor tunes for the CPU, nothing shows that one failed.
    return tried[is_among_rows(["tuner"]) & ~is_among_rows(_SETTINGS)].assign(count=0) if len(tried) else tried
