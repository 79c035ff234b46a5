"""Cuts a size into cases, in each of which intervals are tight."""

from collections.abc import Iterator
from typing import NamedTuple

from launchfit.analysis.solve.assumptions import is_unlimited, without_overflow
from launchfit.analysis.solve.growth import active_terms
from launchfit.analysis.solve.ranges import Constraint, Contradiction, Ranges, window_of
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import WRAPS, Range
from launchfit.analysis.symbolic.terms import Term


class SizeCase(NamedTuple):
    ranges: Ranges
    choices: tuple[Term, ...] = ()
    """The conditions that were decided to get here."""


class Splitter:
    def __init__(self, value: Term, harmless: Range, *, no_overflow: bool, most: int) -> None:
        """Prepares at most `most` splits of a size. A case whose values are all `harmless` is not split."""
        self._value, self._harmless, self._no_overflow = value, harmless, no_overflow
        self._budget = iter(range(1, most + 1))

    def cases(self, case: SizeCase) -> Iterator[SizeCase]:
        try:
            if self._no_overflow:
                case = case._replace(ranges=without_overflow(case.ranges, self._value))
            low, high = case.ranges.of(self._value)
            is_done = low == high or self._harmless[0] <= low <= high <= self._harmless[1]
            condition = None if is_done else self._next_condition(case.ranges)
            test = None if is_done or condition else _open_test(case.ranges, self._value)
        except Contradiction:
            return
        if not (cut := condition or test) or not next(self._budget, 0):
            yield case
            return
        case.ranges.keep(self._value)
        if condition or low < self._harmless[0] or not is_unlimited(case.ranges, self._value):
            yield from self._parts(case, cut)
            return
        # A test that leaves the size as unlimited as before only cuts one limit on its inputs into many.
        parts = []
        for part in self._parts(case, cut):
            if part.ranges.of(self._value)[1] == high:
                yield case
                return
            parts.append(part)
        yield from parts

    def _parts(self, case: SizeCase, condition: Term) -> Iterator[SizeCase]:
        for answer in (1, 0):
            if ranges := case.ranges.given(Constraint(condition, answer, answer)):
                yield from self.cases(SizeCase(ranges, (*case.choices, condition)))

    def _next_condition(self, ranges: Ranges) -> Term | None:
        active = active_terms(ranges, self._value)
        for term in active:
            if term.op == "if" and not ranges.decided(term.args[0]):
                return term.args[0]  # type: ignore[no-any-return]
            if terms.is_condition(term):
                return term
        for cast in reversed(active):
            if cast.op in WRAPS and ranges.may_wrap(cast) and (edge := _edge(ranges, cast)) is not None:
                return terms.make("le", cast.args[0], edge)
        return None


def _edge(ranges: Ranges, cast: Term) -> int | None:
    """Returns the operand's value after which a cast wraps, if it wraps only once, as `--n` does at 0."""
    (low, high), (least, most) = ranges.of(cast.args[0]), window_of(cast)
    if high - low > 2 * (most - least + 1):
        return None
    return least - 1 if low < least <= high else most if low <= most < high else None


def _open_test(ranges: Ranges, value: Term) -> Term | None:
    """Returns an undecided comparison of the value from a disjunction, such as `n == 32 || n == 96`."""
    parts = set(active_terms(ranges, value))
    written = (fact.term for fact in ranges.constraints if fact.is_guard or fact.place)
    stack = [term for term in written if terms.is_condition(term)]
    seen: set[Term] = set()
    while stack:
        if (term := stack.pop()) in seen:
            continue
        seen.add(term)
        if term.op in ("not", "all"):
            low, high = ranges.from_parts(term)
            stack += term.args if low < high or low or term.op == "not" else ()
        elif not ranges.decided(term):
            is_of_value = any(ranges.resolved(side) in parts for side in term.args)
            if is_of_value and any(isinstance(side, int) for side in term.args):
                return term
    return None
