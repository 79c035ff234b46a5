"""Every fact on the page is the JSON's, for each command; and links, Back and the keyboard work."""

import json
from collections import Counter

import msgspec
import pytest
from evidence.binary import writers
from evidence.binary.writers import distribution, library, module, zipped
from msgspec.structs import replace
from report.samples import ROOT, table

import launchfit
from launchfit.report.as_json import render_json
from launchfit.report.text import render_summary
from launchfit.results.dry_run import DryRun

FIGURES = ("registers", "max_threads", "launch_bound", "static_smem", "stack", "spill_bytes")
# One trip to the browser opens each list and each kernel.
READ_EVERYTHING = """() => {
    const all = (root, selector) => [...root.querySelectorAll(selector)];
    const texts = (selector, root = document) => all(root, selector).map((each) => each.textContent);
    const cards = () => {
        for (let more; (more = document.querySelector("#detail .more")); ) more.click();
        return all(document, "#detail :is(.finding, .launch-card)").map((each) => each.innerText);
    };
    const rows = (selector) => all(document, selector).map((row) => texts("th, td", row));
    const lists = Object.fromEntries(all(document, "[id^=chip-]").map(({ id }) => {
        document.getElementById(id).click();
        return [id.slice(5), { chip: document.getElementById(id).textContent, cards: cards() }];
    }));
    const opened = kernels.map((row) => {
        go(ofRow(row));
        return { name: texts("h2")[0], figures: rows("#figures tr").slice(1), cards: cards() };
    });
    return { lists, opened, answer: document.getElementById("answer").innerText };
}"""


