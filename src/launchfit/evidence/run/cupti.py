"""Finds CUPTI, with the CUDA headers that it needs, in toolkits and in NVIDIA's wheels."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from launchfit.errors import LaunchfitError

_OLDEST_MAJOR = 12
_HEADERS = ("cupti.h", "cuda.h", "crt/host_defines.h")
_PACKAGES = {
    12: "nvidia-cuda-cupti-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12",
    13: "nvidia-cuda-cupti nvidia-cuda-runtime nvidia-cuda-crt",
}

Version = tuple[int, int]


class Cupti(Struct, frozen=True):
    library: Path
    includes: tuple[Path, ...]
    cuda_version: Version


def how_to_get_cupti(driver: Version | None) -> str:
    major = max(_OLDEST_MAJOR, min(driver[0] if driver else sys.maxsize, max(_PACKAGES)))
    return f"{sys.executable} -m pip install {_PACKAGES[major]}"


def find_cupti(driver: Version | None) -> Cupti:
    """Returns the first CUPTI no newer than the driver, or else the first of its major version."""
    if driver and driver[0] < _OLDEST_MAJOR:
        raise LaunchfitError(f"recording needs a driver for CUDA {_OLDEST_MAJOR} or later, not {driver[0]}")
    found = [cupti for folders in _installations() if (cupti := _complete(folders))]
    usable = [cupti for cupti in found if not driver or cupti.cuda_version[0] <= driver[0]]
    if usable:
        return min(usable, key=lambda cupti: bool(driver and cupti.cuda_version > driver))
    problem = f"{found[0].library} is too new for this driver" if found else "CUPTI's headers were not found"
    raise LaunchfitError(f"{problem}. Install CUPTI with:\n  {how_to_get_cupti(driver)}")


def _installations() -> Iterator[list[Path]]:
    """Yields folders that belong together, each of which may have `include` and `lib`."""
    chosen = os.environ.get("LAUNCHFIT_CUPTI")
    nvcc = shutil.which("nvcc")
    named = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    roots = [*named, nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"]
    for root in (Path(root).absolute() for root in ([chosen] if chosen else roots) if root):
        yield [root / "extras/CUPTI", root, *root.glob("targets/*")]
    if chosen:
        return
    for wheels in (Path(folder, "nvidia").absolute() for folder in sys.path):
        yield from ([folder] for folder in sorted(wheels.glob("cu[0-9]*"), reverse=True))
        yield [wheels / "cuda_cupti", wheels / "cuda_runtime", wheels / "cuda_nvcc"]
    yield [Path("/usr")]


def _complete(folders: list[Path]) -> Cupti | None:
    headers = [_first(folders, f"include/{name}") for name in _HEADERS]
    library = _first(folders, "lib*/libcupti.so.[0-9][0-9]") or _first(folders, "lib/*-linux-gnu/libcupti.so")
    cupti, cuda, defines = headers
    if not (library and cupti and cuda and defines):
        return None
    version = re.search(rb"#define\s+CUDA_VERSION\s+(\d+)(\d\d)\d\b", cuda.read_bytes())
    if not version or int(version[1]) < _OLDEST_MAJOR:
        return None
    includes = dict.fromkeys([cupti.parent, cuda.parent, defines.parents[1]])
    return Cupti(library, tuple(includes), (int(version[1]), int(version[2])))


def _first(folders: list[Path], pattern: str) -> Path | None:
    return next((path for folder in folders for path in sorted(folder.glob(pattern))), None)
