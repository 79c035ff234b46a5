"""What was not read is never passed in silence."""

import json
from pathlib import Path

import pytest
from commands import scoring

import launchfit
from launchfit.cli import main

EXAMPLE = str(Path(__file__).parents[2] / "examples/transform.cu")
SOUND = "__global__ void k(int* p) { *p = 0; }\nvoid run(int* p) { k<<<1, 32>>>(p); }\n"


@pytest.fixture
def no_reader(monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CLANG", "/nowhere/clang++")


def test_nvccs_dialect_is_read():
    scoring.assert_dialect_is_read(
        launchfit.check([scoring.DIALECT], ["sm_90"], scoring.DIALECT_FLAGS, jobs=1)
    )


def test_a_function_with_the_attribute_of_clangs_intrinsics_keeps_its_body(tmp_path):
    (tmp_path / "k.cu").write_text(
        "#ifdef __x86_64__\n#include <xmmintrin.h>\n#endif\n"
        "template <class T> __attribute__((__nodebug__)) auto threads() -> decltype(T{}) { return 2048; }\n"
        "__global__ void k(int* p) { *p = 0; }\nvoid run(int* p) { k<<<1, threads<int>()>>>(p); }\n"
    )
    report = launchfit.check([tmp_path / "k.cu"], ["sm_90"])
    assert [(each.rule, each.severity) for each in report.findings] == [("block-dims", "error")]


@pytest.mark.parametrize(("check", "warns"), [("", True), ("if (n > gpu().most) return;", False)])
def test_a_size_that_is_tested_against_an_unread_limit_gets_no_warning(tmp_path, check, warns):
    (tmp_path / "k.cu").write_text(
        "struct Gpu { int most; };\nconst Gpu& gpu();\n__global__ void k(int* p) { *p = 0; }\n"
        f"void run(int* p, int n) {{ if (n < 1 || n > 4096) return; {check} k<<<1, n>>>(p); }}\n"
    )
    report = launchfit.check([tmp_path / "k.cu"], ["sm_90"])
    assert any(each.severity != "note" for each in report.findings) == warns
    assert report.launches[0].outcome != "safe"


def test_unread_launches_are_a_problem_in_every_format(no_reader, tmp_path, capsys):
    formats = ("text", "json", "sarif", "markdown", "html")
    also = [f"--also={name}={tmp_path / name}" for name in formats]
    assert main(["check", EXAMPLE, "-t", "sm_120", *also]) == 2
    out, err = capsys.readouterr()
    assert "no findings" not in out
    assert out.splitlines()[-1] == f"launches were not read in {EXAMPLE}"
    for text in (err, *((tmp_path / name).read_text() for name in formats[:-1])):
        assert text.count("correct LAUNCHFIT_CLANG") == 1
    report = json.loads((tmp_path / "json").read_text())
    assert report["summary"]["safe"] == 0
    assert [kernel["max_threads"] for kernel in report["kernels"]] == [384]


def test_kernels_only_needs_no_reader(no_reader):
    report = launchfit.check([EXAMPLE], ["sm_120"], kernels_only=True)
    assert (report.problems, report.summary.safe) == ((), 0)
    assert [kernel.max_threads for kernel in report.kernels] == [384]


def test_doctor_fails_where_the_chain_does(no_reader, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    assert main(["doctor"]) == 2
    assert "failed   CUDA trial" in capsys.readouterr().out


def test_host_code_that_only_gcc_compiles_is_a_problem(tmp_path):
    source = tmp_path / "k.cu"
    source.write_text(SOUND + "void* arguments() { return __builtin_apply_args(); }\n")
    [problem] = launchfit.check([source], ["sm_90"]).problems
    assert problem.launches_unread
    assert "__builtin_apply_args" in problem.message


def test_a_missing_header_is_told_once_before_anything_is_compiled(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("launchfit.jobs.runner.Runner.make", lambda *_: pytest.fail("it compiled"))
    names = [f"{at}.cu" for at in range(5)]
    for name in names:
        Path(name).write_text(f"#include <absent/blas.h>\n{SOUND}")
    assert main(["check", *names, "-t", "sm_90", "--format", "json"]) == 2
    out, err = capsys.readouterr()
    [problem] = json.loads(out)["problems"]
    assert [problem["file"], *problem["also_in"]] == names
    assert err.count("absent/blas.h") == 1


SHARED_HELPER = """\
#if __CUDA_ARCH__ >= 800
#define BLOCK 512
#else
#define BLOCK 256
#endif
__host__ __device__ inline int bits(unsigned v) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0u, v);
#elif defined(__CUDA_ARCH__)
  return __popc(v);
#else
  return v & 1;
#endif
}
__global__ void k(int* p) { p[blockIdx.x * BLOCK + threadIdx.x] = bits(*p); }
int run(int* p, int n) { k<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(p); return bits(n); }
"""


@pytest.mark.parametrize("more", [0, 600])
def test_helpers_with_a_device_branch_do_not_hide_a_size_that_differs(tmp_path, more):
    helper = "__host__ __device__ void wait{}() {{\n#ifdef __CUDA_ARCH__\n__syncwarp();\n#endif\n}}\n"
    (tmp_path / "k.cu").write_text(SHARED_HELPER + "".join(map(helper.format, range(more))))
    report = launchfit.check([tmp_path / "k.cu"], ["sm_75", "sm_90"])
    assert [(each.rule, each.targets) for each in report.findings] == [("host-arch-macro", ("sm_90",))]
    assert report.notices == ()
