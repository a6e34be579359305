"""What the report says about a tuning run: the trials that its totals leave out, and the configurations."""

from collections import Counter

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.configurations import configurations, searches
from rcpnb.core.analysis.rules.engine.library_kernels import is_from_a_library
from rcpnb.core.model.trace import Trace
from rcpnb.core.util import units
from rcpnb.core.util.kernel_names import bare_name, unnumbered
from rcpnb.widgets.base import html
from rcpnb.widgets.summaries.view import configuration_table

_SHOWN = 8
#: With fewer, the program is hardly trying sizes.
_LEAST_SIZES = 3
_MOST_KERNELS = 500_000
#: Users do not choose the settings of the kernels that it generates.
_GENERATOR = "torch.compile"


def tuning_markup(trace: Trace, top_kernels: "pd.Series[str]") -> Markup:
    launches, spent_ns, tuned = Counter[str](), 0, set[str]()
    for chunk in trace.chunks("kernels", ["name", "tuner", "configuration", "duration_ns"]):
        if "tuner" in chunk:
            trials = chunk.dropna(subset="tuner")
            launches.update(trials["tuner"].tolist())
            spent_ns += int(trials["duration_ns"].sum())
            tuned.update(trials["name"][trials["configuration"].notna() & (trials["tuner"] != _GENERATOR)].unique())
    parts = []
    if launches:
        count = f"{launches.total():,} trial launch{'es' * (launches.total() > 1)}"
        said = f"{' and '.join(launches)} made {count} ({units.duration(spent_ns)} on the device)."
        parts.append(html.note(f"{said} Trials count as compiling, and are left out of other totals and of findings."))
    if trace.row_count("kernels") <= _MOST_KERNELS:
        rows = _longest_search(trace, tuned) if tuned else _sizes(trace, top_kernels)
        parts += [] if rows is None else [_search_markup(trace, rows)]
    return html.join(parts)


def _longest_search(trace: Trace, tuned: set[str]) -> pd.DataFrame:
    rows = configurations(trace, set(map(bare_name, tuned)).union(tuned).__contains__).reset_index()
    rows = rows.dropna(subset="tuner")
    return rows[(search := searches(rows)) == search.iloc[0]]


def _sizes(trace: Trace, top_kernels: "pd.Series[str]") -> pd.DataFrame | None:
    """Of the most expensive kernel, if the program chooses them."""
    top = next((unnumbered(name) for name in top_kernels.dropna()), None)
    if top is None or is_from_a_library(top):
        return None
    rows = configurations(trace, lambda name: unnumbered(name) == top).reset_index()
    return rows if len(rows) >= _LEAST_SIZES and rows["median_ns"].count() else None


def _search_markup(trace: Trace, rows: pd.DataFrame) -> Markup:
    first, count = rows.iloc[0], units.counted(len(rows), "configuration")
    kernel = bare_name(first["name"]) + ("" if pd.isna(first["problem"]) else f" ({first['problem']})")
    said = f"{kernel} ran in {count}" if pd.isna(first["tuner"]) else f"{first['tuner']} tried {count} of {kernel}"
    shared = ["tuner", "problem", "total_ns", *["name"] * (rows["name"].nunique() == 1)]
    sizes = ["global_size", "local_size"] * bool(pd.notna(first["tuner"]))
    rest = html.note('`p.summary("configurations")` has all rows and columns.')
    listed = configuration_table(trace, rows.drop(columns=shared + sizes).head(_SHOWN))
    return html.join([html.heading(said), listed, rest])
