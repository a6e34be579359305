"""The helper's work through one recording: chooses what to do with each dispatch, and writes the results."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from rcpnb.agents.counters.agent_messages import Declined
from rcpnb.agents.counters.capture_store import CaptureStore, ReplayError
from rcpnb.agents.counters.counter_source import CaptureSource, Device, ProgramSource, SourceError
from rcpnb.agents.counters.cuda.capture_launch import CudaSnapshot
from rcpnb.agents.counters.cuda.graph_measurement import measure_graph
from rcpnb.agents.counters.cuda.held_launch import CudaLaunch, RefusedError
from rcpnb.agents.counters.cuda.line_measurement import CudaLineMeasurer
from rcpnb.agents.counters.cuda.measurement import CudaMeasurer, CudaResult
from rcpnb.agents.counters.default_roofline import DefaultRoofline
from rcpnb.agents.counters.dispatch_result import CODE_FOLDER, ONE_PASS_ONLY, RESULTS_FILE, RESULTS_SIZE_FILE, Result
from rcpnb.agents.counters.line_source import LineResult
from rcpnb.agents.counters.opencl.held_launch import Dispatch
from rcpnb.agents.counters.opencl.kernel_code import kernel_code
from rcpnb.agents.counters.opencl.measurement import Measurement
from rcpnb.agents.counters.opencl.program import Program, Programs, device_of
from rcpnb.agents.counters.pass_plan import Plan, Step
from rcpnb.agents.counters.source_registry import Registry
from rcpnb.agents.counters.time_and_memory_limits import Limits
from rcpnb.agents.options import Options
from rcpnb.core.util.kernel_names import matches, unnumbered

_SETUP_S = 120.0
#: A kernel is measured by line again in a launch of this many times the work-items, as after a small warm-up.
_MUCH_LARGER = 4


class Session:
    def __init__(self, options: Options, registry: Registry, folder: Path) -> None:
        self._options, self._registry, self._folder = options, registry, folder
        self._limits = Limits.from_environment()
        self._programs = Programs()
        self._devices: dict[tuple[int, int], Device] = {}
        self._plans: dict[Device, Plan] = {}
        self._measured = self._written = 0
        self._cuda = CudaMeasurer(self._limits, may_replay=options.replay == "kernel")
        self._cuda_lines = CudaLineMeasurer(self._limits, folder / CODE_FOLDER, takes_all=options.kernels is not None)
        self._cuda_counters_failed = False
        adds_roofline = options.counter_groups() == [[]] and options.replay == "kernel"
        self._roofline = DefaultRoofline(self._limits.roofline_s * adds_roofline)
        self._captures = CaptureStore(folder, self._limits.capture_bytes)
        self._captured: set[tuple[object, ...]] = set()
        self._warm: set[tuple[object, ...]] = set()
        self._with_code: set[tuple[str, int]] = set()
        self._cuda_kernels: dict[tuple[int, str], dict[int, int]] = {}
        self._size_by_line: dict[tuple[object, ...], int] = {}

    def serve(self, dispatch: Dispatch) -> None:
        options, name = self._options, dispatch.name
        shape = name, dispatch.code, dispatch.global_size, dispatch.local_size
        counting = self._is_counting() and _is_wanted(name, options.kernel_patterns())
        capturing = _is_wanted(name, options.capture_patterns()) and shape not in self._captured
        wants_code = (name, dispatch.code) not in self._with_code and _is_wanted(name, options.kernel_patterns())
        by_line = self._takes_lines(name, dispatch.code, math.prod(dispatch.global_size))
        if counting or capturing or by_line or (wants_code and options.kernel_code):
            started = time.monotonic_ns()
            dispatch.expect(_SETUP_S)
            program = self._programs.of(dispatch, self._device(dispatch))
            if wants_code and options.kernel_code:
                self._keep_code(dispatch, program)
            wanted = counting, capturing, by_line
            if any(wanted) and self._measure(dispatch, program, started, *wanted):
                self._measured += counting or by_line
                self._captured.add(shape)
        dispatch.done(self._declined(name))

    def warm_up(self, device: Device) -> None:
        """Loading a chip's metrics takes a while, and need not wait for its first launch."""
        self._registry.plan(device, self._options.counter_groups())

    def serve_cuda(self, launch: CudaLaunch) -> None:
        options = self._options
        counting = self._is_counting() and _is_wanted(launch.name, options.kernel_patterns())
        capturing = _is_wanted(launch.name, options.capture_patterns())
        result = CudaResult(launch.pid, launch.tid, launch.call_start_ns)
        if counting or capturing or self._wants_lines(launch.name):
            with suppress(RefusedError):
                self._measure_cuda(launch, result, counting, capturing)
        if options.kernel_code:
            self._write(warning="The code of CUDA kernels is not kept. kernel_code works only for OpenCL.")
        if result.is_permanent_failure:
            self._write(counter_warning="Reading counters failed, so later CUDA kernels were timed but not measured.")
            self._cuda_counters_failed = True
        launch.done(self._declined(launch.name, may_count=not self._cuda_counters_failed))

    def serve_graph(self, launch: CudaLaunch) -> None:
        options, started = self._options, time.monotonic_ns()
        if self._is_counting() and not self._cuda_counters_failed and options.replay == "kernel":
            launch.expect(_SETUP_S)
            plan = self._plan(device := launch.device()).for_launch(with_extras=False)
            left = None if options.max_kernels is None else options.max_kernels - self._measured
            is_wanted = partial(_is_wanted, patterns=options.kernel_patterns())
            try:
                for result in measure_graph(launch, self._cuda.replayer, plan, is_wanted, left):
                    self._measured += 1
                    self._report(result, started, list(self._plans).index(device), None)
            except (ReplayError, SourceError) as error:
                self._write(counter_warning=f"A CUDA graph was not measured: {str(error).removesuffix('.')}.")
        launch.done(Declined.NOTHING)

    def _measure_cuda(self, launch: CudaLaunch, result: CudaResult, counting: bool, capturing: bool) -> None:
        started, snapshot, plan, kept = time.monotonic_ns(), None, None, None
        launch.expect(_SETUP_S)
        # Handles differ between the processes of a job, but the order in which they appear does not.
        namesakes = self._cuda_kernels.setdefault((launch.pid, launch.name), {})
        number = namesakes.setdefault(launch.kernel, len(namesakes))
        if counting and self._roofline.has_time:
            with suppress(ReplayError):
                sizes = launch.description
                result.has_extras = self._roofline.takes((launch.name, number, sizes.grid, sizes.block))
        described, lines = None, LineResult(launch.tid, launch.call_start_ns)
        with suppress(ReplayError):  # a copy of the launch then fails for the same reason, and gives it
            described = launch.description if self._wants_lines(launch.name) else None
        by_line = self._takes_lines(
            launch.name, number, math.prod([*described.grid, *described.block]) if described else 1
        )
        with _storing_capture_obstacle(result):
            described = launch.description if capturing else None
            if described and (shape := (launch.name, number, described.grid, described.block)) not in self._captured:
                self._captured.add(shape)
                snapshot = CudaSnapshot(launch, described, self._captures.room, self._limits.settle_s)
        counting &= not self._cuda_counters_failed
        with self._cuda_lines.measuring(launch, lines) if by_line else nullcontext():
            if counting:
                device = launch.device()
                with self._roofline.timing(result.has_extras):
                    self._cuda.measure(
                        launch, result, lambda: self._plan(device).for_launch(result.has_extras), share=by_line
                    )
                plan = list(self._plans).index(device)
        self._measured += counting or by_line
        with _storing_capture_obstacle(result):
            kept = self._captures.keep(snapshot.capture()) if snapshot else None
        self._report(result, started, plan, kept)
        if by_line:
            self._write(lines=vars(lines))

    def _is_counting(self) -> bool:
        return bool(self._options.counter_groups()) and self._is_under_limit()

    def _is_under_limit(self) -> bool:
        return self._options.max_kernels is None or self._measured < self._options.max_kernels

    def _takes_lines(self, name: str, identity: object, work_items: int) -> bool:
        """Says yes once for each kernel, and again for a much larger launch."""
        measured = self._size_by_line.get((name, identity), 0)
        if not self._wants_lines(name) or work_items < _MUCH_LARGER * measured:
            return False
        self._size_by_line[name, identity] = work_items
        return True

    def _wants_lines(self, name: str) -> bool:
        return (
            self._options.kernel_lines and self._is_under_limit() and _is_wanted(name, self._options.kernel_patterns())
        )

    def _declined(self, name: str, *, may_count: bool = True) -> Declined:
        options, counting = self._options, may_count and self._is_counting()
        if not (counting or options.capture_patterns() or options.kernel_code or options.kernel_lines):
            return Declined.EVERYTHING
        if counting and _is_wanted(name, options.kernel_patterns()):
            return Declined.NOTHING
        by_shape = _is_wanted(name, options.capture_patterns()) or self._wants_lines(name)
        return Declined.THIS_SHAPE if by_shape else Declined.THIS_NAME

    def _device(self, dispatch: Dispatch) -> Device:
        key = dispatch.pid, dispatch.device
        if key not in self._devices:
            self._devices[key] = device_of(dispatch)
        return self._devices[key]

    def _plan(self, device: Device) -> Plan:
        if device not in self._plans:
            registry, groups = self._registry, self._options.counter_groups()
            plan = registry.plan_with_roofline(device) if self._roofline.has_time else registry.plan(device, groups)
            self._plans[device] = plan
            columns = [
                asdict(counter)
                | {"name": column, "source": source and source.name, "simulated": bool(source and source.simulated)}
                | {"runs_later": isinstance(source, ProgramSource), "is_extra": column in plan.extras}
                for column, (source, counter) in plan.columns.items()
            ]
            self._write(columns={"plan": len(self._plans) - 1, "counters": columns})
            if not columns:
                self._write(counter_warning=f"There are no default counters for {device.name}. See rcpnb.counters().")
        return self._plans[device]

    def _measure(
        self, dispatch: Dispatch, program: Program, started: int, counting: bool, capturing: bool, by_line: bool
    ) -> bool:
        """Says whether the driver accepted the launch."""
        measurement = Measurement(dispatch, program, self._limits, self._folder / "copy")
        whole = self._plan(program.device) if counting else Plan()
        shape = dispatch.name, dispatch.code, dispatch.global_size, dispatch.local_size
        measurement.result.has_extras = has_extras = bool(whole.extras) and self._roofline.takes(shape)
        steps = self._steps(whole.for_launch(has_extras), measurement)
        line_sources = self._registry.line_sources(program.device) if by_line else []
        # A driver may compile a kernel anew for other sizes.
        variant = dispatch.pid, program, dispatch.global_size, dispatch.local_size, bool(dispatch.global_offset)
        plan, kept = list(self._plans).index(program.device) if counting else None, None
        with closing(measurement), self._roofline.timing(has_extras):
            measurement.launch(
                steps,
                may_replay=self._options.replay == "kernel",
                is_cold=variant not in self._warm,
                capture_room=math.inf if line_sources else self._captures.room if capturing else None,
            )
            if not measurement.result.call_start_ns:
                return False
            self._warm.add(variant)
            if capturing:
                with _storing_capture_obstacle(measurement.result):
                    if measurement.capture is None:
                        raise ReplayError(measurement.no_capture)
                    kept = self._captures.keep(measurement.capture)
            for step in steps:
                if isinstance(step.source, CaptureSource):
                    self._report(measurement.result, started, plan, kept)  # the source may take this process down
                    measurement.measure_capture(step)
            if by_line:
                self._report(measurement.result, started, plan, kept)
                lines = LineResult(dispatch.tid, measurement.result.call_start_ns)
                if not line_sources:
                    lines.reasons.append(f"rcpnb has no way to do that on {program.device.name}.")
                for source in line_sources:
                    with lines.storing_failure():
                        lines.add(source.name, measurement.measure_lines(source), simulated=source.simulated)
                self._write(lines=vars(lines))
            self._report(measurement.result, started, plan, kept)
        return True

    def _steps(self, plan: Plan, measurement: Measurement) -> list[Step]:
        count = 1 if self._options.replay == "none" else len(plan.steps)
        measurement.explain(plan.steps[count:], ONE_PASS_ONLY)
        return list(plan.steps[:count])

    def _report(self, result: Result, started_ns: int, plan: int | None, capture: str | None) -> None:
        times = {"started_ns": started_ns, "spent_ns": time.monotonic_ns() - started_ns}
        self._write(dispatch=asdict(result) | times | {"plan": plan, "capture": capture})

    def _keep_code(self, dispatch: Dispatch, program: Program) -> None:
        self._with_code.add((dispatch.name, dispatch.code))
        forms = kernel_code(dispatch, program, self._options.kernel_code)
        self._write(code={"name": dispatch.name, "identity": f"{dispatch.code:016x}", "forms": forms})
        for kind in (kind for kind, text in forms.items() if not text):
            self._write(
                warning=f"The driver of {program.device.name} does not give the {kind} of some kernels as text. "
                "On PoCL, il needs the command llvm-dis, and isa needs objdump."
            )

    def _write(self, **entry: object) -> None:
        line = json.dumps(entry).encode() + b"\n"
        with (self._folder / RESULTS_FILE).open("ab") as file:
            if file.tell() == self._written:  # after a loss, entries would refer to ones that are gone
                file.write(line)
        self._written += len(line)
        with (self._folder / RESULTS_SIZE_FILE).open("a", encoding="ascii") as file:
            file.write(f"\n{self._written}\n")  # the first break ends a line that was cut short


def _is_wanted(name: str, patterns: Sequence[str]) -> bool:
    """Kernels of one name get their numbers after the run, so until then a number selects all of them."""
    return matches(name, list(map(unnumbered, patterns)))


@contextmanager
def _storing_capture_obstacle(result: Result) -> Iterator[None]:
    try:
        yield
    except ReplayError as obstacle:
        result.capture_obstacles.append(str(obstacle))
