"""One run's launches, by kernel, made ready for comparing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcpnb.core import tables
from rcpnb.core.analyses.budget import Budget
from rcpnb.core.analyses.intervals import length_ns
from rcpnb.core.trace import Trace

Floats = NDArray[np.float64]

SIZES = {size: [f"{size}_{axis}" for axis in "xyz"] for size in ("global", "local")}
#: The share of their running time that a CPU driver's threads may wait for a core with no effect on a median.
_CROWDED = 0.1
#: What it may cost those threads to wake for one command.
_WAKING_NS = 10_000
_LEAST_GAPS = 4


@dataclass(frozen=True)
class Launches:
    """``durations`` are those after warm-up, in order. ``limits`` says above what each is an outlier."""

    rows: NDArray[np.intp]
    total_ns: float
    warm_up_ns: float
    #: The total if no launch had been slower than the lower quartile of its size.
    undisturbed_ns: float
    durations: Floats
    limits: Floats
    on_cpu: bool

    @property
    def typical_ns(self) -> float:
        return float(np.minimum(self.durations, self.limits).mean()) if len(self.durations) else np.nan


class Run:
    def __init__(self, trace: Trace, renamed: Mapping[str, str]) -> None:
        self.trace = trace
        kernels = trace.kernels
        self._cpus = trace.devices[trace.devices["type"] == "cpu"]
        #: A row of a summary file stands for several launches.
        self.counts = kernels.get("launches", pd.Series(1, kernels.index)).to_numpy(float, na_value=1)
        self._durations = kernels["duration_ns"].to_numpy(float, na_value=np.nan) / self.counts.clip(1)
        self._on_cpu = kernels["device"].isin(["CPU", *self._cpus["name"].dropna()]).to_numpy()
        shapes = ["name", "device", *SIZES["global"], *SIZES["local"]]
        self._shapes = kernels.groupby(shapes, observed=True, dropna=False, sort=False).ngroup().to_numpy()
        given = kernels["name"].astype("category").cat
        labels = ["(unnamed)", *(renamed.get(name, name) for name in given.categories)]
        self.names = pd.Series(tables.names(given.codes.to_numpy(np.intp) + 1, labels), kernels.index)
        groups = self.names.groupby(self.names, observed=True).indices
        # The first timed launch of each size is warm-up, if there are more.
        timed = pd.Series(np.where(self._durations > 0, self._shapes, -1))
        self._warming = (~timed.duplicated() & timed.duplicated(keep="last")).to_numpy()
        warm = pd.Series(np.where(self._warming, np.nan, self._durations)).groupby(self._shapes)
        self._lower, self._upper = (
            warm.quantile(share, interpolation="lower").to_numpy(float)[self._shapes] for share in (0.25, 0.75)
        )
        self.kernels = {str(name): self._launches(np.asarray(rows)) for name, rows in groups.items()}

    def crowding(self, name: str) -> float:
        """At most how many times longer a kernel took for lack of cores. It is 1 on a machine that had enough."""
        running, starved = (self.trace.info.get(f"driver_{what}_ns", 0) for what in ("cpu", "starved"))
        own = self.kernels[name]
        if not (own.on_cpu and running) or starved <= _CROWDED * min(running, self._cores * self._typical_total_ns):
            return 1.0
        fewest_cores = min(1, running / self._undisturbed_total_ns)
        # All the waiting may have fallen on this kernel, but its quicker launches lacked no more than the other cores.
        by_cores = self._cores * own.typical_ns * len(own.rows) / own.undisturbed_ns
        return float(min(1 + starved / own.undisturbed_ns / fewest_cores, by_cores / fewest_cores))

    def cpu_ns(self, name: str) -> tuple[float, float, float] | None:
        """The least, likely and most CPU time of a launch, if that is known.

        Only the total of the driver's threads is measured. It is shared out on the ground that each command
        had between one core and all, which leaves no doubt about a kernel that ran alone.
        There is no likely time, but NaN, where most of the total may have gone to compiling and waking.
        """
        info, own = self.trace.info, self.kernels[name]
        ran_unseen = info.get("paused") or info.get("counter_overhead_ns") or not info["complete"]
        if ran_unseen or not info.get("driver_cpu_ns") or not own.on_cpu:
            return None
        commands = sum(map(len, self.trace.command_tables()))
        most = float(info["driver_cpu_ns"])
        least = max(most - self._compiling_ns - commands * _WAKING_NS, 1.0)
        mine, everyones = own.undisturbed_ns, self._undisturbed_total_ns
        fewest_cores = min(1, least / everyones)
        mine_at_most = self._cores * own.typical_ns * len(own.rows)
        low = max(least - (self._cores * self._typical_total_ns - mine_at_most), fewest_cores * mine)
        high = max(min(most - fewest_cores * (everyones - mine), mine_at_most), low)
        likely = min(max((least + most) / 2 * mine / everyones, low), high) if most < 2 * least else np.nan
        return low / len(own.rows), likely / len(own.rows), high / len(own.rows)

    def doubtful_share(self, name: str) -> float:
        """The other kernels' share of the time, if launches were too long for any to keep a core throughout."""
        everyones = self._undisturbed_total_ns
        always_disturbed = self.trace.info["driver_cpu_ns"] < 0.9 * everyones
        return 1 - self.kernels[name].undisturbed_ns / everyones if always_disturbed else 0.0

    @property
    def is_overloaded(self) -> bool:
        """Whether a CPU driver's threads waited for cores longer than they ran."""
        return bool(self.trace.info.get("driver_starved_ns", 0) > self.trace.info.get("driver_cpu_ns", 0))

    @cached_property
    def handover_ns(self) -> float:
        """How long a CPU driver took from one kernel to the next that was already queued, or NaN.

        That is the same work whatever the kernels do, on the same cores, so it gauges the machine's speed.
        """
        queues, queued, starts, ends = (
            self.trace.kernels[column].to_numpy(float, na_value=np.nan)[self._on_cpu]
            for column in ("queue", "queued_ns", "start_ns", "end_ns")
        )
        gaps = starts[1:] - ends[:-1]
        gaps = gaps[(queues[1:] == queues[:-1]) & (queued[1:] < ends[:-1]) & (gaps > 0)]
        return float(np.quantile(gaps, 0.1)) if len(gaps) >= _LEAST_GAPS else np.nan

    @cached_property
    def _cores(self) -> int:
        return int(self._cpus["compute_units"].to_numpy(int, na_value=1).max(initial=1))

    @cached_property
    def _compiling_ns(self) -> int:
        return length_ns(Budget(self.trace).compiled_at_launch)

    @cached_property
    def _typical_total_ns(self) -> float:
        kernels = np.nansum([own.typical_ns * len(own.rows) for own in self.kernels.values() if own.on_cpu])
        return max(float(kernels + self.trace.transfers["duration_ns"].sum()), 1.0)

    @cached_property
    def _undisturbed_total_ns(self) -> float:
        kernels = sum(own.undisturbed_ns for own in self.kernels.values() if own.on_cpu)
        return max(kernels + float(self.trace.transfers["duration_ns"].sum()), 1.0)

    def _launches(self, rows: NDArray[np.intp]) -> Launches:
        timed = rows[self._durations[rows] > 0]
        first, kept = timed[self._warming[timed]], timed[~self._warming[timed]]
        lower, upper = self._lower[kept], self._upper[kept]
        return Launches(
            rows=rows,
            total_ns=float(self._durations[timed] @ self.counts[timed]) if len(timed) else np.nan,
            warm_up_ns=float(self._durations[first].sum()) if len(first) else np.nan,
            undisturbed_ns=float(np.fmin(self._durations[timed], self._lower[timed]).sum()),
            durations=self._durations[kept],
            limits=upper + 1.5 * (upper - lower),  # Tukey's fence
            on_cpu=bool(self._on_cpu[rows].any()),
        )
