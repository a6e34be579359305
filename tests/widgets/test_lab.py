"""Live views, in JupyterLab in Chromium."""

import time

import nbformat
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from support.browser import new_page
from support.charts import expect_limiter_marks
from support.timeline import Timeline
from support.traces import AWKWARD, TAG, launches

from rcpnb.core.merging.ranks import merge_ranks
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.static_copy import static_copy
from rcpnb.widgets.ranks.view import RankView
from rcpnb.widgets.report.view import ReportView

SET_UP = """\
%load_ext rcpnb
import rcpnb
from support.traces import TAG, launches
p = rcpnb.Profile(launches(5000))
"""
ACROSS = {"source_position": {"x": 1, "y": 5}, "target_position": {"x": 1000, "y": 5}, "force": True}
#: Each view is made while its cell is outside the page, as JupyterLab does with those below the fold after a reload.
OUTSIDE_THE_PAGE = """async ([number, parts]) => {
    const panel = jupyterapp.shell.currentWidget, { node } = panel.content.widgets[number].outputArea;
    const place = node.parentNode, next = node.nextSibling;
    node.remove();
    panel.content.activeCellIndex = number;
    await jupyterapp.commands.execute("notebook:run-cell");
    const has = (part) => node.querySelector(part);
    while (!has(".rcpnb-live .rcpnb-error") && !parts.every(has)) await new Promise((go) => setTimeout(go, 100));
    place.insertBefore(node, next);
}"""


def test_views_work_in_a_page_that_has_lost_the_scripts(lab, page):
    """As in VS Code, after it connects to a running kernel."""
    lose = """\
from rcpnb.widgets.base.notebook_widget import _shared_runtime
_shared_runtime().comm.publish_msg("comm_close")
p"""
    notebook = lab.open(page, SET_UP, lose)
    notebook.run(0)

    report = notebook.run(1)

    report.locator("td[data-to-kernel]").first.click()
    expect(Timeline(report).part("details")).to_contain_text("events selected")


def test_views_that_are_made_outside_the_page_are_whole_when_they_come_in(lab, page):
    cell = """\
from support.measured import measured_trace
from rcpnb.widgets.base.notebook_widget import Panel
from rcpnb.widgets.kernel_code.listing import listing
many = rcpnb.Profile(launches(300, queues=60))
many.timeline().select(many.kernels.loc[50])
code = listing("int x;\\n" * 200, "source", range(200), marked=150)
display(rcpnb.Profile(measured_trace()).occupancy_view(), many.timeline(), Panel(code))"""
    notebook = lab.open(page, SET_UP, cell)
    notebook.run(0)

    page.evaluate(OUTSIDE_THE_PAGE, [1, [".bk-Figure", ".rcpnb-details-head", ".rcpnb-start"]])

    output = notebook.output(1)
    expect(output.locator(".rcpnb-live .rcpnb-error")).to_have_count(0)
    expect(output.locator(".bk-Figure")).to_have_count(3)
    expect_limiter_marks(output.locator(".bk-Figure"), 1)
    Timeline(output).wait_until("view.frame.bars.event.includes(50)")
    assert output.locator(".rcpnb-code").evaluate("(code) => code.scrollTop") > 1000


def test_the_timeline_is_tied_to_the_tables_after_a_slow_start_and_survives_a_reload(lab, page):
    notebook = lab.open(page, SET_UP + "view = p.timeline()\nview", "view.select(p.kernels.loc[[100, 101, 104]])")
    page.evaluate("() => { const real = AbortSignal.timeout; AbortSignal.timeout = () => real.call(AbortSignal, 0) }")
    timeline = Timeline(notebook.run(0))

    def selected():
        return notebook.evaluate("list(zip(view.selection['table'], view.selection.index))")

    timeline.point_at(25_000_000, row=0)
    expect(notebook.output(0).locator(".rcpnb-static")).to_be_hidden()
    page.mouse.wheel(0, -300)
    timeline.wait_until("view.frame.start > 10e6 && view.frame.end < 40e6")

    notebook.run(1)
    expect(timeline.part("details")).to_contain_text("3 events selected")
    bars = timeline.frame()["bars"]
    assert sorted(event for event, colour in zip(bars["event"], bars["colour"], strict=True) if colour) == [
        100,
        101,
        104,
    ]

    timeline.click_at(1_023_500, row=0)
    timeline.root.get_by_text("Go to clEnqueueNDRangeKernel").click()
    expect(timeline.part("details")).to_contain_text("CL_SUCCESS")
    assert selected() == [["calls", 102]]

    page.keyboard.down("Shift")
    timeline.drag(1_009_500, 1_022_500)
    page.keyboard.up("Shift")
    expect(timeline.part("details")).to_contain_text("Range of")
    assert selected() == [["kernels", 101], ["calls", 101], ["calls", 102]]

    start = timeline.frame()["start"]
    timeline.drag(1_030_000, 1_020_000)
    timeline.wait_until(f"Math.abs(view.start - {start + 10_000}) < 200")
    for key in "addd":  # in the notebook, these would add a cell and delete one
        page.keyboard.press(key)
    timeline.wait_until(f"view.start > {start + 20_000}")
    assert page.locator(".jp-Cell").count() == 2

    timeline.part("search").fill("RELU")
    timeline.part("only").check()
    timeline.wait_until("view.frame.names.join() == 'relu' && view.frame.matches == 1667")
    timeline.part("search").press("Enter")
    expect(timeline.part("details")).to_contain_text("Start13 µs")

    before = timeline.frame()["start"]
    serial = timeline.root.evaluate("(root) => root.view.selection.serial")
    while notebook.evaluate("view.widget.state.get('serial', -1)") != serial:  # it is kept half a second after a change
        page.wait_for_timeout(200)
    notebook.reload()
    assert timeline.frame()["start"] == before
    timeline.part("whole").click()
    timeline.wait_until("view.frame.end == 50e6")

    notebook.run(1)
    timeline.part("details").locator("[data-to-kernel]", has_text="softmax").click()
    expect(timeline.part("details")).to_contain_text("1,666 events selected")


