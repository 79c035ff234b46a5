"""Path conditions and states, and how they are joined where paths meet."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import takewhile
from operator import is_, itemgetter
from typing import NamedTuple

from launchfit.analysis.ir.module import Location
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.cells import Cells, blend
from launchfit.analysis.symbolic.intervals import ANYTHING
from launchfit.analysis.symbolic.objects import Epoch, MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

_HEAVIEST_IMPLICATION = 400
_MOST_IMPLICATIONS = 32
_CONDITION = itemgetter(0)


class PathFact(NamedTuple):
    condition: Term
    location: Location | None
    share_before: Fraction = Fraction(0)
    defines: frozenset[Symbol] = frozenset()
    """The unknowns of a loop that this fact only defines. Such a fact restricts nothing else."""


@dataclass(slots=True)
class PathCondition:
    """The conditions under which the code gets somewhere.

    Each branch divides a path's share among its sides. When joining paths add up to the share from
    before a branch, all its sides are back together and its conditions say nothing any more.
    """

    guards: tuple[PathFact, ...] = ()
    """The branches taken, whose other sides go on."""
    checks: tuple[PathFact, ...] = ()
    """The tests passed, whose other sides throw or abort."""
    share: Fraction = Fraction(1)

    def decide(self, condition: Integer) -> Integer:
        """Returns 0 or 1 if the path has already decided this very condition, and else the condition."""
        if isinstance(condition, Term):
            opposite = terms.negate(condition)
            met = map(_CONDITION, self.guards + self.checks)
            if same := next(filter({condition, opposite}.__contains__, met), None):
                return int(same is condition)
        return condition

    def guarded(self, condition: Integer, location: Location | None, ways: int) -> "PathCondition":
        fact = (PathFact(condition, location, self.share),) if isinstance(condition, Term) else ()
        return PathCondition(self.guards + fact, self.checks, self.share / ways)

    def checked(
        self, condition: Integer, location: Location | None, defines: frozenset[Symbol] = frozenset()
    ) -> "PathCondition":
        if not isinstance(condition, Term) or (
            condition.origin == Origin.STATUS and not condition.has_question
        ):
            return self
        fact = PathFact(condition, location, defines=defines)
        return PathCondition(self.guards, (*self.checks, fact), self.share)

    def checks_in_use(self, values: Iterable[Value]) -> list[PathFact]:
        """Returns the checks, except those that define loop results which no value or test depends on."""
        tests = (fact.condition for fact in (*self.guards, *self.checks) if not fact.defines)
        used = set(terms.symbols_of(*values, *tests))
        for fact in reversed(self.checks):
            if not used.isdisjoint(fact.defines):
                used |= fact.condition.symbols
        return [fact for fact in self.checks if not fact.defines or not used.isdisjoint(fact.defines)]


@dataclass(slots=True)
class State:
    epoch: Epoch
    wild_epoch: Epoch
    """The epoch of wild objects. It ends with `epoch`, and whenever a wild object may have been written."""
    path: PathCondition = field(default_factory=PathCondition)
    memory: dict[MemoryObject, Cells] = field(default_factory=dict)
    """The objects that were written."""
    carried: tuple[Value, ...] = ()
    """The values that travel along an edge: a block's phis, or a function's result."""

    def cells(self, target: MemoryObject) -> Cells:
        if (found := self.memory.get(target)) is not None:
            return found
        if target.is_exposed:
            return target.content_in(self.epoch_of(target))
        return target.initial

    def epoch_of(self, target: MemoryObject) -> Epoch:
        return self.wild_epoch if target.is_wild else self.epoch

    def fork(self, path: PathCondition | None = None) -> "State":
        return State(self.epoch, self.wild_epoch, path or self.path, dict(self.memory), self.carried)

    def become(self, other: "State") -> None:
        self.epoch, self.wild_epoch = other.epoch, other.wild_epoch
        self.path, self.memory = other.path, other.memory


def join_paths(paths: Sequence[PathCondition]) -> tuple[PathCondition, list[Integer]]:
    """Joins paths that exclude each other.

    Returns the joined path, and the condition that tells each path from the later ones.
    """
    shared = _common([path.guards for path in paths])
    rests = [path.guards[shared:] for path in paths]
    selectors = [terms.all_of(fact.condition for fact in rest) for rest in rests]
    joined = PathCondition(paths[0].guards[:shared], share=sum((path.share for path in paths), Fraction(0)))
    first = next((rest[0] for rest in rests if rest), None)
    if first and joined.share != first.share_before and isinstance(either := terms.any_of(selectors), Term):
        joined.guards += (first._replace(condition=either),)
    shared = _common([path.checks for path in paths])
    joined.checks = paths[0].checks[:shared]
    # A check on one side holds only if that side was taken. Each join makes such a fact longer and weaker, so
    # only the shortest are kept.
    implied = [
        (selector, fact)
        for path, selector in zip(paths, selectors, strict=True)
        for fact in path.checks[shared:]
        if fact.condition.weight + (selector.weight if isinstance(selector, Term) else 0)
        <= _HEAVIEST_IMPLICATION
    ]
    implied.sort(key=lambda pair: (bool(pair[1].defines), pair[1].condition.weight))
    for selector, fact in implied[:_MOST_IMPLICATIONS]:
        implication = terms.any_of((terms.negate(selector), fact.condition))
        joined = joined.checked(implication, fact.location, fact.defines)
    defining = [fact for path in paths for fact in path.checks[shared:] if fact.defines]
    if defined := frozenset().union(*(fact.defines for fact in defining)):
        kept = {fact for _, fact in implied[:_MOST_IMPLICATIONS]}
        joined = _after_loops(joined, terms.any_of(selectors), defined, is_whole=kept.issuperset(defining))
    return joined, selectors


def _after_loops(
    path: PathCondition, some_side: Integer, defined: frozenset[Symbol], *, is_whole: bool
) -> PathCondition:
    """Requires a witness to choose an iteration that leaves the loop.

    If the join dropped some of the loop's facts, the choice is tied to an opaque unknown instead, so that no
    witness is sure of it.
    """
    if is_whole and not (isinstance(some_side, Term) and some_side.weight > _HEAVIEST_IMPLICATION):
        return path.checked(some_side, None, defined)
    for symbol in sorted(defined, key=lambda unknown: unknown.serial):
        if symbol.origin == Origin.ITERATION:
            doubt = Symbol(Origin.OPAQUE, ANYTHING, cause=symbol.cause, location=symbol.location)
            path = path.checked(terms.compare("le", doubt, symbol), None, defined)
    return path


def join(states: Sequence[State]) -> State:
    """Merges states into one. The given states must not be used afterwards."""
    if len(states) == 1:
        return states[0]
    path, selectors = join_paths([state.path for state in states])
    joined = states[-1]
    for state, selector in zip(states[-2::-1], selectors[-2::-1], strict=True):
        memory = joined.memory
        changed = [target for target, cells in state.memory.items() if memory.get(target) is not cells]
        for target in (*changed, *(target for target in memory if target not in state.memory)):
            is_on_both = target in memory and target in state.memory
            if target.is_exposed and not is_on_both and state.epoch_of(target) is not joined.epoch_of(target):
                # One side has forgotten the object, and a blend would say little more.
                memory.pop(target, None)
                continue
            own, other = state.cells(target), joined.cells(target)
            memory[target] = blend(selector, own, other) if own and other else own or other
        joined.epoch = _joined_epoch(state.epoch, joined.epoch)
        joined.wild_epoch = _joined_epoch(state.wild_epoch, joined.wild_epoch)
        pairs = zip(state.carried, joined.carried, strict=True)
        joined.carried = tuple(terms.choose(selector, *pair) for pair in pairs)
    joined.path = path
    return joined


def _joined_epoch(first: Epoch, second: Epoch) -> Epoch:
    if first is second:
        return first
    later = first if first.kind == "later" else second
    return Epoch("later", later.cause, later.location)


def _common(lists: list[tuple[PathFact, ...]]) -> int:
    first, *others = lists
    return min((sum(takewhile(bool, map(is_, first, facts))) for facts in others), default=len(first))
