"""Dry runs of a real CUDA build of PyTorch, and of the languages that run on the stand-in GPU."""

import json
import os
import re
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest
from targets.toolkit import CUDA

import launchfit
from launchfit import rules

TOOLCHAINS = Path(__file__).parents[2] / ".toolchains"
ENVIRONMENT = TOOLCHAINS / "cuda-python"
PROGRAMS, CASES = Path(__file__).with_name("programs"), Path(__file__).with_name("program-cases")


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    """NVIDIA's wheels, with the name that an extension's build links to."""
    root = tmp_path_factory.mktemp("toolkit")
    for part in ("bin", "include", "nvvm"):
        (root / part).symlink_to(CUDA / part)
    (root / "lib64").mkdir()
    (root / "lib64/libcudart.so").symlink_to(CUDA / "lib/libcudart.so.13")
    return root


@pytest.fixture
def dry_run(toolkit):
    def run(*words, targets="rtx3090", environment=ENVIRONMENT, toolkit=toolkit):
        # The packages are installed with no bytecode, and PyTorch takes seconds to import without it.
        variables = {"CUDA_HOME": str(toolkit), "PYTHONDONTWRITEBYTECODE": ""}
        variables["PATH"] = os.pathsep.join(
            [f"{toolkit}/bin", f"{TOOLCHAINS.parent}/.venv/bin", os.environ["PATH"]]
        )
        with patch.dict(os.environ, variables):
            return launchfit.dry_run(
                [environment / "bin/python", *words], targets=targets, allow_writes=environment
            )

    return run


def line_of(program, name):
    lines = (PROGRAMS / program).read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"# {name}")]
    return number


def faults(report):
    return {(each.line, each.severity, each.rule, *each.targets) for each in report.findings}


@pytest.mark.parametrize(
    "case", json.loads((CASES / "cases.json").read_text()), ids=lambda case: case["file"]
)
def test_the_cases(case, dry_run, tmp_path):
    if "build" in case:
        flags = "-g", "-arch=sm_86", "-cudart", "none", f"-L{CUDA}/lib", "-l:libcudart.so.13"
        subprocess.run([CUDA / "bin/nvcc", *flags, CASES / case["file"], "-o", tmp_path / "case"], check=True)
        report = launchfit.dry_run([tmp_path / "case"], targets=case["targets"])
    else:
        report = dry_run(CASES / case["file"], targets=case["targets"])
    assert not report.problems
    assert faults(report) == {
        (each["line"], "error", each["kind"], *each["targets"]) for each in case["expect"]
    }
    sizes = [(each.kernel, each.sizes.get("sm_90")) for each in report.launches if each.outcome == "safe"]
    seen = [[name, each.threads, list(each.grid), each.smem] for name, each in sizes if each]
    assert all(launch in seen for launch in case["h100"])
    if case["file"] == "large_model.py":
        assert report.peak_memory["sm_90"] == pytest.approx(51_621_593_088, rel=0.01)
    if case["file"] == "many_windows.py":
        assert {"in aten::_scaled_dot_product_flash_attention"} < {*report.findings[0].notes}
        assert "query: bfloat16[70000, 2, 8, 64]" in str(report.findings[0].notes)
    if case["file"] == "wide_heads.py":
        options = re.search(r"kernel_options=\{.*\}", report.findings[0].help)[0]
        (tmp_path / "cured.py").write_text(
            (CASES / case["file"]).read_text().replace("x * 3", f"x * 3, {options}")
        )
        cured = dry_run(tmp_path / "cured.py", targets="sm_120")
        assert not cured.problems and not cured.findings


@pytest.mark.parametrize(
    "name", [name for name, rule in rules.all_rules().items() if "launchfit dry-run" in rule.page]
)
def test_a_rules_example_has_its_fault_and_the_fix_has_none(name, dry_run, tmp_path):
    source, diff = re.findall(r"```\w+\n(.*?)```", rules.all_rules()[name].page, re.DOTALL)
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
    for text, broken in ((source, {name}), (source.replace(before, after), set())):
        (tmp_path / "example.py").write_text(text)
        report = dry_run(tmp_path / "example.py", targets=re.search(r"-t (\S+)", source)[1])
        assert not report.problems and {each.rule for each in report.findings} == broken


