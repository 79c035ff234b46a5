"""A launch of a kernel that CuPy, Numba or Warp compiled for an NVIDIA GPU."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import prod
from typing import Any

from . import arrays, journal, stack, store, uncomputed
from .figures import figures
from .journal import settings
from .protocol import Dim3, Launched, Line, NotBuilt

_TOO_MUCH_SMEM = re.compile(r"uses too much shared data \((0x[0-9a-f]+) bytes")
_ERROR = re.compile(r"(?:error|fatal)\s*: *(.+)")
_UNKNOWN_TARGET = re.compile(
    r"invalid value for --gpu-arch|unsupported (?:gpu )?arch|is an unsupported option", re.I
)

Built = dict[str, Any]
"""The result of a compile, which has the key `binary` or else `refusal`."""


def require_nvidia(library: str) -> None:
    if settings.is_amd:
        journal.give_up(f"a dry run compiles {library}'s kernels only for NVIDIA's GPUs")


def build(
    library: str, key: object, work: Callable[[], Built], is_refusal: Callable[[Exception], bool]
) -> Built:
    """Compiles a kernel. `is_refusal` tells a failure of the library's compiler from other errors."""
    require_nvidia(library)

    def attempt() -> Built:
        try:
            return work()
        except Exception as error:
            if not is_refusal(error):
                raise
            return {"refusal": str(error)}

    # Only the compiler can tell which headers and libraries a kernel reads, so each run compiles it again.
    built = store.cached((library, key), attempt, lasts=False)
    if _UNKNOWN_TARGET.search(built.get("refusal", "")):
        journal.give_up(f"{library}'s compiler is too old or too new for {settings.architecture}")
    return built


def sides(size: Any) -> Dim3:
    x, y, z = (*map(operator.index, size if isinstance(size, tuple | list) else [size]), 1, 1)[:3]
    return x, y, z


def described(
    library: str, kernel: str, definition: Line | None, arguments: Iterable[tuple[str, Any]]
) -> Launched:
    return Launched(
        library=library,
        kernel=kernel,
        definition=definition,
        calls=stack.calls(),
        configuration="",
        arguments=arrays.describe(arguments),
        block=(1, 1, 1),
        grid=(1, 1, 1),
        doubted_since=uncomputed.doubted_since,
    )


def conclude(launch: Launched, built: Built, error: Exception) -> None:
    """Records a launch, and raises `error` if the launch would fail and the program would catch it."""
    launch = replace(launch, binary=built.get("binary"), refusal=refusal_of(built))
    recovery = stack.recovery_from(error)
    if recovery and _fails(launch):
        journal.write(replace(launch, recovery=recovery))
        raise error
    journal.write(launch)


def refusal_of(built: Built) -> NotBuilt | None:
    if "refusal" not in built:
        return None
    text = built["refusal"]
    error, smem = _ERROR.search(text), _TOO_MUCH_SMEM.search(text)
    return NotBuilt(error[1] if error else text.strip(), static_smem=int(smem[1], 16) if smem else None)


def _fails(launch: Launched) -> bool:
    """Returns whether the driver would refuse the launch. This decides only which path the program takes."""
    if launch.binary is None:
        return True
    kernel = figures(launch.binary, launch.symbol)
    room = settings.default_smem_per_block if launch.smem_opt_in is None else settings.max_smem_per_block
    limits = zip(
        (*launch.block, *launch.grid), (*settings.max_block_dims, *settings.max_grid_dims), strict=True
    )
    return bool(
        prod(launch.block) > kernel["max_threads"]
        or kernel["static_smem"] + launch.dynamic_smem > room
        or any(not 0 < side <= most for side, most in limits)
    )
