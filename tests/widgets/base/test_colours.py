"""Distances are in OKLab, times 100. About 2 is the least difference that people see."""

import re
from collections import defaultdict

import numpy as np
import pytest
from support.traces import launches

import rcpnb
from rcpnb.widgets.base import html, theme
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.report.view import ReportView
from rcpnb.widgets.timeline.tracks import Tracks

_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
#: On linear RGB. The last two are the model of Machado, Oliveira and Fernandes.
VISION = {
    "normal": np.eye(3),
    "deuteranopia": np.array([[0.367, 0.861, -0.228], [0.28, 0.673, 0.047], [-0.012, 0.043, 0.969]]),
    "protanopia": np.array([[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]),
}
NAMES = [f"kernel{number}" for number in range(40)]


def linear(colours):
    values = np.array([[*bytes.fromhex(colour[1:])] for colour in colours]) / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def distances(colours, vision="normal"):
    """Of each pair. A colour is infinitely far from itself."""
    points = 100 * np.cbrt((linear(colours) @ VISION[vision].T).clip(0, 1) @ _CONES.T) @ _OKLAB.T
    return np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(len(points), np.inf))


@pytest.fixture(scope="module")
def trace():
    return launches(300, NAMES)


@pytest.mark.parametrize(
    ("count", "vision", "least"),
    [(10, "normal", 17), (10, "deuteranopia", 9), (10, "protanopia", 9), (24, "normal", 10)],
)
def test_the_most_expensive_kernels_look_different(trace, count, vision, least):
    colours = Tracks(trace).labels.kernel_colours

    assert distances([colours[name] for name in rcpnb.Profile(trace).summary().index[:count]], vision).min() > least


def test_they_look_unlike_the_rest_of_a_queue_and_labels_on_them_are_legible():
    own = [*theme.PALETTE, *theme.SPARE]
    others = [*theme.MUTED, *theme.TIMELINE_SHADES["transfers"], *theme.TIMELINE_SHADES["commands"]]
    label, *bars = linear(["#16191d", *own]) @ [0.2126, 0.7152, 0.0722] + 0.05

    assert distances(own + others)[: len(own)].min() > 7
    assert min(bars) / label > 4.5


def test_a_kernel_has_one_colour_in_all_tables_and_on_the_timeline(trace):
    seen, page = defaultdict(list), ReportView(trace).render(Form.PAGE)
    for kernel, colour in re.findall(r'data-to-kernel="(\d+)"><i class="rcpnb-swatch" style="background:(#\w+)', page):
        seen[int(kernel)].append(colour)

    for name, colour in Tracks(trace).labels.kernel_colours.items():
        assert len(seen[html.kernel_id(name)]) > 1
        assert {*seen[html.kernel_id(name)]} == {colour}


def test_another_run_leaves_most_colours_as_they_were():
    before = theme.name_colours(names := NAMES[:12])
    swapped = [[*names[:at], names[at + 1], names[at], *names[at + 2 :]] for at in range(11)]
    added = [[*names[: at % 12], f"added{at}", *names[at % 12 :]] for at in range(120)]

    for runs, most in ((swapped, 1), (added, 3)):
        assert np.mean([len(before.items() - theme.name_colours(run).items()) for run in runs]) < most
    assert theme.name_colours(NAMES).items() > before.items(), "cheaper kernels change nothing"
