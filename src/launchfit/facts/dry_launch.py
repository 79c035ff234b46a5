"""A launch of a dry run, with what the program does around it on each target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from launchfit.facts.kernel import KernelFacts
from launchfit.model.launch import Launch
from launchfit.place import Place


@dataclass(frozen=True, kw_only=True)
class LaunchContext:
    launch: Launch | None
    """The launch's sizes, or None if the kernel did not compile."""
    tuned: bool = False
    """True if an autotuner tried it."""
    recovery: Literal["autotuner", "handler", "catch-all"] | None = None
    """The code that catches the exception of a failed launch, so that the program goes on."""
    raises: str | None = None
    cure: str | None = None
    """Changes to its configuration with which it was compiled, and fitted."""
    doubted_since: Place | None = None
    """The line at which the program had branched on a value that no kernel computed."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DryLaunch:
    kernel: KernelFacts
    """The kernel, with this launch as its only site."""
    library: str
    advice: Mapping[str, str]
    """Maps a rule's name to what the library's users can do about it."""
    operator: str
    configuration: str
    arguments: str
    callers: tuple[Place, ...]
    on: dict[str, LaunchContext]
    """Maps the name of each target on which the program makes this launch to its circumstances there."""

    @property
    def place(self) -> Place:
        return self.kernel.sites[0].place


@dataclass(frozen=True, kw_only=True)
class FailedAllocation:
    """A request for device memory that a product could not meet."""

    target: str
    product: str
    capacity: int | None
    """The product's memory, or None if that is not known and the program was told a guess."""
    in_use: int
    size: int
    calls: tuple[Place, ...]
    """The line that made it, then the calls that lead there."""
    recovery: Literal["autotuner", "handler", "catch-all"] | None = None
    doubted_since: Place | None = None
