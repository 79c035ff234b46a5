"""Dry runs of CUDA and HIP programs, built by the real compilers."""

import subprocess
import sys
from pathlib import Path

import pytest
from targets.toolkit import CUDA

import launchfit
from launchfit.cli import main
from launchfit.evidence.compilers.clang import find_clang, find_hip
from launchfit.evidence.standin.build import stand_in_library

PROGRAMS = Path(__file__).with_name("programs")
SHARED_RUNTIME = ("-cudart", "shared")


def line_of(name, program="scenes.cu"):
    lines = (PROGRAMS / program).read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"// {name}")]
    return number


def nvcc(folder, source, *flags):
    # NVIDIA's wheel has the runtime only under its full name.
    (folder / "libcudart.so").symlink_to(CUDA / "lib/libcudart.so.13")
    flags = f"-L{folder}", *flags
    subprocess.run(
        [CUDA / "bin/nvcc", "-g", source, "-o", folder / "my program", f"-L{CUDA}/lib", *flags], check=True
    )
    return folder / "my program"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    codes = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"]
    program = nvcc(tmp_path_factory.mktemp("scenes"), PROGRAMS / "scenes.cu", *codes, *SHARED_RUNTIME)
    return lambda name, targets="rtx3090", **options: launchfit.dry_run(
        [program, name], targets=targets, **options
    )


def found(report):
    return {(each.line, each.severity, each.rule, *each.targets) for each in report.findings}


def test_each_launch_is_judged_on_the_image_that_the_target_loads(scene):
    report = scene("faults", "rtx3090,h100")
    assert not report.problems
    assert found(report) == {
        (line_of("wide"), "error", "block-dims", "sm_86", "sm_90"),
        (line_of("registers"), "error", "registers", "sm_86", "sm_90"),
        (line_of("no opt-in"), "error", "shared-memory", "sm_86", "sm_90"),
        (line_of("trap"), "warning", "trap", "sm_86"),
    }
    [wide] = (each for each in report.findings if each.rule == "block-dims")
    assert line_of("defined") in [each.line for each in wide.related]
    [asked] = (each for each in report.launches if each.line == line_of("asked"))
    assert asked.outcome == "safe" and [sizes.grid[0] for sizes in asked.sizes.values()] == [82, 132]


def test_a_target_with_nothing_to_load(scene):
    report = scene("reads_an_input", "t4,rtx5090")
    assert not report.problems
    [finding] = (each for each in report.findings if each.rule == "no-image")
    assert finding.message == "my program has no code that loads on sm_75, sm_120"
    assert "is built for sm_80, sm_90" in finding.notes[0]


def test_a_program_that_stops_at_a_refused_opt_in_has_that_finding(scene):
    report = scene("stops_at_an_opt_in", "rtx3090,h100")
    assert not report.problems
    assert found(report) == {(line_of("opt-in"), "error", "shared-memory", "sm_86")}
    assert [each.verdicts for each in report.launches if not each.kernel] == [{"sm_86": "unknown"}]


def test_a_failure_that_the_program_gets_over_is_a_note(scene):
    assert found(scene("retries")) == {(line_of("retried"), "note", "block-dims", "sm_86")}


def test_what_a_kernel_only_reads_keeps_its_value(scene):
    report = scene("reads_an_input")
    assert found(report) == {(line_of("by an input"), "error", "grid-dims", "sm_86")}
    assert report.summary.unknown == 0


@pytest.mark.parametrize("how", ["an_output", "through_a_table", "managed_memory", "after_a_replay"])
def test_reading_what_a_kernel_may_have_written_casts_doubt(scene, how):
    report = scene(f"reads_{how}")
    assert found(report) == {(line_of("in doubt"), "warning", "grid-dims", "sm_86")}
    assert [each.unknown for each in report.launches if not each.kernel] == [
        ("the program reads a kernel's output here, which a dry run does not compute",)
    ]


def test_device_memory_is_counted_and_takes_none_of_the_hosts(scene):
    report = scene("takes_30_gigabytes", "rtx3090,a40,h100", memory_limit="600M")
    assert not report.problems
    [finding] = report.findings
    assert (finding.line, finding.severity, finding.rule) == (line_of("allocated"), "error", "out-of-memory")
    assert finding.notes == ("on the RTX 3090 it asks for 10.0 GiB, with 20.0 GiB of its 24.0 GiB in use",)
    assert report.peak_memory == {"sm_86": 30 << 30, "sm_90": 30 << 30}


def test_forks_and_threads_are_followed_and_give_their_memory_back(scene):
    report = scene("forks")
    assert not report.problems and report.peak_memory == {"sm_86": 1 << 30}
    assert sorted(each.sizes["sm_86"].grid[0] for each in report.launches) == [2, 3]


def test_ptx_that_the_driver_is_handed_is_compiled_for_the_target(scene):
    report = scene("loads_ptx")
    assert found(report) == {(line_of("ptx"), "error", "exceeds-bound", "sm_86")}
    assert report.kernels[0].registers


