"""Compiles a file's device code for one target, and says what that code can be trusted for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto

from launchfit.cpp.records import Declaration
from launchfit.evidence.source.compile.unit import Emitted, Failure, Unit
from launchfit.facts.build import Usage
from launchfit.targets import Target


class Exact(Flag):
    """The facts about a kernel that are those of the user's own build."""

    BOUNDS = auto()
    PATHS = auto()
    """The kernel's paths, which show whether it works, traps or does nothing."""
    FIGURES = auto()
    """The kernel's registers, stack, spills and static shared memory, and that the assembler accepts them."""
    ALL = BOUNDS | PATHS | FIGURES


@dataclass(frozen=True)
class TargetCode:
    """The results of compiling a file for one target. Each part is set if the compile got that far."""

    exact: Exact
    text: str | None = None
    declarations: tuple[Declaration, ...] = ()
    emitted: Emitted | None = None
    usage: Mapping[str, Usage] = field(default_factory=dict)
    """Maps a kernel's symbol to its figures."""
    failure: Failure | None = None


def compile_for(unit: Unit, target: Target) -> TargetCode:
    """Runs all the device steps of the build."""
    if isinstance(text := unit.text(target), Failure):
        return TargetCode(Exact.ALL, failure=text)
    declarations = unit.declarations(text)
    if isinstance(emitted := unit.emit(target, text), Failure):
        return TargetCode(Exact.ALL, text, declarations, failure=emitted)
    if isinstance(usage := unit.assemble(emitted, target, emitted.kernels), Failure):
        return TargetCode(Exact.ALL, text, declarations, emitted, failure=usage)
    return TargetCode(Exact.ALL, text, declarations, emitted, usage)
