"""Runs a program's functions with the models: as entry points, and to learn what they leave in a variable."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from launchfit.analysis.ir.module import IrFunction, IrModule
from launchfit.analysis.ir.syntax import POINTER, IrError
from launchfit.analysis.models.events import FlagEvent, SettingEvent
from launchfit.analysis.models.known import KnownFunctions
from launchfit.analysis.symbolic import cells, intervals, objects, terms
from launchfit.analysis.symbolic.globals import Elsewhere, Globals, Initialised, Write, WriteSummary
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import Memory
from launchfit.analysis.symbolic.naming import source_name
from launchfit.analysis.symbolic.objects import Epoch, MemoryObject
from launchfit.analysis.symbolic.paths import State
from launchfit.analysis.symbolic.program import LinkedProgram
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value
from launchfit.cpp.names import demangle, parameter_types, short_name

_MOST_HELPER_STEPS = 20_000
_MOST_INITIALISER_STEPS = 100_000
_MOST_WRITER_STEPS = 10_000
_OF_THE_LARGEST_BLOCK = ("maxThreadsPerBlock", "numRegs", "best block")
_INTEGER_TYPE = re.compile(r"((un)?signed|short|int|long|w?char\w*|__int128| )+")
_HIDDEN = ("%this", "%agg.result")


@dataclass(eq=False)
class EntryRun:
    """The result of running one function as an entry point."""

    function: IrFunction
    numbers: frozenset[Symbol]
    """The unknowns of its integer arguments."""
    events: list[object] = field(default_factory=list)
    entered: set[IrFunction] = field(default_factory=set)
    skipped: set[IrFunction] = field(default_factory=set)
    kernels_with_exposed_limit: set[str] = field(default_factory=set)
    """The kernels whose largest block it returns, or leaves where other code can read it."""
    steps: int = 0
    failure: str | None = None


class _Initialised(Exception):
    """Stops the run of an initialiser once the static's guard is released."""


class Executor:
    def __init__(
        self,
        program: LinkedProgram,
        settle: Callable[[Integer], Integer],
        elsewhere: Elsewhere | None,
        *,
        no_alias: bool,
    ) -> None:
        self._program, self._settle, self._no_alias = program, settle, no_alias
        self._elsewhere = elsewhere
        self.variables = Globals(program, self._summarise, self._known_elsewhere)
        self.machine = self._new_machine(0, _MOST_HELPER_STEPS)
        self.machine.memory.on_write = self._note_flag

    def _new_machine(self, most_steps: int, most_helper_steps: int) -> Machine:
        memory = Memory(no_alias=self._no_alias)
        return Machine(
            self._program,
            self.variables,
            memory,
            KnownFunctions,
            self._settle,
            most_steps=most_steps,
            most_helper_steps=most_helper_steps,
        )

    def run(
        self,
        function: IrFunction,
        origin: Origin,
        steps: int,
        is_wanted: Callable[[IrFunction], bool],
        *,
        is_caller: bool = False,
    ) -> EntryRun:
        """Runs a function on unknown arguments of this `origin`, following the launchers that are wanted.

        `is_caller` marks a launcher's caller. If that is a method, its object holds state that the program
        made, and so is no input.
        """
        machine, arguments = self.machine, _arguments(function, origin)
        for own in arguments if is_caller else ():
            if isinstance(own, Symbol) and own.name == "this":
                own.origin, own.cause = Origin.UNREAD, "the object was set up by code that was not run"
        machine.most_steps, machine.leads_to_launch = machine.steps + steps, is_wanted
        typed = zip(arguments, function.parameters, strict=True)
        run = EntryRun(
            function, terms.symbols_of(*(value for value, parameter in typed if parameter.type.bits))
        )
        epoch, first_step = Epoch("start" if function.name == "main" else "entry"), machine.steps
        try:
            if end := machine.start(function, arguments, State(epoch, epoch)):
                machine.memory.expose(end, end.carried)
                run.kernels_with_exposed_limit = _kernels_with_exposed_limit(end)
        except (IrError, RecursionError) as error:
            run.failure = f"{short_name(demangle(function.name))} could not be followed: {error}"
        else:
            run.events, run.entered, run.skipped = machine.events, machine.entered, machine.skipped
        run.steps = machine.steps - first_step
        return run

    def set_at_start(self, setting: SettingEvent) -> None:
        assert isinstance(self.machine.models, KnownFunctions)
        self.machine.models.launches.settings.set_at_start(setting)

    def _known_elsewhere(self, module: IrModule, name: str) -> Initialised | None:
        with self.machine.paused():
            return self._elsewhere(module, name) if self._elsewhere else None

    def _note_flag(self, state: State, target: MemoryObject, offset: int, size: int, value: Value) -> None:
        self.machine.events.append(FlagEvent(target, state.path))

    def _summarise(
        self, function: IrFunction, target: MemoryObject, before: cells.Cells, guard: MemoryObject | None
    ) -> WriteSummary | None:
        steps = _MOST_WRITER_STEPS if target.is_exposed else _MOST_INITIALISER_STEPS
        machine, summary = self._new_machine(steps, steps), WriteSummary()

        def finish(state: State) -> None:
            summary.final = state.cells(target)
            owned = machine.memory.reachable(state, [value for _, value in summary.final.values()])
            summary.memory = {
                inner: state.cells(inner)
                for inner in owned
                if not (inner.is_global or inner.is_constant or inner.is_exposed)
            }

        def on_write(state: State, written: MemoryObject, offset: int, size: int, value: Value) -> None:
            if written is guard:
                finish(state)
                raise _Initialised
            if written is target:
                facts = (fact.condition for fact in (*state.path.guards, *state.path.checks))
                related = (
                    condition
                    for condition in facts
                    if not condition.symbols.isdisjoint(terms.symbols_of(value))
                )
                machine.events.append(Write(offset, size, value, terms.all_of(related)))

        machine.memory.on_write, machine.tests = on_write, self.machine.tests
        epoch = Epoch("entry")
        state = State(epoch, epoch, memory={target: before})
        if guard:
            state.memory[guard], guard.is_exposed = {0: (guard.size, 0)}, False
        try:
            with self.machine.paused(), suppress(_Initialised):
                end = machine.start(function, _arguments(function, Origin.INPUT), state)
                if end and not guard:
                    finish(end)
        except (IrError, RecursionError):
            return None
        finally:
            if guard:
                guard.is_exposed = True
        summary.writes = [event for event in machine.events if isinstance(event, Write)]
        return summary


