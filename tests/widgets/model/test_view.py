import pytest
from playwright.sync_api import expect
from support.model_traces import model_trace
from support.traces import TAG, launches

import rcpnb
from rcpnb.cli.main import main
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.html import kernel_link


def test_the_model_is_a_tab_of_the_offline_report(page, tmp_path):
    model_trace(tmp_path, root=TAG.replace(".", "")).save(path := tmp_path / "report.html")
    page.goto(path.as_uri())
    page.get_by_role("tab", name="Model", exact=True).click()
    modules = page.locator(".rcpnb-module:visible")

    expect(page.get_by_text("A steady step takes 1.00 ms.")).to_be_visible()
    expect(modules).to_have_text([TAG.replace(".", ""), "Linear_0", "ReLU_0"])
    modules.first.click()
    expect(modules).to_have_count(1)
    page.get_by_label("Search the modules").fill("relu")
    expect(modules.last).to_have_text("ReLU_0")
    page.get_by_role("tab", name="Operators").click()
    expect(page.locator("tbody tr:visible", has_text="4096×4096, 4096×4096")).to_contain_text("69.5%")
    expect(page.locator(".rcpnb-chart canvas:visible").first).to_be_visible()


def test_an_operator_that_is_named_for_its_kernel_links_to_it(tmp_path):
    trace = model_trace(tmp_path)._trace
    trace.kernels["name"] = trace.kernels["name"].cat.rename_categories({trace.kernels["name"][0]: "aten::mm"})

    shown = rcpnb.Profile(trace).model_view().render(Form.LIVE)

    assert shown.count("data-to-kernel") == shown.count(kernel_link("aten::mm")) > 0


def test_the_text_has_the_phases_and_the_peak(tmp_path):
    text = model_trace(tmp_path).model_view().text()

    assert "Share of peak (MFU): 13.9%" in text
    assert "On the device, for 29% of the step\nForward 240 µs Communication 50.0 µs\n" in text
    assert "Tensor BF16 989 TFLOP/s" in text


def test_a_loop_without_a_model_has_only_steps():
    view = rcpnb.Profile(launches(30)).model_view()

    assert "Steps, found from repetition: 10" in view.text()
    assert view.modules.empty
    assert "no operators" in rcpnb.Profile(launches(2)).model_view().text()


@pytest.mark.parametrize(("by", "row"), [("operators", "aten::mm"), ("modules", "Net.ReLU_0"), ("steps", "steady")])
def test_the_command_line(tmp_path, capsys, by, row):
    model_trace(tmp_path)
    path = str(tmp_path / "model.json")

    for command in [["report", path], *[["compare", path, path]] * (by == "modules")]:
        assert main([*command, "--by", by]) == 0
        assert row in capsys.readouterr().out
