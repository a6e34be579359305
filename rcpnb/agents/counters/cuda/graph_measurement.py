"""Measures the kernels of a CUDA graph. CUPTI cannot tell them apart in the graph, so a copy runs them one by one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from rcpnb.agents.counters.agent_messages import DescribeGraph, GetCubin, GraphDescription, GraphStep, SelectStep
from rcpnb.agents.counters.capture_store import ReplayError
from rcpnb.agents.counters.cuda.held_launch import OLD_DRIVER, CudaLaunch, is_collective
from rcpnb.agents.counters.cuda.replay_client import Replayer
from rcpnb.agents.counters.cuda.source import CudaSource
from rcpnb.agents.counters.dispatch_result import Result
from rcpnb.agents.counters.pass_plan import Plan
from rcpnb.agents.vendors.nvidia.half_precision import cubin_computes_in_half

_SETUP_S, _PASS_S = 120.0, 0.5


def measure_graph(
    launch: CudaLaunch, replayer: Replayer, plan: Plan, is_wanted: Callable[[str], bool], most: int | None
) -> list[Result]:
    """All of it happens before the program's own launch, which then runs as usual."""
    graph = launch.ask(DescribeGraph())
    chosen = {at: node for at, node in _nodes(graph).items() if is_wanted(graph.steps[at].name)}
    chosen = dict(list(chosen.items())[:most])
    _check(graph)
    if not chosen or not plan.steps or not isinstance(source := plan.steps[0].source, CudaSource):
        return []
    columns = {column: own for step in plan.steps for column, own in step.names.items()}
    schedule = source.schedule(names := list(dict.fromkeys(columns.values())))
    steps = graph.steps[: max(chosen) + 1]
    try:
        values = iter(replayer.copy_inputs(launch))
        modules = _modules(launch, replayer, steps)
        relocated = [
            asdict(step) | {"launch": asdict(step.launch) | {"values": [next(values) for _ in step.launch.values]}}
            for step in steps
        ]
        timeout_s = replayer.timeout_s(schedule) + _PASS_S * schedule.passes * len(chosen)
        launch.expect(_SETUP_S + timeout_s)
        measured = replayer.measure_graph(modules, relocated, list(chosen), schedule, timeout_s)
    finally:
        replayer.discard()

    def result(step: GraphStep, node: list[Any], data: bytes) -> Result:
        read = source.read(names, data, lambda: cubin_computes_in_half(modules[step.module][0], step.symbol))
        values = {column: read.values[own] for column, own in columns.items() if own in read.values}
        reasons = {column: read.reasons[own] for column, own in columns.items() if own in read.reasons}
        return Result(launch.pid, launch.tid, launch.call_start_ns, schedule.passes, 0, values, reasons, node=node)

    return [result(steps[at], node, data) for (at, node), data in zip(chosen.items(), measured, strict=True)]


def _nodes(graph: GraphDescription) -> dict[int, list[Any]]:
    """What finds each kernel's row in the trace. On branches, equal launches may run in any order, so nothing does."""
    seen, nodes = Counter[tuple[Any, ...]](), {}
    for at, step in enumerate(graph.steps):
        if step.symbol:
            grid, block = step.launch.grid, step.launch.block
            kind = step.name, *(groups * size for groups, size in zip(grid, block, strict=True)), *block
            nodes[at] = [*kind, seen[kind]]
            seen[kind] += 1
    return {at: node for at, node in nodes.items() if not graph.has_branches or seen[tuple(node[:-1])] == 1}


def _check(graph: GraphDescription) -> None:
    if not graph.is_known:
        raise ReplayError(OLD_DRIVER)
    if graph.has_other_nodes:
        raise ReplayError("it has nodes other than kernels, events, and plain copies and fills within the device")
    for step in (step for step in graph.steps if step.symbol):
        if is_collective(step.name):
            raise ReplayError("it exchanges data with other GPUs, and cannot run alone")
        if not step.module:
            raise ReplayError(
                f"CUPTI did not provide the machine code of {step.name}. "
                "Run the graph's code once without the graph, earlier in the same profile"
            )


def _modules(launch: CudaLaunch, replayer: Replayer, steps: list[GraphStep]) -> dict[int, tuple[bytes, Any]]:
    """The code and the variables of each."""
    modules = {}
    for module, at in {step.module: at for at, step in enumerate(steps) if step.symbol}.items():
        launch.ask(SelectStep(at))
        modules[module] = (code := launch.ask(GetCubin())), replayer.variables(launch, code)
    return modules
