"""The optimiser runs only where a figure is wanted, and the report is that of `--full` all the same."""

import pytest
from project.samples import write

from launchfit.evidence.source import emitter
from launchfit.evidence.source.device.ptx import Ptx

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


DIFFERS_ON_SM_90 = """\
template <int factor> static __device__ float scaled(float x) { return factor * x; }
static __device__ float twice(float x) { return scaled<2>(x); }
template <float (*first)(float)> static __device__ float then(float x) { return first(x) + 1; }
__device__ float never_called(float x) {
#if __CUDA_ARCH__ >= 900
  UNUSED;
#endif
  return x;
}
namespace own {
template <float (*change)(float), int count> __global__ void k(float* x) {
  #pragma unroll
  for (int i = 0; i < count; ++i) x[i] = change(x[i]);
#if __CUDA_ARCH__ >= 900
  if constexpr (count == 8) { USED; }
#endif
}
}
void run(float* x) { own::k<twice, 4><<<1, 128>>>(x); own::k<then<twice>, 8><<<1, 128>>>(x); }
"""


@pytest.mark.parametrize(
    ("used", "unused", "rules"),
    [
        ("x[0] = 1", "", []),
        ("__trap()", "", ["trap"]),
        ('asm volatile("tcgen05.wait::ld.sync.aligned;")', "", ["unsupported-instruction"]),
        ("", "__no_such_intrinsic()", ["unsupported-instruction"]),
    ],
    ids=["sound", "a trap", "a refused instruction", "an error in a function that nothing calls"],
)
def test_a_later_target_is_sketched_from_its_kernels_names(here, check, device_steps, used, unused, rules):
    write(here, {"k.cu": DIFFERS_ON_SM_90.replace("UNUSED", unused).replace("USED", used)})
    plain = check("k.cu", "-t", "sm_80,sm_90")
    assert [rule for rule, *_ in plain.found] == rules
    with_host_code = [b"void run(" in step.text for step in device_steps if step.tool == "cicc"]
    assert rules or with_host_code == [True, False]
    assert judged(plain) == judged(check("k.cu", "-t", "sm_80,sm_90", "--full"))


def test_kernels_that_only_a_later_targets_host_code_makes_are_compiled(here, check):
    source = """template <int count> __global__ void k(float* x) {
          __shared__ float s[count];
          #pragma unroll
          for (int i = 0; i < 4; ++i) s[threadIdx.x + i] = x[i];
          __syncthreads();
          x[0] = s[(int)x[1]];
        }
        void run(float* x) {
          k<256><<<1, 32>>>(x);
        #if __CUDA_ARCH__ >= 900
          k<20000><<<1, 32>>>(x);
        #endif
        }"""
    write(here, {"k.cu": source})
    plain = check("k.cu", "-t", "sm_80,sm_90")
    assert any(each["severity"] == "error" for each in plain.report["findings"])
    assert judged(plain) == judged(check("k.cu", "-t", "sm_80,sm_90", "--full"))


def test_too_much_static_shared_memory_is_found_in_a_kernel_that_nothing_launches(here, check):
    body = "__shared__ float s[20000]; s[threadIdx.x] = *x; __syncthreads(); *x = s[(int)*x];"
    write(here, {"k.cu": f"__global__ void k(float* x) {{ {body} }}\n"})
    assert [rule for rule, *_ in check("k.cu", "-t", "sm_90").found] == ["shared-memory"]


def test_a_librarys_own_kernels_are_compiled_for_one_target(here, check, device_steps, monkeypatch):
    monkeypatch.setattr(emitter, "_COSTLY", 300)
    write(here, {"k.cu": BESIDE_A_LIBRARY.replace("COUNT", "4")})
    plain = check("k.cu", "-t", "sm_75,sm_80,sm_90")
    assert sum(b"DeviceReduce::Sum(room" in step.text for step in device_steps) == 1
    assert judged(plain) == judged(check("k.cu", "-t", "sm_75,sm_80,sm_90", "--full"))


@pytest.mark.parametrize(("is_same", "whole_compiles"), [(True, 1), (False, 2)])
def test_one_kernel_among_many_is_confirmed_alone(
    here, check, device_steps, monkeypatch, is_same, whole_compiles
):
    monkeypatch.setattr(emitter, "_COSTLY", 300)
    if not is_same:
        monkeypatch.setattr(Ptx, "fingerprint", lambda module, kernel: str(len(module.text)))
    others = "".join(f"__global__ void other{at}(float* x) {{ x[0] = {at}; }}\n" for at in range(4))
    failing = BESIDE_A_LIBRARY.replace("COUNT", "96").splitlines()[1:-1]
    write(here, {"k.cu": others + "\n".join(failing)})
    plain = check("k.cu", "-t", "sm_80,sm_86")
    assert [rule for rule, *_ in plain.found] == ["registers"]
    compiles = [s for s in device_steps if s.tool == "cicc" and "-generate-line-info" not in s.command]
    assert any("compute_86" in step.command for step in compiles)
    assert sum(b"void run(" in step.text for step in compiles) == whole_compiles
    assert judged(plain) == judged(check("k.cu", "-t", "sm_80,sm_86", "--full"))


def test_a_fingerprint_covers_what_a_kernel_calls_but_not_where_it_stands():
    def fingerprint(number, label):
        helper = f"\n.func f()\n{{\nmov.u32 %r1, {number};\nret;\n}}"
        kernel = f"\n.entry k()\n{{\n$L__BB{label}_1:\n call.uni f, ();\nret;\n}}\n"
        return Ptx((helper + kernel).encode()).fingerprint("k")

    assert fingerprint(1, 0) == fingerprint(1, 7) != fingerprint(2, 7)


@pytest.mark.parametrize(
    ("argument", "is_safe"), [("job->threads", True), ("job->own", False), ("job", False)]
)
def test_a_launch_by_the_template_may_write_just_what_it_is_given(here, check, argument, is_safe):
    source = f"""struct Job {{ int threads, own[2]; }};
        template <class T> __global__ void first(T) {{}}
        __global__ void second() {{}}
        template <class T> auto kernel_for(T) {{ return first<T>; }}
        void run(Job* job) {{
          if (job->threads < 1 || job->threads > 1024) return;
          cudaLaunchConfig_t config = {{dim3(1), dim3(1)}};
          cudaLaunchKernelEx(&config, kernel_for({argument}), {argument});
          second<<<1, job->threads>>>();
        }}"""
    write(here, {"k.cu": source})
    [launch] = (
        each for each in check("k.cu", "-t", "sm_90").report["launches"] if "second" in each["kernel"]
    )
    assert (launch["verdicts"]["sm_90"] == "safe") == is_safe
