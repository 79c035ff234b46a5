"""A program's functions and variables as objects, and what each variable may hold when code is entered."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from launchfit.analysis.ir.module import IrFunction, IrModule, mentioned
from launchfit.analysis.ir.syntax import Address, Aggregate, Operand
from launchfit.analysis.ir.uses import VariableUses, guard_of, split_by_guard
from launchfit.analysis.symbolic import cells, objects, reals, terms
from launchfit.analysis.symbolic.cells import Cells
from launchfit.analysis.symbolic.objects import Epoch, MemoryObject
from launchfit.analysis.symbolic.program import LinkedProgram
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value
from launchfit.cpp.names import demangle

_STRING = re.compile(r' constant \[\d+ x i8\] c"([^"\\]{0,40})\\00"')
_CONTAINER = re.compile(r'%"class\.std::(vector|map|unordered_map)(\.\d+)?"$')
_MOST_WRITERS = 4
_MOST_WRITES = 64
_DEEPEST_SUMMARY = 4
_EARLIER = "an earlier call may have changed it"
_STATIC_CONSTRUCTOR = "__cxx_global_var_init"


class Write(NamedTuple):
    offset: int
    size: int
    value: Value
    condition: Integer


@dataclass
class WriteSummary:
    """The effect on a variable of one run of a function on unknown arguments."""

    writes: list[Write] = field(default_factory=list)
    final: Cells | None = None
    """The variable's content when its guard is released, or else when the function returns."""
    memory: dict[MemoryObject, Cells] = field(default_factory=dict)
    """The content, at that time, of the objects that only the variable leads to."""


class Initialised(NamedTuple):
    content: Cells | None
    """The content after initialisation, or None if the initialiser could not be followed."""
    launches: bool
    """True if the initialiser launches a kernel or sets its attributes."""


Elsewhere = Callable[[IrModule, str], Initialised | None]
"""Looks up how a variable of another file is initialised. It returns None if that is not known."""
Summarise = Callable[[IrFunction, MemoryObject, Cells, MemoryObject | None], WriteSummary | None]
"""Runs a function to learn what it writes to a variable.

It takes the function, the variable, its content before, and its guard. It returns None if the run was cut
short.
"""


