"""What ``Profile.tune`` tries: which launches matter, and the changes that need no new source."""

import itertools
import math

import pandas as pd

from rcpnb.core.analysis.rules.engine.library_kernels import generated_by_pyopencl, is_from_a_library
from rcpnb.core.analysis.summary import summary_by
from rcpnb.core.analysis.time_budget import Budget
from rcpnb.core.model.capture import Capture
from rcpnb.core.model.tables import SIZES
from rcpnb.core.model.trace import Trace
from rcpnb.core.model.trials import without_trials
from rcpnb.core.tuning.sweep_variants import Size, Variant

#: These allow other rounding, but unlike fast math, they keep infinities and NaNs.
SAFE_OPTIONS = "-cl-mad-enable -cl-no-signed-zeros"
_LEAST_SHARE = 0.05
_SHAPE = ["name", *SIZES]
_WIDTHS, _HEIGHTS = (8, 16, 32, 64, 128, 256, 512, 1024), (1, 4, 8, 16)
_GROUP_ITEMS = range(16, 1025)
_MOST_ITEMS = 1 << 26


def launches_that_matter(trace: Trace) -> list[pd.DataFrame]:
    """The rows of ``kernels`` for each name and size with 5% of the kernel time, most time first."""
    kernels = without_trials(trace.kernels)
    groups = kernels.groupby(_SHAPE, observed=True, dropna=False, sort=False)
    is_large = groups["duration_ns"].transform("sum") >= max(_LEAST_SHARE * kernels["duration_ns"].sum(), 1)
    found = [rows for _, rows in kernels[is_large].groupby(_SHAPE, observed=True, dropna=False, sort=False)]
    own = [rows for rows in found if _is_tunable(str(rows["name"].iloc[0]), str(rows["api"].iloc[0]))]
    return sorted(own, key=lambda rows: -rows["duration_ns"].sum())


def one_kernel_dominates(budget: Budget) -> bool:
    """Whether half of the run is one kernel that could be tuned, and has not been captured for that."""
    trace, computing_ns = budget.trace, budget.parts.get("computing", 0)
    if not computing_ns or trace.row_count("captures"):
        return False
    name, share_pct = next(iter(summary_by(trace, "kernels", ["name"])["share_pct"].items()))
    apis = set(trace.devices["api"].dropna())
    is_tunable = any(_is_tunable(str(name), api) for api in apis)
    return bool(is_tunable and pd.notna(share_pct) and computing_ns * share_pct / 100 >= (budget.wall_ns or 0) / 2)


def _is_tunable(name: str, api: str) -> bool:
    """A program cannot choose how a CUDA library launches its kernels."""
    return api == "opencl" or (api == "cuda" and not is_from_a_library(name))


def is_launched_by_pyopencl(launches: pd.DataFrame) -> bool:
    return bool(generated_by_pyopencl(launches.head(1))[0])


def first_round(capture: Capture) -> list[Variant]:
    whole = capture.global_size
    sizes: list[Size | None] = [*_local_sizes(whole), *[None] * (capture.api == "opencl")]
    variants = [Variant(whole, size) for size in sizes if size != capture.local_size]
    return variants + [Variant(whole, capture.local_size, SAFE_OPTIONS)] * bool(capture.source)


def halved(capture: Capture) -> Variant | None:
    """A kernel that gives the same outputs with half of its work-items strides over its data."""
    (width, *rest), group = capture.global_size, (capture.local_size or (1,))[0]
    return Variant((half, *rest), capture.local_size) if (half := width // group // 2 * group) else None


def enlarged(capture: Capture, start: Variant) -> list[Variant]:
    """For a kernel that strides. Fewer work-items are never advised: they may match only because of the data."""
    width, *rest = capture.global_size
    most = min(_MOST_ITEMS, max((len(memory.before) for memory in capture.memories), default=0)) // math.prod(rest)
    widths = itertools.takewhile(lambda each: each <= most, (width * 4**power for power in itertools.count(1)))
    sizes = dict.fromkeys([capture.local_size, start.local_size])
    return [Variant((each, *rest), size, start.options) for each in widths for size in sizes]


def _local_sizes(whole: Size) -> list[Size]:
    """Near powers of two, and always dividing the global size. The usual winners come first."""

    def divisors(extent: int, wanted: tuple[int, ...]) -> set[int]:
        return {next(size for size in range(min(most, extent), 0, -1) if extent % size == 0) for most in wanted}

    axes = [divisors(whole[0], _WIDTHS), *(divisors(extent, _HEIGHTS) for extent in whole[1:2])]
    sizes = [(*size, 1)[: len(whole)] for size in itertools.product(*axes) if math.prod(size) in _GROUP_ITEMS]
    return sorted(sizes, key=lambda size: (abs(math.log2(math.prod(size)) - 8), -size[0]))
