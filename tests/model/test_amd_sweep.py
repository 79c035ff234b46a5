"""The model against clang's resource remarks, on every AMD target and wave size."""

import random
import re

import pytest
from targets.toolkit import NEWER_THAN_CLANG, run

import launchfit as lf
from launchfit.evidence.compilers.clang import find_clang
from launchfit.model.amd import total_vgprs
from launchfit.model.judge import register_cap
from launchfit.targets import known_targets

KERNELS_A_TARGET = 60
AMD = [gpu for gpu in known_targets() if gpu.vendor == "amd" and gpu.name not in NEWER_THAN_CLANG]
BUILDS = [(gpu.name, lanes) for gpu in AMD for lanes in gpu.wave_sizes]


def kernel_ir(index, threads, lds, clobbers):
    """A kernel for just this block size, which claims registers by naming the highest."""
    constraints = ",".join(["v" if lds else "i", *(f"~{{{register}}}" for register in clobbers)])
    operand = f"ptr addrspace(3) @lds{index}" if lds else "i32 0"
    return f"""
        @lds{index} = internal addrspace(3) global [{lds or 1} x i8] poison
        define amdgpu_kernel void @k{index}() "amdgpu-flat-work-group-size"="{threads},{threads}" {{
          call void asm sideeffect "", "{constraints}"({operand})
          ret void
        }}"""


def compile_ir(gpu, lanes, kernels):
    command = [find_clang().path, "--target=amdgcn-amd-amdhsa", f"-mcpu={gpu.name}"]
    command += ["-x", "ir", "-", "-nogpulib", "-O1", "-S", "-o", "-"]
    flags = [
        "-Rpass-analysis=kernel-resource-usage",
        *(["-mwavefrontsize64"] if lanes != gpu.warp_size else []),
    ]
    return run(*command, *flags, stdin='target triple = "amdgcn-amd-amdhsa"\n' + "".join(kernels))


def remarks(result):
    """Each kernel's figures, by clang's names for them."""
    assert result.returncode == 0, result.stderr[-2000:]
    return [
        {name: int(count) for name, count in re.findall(r"(\w+)(?: Size)?(?: \[\S+\])?: (\d+) \[-R", part)}
        for part in result.stderr.split("Function Name:")[1:]
    ]


def sample(rng, gpu, lanes):
    threads = rng.choice([lanes, 256, rng.randint(1, 256), rng.randint(1, 1024)])
    granules = gpu.max_smem_per_block // gpu.smem_granule
    # clang 22 does not round LDS up to the granule, as the hardware does.
    lds = gpu.smem_granule * rng.choice([0, 0, rng.randint(1, 12), rng.randint(1, granules)])
    most = min(register_cap(threads, gpu), 256)
    clobbers = [f"v{rng.choice([rng.randrange(24), rng.randrange(most)])}", f"s{rng.randrange(40, 100)}"]
    if gpu.agprs != "none" and rng.random() < 0.3:
        clobbers.append(f"a{rng.randrange(most)}")
    return threads, lds, clobbers


@pytest.mark.parametrize(("name", "lanes"), BUILDS)
def test_waves_per_simd(name, lanes):
    gpu, rng = lf.target(name), random.Random(f"{name}/{lanes}")
    cases = [sample(rng, gpu, lanes) for _ in range(KERNELS_A_TARGET)]
    result = compile_ir(gpu, lanes, [kernel_ir(index, *case) for index, case in enumerate(cases)])
    recorded = map(int, re.findall(r"\.vgpr_count: +(\d+)", result.stdout))
    compared = 0
    for (threads, *_), figures, vgprs in zip(cases, remarks(result), recorded, strict=True):
        assert total_vgprs(figures["VGPRs"], figures.get("AGPRs", 0), gpu) == vgprs
        kernel = lf.Kernel(vgprs, figures["LDS"], scalar_registers=figures["TotalSGPRs"], wave_size=lanes)
        verdict = lf.judge(kernel, lf.Launch(block=(threads, 1, 1)), gpu)
        if verdict.error:
            # The clobbers overran the block's share of registers, so its waves do not fit the SIMDs.
            assert figures["Occupancy"] * gpu.sub_partitions * lanes < threads
        else:
            assert verdict.waves_per_simd == figures["Occupancy"], (kernel, threads)
            compared += 1
    assert compared > KERNELS_A_TARGET * 0.8


@pytest.mark.parametrize("name", sorted({name for name, _ in BUILDS}))
def test_clang_agrees_on_the_most_registers_and_lds_of_a_full_block(name):
    gpu = lf.target(name)
    lanes, cap, lds = gpu.warp_size, register_cap(1024, gpu), gpu.max_smem_per_block
    kernels = [kernel_ir(extra, 1024, lds, [f"v{cap - 1 + extra}"]) for extra in (0, 1)]
    fitting, over = (figures["Occupancy"] for figures in remarks(compile_ir(gpu, lanes, kernels)))
    assert fitting * gpu.sub_partitions * lanes >= 1024 > over * gpu.sub_partitions * lanes
    assert f"exceeds limit ({lds})" in compile_ir(gpu, lanes, [kernel_ir(0, 1024, lds + 1, [])]).stderr


@pytest.mark.parametrize(("name", "lanes"), BUILDS)
def test_clang_refuses_the_scratch_that_the_model_refuses(name, lanes):
    gpu = lf.target(name)
    oversized = """define amdgpu_kernel void @k(i32 %i) {
          %stack = alloca [4000000 x i8], addrspace(5)
          call void asm sideeffect "", "v"(ptr addrspace(5) %stack)
          ret void
        }"""
    limit = int(re.search(r"exceeds limit \((\d+)\)", compile_ir(gpu, lanes, [oversized]).stderr)[1])
    kernels = [lf.Kernel(32, scratch=size, wave_size=lanes) for size in (limit, limit + 1)]
    assert [lf.judge(k, lf.Launch(block=(64, 1, 1)), gpu).broken for k in kernels] == [None, "scratch"]


@pytest.mark.parametrize("name", ["gfx906", "gfx942", "gfx1030", "gfx1100"])
@pytest.mark.parametrize("threads", [768, 1024])
def test_clang_spills_down_to_the_register_cap(name, threads):
    gpu = lf.target(name)
    values = range(260)
    loads = "".join(f"%v{i} = load volatile i32, ptr addrspace(1) %p\n" for i in values)
    stores = "".join(f"store volatile i32 %v{i}, ptr addrspace(1) %p\n" for i in values)
    hungry = f"""define amdgpu_kernel void @k(ptr addrspace(1) %p)
        "amdgpu-flat-work-group-size"="1,{threads}" {{ {loads}{stores}ret void }}"""
    [figures] = remarks(compile_ir(gpu, gpu.warp_size, [hungry]))
    used = total_vgprs(figures["VGPRs"], figures.get("AGPRs", 0), gpu)
    assert figures["ScratchSize"] > 0
    assert used == lf.judge(lf.Kernel(used), lf.Launch(block=(threads, 1, 1)), gpu).register_cap
