"""The optimiser runs only where a figure is wanted, and the report is that of `--full` all the same."""

import pytest
from project.samples import write

from launchfit.evidence.source import emitter

KERNEL = """\
__global__ void __launch_bounds__(BOUND) k(float* x) {
  float sums[96];
  #pragma unroll
  for (int i = 0; i < 96; ++i) { sums[i] = x[i * 1024 + threadIdx.x]; EXTRA; }
  __syncthreads();
  #pragma unroll
  for (int i = 0; i < 96; ++i) x[i * 1024 + threadIdx.x] = sums[95 - i];
}
void run(float* x) { k<<<1, 128>>>(x); }
"""
PLAIN = KERNEL.replace("BOUND", "128").replace("EXTRA", "")
REFUSED_BEFORE_SM_90 = 'asm volatile("griddepcontrol.wait;")'


@pytest.fixture(autouse=True)
def every_file_is_costly(here, monkeypatch):
    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    monkeypatch.setattr(emitter, "_COSTLY", 1)


def unrolled(steps):
    return any(b"#pragma unroll\n" in step.text and b"sums[i]" in step.text for step in steps)


def judged(result):
    return result.report["findings"], result.report["launches"]


@pytest.mark.parametrize(
    ("bound", "extra", "rules", "is_unrolled"),
    [
        (128, "", [], False),
        (1024, "", ["spills"], True),
        (128, REFUSED_BEFORE_SM_90, ["unsupported-instruction"], True),
    ],
    ids=["within its bound", "a loose bound", "a refused instruction"],
)
def test_it_gives_the_findings_of_a_full_compile(here, check, device_steps, bound, extra, rules, is_unrolled):
    write(here, {"k.cu": KERNEL.replace("BOUND", str(bound)).replace("EXTRA", extra)})
    plain = check("k.cu", "-t", "sm_80,sm_90")
    assert [rule for rule, *_ in plain.found] == rules
    assert unrolled(device_steps) == is_unrolled
    assert is_unrolled or any("without the optimiser" in each for each in plain.report["notices"])
    assert judged(plain) == judged(check("k.cu", "-t", "sm_80,sm_90", "--full"))


def test_dynamic_shared_memory_alone_needs_no_figures(here, check, device_steps):
    body = KERNEL.replace("BOUND", "128").replace("EXTRA", "extern __shared__ float s[]; s[i] = s[i + 1]")
    opt_in = "cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);"
    write(here, {"k.cu": body.replace("k<<<1, 128>>>", f"{opt_in} k<<<1, 128, 90000>>>")})
    assert check("k.cu", "-t", "sm_80").report["summary"]["safe"] == 1
    assert not unrolled(device_steps)


@pytest.mark.parametrize(
    ("test", "rule"),
    [
        ("if (!is_supported()) return;", "empty-kernel"),
        ("if (!is_supported()) __trap();", "trap"),
        ("if (ARCH >= 1000) { int unused[2] = {}; ignore(unused); return; }", "empty-kernel"),
        ("if (ARCH >= 1000) fail(ARCH);", "trap"),
    ],
)
def test_a_stub_is_found_without_the_optimiser(here, check, test, rule):
    helpers = """#ifdef __CUDA_ARCH__
        #define ARCH __CUDA_ARCH__
        #else
        #define ARCH 0
        #endif
        __device__ inline bool is_supported() { return ARCH < 1000; }
        __device__ inline void ignore(int*) {}
        [[noreturn]] __device__ inline void fail(int) { __trap(); __builtin_unreachable(); }
    """
    write(here, {"k.cu": helpers + PLAIN.replace("float sums", f"{test} float sums")})
    assert [rule for rule, *_ in check("k.cu", "-t", "sm_120").found] == [rule]