class Globals:
    def __init__(self, program: LinkedProgram, summarise: Summarise, elsewhere: Elsewhere) -> None:
        self._program, self._summarise, self._elsewhere = program, summarise, elsewhere
        self._objects: dict[tuple[IrModule | None, str], MemoryObject] = {}
        self._by_name: dict[tuple[IrModule, str], MemoryObject] = {}
        self._in_progress: list[MemoryObject] = []
        self._initialisation = cache(self._initialise)
        self._writes = cache(self._collect_writes)
        self.flags: dict[Symbol, MemoryObject] = {}
        """The variable behind each unknown that says what earlier calls did."""
        self.multiply_written: set[MemoryObject] = set()
        """The variables that more than one function may write."""
        self.types: dict[MemoryObject, str] = {}
        """Maps each variable to the name of its struct type."""

    def value(self, module: IrModule, operand: Operand) -> Value:
        """Returns a constant operand's value."""
        if isinstance(operand, Address):
            return self.object(module, operand.name).at(operand.offset)
        if isinstance(operand, Aggregate):
            content = {at: (size, self.value(module, scalar)) for at, size, scalar in operand.cells}
            return cells.pack(content, max((at + size for at, size, _ in operand.cells), default=0))
        if isinstance(operand, float):
            return reals.constant(operand)
        return None if isinstance(operand, str) else operand

    def object(self, module: IrModule, name: str) -> MemoryObject:
        if (found := self._by_name.get((module, name))) is None:
            found = self._by_name[module, name] = self._linked(module, name)
        return found

    def _linked(self, module: IrModule, name: str) -> MemoryObject:
        function = module.functions.get(name)
        if kernel := self._program.graph(module).kernels.get(name):
            # HIP's handle and its stub are one kernel.
            stub = function or IrFunction(module, name, "", "()", "")
            made = self._objects.setdefault((module, kernel), MemoryObject(function=stub, is_constant=True))
            made.initial = {0: (8, made.at())}
            return made
        if function or name not in module.variables:
            return MemoryObject(function=function, is_constant=True)
        key = (module if module.variable(name).is_private else None, name)
        if key not in self._objects:
            literal = _STRING.search(module.variables[name])
            label = f'"{literal[1]}"' if literal else demangle(name).rpartition("::")[2]
            self._objects[key] = MemoryObject(label, is_global=True, serial=-1, symbol=name)
            self._objects[key].text = literal[1] if literal else None
            self._describe(self._objects[key], self._program.home_of_variable(module, name), name)
        return self._objects[key]

    def _describe(self, made: MemoryObject, module: IrModule, name: str) -> None:
        variable = module.variable(name)
        made.size, self.types[made] = variable.type.size or made.size, variable.type.name
        if variable.constant and variable.defined:
            made.is_constant, made.initial = True, self._first_content(module, name)
            return
        made.is_exposed = True
        if not variable.defined:
            return
        if name.startswith("_ZGV") and (guarded := "_Z" + name[4:]) in module.variables:
            made.fill = partial(self._guard_content, made, module, guarded)
            return
        uses = self._program.uses(module, name)
        if len(uses.writers) > 1 or uses.escapes:
            self.multiply_written.add(made)
        made.fill = partial(self._content, made, module, name, uses)

    def _first_content(self, module: IrModule, name: str) -> Cells:
        variable = module.variable(name)
        if variable.value is None:
            return cells.filled(terms.opaque("it is in a string or in a long table"))
        content = cells.unpack(self.value(module, variable.value), variable.type.size)
        return {
            at: (size, terms.opaque("it is in a string") if value is None else value)
            for at, (size, value) in content.items()
        }

    def _content(
        self, target: MemoryObject, module: IrModule, name: str, uses: VariableUses, epoch: Epoch
    ) -> Cells:
        constructors = frozenset(writer for writer in uses.writers if _STATIC_CONSTRUCTOR in writer.name)
        writers = frozenset(uses.writers - constructors)
        at_start = epoch.kind == "start" and not self._run_before_main(writers)
        if target in self._in_progress or len(self._in_progress) >= _DEEPEST_SUMMARY:
            return cells.filled(terms.opaque(_EARLIER))
        if uses.escapes and (not at_start or constructors or uses.initialisers):
            return _anything(epoch)
        first, _ = self._initialisation(target, module, name, constructors | uses.initialisers)
        if first is None:
            return cells.filled(terms.opaque("its initialiser could not be followed"))
        if at_start or not writers:
            return first
        kind = module.variable(name).type
        launch = all(writer.name in self._program.graph(writer.module).launching for writer in writers)
        if (launch and (kind.element or kind).bits == 8) or "once_flag" in kind.name:
            # A launcher takes long to run, and would tell little about a flag.
            return cells.filled(self._flag(target))
        writes = self._writes(target, writers)
        if writes is None:
            return cells.filled(self._flag(target, Origin.OPAQUE))
        return self._history(target, first, writes)

    def _run_before_main(self, writers: frozenset[IrFunction]) -> bool:
        callers = (self._program.graph(writer.module).leading_to([writer.name]) for writer in writers)
        return any(_STATIC_CONSTRUCTOR in name for names in callers for name in names)

    def initialised(self, module: IrModule, name: str) -> Initialised:
        """Returns the result of initialising a static that has a guard."""
        uses = self._program.uses(module, name)
        if any(_STATIC_CONSTRUCTOR in writer.name for writer in uses.writers):
            return Initialised(None, launches=True)
        return self._initialisation(self.object(module, name), module, name, frozenset(uses.initialisers))

    def _initialise(
        self, target: MemoryObject, module: IrModule, name: str, initialisers: frozenset[IrFunction]
    ) -> Initialised:
        content = self._first_content(module, name)
        if not initialisers:
            return Initialised(content, launches=False)
        is_foreign = module is not self._program.home and guard_of(name) in module.variables
        if is_foreign and not self._in_progress and (known := self._elsewhere(module, name)):
            return known
        guard = self.object(module, guard_of(name)) if guard_of(name) in module.variables else None
        # No other code can have its address yet.
        target.is_exposed = False
        summary = self._summary(next(iter(initialisers)), target, content, guard)
        target.is_exposed = True
        if len(initialisers) > 1 or summary is None or summary.final is None:
            return Initialised(None, launches=True)
        if _CONTAINER.match(module.variable(name).type.name) and self._is_only_read(
            module, name, initialisers
        ):
            _freeze(summary.memory)
        renamed = self.renaming(*(value for _, value in summary.final.values()))
        final = {at: (size, _carried_over(value, renamed)) for at, (size, value) in summary.final.items()}
        [function] = initialisers
        under_guard = mentioned("\n".join(split_by_guard(function, guard_of(name))[1]))
        return Initialised(final, not under_guard.isdisjoint(self._program.graph(module).launching))

    def _is_only_read(self, module: IrModule, name: str, initialisers: frozenset[IrFunction]) -> bool:
        """Says whether a container is only read after its initialiser, so that its elements never change."""
        uses = self._program.uses(module, name)
        is_static = name.startswith("_ZZ") or module.variable(name).is_private
        constructors = {
            initialiser for initialiser in initialisers if _STATIC_CONSTRUCTOR in initialiser.name
        }
        return is_static and not (uses.escapes or uses.writers - constructors or uses.loaders - constructors)

    def _summary(
        self, function: IrFunction, target: MemoryObject, before: Cells, guard: MemoryObject | None
    ) -> WriteSummary | None:
        self._in_progress.append(target)
        try:
            return self._summarise(function, target, before, guard)
        finally:
            self._in_progress.pop()

    def _guard_content(self, guard: MemoryObject, module: IrModule, name: str, epoch: Epoch) -> Cells:
        """Returns the content of a static's guard variable.

        The static counts as initialised, unless its address escapes, or its initialiser launches, cannot be
        followed, or depends on a caller's arguments in a run from `main`.
        """
        target, uses = self.object(module, name), self._program.uses(module, name)
        if target not in self._in_progress and uses.initialisers and not uses.escapes:
            content, launches = self._initialisation(target, module, name, frozenset(uses.initialisers))
            values = [value for _, value in (content or {}).values()]
            from_caller = any(symbol.origin == Origin.HISTORY for symbol in terms.symbols_of(*values))
            if content and not launches and not (from_caller and epoch.kind == "start"):
                return {0: (guard.size, 1)}
        return {0: (guard.size, 0)} if epoch.kind == "start" else cells.filled(self._flag(guard))

    def _collect_writes(self, target: MemoryObject, writers: frozenset[IrFunction]) -> list[Write] | None:
        if len(writers) > _MOST_WRITERS:
            return None
        found: list[Write] = []
        for writer in sorted(writers, key=lambda function: function.name):
            before = cells.filled(self._flag(target, Origin.OPAQUE))
            if (summary := self._summary(writer, target, before, None)) is None or not summary.writes:
                return None
            found += summary.writes
        return list(dict.fromkeys(found)) if len(found) <= _MOST_WRITES else None

    def _history(self, target: MemoryObject, first: Cells, writes: Sequence[Write]) -> Cells:
        """Returns a variable's content after any earlier calls.

        Each part holds its initial value, or one that some write gives it.
        """
        facts = _only_device_facts(first, writes)
        content = first
        for offset, size, value, condition in writes:
            renamed = self.renaming(value, condition)
            # The tests before a write limit its value, but say nothing of a constant.
            tested = terms.substituted(condition, renamed) if terms.symbols_of(value) else 1
            happened = terms.all_of((terms.truth(self._flag(target, within=(0, 1))), terms.truth(tested)))
            after = cells.written(content, offset, size, _carried_over(value, renamed))
            content = after if offset in facts else cells.blend(happened, after, content)
        return content

    def _flag(
        self, target: MemoryObject, origin: Origin = Origin.HISTORY, within: tuple[int, int] | None = None
    ) -> Symbol:
        flag = Symbol(origin, cause=f"an earlier call may have changed `{target.name}`")
        flag.bounds = within or flag.bounds
        self.flags[flag] = target
        return flag

    @staticmethod
    def renaming(*values: Value) -> dict[Term, Value]:
        """Maps the values' unknowns to fresh ones, since an earlier call's inputs are not this call's."""
        renamed: dict[Term, Value] = {}
        for symbol in sorted(terms.symbols_of(*values), key=lambda unknown: unknown.serial):
            other = renamed[symbol] = symbol.sibling()
            if symbol.origin == Origin.INPUT:
                other.origin, other.cause = Origin.HISTORY, "an earlier call gave it"
        return renamed


