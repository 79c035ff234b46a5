"""Defines the inputs of one file's host analysis, without importing the analyser."""

from msgspec import Struct

from launchfit.facts.site import Assumption
from launchfit.model.kernel import Kernel
from launchfit.place import Place
from launchfit.targets import Target

Figures = dict[str, dict[str, Kernel]]
"""Compiled kernels by target name, then by kernel name."""


class HostOptions(Struct, frozen=True, kw_only=True):
    """The user's options for the analysis."""

    withdrawn: tuple[Assumption, ...] = ()
    inputs: dict[str, tuple[int, int]] = {}
    """Maps each named input to its lowest and highest value."""
    why: Place | None = None
    """The launch to explain."""


class HostQuestion(Struct, frozen=True, kw_only=True):
    targets: list[Target]
    figures: Figures = {}
    versions: dict[str, tuple[int, int]] = {}
    """Maps a target's name to `ptxVersion` and `binaryVersion`, if its code was built for another GPU."""
    sms: dict[str, tuple[int, int]] = {}
    """Maps a target's name to the fewest and the most SMs of the products that were named."""
    system: tuple[str, ...] = ()
    """The folders whose headers are not the user's."""
    failed: tuple[str, ...] = ()
    """The names of the program's files that do not compile."""
    options: HostOptions = HostOptions()


def version(target: Target) -> int:
    """Returns the compute capability as `cudaFuncAttributes` gives it."""
    return 10 * target.compute_capability[0] + target.compute_capability[1]
