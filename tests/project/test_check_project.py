"""`check -p` with the real compilers."""

import shutil

import msgspec
import pytest
from project.samples import TOO_WIDE, nvcc, tree, write

import launchfit
from launchfit.jobs.runner import Runner


def test_a_build_is_checked_and_then_only_what_changed(here, check, compiled, monkeypatch):
    def entry(name, *flags):
        words = [
            "ccache",
            nvcc(),
            "-I../inc dir",
            "-arch=sm_121",
            "-Xcompiler=-MD",
            *flags,
            "-c",
            f"../{name}",
        ]
        return {"directory": str(here / "build"), "file": f"../{name}", "arguments": words}

    monkeypatch.setenv("LAUNCHFIT_CACHE", str(here / "cache"))
    launch = '#include "k.cuh"\nvoid run(float* x) { scale<<<1, THREADS>>>(x); }\n'
    files = {
        "inc dir/k.cuh": "__global__ void scale(float* x);\n",
        "my src/k.cu": "__global__ void __launch_bounds__(BOUND) scale(float* x) { x[threadIdx.x] *= 2; }\n",
        "my src/run.cu": launch,
        "build/compile_commands.json": [
            entry("my src/k.cu", "-DBOUND=256", "-o", "static.o"),
            entry("my src/k.cu", "-DBOUND=256", "-o", "shared.o"),
            entry("my src/run.cu", "-DTHREADS=512"),
        ],
    }
    write(here, files)
    before = tree("build")
    first = check("-p", "build")
    assert (first.status, first.found) == (1, [("exceeds-bound", "my src/run.cu", 2)])
    assert first.report["targets"] == ["sm_121"] and tree("build") == before

    # As CI does it: a fresh checkout, and the cache out of an archive.
    shutil.make_archive("saved", "tar", "cache")
    shutil.rmtree("cache")
    shutil.unpack_archive("saved.tar", "cache")
    write(here, files)
    compiled.clear()
    assert check("-p", "build").report == first.report and not compiled

    write(here, {"my src/run.cu": launch.replace("THREADS", "THREADS / 2")})
    assert launchfit.check(build="build").summary.safe == 1
    assert any(b"run.cu" in data for data in compiled) and not any(b"src/k.cu" in data for data in compiled)


def test_each_file_of_a_mixed_build_keeps_its_vendor(here, check):
    write(
        here,
        {
            "a.cu": TOO_WIDE,
            "b.cpp": "#include <hip/hip_runtime.h>\n" + TOO_WIDE,
            "compile_commands.json": [
                {"directory": ".", "file": "a.cu", "command": "/gone/nvcc --use_fast_math -c a.cu"},
                {"directory": ".", "file": "b.cpp", "command": "/gone/hipcc --offload-arch=gfx906 -c b.cpp"},
                {"directory": ".", "file": "made_later.cu", "command": "nvcc -c made_later.cu"},
            ],
        },
    )
    done = check("-p", ".", "-t", "sm_90,gfx90a")
    assert [(each["file"], each["targets"]) for each in done.report["findings"]] == [
        ("a.cu", ["sm_90"]),
        ("b.cpp", ["gfx90a"]),
        ("b.cpp", ["gfx90a"]),
    ]
    assert [rule for rule, *_ in done.found] == ["exceeds-bound", "exceeds-bound", "no-image"]
    assert done.status == 2 and done.report["problems"] == [
        {"file": "made_later.cu", "message": "no such file"}
    ]
    assert "/gone/nvcc is not here" in done.err

    nothing = check("-p", ".", "a.cu", "-t", "gfx90a")
    assert nothing.status == 2 and "nothing was checked for gfx90a" in nothing.err


def test_an_instruction_of_the_builds_own_variant_is_no_error(here, check):
    source = """__global__ void shrink() {
#if __CUDA_ARCH__ >= 1200
  asm volatile("{ .reg .b8 t; cvt.rn.satfinite.e2m1x2.f32 t, 0f00000000, 0f00000000; }");
#endif
}"""
    command = f"{nvcc()} -gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_120a,code=sm_120a -c a.cu"
    write(
        here,
        {"a.cu": source, "compile_commands.json": [{"directory": ".", "file": "a.cu", "command": command}]},
    )
    assert [rule for rule, *_ in check("a.cu", "-t", "sm_90,sm_120").found] == ["unsupported-instruction"]
    built = check("-p", ".", "-t", "sm_90,sm_120")
    assert (built.status, built.report["targets"]) == (0, ["sm_90", "sm_120a"])
    assert "sm_120 is checked as sm_120a" in built.err


BY_VARIABLE = """\
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#if __CUDA_ARCH__ == 800
#define BOUND 1024
#else
#define BOUND 128
#endif
__global__ void __launch_bounds__(BOUND) fill(int *out) { out[threadIdx.x] = 1; }
void run(int *out) { fill<<<1, THREADS>>>(out); }
"""


@pytest.mark.parametrize(
    ("variable", "flags", "command", "gpu"),
    [
        ("NVCC_APPEND_FLAGS", "-gencode=arch=compute_80,code=sm_80 -t4", "nvcc_wrapper -Wall", "sm_120"),
        ("HIPCC_COMPILE_FLAGS_APPEND", "-parallel-jobs=4", "hipcc --offload-arch=gfx12-generic", "gfx1201"),
    ],
)
def test_flags_in_the_environment_count_but_choose_no_architecture(
    here, check, monkeypatch, variable, flags, command, gpu
):
    monkeypatch.setenv(variable, f"{flags} -DTHREADS=256")
    entry = {"directory": str(here), "file": "k.cpp", "command": f"{command} -c k.cpp"}
    write(here, {"k.cpp": BY_VARIABLE, "compile_commands.json": [entry]})
    done = check("-p", ".", "-t", gpu)
    assert (done.status, done.found[0]) == (1, ("exceeds-bound", "k.cpp", 10)), done.err


def test_after_an_edit_only_what_depends_on_it_is_analysed_again(here, check, monkeypatch):
    launch = "__global__ void k_{0}(int* p) {{ *p = 1; }}\nvoid {0}(int* p) {{ k_{0}<<<1, {1}>>>(p); }}\n"
    files = {
        "a.cu": "int threads();\n" + launch.format("a", "threads()"),
        "b.cu": launch.format("b", 32) + "int threads() { return 64; }\n",
        "c.cu": launch.format("c", 32),
    }
    analysed, run_module = [], Runner.run_module

    def counted(runner, module, request, texts):
        analysed.append(msgspec.msgpack.decode(request)["file"].rpartition("/")[2])
        return run_module(runner, module, request, texts)

    def after(old, new):
        write(here, files | {"b.cu": files["b.cu"].replace(old, new)})
        analysed.clear()
        return check(*files, "-t", "sm_90").status, sorted(analysed)

    monkeypatch.setattr(Runner, "run_module", counted)
    assert after("", "") == (0, ["a.cu", "b.cu", "c.cu"])
    assert after("*p = 1", "*p = 2") == (0, [])
    assert after("64", "2048") == (1, ["a.cu", "b.cu"])