def test_one_sketch_serves_the_generations_that_see_the_same_code(here, check, device_steps):
    header = """[[noreturn]] __device__ inline void fail(int) { __trap(); __builtin_unreachable(); }
        __device__ inline int unused() {
        #if __CUDA_ARCH__ >= 1000
          return __clz(1);
        #endif
          return 0;
        }
        #ifdef __CUDA_ARCH__
        #define CHECK(ok) if (!(ok)) fail(__CUDA_ARCH__)
        #else
        #define CHECK(ok)
        #endif
    """
    write(
        here,
        {"k.h": header, "k.cu": '#include "k.h"\n' + PLAIN.replace("float sums", "CHECK(x); float sums")},
    )
    assert check("k.cu", "-t", "sm_90,sm_100,sm_120a").report["summary"]["safe"] == 1
    assert [step.tool for step in device_steps] == ["cicc", "ptxas"]


def test_figures_never_come_from_another_generations_ptx(here, check, device_steps):
    write(here, {"k.cu": PLAIN.replace("__launch_bounds__(128)", "").replace("1, 128", "1, 288")})
    plain = check("k.cu", "-t", "sm_90,sm_120")
    assembled = {
        step.text.partition(b".target ")[2].split()[0]: step.command
        for step in device_steps
        if step.tool == "ptxas"
    }
    assert "-arch=sm_120" in assembled[b"sm_120"]
    assert plain.report["kernels"] == check("k.cu", "-t", "sm_90,sm_120", "--full").report["kernels"]


BESIDE_A_LIBRARY = """\
#include <cub/device/device_reduce.cuh>
template <int count> __global__ void k(float* x, int rounds) {
  float sums[count] = {};
  for (int round = 0; round < rounds; ++round)
  #pragma unroll
    for (int i = 0; i < count; ++i) sums[i] = sums[i] * 0.5f + x[(round * count + i) * 1024 + threadIdx.x];
  #pragma unroll
  for (int i = 0; i < count; ++i) x[i * 1024 + threadIdx.x] = sums[i];
}
template <int count> void launch(float* x, int rounds) { k<count><<<1, 1024>>>(x, rounds); }
void run(float* x, int rounds) { launch<COUNT>(x, rounds); }
void sum(void* room, size_t bytes, float* x, int n) { cub::DeviceReduce::Sum(room, bytes, x, x, n); }
"""


@pytest.mark.parametrize(("count", "rules"), [(4, []), (96, ["registers"])], ids=["fits", "fails"])
def test_a_librarys_kernels_are_optimised_only_to_confirm_a_finding(here, check, device_steps, count, rules):
    write(here, {"k.cu": BESIDE_A_LIBRARY.replace("COUNT", str(count))})
    plain = check("k.cu", "-t", "sm_90")
    assert [rule for rule, *_ in plain.found] == rules
    optimised = [s for s in device_steps if s.tool == "cicc" and b"#pragma unroll\n" in s.text]
    assert b"DeviceReduce::Sum(room" not in optimised[0].text
    assert (len(optimised) > 1) == bool(rules)
    full = check("k.cu", "-t", "sm_90", "--full")
    assert judged(plain) == judged(full)
    assert plain.report["kernels"]
    assert all(each in full.report["kernels"] for each in plain.report["kernels"])


@pytest.mark.parametrize(("for_each_sm", "compiles"), [(1, 1), (7, 2)], ids=["roomy", "too many"])
def test_a_cooperative_grid_is_confirmed_only_near_its_limit(
    here, check, device_steps, for_each_sm, compiles
):
    source = f"""__global__ void k(float* x) {{ x[threadIdx.x] = 1; }}
        void run(float* x) {{
          int sms;
          cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
          void* arguments[] = {{&x}};
          cudaLaunchCooperativeKernel((void*)k, {for_each_sm} * sms, 256, arguments);
        }}"""
    write(here, {"k.cu": source})
    plain = check("k.cu", "-t", "sm_80,sm_86")
    assert sum(step.tool == "cicc" for step in device_steps) == compiles
    assert judged(plain) == judged(check("k.cu", "-t", "sm_80,sm_86", "--full"))
