"""Finds nvcc. The user's own comes before PyPI's, since it is the one that they ship with."""

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.jobs.process import run

HOW_TO_GET_NVCC = (
    f"{sys.executable} -m pip install "
    "nvidia-cuda-nvcc nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt nvidia-nvvm"
)


class Nvcc(Struct, frozen=True):
    path: Path
    root: Path
    """The toolkit, which `path` may only be a wrapper for."""
    version: str
    architectures: frozenset[str]
    """The architectures that it builds for, such as `sm_90` and `sm_90a`."""
    has_fast_mode: bool = False
    """True if it can leave out the optimiser."""

    @property
    def ptxas(self) -> Path:
        return self.root / "bin" / "ptxas"


def find_nvcc(named: str | None = None) -> Nvcc:
    """Returns the nvcc that `named` or LAUNCHFIT_NVCC gives.

    Without either, it takes the first in CUDA_HOME, CUDA_PATH, PATH, /usr/local/cuda and PyPI's package.
    """
    if named := named or os.environ.get("LAUNCHFIT_NVCC"):
        if not (path := shutil.which(named)):
            raise LaunchfitError(f"the compiler {named} does not exist or cannot be run")
        return _describe(Path(path).absolute())
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    candidates = [*(f"{home}/bin/nvcc" for home in homes if home), "nvcc", "/usr/local/cuda/bin/nvcc"]
    candidates += [str(path) for folder in sys.path for path in Path(folder).glob("nvidia/cu[0-9]*/bin/nvcc")]
    if path := next(filter(None, map(shutil.which, candidates)), None):
        return _describe(Path(path).absolute())
    raise LaunchfitError(f"nvcc was not found. Install it with:\n  {HOW_TO_GET_NVCC}")


@cache
def _describe(path: Path) -> Nvcc:
    version = re.search(rb"release [\d.]+, V([\d.]+)", run([str(path), "--version"]).output)
    if not version:
        raise LaunchfitError(f"{path} is not a working nvcc: it gives no version")
    # nvcc names its own folder before it looks for a host compiler.
    steps = run([str(path), "-dryrun", "-E", "-x", "cu", os.devnull]).errors
    here = re.search(r"^#\$ _HERE_=(.*)", steps, re.MULTILINE)
    root = Path(here[1]).parent if here else path.resolve().parent.parent
    manual = run([str(path), "--help"]).output.decode(errors="replace")
    names = re.findall(r"'(sm_\d+[af]?)'", manual)
    return Nvcc(path, root, version[1].decode(), frozenset(names), "--Ofast-compile" in manual)
