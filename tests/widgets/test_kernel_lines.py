"""The annotated source of a kernel, from a saved profile."""

import tarfile

import pandas as pd
import pytest
from playwright.sync_api import expect
from support.native import ROOT

import rcpnb
from rcpnb.api.profile import Profile
from rcpnb.core.model.kernel_lines import add_instructions
from rcpnb.core.model.trace import Trace
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.html import kernel_id

SOURCE = """__device__ float twice(const float *x) {
    return 2 * *x;
}
__global__ void scale(float *x) {
    float v = twice(x);  // </td><script>alert(1)</script>
    x[threadIdx.x] = v;
}"""
COLUMNS = ["address", "text", "line", "site_line", "samples", "stall_long_scoreboard", "stall_selected"]
ROWS = [
    (0x00, "S2R R0, SR_TID.X", None, None, 5, 0, 5),
    (0x10, "LDG.E R2, [R4]", 2, 5, 5, 0, 5),
    (0x20, "FADD R2, R2, R2", 2, 5, 70, 65, 5),
    (0x30, "@P0 STG.E [R4], R2", 6, None, 20, 0, 20),
]


def _add(trace, name, kernel, rows, sources):
    frame = pd.DataFrame(rows, columns=COLUMNS).assign(name=name, kernel=kernel, source="cupti", simulated=False)
    files = {f"{kind}file": frame[f"{kind}line"].notna().map({True: "scale.cu"}) for kind in ("", "site_")}
    add_instructions(trace, frame.assign(**files), sources)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    times = {"start_ns": [0, 100], "end_ns": [10, 1000], "duration_ns": [10, 900]}
    trace = Trace(kernels=pd.DataFrame({"name": ["library", "scale"], **times}))
    _add(
        trace,
        "library",
        0,
        [(16 * at, f"NOP {at}", None, None, 1 + 9000 * (at == 1000), 0, 1) for at in range(1600)],
        {},
    )
    _add(trace, "scale", 1, ROWS, {"scale.cu": SOURCE})
    Profile(trace).save(path := tmp_path_factory.mktemp("lines") / "lines.rcpnb")
    return rcpnb.load(path)


def test_the_terminal_report_has_the_top_lines(profile):
    verdict = "Line 2 takes 75% of the time of scale. It mostly waits for data from global memory."
    assert verdict in repr(profile)
    assert "75.0%  line 2   return 2 * *x;" in repr(profile)
    assert repr(profile.code_view("scale", charge_callers=True)).startswith("Line 5 takes 75%")


def test_the_static_copy_has_the_source_and_no_script(profile):
    shown = profile.code_view().render(Form.STATIC)
    assert "waits for data from global memory" in shown
    assert "(code with no line)" in shown
    assert "<script" not in shown


def test_a_long_kernel_with_no_lines_shows_its_costliest_instructions(profile):
    view = profile.code_view("library")
    assert "library has no line table" in view.text()
    assert "NOP 1000" in view.text()
    for shown in map(view.render, (Form.STATIC, Form.PAGE)):
        assert "</span> 1000" in shown
        assert "of 1,600 instructions" in shown


def test_the_report_opens_at_the_source_which_is_linked_to_the_machine_code(profile, page, tmp_path):
    profile.save(path := tmp_path / "report.html")
    page.goto(path.as_uri())
    source, machine = (page.locator(f".rcpnb-{kind}:visible .rcpnb-chosen") for kind in ("lines", "machine"))
    expect(source).to_contain_text("return 2 * *x;")
    expect(machine).to_contain_text(["LDG.E", "FADD"])
    expect(page.locator(".rcpnb-details:visible")).to_contain_text("87% It waits for data", use_inner_text=True)

    page.get_by_text("STG.E").click()
    expect(source).to_contain_text("x[threadIdx.x] = v;")
    page.keyboard.press("ArrowUp")
    expect(source).to_contain_text("return 2 * *x;")

    page.get_by_label("Charge inlined code").check()
    expect(source).to_contain_text("75.0%")
    expect(source).to_contain_text("</td><script>alert(1)</script>")
    expect(machine).to_contain_text(["LDG.E", "FADD"])


def test_a_finding_leads_to_its_line_of_the_kernel(page, tmp_path):
    with tarfile.open(ROOT / "tests/data/h100-kernel-faults.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    profile = Profile(rcpnb.load(tmp_path / "faults.rcpnb")._trace.replace(findings=pd.DataFrame()))
    profile.save(path := tmp_path / "report.html")
    page.goto(path.as_uri())
    page.get_by_role("tab", name="Findings").click()
    # This kernel is not among the longest, and the line after the barrier is its costliest.
    link = page.locator(f'[data-in-kernel="{kernel_id("waiting")}"]:visible')
    place = link.get_attribute("data-to-line")
    link.click()
    expect(page.locator(".rcpnb-lines:visible .rcpnb-chosen")).to_contain_text("// BarrierWait")

    profile.code_view("waiting").save(path := tmp_path / "waiting.html")
    page.goto(path.as_uri())
    expect(page.locator(".rcpnb-lines:visible .rcpnb-chosen")).to_contain_text("// BarrierWait")
    expect(page.get_by_text("Change line 125 first. Line 126 takes")).to_be_visible()

    findings = profile.findings_view()
    live = findings.widget
    findings._answer({"kind": "code", "id": kernel_id("waiting"), "place": place})
    kernel, panel = live.children[-1].children
    assert (kernel.value, panel.data["line"]["place"]) == ("waiting", place)
    findings.close()
