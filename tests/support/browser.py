"""Chromium with no network, on offline pages and on a real JupyterLab that listens on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from support.native import ROOT

PATIENCE_MS = 60_000
#: anywidget throws this on a busy machine, and views recover from it.
_SLOW_START = "[anywidget] Failed to initialize model."


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        # No name resolves, so nothing but loopback and files can be reached.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[rules, "--no-proxy-server"])
        expect.set_options(timeout=PATIENCE_MS)
        yield browser
        browser.close()


def new_page(browser, **options):
    """``page.problems`` gathers console errors, exceptions and requests for anything outside."""
    page = browser.new_page(**{"viewport": {"width": 1200, "height": 1000}} | options)
    page.set_default_timeout(PATIENCE_MS)
    page.problems = []
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on(
        "console", lambda message: message.type == "error" and page.problems.append((message.text, message.location))
    )
    page.on("pageerror", lambda error: _SLOW_START in str(error) or page.problems.append(f"{error} {error.stack}"))
    page.on("request", lambda request: request.url.startswith(local) or page.problems.append(request.url))
    return page


class Lab:
    """A JupyterLab of its own, whose kernels can import ``support``."""

    def __init__(self, folder):
        self.folder, self.token, self._count = Path(folder), secrets.token_hex(16), 0
        homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        environment = os.environ | {name: str(self.folder / f".{name}") for name in homes}
        environment |= {"PYTHONPATH": str(ROOT / "tests"), "JUPYTER_TOKEN": self.token}
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LanguageServerManager.autodetect=False",
        ]
        self._setting("apputils-extension/notification", fetchNews="false")
        self._setting("notebook-extension/tracker", windowingMode="none")
        log = self.folder / ".log"
        with log.open("w") as output:
            command = [sys.executable, "-m", "jupyterlab", *options]
            self.server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        for _ in range(1400):
            time.sleep(0.2)
            if announced := list((self.folder / ".JUPYTER_RUNTIME_DIR").glob("jpserver-*-open.html")):
                self.url = json.loads(Path(str(announced[0]).replace("-open.html", ".json")).read_text())["url"]
                return
            if self.server.poll() is not None:
                break
        self.close()
        raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")

    def _setting(self, plugin, **values):
        path = self.folder / ".JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))

    def open(self, page, *cells, outputs=()):
        """A new notebook of these cells, none of them run yet. Each is saved with the ``outputs``."""
        self._count += 1
        path = self.folder / f"notebook-{self._count}.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        code = [nbformat.v4.new_code_cell(cell, outputs=list(outputs)) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=code, metadata=kernel), path)
        return Notebook(page, path, f"{self.url}lab/workspaces/{path.stem}/tree/{path.name}?token={self.token}")

    def close(self):
        self.server.terminate()
        try:
            self.server.wait(10)
        except subprocess.TimeoutExpired:  # its kernels notice that it is gone, and end
            self.server.kill()
            self.server.wait()


class Notebook:
    _PANEL = "window.jupyterapp.shell.currentWidget"

    def __init__(self, page, path, address):
        self.page, self.path, self.address = page, path, address
        page.goto(address)
        self._wait_for_kernel()
        page.evaluate("jupyterapp.shell.collapseLeft()")

    def _wait_for_kernel(self):
        kernel = f"window.jupyterapp && {self._PANEL}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"({kernel})?.connectionStatus == 'connected'")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, given]) => { await jupyterapp.commands.execute(name, given) }", [name, arguments]
        )

    def run(self, number):
        """Run a cell, and give the locator of its outputs."""
        self.page.evaluate(f"{self._PANEL}.content.activeCellIndex = {number}")
        self.command("notebook:run-cell")
        return self.output(number)

    def output(self, number):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(number).locator(".jp-OutputArea")

    def evaluate(self, expression):
        """The value, through JSON, of a Python expression in the notebook's kernel."""
        reply = self.page.evaluate(
            f"""async (value) => (await {self._PANEL}.sessionContext.session.kernel
                .requestExecute({{ code: "", silent: true, user_expressions: {{ value }} }}).done).content""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )["user_expressions"]["value"]
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def save(self):
        self.page.evaluate(f"{self._PANEL}.context.save()")

    def reload(self):
        self.save()
        self.page.reload()
        self._wait_for_kernel()

    def shut_down(self):
        self.page.evaluate(f"{self._PANEL}.sessionContext.shutdown()")


# Module scope, because Playwright keeps an event loop running that other tests' kernels would trip over.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """The test fails if the page logs an error or asks for anything outside."""
    opened = new_page(browser)
    yield opened
    problems = list(opened.problems)
    opened.close()
    assert problems == []


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    started = Lab(tmp_path_factory.mktemp("lab"))
    yield started
    started.close()
