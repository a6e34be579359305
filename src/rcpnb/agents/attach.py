"""Records this process."""

import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from rcpnb.agents.counters.collection import Collection
from rcpnb.agents.counters.opencl.earlier_svm import note_earlier_svm
from rcpnb.agents.driver_threads import note_driver_threads, scheduler_times
from rcpnb.agents.library import FOLDER_VARIABLE, library
from rcpnb.agents.options import Options
from rcpnb.agents.workspace import Workspace
from rcpnb.core.errors import RecordingError
from rcpnb.core.storage.spans import last_time_ns
from rcpnb.core.trace import Trace

_WAIT_AFTER_INTERRUPT_S = 0.5
_starting = threading.Lock()


class Attachment:
    """Recording runs from construction until ``finish``."""

    def __init__(self, options: Options) -> None:
        options.check_in_process()
        self._options = options
        self._native = library()
        self._pid = os.getpid()
        #: One that cut the final wait short. Whoever called ``finish`` passes it on, once the profile is stored.
        self.held_interrupt: KeyboardInterrupt | None = None
        with _starting, ExitStack() as undo:
            if self._native.rcpnb_is_recording():
                raise RecordingError(_nested_use_message())
            self._workspace = Workspace(options, mode="attach")
            undo.callback(self._workspace.remove)
            self._collection = undo.enter_context(Collection(options, self._workspace.folder))
            if self._native.rcpnb_start(bytes(self._workspace.folder)):
                raise RecordingError(
                    f"The agent cannot map its files in {self._workspace.folder.parent}. "
                    "Point TMPDIR at a local disk; after upgrading rcpnb, restart Python."
                )
            undo.callback(self._native.rcpnb_stop)
            if options.needs_helper():
                note_earlier_svm(self._native)
            self._collection.wait_until_ready()
            undo.pop_all()
        self._scheduled = scheduler_times()
        self._workspace.start_clock()

    def finish(self, error: BaseException | None = None) -> Trace:
        """Detaches, and gives what was recorded. ``error`` is what ended the profiled code."""
        if os.getpid() != self._pid:
            return Trace()  # a forked child leaving the block; the recording is its parent's
        interrupted, left_ns = isinstance(error, KeyboardInterrupt), time.monotonic_ns()
        try:
            self._wait(min(self._options.wait_s, _WAIT_AFTER_INTERRUPT_S) if interrupted else self._options.wait_s)
        except KeyboardInterrupt as interrupt:
            self.held_interrupt = None if interrupted else interrupt
            interrupted = True
        finally:
            end_ns = time.monotonic_ns()
            self._native.rcpnb_stop()
        with self._collection:
            scheduled = scheduler_times()
            trace = self._workspace.read(end_ns)
            _leave_out_collecting(trace, left_ns)
            note_driver_threads(trace, self._scheduled, scheduled)
            self._collection.add_to(trace)
        self._workspace.remove()
        if interrupted:
            trace.warn("The run was interrupted; this is the profile up to then.", incomplete=True)
        elif error is not None:
            trace.warn(f"The profiled code raised {type(error).__name__}; this is the profile up to then.")
        return trace

    @property
    def folder(self) -> Path:
        return self._workspace.folder

    def discard(self) -> None:
        """Detaches, and keeps nothing."""
        self._native.rcpnb_stop()
        self._collection.close()
        self._workspace.remove()

    def _wait(self, seconds: float) -> None:
        started = time.monotonic()
        running = self._native.rcpnb_collect(True)
        while running and (waited := time.monotonic() - started) < seconds:
            time.sleep(min(0.0001 + waited / 100, 0.02))
            running = self._native.rcpnb_collect(False)
        if running:
            self._native.rcpnb_collect(True)


def _leave_out_collecting(trace: Trace, left_ns: int) -> None:
    """The run ends with the block or with its last command. Gathering the records afterwards is not the program's."""
    if trace.info["complete"]:
        last_ns = max(left_ns, last_time_ns(trace) or 0)
        trace.info["wall_ns"] = min(trace.info["wall_ns"], last_ns - trace.info["start_ns"])


def _nested_use_message() -> str:
    if FOLDER_VARIABLE in os.environ:
        return "This whole program is already being profiled. Run it without rcpnb's launcher, or use rcpnb.marker()."
    return "A profile is already being recorded, and profiles do not nest. Use rcpnb.marker() to name a part of it."
