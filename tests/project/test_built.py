"""A finished build's objects spare compiles, and a stale one is never believed."""

import os
import subprocess

import pytest
from project.samples import nvcc, write

HUNGRY = """\
#include "count.h"
__global__ void k(float* x, int rounds) {
  float sums[COUNT] = {};
  for (int round = 0; round < rounds; ++round)
  #pragma unroll
    for (int i = 0; i < COUNT; ++i) sums[i] = sums[i] * 0.5f + x[(round * COUNT + i) * 1024 + threadIdx.x];
  #pragma unroll
  for (int i = 0; i < COUNT; ++i) x[i * 1024 + threadIdx.x] = sums[i];
}
void run(float* x, int rounds) { k<<<1, 1024>>>(x, rounds); }
"""
FEW = "#ifndef COUNT\n#define COUNT 4\n#endif\n"
MANY = FEW.replace("4", "96")
WITH_PTX, MACHINE_CODE = "-arch=sm_90", "-gencode=arch=compute_90,code=sm_90"
USED = "files whose fresh objects in the build gave code or figures: 1"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(tmp_path_factory.mktemp("cache")))


def describe(here, *flags):
    flags += ("-I../first", "-I../second", "--options-file", "more.rsp")
    words = [nvcc(), *flags, "-c", "../src/k.cu", "-o", "k.o"]
    entry = {"directory": str(here / "build"), "file": "../src/k.cu", "arguments": words}
    write(here, {"build/compile_commands.json": [entry]})
    return words


def build(here, files, *flags):
    write(here, {"src/k.cu": HUNGRY, "build/more.rsp": "-O3", **files})
    subprocess.run(describe(here, *flags), cwd=here / "build", check=True)


def judged(result):
    return result.report["findings"], result.report["launches"]


@pytest.mark.parametrize(("header", "rules"), [(FEW, []), (MANY, ["registers"])], ids=["fits", "fails"])
@pytest.mark.parametrize("architecture", [WITH_PTX, MACHINE_CODE])
def test_a_fresh_object_gives_what_a_compile_does(here, check, device_steps, architecture, header, rules):
    build(here, {"first/count.h": header}, architecture)
    plain = check("-p", "build", "-t", "sm_90")
    assert [rule for rule, *_ in plain.found] == rules
    assert USED in plain.report["notices"]
    # Only the lines of a finding take a compile.
    assert rules or not any(step.tool == "ptxas" or b"sums[i]" in step.text for step in device_steps)
    full = check("-p", "build", "-t", "sm_90", "--full")
    assert judged(plain) == judged(full)
    assert plain.report["kernels"] == full.report["kernels"]


def test_the_builds_ptx_serves_a_target_that_it_lacks(here, check, device_steps):
    build(here, {"first/count.h": FEW}, "-arch=sm_80")
    assert check("-p", "build", "-t", "sm_80,sm_86").report["summary"]["safe"] == 1
    assert [step.tool for step in device_steps] == ["ptxas"]


def edit_the_header(here):
    write(here, {"first/count.h": MANY})


def edit_the_source(here):
    write(here, {"src/k.cu": HUNGRY.replace("COUNT", "96")})


def change_a_flag(here):
    describe(here, MACHINE_CODE, "-DCOUNT=96")


def edit_the_options_file(here):
    write(here, {"build/more.rsp": "-DCOUNT=96"})


def restore_an_old_header(here):
    edit_the_header(here)
    os.utime(here / "first/count.h", (1, 1))


def delete_the_first_header(here):
    (here / "first/count.h").unlink()


def add_an_earlier_header(here):
    write(here, {"src/count.h": MANY})


def add_a_flag_to_the_check(here):
    return ["--", "-DCOUNT=96"]


@pytest.mark.parametrize(
    "change",
    [
        edit_the_header,
        edit_the_source,
        change_a_flag,
        edit_the_options_file,
        restore_an_old_header,
        delete_the_first_header,
        add_an_earlier_header,
        add_a_flag_to_the_check,
    ],
)
def test_a_stale_object_is_noticed(here, check, change):
    build(here, {"first/count.h": FEW, "second/count.h": MANY}, MACHINE_CODE)
    result = check("-p", "build", "-t", "sm_90", *(change(here) or ()))
    assert result.found == [("registers", "src/k.cu", 10)]
    assert USED not in result.report["notices"]


def test_machine_code_from_older_ptx_is_not_the_targets_own(here, check):
    header = f"#if __CUDA_ARCH__ >= 900\n{MANY}#else\n{FEW}#endif\n"
    build(here, {"first/count.h": header}, "-gencode=arch=compute_80,code=sm_90")
    assert check("-p", "build", "-t", "sm_90").found == [("registers", "src/k.cu", 10)]


def test_a_damaged_object_is_compiled_again(here, check):
    build(here, {"first/count.h": MANY}, MACHINE_CODE)
    whole = (here / "build/k.o").read_bytes()
    (here / "build/k.o").write_bytes(whole[: len(whole) // 2])
    assert check("-p", "build", "-t", "sm_90").found == [("registers", "src/k.cu", 10)]


@pytest.mark.parametrize(
    ("otherwise", "rules"),
    [
        ("", ["empty-kernel"]),
        ("__trap();", ["trap"]),
        ("if (threadIdx.x < rounds) assert(false);", ["trap"]),
        ("x[1] = 2;", []),
    ],
)
def test_machine_code_tells_a_stub(here, check, otherwise, rules):
    source = f"""#include <cassert>
        __global__ void k(float* x, int rounds) {{
        #if __CUDA_ARCH__ < 1000
          x[0] = 1;
        #else
          {otherwise}
        #endif
        }}
        void run(float* x, int rounds) {{ k<<<1, 32>>>(x, rounds); }}"""
    build(here, {"src/k.cu": source}, MACHINE_CODE, MACHINE_CODE.replace("90", "120"))
    plain = check("-p", "build", "-t", "sm_90,sm_120")
    assert [rule for rule, *_ in plain.found] == rules
    assert judged(plain) == judged(check("-p", "build", "-t", "sm_90,sm_120", "--full"))


@pytest.mark.parametrize(
    ("argument", "needs_host_code"), [("Narrow()", False), ("[] __device__ () { return 1; }", True)]
)
def test_the_bounds_of_built_kernels_come_from_their_heads(
    here, check, device_steps, argument, needs_host_code
):
    source = f"""#if defined(__gfx906__)
        __device__ void only_there() {{}}
        #endif
        struct Narrow {{ __device__ int operator()() {{ return 1; }} }};
        constexpr int threads(int n) {{ return 32 * n; }}
        template <int n, class F> __global__ void __launch_bounds__(threads(n)) k(int* x, F f) {{ *x = f(); }}
        void run(int* x) {{ k<2><<<1, 96>>>(x, {argument}); }}"""
    build(here, {"src/k.cu": source}, MACHINE_CODE, "--extended-lambda")
    plain = check("-p", "build", "-t", "sm_90")
    assert plain.found == [("exceeds-bound", "src/k.cu", 7)]
    assert any(b"void run" in step.text for step in device_steps) == needs_host_code
    assert needs_host_code or not any(b"*x = f()" in step.text for step in device_steps)
    assert judged(plain) == judged(check("-p", "build", "-t", "sm_90", "--full"))
