"""AMD code objects and bundles, from clang."""

import subprocess
import sys
from pathlib import Path

import pytest
from evidence.binary import samples, writers

import launchfit as lf
from launchfit.evidence.binary import amdgpu, elf
from launchfit.evidence.binary.window import Window

ACCURACY = Path(__file__).parents[3] / "benchmarks/inspect_accuracy.py"
SEVERAL = "gfx90a:xnack+,gfx90a:xnack-,gfx906,gfx1030,gfx11-generic"


def test_a_host_object_equals_llvm_readelf(save):
    path = save("kernels.o", samples.hip(SEVERAL, "--offload-compress", "-DSPILL"))
    done = subprocess.run([sys.executable, ACCURACY, path], capture_output=True, text=True, check=False)
    assert done.stdout.splitlines()[1].split() == ["kernels.o", "25", "0", "0", "0"], done.stderr
    assert any(record.spill_bytes for record in lf.inspect(path).kernels)


@pytest.mark.parametrize("architecture", ["gfx942:sramecc+:xnack-", "gfx1201", "gfx1250", "gfx9-4-generic"])
def test_a_bare_code_object_names_its_target_and_its_stubs(save, architecture):
    kernels = {k.name: k for k in lf.inspect(save("a", samples.code_object(architecture))).kernels}
    assert {k.target for k in kernels.values()} == {architecture}
    assert {name: k.stub for name, k in kernels.items() if k.stub} == {"nothing": "empty", "stops": "trap"}
    assert (kernels["mirror"].static_smem, kernels["few_waves"].max_threads) == (1024, 256)
    assert 0 <= kernels["wide"].allocated_registers - kernels["wide"].registers < 16


def test_the_descriptor_gives_the_registers_that_are_allocated(save):
    [record] = lf.inspect(
        save("a", samples.code_object("gfx942:sramecc+:xnack-")), kernel="few_waves"
    ).kernels
    assert (record.registers, record.allocated_registers) == (2, 176)


def test_processor_numbers_agree_with_llvm(save):
    sample = samples.code_object("gfx1201")
    header = elf.read_header(Window.of_buffer(sample, len(sample)))
    files = [save(f"{number}.o", sample[:48] + bytes([number]) + sample[49:]) for number in range(0x20, 0x60)]
    text = subprocess.run(
        [f"llvm-readelf-{samples.LLVM}", "-h", *files], capture_output=True, text=True, check=True
    ).stdout
    theirs = [line.replace(",", " ").split()[2:3] for line in text.splitlines() if "Flags:" in line]
    known = {
        number: name[0] for number, name in enumerate(theirs, 0x20) if name and name[0].startswith("gfx")
    }
    assert len(known) > 45
    assert {number: amdgpu._processor(header._replace(flags=number)) for number in known} == known


@pytest.mark.parametrize("packing", [None, (1, 1), (2, 0), (2, 1), (3, 1)])
def test_bundles_follow_each_other_in_a_section(save, packing):
    items = {
        "host-x86_64-unknown-linux--": b"",
        "hipv4-amdgcn-amd-amdhsa--gfx1201": samples.code_object("gfx1201"),
    }
    data = (
        writers.bundle(items)
        if packing is None
        else writers.compressed_bundle(writers.bundle(items), *packing)
    )
    report = lf.inspect(save("a.so", writers.library(hip_fatbin=data + bytes(-len(data) % 4096) + data)))
    assert (report.problems, report.libraries[0].modules, len(report.kernels)) == ((), 2, 10)


def test_spirv_counts_as_jit_with_unknown_figures(save, cli):
    items = {
        "hipv4-amdgcn-amd-amdhsa--gfx1201": samples.code_object("gfx1201"),
        "hip-spirv64-amd-amdhsa--amdgcnspirv": writers.spirv("mirror", "wide"),
    }
    path = save("a.hipfb", writers.bundle(items))
    report = lf.inspect(path, targets=["gfx1201", "mi300x"], blocks={"mirror": 256})
    assert report.coverage == {"gfx1201": "native", "gfx942": "jit"}
    assert [(k.name, k.registers) for k in report.kernels if k.code == "portable"] == [
        ("mirror", None),
        ("wide", None),
    ]
    assert report.launches[0].verdicts == {"gfx1201": "safe", "gfx942": "unknown"}
    assert (
        "Unknown: the figures of the code that the driver compiles on gfx942."
        in cli("inspect", path, "-t", "gfx942").out
    )


def test_generic_targets_and_modes(save):
    path = save("kernels.o", samples.hip(SEVERAL, "--offload-compress", "-DSPILL"))
    report = lf.inspect(path, targets="gfx90a,gfx1100,gfx1151,gfx1200,gfx908")
    assert list(report.coverage.values()) == ["native", "native", "native", "none", "none"]
    assert {k.target for k in lf.inspect(path, targets="gfx90a:xnack+").kernels} == {"gfx90a:xnack+"}


@pytest.mark.parametrize(
    ("built", "asked", "coverage", "severities"),
    [
        ("gfx90a:xnack-", "gfx90a", "native", []),
        ("gfx90a:xnack-", "gfx90a:xnack+", "none", ["error"]),
        ("gfx90a:xnack+", "gfx90a:xnack+", "native", []),
        ("gfx90a:xnack+", "gfx90a:xnack-", "none", ["error"]),
        ("gfx90a:xnack+", "gfx90a", "partial", ["warning"]),
        ("gfx90a", "gfx90a:sramecc+:xnack+", "native", []),
        ("gfx90a:sramecc-", "gfx90a:sramecc+", "none", ["error"]),
        ("gfx9-generic", "gfx906", "native", []),
        ("gfx9-generic", "gfx90a", "none", ["error"]),
        ("gfx9-4-generic", "gfx950", "native", []),
        ("gfx12-generic", "gfx1250", "none", ["error"]),
        ("gfx1100", "gfx1101", "none", ["error"]),
    ],
)
def test_what_loads_where(save, built, asked, coverage, severities):
    code = samples.code_object("gfx942" if built.startswith("gfx9") else "gfx1201")
    path = save("a", writers.bundle({f"hipv4-amdgcn-amd-amdhsa--{built}": code}))
    report = lf.inspect(path, targets=asked, coverage=True)
    assert (report.coverage, [f.severity for f in report.findings]) == ({asked: coverage}, severities)
