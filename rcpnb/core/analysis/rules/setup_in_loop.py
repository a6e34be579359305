"""Setup work that is repeated in a loop: compiling, creating kernel objects and allocating."""

from typing import Any

import numpy as np

from rcpnb.core.analysis.dependencies.change import Change
from rcpnb.core.analysis.rules.engine.advice import Advice, Fix
from rcpnb.core.analysis.rules.engine.device_activity import Steps, Times
from rcpnb.core.analysis.rules.engine.evidence import is_labelled
from rcpnb.core.analysis.rules.engine.library_kernels import is_from_a_library, name_in_advice
from rcpnb.core.analysis.rules.engine.loops import Judge, Loop, count_loops, in_each_process
from rcpnb.core.analysis.rules.engine.rule import rule
from rcpnb.core.apis import APIS
from rcpnb.core.apis.call_kinds import Kind, has_tag
from rcpnb.core.model import tables
from rcpnb.core.util.groupby import Rows
from rcpnb.core.util.intervals import Intervals
from rcpnb.core.util.kernel_names import unnumbered

_LEAST_BUILDS, _LEAST_ROUNDS = 3, 8
_REUSE_PINNED_MEMORY = Fix(
    "Pin one host buffer before the loop, and reuse it.",
    cupy="Make one array with `cupyx.empty_pinned` before the loop, and reuse it.",
    pytorch="Make one tensor with `pin_memory=True` before the loop, and reuse it.",
)


@rule(
    "RebuildInLoop",
    fix=Fix(
        "Build or load it once, before the loop, and pass what varies as an argument.",
        pyopencl="Call `cl.Program(...).build()` or make the `ElementwiseKernel` once, before the loop, and pass "
        "what varies as an argument.",
        cupy="Make the `RawKernel` or `RawModule` once, before the loop, and pass what varies as an argument, "
        "not in its source.",
        pytorch="Compile once, before the loop. If shapes vary, pad them or use `torch.compile(dynamic=True)`.",
    ),
)
@in_each_process
def rebuilt_programs(steps: Steps) -> None:
    at = steps.of(Kind.COMPILE)
    at = at[~steps.calling(at, steps.evidence.tagged("kernel_object"))]
    if steps.too_few(at, _LEAST_BUILDS):
        return
    # A compiler that is not a part of the API runs unseen, just before the load.
    with_compiler = [api.name for api in APIS.values() if api.has_compiler]
    is_load = ~is_labelled(steps.evidence.calls["api"], with_compiler)[steps.rows[at]]
    starts = np.where(is_load & (at > 0), np.minimum(steps.end[at - 1], steps.start[at]), steps.start[at])
    lengths = steps.evidence.pointee(steps.rows[at], "lengths")
    _before_the_same_kernel(steps, at, (starts, steps.end[at]), _judge_builds, _LEAST_BUILDS, length=lengths)


def _judge_builds(loop: Loop) -> Advice | None:
    kernel, lengths = loop.keys[0], loop.values["length"].values
    is_unseen = not any(api.has_compiler and api.name == loop.caller.api for api in APIS.values())
    # A library builds one name again for each type of data, and a tuner for each variant that it times.
    # The texts of OpenCL programs are not kept, but their lengths are.
    may_differ = loop.count < _LEAST_ROUNDS and (is_unseen or len(lengths) > 1 or not lengths[0])
    if (may_differ and is_from_a_library(kernel)) or (is_unseen and loop.is_timed):
        return None
    problem = f"Rebuilt in a loop: the program of {name_in_advice(kernel)} is compiled again before each launch."
    return loop.advice(problem, estimated=is_unseen, needs_first=True)


@rule(
    "KernelObjectInLoop",
    fix=Fix(
        "Call `clCreateKernel` once, before the loop, and keep the kernel.",
        pyopencl="Each `program.name` creates a new one. Write `kernel = program.name` before the loop, and call "
        "`kernel`.",
    ),
)
@in_each_process
def remade_kernels(steps: Steps) -> None:
    at = steps.of(Kind.COMPILE)
    at = at[steps.calling(at, steps.evidence.tagged("kernel_object"))]
    if steps.too_few(at, _LEAST_ROUNDS):
        return
    _before_the_same_kernel(steps, at, (steps.start[at], _end_of_line(steps, at)), _judge_kernel_objects, _LEAST_ROUNDS)


def _judge_kernel_objects(loop: Loop) -> Advice:
    kernel = loop.keys[0]
    problem = f"Kernel object created in a loop: {name_in_advice(kernel)} is created again before each launch."
    return loop.advice(problem, estimated=True, needs_first=True)