@pytest.fixture(scope="module")
def reports(real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    both = writers.kernel("_Z4bothv", 168)
    for name, code in {
        "new": module("sm_80 sm_120", both, toolkit=128),
        "old": module("sm_80 compute_80", both, toolkit=118),
        "orin": module("sm_87", writers.kernel("_Z4bothv", 40)),
    }.items():
        (folder / f"{name}.whl").write_bytes(
            zipped(distribution(name, "1.0", {f"lib{name}.so": library(code)}))
        )
    stored = (ROOT / "tests/report/dry_run.json").read_bytes()
    return real | {
        "wheels": launchfit.inspect(folder),
        "trace": launchfit.replay(ROOT / "tests/data/traces/train_step.json.gz", targets=["sm_75", "sm_90"]),
        "dry-run": msgspec.json.decode(stored, type=DryRun),
    }


def spelt(number, blank="?"):
    return blank if number is None else f"{number:,}"


def worst(launch):
    return next(each for each in ("fails", "unknown", "safe") if each in launch["verdicts"].values())


def launch_phrases(launch):
    for outcome in set(launch["verdicts"].values()):
        yield f"{outcome}: " + ", ".join(gpu for gpu, each in launch["verdicts"].items() if each == outcome)
    yield from launch["unknown"]
    yield from launch["assumptions"]
    yield from (each["text"] for each in launch["conditions"])
    yield from launch.get("cures", {}).values()
    yield launch.get("configuration", "")
    if launch["threads"]["max"]:
        yield f"{launch['threads']['max']:,} thread"
    if launch["line"]:
        yield f"{launch['file']}:{launch['line']}"
    if launch.get("total_smem") is not None:
        yield f"{launch['total_smem']:,} bytes of shared memory"
    for gpu, sizes in launch.get("sizes", {}).items():
        grid = " \N{MULTIPLICATION SIGN} ".join(map(str, sizes["grid"]))
        yield f"{gpu}: {sizes['threads']:,} threads, grid {grid}, {sizes['smem']:,} bytes"


def finding_phrases(finding):
    yield f"{finding['severity']}[{finding['rule']}] {finding['message']}"
    yield from (*finding["notes"], finding["help"] or "")
    yield from (each["message"] for each in finding["related"] if each["line"] != finding["line"])


def assert_cards(shown, items, phrases):
    assert (int(shown["chip"].split()[0].replace(",", "")), len(shown["cards"])) == (len(items), len(items))
    for card, item in zip(shown["cards"], items, strict=True):
        for phrase in phrases(item):
            assert phrase in card


@pytest.mark.parametrize("command", ["check", "inspect", "wheels", "replay", "trace", "dry-run"])
def test_the_page_says_what_the_json_says(show, reports, command):
    report = reports[command]
    facts, page = json.loads(render_json(report)), show(report).evaluate(READ_EVERYTHING)
    assert_cards(page["lists"]["findings"], facts["findings"], finding_phrases)
    for level in {each["severity"] for each in facts["findings"]}:
        findings = [each for each in facts["findings"] if each["severity"] == level]
        assert_cards(page["lists"][level], findings, finding_phrases)
    for outcome in ("safe", "fails", "unknown") if facts["launches"] else ():
        launches = [each for each in facts["launches"] if worst(each) == outcome]
        assert len(launches) == facts["summary"][outcome]
        assert_cards(page["lists"][outcome], launches, launch_phrases)
    if "libraries" not in facts:
        assert render_summary(report).splitlines()[0] in page["answer"]

    records = {
        (each["name"], each["target"], *(spelt(each[name], "") for name in FIGURES))
        for each in facts["kernels"]
    }
    launches = Counter(each["kernel"] for each in facts["launches"])
    assert {each["name"] for each in page["opened"]} == {each["name"] for each in facts["kernels"]}
    for kernel in page["opened"]:
        assert (
            sum("thread" in card and "[" not in card[:9] for card in kernel["cards"])
            >= launches[kernel["name"]]
        )
        for gpu, *figures in kernel["figures"]:
            words = gpu.replace(";", "").split()
            built_for = words[2] if words[1:2] == ["from"] else words[0]
            record = (kernel["name"], built_for, *(each.strip("?\N{EN DASH}") for each in figures))
            assert record in records or (built_for == "portable" and not any(record[2:]))


def test_a_product_finds_its_column_and_its_driver(show, reports):
    report = reports["wheels"]
    page = show(report)
    for row, package in zip(
        page.locator("#tables table >> nth=0 >> tr").all()[1:], report.packages, strict=True
    ):
        assert row.locator("td").all_text_contents()[:-1] == [package.name, "1.0", *package.runs.values()]
    page.fill("#search", "GeForce RTX 5090")
    assert page.text_content("#sentence").startswith("On sm_120 (RTX 5090) it runs in part: install a build")
    assert page.text_content("#head .picked").startswith("sm_120")
    assert page.locator("#detail .finding").count() == sum(
        "sm_120" in each.targets for each in report.findings
    )
    page.fill("#search", "dgx spark")
    assert page.text_content("#sentence").startswith("On sm_121 (DGX Spark) it does not run")
    page.fill("#search", "mi300x")
    assert "gfx942 (MI300X) was not judged" in page.text_content("#sentence")


def test_each_library_has_its_own_row_and_only_code_that_loads(show, reports):
    report = reports["wheels"]
    rows = {name: dict(zip(report.targets, cells, strict=True)) for name, *cells in table(show(report))}
    assert {name: [cells[gpu] for gpu in ("sm_86", "sm_87", "sm_120")] for name, cells in rows.items()} == {
        "both()libnew.so": ["384", "\N{EN DASH}", "384"],
        "both()libold.so": ["384", "JIT", "JIT"],
        "both()liborin.so": ["\N{EN DASH}", "1024", "\N{EN DASH}"],
    }


def test_a_stub_is_not_coloured_as_a_kernel_that_works(show, reports):
    report = reports["inspect"]
    page = show(
        replace(
            report, findings=(), launches=(), kernels=tuple(replace(k, stub="trap") for k in report.kernels)
        )
    )
    assert page.locator("#rows .stub").count() and not page.locator("#rows [class*=heat]").count()


def test_a_trace_says_what_was_not_judged(show, reports):
    report = reports["trace"]
    said = show(report).inner_text("#answer")
    vendors = Counter(each.vendor for each in report.kernels if each.vendor)
    assert vendors and all(f"{count} kernel" in said and vendor in said for vendor, count in vendors.items())
    assert next(reason for each in report.launches for reason in each.unknown) in said


def test_a_limit_on_an_input_and_an_assumption_have_their_places(show, reports):
    report = reports["check"]
    [condition] = [each for launch in report.launches for each in launch.conditions]
    page = show(report)
    page.click("#chip-conditional")
    assert page.locator(".launch-card").count() == 1 and condition.text in page.inner_text(".launch-card")
    assert "assumes not-empty: a count from outside" in page.inner_text("#answer")


def test_no_launch_is_dropped(show, reports):
    report = reports["replay"]
    page = show(replace(report, launches=tuple(replace(report.launches[0], count=n) for n in range(1, 61))))
    page.click("#rows .name")
    page.press("#detail .more", "Enter")
    assert page.locator("#detail .launch-card").count() == 60 and "60 times" in page.inner_text(
        ":focus ~ * >> nth=8"
    )


def test_links_back_and_the_keyboard(show, reports):
    page = show(reports["inspect"])
    page.focus("#scroller")
    for key in ("ArrowDown", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)
    chosen = page.inner_text("#detail")
    assert "fill(float*)" in chosen and "Occupancy on sm_86" in chosen
    page.reload()
    assert page.inner_text("#detail") == chosen
    page.select_option("#gpu", "sm_75")
    assert "Occupancy on sm_75" in page.inner_text("#detail")
    page.go_back()
    assert (page.inner_text("#detail"), page.input_value("#gpu")) == (chosen, "")
    page.focus("#scroller")
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert (page.locator("#detail h2").count(), page.evaluate("document.activeElement.id")) == (0, "detail")
    page.press("#chip-fails", "Enter")
    assert page.evaluate("document.activeElement.id") == "chip-fails"
    page.go_back()
    page.go_back()
    page.go_back()
    assert page.url.endswith("page.html")


def test_a_narrow_window_shows_the_panel_and_a_stale_link_says_so(show, reports):
    page = show(reports["check"], "#kernel=gone&show=constructor&cells=x&list=__proto__&gpu=y")
    assert "not in the report" in page.inner_text("#detail")
    page.set_viewport_size({"width": 420, "height": 700})
    page.click("#rows .name")
    assert 0 < page.locator("#detail h2").bounding_box()["y"] < 650
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
