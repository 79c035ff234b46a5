"""Picks the facts of a path that are worth solving for. Leaving one out never makes a proof wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from launchfit.analysis.solve.ranges import Constraint
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term, Value
from launchfit.graph import reachable

_LONGEST_CHECK = 80
_MOST_CHECKS = 32
_MOST_LONG_CHECKS = 6
_FARTHEST_CHECK = 3


class Group(NamedTuple):
    """Facts that share unknowns with each other, and with no other fact."""

    symbols: frozenset[Symbol]
    facts: tuple[Constraint, ...]


def groups_of(facts: tuple[Constraint, ...]) -> list[Group]:
    groups: list[Group] = []
    for fact in dict.fromkeys(facts):
        touched = [group for group in groups if not group.symbols.isdisjoint(fact.term.symbols)]
        symbols = fact.term.symbols.union(*(group.symbols for group in touched))
        merged = Group(symbols, (*(member for group in touched for member in group.facts), fact))
        groups = [group for group in groups if not any(group is joined for joined in touched)] + [merged]
    return groups


def is_short(test: Term) -> bool:
    return test.weight <= _LONGEST_CHECK


def _tests_only_a_size(test: Term, sizes: set[Value]) -> bool:
    """Says whether a test is of one of the sizes and of constants alone."""
    while test not in sizes:
        parts = [arg for arg in test.args if isinstance(arg, Term)]
        if len(parts) != 1:
            return False
        test = parts[0]
    return True


def relevant(facts: Sequence[Constraint], sizes: Sequence[Value]) -> tuple[Constraint, ...]:
    """Returns all the guards, and the checks that are near the sizes or the guards.

    The rest are mostly what helpers assert of other things, on some of their paths.
    """
    own = terms.symbols_of(*sizes)
    checks = [fact for fact in dict.fromkeys(reversed(facts)) if not fact.is_guard]
    kept = {fact for fact in facts if fact.is_guard}
    long = [fact for fact in checks if not is_short(fact.term) and not own.isdisjoint(fact.term.symbols)]
    uncast = {terms.uncast(size) for size in sizes}
    of_sizes = [fact for fact in long if _tests_only_a_size(fact.term, uncast)]
    rest, near, reach = [fact for fact in checks if is_short(fact.term)], list[Constraint](), set(own)
    for distance in range(_FARTHEST_CHECK):
        if distance == 1:
            reach |= terms.symbols_of(*(fact.term for fact in kept))
        touching = [fact for fact in rest if not reach.isdisjoint(fact.term.symbols)]
        rest = [fact for fact in rest if reach.isdisjoint(fact.term.symbols)]
        near += sorted(touching, key=lambda fact: len(fact.term.symbols))
        reach.update(*(fact.term.symbols for fact in touching))
    kept.update(near[:_MOST_CHECKS], long[:_MOST_LONG_CHECKS], of_sizes[:_MOST_LONG_CHECKS])
    kept.update(_checks_on_counters(checks, own | terms.symbols_of(*(fact.term for fact in kept))))
    return tuple(fact for fact in facts if fact in kept)


def _checks_on_counters(checks: list[Constraint], used: frozenset[Symbol]) -> list[Constraint]:
    """Returns the checks on the loop counters in use.

    A witness chooses a loop's iteration, so it must meet all that is known of its counters.
    """
    counters = {
        fact: {symbol for symbol in fact.term.symbols if symbol.origin == Origin.ITERATION} for fact in checks
    }
    counters = {fact: own for fact, own in counters.items() if own}
    tied = reachable(
        used, lambda symbol: (counter for own in counters.values() if symbol in own for counter in own)
    )
    return [fact for fact, own in counters.items() if not tied.isdisjoint(own)]
