"""Colours, the same in every view. All are visible on light and dark pages, and dark text is legible on them."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from functools import partial

from rcpnb.core.analysis.summary import summary
from rcpnb.core.model.trace import Trace

#: For the kernels that matter most. They are as far apart as such colours can be, also for colour-blind readers.
PALETTE = ("#0099bb", "#ee9900", "#00cc77", "#dd5588", "#8877ff", "#ccee44", "#55eeff", "#ee88ff", "#888800", "#ffccbb")
#: For the next kernels. They fill the largest gaps that ``PALETTE`` leaves.
SPARE = (
    *("#ee99aa", "#aa88aa", "#88bbff", "#bb66cc", "#ffbbff", "#33ffaa", "#aaddaa"),
    *("#bb7744", "#88aa88", "#ff6644", "#009966", "#aabb00", "#ffcc55", "#00cccc"),
)
DISTINCT_KERNELS = len(PALETTE) + len(SPARE)
MUTED = ("#b4b4ac", "#b0b4b4", "#bcb8b0")
COPYING, CALLING, IDLE = "#a585dc", "#98aabb", "#cc6677"
ACCENT, GOOD, BAD = "#3d85d6", "#1f9e7a", "#e0563f"
#: For text and lines in pictures, which cannot follow the page's theme.
NEUTRAL = "#7d8590"
TIMELINE_DIMMED, TIMELINE_FAILED = "#88888840", "#f0766a"
TIMELINE_PATH = "#e0218a"
TIMELINE_SHADES = {
    "transfers": ("#b9a3e3", "#cdb4ea", "#a99be0"),
    "commands": ("#bdbdbd",),
    "calls": ("#a9b8c6", "#bcc8d3", "#98aabb"),
    "markers": ("#dcc9a6", "#d0b98f", "#e6d8bd"),
    "host_events": ("#e6b866",),
    "user_code": ("#a8d5b5", "#bfe0c4", "#97c9ad"),
    "libraries": ("#d3dcc4", "#c5d1b8"),
    "waits": ("#e3b5bc",),
}


def kernel_colours(*traces: Trace) -> dict[str, str]:
    """By name. Every view of a trace takes these, so that they agree."""
    return name_colours(name for trace in traces for name in _names_by_time(trace))


def name_colours(most_expensive_first: Iterable[str]) -> dict[str, str]:
    """The first names share out ``PALETTE``, the next ones ``SPARE``, and the rest are grey.

    Each takes the free colour that its name prefers, so it mostly has the same one in another profile.
    """
    colours, free = dict[str, str](), [{*PALETTE}, {*SPARE}]
    for name in dict.fromkeys(most_expensive_first):
        if choices := next(filter(None, free), None):
            colours[name] = max(choices, key=partial(_preference, name))
            choices.remove(colours[name])
        else:
            colours[name] = shade_of(name, MUTED)
    return colours


def shade_of(name: str, shades: Sequence[str]) -> str:
    return shades[zlib.crc32(name.encode(errors="replace")) % len(shades)]


def _preference(name: str, colour: str) -> bytes:
    return hashlib.sha256((colour + name).encode(errors="replace")).digest()


def _names_by_time(trace: Trace) -> list[str]:
    """Last come those that only a tuner launched, which the summary leaves out."""
    every = () if trace.on_disk("kernels") else trace.kernels["name"].cat.categories
    return [*summary(trace, "kernels").index.dropna(), *every]
