"""A compiler's refusal of a kernel for the target, where the program cannot go on without the kernel."""

from __future__ import annotations

import re
from dataclasses import replace

from . import cuda_launch, journal, stack
from .protocol import Ended, NotBuilt

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(r"(?:error|fatal)\s*: *(.+)|Check failed: *(.+)")
_LONGEST_MESSAGE = 400


def note(library: str, kernel: str, error: Exception, smem: int | None = None) -> None:
    """Records a compiler's refusal of a kernel. The caller then raises the error again.

    `smem` is the dynamic shared memory, if that is the cause.
    """
    text = _COLOUR.sub("", str(error)).strip()
    # A compiler's first error is often only that a pass has failed.
    told = [found[1] or found[2] for found in _ERROR.finditer(text) if "pass failed" not in found[0]]
    message, recovery = (
        " ".join(next(iter(told), text).split())[:_LONGEST_MESSAGE],
        stack.recovery_from(error),
    )
    launch = replace(cuda_launch.described(library, kernel, None, ()), recovery=recovery, is_foretold=True)
    if smem:
        journal.write(replace(launch, dynamic_smem=smem, smem_opt_in=smem, raises=message))
    else:
        journal.write(replace(launch, refusal=NotBuilt(message)))
    vars(error)["launchfit_has_reported"] = True
    if not recovery:
        # The library may have replaced the hook that would tell of this.
        journal.write(Ended("the program", stack.here(), "", None, is_finding=True))
