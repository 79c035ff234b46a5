"""The interface to a vendor's compilers: the steps of a build, to run one by one."""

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
    """The architecture as a loader sees it: `sm_90a`, `compute_80` or `gfx942`."""
    source: str
    """The target that the text is compiled for."""
    machine: str | None
    """The target that it is assembled for, or None if that is left to the driver."""


class Recipe(Struct, frozen=True, kw_only=True):
    """The steps that build one file for one target."""

    expand: Step
    """The step that writes the text with its macros expanded."""
    gather: Step | None = None
    """The step that writes the input of `emit`, if that differs from the expanded text."""
    emit: Step
    """The step that writes PTX or IR."""
    line_flags: tuple[str, ...] = ()
    """The flags that make `emit` write a line table, if that may change the code and so is optional."""
    sketch_flags: tuple[str, ...] = ()
    """The flags that make `emit` skip the optimiser."""
    assemble: Step


class HostRecipe(Struct, frozen=True, kw_only=True):
    """The steps that turn a file into the IR of its host code."""

    reader: Compiler
    gather: Step
    cudafe: Step | None = None
    """nvcc's front end, where that stands between `gather` and `emit`."""
    runtime_header: Step | None = None
    """The step that gathers the header that the output of `cudafe` includes."""
    emit: Step
    build_macros: dict[str, str | None] = {}
    """The macros that the build's host compiler predefines differently from the reader. None is undefined."""


class Toolchain(Protocol):
    compilers: tuple[Compiler, ...]
    cuda_release: int | None
    system: tuple[str, ...]
    """The folders whose headers are not the user's."""

    def builds_for(self, target: Target) -> bool: ...

    def images(self, flags: Flags) -> list[Image]:
        """Returns the code objects that the flags ask for.

        The list is empty if they choose no architecture, or one that this compiler or launchfit lacks.
        """

    def device(self, target: Target, together: Sequence[Target]) -> Recipe:
        """Returns the steps for one target. `together` is all the build's targets, which code can see."""

    def host_text(self, together: Sequence[Target]) -> Step:
        """Returns the step that writes the text that the host's compile sees."""

    def host(self, together: Sequence[Target]) -> Iterator[HostRecipe]:
        """Yields the recipes for the host's IR, in the order to try them."""
