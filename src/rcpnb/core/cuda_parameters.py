"""The names and types of a CUDA kernel's parameters, which no driver tells."""

import re
from dataclasses import replace

from rcpnb.core.capture import Capture
from rcpnb.core.kernel_names import bare_name


def with_declared_types(capture: Capture, source: str = "", kernel: str = "") -> Capture:
    """From the definition of ``kernel`` in ``source``, or else from a demangled name. Unchanged if neither tells."""
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", " ", source)
    if defined := re.search(rf"\b{re.escape(bare_name(kernel or capture.name))}\s*\(([^(){{}};]*)\)\s*\{{", code):
        pairs = [re.findall(r"(?s)^\s*(.*?)\s*(\w*)\s*$", each)[0] for each in defined[1].split(",")]
    else:
        listed = re.search(r"\(([^()]*)\)$", capture.name)
        pairs = [(each.strip(), "") for each in listed[1].split(",")] if listed else []
    if len(pairs) != len(capture.arguments):
        return capture
    return replace(
        capture,
        arguments=tuple(
            replace(argument, type_name=type_name, name=name or argument.name)
            for argument, (type_name, name) in zip(capture.arguments, pairs, strict=True)
        ),
    )
