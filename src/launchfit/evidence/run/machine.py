"""The GPUs of this machine, as their drivers name them."""

import os
import re

from msgspec import Struct

from launchfit.evidence.run.driver import CudaDriver, NoGpu
from launchfit.model.code import Version

# pathlib is slow to import.
# ruff: noqa: PTH123, PTH208

AMD_NODES = "/sys/class/kfd/kfd/topology/nodes"
_AMD_VERSION = re.compile(r"^gfx_target_version ([1-9]\d*)$", re.MULTILINE)


class InstalledGpu(Struct, frozen=True):
    product: str
    architecture: str
    driver: Version | None = None
    """The newest CUDA release that NVIDIA's driver supports."""


def nvidia_gpus() -> list[InstalledGpu]:
    """Returns each kind of NVIDIA GPU once. A driver that is there but does not work is an error."""
    try:
        driver = CudaDriver()
    except NoGpu:
        return []
    found = (
        InstalledGpu(device.name, device.architecture, driver.cuda_version) for device in driver.devices()
    )
    return list(dict.fromkeys(found))


def amd_gpus() -> list[InstalledGpu]:
    """Returns each kind of AMD GPU once. Linux's driver lists CPUs too, with a version of 0."""
    found = []
    for node in sorted(os.listdir(AMD_NODES)) if os.access(AMD_NODES, os.R_OK) else ():
        try:
            with open(f"{AMD_NODES}/{node}/properties", encoding="ascii") as file:
                version = _AMD_VERSION.search(file.read())
        except OSError:
            continue  # A container may read only the nodes that it was given.
        if version:
            number = int(version[1])
            name = f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"
            found.append(InstalledGpu("AMD GPU", name))
    return list(dict.fromkeys(found))
