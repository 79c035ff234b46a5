"""The interpreter's records of a call in progress."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from launchfit.analysis.ir.flow import ControlFlow
from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrFunction, Location
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.paths import PathCondition, State
from launchfit.analysis.symbolic.terms import Term, Value


@dataclass(eq=False, slots=True)
class Frame:
    function: IrFunction
    flow: ControlFlow
    values: dict[str, Value]
    unwinds: bool
    """True if a caller catches an exception from here and goes on."""
    calling_at: int = -1
    """The debug location of the call in progress."""
    waiting: defaultdict[str, list[State]] = field(default_factory=lambda: defaultdict(list))
    """The states on their way into each block."""
    returned: list[State] = field(default_factory=list)
    thrown: list[State] = field(default_factory=list)
    locals: list[MemoryObject] = field(default_factory=list)
    decided: set[str] = field(default_factory=set)
    """The blocks whose branch has gone a way that no input changes."""
    configuration: tuple[int, list[Value]] | None = None
    """The location and arguments of a `<<<...>>>` that awaits its kernel."""
    spellings: dict[str, str] = field(default_factory=dict)
    """Maps a local that points into the caller's data to the source's name for what is there."""


class Call(NamedTuple):
    callee: IrFunction | None
    """The function as the caller declares it, or None for a call through an unknown pointer."""
    arguments: list[Value]
    instruction: Instruction
    location: Location
    state: State

    @property
    def name(self) -> str:
        return self.callee.name if self.callee else ""


class EqualityTest(NamedTuple):
    """A test for equality, or a case of a switch, that depends only on facts about the target."""

    condition: Term
    location: Location
    path: PathCondition
