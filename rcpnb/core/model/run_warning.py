"""A warning about a profile. People read its text; code reads only its code and subject."""

from typing import Literal

import msgspec

#: Codes are stored in profiles, so add to them freely and never rename one.
Code = Literal[
    "other",  # from a file that stores only the text
    # How the run went
    "exception",
    "exit_status",
    "interrupted",
    "no_gpu_work",
    "recovered",
    "still_running",
    "sudden_exit",
    # What was not recorded
    "agent_not_loaded",
    "api_not_recorded",
    "call_limit",
    "children_missing",
    "clock_offset",
    "copies_missing",
    "kernels_missing",
    "lost_records",
    "pool_not_recorded",
    "python_hook",
    "ranks_missing",
    "recording_off",
    "samples_missing",
    "waits_missing",
    # Commands
    "bad_times",
    "failed_commands",
    "unfinished_commands",
    "unlisted_commands",
    # Counters and captures
    "counter_caveat",
    "counters_missing",
    "kernel_code_missing",
    "kernel_lines_missing",
    "kernels_serialized",
    "no_such_kernel",
    "not_captured",
    "passes_ambiguous",
    "passes_differ",
    # Files
    "columns_skipped",
    "damaged_file",
    "empty_file",
    "filtered",
    "function_lines",
    "side_file_skipped",
    "summary_file",
    "tables_skipped",
    "truncated_file",
]
#: With these, the gaps between commands are not the program's own.
FALSELY_IDLE: dict[Code, str] = {
    "kernels_missing": "the file lacks kernels that were launched",
    "kernels_serialized": "the profiler ran the kernels one at a time",
    "copies_missing": "the file lacks the copies",
}


class RunWarning(msgspec.Struct, frozen=True, omit_defaults=True):
    #: A ``Code``, or one that a later version stored.
    code: str
    text: str
    #: What it is about: the name of a kernel, a counter, a file or an API. Empty for the whole run.
    subject: str = ""
    #: The ranks that the text names.
    ranks: tuple[int, ...] = ()

    def prefixed(self, label: str) -> "RunWarning":
        return msgspec.structs.replace(self, text=f"{label}: {self.text}")
