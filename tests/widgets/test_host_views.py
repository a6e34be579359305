"""Host time in the views, and the links between them, in Chromium: on an offline page and in JupyterLab."""

import pytest
from playwright.sync_api import expect
from support.sampled import FILE, MS, sampled_trace
from support.timeline import Timeline
from support.traces import TAG

import rcpnb

SET_UP = "import rcpnb\nfrom support.sampled import sampled_trace\np = rcpnb.Profile(sampled_trace())\n"
OCCUPANCY = "from support.measured import measured_trace\nrcpnb.Profile(measured_trace()).occupancy_view()"
BUSY = "import os, time\nwhile not os.path.exists('go-on'): time.sleep(0.05)"


def open_tab(report, title):
    report.get_by_role("tab", name=title).first.click()


def use_the_timeline(report):
    timeline, details = Timeline(report), Timeline(report).part("details")
    expect(timeline.part("labels")).to_contain_text("Python Thread 7")
    expect(timeline.part("labels")).not_to_contain_text("Thread 8")
    assert {"step()  (Cell In[2], line 4)", "sort", "sleeping", "import big"} <= set(timeline.frame()["names"])

    timeline.click_at(40 * MS, row=0)
    expect(details).to_contain_text("Queue 0 was idle for 60.0 ms")
    for said in ("30.0 msnp.sort(x)  (prepare in work.py, line 2)", "20.0 mssleeping", "5.00 msgc generation 2", TAG):
        expect(details).to_contain_text(said)

    timeline.part("search").fill("gemm<4, launch_clamp")
    timeline.wait_until("view.frame.matches == 1")
    timeline.part("search").press("Enter")
    expect(details).to_contain_text(f"2. step{FILE}, line 64")
    expect(timeline.part("search")).to_have_value("gemm<4, launch_clamp")
    details.get_by_text(f"{FILE}, line 64").first.click()
    expect(report.locator(".rcpnb-source [aria-selected]")).to_contain_text("gemm(queue)")


def follow_links(report):
    timeline, source = Timeline(report), report.locator(".rcpnb-source")
    report.locator(".rcpnb-host").first.get_by_text("Cell In[2], line 3").click()
    expect(source.locator("[aria-selected]")).to_contain_text("sleep(0.02)")
    source.get_by_text("→ prepare: host 30.0 ms").click()
    expect(source.locator("[aria-selected]")).to_contain_text("np.sort(x)")
    source.get_by_text("Show less").click()
    expect(source.locator("[data-line='30']")).to_be_hidden()
    source.get_by_text("Show all 65 lines").click()
    expect(source.locator("[data-line='30']")).to_be_visible()

    source.locator("[data-line='3']").first.locator("td").first.click()
    expect(timeline.part("search")).to_have_value("")
    expect(timeline.part("details")).to_contain_text("Cell In[2], line 3")
    timeline.wait_until(f"view.selection.reveal.start == {30 * MS} && view.selection.reveal.end == {50 * MS}")

    timeline.part("search").fill("sleep")
    size = report.page.viewport_size
    report.page.set_viewport_size(size | {"height": 350})
    (kernel := report.locator("td[data-to-kernel]").first).evaluate("(cell) => cell.scrollIntoView(false)")
    expect(timeline.part("plotArea")).not_to_be_in_viewport()
    kernel.dispatch_event("click")
    expect(timeline.part("details")).to_contain_text("gemm<4")
    expect(timeline.part("plotArea")).to_be_in_viewport()
    report.page.set_viewport_size(size)
    timeline.wait_until("view.search == '' && view.frame.bars.colour[view.frame.bars.event.indexOf(0)]")


def use_the_flame_graph(report):
    open_tab(report, "Flame graph")
    flame = report.locator("[data-rcpnb=flame]")
    boxes = flame.locator(".rcpnb-flame-box")
    flame.get_by_role("searchbox").fill("work.py")
    expect(flame.get_by_role("status")).to_contain_text("60.0 ms, 60.0% of host and call time")
    flame.get_by_role("button", name="step", exact=True).click()
    expect(boxes).to_have_text(
        ["Host and call time", "step()", "step", "clFinish", "call", "enqueue", "clEnqueueNDRangeKernel"]
    )
    flame.get_by_role("button", name="Device time").click()
    flame.get_by_label("Fold libraries").check()
    expect(boxes).to_have_text(["Device time", "step()", "step", "enqueue", "gemm<4, launch_clamp>(float*)"])
    boxes.last.click()
    flame.get_by_text("Show on the timeline").click()
    expect(Timeline(report).part("details")).to_be_visible()


def use(report):
    use_the_timeline(report)
    follow_links(report)
    use_the_flame_graph(report)
    assert report.locator("img:visible").count() == 0


def test_on_a_page(page, tmp_path):
    rcpnb.Profile(sampled_trace()).save(path := tmp_path / "report.html")
    page.goto(path.as_uri())
    use(page.locator("main"))
    expect(page.locator(".rcpnb-details")).to_contain_text("Largest totalsgemm<4, launch_clamp>(float*)")

    open_tab(page, "Source")
    heading, figure = (page.locator(f".rcpnb-source {cell}").first for cell in ("th", "td[title=Host]"))
    assert [each.evaluate("(cell) => getComputedStyle(cell).textAlign") for each in (heading, figure)] == ["right"] * 2
    page.set_viewport_size({"width": 400, "height": 900})
    assert page.locator(".rcpnb-source").evaluate("(code) => code.scrollWidth <= code.clientWidth")


def test_in_a_notebook(lab, page):
    notebook = lab.open(page, SET_UP + "p", "p.flame_view()", OCCUPANCY, BUSY)
    report = notebook.run(0)
    use(report)

    alone = notebook.run(1)
    alone.get_by_role("button", name="prepare", exact=True).click()
    alone.get_by_text(f"{FILE}, line 2").click()
    expect(alone.locator(".rcpnb-source [aria-selected]")).to_contain_text("np.sort(x)")

    kernel = (alone := notebook.run(2)).locator("td[data-to-kernel]").first
    expect(kernel).to_be_visible()
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 3")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    expect(page.locator(".jp-InputPrompt").nth(3)).to_contain_text("*")
    kernel.click()
    expect(alone).to_contain_text("Waiting for the running cell")
    (lab.folder / "go-on").touch()
    expect(alone).to_contain_text("This profile has no start times")  # says the timeline that opened below
    expect(alone).not_to_contain_text("Waiting for the running cell")

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    open_tab(report, "Findings")
    said = "(tab) => getComputedStyle(tab, '::before').content.includes('kernel is gone')"
    page.wait_for_function(said, arg=report.locator(".widget-tab-contents > :visible").element_handle())


def test_a_flame_graph_as_text_and_with_a_wrong_time():
    profile = rcpnb.Profile(sampled_trace())

    assert profile.flame_view("device").text().splitlines()[-1].split(None, 3)[::3] == [
        "20.0",
        "gemm<4, launch_clamp>(float*)",
    ]
    with pytest.raises(rcpnb.RcpnbError, match='"host" or "device"'):
        profile.flame_view("cpu")
