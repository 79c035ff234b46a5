"""Runs a CUDA build of PyTorch on the stand-in GPU, which sees its launches.

This package names each launch's operator, and gives small tensors their values. `dispatch` intercepts each
operator before its kernel. `operators` decides what to compute, from the operator's `schema`, and `twin`
computes it on the CPU. `values` tracks which tensors are computed, and `reads` sees the program read those
that are not.
"""

from dataclasses import replace

import torch

from ... import arrays, journal, native, stack
from ...protocol import OutOfMemory
from ..common import recording_callers
from . import dispatch, reads, values


def _note_out_of_memory(device: int, size: int, total: int, free: int) -> None:
    """Records a failed allocation. PyTorch calls this after freeing its cache in vain, before it raises."""
    site = replace(native.site_here(), recovery=stack.recovery_from(torch.cuda.OutOfMemoryError()))
    journal.write(OutOfMemory(site, size, journal.settings.memory - free))


def install() -> None:
    native.library.launchfit_pytorch_allocates()
    arrays.markers.append(values.note_written_by_kernel)
    arrays.sharers.append(values.shared_with_numpy)
    torch.cuda._lazy_call(lambda: torch._C._cuda_attach_out_of_memory_observer(_note_out_of_memory))
    # PyTorch defines this when it starts CUDA. Its compiler knows the public functions by their identity.
    torch.cuda._lazy_call(
        lambda: setattr(
            torch.cuda, "_get_device_properties", recording_callers(torch.cuda._get_device_properties)
        )
    )
    dispatch.install()
    reads.install()
