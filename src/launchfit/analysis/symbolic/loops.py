"""Runs a loop: unrolls it while that is informative, then summarises the rest as one arbitrary iteration."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Protocol

from launchfit.analysis.ir.flow import Loop
from launchfit.analysis.ir.module import IrFunction, Location
from launchfit.analysis.ir.syntax import IrError
from launchfit.analysis.symbolic import cells, intervals, terms
from launchfit.analysis.symbolic.frames import Frame
from launchfit.analysis.symbolic.memory import Memory
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.paths import PathCondition, State, join
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

_MOST_ITERATIONS = 66
_MOST_COUNTED_ITERATIONS, _MOST_COUNTED_STEPS = 512, 16_000
_MOST_SCALING_ITERATIONS = 34
_MOST_LAUNCHING_ITERATIONS = 12
_MOST_SEARCHING_ITERATIONS = 16
_MOST_STEPS = 5_000
_MOST_SHORT_LOOP_STEPS = 80_000
_MOST_LAUNCHING_STEPS = 20_000
_MOST_TRIALS = 12
_MOST_REPEATED_UNROLLINGS = 4
_MOST_OPTIONS = 4
_LONGEST_STRIDE = 1 << 20
_LONGEST_RUN = 1 << 40
"""A count of iterations above any that a program makes."""
_CHANGED = "a loop changes it"

_WIDEST_OPTION = 1 << 32

Cell = tuple[MemoryObject, int, int]
Option = tuple[int, int]
"""A range that a cell may be set to: one constant, or a number from outside, as from `argv`."""


class Interpreter(Protocol):
    steps: int
    events: list[object]
    memory: Memory
    nest: "Nest"

    @property
    def over_budget(self) -> bool: ...

    def run_blocks(self, frame: Frame, order: list[str | Loop]) -> None: ...


@dataclass
class _Changes:
    """The changes that one iteration of a loop makes to memory."""

    strides: dict[Cell, int] = field(default_factory=dict)
    """Maps each changed cell to the constant that an iteration adds to it, or else to 0."""
    options: dict[Cell, frozenset[Option] | None] = field(default_factory=dict)
    """Maps each changed cell to the few options that it is ever set to, or else to None."""
    unread: bool = False
    wild: bool = False

    def widen(self, before: State, after: State, first_serial: int) -> bool:
        """Adds the changes of one more iteration, and returns whether any was new."""
        known = dict(self.strides), dict(self.options), self.unread, self.wild
        self.unread |= after.epoch is not before.epoch
        self.wild |= after.wild_epoch is not before.wild_epoch
        seen = {
            (target, at, size): (old, new)
            for target, content in after.memory.items()
            # An object that the iteration itself made is not carried into the next one.
            if (target.serial < first_serial or not target.is_distinct)
            and content is not (earlier := before.cells(target))
            and not ((target.is_exposed and self.unread) or (target.is_wild and self.wild))
            for at, size, old, new in cells.differences(earlier, content)
            if old != new
        }
        # Memory behind a pointer that the loop moves is a new object on every iteration.
        self.unread |= bool(self.strides) and any(target.serial > first_serial for target, _, _ in seen)
        for cell in self.strides:
            if cell not in seen or _stride(*seen[cell]) != self.strides[cell]:
                self.strides[cell] = 0
        self.strides |= {cell: _stride(*pair) for cell, pair in seen.items() if not self._covers(cell)}
        for cell, (old, new) in seen.items():
            self._note_options(cell, set(terms.leaves(new)) - set(terms.leaves(old)), new)
        return known != (self.strides, self.options, self.unread, self.wild)

    def _note_options(self, cell: Cell, fresh: set[Value], new: Value) -> None:
        leaves = {*fresh, *(leaf for leaf in terms.leaves(new) if isinstance(leaf, int))}
        earlier, self.options[cell] = self.options.get(cell, frozenset()), None
        if earlier is not None and all(map(_is_option, leaves)):
            options = earlier.union(map(terms.bounds, leaves))
            self.options[cell] = options if len(options) <= _MOST_OPTIONS else None
        # A write that cuts across a cell leaves it no whole values.
        for other in self.strides if cell not in self.strides else ():
            if other[0] is cell[0]:
                self.options[other] = None

    def _covers(self, cell: Cell) -> bool:
        target, at, size = cell
        for start, length in sorted(other[1:] for other in self.strides if other[0] is target):
            if start <= at < start + length:
                at, size = start + length, at + size - start - length
        return size <= 0


@dataclass
class _Summary:
    """The latest summary of a loop, and how many times it has been summarised."""

    times: int
    changes: _Changes
    locals: list[MemoryObject]
    """The locals of the frame that ran the loop."""

    def changes_in(self, frame: Frame) -> _Changes:
        """Returns the changes in terms of another frame's locals, which come in the same order."""
        moved = dict(zip(self.locals, frame.locals, strict=False))

        def here(cell: Cell) -> Cell:
            return moved.get(cell[0], cell[0]), cell[1], cell[2]

        strides = {here(cell): stride for cell, stride in self.changes.strides.items()}
        options = {here(cell): own for cell, own in self.changes.options.items()}
        return _Changes(strides, options, self.changes.unread, self.changes.wild)


