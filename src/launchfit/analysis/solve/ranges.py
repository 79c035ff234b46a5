"""Interval reasoning: the range of each term under a set of constraints."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from math import prod
from operator import length_hint
from typing import NamedTuple

from launchfit.analysis.symbolic import intervals, terms
from launchfit.analysis.symbolic.intervals import ANYTHING, INFINITE, WRAPS, Range, hull
from launchfit.analysis.symbolic.terms import Term, Value
from launchfit.place import Place

_MOST_ROUNDS = 6
_MOST_FACTORS = 5
_MOST_WORK = 300_000
"""The limit on evaluations of a term, for one problem and all its cases."""
_MOST_WINDOWS = 3


class Contradiction(Exception):
    """No input meets all the constraints."""


class TooHard(Exception):
    """The work that one problem may take is used up."""


class Constraint(NamedTuple):
    """The fact that a term lies between `low` and `high`. By default it says that a condition holds."""

    term: Term
    low: int = 1
    high: int = 1
    place: Place | None = None
    is_guard: bool = True
    """True for a branch whose other side goes on; False for a check that aborts, and for an assumption."""

    def admits(self, number: int | None) -> bool:
        """Says whether a number is in range. None, for a value that could not be worked out, always is."""
        return number is None or self.low <= number <= self.high


class Ranges:
    """The interval of each term under some constraints, narrowed both from operands and back to them."""

    def __init__(self, work: Iterator[int] | None = None) -> None:
        self._work = work or iter(range(1, _MOST_WORK))
        self._multiplying = False
        self.constraints: tuple[Constraint, ...] = ()
        self.limited_at: dict[Term, Place | None] = {}
        """The terms whose upper end a test in the source lowered."""
        self._known: dict[Term, Range] = {}
        self._cache: dict[Term, Range] = {}
        self._products: set[Term] = set()
        self._settled: dict[Term, Range] = {}
        """The terms whose parts were narrowed to fit this range, and have not changed since."""
        self._changed = False
        self._current: Constraint | None = None

    @property
    def work_done(self) -> int:
        """The count of evaluations by these ranges and by all that were made from them."""
        return _MOST_WORK - length_hint(self._work)

    def for_a_new_problem(self) -> "Ranges":
        """Returns a copy whose work is counted apart."""
        return self._copy(None)

    def _copy(self, work: Iterator[int] | None) -> "Ranges":
        same = Ranges(work)
        same.constraints = self.constraints
        same._known, same.limited_at = dict(self._known), dict(self.limited_at)
        same._cache, same._settled = dict(self._cache), dict(self._settled)
        same._products = set(self._products)
        return same

    def given(self, *constraints: Constraint) -> "Ranges | None":
        """Returns these ranges under more constraints, or None if that is impossible."""
        more = self._copy(self._work)
        more.constraints += constraints
        try:
            for _ in range(_MOST_ROUNDS):
                more._changed = False
                for constraint in (*constraints, *self.constraints):
                    more._current = constraint
                    more._narrow(constraint.term, constraint.low, constraint.high)
                if not more._changed:
                    break
            for constraint in more.constraints:
                more.of(constraint.term)
        except Contradiction:
            return None
        return more

    def of(self, value: Value) -> Range:
        if not isinstance(value, Term):
            return ANYTHING if value is None else (value, value)
        if (found := self._cache.get(value)) is None:
            if not next(self._work, 0):
                raise TooHard
            found = self.from_parts(value)
            if known := self._known.get(value):
                found = max(found[0], known[0]), min(found[1], known[1])
            if found[0] > found[1]:
                raise Contradiction
            self._cache[value] = found
        return found

    def keep(self, value: Term) -> None:
        """Pins a value's current range, since more constraints can hide the relation that gave it."""
        self._known[value] = self.of(value)

    def decided(self, value: Value) -> bool:
        low, high = self.of(value)
        return low == high

    def resolved(self, value: Value) -> Value:
        """Returns a value without the choices that are decided and the casts that change nothing."""
        while isinstance(value, Term):
            if value.op == "if" and self.decided(value.args[0]):
                value = value.args[1 if self.of(value.args[0])[0] else 2]
            elif value.op in WRAPS and not self.may_wrap(value):
                value = value.args[0]
            else:
                break
        return value

    def simplest(self, value: Value) -> Value:
        """Returns a value's number if it can have only one, and else the same as `resolved`."""
        return self.of(value)[0] if self.decided(value) else self.resolved(value)

    def may_wrap(self, cast: Term) -> bool:
        (low, high), (least, most) = self.of(cast.args[0]), window_of(cast)
        return low < least or most < high

    def from_parts(self, term: Term) -> Range:
        """Returns a term's range as its operands alone give it."""
        op, args = term.op, term.args
        if op == "symbol":
            return term.bounds
        if op in ("le", "eq") and self.resolved(args[0]) is self.resolved(args[1]):
            return 1, 1
        low, high = terms.combined(op, args, self.of)
        if op == "div" and isinstance(args[1], Term) and (rounded := self._rounded_up(*args)):
            return max(low, rounded[0]), min(high, rounded[1])
        if op not in ("mul", "div") or low == high or self._multiplying or not _divides(term):
            return low, high
        # The comparisons that are consulted may hold this very term, so guard against recursion.
        self._multiplying = True
        try:
            if op == "mul":
                return low, min(high, self._product_limit(term))
            is_positive = low < 1 and isinstance(args[1], Term) and self._holds_as_factor(*args)
            return 1 if is_positive else low, high
        finally:
            self._multiplying = False

    def _rounded_up(self, dividend: Value, divisor: Term) -> Range | None:
        """Returns the range of a division that rounds up, or None for any other.

        `(n + d - 1) / d` equals `(n - 1) / d + 1`, in which intervals show that it is not 0.
        """
        addends, queue = [], [dividend]
        while queue:
            addend = self.resolved(queue.pop())
            if isinstance(addend, Term) and addend.op == "add" and addend is not self.resolved(divisor):
                queue += addend.args
            else:
                addends.append(addend)
        # A divisor of 0 ends the program, so only a negative one is in the way.
        if self.resolved(divisor) not in addends or self.of(divisor)[0] < 0:
            return None
        addends.remove(self.resolved(divisor))
        low, high = (sum(self.of(summand)[end] for summand in addends) for end in (0, 1))
        quotient = intervals.binary("div", hull(low, high), self.of(divisor))
        return intervals.binary("add", quotient, (1, 1)) if low >= 0 else None

    def _factors(self, product: Value) -> list[Value]:
        product = self.resolved(product)
        if isinstance(product, Term) and product.op == "mul":
            return [*self._factors(product.args[1]), *self._factors(product.args[0])]
        return [product]

    def _holds_as_factor(self, dividend: Value, divisor: Term) -> bool:
        """Says whether the dividend is the divisor times positive counts, as a size is a width times rows."""
        dividend = self.resolved(dividend)
        tests = (term.args for term, known in self._known.items() if term.op == "eq" and known == (1, 1))
        pairs = [list(map(self.resolved, sides)) for sides in tests]
        wanted = Counter(self._factors(divisor))
        for same in (dividend, *(side for pair in pairs if dividend in pair for side in pair)):
            factors = self._factors(same)
            if wanted <= Counter(factors) and all(self.of(factor)[0] >= 1 for factor in factors):
                return True
        return False

    def _product_limit(self, product: Term) -> int:
        """Returns an upper limit on a product.

        `x * y` is at most `n` if `y <= n / x`, which intervals miss.
        """
        factors = self._factors(product)
        unknown = [factor for factor in factors if isinstance(factor, Term)]
        if len(unknown) < 2 or any(self.of(factor)[0] < 0 for factor in factors):
            return INFINITE
        self._products.add(product)
        if len(factors) > _MOST_FACTORS:
            return INFINITE
        ordered = [
            (self.resolved(term.args[1 - low]), self.resolved(term.args[low]))
            for term, (low, high) in self._known.items()
            if term.op == "le" and low == high
        ]
        return self._cancelled(factors, cache(partial(self._upper_limits, ordered)))

    def _cancelled(self, factors: list[Value], limits_of: Callable[[Value], list[Value]]) -> int:
        """Returns the least limit over all the orders in which divisors can cancel."""
        most = hull(prod(self.of(factor)[1] for factor in factors))[1]
        for at, factor in enumerate(factors if len(factors) > 1 else ()):
            for limit in limits_of(factor):
                if isinstance(limit, Term) and limit.op == "div" and self.of(limit.args[0])[0] >= 0:
                    dividend, divisor = map(self.resolved, limit.args)
                    if divisor in (others := factors[:at] + factors[at + 1 :]):
                        others.remove(divisor)
                        most = min(most, self._cancelled([dividend, *others], limits_of))
        return most

    def _upper_limits(self, ordered: list[tuple[Value, Value]], value: Value) -> list[Value]:
        limits = [value]
        for limit in limits:
            is_minimum = isinstance(limit, Term) and terms.is_minimum(limit)
            above = [*map(self.resolved, limit.args[1:])] if is_minimum and isinstance(limit, Term) else []
            above += (large for small, large in ordered if small == limit)
            limits += (bound for bound in dict.fromkeys(above) if bound not in limits)
        return limits

    def _forget(self, *changed: Term) -> None:
        """Drops the cached ranges that were worked out from these terms."""
        stack = list(changed)
        while stack:
            term = stack.pop()
            self._settled.pop(term, None)
            if self._cache.pop(term, None):
                stack += filter(self._cache.__contains__, term.users)

    def _narrow(self, value: Value, low: int, high: int) -> None:
        current = self._cache.get(value) or self.of(value)  # type: ignore[arg-type]
        if low > high or low > current[1] or high < current[0]:
            raise Contradiction
        if not isinstance(value, Term) or self._settled.get(value) == (low, high):
            return
        if low > current[0] or high < current[1]:
            self._known[value] = max(low, current[0]), min(high, current[1])
            if high < current[1] and self._current and (self._current.is_guard or self._current.place):
                self.limited_at[value] = self._current.place or self.limited_at.get(value)
            self._forget(value, *(self._products if value.op == "le" else ()))
            self._changed = True
        # Any change to a part takes this mark away again.
        self.of(value)
        self._settled[value] = low, high
        natural = self.from_parts(value)
        low, high = max(low, current[0]), min(high, current[1])
        # A part that was narrowed before gives the right range, though its own parts may have more to learn.
        is_logic = value.op in terms.CONDITIONS and low == high
        if value.args and (is_logic or low > natural[0] or high < natural[1]):
            self._narrow_parts(value, low, high)

    def _narrow_parts(self, term: Term, low: int, high: int) -> None:
        op, args = term.op, term.args
        if op == "not":
            self._narrow(args[0], 1 - high, 1 - low)
        elif op == "all":
            open_parts = args if low else [arg for arg in args if self.of(arg)[0] == 0]
            if low or len(open_parts) == 1:
                for arg in open_parts:
                    self._narrow(arg, low, low)
        elif op == "if":
            for answer, arm in ((0, args[1]), (1, args[2])):
                if self.of(arm)[1] < low or high < self.of(arm)[0]:
                    self._narrow(args[0], answer, answer)
            if self.decided(args[0]):
                self._narrow(args[1 if self.of(args[0])[0] else 2], low, high)
        elif op in WRAPS:
            self._narrow_cast(term, low, high)
        elif op in ("le", "eq"):
            self._narrow_comparison(op, args[0], args[1], holds=bool(low))
        elif op in ("add", "sub", "mul", "div"):
            self._narrow_operands(op, args[0], args[1], low, high)

    def _narrow_cast(self, cast: Term, low: int, high: int) -> None:
        """Narrows a cast's operand.

        It lies in one of the copies of the range, which repeat with the width of the type.
        """
        (least, most), size = self.of(cast.args[0]), 1 << cast.args[1]
        first, last = -((high - least) // size), (most - low) // size
        if last - first < _MOST_WINDOWS:
            self._narrow(cast.args[0], low + first * size, high + last * size)

    def _narrow_comparison(self, op: str, left: Value, right: Value, *, holds: bool) -> None:
        if op == "le":
            small, large, gap = (left, right, 0) if holds else (right, left, 1)
            self._narrow(small, *hull(-INFINITE, self.of(large)[1] - gap))
            self._narrow(large, *hull(self.of(small)[0] + gap, INFINITE))
            return
        for side, other in ((left, right), (right, left)):
            (low, high), (other_low, other_high) = self.of(side), self.of(other)
            if holds:
                self._narrow(side, other_low, other_high)
            elif other_low == other_high:
                self._narrow(
                    side, low + 1 if low == other_low else low, high - 1 if high == other_low else high
                )

    def _narrow_operands(self, op: str, left: Value, right: Value, low: int, high: int) -> None:
        if op == "add":
            self._narrow(left, *intervals.binary("sub", (low, high), self.of(right)))
            self._narrow(right, *intervals.binary("sub", (low, high), self.of(left)))
        elif op == "sub":
            self._narrow(left, *intervals.binary("add", (low, high), self.of(right)))
            self._narrow(right, *intervals.binary("sub", self.of(left), (low, high)))
        elif op == "mul":
            for factor, other in ((left, right), (right, left)):
                least, most = self.of(other)
                if least > 0:
                    floor = -(-low // (most if low > 0 else least))
                    ceiling = high // (least if high > 0 else most)
                    if floor > ceiling:
                        raise Contradiction
                    self._narrow(factor, *hull(floor, ceiling))
                elif least == 0 and low > 0:
                    self._narrow(factor, 1, INFINITE)
        elif (divisor := self.of(right))[0] > 0:
            floor = low * divisor[0] if low > 0 else (low - 1) * divisor[1] + 1
            ceiling = (high + 1) * divisor[1] - 1 if high >= 0 else high * divisor[0]
            self._narrow(left, *hull(floor, ceiling))
            if low > 0:
                self._narrow(right, *hull(1, self.of(left)[1] // low))


def window_of(cast: Term) -> Range:
    return intervals.window(cast.args[1], signed=cast.op != "unsigned")


@cache
def _divides(product: Term) -> bool:
    return any(term.op == "div" and isinstance(term.args[1], Term) for term in terms.subterms(product))
