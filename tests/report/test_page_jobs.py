"""The jobs that people bring to the page, in a wide and in a narrow window."""

import json

import msgspec
import pytest
from evidence.binary.writers import distribution, fatbin, kernel, library, module
from report import samples
from report.samples import ROOT, table

import launchfit
from launchfit.report.html import render_html
from launchfit.results.dry_run import DryRun
from launchfit.results.report import Difference, Report

EVERY = "sm_80 sm_90 sm_120"
LONG = "_Z40a_kernel_whose_name_goes_on_for_some_wayPf"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    tiles = [
        module(name, kernel("_Z4tileILi1EEvv", 32), kernel("_Z4tileILi2EEvv", registers), toolkit=128)
        for name, registers in (("sm_80", 64), ("sm_90", 64), ("sm_120", 72))
    ]
    packages = {
        "framework": library(fatbin(*(each[16:] for each in tiles))),
        **{
            f"nvidia-part{at}": library(module(EVERY, kernel(LONG), kernel("_Z9gemm_sm90v"), toolkit=128))
            for at in range(13)
        },
    }
    for name, code in packages.items():
        requires = [other for other in packages if name == "framework" != other]
        for path, data in distribution(
            name, "1.0", {f"{name}/lib_with_a_very_long_label_{name}.so": code}, requires
        ).items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def report(environment):
    return launchfit.inspect(environment, targets="h100,rtx5090,gb10,mi300x", kernel="*")


@pytest.fixture(params=[600, 1280])
def opened(show, request):
    def load(report, address=""):
        page = show(report, address)
        page.set_viewport_size({"width": request.param, "height": 800})
        return page

    return load


def is_on_top(page, selector):
    """Says whether the middle of an element is in the window, with nothing over it."""
    script = """(node) => {
        const box = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
    }"""
    return page.eval_on_selector(selector, script)


@pytest.mark.parametrize(
    ("gpu", "answer"),
    [("sm_120", "it runs"), ("sm_121", "for aarch64"), ("gfx942", "install a ROCm build of framework")],
)
def test_the_answer_is_in_view_with_no_box_to_scroll(opened, report, gpu, answer):
    page = opened(report, f"#gpu={gpu}")
    assert answer in page.inner_text("#sentence") and is_on_top(page, "#sentence p")
    assert is_on_top(page, "#tables > table tr:last-child td.chosen")
    assert page.eval_on_selector("#answer", "(box) => box.scrollHeight <= box.clientHeight")
    if gpu == "sm_121":
        assert not page.locator("#tables td.chosen:is(.yes, .native, .jit)").count()


def test_a_name_can_be_read_beside_its_library_and_the_panel(opened, report):
    page = opened(report, "#q=goes_on")
    assert page.evaluate("document.querySelector('#rows .name b').offsetWidth") > 130
    page.click("#rows .row:last-child .name")
    assert is_on_top(page, "#rows .row:last-child .name") and is_on_top(page, "#detail h2")


def test_a_warning_is_marked_without_the_roomier_gpu_and_opens_its_instantiation(opened, environment):
    report = launchfit.inspect(environment, targets="rtx5090", kernel="*")
    [warning] = [finding for finding in report.findings if finding.severity == "warning"]
    page = opened(report, "#show=warning")
    assert len(table(page)) == page.locator("#rows .cell.warning").count() == 1
    page.click("#everything")
    page.click("#chip-warning")
    page.click("text=Show the kernel")
    assert page.inner_text("#detail h2") == warning.kernel and "tile<2>" in warning.kernel


def test_search_and_the_way_back(opened, report):
    page = opened(report)
    everything = page.inner_text("#count")
    for words, count in (("nvidia-part3 gemm", 1), ("framework", 2), ("sm90", 13), ("no such thing", 0)):
        page.fill("#search", words)
        assert page.inner_text("#count").startswith(f"{count} of "), words
    assert "No kernel matches" in page.inner_text("#nothing")
    page.click("#everything")
    assert page.inner_text("#count") == everything and page.is_hidden("#nothing")
    assert "search" in page.inner_text("#keys")


def test_a_dry_run_shows_its_figures_and_its_totals(opened):
    report = msgspec.json.decode((ROOT / "tests/report/dry_run.json").read_bytes(), type=DryRun)
    page = opened(report)
    assert table(page) and "?" not in [cell for row in table(page) for cell in row[1:]]
    totals = [int(page.inner_text(f"#chip-{name}").split()[0]) for name in ("safe", "fails", "unknown")]
    assert totals == [report.summary.safe, report.summary.fails, report.summary.unknown]


def test_a_long_name_is_clipped(opened):
    page = opened(samples.report_of("x" * 5000))
    assert len(page.inner_text("#detail .finding p >> nth=0")) < 400
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_differences_have_a_list(opened):
    row = Difference(target="sm_120", kind="guard", file="k.cu", line=3, text="it goes the other way")
    page = opened(Report(targets=("sm_120",), compared_with="sm_90", differences=(row,)))
    page.click("#chip-differences")
    assert "it goes the other way" in page.inner_text("#detail") and "k.cu:3" in page.inner_text("#detail")


def test_a_large_page_is_packed_and_says_that_it_loads():
    kernels = tuple(
        samples.kernel(f"void kernel_{at}<{'float, ' * 30}>()", line=None) for at in range(20_000)
    )
    page = render_html(Report(targets=("sm_90",), kernels=kernels))
    assert len(page) < len(json.dumps([each.name for each in kernels])) / 5 and "Loading the report" in page