@dataclass
class Nest:
    """The loops that are being run, one inside the other.

    Unrolling and then summarising would double the work with each level. So a loop inside a summary, once it
    has been summarised a few times, is no longer unrolled, and starts from the changes found before.
    """

    depth: int = 0
    summarising: int = 0
    summaries: dict[tuple[IrFunction, str], _Summary] = field(default_factory=dict)


def _is_option(value: Value) -> bool:
    if isinstance(value, Symbol):
        is_from_outside = value.origin in (Origin.INPUT, Origin.UNREAD)
        return is_from_outside and value.bounds[1] - value.bounds[0] < _WIDEST_OPTION
    return isinstance(value, int)


def run_loop(machine: Interpreter, frame: Frame, loop: Loop) -> None:
    nest, key = machine.nest, (frame.function, loop.header)
    state, known = join(frame.waiting.pop(loop.header)), nest.summaries.get(key)
    summarising = nest.summarising
    nest.depth += 1
    try:
        if summarising and known and known.times >= _MOST_REPEATED_UNROLLINGS:
            rest: tuple[State, _Changes] | None = state, known.changes_in(frame)
        else:
            rest = _unroll(machine, frame, loop, state)
        if rest:
            nest.summarising += 1
            _summarise(machine, frame, loop, *rest)
            nest.summaries[key] = _Summary(known.times + 1 if known else 1, rest[1], frame.locals)
    finally:
        nest.depth, nest.summarising = nest.depth - 1, summarising
        if not nest.depth:
            nest.summaries.clear()


