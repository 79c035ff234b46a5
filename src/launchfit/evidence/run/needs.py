"""Checks that this machine has what `record` needs."""

import sys
from contextlib import suppress
from pathlib import Path

from launchfit.errors import LaunchfitError
from launchfit.evidence.run.build import HOW_TO_GET_COMPILER, find_compiler, injection_library
from launchfit.evidence.run.cupti import find_cupti, how_to_get_cupti
from launchfit.evidence.run.driver import CudaDriver

_USE_A_TRACE = "`launchfit replay` also reads traces from the PyTorch profiler, Nsight and rocprofv3"


def recording_needs() -> list[tuple[str, str | None, str]]:
    """Returns each requirement, what was found of it or None, and the advice that supplies it."""
    version = driver_found = compiler_found = cupti_found = None
    driver_advice = "record on a Linux machine with an NVIDIA GPU"
    try:
        driver = CudaDriver()
        version = driver.cuda_version
        gpus = dict.fromkeys(f"{device.name} ({device.architecture})" for device in driver.devices())
        driver_found = "CUDA {}.{}, {}".format(*version, ", ".join(gpus))
    except LaunchfitError as error:
        driver_advice = f"{error}; {driver_advice}"
    with suppress(LaunchfitError):
        compiler_found = " ".join(find_compiler())
    with suppress(LaunchfitError):
        cupti = find_cupti(version)
        cupti_found = "{}.{}, {}".format(*cupti.cuda_version, cupti.library)
    return [
        ("NVIDIA driver", driver_found, f"{driver_advice}; {_USE_A_TRACE}"),
        ("C++ compiler", compiler_found, f"{HOW_TO_GET_COMPILER}; {_USE_A_TRACE}"),
        ("CUPTI", cupti_found, how_to_get_cupti(version)),
    ]


def prepare_recorder() -> Path:
    """Checks all that a recording needs, and returns the injection library."""
    try:
        if sys.platform != "linux":
            raise LaunchfitError("recording works only on Linux")
        return injection_library(find_cupti(CudaDriver().cuda_version))
    except LaunchfitError as error:
        raise LaunchfitError(f"{error}\n{_USE_A_TRACE}") from error
