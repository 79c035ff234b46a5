import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from report.samples import ROOT, SOURCE

import launchfit
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.report.html import render_html


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """A report of each command, about one small program."""
    folder = tmp_path_factory.mktemp("real")
    (folder / "k.cu").write_text(SOURCE)
    subprocess.run([find_nvcc().path, "-fatbin", "-arch=sm_80", "k.cu"], cwd=folder, check=True)
    targets = ["sm_75", "sm_86", "sm_120"]
    return {
        "check": launchfit.check(folder / "k.cu", ["sm_90"], full=True),
        "inspect": launchfit.inspect(folder / "k.fatbin", targets=targets, blocks={"scale": 512}),
        "replay": launchfit.replay(ROOT / "tests/report/trace.json", targets=["sm_75", "sm_90"]),
    }


BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert path, "these tests need Chromium: sudo apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    page, complaints, requests = browser.new_page(viewport={"width": 1400, "height": 800}), [], set()
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))

    def load(report, address=""):
        (tmp_path / "page.html").write_text(render_html(report), "utf-8")
        page.goto((tmp_path / "page.html").as_uri() + address)
        page.wait_for_selector("#loading", state="detached")
        return page

    yield load
    page.close()
    assert not complaints and requests == {(tmp_path / "page.html").as_uri()}
