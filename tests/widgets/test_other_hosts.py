"""What VS Code and marimo do differently. Neither is installed, so these pages have only the parts that matter."""

import sys
from types import SimpleNamespace

import pytest
from markupsafe import escape
from playwright.sync_api import expect
from support.traces import launches

import rcpnb
from rcpnb.widgets.base import assets
from rcpnb.widgets.base.form import Form
from rcpnb.widgets.base.static_copy import static_copy
from rcpnb.widgets.report.view import ReportView

DARK_VS_CODE = """<style>
:root { --vscode-editor-foreground: #ccc; --vscode-editor-background: #111; --jp-ui-font-color1: black; }
.cell-output-ipywidget-background { background: white !important; }
</style>"""
LIVE = '<div class="rcpnb rcpnb-live">live</div>'
BROKEN = '<div class="rcpnb"><div class="jupyter-widgets-error-widget">error</div></div>'


def cell(*outputs):
    return "<div>{}</div>".format("".join(f'<div class="output_container">{each}</div>' for each in outputs))


def widget(content):
    """As the Jupyter extension wraps it."""
    white = "cell-output-ipywidget-background"
    return f'<div class="output {white}"><div class="{white}">{content}</div></div>'


@pytest.fixture(scope="module")
def static():
    return static_copy(ReportView(launches(3)).render(Form.STATIC))


def test_vs_code_shows_one_report_in_the_colours_of_its_theme(page, static):
    cells = cell(widget(LIVE), static), cell("", static), cell(widget(f"<div>the user's label {LIVE}</div>"))
    page.set_content(f"{DARK_VS_CODE}<style>{assets.styles()}</style>{''.join(cells)}")

    assert [copy.is_visible() for copy in page.locator(".rcpnb-static").all()] == [False, True]
    for shown in page.locator(".rcpnb:visible").all():
        expect(shown).to_have_css("color", "rgb(204, 204, 204)")
    backgrounds = page.locator(".cell-output-ipywidget-background, .rcpnb-live").evaluate_all(
        "(all) => all.map((each) => getComputedStyle(each).backgroundColor)"
    )
    clear, white, dark = "rgba(0, 0, 0, 0)", "rgb(255, 255, 255)", "rgb(17, 17, 17)"
    assert backgrounds == [clear, clear, clear, white, white, dark]


def test_vs_code_without_the_widget_script_shows_the_static_copy_and_says_why(page, static):
    page.set_content(cell(widget(BROKEN), static) + cell("", static) + cell(widget(BROKEN)))

    assert [each.is_visible() for each in page.locator(".jupyter-widgets-error-widget").all()] == [False, True]
    said = page.locator(".rcpnb-static").evaluate_all(
        "(all) => all.map((e) => getComputedStyle(e, '::before').content)"
    )
    assert ["widgetScriptSources" in each for each in said] == [True, False]


def test_marimo_gets_a_page_that_follows_the_theme_around_it(page, monkeypatch):
    def iframe(html, height):
        return f'<iframe width="900" height="900" srcdoc="{escape(html)}"></iframe>'

    monkeypatch.setitem(sys.modules, "marimo", SimpleNamespace(iframe=iframe))
    page.set_content(rcpnb.Profile(launches(30))._display_()._display_())
    report = page.frame_locator("iframe").locator("main")

    report.locator("td[data-to-kernel]").first.click()
    expect(report).to_contain_text("10 events")
    expect(report).to_have_css("color", "rgb(0, 0, 0)")
    page.evaluate("document.body.style = 'color-scheme: dark; color: white'")
    expect(report).to_have_css("color", "rgb(255, 255, 255)")
