"""Runs CuPy as if it had the target GPU. `device` answers its queries, and `kernels` compiles raw kernels."""

import cupy

from .. import journal, ndarrays
from ..protocol import Loaded
from . import device, kernels


def install() -> None:
    journal.write(Loaded("CuPy", cupy.__version__))
    ndarrays.install()
    device.install()
    kernels.install()
