"""One run's launches and copies, by name, made ready for comparing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcpnb.core.analysis.time_budget import Budget
from rcpnb.core.model import tables
from rcpnb.core.model.tables import SIZES
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import without_trials
from rcpnb.core.util.intervals import joined, length_ns, spans_of

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Launches:
    """``durations`` are those after warm-up, in order. ``limits`` says above what each is an outlier."""

    rows: NDArray[np.intp]
    count: float
    total_ns: float
    warm_up_ns: float
    durations: Floats
    limits: Floats
    #: The mean, had each launch been as fast as the fastest of its size.
    fastest_ns: float
    on_cpu: bool
    #: How many times longer they may have taken for lack of cores.
    busy: float

    @cached_property
    def clipped(self) -> Floats:
        return np.minimum(self.durations, self.limits)

    @property
    def typical_ns(self) -> float:
        return float(self.clipped.mean()) if len(self.durations) else np.nan


class Run:
    def __init__(self, trace: Trace, renamed: Mapping[str, str]) -> None:
        self.trace = trace
        self.launches, transfers = without_trials(trace.kernels), without_trials(trace.transfers)
        self.names = _labels(self.launches["name"], "(unnamed)", renamed)
        self.kernels = grouped_times(trace, self.launches, self.names, SIZES)
        self.transfers = grouped_times(trace, transfers, _labels(transfers["direction"], "other", {}), ["bytes"])

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.trace)

    @cached_property
    def once_ns(self) -> int:
        """Imports, compiling and pauses, which another run need not repeat."""
        events = self.trace.table("host_events")
        is_import = (events["kind"] == "import").to_numpy()
        imports_ns = length_ns(joined([spans_of(events[is_import])]))
        return imports_ns + sum(self.budget.parts.get(cause, 0) for cause in ("compiling", "profiler", "unrecorded"))


def busy_factor(trace: Trace) -> float:
    """How many times longer work on the CPU may have taken for lack of cores. It is 1 if nothing shows a lack."""
    info = trace.info
    if running_ns := info.driver_cpu_ns:
        return float(1 + (info.driver_starved_ns or 0) / running_ns)
    return 1 / max(1 - (info.other_programs_cpu_share or 0), 0.01)


def grouped_times(trace: Trace, rows: pd.DataFrame, names: "pd.Series[str]", sizes: list[str]) -> dict[str, Launches]:
    """Rows with one ``name``, one ``device`` and equal ``sizes`` are expected to take equally long."""
    # A row of a summary file stands for several launches.
    counts = rows.get("launches", pd.Series(1, rows.index)).to_numpy(float, na_value=1)
    durations = rows["duration_ns"].to_numpy(float, na_value=np.nan) / counts.clip(1)
    on_cpu = rows["device"].isin(trace.cpu_names()).to_numpy()
    shapes = rows.groupby(["name", "device", *sizes], observed=True, dropna=False, sort=False).ngroup().to_numpy()
    # The first timed launch of each size is warm-up, if there are more.
    timed_shapes = pd.Series(np.where(durations > 0, shapes, -1))
    warming = (~timed_shapes.duplicated() & timed_shapes.duplicated(keep="last")).to_numpy()
    warm = pd.Series(np.where(warming | ~(durations > 0), np.nan, durations)).groupby(shapes)
    least, lower, upper = (warm.quantile(share, "lower").to_numpy(float)[shapes] for share in (0, 0.25, 0.75))

    def launches(own: NDArray[np.intp]) -> Launches:
        timed = own[durations[own] > 0]
        first, kept = timed[warming[timed]], timed[~warming[timed]]
        return Launches(
            rows=own,
            count=float(counts[own].sum()),
            total_ns=float(durations[timed] @ counts[timed]) if len(timed) else np.nan,
            warm_up_ns=float(durations[first].sum()) if len(first) else np.nan,
            durations=durations[kept],
            limits=upper[kept] + 1.5 * (upper[kept] - lower[kept]),  # Tukey's fence
            fastest_ns=float(least[kept].mean()) if len(kept) else np.nan,
            on_cpu=bool(on_cpu[own].any()),
            busy=busy_factor(trace) if on_cpu[own].any() else 1.0,
        )

    return {str(name): launches(np.asarray(own)) for name, own in names.groupby(names, observed=True).indices.items()}


def _labels(column: "pd.Series[str]", missing: str, renamed: Mapping[str, str]) -> "pd.Series[str]":
    given = column.astype("category").cat
    labels = [missing, *(renamed.get(name, name) for name in given.categories)]
    return pd.Series(tables.names(given.codes.to_numpy(np.intp) + 1, labels), column.index)
