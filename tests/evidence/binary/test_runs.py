"""Whether an environment runs on a GPU, and the fewest steps that mend it."""

import pytest
from evidence.binary.writers import distribution, kernel, library, module

import launchfit
from launchfit.cli import main

EVERY = "sm_80 sm_90 sm_100 sm_120"
COMMON = module(EVERY, kernel("common"), toolkit=128)


@pytest.fixture
def install(save):
    def write(name, members, requires=()):
        for path, data in distribution(name, "1.0", members, requires).items():
            save(f"env/lib/python3.12/site-packages/{path}", data)

    return write


@pytest.fixture
def stock(install):
    """It has each kind of code that is meant for other GPUs."""
    by_architecture = [module(name, kernel(f"only_{name}"), toolkit=128) for name in ("sm_80", "sm_90")]
    install("framework", {"fw/libfw.so": library(COMMON)}, ["nvidia-dnn==1.0", "nvidia-cuda-cupti", "triton"])
    install(
        "nvidia-dnn",
        {"nvidia/libdnn.so": library(COMMON, *by_architecture), "nvidia/libw.so": library(module("sm_52"))},
    )
    install("nvidia-cuda-cupti", {"nvidia/libcheckpoint.so": library(module("sm_52", kernel("helper")))})
    install("triton", {"triton/libproton.so": library(module("sm_80", kernel("helper")))})


def test_code_that_is_meant_for_other_gpus_is_no_fault(stock, capsys):
    report = launchfit.inspect("env", targets="rtx3090,h100,rtx5090")
    assert set(report.runs.values()) == {"yes"} and not report.steps
    assert main(["inspect", "env", "-t", "rtx3090,h100,rtx5090"]) == 0
    assert capsys.readouterr().out.startswith("On sm_86, sm_90 it runs, with driver 525")


@pytest.mark.parametrize(
    ("question", "step"),
    [
        ({"targets": "gb10"}, "install a build of framework for aarch64"),
        ({"targets": "mi300x"}, "install a ROCm build of framework"),
        ({"targets": "rtx5090", "driver": "550"}, "update to driver 570 (CUDA 12.8)"),
    ],
)
def test_one_step_goes_to_the_package_that_the_user_chose(stock, question, step):
    report = launchfit.inspect("env", **question)
    assert (list(report.runs.values()), list(report.steps.values())) == (["no"], [(step,)])


def test_a_package_that_compiles_as_it_runs_serves_amd(stock):
    [triton] = [
        package for package in launchfit.inspect("env", targets="mi300x").packages if package.name == "triton"
    ]
    assert (triton.runs, triton.coverage) == ({"gfx942": "yes"}, {"gfx942": "jit"})


def test_a_kernel_that_every_other_gpu_gets_is_a_fault(install):
    install(
        "ops",
        {"ops/libops.so": library(COMMON, module("sm_80 sm_90 sm_100", kernel("forgotten"), toolkit=128))},
    )
    report = launchfit.inspect("env", targets="h100,rtx5090")
    assert report.runs == {"sm_90": "yes", "sm_120": "partly"}
    assert [(finding.rule, finding.targets) for finding in report.findings] == [("no-image", ("sm_120",))]


def test_a_separate_library_for_each_architecture_is_no_fault(install):
    hopper = library(module("sm_90a", kernel("hopper"), toolkit=128))
    install("ops", {"ops/_C.so": library(COMMON), "ops/_C_cutlass_90a.so": hopper})
    assert launchfit.inspect("env", targets="rtx3090").runs == {"sm_86": "yes"}


def test_what_the_files_cannot_settle_names_the_dry_run(install):
    install("ops", {"ops/libops.so": library(COMMON, module("sm_90 sm_120", kernel("some"), toolkit=128))})
    report = launchfit.inspect("env", targets="b200")
    assert report.runs == {"sm_100": "partly"} and "launchfit dry-run -t sm_100" in report.steps["sm_100"][0]
    assert "error" not in {finding.severity for finding in report.findings}