@pytest.mark.parametrize(
    ("name", "targets", "message"),
    [
        ("loses_a_fork", "h100", "a process of the command ended badly"),
        (
            "calls_what_is_lacking",
            "h100",
            "my program called cudaMallocMipmappedArray, which the stand-in GPU lacks",
        ),
        ("only_asks", "h100", "my program asked for a GPU, and may have fallen back to the CPU"),
        ("only_asks", "mi300x", "my program is built for NVIDIA's GPUs"),
    ],
)
def test_nothing_passes_unseen(scene, name, targets, message):
    [problem] = scene(name, targets).problems
    assert message in problem.message


@pytest.mark.parametrize("flags", [(), ("-rdc=true", "--default-stream=per-thread")])
def test_a_managed_variable_has_its_first_value(tmp_path, flags):
    source = "__managed__ int rows = 70000;\n__global__ void k() { ++rows; }\n"
    source += "int main() { k<<<dim3(1, rows), 1>>>(); }"
    (tmp_path / "k.cu").write_text(source)
    program = nvcc(tmp_path, tmp_path / "k.cu", "-arch=sm_90", *SHARED_RUNTIME, *flags)
    report = launchfit.dry_run([program], targets="h100")
    assert not report.problems and found(report) == {(3, "error", "grid-dims", "sm_90")}


def test_a_static_runtime_is_named_with_what_to_do(tmp_path, capsys):
    (tmp_path / "k.cu").write_text("__global__ void k() {}\nint main() { k<<<1, 2048>>>(); }")
    assert main(["dry-run", "-t", "h100", "--", str(nvcc(tmp_path, tmp_path / "k.cu"))]) == 2
    assert (
        "my program has CUDA's runtime linked in" in (said := capsys.readouterr().err)
        and "-cudart shared" in said
    )


def test_the_answers_are_those_that_a_gpu_gave(tmp_path):
    flags = "-gencode=arch=compute_80,code=sm_90", *SHARED_RUNTIME, "-Xlinker", stand_in_library()
    program, output = nvcc(tmp_path, PROGRAMS / "answers.cu", *flags), tmp_path / "output"
    command = ["sh", "-c", 'LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$2" "$0" > "$1"', program, output, CUDA / "lib"]
    assert not launchfit.dry_run(command, targets="h200", allow_writes=output).problems
    assert output.read_text() == (PROGRAMS / "answers-of-an-h200.txt").read_text()


def test_a_hip_program(tmp_path):
    (tmp_path / "libamdhip64.so").symlink_to(stand_in_library())
    flags = [f"--rocm-path={find_hip().root}", "-w"]
    flags += [f"--offload-arch={name}" for name in ("gfx942", "gfx950", "gfx1100")]
    steps = [
        [*flags, "-g", "-gdwarf-4", "-O1", "-c", PROGRAMS / "waves.hip"],
        ["waves.o", "-L.", "-lamdhip64", "-o", "waves"],
    ]
    for step in steps:
        subprocess.run([find_clang().path, "--driver-mode=g++", *step], cwd=tmp_path, check=True)
    command = ["sh", "-c", '"$0" >> "$1"', tmp_path / "waves", output := tmp_path / "output"]
    report = launchfit.dry_run(command, targets="mi300x,mi355x,rx7900xtx,mi100", allow_writes=output)
    assert not report.problems
    assert found(report) == {
        (line_of("by the wave", "waves.hip"), "error", "exceeds-bound", "gfx942", "gfx950"),
        (line_of("staged", "waves.hip"), "error", "shared-memory", "gfx942", "gfx1100"),
        (line_of("asked", "waves.hip"), "error", "no-image", "gfx908"),
    }
    assert output.read_text().splitlines()[::2] == [
        "AMD Instinct MI300X, gfx942:sramecc+:xnack-, 192 GiB, 256 threads, 2 blocks",
        "AMD Radeon RX 7900 XTX, gfx1100, 24 GiB, 256 threads, 2 blocks",
    ]
    grids = [
        sizes.grid[0]
        for each in report.launches
        for target, sizes in each.sizes.items()
        if target == "gfx942"
    ]
    assert grids == [304, 7]


ASKS_NVML = """
import ctypes, os
os.environ.update({variables})
nvml, count, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_uint(), ctypes.c_void_p()
name, memory = ctypes.create_string_buffer(96), (ctypes.c_ulonglong * 3)()
nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))
nvml.nvmlDeviceGetName(device, name, 96), nvml.nvmlDeviceGetMemoryInfo(device, memory)
raise ValueError(count.value, name.value, memory[0] >> 30)
"""


@pytest.mark.parametrize(
    ("variables", "gpus", "count"),
    [
        ({}, None, 1),
        ({}, 4, 4),
        ({"LOCAL_WORLD_SIZE": "2"}, None, 2),
        ({"CUDA_VISIBLE_DEVICES": "5,6,7"}, None, 3),
    ],
)
def test_nvml_finds_as_many_of_the_product_as_were_asked_for(variables, gpus, count, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-c", ASKS_NVML.format(variables=variables)]
    [problem] = launchfit.dry_run(command, targets="rtx5090", gpus=gpus).problems
    assert problem.message.endswith(f"({count}, b'NVIDIA GeForce RTX 5090', 32)")
