"""Runs PyTorch as if it had the target GPU.

A recent CUDA build runs on the stand-in GPU (`on_stand_in/`), and any other build on the CPU (`on_cpu/`).
`common` has what the two share.
"""

import re

import torch

from .. import journal, native
from ..protocol import Loaded

_OLDEST_ON_THE_STAND_IN = (2, 5)

release = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
is_on_stand_in = (
    bool(
        native.is_loaded
        and torch.version.cuda
        and not journal.settings.is_amd
        and release >= _OLDEST_ON_THE_STAND_IN
    )
    and int(torch.version.cuda.partition(".")[0]) >= 12
)


def install() -> None:
    journal.write(Loaded("PyTorch", str(torch.__version__)))
    if is_on_stand_in:
        from . import on_stand_in

        on_stand_in.install()
    else:
        from . import on_cpu

        native.unjudged_because = (
            "compiled code launched a kernel while PyTorch ran on the CPU, so its real launches are not "
            "known; that takes an NVIDIA target and a build of PyTorch 2.5 or later for CUDA 12 or 13"
        )
        on_cpu.install()
