"""The assumptions that a proof may make about values from outside, as constraints."""

from collections.abc import Iterator
from functools import cache
from typing import Literal

from launchfit.analysis.solve.ranges import Constraint, Ranges, window_of
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.idioms import smeared_number
from launchfit.analysis.symbolic.intervals import INFINITE, WRAPS, Range
from launchfit.analysis.symbolic.terms import Integer, Origin, Role, Symbol, Term, Value

Assumption = Literal["not-empty", "no-overflow", "no-alias", "one-gpu"]

LARGEST_COUNT = 1 << 36
_NO_REAL_LIMIT = 1 << 28
"""A limit so high that it only keeps a value within its type, and says nothing about the sizes in use."""
_WIDEST_SHIFT = 31
_LEAST_COUNT_RANGE = 1 << 15


def counts_in(value: Integer) -> list[Symbol]:
    """Returns the numbers from outside that a size is computed from."""
    parts = [*terms.subterms(value, through_conditions=False)]
    # A smear is written as a choice among constants, so its number stands only in the conditions.
    smeared = filter(None, map(smeared_number, parts))
    parts += [part for number in smeared for part in terms.subterms(number, through_conditions=False)]
    return [
        term
        for term in dict.fromkeys(parts)
        if isinstance(term, Symbol)
        and term.origin in (Origin.INPUT, Origin.UNREAD, Origin.HISTORY)
        and term.bounds[1] + 1 >= _LEAST_COUNT_RANGE
    ]


def with_counts(ranges: Ranges, value: Integer, allowed: frozenset[Assumption]) -> Ranges:
    """Adds the allowed assumptions on the counts in a size, except any that the path contradicts."""
    low = 1 if "not-empty" in allowed else 0 if "no-overflow" in allowed else -INFINITE
    high = LARGEST_COUNT if "no-overflow" in allowed else INFINITE
    wanted = []
    for count in (*counts_in(value), *_other_extents(ranges)):
        least = min(low, 0) if count.role == Role.TALLY else low
        if count.bounds[1] >= _NO_REAL_LIMIT:
            wanted.append(Constraint(count, least, high, is_guard=False))
        elif least == 1 and isinstance(some := terms.truth(count), Term):
            # A count of a short type may use its top bit, so it is only taken not to be 0.
            wanted.append(Constraint(some, is_guard=False))
    if "not-empty" in allowed:
        wanted += (Constraint(is_null, 0, 0, is_guard=False) for is_null in _empty_operands(value))
    return _with_each(ranges, wanted) if allowed else ranges


def _other_extents(ranges: Ranges) -> list[Symbol]:
    """Returns the tensor extents that equalities tie together.

    A tensor that is not empty has no extent of 0, so a limit on its count of elements limits each extent.
    """
    products = (fact.term for fact in ranges.constraints if not (fact.is_guard or fact.place))
    unknowns = terms.symbols_of(*(term for term in products if term.op == "eq"))
    return sorted(
        (symbol for symbol in unknowns if symbol.role == Role.EXTENT), key=lambda symbol: symbol.serial
    )


def _empty_operands(value: Integer) -> list[Term]:
    """Returns the tests for a null pointer from outside, where all that follows from one is a count of 0."""
    is_empty: dict[Term, bool] = {}
    for term in terms.subterms(value):
        if term.op != "if":
            continue
        condition, yes, no = term.args
        if _is_null_test(condition):
            is_empty[condition] = is_empty.get(condition, True) and yes == 0
        # This covers tests such as `a && a->b ? a->b->size : 0`.
        for part in condition.args if condition.op == "all" else ():
            if part.op == "not" and _is_null_test(test := part.args[0]):
                is_empty[test] = is_empty.get(test, True) and no == 0
    return [test for test, holds in is_empty.items() if holds]


def _is_null_test(test: Term) -> bool:
    if test.op != "eq" or 0 not in test.args:
        return False
    pointers = (arg for arg in test.args if isinstance(arg, Symbol) and arg.pointee)
    return any(pointer.origin in (Origin.INPUT, Origin.UNREAD, Origin.HISTORY) for pointer in pointers)


