"""Warns of OpenCL work that a recording lacks. agents/native/opencl/missing_data.h records the causes."""

from collections.abc import Iterator, Sequence

from rcpnb.core.apis import OPENCL
from rcpnb.core.decoding.apis.base import ApiDecoder
from rcpnb.core.decoding.log_files import Process
from rcpnb.core.model.trace import Trace
from rcpnb.core.util.units import counted

_CERTAIN = {
    "unhooked driver": (
        "The OpenCL driver {} cannot be intercepted, because its table of functions cannot be changed. Its calls are "
        "missing. Use another driver for the device, or the vendor's profiler."
    ),
    "late driver": (
        "The OpenCL driver {} was loaded in a way that rcpnb could not intercept, so its calls are missing. Create "
        "its context before the profiled code, or launch the program under rcpnb."
    ),
    "no loader": (
        "The program calls the OpenCL driver {} directly. rcpnb cannot intercept those calls, so they and their "
        "kernels are missing. Link the program with the ICD loader (-lOpenCL)."
    ),
    "no twin": (
        "The commands of one queue have no times. Profiling is off for that queue, and the OpenCL driver {} refused "
        "to create a second queue. Keep the queue's context in a variable, or create the queue with profiling "
        "enabled."
    ),
    "events refused": (
        "The OpenCL driver stopped reporting on commands (error {}), as it does after a kernel faults. The last "
        "commands are 'unfinished' and have no times. To find the one that faults, call finish() after each."
    ),
    "looked up": (
        "The program looked up {}, which rcpnb cannot intercept. Commands queued that way ran in the right order, "
        "but are missing from the profile. To see them, use the matching function of core OpenCL."
    ),
}
_POSSIBLE = (
    "An OpenCL driver offers {}, which rcpnb cannot intercept. If the code queued commands that way, they ran in the "
    "right order but are missing from the profile. Launch the program under rcpnb to find out."
)


class OpenClDecoder(ApiDecoder):
    def had_device_fault(self) -> bool:
        return bool(_subjects(self.processes, "events refused"))

    def report_missing(self, trace: Trace, orphans: int) -> bool:
        certain = list(_certainly_missing(trace, self.processes))
        for message in certain:
            trace.warn("api_not_recorded", message, subject=OPENCL.name, incomplete=True)
        if functions := _subjects(self.processes, "unhooked function") - _subjects(self.processes, "looked up"):
            trace.warn("api_not_recorded", _POSSIBLE.format(", ".join(sorted(functions))), subject=OPENCL.name)
        return bool(certain)


def _certainly_missing(trace: Trace, processes: Sequence[Process]) -> Iterator[str]:
    subjects = {cause: _subjects(processes, cause) for cause in _CERTAIN}
    subjects["late driver"] -= subjects["unhooked driver"]
    for cause, names in subjects.items():
        if names:
            yield _CERTAIN[cause].format(", ".join(sorted(names)))
    if runs := _command_buffer_runs(trace):
        yield (
            f"The kernels and transfers of {counted(runs, 'run')} of a command buffer (clEnqueueCommandBufferKHR) are "
            "not listed, since OpenCL gives no times for them. To time them, queue them one by one."
        )


def _subjects(processes: Sequence[Process], cause: str) -> set[str]:
    entries = (entry for process in processes for entry in process.metadata_of("opencl gap").values())
    return {str(entry.get("subject")) for entry in entries if entry.get("cause") == cause}


def _command_buffer_runs(trace: Trace) -> int:
    return sum(
        int(((chunk["name"] == "clEnqueueCommandBufferKHR") & (chunk["status"] == "CL_SUCCESS")).sum())
        for chunk in trace.chunks("calls", ["name", "status"])
    )
