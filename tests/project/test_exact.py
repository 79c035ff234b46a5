"""Programs that pass a check of anything less than the real build, and what `--quick` may leave out."""

import subprocess

import pytest
from project.samples import nvcc, write

SUMS = """float v[120];
#pragma unroll
  for (int i = 0; i < 120; ++i) v[i] = in[i * 1024 + threadIdx.x];
  for (int t = 0; t < n; ++t)
#pragma unroll
    for (int i = 0; i < 120; ++i) v[i] = v[i] * v[(i + 1) % 120] + 1;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 120; ++i) sum += v[i];
"""
STORE = "__global__ void k(float* x) { x[threadIdx.x] = 1; }\nvoid run(float* x) { k<<<1, 128>>>(x); }\n"
ARCH = "#ifdef __CUDA_ARCH__\n#define ARCH __CUDA_ARCH__\n#else\n#define ARCH 0\n#endif\n"

VIRTUAL_CALL = f"""struct Shape {{ __device__ virtual float hit(const float* in, int n) const = 0; }};
struct Mesh : Shape {{
  __device__ float hit(const float* in, int n) const override {{ {SUMS} return sum; }}
}};
__global__ void make(Shape** s) {{ *s = new Mesh; }}
__global__ void render(Shape** s, float* x, int n) {{ x[threadIdx.x] = (*s)->hit(x, n); }}
void run(Shape** s, float* x, int n) {{ make<<<1, 1>>>(s); render<<<1, 1024>>>(s, x, n); }}
"""
RANGE = """struct Row { float* p; };
__device__ inline float* begin(Row r) {
  __shared__ float tile[ARCH >= 860 ? 16384 : 4096];
  tile[threadIdx.x] = r.p[threadIdx.x];
  __syncthreads();
  return tile;
}
__device__ inline float* end(Row r) { return r.p; }
"""
RANGE_FOR = """__global__ void total(Row r, float* out) { float s = 0; for (float x : r) s += x; *out = s; }
void run(Row r, float* out) { total<<<1, 128>>>(r, out); }
"""
UNUSED = "__device__ inline int lane() {\n#if ARCH >= 860\n  return new_lane_id();\n#endif\n  return 0;\n}\n"
HOST_ERROR = "#if ARCH < 860\nstruct Old { int n; };\n#endif\ninline int count(Old old) { return old.n; }\n"
TRAPS = """__device__ inline bool supported(int arch) { return arch < 860; }
__global__ void k(float* x) { if (!supported(ARCH)) __trap(); x[threadIdx.x] = 1; }
void run(float* x) { k<<<1, 128>>>(x); }
"""
# Only once both loops are unrolled is it plain that each store puts back what was there.
WRITES_BACK = """__global__ void __launch_bounds__(128) k(float* x) {
  float v[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) v[i] = x[i];
  if (ARCH < 860) v[3] += 1;
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] = v[i];
}
void run(float* x) { k<<<1, 128>>>(x); }
"""


def faults(result):
    found = (each for each in result.report["findings"] if each["severity"] != "note")
    return [(each["rule"], *each["targets"]) for each in found]


@pytest.mark.parametrize(
    ("header", "source", "expected"),
    [
        ("", VIRTUAL_CALL, ("registers", "sm_80", "sm_86")),
        (RANGE, RANGE_FOR, ("shared-memory", "sm_86")),
        (UNUSED, STORE, ("unsupported-instruction", "sm_86")),
        (HOST_ERROR, STORE, ("unsupported-instruction", "sm_86")),
        ("", TRAPS, ("trap", "sm_86")),
        ("", WRITES_BACK, ("empty-kernel", "sm_86")),
    ],
    ids=["virtual call", "range-for", "unused function", "host code", "trap", "unrolled loops"],
)
def test_a_default_run_finds_what_the_real_build_has(here, check, header, source, expected):
    write(here, {"k.cuh": ARCH + header, "k.cu": f'#include "k.cuh"\n{source}'})
    assert faults(check("k.cu", "-t", "sm_80,sm_86")) == [expected]


def test_a_bound_that_leaves_wgmma_too_few_registers_does_not_pass(here, check):
    sums, operands = (",".join(map(form.format, range(128))) for form in ("%{}", '"+f"(d[{}])'))
    source = f"""__global__ void __launch_bounds__(512) gemm(float* out, long a, long b) {{
          float d[128] = {{}};
          asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 "
                       "{{{sums}}}, %128, %129, 1, 1, 1, 0, 0;"
                       : {operands} : "l"(a), "l"(b));
          for (int i = 0; i < 128; ++i) out[i * 512 + threadIdx.x] = d[i];
        }}
        void run(float* out, long a, long b) {{ gemm<<<1, 512>>>(out, a, b); }}"""
    write(here, {"k.cu": source})
    done = check("k.cu", "-t", "sm_90a")
    assert done.status == 2 and "registers" in done.report["problems"][0]["message"]