def test_small_operators_are_computed_and_decisions_on_the_rest_are_reported(dry_run):
    report = dry_run(PROGRAMS / (program := "torch_values.py"))
    assert not report.problems and not report.findings
    reads = {each.line for each in report.launches if not each.kernel}
    assert reads == {line_of(program, name) for name in ("replayed", "masked", "on the host", "finite")}
    outcomes = {each.line: each.outcome for each in report.launches}
    assert outcomes[line_of(program, "before any read")] == "safe"
    assert outcomes[line_of(program, "after a read")] == "unknown"


def test_what_training_scripts_use(dry_run):
    report = dry_run(PROGRAMS / (program := "torch_training.py"))
    assert not report.problems and report.summary.unknown == 0
    assert faults(report) == {(line_of(program, "caught"), "note", "out-of-memory", "sm_86")}
    assert any(
        "backward" in each.operator for each in report.launches if each.line == line_of(program, "backward")
    )
    libraries = {each.unknown[0].split()[0] for each in report.launches if each.library}
    assert libraries == {"cuBLAS", "cuDNN", "cuFFT", "cuSOLVER", "cuSPARSE"}


def test_the_run_goes_on_past_a_kernel_that_inductor_cannot_compile(dry_run):
    with patch.dict(os.environ, {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}):
        report = dry_run(PROGRAMS / (program := "torch_compiled.py"))
    assert not report.problems and report.summary.unknown == 0
    assert faults(report) == {(line_of(program, "fp8"), "error", "unsupported-instruction", "sm_86")}
    compiled = [each.kernel for each in report.launches if each.operator == "torch.compile"]
    assert any("double" in name for name in compiled) and any("softmax" in name for name in compiled)
    assert line_of(program, "after it") in {each.line for each in report.launches}


def test_each_rank_has_its_own_gpu_and_they_agree_through_nccl(dry_run):
    report = dry_run(
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
        PROGRAMS / "torch_ranks.py",
    )
    assert not report.problems and not report.findings and report.summary.unknown == 0
    assert "self: float32[3000, 1024]" in {each.arguments for each in report.launches}
    assert 15 << 30 < report.peak_memory["sm_86"] < 16 << 30


def test_a_build_of_pytorch_with_nothing_for_the_target(dry_run):
    report = dry_run("-c", "import torch; torch.ones(4, device='cuda').sort()", targets="v100")
    assert not report.problems
    assert [each.message for each in report.findings] == ["libtorch_cuda.so has no code that loads on sm_70"]


@pytest.mark.parametrize(
    ("language", "rule"),
    [
        ("core", "exceeds-bound"),
        ("cutile", "grid-dims"),
        ("gluon", "shared-memory"),
        ("helion", "shared-memory"),
        ("tilelang", "unsupported-instruction"),
    ],
)
def test_languages(language, rule, dry_run, toolkit):
    own = ENVIRONMENT / "tileiras/nvidia/cu13" if language == "cutile" else toolkit
    report = dry_run(PROGRAMS / "languages.py", language, toolkit=own)
    assert not report.problems
    assert faults(report) == {(line_of("languages.py", f"{language} fails"), "error", rule, "sm_86")}
    if language != "tilelang":
        works = line_of("languages.py", f"{language} works")
        assert {each.outcome for each in report.launches if each.line == works} == {"safe"}


@pytest.mark.parametrize(("environment", "target"), [("python", "sm_86"), ("cuda-python", "mi300x")])
def test_an_extension_is_not_passed_where_pytorch_runs_on_the_cpu(environment, target, dry_run, tmp_path):
    (tmp_path / "bump.cu").write_text(
        '__global__ void bump() {}\nextern "C" void go() { bump<<<1, 32>>>(); }'
    )
    flags = "-shared", "-Xcompiler=-fPIC", "-cudart", "none", "-arch=sm_86"
    subprocess.run([CUDA / "bin/nvcc", *flags, "bump.cu", "-o", "bump.so"], cwd=tmp_path, check=True)
    code = (
        f"import ctypes, torch; assert torch.ones(4).cuda().is_cuda; ctypes.CDLL('{tmp_path}/bump.so').go()"
    )
    [problem] = dry_run("-c", code, targets=target, environment=TOOLCHAINS / environment).problems
    assert (
        "while PyTorch ran on the CPU" if target == "sm_86" else "bump.so is built for NVIDIA"
    ) in problem.message
