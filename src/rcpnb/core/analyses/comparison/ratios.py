"""The ratio of a kernel's time in two runs, with a 95% interval. docs/did-my-edit-help.md gives the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, hypot, isnan, log, nan, sqrt

import numpy as np

from rcpnb.core.analyses.comparison.runs import Floats, Launches, Run

#: How far two runs of one program lie apart, in logarithms, when each is steady within itself.
CPU_DRIFT, GPU_DRIFT = 0.185, 0.03
#: Kernels bound by throughput or memory have been seen to drift this far on a virtual machine.
_WORST_CPU_DRIFT = 0.42
#: Runs whose drivers' handovers differ by more did not have the same machine.
_OTHER_SPEED = 0.45
_BLOCKS = 6
#: Student's t for 95%, from one degree of freedom.
_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)

BY_CPU_TIME = "The machine was short of cores, so this compares CPU time."
WIDENED = "The machine was short of cores, which widens the interval."
_UNLIKE = "The machine itself ran {} in the later run, which widens the interval. Run both again."
_CAUTION = "On a shared CPU some kernels drift this far by themselves; several pairs of runs would confirm it."


@dataclass(frozen=True)
class Ratio:
    """What is not known is NaN."""

    value: float = nan
    low: float = nan
    high: float = nan
    note: str = ""


def kernel_ratio(name: str, pairs: Sequence[tuple[Run, Run]]) -> Ratio:
    timed = [(ratio, pair) for pair in pairs if not isnan((ratio := _in_one_pair(name, *pair)).value)]
    if len(timed) < 2:
        return _allowing_for_the_machine(name, *timed[0]) if timed else Ratio(note="No launch was timed.")
    alike = [ratio for ratio, pair in timed if not abs(_slowing(name, pair)) > _OTHER_SPEED]
    ratios = alike if len(alike) >= 2 else [ratio for ratio, _ in timed]
    # Here the spread between runs is measured. The pairs' own intervals keep a lucky few from looking exact.
    logs = np.log([each.value for each in ratios])
    own = [log(each.high / each.low) / 2 for each in ratios if not isnan(each.low)]
    freedom = max(len(logs) - 1, 2) if own else len(logs) - 1
    floor = float(np.median(own)) if own else _drift(pairs[0][0].kernels[name], pairs[0][1].kernels[name])
    margin = max(_student(freedom) * float(logs.std(ddof=1)), floor) / sqrt(len(logs))
    return _around(exp(logs.mean()), margin, BY_CPU_TIME * any(each.note == BY_CPU_TIME for each in ratios))


def _slowing(name: str, pair: tuple[Run, Run]) -> float:
    """How much slower the machine was in the later run, in the logarithm. It is 0 off the CPU, and NaN if unknown."""
    if not all(run.kernels[name].on_cpu for run in pair):
        return 0.0
    # With cores to spare, a handover is mostly the time that an idle core takes to wake, which varies fivefold.
    return log(pair[1].handover_ns / pair[0].handover_ns) if any(run.is_overloaded for run in pair) else nan


def _allowing_for_the_machine(name: str, ratio: Ratio, pair: tuple[Run, Run]) -> Ratio:
    """One pair cannot say whether a kernel follows the machine's speed, so the interval covers both."""
    slowing, worst = _slowing(name, pair), exp(_WORST_CPU_DRIFT)
    if slowing > _OTHER_SPEED and ratio.low > ratio.value / worst:
        return _noted(replace(ratio, low=ratio.value / worst), _UNLIKE.format("slower"))
    if slowing < -_OTHER_SPEED and ratio.high < ratio.value * worst:
        return _noted(replace(ratio, high=ratio.value * worst), _UNLIKE.format("faster"))
    is_clear = ratio.low > 1 or ratio.high < 1
    return _noted(ratio, _CAUTION) if isnan(slowing) and is_clear and 1 / worst < ratio.value < worst else ratio


def _noted(ratio: Ratio, note: str) -> Ratio:
    return replace(ratio, note=f"{ratio.note} {note}".lstrip())


def _in_one_pair(name: str, run_a: Run, run_b: Run) -> Ratio:
    a, b = run_a.kernels[name], run_b.kernels[name]
    if not (len(a.durations) and len(b.durations)):
        return Ratio()
    before, after = _without_outliers(a, b)
    value = float(after.mean() / before.mean())
    if min(len(before), len(after)) < 2:
        return Ratio(value, note="One launch says nothing of the noise. Launch it 20 times or more.")
    within, drift = _margin_within(before, after), _drift(a, b)
    timed = _around(value, hypot(within, drift))
    crowding_a, crowding_b = run_a.crowding(name), run_b.crowding(name)
    if crowding_a == crowding_b == 1:
        return timed

    possible = Ratio(value, timed.low / crowding_b, timed.high * crowding_a, WIDENED)
    cpu_a, cpu_b = run_a.cpu_ns(name), run_b.cpu_ns(name)
    if not (cpu_a and cpu_b):
        return possible
    least, likely, most = cpu_b[0] / cpu_a[2], cpu_b[1] / cpu_a[1], cpu_b[2] / cpu_a[0]
    likely = min(max(value, least), most) if isnan(likely) else likely
    if not possible.low <= likely <= possible.high:
        return possible
    doubt = within * max(run_a.doubtful_share(name), run_b.doubtful_share(name))
    # The bounds are extremes already, and so take only half of the drift.
    near, beyond = _around(likely, hypot(doubt, drift)), exp(hypot(doubt, drift / 2))
    low, high = min(near.low, least / beyond), max(near.high, most * beyond)
    return Ratio(likely, max(low, possible.low), min(high, possible.high), WIDENED if likely == value else BY_CPU_TIME)


def _without_outliers(a: Launches, b: Launches) -> tuple[Floats, Floats]:
    """Outliers are lowered to the fence. One at the same place in both runs is the program's own, and stays."""
    own = np.zeros(1, bool)
    if len(a.durations) == len(b.durations):
        own = (a.durations > 2 * a.limits) & (b.durations > 2 * b.limits)
    before, after = (np.where(own, each.durations, np.minimum(each.durations, each.limits)) for each in (a, b))
    return before, after


def _margin_within(before: Floats, after: Floats) -> float:
    """Neighbouring launches share their luck, so the samples are a few long blocks of them.

    Each block is set against the one at its place in the other run, which cancels the program's own pattern.
    """
    count = min(_BLOCKS, len(before), len(after))
    a, b = (np.array([block.mean() for block in np.array_split(each, count)]) for each in (before, after))
    left_out = np.log((b.sum() - b) / (a.sum() - a))  # the jackknife
    return _student(count - 1) * float(left_out.std()) * sqrt(count - 1)


def _drift(a: Launches, b: Launches) -> float:
    return CPU_DRIFT if a.on_cpu or b.on_cpu else GPU_DRIFT


def _student(freedom: int) -> float:
    return _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.7 / freedom


def _around(value: float, margin: float, note: str = "") -> Ratio:
    return Ratio(value, value / exp(margin), value * exp(margin), note)
