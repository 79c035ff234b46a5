"""Finds inputs that meet every constraint, and checks them by evaluation. Ranges may admit too much."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import cycle, islice, pairwise
from typing import Literal, NamedTuple

from launchfit.analysis.solve.evaluation import Assignment, Evaluation
from launchfit.analysis.solve.ranges import Constraint, Ranges
from launchfit.analysis.solve.relevance import is_short
from launchfit.analysis.solve.repair import repaired
from launchfit.analysis.solve.smt import Smt
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import FOLDS, WRAPS
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

_MOST_FREED = 3
_MOST_FACTORS, _MOST_DOUBLINGS = 6, 80
_TOO_LONG = Symbol(Origin.OPAQUE, cause="a check on the way is too long to solve")


class Witness(NamedTuple):
    """Numbers for the unknowns that meet the constraints, and the value that they give the size."""

    inputs: Assignment
    value: int
    guess: Symbol | None = None
    """An unknown that is no input, and that the way to the launch or the size itself depends on."""
    veto: Symbol | None = None
    """An unknown that is no input, and that only a check on the way depends on, which may abort the run."""


def find_witness(
    smt: Smt, ranges: Ranges, value: Integer, low: int, high: int
) -> Witness | Literal["impossible", "undecided"]:
    """Returns inputs that give `value` a number in this range."""
    goal = [Constraint(value, low, high, is_guard=False)] if isinstance(value, Term) else []
    if (ranges_there := ranges.given(*goal)) is None:
        return "impossible"
    search = _Search(smt, ranges_there, value)
    best = None
    for found in filter(None, map(search.checked, search.corners())):
        if not (found.guess or found.veto):
            return found
        best = best or found
    if not best:
        if isinstance(first := search.solve([]), str):
            return first
        best = first
    for origin in (Origin.ITERATION, Origin.HISTORY):
        is_settled = best and (origin == Origin.HISTORY or not (best.guess or best.veto))
        if not is_settled and (certain := search.certainty(origin)) is not None:
            best = better if isinstance(better := search.solve(certain), Witness) else best
    return best or "undecided"


class _Search:
    def __init__(self, smt: Smt, ranges: Ranges, value: Integer) -> None:
        self._smt, self._ranges, self._value = smt, ranges, value
        self._slice = [
            fact for fact in ranges.constraints if fact.is_guard or not fact.place or is_short(fact.term)
        ]
        """The constraints that z3 is told of. A long check is only evaluated."""
        every = terms.symbols_of(value, *(fact.term for fact in ranges.constraints))
        self._symbols = sorted(every, key=lambda symbol: symbol.serial)
        self._own = terms.symbols_of(value)
        named = defaultdict(list)
        for symbol in self._symbols:
            if symbol.name and symbol.origin <= Origin.UNREAD:
                named[symbol.name].append(symbol)
        self._twins = [pair for group in named.values() for pair in pairwise(group)]
        """The pairs of unknowns that are two readings of one thing.

        No witness may count on their differing.
        """
        self._same = [terms.compare("eq", first, second) for first, second in self._twins]
        enums = {unknown: unknown.enumerators for unknown in self._symbols if unknown.enumerators is not None}
        self._same += (
            terms.any_of(terms.compare("eq", enum, value) for value in own) for enum, own in enums.items()
        )
        self._enums = enums
        self._handled = _handled_throws(self._symbols, value, ranges.constraints)
        self._defaults = {
            symbol: min(max(low, 0 if symbol.origin == Origin.STATUS else 1), high)
            for symbol in self._symbols
            for low, high in [ranges.of(symbol)]
        }
        for symbol, values in enums.items():
            low, high = ranges.of(symbol)
            self._defaults[symbol] = next((number for number in values if low <= number <= high), low)

    def solve(self, more: list[Constraint]) -> Witness | Literal["impossible", "undecided"] | None:
        """Searches for a witness. Returns None if the constraints can be met, but by nothing that is one."""
        constraints = [*self._slice, *more]
        if (answer := self._smt.solve(self._ranges, constraints)) == "impossible":
            return answer
        if not isinstance(answer, str) and (found := self.checked(answer)):
            return found
        constraints += (Constraint(same) for same in self._same if isinstance(same, Term))
        values = repaired(self._smt, self._ranges, constraints, self._defaults)
        if values is None and self._doubled:
            values = repaired(self._smt, self._ranges, constraints, self._doubled)
        if values is not None and (found := self.checked(values)):
            return found
        return answer if isinstance(answer, str) else None

    def corners(self) -> Iterator[Assignment]:
        """Yields assignments at the ends of the ranges, which meet most constraints that real code has."""
        defaults, ends = self._defaults, {symbol: self._ranges.of(symbol) for symbol in self._own}
        yield defaults
        for pick in (0, 1):
            yield defaults | {symbol: ends[symbol][pick] for symbol in self._own}
        if self._doubled:
            yield self._doubled
        if not 1 < len(self._own) <= _MOST_FREED:
            return
        for symbol in sorted(self._own, key=lambda unknown: unknown.serial):
            # With the others fixed, the ranges tell which values of this one are left.
            fixed = (Constraint(other, defaults[other], defaults[other]) for other in self._own - {symbol})
            if ranges := self._ranges.given(*sorted(fixed, key=lambda fact: fact.term.serial)):
                yield from (defaults | {symbol: end} for end in ranges.of(symbol))

    @cached_property
    def _doubled(self) -> Assignment | None:
        """An assignment found by doubling a size's unknowns in turn, if that reaches the size's range.

        A product may be large enough only if several of its factors are.
        """
        low, high = self._ranges.of(self._value)
        values, factors = dict(self._defaults), sorted(self._own, key=lambda factor: factor.serial)
        if not 1 < len(factors) <= _MOST_FACTORS or not (
            isinstance(self._value, Term) and is_short(self._value)
        ):
            return None
        for symbol in islice(cycle(factors), _MOST_DOUBLINGS):
            if (number := Evaluation(values)(self._value)) is None or number >= low:
                return values if number is not None and number <= high and values != self._defaults else None
            values[symbol] = min(2 * values[symbol], self._ranges.of(symbol)[1])
        return None

    def checked(self, values: Assignment) -> Witness | None:
        values = self._defaults | values
        if any(values[first] != values[second] for first, second in self._twins):
            return None
        if any(values[symbol] not in own for symbol, own in self._enums.items()):
            return None
        if any(number for symbol, number in values.items() if symbol.origin == Origin.STATUS):
            return None
        inputs = {
            symbol: values[symbol]
            for symbol in values.keys() - self._handled
            if symbol.origin <= Origin.ITERATION
        }
        guessed = {symbol: number for symbol, number in values.items() if symbol.origin <= Origin.HISTORY}
        at_all = Evaluation(values)
        if not all(fact.admits(at_all(fact.term)) for fact in self._slice):
            return None
        surely = at_all if len(inputs) == len(values) else Evaluation(inputs)
        if (number := Evaluation(guessed)(self._value)) is None:
            return None
        guess = None if surely(self._value) is not None else _least_sure(self._value, surely)
        veto = None
        told = set(self._slice)
        for constraint in self._ranges.constraints:
            term = constraint.term
            if constraint not in told and self._own.isdisjoint(term.symbols):
                continue
            if not constraint.admits(at_all(term)):
                veto = veto or _TOO_LONG
            if surely(term) is not None:
                continue
            if constraint.is_guard:
                guess = guess or _least_sure(term, surely)
            elif not self._own.isdisjoint(term.symbols):
                veto = veto or _least_sure(term, surely)
        return Witness(guessed, number, guess, veto)

    def certainty(self, origin: Origin) -> list[Constraint] | None:
        """Returns constraints that make the size and the tests depend only on unknowns up to this origin.

        Returns None if that cannot be.
        """
        known = _Known(origin)
        tests = (fact for fact in self._slice if fact.is_guard or self._own & fact.term.symbols)
        conditions = [known(self._value), *(known(test.term) for test in tests if origin == Origin.ITERATION)]
        conditions += self._same
        conditions += (
            terms.compare("eq", symbol, 0) for symbol in self._symbols if symbol.origin == Origin.STATUS
        )
        whole = terms.all_of(conditions)
        if isinstance(whole, Term) and self._ranges.given(Constraint(whole)) is None:
            return None
        return [Constraint(whole)] if isinstance(whole, Term) else [] if whole else None


def _handled_throws(symbols: list[Symbol], value: Integer, facts: tuple[Constraint, ...]) -> set[Symbol]:
    """Returns the unknowns for throws after which a handler would go on with other values.

    Any other call is taken not to throw.
    """
    throws = {symbol for symbol in symbols if symbol.origin == Origin.STATUS and symbol.cause}
    parts = terms.subterms(value, *(fact.term for fact in facts if fact.is_guard)) if throws else ()
    return throws & terms.symbols_of(*(part.args[0] for part in parts if part.op == "if"))


def _least_sure(value: Value, tried: Evaluation) -> Symbol:
    """Returns the unknown that kept a value from being worked out."""
    found, stack, seen = [], [value], set()
    while stack:
        if isinstance(term := stack.pop(), Term) and term not in seen and tried.done.get(term, 0) is None:
            seen.add(term)
            stack += term.args
            if isinstance(term, Symbol):
                found.append(term)
    fallback = Symbol(Origin.OPAQUE, cause="it is not modelled")
    return max(found, key=lambda symbol: (symbol.origin == Origin.DEVICE, -symbol.serial), default=fallback)


class _Known:
    """Builds the condition under which a term does not depend on any unknown beyond an origin."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._done: dict[Term, Integer] = {}

    def __call__(self, value: Value) -> Integer:
        if not isinstance(value, Term) or value.origin <= self._origin:
            return 1
        if value not in self._done:
            self._done[value] = self._of(value)
        return self._done[value]

    def _of(self, term: Term) -> Integer:
        op, args = term.op, term.args
        if isinstance(term, Symbol) or not (
            op in FOLDS or op in WRAPS or op in terms.CONDITIONS or op == "if"
        ):
            return 0
        if op == "if":
            return terms.all_of((self(args[0]), terms.choose_integer(args[0], self(args[1]), self(args[2]))))
        every = terms.all_of(map(self, args))
        if op != "all":
            return every
        return terms.any_of((every, *(terms.all_of((self(part), terms.negate(part))) for part in args)))
