"""Finds where a size stops fitting 32 bits on its way to a launch, for inputs that are in real use."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from launchfit.analysis.solve import growth
from launchfit.analysis.solve.assumptions import LARGEST_COUNT, counts_in, without_overflow
from launchfit.analysis.solve.pieces import SizeLimits, Slope, WitnessSummary
from launchfit.analysis.solve.ranges import Constraint, Ranges, window_of
from launchfit.analysis.solve.smt import Smt
from launchfit.analysis.solve.witness import Witness, find_witness
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import FOLDS, WRAPS, Range
from launchfit.analysis.symbolic.terms import Origin, Role, Symbol, Term, Value

_MOST_CASTS = 8
_LONGEST_SIZE = 200
_NEAR = 1 << 16
_PLAIN_COUNT = 1 << 28
"""The limit that `no-overflow` sets on a 32-bit input, which leaves room to round and scale it."""


class Wrap(NamedTuple):
    """A 32-bit cast in a size, which wraps once its operand passes `most`."""

    slope: Slope
    """The way that the cast's operand grows with an input."""
    most: int
    beyond: WitnessSummary
    """A witness just past `most` that makes the launch fail."""


def wraps(smt: Smt, ranges: Ranges, value: Term, limits: SizeLimits) -> tuple[Wrap, ...]:
    """Returns the casts that real inputs can overflow. `ranges` must assume counts, but nothing of casts."""
    exact = without_overflow(ranges, value)
    # A side of a grid or a block is an `unsigned`.
    size = terms.unsigned(value, 32) if limits.floor > 0 else terms.signed(value, 64)
    works = terms.all_of((terms.compare("le", limits.floor, size), terms.compare("le", size, limits.ceiling)))
    found: list[Wrap] = []
    covered: dict[Term, Wrap] = {}
    for cast in islice(_casts_in_doubt(ranges, value), _MOST_CASTS):
        number, most = _unwrapped(cast), window_of(cast)[1]
        dependence = isinstance(number, Term) and growth.dependence(exact, number)
        if not (dependence and isinstance(works, Term) and isinstance(number, Term)):
            continue
        if (outer := covered.get(number)) and outer.most <= most and outer.slope.name != dependence.name:
            continue
        just_past = Constraint(number, most + 1, most + _NEAR, is_guard=False)
        past = ranges.given(just_past, Constraint(works, 0, 0, is_guard=False))
        if past and isinstance(witness := find_witness(smt, past, number, *just_past[1:3]), Witness):
            found.append(
                Wrap(
                    Slope(dependence.name, (1, 1 << 62), dependence.stages), most, WitnessSummary.of(witness)
                )
            )
            covered |= dict.fromkeys(_no_larger(number), found[-1])
    return tuple(found)


def may_wrap(value: Term) -> bool:
    return value.weight <= _LONGEST_SIZE and any(map(_is_in_reach, terms.subterms(value)))


def _casts_in_doubt(ranges: Ranges, value: Term) -> Iterator[Term]:
    """Yields the casts whose operand may be too large, outermost first."""
    for cast in filter(_is_in_reach, terms.subterms(value)):
        if ranges.of(_unwrapped(cast))[1] > window_of(cast)[1]:
            yield cast


def _is_in_reach(cast: Term) -> bool:
    """Says whether real inputs can overflow a term: a 32-bit cast of a wider input, or of a product."""
    if cast.op not in WRAPS or cast.args[1] != 32:
        return False
    counts = counts_in(cast.args[0])
    if not counts or not all(count.origin == Origin.INPUT or count.role for count in counts):
        return False
    if any(count.role == Role.EXTENT or count.bounds[1] > LARGEST_COUNT for count in counts):
        return True

    number = _unwrapped(cast)
    modest = {count: min(count.bounds[1], _PLAIN_COUNT // len(counts)) for count in counts}

    def within(part: Value) -> Range:
        if not isinstance(part, Term) or terms.is_condition(part):
            return terms.bounds(part)
        if isinstance(part, Symbol):
            return (1, modest[part]) if part in modest else part.bounds
        return terms.combined(part.op, part.args, within)

    return within(number)[1] > window_of(cast)[1]


@cache
def _unwrapped(value: Value) -> Value:
    """Returns the number that the code means, which no 32-bit type has cut."""
    if not isinstance(value, Term) or value.op not in (*WRAPS, *FOLDS, "if"):
        return value
    if value.op in WRAPS and value.args[1] >= 32:
        return _unwrapped(value.args[0])
    return terms.rebuilt(value.op, list(map(_unwrapped, value.args)))


def _no_larger(operand: Term) -> Iterator[Term]:
    """Yields the parts of an operand that are no larger than it, and so need no limit of their own."""
    stack = [operand]
    while stack:
        yield (part := stack.pop())
        is_growing = part.op in ("add", "mul") and all(
            not isinstance(arg, int) or arg > 0 for arg in part.args
        )
        if is_growing or part.op in WRAPS:
            stack += (arg for arg in part.args if isinstance(arg, Term))
