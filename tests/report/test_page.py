"""The HTML page, in real Chromium."""

from msgspec.structs import replace
from report.samples import ODD_NAMES, kernel, report_of, table

import launchfit
from launchfit.results.report import Report


def test_check_shows_source_findings_and_the_launch(show, real):
    page = show(real["check"])
    assert table(page) == [["scale(float*)", "256"], ["fill(float*)", "1024"]]
    page.click("#rows .cell.error")
    detail = page.text_content("#detail")
    assert "error[exceeds-bound]" in detail and "x[threadIdx.x] *= 2;" in detail
    assert page.text_content("svg .launch.fails text") == "512 threads: fails"
    page.keyboard.press("ArrowDown")
    assert page.text_content("svg .launch text") == "768 threads: 75%"

    page.select_option("#show", "error")
    assert [name for name, _ in table(page)] == ["scale(float*)"]
    page.select_option("#show", "all")
    page.fill("#search", "K.CU fill(")
    assert [name for name, _ in table(page)] == ["fill(float*)"]
    assert page.text_content("#count") == "1 of 2 kernels"


def test_inspect_shows_the_code_that_each_gpu_loads(show, real):
    page = show(real["inspect"])
    assert page.locator("#head small").all_text_contents() == ["no", "runs", "runs"]
    assert table(page)[1] == ["fill(float*)", "\N{EN DASH}", "1024", "JIT"]
    page.click("#rows .row:nth-child(2) .name")
    assert "sm_86 from sm_80" in page.text_content("#detail table")


def test_replay_counts_dynamic_shared_memory(show, real):
    page = show(real["replay"])
    page.click("#rows .row .cell:last-child")
    assert page.text_content("svg .launch text") == "256 threads: 25%"
    assert "100,000 bytes of shared memory, static and dynamic" in page.text_content("#detail")


def test_the_plot_agrees_with_the_launch_model(show):
    cases = [
        (target, registers, smem)
        for target in ("sm_75", "sm_120", "gfx90a", "gfx1100")
        for registers in (24, 96, 168)
        for smem in (0, 20_000)
    ]
    kernels, expected = [], []
    for at, (name, registers, smem) in enumerate(cases):
        model, target = launchfit.Kernel(registers, smem), launchfit.target(name)
        verdicts = [launchfit.judge(model, launchfit.Launch((n, 1, 1)), target) for n in (32, 100, 384, 1024)]
        kernels.append(
            kernel(f"k{at}", name, registers=registers, static_smem=smem, max_threads=verdicts[0].max_threads)
        )
        expected.append([verdict.occupancy for verdict in verdicts])
    page = show(Report(targets=tuple(dict.fromkeys(name for name, *_ in cases)), kernels=tuple(kernels)))
    script = """kernels.map(({ cells }) => {
        const at = cells.findIndex(Boolean);
        return [32, 100, 384, 1024].map((threads) => occupancy(cells[at], at, threads));
    })"""
    assert page.evaluate(script) == expected


def test_odd_names_stay_text(show, tmp_path):
    (source := tmp_path / "k.cu").write_text(ODD_NAMES[0])
    reports = [report_of(text) for text in (*ODD_NAMES, str(source))]
    lists = ("findings", "kernels", "launches", "problems", "notices", "compilers")
    page = show(replace(reports[0], **{name: sum((getattr(r, name) for r in reports), ()) for name in lists}))
    assert [name for name, _ in table(page)] == [*ODD_NAMES, str(source)]
    assert page.text_content("#detail .finding > pre .marked") == "1" + ODD_NAMES[0]
    for name in ODD_NAMES:
        page.keyboard.press("ArrowDown")
        assert page.text_content("#detail h2") == name
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 4]


def test_an_empty_report_is_a_page_too(show):
    assert show(Report()).text_content("#count") == "0 kernels"


def test_only_the_rows_in_view_are_drawn(show):
    page = show(
        Report(targets=("sm_90",), kernels=tuple(kernel(f"k{at}", line=None) for at in range(144_640)))
    )
    page.evaluate("scroller.scrollTop = scroller.scrollHeight")
    page.wait_for_selector("#rows .name b:text-is('k144639')")
    assert len(table(page)) < 40
    page.fill("#search", "k99999")
    assert table(page) == [["k99999", "1024"]]