def without_overflow(ranges: Ranges, value: Integer) -> Ranges:
    """Assumes that arithmetic on an unlimited value stays within its type, wherever it is sure to be done."""
    for _ in range(3):
        casts = [term for term in _surely_computed(ranges, value) if _may_overflow(ranges, term)]
        if not casts:
            break
        wanted = [
            Constraint(cast.args[0], -INFINITE if cast.op == "unsigned" else low, high, is_guard=False)
            for cast in reversed(casts)
            for low, high in [window_of(cast)]
        ]
        if (narrower := _with_each(ranges, wanted)) is ranges:
            break
        ranges = narrower
    return ranges


def with_exact_arms(ranges: Ranges, value: Term) -> Ranges:
    """Assumes that arithmetic in the arm that a choice takes does not overflow either.

    That limits the result, but not the arm's operands.
    """

    @cache
    def exact(part: Value) -> Range:
        if not isinstance(part, Term) or isinstance(part, Symbol) or terms.is_condition(part):
            return ranges.of(part)
        low, high = terms.combined(part.op, part.args, exact)
        if part.op == "signed" and _may_overflow(ranges, part):
            low, high = exact(part.args[0])
        least, most = ranges.of(part)
        return (max(low, least), min(high, most)) if low <= most and least <= high else (least, most)

    return _with_each(ranges, [Constraint(value, *exact(value), is_guard=False)])


def _may_overflow(ranges: Ranges, term: Term) -> bool:
    if term.op not in WRAPS or term.args[1] < 32:
        return False
    (low, high), (least, most) = ranges.of(term.args[0]), window_of(term)
    outside = high > most or (low < least and term.op != "unsigned")
    return outside and is_unlimited(ranges, term.args[0])


def _with_each(ranges: Ranges, wanted: list[Constraint]) -> Ranges:
    wanted = [
        fact
        for fact in wanted
        if not fact.low <= ranges.of(fact.term)[0] <= ranges.of(fact.term)[1] <= fact.high
    ]
    if not wanted:
        return ranges
    if together := ranges.given(*wanted):
        return together
    for constraint in wanted:
        ranges = ranges.given(constraint) or ranges
    return ranges


def _surely_computed(ranges: Ranges, value: Integer) -> Iterator[Term]:
    """Yields the terms that are sure to be computed, outermost first.

    A narrowing cast in a test is left out, since the test may be of the wrong bits.
    """
    tests = [fact.term for fact in ranges.constraints if fact.term.op in terms.CONDITIONS]
    seen: set[Term] = set()
    for root in (value, *tests):
        stack: list[Value] = [root]
        while stack:
            if not isinstance(term := stack.pop(), Term) or term in seen:
                continue
            seen.add(term)
            if term.op != "narrowed" or root is value:
                yield term
            if term.op == "if":
                low, high = ranges.of(term.args[0])
                stack += [term.args[0], term.args[1 if low else 2]] if low == high else term.args[:1]
            elif term.op == "all":
                stack += term.args if ranges.of(term)[0] else term.args[:1]
            else:
                stack += term.args


def is_unlimited(ranges: Ranges, value: Value) -> bool:
    """Says whether a value grows with an unknown that nothing but its type limits."""
    seen: set[Term] = set()
    stack = [value]
    while stack:
        if not isinstance(term := ranges.resolved(stack.pop()), Term) or term in seen:
            continue
        seen.add(term)
        is_checked = term in ranges.limited_at and ranges.of(term)[1] < _NO_REAL_LIMIT
        if is_checked or ranges.decided(term) or terms.is_condition(term):
            continue
        if isinstance(term, Symbol):
            if term.bounds[1] >= _NO_REAL_LIMIT:
                return True
        elif term.op == "shl" and ranges.of(term.args[1])[1] >= _WIDEST_SHIFT:
            return True
        elif terms.is_minimum(term):
            if all(is_unlimited(ranges, arm) for arm in term.args[1:]):
                return True
        elif term.op in ("div", "shr") or (term.op in WRAPS and term.args[1] >= 32):
            stack.append(term.args[0])
        elif term.op in ("rem", "and"):
            if all(ranges.of(arg)[0] < 0 or ranges.of(arg)[1] >= _NO_REAL_LIMIT for arg in term.args):
                stack += term.args
        elif term.op not in WRAPS:
            stack += term.args
    return False