@pytest.mark.parametrize("flags", [("-Werror", "all-warnings"), ("-Xptxas", "-Werror")])
def test_a_warning_that_the_build_makes_an_error_is_one(here, check, flags):
    write(here, {"k.cu": STORE.replace("void k", "void __launch_bounds__(128, 16) k")})
    assert faults(check("k.cu", "-t", "sm_80,sm_86", "--", *flags)) == [("unsupported-instruction", "sm_86")]


def test_a_function_that_takes_more_registers_than_its_callers_bound_fails_the_link(here, check):
    caller = "__device__ float sums(const float*, int);\n"
    caller += "__global__ void __launch_bounds__(1024) k(float* x, int n) { *x = sums(x, n); }\n"
    callee = f"__device__ float sums(const float* in, int n) {{ {SUMS} return sum; }}"
    write(here, {"k.cu": caller + "void run(float* x) { k<<<1, 1024>>>(x, 9); }", "sums.cu": callee})
    done = check("k.cu", "sums.cu", "-t", "sm_80", "--", "-rdc=true")
    assert done.status == 1 and "calls function" in done.report["findings"][0]["notes"][0]


def test_an_opt_in_by_a_system_headers_initialiser_counts(here, check):
    header = """__global__ void tile(float* x) { extern __shared__ float s[]; x[0] = s[1]; }
        inline bool prepare() {
          return cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536) == 0;
        }
        static const bool is_ready = prepare();"""
    write(
        here,
        {
            "lib/lib.cuh": header,
            "k.cu": "#include <lib.cuh>\nvoid run(float* x) { tile<<<1, 64, 65536>>>(x); }",
        },
    )
    assert check("k.cu", "-t", "sm_80", "--", "-isystem", "lib").report["summary"]["safe"] == 1


def test_an_object_that_was_built_with_other_flags_is_not_believed(here, check):
    command = f"{nvcc()} -arch=sm_80 -c k.cu -o k.o"
    source = "#ifndef MOST\n#define MOST 64\n#endif\n" + STORE.replace(
        "void k", "void __launch_bounds__(MOST) k"
    )
    write(
        here,
        {"k.cu": source, "compile_commands.json": [{"directory": ".", "file": "k.cu", "command": command}]},
    )
    subprocess.run([*command.split(), "-DMOST=128"], check=True)
    assert faults(check("-p", ".", "-t", "sm_80")) == [("exceeds-bound", "sm_80")]


def test_the_macro_is_followed_into_a_function_that_only_a_range_for_calls(here, check):
    source = """struct Sizes { int both[2]; };
        inline const int* begin(const Sizes& s) { return s.both + (ARCH >= 800); }
        inline const int* end(const Sizes& s) { return s.both + (ARCH >= 800) + 1; }
        __global__ void k(float* x) { x[threadIdx.x] = ARCH; }
        void run(float* x) { for (int threads : Sizes{{64, 128}}) k<<<1, threads>>>(x); }"""
    write(here, {"k.cu": ARCH + source})
    assert faults(check("k.cu", "-t", "sm_80")) == [("host-arch-macro", "sm_80")]


def test_quick_names_what_its_proofs_assume(here, check):
    write(here, {"k.cuh": ARCH, "k.cu": f'#include "k.cuh"\n{WRITES_BACK}'})
    done = check("k.cu", "-t", "sm_80,sm_86", "--quick")
    assert done.report["summary"]["assumptions"] == {"sketched": 1}
    assert "without the optimiser: 1" in done.err


@pytest.mark.parametrize(
    ("header", "source"), [("", VIRTUAL_CALL), (RANGE, RANGE_FOR)], ids=["figures", "error"]
)
def test_quick_compiles_for_real_where_a_rule_needs_it(here, check, header, source):
    write(here, {"k.cuh": ARCH + header, "k.cu": f'#include "k.cuh"\n{source}'})
    assert check("k.cu", "-t", "sm_80,sm_86", "--quick").report == check("k.cu", "-t", "sm_80,sm_86").report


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


def test_too_much_static_shared_memory_is_found_in_a_kernel_that_nothing_launches(here, check):
    body = "__shared__ float s[20000]; s[threadIdx.x] = *x; __syncthreads(); *x = s[(int)*x];"
    write(here, {"k.cu": f"__global__ void k(float* x) {{ {body} }}\n"})
    assert [rule for rule, *_ in check("k.cu", "-t", "sm_90").found] == ["shared-memory"]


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


def test_a_kernel_that_a_librarys_guard_empties_is_found(here, check):
    header = "__device__ inline void put(float* x) {\n#if __CUDA_ARCH__ >= 900\n  *x = 1;\n#endif\n}\n"
    write(
        here,
        {"lib/put.h": header, "k.cu": "#include <put.h>\n" + STORE.replace("x[threadIdx.x] = 1", "put(x)")},
    )
    assert faults(check("k.cu", "-t", "sm_80", "--", "-isystem", "lib")) == [("empty-kernel", "sm_80")]
