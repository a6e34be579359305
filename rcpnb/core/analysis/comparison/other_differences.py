"""What differs about a kernel in two runs, other than its time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rcpnb.core.analysis.comparison.launch_samples import Run
from rcpnb.core.importing.counter_table import counter_columns
from rcpnb.core.model.tables import SIZE_AXES

_RESOURCES = ["registers", "scalar_registers", "local_memory_bytes", "occupancy_pct"]
_MOST_LISTED = 3


def changes(a: Run, b: Run, names: list[str], min_effect: float) -> pd.DataFrame:
    """Counters are means over the measured launches, and are listed where they differ by ``min_effect``."""
    before, after = _facts(a), _facts(b)
    found = [
        (name, what, old, new)
        for name in names
        for what, by_name in before.items()
        if (old := by_name.get(name)) is not None and (new := after.get(what, {}).get(name)) is not None
        if old != new and (not isinstance(old, float) or abs(new - old) >= min_effect * abs(old))
    ]
    frame = pd.DataFrame(found, columns=["name", "what", "before", "after"], dtype=object)
    return frame.astype({"name": "string", "what": "string"})


def _facts(run: Run) -> dict[str, dict[str, Any]]:
    """By what is described, then by kernel."""
    trace, names = run.trace, run.names
    facts = {"launches": {name: int(own.count) for name, own in run.kernels.items()}}
    facts["device"] = _listed(names, run.launches[["device"]])
    for size, columns in SIZE_AXES.items():
        unknown = "the driver's choice" if size == "local" and len(trace.calls) else None
        facts[f"{size}_size"] = _listed(names, run.launches[columns], unknown)
    for column in _RESOURCES:
        facts[column] = _listed(names, trace.occupancy[[column]])
    return facts | dict(_counter_means(run, names))


def _listed(names: "pd.Series[str]", values: pd.DataFrame, unknown: str | None = None) -> dict[str, Any]:
    """The distinct values of each kernel as text, or a lone number as it is."""
    distinct = values.assign(kernel=names.reindex(values.index)).dropna(subset="kernel")
    distinct = distinct.drop_duplicates().sort_values(list(values.columns))
    listed: dict[str, list[Any]] = {}
    for *row, name in distinct.itertuples(index=False):
        known = [each for each in row if pd.notna(each)]
        while known[1:] and known[-1] == 1:
            known.pop()
        if known or unknown:
            sized = " × ".join(map(str, known)) or unknown
            listed.setdefault(name, []).append(sized if len(row) > 1 else _plain(known[0]))
    return {name: each[0] if len(each) == 1 else _few(each) for name, each in listed.items()}


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _few(values: list[Any]) -> str:
    if len(values) <= _MOST_LISTED:
        return ", ".join(map(str, values))
    return f"{len(values):,} values, {values[0]} to {values[-1]}"


def _counter_means(run: Run, names: "pd.Series[str]") -> Iterator[tuple[str, dict[str, Any]]]:
    """A simulated counter has its own name, so that it is never set against a hardware reading."""
    counters, notes = run.trace.counters, run.trace.counter_notes
    simulated = set(notes["counter"][notes["simulated"].fillna(False)])
    values = counters[counter_columns(counters)].select_dtypes("number").astype(float)
    kernels = names.reindex(counters.index)
    # A mean that lacks some launches would look like a change.
    is_whole = values.notna().groupby(kernels, observed=True).all()
    for column, means in values.groupby(kernels, observed=True).mean().where(is_whole).items():
        yield f"{column}{' (simulated)' * (column in simulated)}", {str(k): v for k, v in means.dropna().items()}
