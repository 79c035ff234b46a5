"""Seeded device programs whose faults are known, held against `check`, `check --full` and `nvcc -c`.

A file holds several programs, each in its own namespace and header, since a compiler spends most of a small
file's time on CUDA's headers. At most one of them may fail to compile, so that none hides another's error.
"""

import subprocess
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

import launchfit
from launchfit.evidence.compilers.nvcc import find_nvcc

PER_FILE = 8


def gencode(*numbers):
    return [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]


# The flags that choose architectures, and the `__CUDA_ARCH__` of the code that each GPU then runs.
BUILDS = [
    ([], {"sm_80": 800, "sm_86": 860}),
    ([], {"sm_90": 900, "sm_120": 1200}),
    ([], {"sm_75": 750, "sm_100": 1000}),
    ([], {"sm_120": 1200}),
    ([], {"sm_89": 890}),
    (gencode(80, 90), {"sm_89": 800, "sm_90": 900}),
    (gencode(86, 120), {"sm_89": 860, "sm_121": 1200}),
    ([*gencode(75), "-gencode=arch=compute_90,code=compute_90"], {"sm_75": 750, "sm_120": 900}),
]
FLAGS = [
    *([[]] * 4),
    ["-O3", "--use_fast_math"],
    ["-lineinfo"],
    ["-std=c++20"],
    ["-maxrregcount=48"],
    ["-rdc=true"],
    ["-Xptxas", "-O1"],
    ["-Xptxas", "-warn-spills,-Werror"],
    ["-G"],
]
RANGES = [(800, 1000), (750, 860), (860, 1300), (900, 1300), (750, 1200), (800, 890), (1000, 1300)]
"""The architectures that a guard accepts."""
ARCHITECTURES = (750, 800, 860, 890, 900, 1000, 1200)

PRELUDE = """\
#ifdef __CUDA_ARCH__
#define ARCH __CUDA_ARCH__
#else
#define ARCH 0
#endif
"""
# Each defines `accepted()`, which the optimiser can evaluate. Only some are plain to the front end.
TESTS = [
    "__device__ constexpr bool accepted() {{ return ARCH >= {low} && ARCH < {high}; }}",
    "__device__ inline bool within(int arch) {{ return arch >= {low} && arch < {high}; }}\n"
    "__device__ inline bool accepted() {{ return within(ARCH); }}",
    "__device__ inline bool accepted() {{\n#if ARCH >= {low} && ARCH < {high}\n  return true;\n#else\n"
    "  return false;\n#endif\n}}",
    "template <int arch> struct Traits {{ enum {{ known = arch >= {low} && arch < {high} }}; }};\n"
    "__device__ inline bool accepted() {{ return Traits<ARCH>::known; }}",
    "__device__ inline bool accepted() {{\n  const int known[] = {{{listed}}};\n  bool found = false;\n"
    "#pragma unroll\n  for (int i = 0; i < sizeof known / sizeof *known; ++i) found |= known[i] == ARCH;\n"
    "  return found;\n}}",
]
STUBS = [
    "if (!accepted()) __trap();\n  {work}",
    "if (accepted()) {{ {work} }}",
    "if (!accepted()) return;\n  {work}",
]
REFUSALS = [
    "return no_such_function(x);",
    'static_assert(ARCH == 0, "unsupported"); return x;',
    "__shared__ float tile[16384]; tile[threadIdx.x] = x; __syncthreads(); return tile[int(x)];",
    'asm volatile("tcgen05.wait::ld.sync.aligned;"); return x;',
]
HEAVY = """float v[100];
#pragma unroll
  for (int i = 0; i < 100; ++i) v[i] = in[i * 1024 + threadIdx.x];
  for (int t = 0; t < int(x); ++t)
#pragma unroll
    for (int i = 0; i < 100; ++i) v[i] = v[i] * v[(i + 1) % 100] + 1;
#pragma unroll
  for (int i = 0; i < 100; ++i) x += v[i];
  return x;"""
# Ways for a kernel to reach `step`, each as declarations and a statement.
ROUTES = [
    ("", "out[threadIdx.x] = step(out[0], out);"),
    (
        "template <class T> __device__ T through(T x, const T* in) { return step(x, in); }",
        "out[threadIdx.x] = through(out[0], out);",
    ),
    (
        "struct Row { float* p; };\n"
        "__device__ inline float* begin(Row r) { return r.p + int(step(*r.p, r.p)); }\n"
        "__device__ inline float* end(Row r) { return r.p + 64; }",
        "float sum = 0; for (float x : Row{out}) sum += x; out[threadIdx.x] = sum;",
    ),
    (
        "struct Sum { float* p; };\n"
        "__device__ inline float operator+(Sum s, float x) { return step(x, s.p); }",
        "out[threadIdx.x] = Sum{out} + out[0];",
    ),
    (
        "struct Shape { __device__ virtual float hit(const float* in) const = 0; };\n"
        "struct Mesh : Shape { __device__ float hit(const float* in) const override "
        "{ return step(*in, in); } };\n"
        "__global__ void make(Shape** shape) { *shape = new Mesh; }",
        "out[threadIdx.x] = (*(Shape**)out)->hit(out);",
    ),
    (
        "__device__ float other(float x, const float*) { return -x; }\n"
        "__device__ float (*table[])(float, const float*) = {step, other};",
        "out[threadIdx.x] = table[int(out[1])](out[0], out);",
    ),
]
BLOCK_REDUCE = (
    "",
    "using Reduce = cub::BlockReduce<float, 128>; __shared__ Reduce::TempStorage room;"
    " out[threadIdx.x] = Reduce(room).Sum(step(out[0], out));",
)


