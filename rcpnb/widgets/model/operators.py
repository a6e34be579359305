"""The operators by size, on the roofline and in a table."""

import pandas as pd
from markupsafe import Markup

from rcpnb.core.analysis.models.costs import Costs
from rcpnb.core.analysis.models.model import Model
from rcpnb.core.util import units
from rcpnb.widgets.base import html, theme
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.table import Format, table
from rcpnb.widgets.charts import draw
from rcpnb.widgets.roofline.chart import ROOF_TITLES, roof_rate, roofline_chart

_TITLES = {
    "name": "Operator",
    "count": "Calls",
    "flops_per_s": "Compute",
    "bytes_per_s": "Memory",
    "roof_pct": "Of roof",
    "dtype": "Type",
}
_FORMATS: dict[str, Format] = {
    "flops_per_s": lambda value: units.rate(value, "FLOP"),
    "bytes_per_s": lambda value: units.rate(value, "B"),
}
_COLUMNS = [
    "name",
    "inputs",
    "dtype",
    "count",
    "time_ns",
    "share_pct",
    "flops_per_s",
    "bytes_per_s",
    "bound",
    "roof_pct",
]
_NO_SHAPES = "The operators have no shapes, so flops are not known. For torch.profiler, use `record_shapes=True`."
_GIVE_PEAKS = 'Give them as in `p.model_view(peaks={"fp32_flops_per_s": 20e12, "memory_bytes_per_s": 1e12})`.'


def page(sizes: pd.DataFrame, costs: Costs, scope: str, form: Form) -> Markup:
    sizes = sizes[sizes["time_ns"] > 0]
    rows = sizes[_COLUMNS].dropna(axis="columns", how="all")
    missing = {"inputs": "", "dtype": ""}
    kernels = theme.kernel_colours(costs.trace) if form.interactive else {}

    def label(name: str) -> str:
        """An operator of torch.compile is named for its kernel."""
        if name in kernels:
            return Markup("<span{}>{}</span>").format(html.kernel_link(name), html.clipped(name, 200))
        return name.removeprefix("aten::")

    formats = _FORMATS | {"name": label}
    grid = table(
        rows, form, titles=_TITLES, formats=formats, missing=missing, limit=form.limit(8, 1000), text_limit=200
    )
    meaning = f"{'Device' if costs.on_device else 'Host'} time {scope}."
    if "bytes_per_s" in rows:
        meaning += " Rates come from the shapes, with each input read once and each output written once."
    return grid + html.note(meaning) + html.join(_rooflines(sizes, costs, form) if form.interactive else [])


def _rooflines(sizes: pd.DataFrame, costs: Costs, form: Form) -> list[Markup]:
    parts = []
    placed = sizes[sizes["flops_per_byte"].notna() & sizes["flops_per_s"].notna()]
    for device, own in placed.groupby("device", observed=True, dropna=False, sort=False):
        names = own["name"].astype(str).str.removeprefix("aten::")
        labels = names + " " + own["inputs"].fillna("")
        by_name = theme.name_colours(names)
        colours = dict(zip(labels, names.map(by_name), strict=True))
        points = own.assign(name=labels, duration_ns=own["time_ns"], headroom=100 / own["roof_pct"])
        if chart := roofline_chart(points, costs.peaks_of(device), colours, "Operator"):
            parts += [html.heading(f"Roofline of {'the host' if pd.isna(device) else str(device)}"), draw(form, chart)]
            parts.append(html.legend((colour, html.clipped(name, 60)) for name, colour in by_name.items()))
    return parts


def peak_note(sizes: pd.DataFrame, model: Model) -> Markup:
    """What the shares of the peak mean, or why they are missing."""
    costs, said = model.costs, []
    if len(sizes) and sizes["inputs"].isna().all() and sizes["flops"].isna().all():
        return html.note(_NO_SHAPES)
    counted = sizes[sizes["flops_per_s"].notna()]
    for device, own in counted.groupby("device", observed=True, dropna=False, sort=False):
        name = "the host" if pd.isna(device) else html.clipped(str(device), 100)
        if peaks := costs.peaks_of(device):
            roofs = [roof for roof in own["roof"].dropna().unique() if peaks.rate(roof) > 0]
            rates = [f"{ROOF_TITLES[roof]} {roof_rate(peaks, roof)}" for roof in [*roofs, "memory"]]
            said.append(f"Peaks of {name}: {', '.join(rates)}.")
        elif costs.on_device:
            said.append(f"The peaks of {name} are not known. {_GIVE_PEAKS}")
    if model.steady is not None and len(counted) and model.steps["flops"].iloc[model.steady].isna().all():
        said.append("A step's flops are not known, because some matrix kernels have no operator with shapes.")
    return html.note(" ".join(said)) if said else Markup()
