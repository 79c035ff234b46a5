"""What one file's analysis is asked, and how it is linked to the rest. This imports none of the analyser."""

from msgspec import Struct

from launchfit.facts.site import Assumption
from launchfit.model.kernel import Kernel
from launchfit.place import Place
from launchfit.targets import Target

Figures = dict[str, dict[str, Kernel]]
"""Compiled kernels by target name, then by kernel name."""


class HostOptions(Struct, frozen=True, kw_only=True):
    """What the user tells the analysis."""

    withdrawn: tuple[Assumption, ...] = ()
    inputs: dict[str, tuple[int, int]] = {}
    """The least and the most of each named input."""
    why: Place | None = None
    """The launch to explain."""


class HostQuestion(Struct, frozen=True, kw_only=True):
    targets: list[Target]
    figures: Figures = {}
    versions: dict[str, tuple[int, int]] = {}
    """By target name, the `ptxVersion` and `binaryVersion` of code that was built for another GPU."""
    sms: dict[str, tuple[int, int]] = {}
    """By target name, the fewest and the most SMs of the products that were named."""
    system: tuple[str, ...] = ()
    """The folders whose headers are not the user's."""
    failed: tuple[str, ...] = ()
    """The names of the program's files that do not compile."""
    options: HostOptions = HostOptions()


def version(target: Target) -> int:
    """The compute capability as `cudaFuncAttributes` gives it."""
    return 10 * target.compute_capability[0] + target.compute_capability[1]
