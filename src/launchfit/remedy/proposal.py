"""An edit that may mend a kernel, before any compiler has seen it."""

from collections.abc import Iterator
from dataclasses import dataclass

from launchfit.cpp.edits import Splice
from launchfit.remedy.subjects import Subject
from launchfit.rules.rule import Objection


@dataclass(frozen=True, kw_only=True)
class Proposal:
    splices: tuple[Splice, ...]
    action: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    sizes_bound: bool = False
    """True if the bound must come out at the largest block."""
    changes_the_kernel: bool = True
    must_launch: tuple[tuple[str | None, str], ...] = ()
    """The kernels that must then be proved to launch, each with a target's name."""
    must_not_spill: bool = False
    """True if new spills rule it out, since a later proposal may avoid them."""


@dataclass(eq=False)
class Task:
    """The faults that one edit is to mend, and the edits to try, best first."""

    subject: Subject
    faults: list[Objection]
    proposals: Iterator[Proposal]
