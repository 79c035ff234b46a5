"""A launch of a dry run, with what the program does around it on each target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from launchfit.facts.kernel import KernelFacts
from launchfit.model.launch import Launch
from launchfit.place import Place


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    launch: Launch | None
    """None where the kernel did not compile."""
    tuned: bool = False
    """Whether an autotuner tried it."""
    recovery: Literal["autotuner", "handler", "catch-all"] | None = None
    """What takes the exception if it fails, after which the program goes on."""
    raises: str | None = None
    cure: str | None = None
    """Changes to its configuration with which it was compiled, and fitted."""
    doubted_since: Place | None = None
    """Where the program had decided something by a value that no kernel computed."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DryLaunch:
    kernel: KernelFacts
    """With this launch as its one site."""
    library: str
    advice: Mapping[str, str]
    """By rule, what the library's users can do."""
    operator: str
    configuration: str
    arguments: str
    callers: tuple[Place, ...]
    on: dict[str, Circumstances]
    """By the name of each target on which the program makes it."""

    @property
    def place(self) -> Place:
        return self.kernel.sites[0].place


@dataclass(frozen=True, kw_only=True)
class FailedAllocation:
    """A request for device memory that a product could not meet."""

    target: str
    product: str
    capacity: int | None
    """None where the product's memory is not known, so that the program was told a guess."""
    in_use: int
    size: int
    calls: tuple[Place, ...]
    """The line that made it, then the calls that lead there."""
    recovery: Literal["autotuner", "handler", "catch-all"] | None = None
    doubted_since: Place | None = None
