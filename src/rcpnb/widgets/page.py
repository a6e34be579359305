"""The report as one offline page."""

from pathlib import Path

from rcpnb.core.trace import Trace
from rcpnb.widgets.report import report_view
from rcpnb.widgets.shell import write_html


def write_page(trace: Trace, path: Path) -> None:
    write_html(path, path.stem, report_view(trace)._offline())
