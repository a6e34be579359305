"""Chrome's trace event format, as torch.profiler, opencl-intercept-layer and rcpnb itself write it."""

import re
from pathlib import Path

from rcpnb.core.file_io import text_file
from rcpnb.core.file_io.file_format import BAD_VALUE, Format, Head, bad_value
from rcpnb.core.formats.chrome import opencl_intercept, rcpnb_extension, torch_profiler
from rcpnb.core.formats.chrome.events import Events
from rcpnb.core.formats.chrome.scanner import OWN_KEY
from rcpnb.core.formats.chrome.writer import write
from rcpnb.core.model.trace import Trace
from rcpnb.core.storage.spool import Spool
from rcpnb.core.util.units import counted


def read(path: Path) -> Trace:
    stream = text_file.Stream(path)
    with Spool() as spool:
        events = Events(stream, spool)
        try:
            if OWN_KEY in events.about:
                trace = rcpnb_extension.to_trace(events)
            elif opencl_intercept.wrote(events):
                trace = opencl_intercept.to_trace(events)
            else:
                trace = torch_profiler.to_trace(events)
        except BAD_VALUE as error:
            raise bad_value(path, error) from error
    scanner = events.scanner
    if scanner.unreadable:
        trace.warn(
            "damaged_file",
            f"{counted(scanner.unreadable, 'event')} of {path.name} could not be read, the first on line "
            f"{scanner.first_unreadable_line:,}. Older versions of torch.profiler write a quote or a backslash in a "
            "name as invalid JSON. Upgrade it, or escape them in the file.",
            subject=path.name,
            incomplete=True,
        )
    if scanner.truncated or stream.truncated:
        text_file.warn_of_truncation(trace, path)
    return trace


def _is_json(head: Head) -> bool:
    return bool(re.match(r'\s*(\{\s*"|\[\s*+(\{|\]?\s*$))', head.text))


def _diagnose(head: Head) -> str | None:
    if re.search(r'"traceEvents"\s*:|"ph"\s*:', head.text):
        return "has other text above its JSON. Remove all that comes before the first { or [."
    return None


FORMATS = [Format(title="a Chrome trace", sniff=_is_json, read=read, diagnose=_diagnose, suffix=".json", write=write)]