def _kernels_with_exposed_limit(end: State) -> set[str]:
    kept = (value for target, held in end.memory.items() if target.is_exposed for _, value in held.values())
    answers = (value for value in (*end.carried, *kept) if isinstance(value, Term) and value.has_question)
    asks = (term.args for term in terms.subterms(*answers) if term.op == "ask")
    return {kernel for question, kernel, *_ in asks if kernel and question in _OF_THE_LARGEST_BLOCK}


def _arguments(function: IrFunction, origin: Origin) -> list[Value]:
    declared = parameter_types(demangle(function.name).removesuffix(" const"))
    # A small struct comes in several registers.
    own = dict.fromkeys(
        source_name(argument.name) for argument in function.parameters if argument.name not in _HIDDEN
    )
    types = dict(zip(own, declared, strict=True)) if len(own) == len(declared) else {}
    cause = "" if origin == Origin.INPUT else "the function's caller was not followed"
    found: list[Value] = []
    for parameter in function.parameters:
        name, kind = parameter
        is_signed = types.get(source_name(name)) != "unsigned int"
        value = Symbol(origin, intervals.window(kind.bits or 64, signed=is_signed), cause=cause)
        value.settled = True
        if ".coerce" in name:  # part of a struct, which is named when it is read
            found.append(cells.part(value, kind.size + 1, 0, kind.size))
            continue
        value.name = source_name(name)
        if kind.bits > 1 and not _INTEGER_TYPE.fullmatch(spelling := types.get(value.name, "int")):
            value.enumerators = function.module.enumerators.get(spelling.rpartition("::")[2], ())
        if kind is POINTER and (
            reference := _referent(function, value, len(found), types.get(value.name, "*"))
        ):
            reference.name = value.name
        found.append(terms.truth(value) if kind.bits == 1 else value)
    return found


def _referent(function: IrFunction, pointer: Symbol, position: int, declared: str) -> MemoryObject | None:
    """Returns the object behind a reference or a class passed by value, which the source names directly."""
    is_reference = (
        position in function.dereferenceable or f"%{pointer.name}" in function.by_value or "*" not in declared
    )
    return objects.dereference(pointer).target if is_reference and pointer.name != "this" else None
