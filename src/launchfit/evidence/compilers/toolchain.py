"""What launchfit asks of a vendor's compilers: the steps of a build, to run one by one."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from launchfit.evidence.compilers.flags import Flags
from launchfit.facts.provenance import Compiler
from launchfit.jobs.steps import Step
from launchfit.targets import Target


class Image(Struct, frozen=True):
    """One code object that a build's flags put in its output."""

    code: str
    """As a loader sees it: `sm_90a`, `compute_80` or `gfx942`."""
    source: str
    """The target that the text is compiled for."""
    machine: str | None
    """The one that it is assembled for; None where that is left to the driver."""


class Recipe(Struct, frozen=True, kw_only=True):
    """How one file is built for one target."""

    expand: Step
    """Writes the text with its macros expanded."""
    gather: Step | None = None
    """Writes the input of `emit`, where that is not the same text."""
    emit: Step
    """Writes PTX or IR."""
    line_flags: tuple[str, ...] = ()
    """Added to `emit` for a line table, where that may change the code and so is not always there."""
    sketch_flags: tuple[str, ...] = ()
    """Added to `emit` to leave out the optimiser."""
    assemble: Step


class HostRecipe(Struct, frozen=True, kw_only=True):
    """One way from a file to the IR of its host code."""

    reader: Compiler
    gather: Step
    cudafe: Step | None = None
    """nvcc's front end, where that stands between `gather` and `emit`."""
    runtime_header: Step | None = None
    """Gathers the header that the output of `cudafe` includes."""
    emit: Step
    build_macros: dict[str, str | None] = {}
    """What the build's host compiler predefines otherwise than the reader. None is undefined."""


class Toolchain(Protocol):
    compilers: tuple[Compiler, ...]
    cuda_release: int | None
    system: tuple[str, ...]
    """The folders whose headers are not the user's."""

    def builds_for(self, target: Target) -> bool: ...

    def images(self, flags: Flags) -> list[Image]:
        """Empty where the flags choose no architecture, or one that this compiler or launchfit lacks."""

    def device(self, target: Target, together: Sequence[Target]) -> Recipe:
        """`together` are all the targets of the build, which code can see."""

    def host_text(self, together: Sequence[Target]) -> Step:
        """Writes the text that the host's compile sees."""

    def host(self, together: Sequence[Target]) -> Iterator[HostRecipe]:
        """In the order to try them."""