def _freeze(storage: dict[MemoryObject, Cells]) -> None:
    """Makes constants of a container's elements, if they are plain constants and point to nothing else."""

    def is_plain(value: Value) -> bool:
        if isinstance(value, Term) and value.op == "pointer":
            target = value.args[0]
            return target.is_constant or (
                target in storage and target.name in (objects.ENTRY, objects.ENTRIES)
            )
        return not isinstance(value, Term) or value.op == "float"

    if all(is_plain(value) for content in storage.values() for _, value in content.values()):
        for target, content in storage.items():
            target.initial, target.is_constant, target.name = content, True, target.name or objects.ENTRY


def _anything(epoch: Epoch) -> Cells:
    content = Symbol(Origin.UNREAD, cause=epoch.cause or "unread code may set it", location=epoch.location)
    content.settled = epoch.kind != "later"
    return cells.filled(content)


def _carried_over(value: Value, renamed: dict[Term, Value]) -> Value:
    """Carries over a value from another run. Of its addresses, only those of globals and constants hold."""

    def is_foreign(term: Term) -> bool:
        return term.op == "pointer" and not (term.args[0].is_global or term.args[0].is_constant)

    if isinstance(value, Term) and value.points and any(map(is_foreign, terms.subterms(value))):
        return Symbol(Origin.UNREAD, cause=_EARLIER)
    return terms.substituted(value, renamed)


def _only_device_facts(first: Cells, writes: Sequence[Write]) -> set[int]:
    """Returns the offsets that start as 0 or -1 and only ever get one fact about the device.

    Each is a cache, and is taken to be filled.
    """
    found = set()
    for offset, size, value, _ in writes:
        rivals = {
            write.value
            for write in writes
            if write.offset < offset + size and offset < write.offset + write.size
        }
        is_fact = terms.is_device_fact(value) or (
            isinstance(value, Term) and value.op == "pack" and value.has_question
        )
        if is_fact and rivals == {value} and cells.read(first, offset, size) in (0, -1):
            found.add(offset)
    return found
