"""A GPU is judged on the code that the build's flags leave it."""

import re
import subprocess

import pytest
from project.samples import nvcc, write
from targets.toolkit import CUDA

from launchfit.evidence.compilers.cuda import NvccToolchain
from launchfit.evidence.compilers.flags import read_flags
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.jobs.cache import Cache

GUARDED = """__global__ void k(float* x) {
#if __CUDA_ARCH__ TEST
  x[threadIdx.x] = 1;
#else
  __trap();
#endif
}
void run(float* x) { k<<<1, 128>>>(x); }
"""
PLAIN = "__global__ void k(float* x) { x[0] = 1; }\nvoid run(float* x) { k<<<1, 64>>>(x); }\n"


def gencode(*names):
    return [f"-gencode=arch=compute_{name},code=sm_{name}" for name in names]


def levels(result):
    return [(each["severity"], each["rule"], *each["targets"]) for each in result.report["findings"]]


@pytest.mark.parametrize(
    "flags",
    ["-arch=sm_90a", "-arch=compute_80 -code=sm_86,compute_80", "-gencode arch=compute_100f,code=sm_103"],
)
def test_the_images_are_those_that_nvcc_packs(here, flags):
    write(here, {"k.cu": PLAIN})
    subprocess.run([nvcc(), "-fatbin", *flags.split(), "k.cu"], check=True)
    dump = subprocess.run(
        [CUDA / "bin/cuobjdump", "-elf", "-ptx", "k.fatbin"], capture_output=True, text=True
    ).stdout
    packed = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", dump)
    images = NvccToolchain(find_nvcc(), (), str(here), Cache(here)).images(read_flags(flags.split(), "."))
    ours = [("elf" if each.machine else "ptx", each.code.partition("_")[2].rstrip("f")) for each in images]
    assert packed and sorted(ours) == sorted((kind, number.rstrip("f")) for kind, number in packed)


@pytest.mark.parametrize("flags", [gencode(80, 90), ["-arch=all-major"]], ids=["listed", "all-major"])
def test_an_older_cubin_that_traps_is_found(here, check, flags):
    write(here, {"k.cu": GUARDED.replace("TEST", ">= 890")})
    done = check("k.cu", "-t", "rtx4090,h100", "--", *flags)
    assert levels(done) == [("warning", "trap", "sm_89")]
    assert (
        "on sm_89 this is in the code for sm_80, which that GPU loads" in done.report["findings"][0]["notes"]
    )


def test_a_rebuild_is_judged_too_only_for_a_build_with_one_architecture(here, check):
    write(here, {"k.cu": GUARDED.replace("TEST", "< 860")})
    assert levels(check("k.cu", "-t", "sm_86", "--", *gencode(80, 90))) == []
    local = check("k.cu", "-t", "sm_86", "--", *gencode(80))
    assert levels(local) == [("warning", "trap", "sm_86")]
    assert "on sm_86 this is in a rebuild for that GPU" in local.report["findings"][0]["notes"]


def ptx_only(*names):
    return [f"-gencode=arch=compute_{name},code=compute_{name}" for name in names]


# The rows for sm_90 are what an H200 said.
@pytest.mark.parametrize(
    ("target", "flags", "ptx", "binary", "last"),
    [
        ("sm_89", gencode(80, 90), 80, 80, 900),
        ("sm_90", ["-arch=sm_86"], 86, 90, 860),
        ("sm_90", ptx_only(75, 89, 100), 89, 90, 1000),
        ("sm_90", ["-gencode=arch=compute_80,code=sm_90", *ptx_only(90)], 80, 90, 900),
    ],
    ids=["an older cubin", "PTX", "the newest PTX that loads", "a cubin before PTX"],
)
def test_host_code_is_told_of_that_code(here, check, target, flags, ptx, binary, last):
    test = f"f.ptxVersion == {ptx} && f.binaryVersion == {binary} && last({{__CUDA_ARCH_LIST__}}) == {last}"
    source = f"""#include <initializer_list>
        constexpr int last(std::initializer_list<int> all) {{ return all.end()[-1]; }}
        __global__ void k(float* x) {{ *x = 1; }}
        void run(float* x) {{
          cudaFuncAttributes f;
          cudaFuncGetAttributes(&f, k);
          k<<<1, {test} ? 2048 : 128>>>(x);
        }}"""
    write(here, {"k.cu": source})
    assert levels(check("k.cu", "-t", target, "--", *flags)) == [("error", "block-dims", target)]


@pytest.mark.parametrize(
    ("built", "asked", "level", "verdict"),
    [
        (("80", "100a"), "sm_100,sm_103", "error", "fails"),
        (("100a",), "sm_100,sm_103", "note", "safe"),
    ],
    ids=["several architectures", "one"],
)
def test_a_gpu_with_nothing_to_load(here, check, built, asked, level, verdict):
    write(here, {"k.cu": PLAIN, "other.cu": PLAIN.replace("k", "j").replace("run", "go")})
    done = check("k.cu", "other.cu", "-t", asked, "--", *gencode(*built))
    assert levels(done) == [(level, "no-image", "sm_103")]
    launch = done.report["launches"][0]
    assert launch["verdicts"] == {"sm_100": "safe", "sm_103": verdict}
    assert launch["assumptions"] == ["rebuilt"] * (verdict == "safe")


def test_a_kernel_that_the_host_keeps_from_a_gpu_needs_no_code_there(here, check):
    test = "int major; cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0); if (major < 10)"
    write(here, {"k.cu": PLAIN.replace("k<<<", f"{test} k<<<")})
    assert levels(check("k.cu", "-t", "sm_100", "--", *gencode(80, 90))) == []


def test_an_amd_gpu_with_nothing_to_load(here, check):
    write(here, {"k.hip": "#include <hip/hip_runtime.h>\n" + PLAIN})
    done = check("k.hip", "-t", "gfx1100", "--", "--offload-arch=gfx90a", "--offload-arch=gfx942")
    assert levels(done) == [("error", "no-image", "gfx1100")]