class Program(NamedTuple):
    header: str
    body: str
    fails_outside: tuple[int, int] | None
    """The architectures beyond which its launch must not be called safe."""
    is_predictable: bool
    """Whether it must be called safe within them."""


def program(random, *, may_be_refused, has_cub, tells_stubs):
    low, high = random.choice(RANGES)
    kind = random.choice(["sound", "stub", "stub", "bound", *(["heavy"] if random.random() < 0.3 else [])])
    kind = "refused" if may_be_refused else kind
    declarations, work = BLOCK_REDUCE if has_cub and random.random() < 0.4 else random.choice(ROUTES)
    listed = ", ".join(str(each) for each in ARCHITECTURES if low <= each < high)
    outside = f"ARCH && (ARCH < {low} || ARCH >= {high})"
    step, bound, threads, extra = "return x + 1;", "", 128, ""
    if kind == "stub":
        extra = random.choice(TESTS).format(low=low, high=high, listed=listed)
        work = random.choice(STUBS).format(work=work)
    elif kind == "bound":
        extra = f"#if {outside}\nconstexpr int most = 64;\n#else\nconstexpr int most = 128;\n#endif"
        bound = "__launch_bounds__(most) "
    elif kind == "heavy":
        step, threads = HEAVY, 1024
        bound = random.choice(["", "__launch_bounds__(1024) "])
    elif kind == "refused":
        guarded = f"\n#if {outside}\n  {random.choice(REFUSALS)}\n#else\n  return x + 1;\n#endif\n"
        place = random.choice(["used", "used", "unused", "host"])
        step = guarded if place == "used" else step
        if place == "unused":
            extra = f"__device__ inline float unused(float x) {{{guarded}}}"
        elif place == "host":
            extra = f"#if !({outside})\nstruct Legacy {{ int n; }};\n#endif\n"
            extra += "inline int count(Legacy old) { return old.n; }"
    header = f"{extra}\n__device__ inline float step(float x, const float* in) {{ {step} }}\n{declarations}\n"
    template = random.random() < 0.5
    body = (
        f"{'template <int> ' * template}__global__ void {bound}kernel(float* out) {{\n  {work}\n}}\n"
        f"void run(float* out) {{ kernel{'<1>' * template}<<<1, {threads}>>>(out); }}\n"
    )
    is_told = kind == "bound" or (kind == "stub" and tells_stubs)
    return Program(header, body, (low, high) if is_told else None, is_told or kind == "sound")


def write_file(folder, seed):
    """Returns the programs, the flags and the architecture of each GPU's code."""
    random = Random(seed)
    (architectures, runs), flags = random.choice(BUILDS), random.choice(FLAGS)
    has_cub, refused = random.random() < 0.1, random.randrange(3 * PER_FILE)
    # Under -G a stub's dead code stays. Beside a refusal, no target on which it works may compile.
    tells_stubs = "-G" not in flags and refused >= PER_FILE
    programs = [
        program(random, may_be_refused=at == refused, has_cub=has_cub, tells_stubs=tells_stubs)
        for at in range(PER_FILE)
    ]
    (folder / "include").mkdir()
    text = "#include <cub/block/block_reduce.cuh>\n" * has_cub + PRELUDE
    for at, each in enumerate(programs):
        (folder / f"include/p{at}.cuh").write_text(f"namespace p{at} {{\n{each.header}}}\n")
        text += f'#include "p{at}.cuh"\nnamespace p{at} {{\n{each.body}}}\n'
    (folder / "k.cu").write_text(text)
    return programs, architectures, [*flags, random.choice(["-I", "-isystem"]), str(folder / "include")], runs


def judged(report):
    findings = [each for each in report.findings if each.severity != "note"]
    return findings, [(each.kernel, each.verdicts) for each in report.launches], report.problems


def trial(folder: Path, seed):
    """What was counted in one file, and what was wrong."""
    programs, architectures, flags, runs = write_file(folder, seed)
    arguments = [folder / "k.cu"], list(runs), [*flags, *architectures]
    default, full = (launchfit.check(*arguments, full=is_full, jobs=1) for is_full in (False, True))
    wrong = [] if judged(default) == judged(full) else ["the default run differs from --full"]
    codes = architectures or gencode(*(name.removeprefix("sm_") for name in runs))
    command = [find_nvcc().path, "-c", *flags, *codes, "k.cu"]
    builds = subprocess.run(command, cwd=folder, capture_output=True).returncode == 0
    refusals = [each for each in default.findings if "does not compile" in each.message]
    # The linker's refusals come after `nvcc -c`.
    own = [each for each in refusals if not any("calls function" in note for note in each.notes)]
    if builds == bool(own or default.problems):
        wrong.append(f"nvcc -c {'succeeds' if builds else 'fails'}, and check says otherwise")
    counts = Counter(files=1, programs=PER_FILE, refused=int(not builds))
    verdicts = {each.kernel.partition("::")[0]: each.verdicts for each in default.launches if each.kernel}
    for at, each in enumerate(programs if not default.problems else ()):
        for target, architecture in runs.items():
            verdict, (low, high) = verdicts[f"p{at}"][target], each.fails_outside or (0, 10_000)
            counts[verdict] += 1
            if verdict == "safe" and not low <= architecture < high:
                wrong.append(f"p{at} is called safe on {target}")
            if verdict != "safe" and low <= architecture < high and each.is_predictable and not refusals:
                wrong.append(f"p{at} is not called safe on {target}")
    return counts, [f"seed {seed}: {each}" for each in wrong]
