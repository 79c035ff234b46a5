"""The stand-in's tables, ranges and collectives, each against something that can prove it wrong."""

import re
import struct
import subprocess
from pathlib import Path

import pytest
from evidence.binary import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from targets.toolkit import CUDA

from launchfit.cpp.names import parameter_types
from launchfit.evidence.binary.interface import Interface
from launchfit.evidence.compilers.clang import find_hip
from launchfit.evidence.standin import build, interfaces
from launchfit.evidence.standin.collectives import Collectives
from launchfit.evidence.standin.messages import Post

LIBRARY = Path(build.__file__).with_name("library")


def test_every_function_that_is_served_is_one_that_a_vendor_declares():
    libraries = "cublas", "cudnn", "nccl"
    # Only compilers call the first. The rest are older names, or are declared in other headers.
    undeclared = re.compile(r"__|cu(da)?Profiler|nvmlDeviceGetComputeRunningProcesses_v2")
    unknown = interfaces.handlers().keys() - interfaces.declared_functions()
    assert [name for name in unknown if not (name.startswith(libraries) or undeclared.match(name))] == []


@pytest.mark.parametrize(
    ("layout", "struct_name", "header"),
    [
        ("cuda-13", "cudaDeviceProp", "cuda_runtime_api.h"),
        ("hip-6", "hipDeviceProp_tR0600", "hip/hip_runtime_api.h"),
    ],
)
def test_the_layouts_are_the_headers(layout, struct_name, header):
    size, fields = interfaces.properties_layout(layout)
    # A reserved field gives way to new ones.
    checks = [
        f"offsetof({struct_name}, {name}) == {field.offset}"
        for name, field in fields.items()
        if "eserved" not in name
    ]
    text = f"#include <{header}>\n" + "".join(
        f"static_assert({each});\n" for each in [*checks, f"sizeof({struct_name}) == {size}"]
    )
    command = [
        "g++",
        "-xc++",
        "-fsyntax-only",
        "-D__HIP_PLATFORM_AMD__",
        f"-I{CUDA}/include",
        f"-I{find_hip().root}/include",
        "-",
    ]
    assert len(checks) > 50 and subprocess.run(command, input=text, text=True).returncode == 0


def test_the_next_definition_of_a_function_is_still_looked_up_from_its_caller(tmp_path):
    """It would lead back to the wrapper if the stand-in's `dlsym` made no tail call."""
    wrapper = '#include <dlfcn.h>\nint getpid(void) { return dlsym(RTLD_NEXT, "getpid") == (void*)getpid; }'
    subprocess.run(
        ["cc", "-xc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-", "-o", tmp_path / "w.so"],
        input=wrapper,
        text=True,
        check=True,
    )
    subprocess.run(
        ["cc", "-xc", "-", "-o", tmp_path / "m"],
        input="int getpid(); int main() { return getpid(); }",
        text=True,
        check=True,
    )
    assert (
        subprocess.run(
            [tmp_path / "m"], env={"LD_PRELOAD": f"{build.stand_in_library()} {tmp_path}/w.so"}
        ).returncode
        == 0
    )


@pytest.fixture(scope="module")
def edit_ranges(tmp_path_factory):
    program = tmp_path_factory.mktemp("ranges") / "edit"
    subprocess.run(
        ["cc", f"-I{LIBRARY}", Path(__file__).with_name("programs") / "edit_ranges.c", "-o", program],
        check=True,
    )
    return program


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from("jr"), st.integers(1, 40), st.integers(1, 40)), max_size=25))
def test_ranges_hold_what_a_set_does_in_the_fewest_pieces(edit_ranges, edits):
    members = set()
    for operation, start, end in edits:
        members = members | {*range(start, end)} if operation == "j" else members - {*range(start, end)}
    text = "\n".join(" ".join(map(str, edit)) for edit in edits)
    bounds = list(
        map(int, subprocess.run([edit_ranges], input=text, text=True, capture_output=True).stdout.split())
    )
    assert bounds == [at for at in range(42) if (at in members) != (at - 1 in members)]


@pytest.mark.parametrize("padding", [24, 9000])
def test_parameters_lie_where_the_compiler_says(padding):
    source = f"struct S {{ char c[{padding}]; }}; __device__ int v[5];"
    source += 'extern "C" __global__ void k(int a, S b, int* c) { *c = b.c[a]; }'
    command = samples.NVCC, "-cubin", "-gencode=arch=compute_80,code=sm_120", "k.cu", "-o", "out"
    interface = Interface(samples.produce(*command, inputs={"k.cu": source.encode()}))
    assert [tuple(each[:2]) for each in interface.parameters("k")] == [(0, 4), (4, padding), (padding + 8, 8)]
    assert interface.virtual_architecture == 80
    assert (interface.variable("v"), interface.variable("w")) == ((20, b""), None)


def test_the_types_of_parameters():
    name = "f<a<1, 2>>(float const*, std::pair<int, int*>, void (*)(int, int))"
    assert parameter_types(name) == ["float const*", "std::pair<int, int*>", "void (*)(int, int)"]
    assert parameter_types("f()") == parameter_types("plain") == []


@pytest.mark.parametrize(
    ("operation", "reduction", "results"),
    [
        ("reduce", 0, [[4, 6], [4, 6]]),
        ("reduce", 2, [[3, 4], [3, 4]]),
        ("reduce-scatter", 1, [[3], [8]]),
        ("gather", 0, [[1, 2, 3, 4], [1, 2, 3, 4]]),
        ("broadcast", 0, [[3, 4], [3, 4]]),
        ("scatter", 0, [[3], [4]]),
        ("all-to-all", 0, [[1, 3], [2, 4]]),
    ],
)
def test_collectives(operation, reduction, results):
    collectives = Collectives()

    def post(rank, *values):
        data = struct.pack(f"<{len(values)}i", *values)
        return collectives.post(Post(operation, 1, 2, rank, 2, reduction, 1, len(data)), data)

    first, later = post(0, 1, 2), post(0)
    assert collectives.collect(first) == struct.pack("<q", 0)
    tickets = first, post(1, 3, 4)
    assert [collectives.collect(each) for each in tickets] == [
        struct.pack(f"<q{len(each)}i", 2, *each) for each in results
    ]
    post(1)
    assert collectives.collect(later) == struct.pack("<q", 1)
