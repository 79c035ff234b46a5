"""The facts that `--compare` compares between two GPUs."""

from typing import NamedTuple

from launchfit.model.kernel import Kernel
from launchfit.place import Place
from launchfit.targets import Target


class FlippedGuard(NamedTuple):
    """An `#if` that goes the other way on the new GPU."""

    place: Place
    text: str
    holds: bool
    lines: int
    """The number of lines in its arms that either GPU compiles."""
    followers: tuple["FlippedGuard", ...] = ()
    """The guards that go the other way because of its macros."""


class Profile(NamedTuple):
    """One kernel's figures on one GPU."""

    target: Target
    kernel: Kernel
    registers: int
    spill_bytes: int
    threads: int | None = None
    """Its largest block, where that is known."""
    smem: int = 0