def _unroll(machine: Interpreter, frame: Frame, loop: Loop, state: State) -> tuple[State, _Changes] | None:
    """Unrolls a loop.

    Returns the state at the next iteration and what the last one changed, or None if the loop has ended.
    """
    blocks = frame.flow.blocks
    tests = {
        label
        for label in loop.members
        if blocks[label][-1][0].op == "br" and not loop.members.issuperset(blocks[label][-1][0].labels)
    }
    first_step, first_event = machine.steps, len(machine.events)
    distances: list[int | None] = []
    gaps: list[int | None] = []
    iteration = 0
    while True:
        iteration += 1
        before, first_serial = state.fork(), terms.serial()
        frame.decided -= tests
        if (after := _run_iteration(machine, frame, loop, state)) is None:
            return None
        state = after
        launches = len(machine.events) > first_event
        left, right = _compared(frame, loop)
        distances.append(_distance(left, right))
        gaps.append(_gap(left, right))
        most_steps = _MOST_LAUNCHING_STEPS if launches else _MOST_STEPS
        if not launches and _ends_soon(distances):
            most, most_steps = _MOST_SEARCHING_ITERATIONS + 1, _MOST_SHORT_LOOP_STEPS
        elif not launches and _is_affordable(distances, gaps, (machine.steps - first_step) // iteration):
            most, most_steps = _MOST_COUNTED_ITERATIONS + 1, _MOST_COUNTED_STEPS
        elif not launches and _walks_a_long_array(gaps):
            most = iteration
        elif frame.decided & tests:
            most = _MOST_ITERATIONS
            # The end is not seen, as in a loop over a container.
            if not launches and distances[0] is gaps[0] is None:
                most, most_steps = _MOST_COUNTED_ITERATIONS, _MOST_COUNTED_STEPS
        elif not launches and _is_one_of_few(left) and _is_one_of_few(right):
            # The loop chooses among constants, as a bisection does.
            most = _MOST_SEARCHING_ITERATIONS
        elif loop.scales:
            most = _MOST_LAUNCHING_ITERATIONS if launches else _MOST_SCALING_ITERATIONS
        else:
            most = 1
        if iteration >= most or machine.steps - first_step > most_steps or machine.over_budget:
            changes = _Changes()
            changes.widen(before, state, first_serial)
            return state, changes


def _is_one_of_few(value: object) -> bool:
    return isinstance(value, int | Term) and (terms.all_known(value) or terms.is_condition(value))


def _compared(frame: Frame, loop: Loop) -> tuple[object, object]:
    """Returns the two values that the loop header's test has just compared."""
    steps = [instruction for instruction, _ in frame.flow.blocks[loop.header]]
    if len(steps) < 2 or steps[-2].op != "icmp" or steps[-1].operands[:1] != (steps[-2].result,):
        return None, None
    left, right = (
        frame.values.get(operand) if isinstance(operand, str) else operand for operand in steps[-2].operands
    )
    return left, right


def _distance(left: object, right: object) -> int | None:
    return abs(left - right) if isinstance(left, int) and isinstance(right, int) else None


def _gap(left: object, right: object) -> int | None:
    """Returns the distance in bytes between two addresses in one object."""
    if not (isinstance(left, Term) and isinstance(right, Term) and left.op == right.op == "pointer"):
        return None
    return _distance(left.args[1], right.args[1]) if left.args[0] is right.args[0] else None


def _is_affordable(distances: list[int | None], gaps: list[int | None], steps_per_iteration: int) -> bool:
    """Says whether a loop counts toward an end within the budget, as over an array of a hundred structs."""
    for left in (distances, gaps):
        if len(left) >= 2 and left[0] is not None and left[1] is not None and left[-1] is not None:
            iterations = left[0] // (left[0] - left[1]) if left[0] > left[1] else _LONGEST_RUN
            return (
                iterations <= _MOST_COUNTED_ITERATIONS
                and iterations * steps_per_iteration <= _MOST_COUNTED_STEPS
            )
    return False


def _walks_a_long_array(gaps: list[int | None]) -> bool:
    """Says whether a loop walks an array that is too long to unroll, as the array's constructor does.

    Unrolling would stop before the loop ends, and tell little more.
    """
    first, second = gaps if len(gaps) == 2 else (None, None)
    return first is not None and second is not None and first > _MOST_ITERATIONS * (first - second) > 0


def _ends_soon(distances: list[int | None]) -> bool:
    """Says whether a loop counts toward a near bound, as a table search does.

    Two iterations show its stride.
    """
    if (first := distances[0]) is None or None in distances:
        return False
    return len(distances) == 1 or first <= _MOST_SEARCHING_ITERATIONS * (first - (distances[1] or 0))


def _run_iteration(machine: Interpreter, frame: Frame, loop: Loop, state: State) -> State | None:
    frame.waiting[loop.header].append(state)
    machine.run_blocks(frame, loop.order)
    again = frame.waiting.pop(loop.header, None)
    return join(again) if again else None


def _summarise(machine: Interpreter, frame: Frame, loop: Loop, state: State, changes: _Changes) -> None:
    """Runs one iteration that stands for all the rest, widening what is unknown up to a fixpoint."""
    waiting = {label: len(states) for label, states in frame.waiting.items()}
    events, thrown = len(machine.events), len(frame.thrown)
    location = Location(frame.function.module, frame.flow.blocks[loop.header][-1][1])
    for _ in range(_MOST_TRIALS):
        iteration = _ArbitraryIteration(machine.memory, state, changes, location)
        exposures = machine.memory.exposures
        before, first_serial = iteration.state.fork(), terms.serial()
        after = _run_iteration(machine, frame, loop, iteration.state)
        if after:
            # A pointer that is carried around the loop is no longer tracked.
            machine.memory.expose(after, [*after.carried, *iteration.lost_values(after)])
        grew = bool(after and changes.widen(before, after, first_serial))
        if not grew and not machine.memory.exposed_since(exposures, older_than=first_serial):
            exits = [
                arrival
                for label, states in frame.waiting.items()
                for arrival in states[waiting.get(label, 0) :]
            ]
            iteration.close([*exits, *frame.thrown[thrown:]], before.path, after.path if after else None)
            return
        del machine.events[events:], frame.thrown[thrown:]
        for label, states in list(frame.waiting.items()):
            del states[waiting.get(label, 0) :]
            if not states:
                del frame.waiting[label]
    raise IrError("a loop keeps changing more memory")


def _stride(old: Value, new: Value) -> int:
    if isinstance(old, int) and isinstance(new, int):
        return new - old if abs(new - old) <= _LONGEST_STRIDE else 0
    while isinstance(new, Term) and new.op in intervals.WRAPS:
        new = new.args[0]
    if not (isinstance(new, Term) and new.op == "add" and isinstance(new.args[1], int)):
        return 0
    start = new.args[0]
    while isinstance(start, Term) and start is not old and start.op in intervals.WRAPS:
        start = start.args[0]
    return new.args[1] if start is old and abs(new.args[1]) <= _LONGEST_STRIDE else 0


class _ArbitraryIteration:
    """The state at the start of any later iteration.

    A counter is its first value plus some number of strides.
    """

    def __init__(self, memory: Memory, entry: State, changes: _Changes, location: Location) -> None:
        self._location, self._share, self._first_serial = location, entry.path.share, terms.serial()
        self._iterations = Symbol(Origin.OPAQUE, (0, _LONGEST_RUN), cause=_CHANGED, location=location)
        self._counters: dict[Symbol, tuple[Integer, int]] = {}
        self._lost = [cell for cell, stride in changes.strides.items() if not stride]
        self.state = state = entry.fork()
        memory.expose(state, [*state.carried, *self.lost_values(state)])
        state.carried = tuple(self._unknown(8) for _ in state.carried)
        if changes.unread:
            memory.havoc(state, _CHANGED)
        elif changes.wild:
            memory.havoc_wild(state, _CHANGED)
        for (target, at, size), stride in changes.strides.items():
            now = cells.read(state.cells(target), at, size)
            options = changes.options.get((target, at, size))
            value: Value
            if stride and size in (4, 8):
                value = self._counter(terms.signed(terms.integer(now), 8 * size), stride, size)
            elif options is not None and not stride:
                value = self._one_of(now, options, target.name if size == target.size else "")
            else:
                value = self._unknown(size)
            state.memory[target] = cells.written(state.cells(target), at, size, value)

    def lost_values(self, state: State) -> list[Value]:
        return [cells.read(state.cells(target), at, size) for target, at, size in self._lost]

    def _unknown(self, size: int) -> Symbol:
        unknown = terms.opaque(_CHANGED, 8 * min(size, 16))
        unknown.location = self._location
        return unknown

    def _one_of(self, value: Value, options: frozenset[Option], name: str) -> Value:
        # A loop that reads numbers from outside is also steered from outside, so a witness may guess its
        # branches.
        origin = Origin.HISTORY if any(low < high for low, high in options) else Origin.OPAQUE
        for low, high in sorted(options):
            number: Integer = low
            if low < high:
                number = Symbol(
                    Origin.HISTORY, (low, high), name=name, cause=_CHANGED, location=self._location
                )
            chosen = Symbol(origin, (0, 1), cause=_CHANGED, location=self._location)
            value = terms.choose(terms.truth(chosen), number, value)
        return value

    def _counter(self, start: Integer, stride: int, size: int) -> Symbol:
        """Returns a counter's value in this iteration.

        No loop is taken to run until its counter overflows.
        """
        travelled = terms.arithmetic("add", start, terms.arithmetic("mul", self._iterations, stride))
        (low, high), (least, most) = terms.bounds(travelled), intervals.window(8 * size, signed=True)
        counter = self._iterations.sibling((max(low, least), min(high, most)))
        self._counters[counter] = start, stride
        is_travelled = terms.compare("eq", counter, travelled)
        self.state.path = self.state.path.checked(is_travelled, None, frozenset((self._iterations, counter)))
        return counter

    def close(self, exits: list[State], entry: PathCondition, again: PathCondition | None) -> None:
        """Adds to each exit's path what the earlier iterations imply.

        The paths that went round again end in these exits too, so the exits take over their share.
        """
        earlier = (
            self._earlier_iterations(entry, again) if again else terms.compare("eq", self._iterations, 0)
        )
        total = sum((state.path.share for state in exits), Fraction(0))
        # A loop that may abort in some iteration does limit its inputs.
        may_abort = again and any(not fact.defines for fact in again.checks[len(entry.checks) :])

        def defined_by(fact: Integer) -> frozenset[Symbol]:
            made = frozenset(
                symbol for symbol in terms.symbols_of(fact) if symbol.serial > self._first_serial
            )
            return made | {self._iterations, *self._counters} if made and not may_abort else frozenset()

        for state in exits:
            path = state.path.checked(earlier, None, defined_by(earlier))
            for fact in path.guards[len(entry.guards) :]:
                path = path.checked(fact.condition, fact.location, defined_by(fact.condition))
            state.path = PathCondition(path.guards, path.checks, path.share * self._share / total)

    def _earlier_iterations(self, entry: PathCondition, again: PathCondition) -> Integer:
        """Returns what the loop's tests in the earlier iterations imply for the counters."""
        facts = (*again.guards[len(entry.guards) :], *again.checks[len(entry.checks) :])
        tests = [fact.condition for fact in facts if fact.condition.origin > Origin.STATUS]
        on_counters = [
            test
            for test in tests
            if all(
                unknown in self._counters or unknown.serial < self._first_serial for unknown in test.symbols
            )
        ]
        if len(tests) == len(on_counters) <= 1 and all(map(self._is_monotone, tests)):
            # Every iteration up to the last is run, so a witness may choose any of them.
            for symbol in (self._iterations, *self._counters):
                symbol.origin = Origin.ITERATION
        previous: dict[Term, Value] = {
            counter: terms.arithmetic("sub", counter, stride)
            for counter, (_, stride) in self._counters.items()
        }
        first: dict[Term, Value] = {counter: start for counter, (start, _) in self._counters.items()}
        held = [terms.truth(terms.substituted(test, at)) for at in (previous, first) for test in on_counters]
        held += map(self._never_passes, on_counters)
        return terms.any_of((terms.compare("eq", self._iterations, 0), terms.all_of(held)))

    def _never_passes(self, test: Term) -> Integer:
        """Returns the fact that a counter with a stride of 1 or -1 has not passed its `!=` bound."""
        if test.op == "not" and test.args[0].op == "eq" and isinstance(end := test.args[0].args[1], int):
            start, stride = self._counters.get(counter := test.args[0].args[0], (0, 0))
            if stride == -1:
                return terms.any_of((terms.less(start, end), terms.compare("le", end, counter)))
            if stride == 1:
                return terms.any_of((terms.less(end, start), terms.compare("le", counter, end)))
        return 1

    def _is_monotone(self, test: Term) -> bool:
        comparison = test.args[0] if test.op == "not" else test
        moving = (term for term in terms.subterms(comparison) if not term.symbols.isdisjoint(self._counters))
        return comparison.op == "le" and all(
            term.op in ("le", "add", "symbol", *intervals.WRAPS) for term in moving
        )