def test_a_report_opens_its_tabs_and_leaves_a_picture_without_its_kernel(lab, page, browser):
    cell = "%%gpuprof p\nwith rcpnb.marker(TAG):\n    bench.run('add', 1).wait()"
    notebook = lab.open(page, SET_UP + "from support.opencl import new_bench\nbench = new_bench()", cell)
    notebook.run(0)
    output = notebook.run(1)
    timeline = Timeline(output)

    assert {"add", TAG} <= set(timeline.frame()["names"])
    expect(output.locator(".rcpnb-live").first).to_contain_text("Wall time")
    assert output.locator(".rcpnb-live").count() == 2
    timeline.part("ruler").drag_to(timeline.part("ruler"), **ACROSS)
    expect(timeline.part("details")).to_contain_text("events selected")
    assert "add" in notebook.evaluate("p.timeline().selection['name'].tolist()")
    notebook.evaluate("p.timeline().select(p.markers)")
    expect(timeline.part("details").locator("b")).to_have_text(TAG)
    for opened, tab in enumerate(output.locator(".lm-TabBar-tab").all()[1:], 1):
        tab.click()
        expect(output.locator(".widget-tab-contents > *").nth(opened).locator(".rcpnb-live").first).to_be_visible()
    expect(output.locator("[data-title=Markers] td").first).to_have_text(TAG)
    assert output.locator(".rcpnb-note.rcpnb-error:not([hidden])").all_text_contents() == []

    notebook.save()
    notebook.shut_down()
    assert page.problems == []
    page.close()

    exported = notebook.path.with_suffix(".html")
    exported.write_text(HTMLExporter().from_notebook_node(nbformat.read(notebook.path, 4))[0])
    for address, scripts in [(notebook.address, True), (exported.as_uri(), False)]:
        # Its console has JupyterLab's own complaint about the missing widget, or nbconvert's requests for scripts.
        reopened = new_page(browser, java_script_enabled=scripts)
        reopened.goto(address)
        static = reopened.locator(".rcpnb-static")
        expect(static.locator("img")).to_be_visible()
        expect(static).to_contain_text("This is a static copy")
        expect(static.locator("td").first).to_have_text("add")
        expect(reopened.get_by_text("Error displaying widget")).to_be_hidden()
        reopened.close()


def test_reruns_and_filters_leave_nothing_behind(lab, page):
    notebook = lab.open(page, SET_UP + "import ipywidgets", "p.timeline()")
    notebook.run(0)
    timeline, session = Timeline(notebook.output(1)), page.context.new_cdp_session(page)
    page.evaluate("window.made = { frame: [], element: [], canvas: [] }")
    widgets = set()

    for _ in range(4):
        notebook.run(1)
        for search, matches in [("gemm", 1667), ("softmax", 1666)]:
            timeline.part("search").fill(search)
            timeline.wait_until(f"view.frame.matches == {matches}")
            timeline.root.evaluate("(root) => { made.frame.push(new WeakRef(root.view.frame)) }")
        timeline.root.evaluate("(root) => { made.element.push(new WeakRef(root)) }")
        timeline.root.locator("canvas").first.evaluate("(canvas) => { made.canvas.push(new WeakRef(canvas)) }")
        widgets.add(notebook.evaluate("len(ipywidgets.widgets.widget._instances)"))

    def kept():
        session.send("HeapProfiler.collectGarbage")
        return page.evaluate("Object.values(made).map((refs) => refs.filter((each) => each.deref()).length)")

    # One of each is on show, and V8's hidden classes keep Bokeh's very first plot. Timers keep others for seconds.
    deadline = time.monotonic() + 60
    while max(seen := kept()) > 2:
        assert time.monotonic() < deadline, seen
        page.wait_for_timeout(500)
    assert len(widgets) == 1


def test_a_notebook_that_someone_else_ran_keeps_the_layout_of_its_reports(lab, page):
    copy = static_copy(ReportView(AWKWARD["long name"]()).render(Form.STATIC))
    ranks = [launches(count) for count in (10, 20)]
    for rank, trace in enumerate(ranks):
        trace.info.rank = rank
    copy += static_copy(RankView(merge_ranks(ranks)).render(Form.STATIC))
    output = nbformat.v4.new_output("display_data", {"text/html": copy})
    shown = lab.open(page, "p", outputs=[output]).output(0)

    expect(shown.locator(".rcpnb-bar i").first).to_be_visible()
    assert shown.locator("style").count() == 0  # or the notebook is trusted, and this shows nothing
    report, strip = shown.locator(".rcpnb-static").first, shown.locator(".rcpnb-rank").last
    assert len({figure.bounding_box()["y"] for figure in report.locator(".rcpnb-figure").all()}) == 1
    assert len({end.bounding_box()["y"] for end in strip.locator(".rcpnb-rank-end").all()}) == 1
    assert strip.locator(".rcpnb-rank-when").bounding_box()["width"] > 300
    expect(report.locator("td").last).to_be_in_viewport(ratio=1)
