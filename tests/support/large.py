"""Lets small profiles take the ways of large ones."""

from contextlib import contextmanager

import pytest

from rcpnb.core.jobs import numbering
from rcpnb.core.records import logs, stretches
from rcpnb.core.storage import lazy, spans, writing
from rcpnb.widgets import large_report


@contextmanager
def all_large(stretch=100):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "LARGE_ROWS", 0)
        patch.setattr(writing, "_ROWS_PER_GROUP", max(1, stretch // 2))
        patch.setattr(numbering, "ROWS_SORTED_AT_ONCE", max(1, stretch))
        for module in (logs, stretches):
            patch.setattr(module, "RECORDS_PER_BLOCK", stretch // 2 + 1)
        for module in (stretches, spans, large_report):
            patch.setattr(module, "EVENTS_PER_STRETCH", stretch)
        yield


def tables_read(profile):
    """Those of the tables that grow with the run which are in memory."""
    return {"calls", "kernels", "transfers", "commands", "markers", "occupancy", "arguments"} & {*vars(profile._trace)}
