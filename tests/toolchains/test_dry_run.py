"""Dry runs with the real PyTorch, Triton, CuPy, Numba and Warp, which `make toolchains` installs."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

import launchfit

ROOT = Path(__file__).parents[2]
ENVIRONMENT = ROOT / ".toolchains/python"
PYTHON = ENVIRONMENT / "bin/python"
PROGRAMS = Path(__file__).with_name("programs")
CASES = Path(__file__).with_name("python-cases")
OLDEST, CONFIRMED, NEWEST = "3.2.0", "3.6.0", "3.9.0"
RELEASES = [pytest.param(each, marks=pytest.mark.xdist_group(each)) for each in (OLDEST, NEWEST)]


def with_triton(release):
    # The packages are installed with no bytecode, and PyTorch takes seconds to import without it.
    variables = {"PYTHONPATH": str(ENVIRONMENT / f"triton-{release}"), "PYTHONDONTWRITEBYTECODE": ""}
    return patch.dict(os.environ, variables)


@cache
def dry_run(program, targets, release=CONFIRMED, **options):
    with with_triton(release):
        return launchfit.dry_run(
            [PYTHON, PROGRAMS / program], targets=targets, allow_writes=ENVIRONMENT, **options
        )


def line_of(program, name):
    lines = (PROGRAMS / program).read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith((f"# {name}", f"// {name}"))]
    return number


def findings_by_case(report, program):
    lines = (PROGRAMS / program).read_text().splitlines()
    return {
        (lines[each.line - 1].rpartition("  # ")[2], each.severity, each.rule, *each.targets): each
        for each in report.findings
        if each.rule != "spills"
    }


def launches_at(report, program, name):
    number = line_of(program, name)
    return [each for each in report.launches if each.file.endswith(program) and each.line == number]


@pytest.mark.xdist_group(CONFIRMED)
def test_the_cases_that_ran_on_an_h100(tmp_path):
    """In one process for each target, which saves importing PyTorch for each case."""
    cases = json.loads((CASES / "cases.json").read_text())
    program = tmp_path / "all.py"
    program.write_text(
        "import runpy\n" + "".join(f"runpy.run_path({str(CASES / c['file'])!r})\n" for c in cases)
    )
    report = dry_run(program, "sm_86,sm_90,sm_120,gfx942")
    assert not report.problems
    found = {
        (Path(each.file).name, each.line, each.severity, each.rule, *each.targets)
        for each in report.findings
        if each.severity != "note"
    }
    assert found == {
        (case["file"], fault["line"], "error", fault["kind"], *fault["targets"])
        for case in cases
        for fault in case["expect"]
    }
    sizes = [(each.kernel, each.sizes["sm_90"]) for each in report.launches if "sm_90" in each.sizes]
    assert sorted([name, each.threads, list(each.grid), each.smem] for name, each in sizes) == sorted(
        launch for case in cases for launch in case["h100"]
    )


@pytest.mark.parametrize("release", RELEASES)
def test_each_fault_is_found_at_its_line(release):
    report = dry_run("faults.py", "sm_86,gfx942", release)
    assert not report.problems
    both = "sm_86", "gfx942"
    found = findings_by_case(report, "faults.py")
    without_fp8 = both if release == OLDEST else ("sm_86",)
    # Triton 3.2 leaves a cluster that the GPU lacks to the driver, or ignores it.
    clusters = {key for key in found if key[0] == "cluster"}
    assert any("sm_86" in key and "error" in key for key in clusters)
    assert found.keys() - clusters == {
        ("too large", "error", "shared-memory", *both),
        ("all lost", "error", "shared-memory", *both),
        ("one lost", "note", "shared-memory", *both),
        ("caught", "note", "shared-memory", *both),
        ("swallowed", "warning", "shared-memory", *both),
        ("wide", "error", "block-dims", "gfx942"),
        ("tall", "error", "grid-dims", "sm_86"),
        ("foreign option", "error", "unsupported-instruction", "sm_86"),
        ("fp8", "error", "unsupported-instruction", *without_fp8),
        ("assembler", "error", "unsupported-instruction", "sm_86"),
    }
    refused = found["fp8", "error", "unsupported-instruction", *without_fp8]
    assert line_of("faults.py", "refused here") in [each.line for each in refused.related]
    assert [set(each.sizes) for each in launches_at(report, "faults.py", "fallback")] == [set(both)]
    assert not launches_at(report, "faults.py", "empty")


@pytest.mark.parametrize("release", RELEASES)
def test_a_cure_takes_stages_before_tiles(release):
    report = dry_run("faults.py", "sm_86,gfx942", release)
    [large], [*_, wide] = (launches_at(report, "faults.py", name) for name in ("too large", "wide"))
    assert large.cures["sm_86"] == "num_stages=3 (256 threads, 98,304 bytes)"
    assert wide.cures == {"gfx942": "num_warps=16 (1,024 threads, 0 bytes)"}


@pytest.mark.xdist_group(CONFIRMED)
def test_a_cure_changes_only_tiles_that_are_free():
    report = dry_run("tiles.py", "sm_86")
    [free], [fixed] = (launches_at(report, "tiles.py", name) for name in ("free", "fixed"))
    assert free.cures == {"sm_86": "ROWS=64 (256 threads, 98,304 bytes)"}
    assert (fixed.verdicts, fixed.cures) == ({"sm_86": "fails"}, {})


@pytest.mark.parametrize("release", RELEASES)
def test_stopping_early_gives_the_whole_compile_s_figures(release):
    early, whole = (
        dry_run("variety.py", "sm_90,gfx942", release, **{how: True}) for how in ("quick", "full")
    )
    assert not early.problems and not whole.problems
    assert {each.assumptions for each in early.launches} == {("sketched",)}
    assert [each.sizes for each in early.launches] == [each.sizes for each in whole.launches]
    assert any(each.sizes["sm_90"].smem for each in early.launches)
    assert all(each.registers is None for each in early.kernels)
    assert all(each.registers for each in whole.kernels)
    assert "spills" in {each.rule for each in whole.findings}


@pytest.mark.xdist_group(OLDEST)
def test_a_triton_too_old_for_the_target():
    report = dry_run("variety.py", "sm_120", OLDEST)
    assert not report.findings and not report.launches
    assert "Triton 3.2.0 is too old or too new for sm_120" in report.problems[0].message


@pytest.mark.xdist_group(CONFIRMED)
def test_pytorch_is_followed_into_backward_passes_threads_and_processes():
    report = dry_run("devices.py", "rtx3090")
    assert not report.problems and report.summary.unknown == 0
    assert sorted(each.sizes["sm_86"].grid[0] for each in report.launches) == [1, 2, 3, 4, 5, 6]


@pytest.mark.xdist_group(CONFIRMED)
def test_reading_an_output_casts_doubt_and_a_second_run_compiles_nothing(tmp_path):
    with patch.dict(
        os.environ, {"TRITON_CACHE_DIR": str(tmp_path), "LAUNCHFIT_CACHE": str(tmp_path / "ours")}
    ):
        report, again = (dry_run.__wrapped__("outputs.py", "sm_86") for _ in range(2))
    assert report.compiled > 0 and again.compiled == 0 and again.launches == report.launches
    assert [path.name for path in tmp_path.iterdir()] == ["ours"]
    unknown = {each.line for each in report.launches if each.outcome == "unknown"}
    assert unknown == {line_of("outputs.py", name) for name in ("compiled", "read", "sized by an output")}
    assert [(each.severity, each.rule) for each in report.findings] == [("warning", "grid-dims")]
    [problem] = report.problems
    assert f"stopped at line {line_of('outputs.py', 'stop')}" in problem.message
    assert problem.message.endswith("ValueError: the program's own")


@pytest.mark.xdist_group(NEWEST)
def test_the_pytest_plugin(tmp_path):
    report = tmp_path / "report.json"
    command = [PYTHON, "-m", "pytest", "-p", "launchfit.cli.pytest_plugin", "-p", "no:cacheprovider"]
    command += ["--launchfit=rtx5090", f"--launchfit-options=--also json={report}", "-c", os.devnull]
    with with_triton(NEWEST):
        path = os.pathsep.join([os.environ["PYTHONPATH"], str(ROOT / "src"), *filter(None, sys.path)])
        variables = {**os.environ, "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [*command, "gpu_tests.py"], cwd=PROGRAMS, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    assert "error[shared-memory]: product cannot launch on sm_120" in done.stdout
    result = json.loads(report.read_text())
    assert [each["line"] for each in result["findings"]] == [line_of("gpu_tests.py", "after an assertion")]
    assert result["summary"] == {**result["summary"], "safe": 1, "fails": 1, "unknown": 1}


@pytest.mark.xdist_group(OLDEST)
def test_cupy_numba_and_warp():
    report = dry_run("raw_kernels.py", "rtx3090,h100")
    assert not report.problems
    found = findings_by_case(report, "raw_kernels.py")
    assert found.keys() == {
        ("no opt-in", "error", "shared-memory", "sm_86", "sm_90"),
        ("opt-in", "error", "shared-memory", "sm_86"),
        ("elect", "error", "unsupported-instruction", "sm_86"),
        ("numba's block", "error", "block-dims", "sm_86", "sm_90"),
        ("warp", "error", "shared-memory", "sm_86"),
    }
    [defined] = found["opt-in", "error", "shared-memory", "sm_86"].related
    assert defined.line == line_of("raw_kernels.py", "defined")
    names = "elect", "numba", "forall", "warp"
    sizes = [launches_at(report, "raw_kernels.py", name)[0].sizes["sm_90"] for name in names]
    assert [(each.threads, each.grid[0]) for each in sizes] == [(32, 132), (64, 1), (1024, 5), (128, 3)]
    assert sizes[1].smem == 64 * 4
    assert [each.line for each in report.launches if not each.kernel] == [line_of("raw_kernels.py", "read")]


@pytest.mark.xdist_group(CONFIRMED)
def test_replay_compiles_what_a_recording_kept():
    with with_triton(CONFIRMED):
        report = launchfit.replay(
            ROOT / "tests/data/traces/jit.jsonl.gz", targets="sm_86,gfx942", python=PYTHON
        )
    assert {(each.kernel, each.severity, each.rule, *each.targets) for each in report.findings} == {
        ("product", "warning", "shared-memory", "sm_86", "gfx942"),
        ("scale", "warning", "block-dims", "gfx942"),
        ("pack", "warning", "unsupported-instruction", "sm_86"),
        ("elect", "warning", "unsupported-instruction", "sm_86"),
    }
    safe = [each.kernel.partition("(")[0] for each in report.launches if each.verdicts["sm_86"] == "safe"]
    assert sorted(safe) == ["fill<3>", "product", "scale", "scale"]


TILED = """import torch, triton, triton.language as tl
import tiles
@triton.jit
def project(x, y, depth):
    rows = tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, depth, tiles.STEP):
        at = start + tl.arange(0, tiles.STEP)
        total += tl.dot(tl.load(x + rows[:, None] * depth + at), tl.load(x + at[:, None] * depth + rows))
    tl.store(y + rows[:, None] * depth + rows, total.to(tl.float16))
@triton.jit
def stream(x):
    at = x + tl.arange(0, 128)
    tl.store(at + 128, tl.load(at, cache_modifier=".cg", eviction_policy="evict_first"))
x = torch.empty(1024, 1024, device="cuda", dtype=torch.float16)
project[(1,)](x, x.clone(), 1024, num_warps=8, num_stages=3)
stream[(1,)](x)
"""


@pytest.mark.xdist_group(CONFIRMED)
def test_what_only_ptxas_refuses_is_found_and_so_is_a_constant_that_another_module_changes(tmp_path):
    (tmp_path / "tiled.py").write_text(TILED)

    def errors(step):
        (tmp_path / "tiles.py").write_text(f"import triton.language as tl\nSTEP = tl.constexpr({step})\n")
        return {
            (each.kernel, each.rule) for each in dry_run.__wrapped__(tmp_path / "tiled.py", "sm_86").findings
        }

    assert errors(32) == {("stream", "unsupported-instruction")}
    assert errors(128) == {("stream", "unsupported-instruction"), ("project", "shared-memory")}
