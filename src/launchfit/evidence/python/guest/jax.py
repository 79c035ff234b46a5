"""JAX runs as it is on the stand-in GPU, once it no longer looks for the driver's device files."""

import sys

from . import imports, journal
from .idle import answer


def install() -> None:
    has_gpu = answer(not journal.settings.is_amd)
    imports.wrap(sys.modules["jax._src.hardware_utils"], "has_visible_nvidia_gpu", lambda real: has_gpu)