def _before_the_same_kernel(
    steps: Steps, at: Rows, spans: Intervals, judge: Judge, repeats: int, **values: Any
) -> None:
    """A round is all of a line's steps before one launch. The loops' first key is the name of that kernel.

    The fix saves the host the ``spans``.
    """
    launch = steps.next(at, Kind.LAUNCH)
    firsts = np.flatnonzero(np.append(True, (np.diff(launch) != 0) | (np.diff(steps.place(at)) != 0)))
    is_known = steps.kernel(launch[firsts], "name") >= 0
    rounds = np.repeat(np.where(is_known, np.cumsum(is_known) - 1, -1), np.diff(firsts, append=len(at)))
    cost_ns, firsts = np.add.reduceat(steps.idle(*spans), firsts)[is_known], firsts[is_known]
    names, devices = (steps.kernel_label(launch[firsts], column) for column in ("name", "device"))
    # A constant in the source makes each build another kernel. A library's kernels of one name are unrelated.
    keys = [tables.names(names.codes, [_family(name) for name in names.categories]), devices]
    values = {name: each[firsts] for name, each in values.items()}

    def change() -> Change:
        return Change.host(*spans, 0).in_rounds(rounds)

    count_loops(steps, at[firsts], cost_ns, judge, repeats=repeats, change=change, keys=keys, **values)


def _family(kernel: str) -> str:
    return kernel if is_from_a_library(kernel) else unnumbered(kernel)


def _end_of_line(steps: Steps, at: Rows) -> Times:
    """The end of the queries that follow each step on its line, between which a binding does its own work."""
    evidence, rows = steps.evidence, steps.rows[at]
    queries = evidence.functions("clGet", "clRetainContext", "clReleaseContext", "clSetKernelArg")
    others = np.flatnonzero(np.append(~is_labelled(evidence.calls["name"], queries), True))
    last = others[np.searchsorted(others, rows, "right")] - 1
    while (strays := evidence.place_codes(last) != evidence.place_codes(rows)).any():
        last = last - strays
    return evidence.end_ns[last]


@rule(
    "AllocationInLoop",
    one_per_loop=True,
    fix=Fix(
        "Allocate once, before the loop, and reuse the memory.",
        cuda="Allocate once, before the loop, or take memory from a pool with `cudaMallocAsync`.",
        pyopencl="Create the buffer once, before the loop. For arrays, make one "
        "`pool = MemoryPool(ImmediateAllocator(queue))` from `pyopencl.tools`, and create them with `allocator=pool`. "
        "Results of arithmetic then use it too. A pool is safe only for arrays that stay on one in-order queue.",
        cupy="Leave CuPy's memory pool on, move `free_all_blocks()` out of the loop, or reuse an array with `out=`.",
        pytorch="Move `torch.cuda.empty_cache()` out of the loop, so that PyTorch can reuse its memory, and keep "
        "tensor shapes the same.",
    ),
)
@in_each_process
def repeated_allocations(steps: Steps) -> None:
    at, frees = steps.of(Kind.ALLOCATE), steps.of(Kind.FREE)
    at = at[~steps.calling(at, steps.evidence.tagged("pooled"))]
    if steps.too_few(at, _LEAST_ROUNDS):
        return
    # Which memory a call frees is not always known, so it is charged to the allocation before it.
    freeing = np.bincount(np.searchsorted(at, frees), steps.idle(steps.start[frees], steps.end[frees]), len(at) + 1)
    users, deferred_ns = _deferred(steps, at)
    cost_ns = steps.idle(steps.start[at], steps.end[at]) + freeing[1:] + deferred_ns
    functions = steps.evidence.names(steps.rows[at])

    def change() -> Change:
        freed = Change.removed(steps.calls(frees)).in_rounds(np.searchsorted(at, frees) - 1)
        used = Change.calls(steps.calls(users), 1 - deferred_ns / (steps.end - steps.start)[users].clip(1))
        return used + Change.removed(steps.calls(at)) + freed

    count_loops(
        steps, at, cost_ns, _judge_allocations, repeats=_LEAST_ROUNDS, change=change, keys=[functions], together=True
    )


def _deferred(steps: Steps, at: Rows) -> tuple[Rows, Times]:
    """OpenCL allocates in the call that first uses a buffer. On NVIDIA, that lasts up to twice as long as a free."""
    users, frees = steps.next(at, Kind.LAUNCH, Kind.COPY), steps.next(at, Kind.FREE)
    is_deferred = (users >= 0) & (frees >= 0) & steps.calling(at, steps.evidence.functions("clCreate"))
    durations = steps.end - steps.start
    return users, is_deferred * np.minimum(2 * durations[frees], 3 * durations[users] // 4)


def _judge_allocations(loop: Loop) -> Advice | None:
    # A pool that is filling frees nothing, and loading a model launches nothing.
    if 2 * loop.during.frees < loop.count or loop.rounds < _LEAST_ROUNDS:
        return None
    function = loop.keys[0]
    fix = _REUSE_PINNED_MEMORY if has_tag(function, "pinned") else None
    problem = f"Allocation in a loop: each iteration allocates memory with {function} and frees it again."
    return loop.advice(problem, estimated=False, fix=fix, needs_first=True)
