"""The kernels of a binary that are at risk on some GPU. Names stay mangled until they are shown."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from launchfit.cpp.names import demangle
from launchfit.model.code import Stub


class Ceiling(Struct, frozen=True, gc=False):
    """The largest block of a kernel, and the GPUs or architectures on which it has that limit."""

    threads: int
    registers: int
    targets: tuple[str, ...]


class Drop(Struct, frozen=True, gc=False):
    """A kernel whose largest block is lower on some of the GPUs asked about than on another."""

    file: str
    symbol: str
    cause: Literal["registers", "bound"]
    lowest: Ceiling
    highest: Ceiling
    targets: tuple[str, ...]
    """Every GPU where it is below the highest."""
    like_for_like: bool
    """False where the better build has far less code, and so probably does other work or none."""


class StubKernel(Struct, frozen=True, gc=False):
    """A kernel that is a stub on some of the GPUs asked about, and is not known to be one on all others."""

    file: str
    symbol: str
    stub: Stub
    targets: tuple[str, ...]
    body_elsewhere: bool


class Risks(Struct, frozen=True, kw_only=True):
    drops: tuple[tuple[Drop, ...], ...] = ()
    """The drops, grouped by template, with the worst first."""
    stubs: tuple[tuple[StubKernel, ...], ...] = ()
    kernel_count: int = 0
    """The number of kernels in the code objects that were asked about."""
    limited_count: int = 0
    """The number of kernels that registers hold below the GPU's limit, equally on every GPU."""
    unknown_on: tuple[str, ...] = ()
    """GPUs that would compile kernels whose figures are not known."""


class Survey(Struct, frozen=True, kw_only=True):
    """The facts that the rules get about whole binaries, where no launch is known."""

    targets: Sequence[str]
    drops: Sequence[Sequence[Drop]] = ()
    stubs: Sequence[Sequence[StubKernel]] = ()
    name_of: Callable[[str], str] = demangle
