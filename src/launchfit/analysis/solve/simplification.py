"""Puts what a path's tests have decided in place of those tests, in its other facts and in its sizes.

A test such as `p != 0` ties together all that was read as `p ? p->n : 0`. Without it the facts fall into
small groups, most of which a kernel's instantiations have in common.
"""

from collections.abc import Iterator, Sequence

from launchfit.analysis.solve.ranges import Constraint
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.terms import Integer, Term, Value


class Simplification:
    def __init__(self, facts: Sequence[Constraint]) -> None:
        self._facts = facts
        self._done: dict[Term, Value] = {}
        self._stated_by: dict[Term, Constraint] = {}
        # A guard is kept in preference to a check, since only guards decide whether a launch is reached.
        for fact in sorted(facts, key=lambda constraint: not constraint.is_guard):
            for test, holds in _literals(fact):
                if test not in self._stated_by:
                    self._stated_by[test], self._done[test] = fact, holds

    def of(self, value: Integer) -> Integer:
        return terms.integer(terms.substituted(value, self._done))

    def facts(self) -> tuple[Constraint, ...] | None:
        """Returns simpler facts that hold for the same inputs, or None if they contradict each other."""
        kept = []
        for fact in self._facts:
            literals = [self._restated(*literal, fact) for literal in _literals(fact)]
            term = terms.all_of(literals) if literals else self.of(fact.term)
            if isinstance(term, Term):
                kept.append(fact if term is fact.term else fact._replace(term=term))
            elif not fact.admits(term):
                return None
        return tuple(kept)

    def _restated(self, test: Term, holds: int, fact: Constraint) -> Integer:
        if self._stated_by[test] is not fact or self._done[test] != holds:
            return int(self._done[test] == holds)
        parts = [terms.substituted(arg, self._done) for arg in test.args]
        same = test if tuple(parts) == test.args else terms.integer(terms.rebuilt(test.op, parts))
        return same if holds else terms.negate(same)


def _literals(fact: Constraint) -> Iterator[tuple[Term, int]]:
    """Yields the tests that a fact decides, each with its answer."""
    if fact.term.op in terms.CONDITIONS and fact.low == 1:
        for part in fact.term.args if fact.term.op == "all" else (fact.term,):
            yield (part.args[0], 0) if part.op == "not" else (part, 1)
