"""`--compare`, and the patches for a GPU that a test or a guard forgot."""

import shutil
import subprocess

import pytest
from commands.scoring import FOLDER

import launchfit
from launchfit.cli import main


def rows(report):
    return [(row.target, row.kind, row.line) for row in report.differences]


def test_a_host_branch_that_launches_another_kernel():
    report = launchfit.check(FOLDER / "bit_overlap.cu", "b300", compare="b200")
    assert (report.compared_with, rows(report)) == ("sm_100", [("sm_103", "dispatch", 38)])
    assert launchfit.check(FOLDER / "bit_overlap_v2.cu", "b300", compare="b200").differences == ()


def test_worse_figures_come_first_and_guards_with_one_cause_fold():
    report = launchfit.check(FOLDER / "split_roles.cu", "sm_110a", compare="sm_100a")
    assert rows(report) == [("sm_110a", "figures", 15), ("sm_110a", "guard", 1)]


def test_older_code_that_a_gpu_loads():
    flags = ["-gencode", "arch=compute_90,code=[sm_90,compute_90]"]
    report = launchfit.check(FOLDER / "leaky_relu.cu", "rtx5090", flags, compare="h100")
    assert "image" in {row.kind for row in report.differences}


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_each_format_has_the_rows(form, capsys):
    main(["check", str(FOLDER / "bit_overlap.cu"), "-t", "b300", "--compare", "b200", "--format", form])
    assert "where sm_100 launches" in capsys.readouterr().out.replace("\\", "")


@pytest.mark.parametrize("words", [["-t", "h100", "--compare", "h200"], ["-t", "h100", "--compare", "amd"]])
def test_it_needs_one_other_gpu(words):
    assert main(["check", str(FOLDER / "leaky_relu.cu"), *words]) == 2


@pytest.mark.parametrize(
    ("file", "targets"), [("bit_overlap.cu", "b300,b200"), ("split_roles.cu", "sm_110a,sm_100a")]
)
def test_fix_widens_the_test_and_the_warning_goes(file, targets, tmp_path, monkeypatch, capsysbinary):
    shutil.copy(FOLDER / file, tmp_path)
    monkeypatch.chdir(tmp_path)
    main(["fix", file, "-t", targets])
    subprocess.run(["git", "apply"], input=capsysbinary.readouterr().out, check=True)
    assert {finding.severity for finding in launchfit.check(file, targets).findings} <= {"note"}


def test_a_refusal_on_purpose_is_no_fault(tmp_path):
    source = """#include <stdexcept>
__global__ void k(float* x) { *x = 1; }
void run(float* x) {
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  if (gpu.major == 10 && gpu.minor == 3) throw std::runtime_error("sm_103 is not supported");
  k<<<1, 32>>>(x);
}
"""
    (tmp_path / "k.cu").write_text(source)
    assert launchfit.check(tmp_path / "k.cu", "b300,b200").findings == ()


def test_a_spill_in_a_loop_that_a_bound_removes_is_a_warning_on_one_target(tmp_path):
    source = """__global__ void __launch_bounds__(1024) k(float* x, int steps) {
  float v[96];
#pragma unroll
  for (int i = 0; i < 96; ++i) v[i] = x[i * 128 + threadIdx.x];
  for (int s = 0; s < steps; ++s)
#pragma unroll
    for (int i = 0; i < 96; ++i) v[i] = v[i] * v[(i + 1) % 96] + 1;
#pragma unroll
  for (int i = 0; i < 96; ++i) x[i * 128 + threadIdx.x] = v[i];
}
void run(float* x, int steps) { k<<<1, 128>>>(x, steps); }
"""
    (tmp_path / "k.cu").write_text(source)
    [finding] = launchfit.check(tmp_path / "k.cu", "h100").findings
    assert (finding.rule, finding.severity) == ("spills", "warning")
    assert "loop at line 5" in " ".join(finding.notes) and "128" in finding.help


def test_a_cu_file_without_hips_header_is_told_to_include_it(tmp_path):
    (tmp_path / "k.cu").write_text(
        "__global__ void k(float* x) { x[blockIdx.x] = 1; }\nvoid f(float* x) { k<<<1, 32>>>(x); }\n"
    )
    report = launchfit.check(tmp_path / "k.cu", "mi300x,h100")
    [problem] = report.problems
    assert "#include <hip/hip_runtime.h>" in problem.message
    assert report.findings == () and len(report.launches) == 1
