"""Takes one held dispatch through its passes, its real launch and its capture."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rcpnb.agents.counters.capture_store import Obstacle, over_capture_limit
from rcpnb.agents.counters.dispatch_result import Result
from rcpnb.agents.counters.limits import Limits
from rcpnb.agents.counters.opencl.bindings import Binding, bind
from rcpnb.agents.counters.opencl.channel import Dispatch, Outcome, Settled
from rcpnb.agents.counters.opencl.hazards import Hazard, may_wait_for_host
from rcpnb.agents.counters.opencl.memory import Snapshot, save_for_replay
from rcpnb.agents.counters.opencl.program import Program
from rcpnb.agents.counters.registry import Step
from rcpnb.agents.counters.source import CaptureSource, Launch, LiveSource, Readings, Run, SourceError
from rcpnb.core.capture import Capture

_LONGEST_KERNEL_S = 600.0
# One that shares memory with the host may be waiting for the thread that we hold.
_LONGEST_UNKNOWN_KERNEL_S = 30.0
_SVM_ATOMICS = 1 << 11
_UNSETTLED = {
    Settled.OTHERS_BUSY: "another queue or thread had unfinished commands",
    Settled.USER_EVENT: "it waits on a user event that is still pending",
    Settled.STILL_BUSY: "the commands before it did not finish in time, and may wait on a user event",
    Settled.FAILED: "an event that it waits on has failed",
}


class Measurement:
    def __init__(self, dispatch: Dispatch, program: Program, limits: Limits, folder: Path) -> None:
        self._dispatch, self._program, self._limits, self._folder = dispatch, program, limits, folder
        self._settled = Settled.IDLE
        self._bindings: list[Binding] | None = None
        self._snapshot: Snapshot | None = None
        self._outcome: Outcome | None = None
        self.result = Result(dispatch.pid, dispatch.tid)
        self.capture: Capture | None = None
        #: Why there is no capture, as a clause.
        self.no_capture = ""

    def launch(self, steps: list[Step], *, may_replay: bool, is_cold: bool, capture_room: float | None) -> None:
        """Runs the passes on the program's device and the real launch, and takes the capture if any is needed."""
        if self._may_wait_for_host():
            self.no_capture = "it may wait for the host through SVM atomics"
        elif steps or capture_room is not None:
            self._settled = self._dispatch.settle()
            if self._settled > Settled.OTHERS_BUSY:
                self.no_capture = _UNSETTLED[self._settled]
        if self.no_capture:
            self.explain(steps, f"Not replayed or measured: {self.no_capture}.")
            self._let_go()
            return
        if any(isinstance(step.source, CaptureSource) for step in steps):
            self._copy_inputs(math.inf)
        elif capture_room is not None:
            self._copy_inputs(capture_room)
        live = [step for step in steps if isinstance(step.source, LiveSource)]
        warm_up = is_cold and any(isinstance(x.source, LiveSource) and x.source.needs_warm_up for x in live)
        left, why = self._replay(live, warm_up) if may_replay and (len(live) > 1 or warm_up) else (live, "")
        if left:
            self._pass(left[0], self._run_for_real)
        else:
            self._let_go()
        if why:
            self.explain(left[1:], f"Not replayed: {why}.")
        if left and self._settled == Settled.OTHERS_BUSY:
            self.explain(left[:1], f"Not replayed, and may include other work: {_UNSETTLED[self._settled]}.")
        elif left and warm_up and not self.result.replays:
            lead = f"Not replayed: {why}. " if why else ""
            self.explain(left[:1], f"{lead}This first launch may include the driver's time to compile the kernel.")
        self._copy_outputs()

    def measure_capture(self, step: Step) -> None:
        if not isinstance(step.source, CaptureSource):
            return
        if self.capture is None:
            self.explain([step], f"Not replayed: {self.no_capture}.")
            return
        with self._calling(step):
            self._take(step, step.source.measure(self.capture, step.own_names()))

    def explain(self, steps: list[Step], reason: str) -> None:
        for column in (column for step in steps for column in step.names):
            self.result.reasons.setdefault(column, reason)

    def close(self) -> None:
        if self._snapshot:
            self._snapshot.remove()

    def _may_wait_for_host(self) -> bool:
        """If so, holding the launching thread until the kernel ends could hang the program."""
        flags = [setting.svm_flags for setting in self._dispatch.settings.values() if setting.svm_size]
        # The flags of memory allocated before profiling are unknown, and given as 0.
        return any(each & _SVM_ATOMICS for each in flags) or (
            0 in flags and may_wait_for_host(self._program.whole_source)
        )

    def _bind(self, *, tolerated: tuple[Hazard, ...] = ()) -> list[Binding]:
        dispatch = self._dispatch
        if self._settled != Settled.IDLE:
            raise Obstacle(_UNSETTLED[self._settled])
        if dispatch.reaches_svm_indirectly:
            raise Obstacle("it reaches shared virtual memory indirectly")
        own_svm = {setting.svm_start for setting in dispatch.settings.values() if setting.svm_size}
        found = self._program.hazards(dispatch, has_other_svm=dispatch.svm_allocations > len(own_svm))
        if hazard := next((each for each in Hazard if each in found and each not in tolerated), None):
            raise Obstacle(hazard.value)
        if self._bindings is None:
            self._bindings = bind(dispatch, self._program)
        return self._bindings

    def _replay(self, steps: list[Step], warm_up: bool) -> tuple[list[Step], str]:
        """Gives the steps that are left for the real launch, and why replay could not take them."""
        try:
            save_for_replay(
                self._dispatch, self._bind(), self._limits.replay_bytes, on_host=self._program.device.is_cpu
            )
        except Obstacle as obstacle:
            return steps, str(obstacle)
        if warm_up:
            self._run_again()
        for step in steps if len(steps) > 1 else []:
            self._dispatch.restore()
            self._pass(step, self._run_again)
        self._dispatch.restore(and_forget=True)
        return [] if len(steps) > 1 else steps, ""

    def _pass(self, step: Step, run: Callable[[], Outcome]) -> None:
        """Calls ``run`` exactly once, whatever the source does."""
        source, dispatch, started = step.source, self._dispatch, False
        assert isinstance(source, LiveSource)
        with self._calling(step):
            source.start(step.own_names(), Launch(dispatch.name, dispatch.pid, dispatch.tid, dispatch.peek))
            started = True
        outcome = Outcome(-1)
        try:
            outcome = run()
        finally:
            readings = None
            if started:
                with self._calling(step, announce=False):
                    readings = source.stop(Run(outcome.start_ns, outcome.end_ns))
        if outcome.status:
            ending = "did not finish in time" if outcome.status > 0 else f"failed with status {outcome.status}"
            self.explain([step], f"Not measured: the kernel {ending}.")
        elif readings:
            self._take(step, readings)

    def _run_again(self) -> Outcome:
        self.result.replays += 1
        return self._dispatch.replay()

    def _let_go(self) -> None:
        self.result.call_start_ns, status = self._dispatch.launch()
        if status:
            self.result.warnings.append(
                f"The driver failed (status {status}) to put memory back after replaying {self._dispatch.name}, so the "
                "program's results may be wrong. Run it again with replay='none'."
            )

    def _run_for_real(self) -> Outcome:
        self._let_go()
        return self._wait()

    def _wait(self) -> Outcome:
        if self._outcome is None:
            settings = self._dispatch.settings
            is_plain = len(settings) == self._program.argument_count and not self._dispatch.svm_allocations
            self._outcome = self._dispatch.wait(_LONGEST_KERNEL_S if is_plain else _LONGEST_UNKNOWN_KERNEL_S)
        return self._outcome

    def _copy_inputs(self, room: float) -> None:
        try:
            # A copy may print all it likes: nobody sees it.
            snapshot = Snapshot(self._dispatch, self._bind(tolerated=(Hazard.PRINTF,)), self._folder)
            if snapshot.size > room:
                raise over_capture_limit(self._limits.capture_bytes)
            self._snapshot = snapshot
            snapshot.take("before")
        except Obstacle as obstacle:
            self.no_capture = str(obstacle)

    def _copy_outputs(self) -> None:
        if self._snapshot is None or self.no_capture:
            return
        try:
            if self._wait().status:
                raise Obstacle("the kernel failed or did not finish")
            self._snapshot.take("after")
            self.capture = self._snapshot.capture(self._program)
        except Obstacle as obstacle:
            self.no_capture = str(obstacle)

    def _take(self, step: Step, readings: Readings) -> None:
        self.result.passes += readings.passes if readings.values else 0
        for column, name in step.names.items():
            if name in readings.values:
                value = readings.values[name]
                self.result.values[column] = int(value) if hasattr(value, "__index__") else float(value)
            if name in readings.reasons or name not in readings.values:
                self.result.reasons[column] = readings.reasons.get(name, f"{step.source.name} gave no value.")

    @contextmanager
    def _calling(self, step: Step, *, announce: bool = True) -> Iterator[None]:
        """A source that fails costs its own values only."""
        if announce:
            self._dispatch.expect(step.source.patience_s)
        try:
            yield
        except SourceError as error:
            self.explain([step], str(error))
        except ConnectionError:
            raise
        except Exception as error:
            traceback.print_exc()
            self.explain([step], f"The source {step.source.name} failed: {error!r}. Please report this.")
