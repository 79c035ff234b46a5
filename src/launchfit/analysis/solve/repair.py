"""Local search for problems too large or not linear for z3: it solves only what a first guess gets wrong."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from launchfit.analysis.solve.evaluation import Assignment, Evaluation
from launchfit.analysis.solve.ranges import Constraint, Ranges
from launchfit.analysis.solve.relevance import groups_of
from launchfit.analysis.solve.smt import Smt
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term

_MOST_ROUNDS = 6
_MOST_TRIES = 200


def repaired(
    smt: Smt, ranges: Ranges, constraints: Sequence[Constraint], start: Assignment
) -> Assignment | None:
    """Returns numbers that meet all the constraints, or None.

    Each round keeps the earlier rounds' repairs.
    """
    values, asked = dict(start), list[Constraint]()
    for _ in range(_MOST_ROUNDS):
        now = Evaluation(values)
        if not (broken := [fact for fact in constraints if not fact.admits(now(fact.term))]):
            return values
        for violated in broken:
            near = [other for other in asked if not other.term.symbols.isdisjoint(violated.term.symbols)]
            facts = (violated, *(other for other in near if other is not violated))
            symbols = sorted(
                terms.symbols_of(*(fact.term for fact in facts)), key=lambda symbol: symbol.serial
            )
            moved = _one_move(
                facts, tuple((symbol, values[symbol], *ranges.of(symbol)) for symbol in symbols)
            )
            asked.append(violated)
            if moved is None and (moved := _by_z3(smt, ranges, asked, values)) is None:
                return None
            values |= moved
    return None


@lru_cache(maxsize=1 << 12)
def _one_move(
    facts: tuple[Constraint, ...], unknowns: tuple[tuple[Symbol, int, int, int], ...]
) -> Assignment | None:
    """Sets one unknown of the first fact to a number that the facts mention.

    Each unknown comes with its number so far, and its range.
    """
    values = {symbol: number for symbol, number, _, _ in unknowns}

    def meets(move: Assignment) -> bool:
        now = Evaluation(values | move)
        return all(fact.admits(now(fact.term)) for fact in facts)

    parts = terms.subterms(*(fact.term for fact in facts))
    constants = {arg for part in parts for arg in part.args if isinstance(arg, int)}
    constants.update(values.values(), (0, 1), facts[0][1:3])
    numbers = [
        *sorted(constants, key=abs),
        *sorted({constant + 1 for constant in constants} - constants, key=abs),
    ]
    moves = (
        {symbol: number}
        for number in numbers
        for symbol, _, low, high in unknowns
        if low <= number <= high and symbol.origin > Origin.STATUS and symbol in facts[0].term.symbols
    )
    return {} if meets({}) else next(filter(meets, islice(moves, _MOST_TRIES)), None)


def _by_z3(smt: Smt, ranges: Ranges, asked: list[Constraint], values: Assignment) -> Assignment | None:
    """Solves the last of the facts with z3, together with those that share unknowns with it."""
    facts = next(group.facts for group in groups_of(tuple(asked)) if asked[-1] in group.facts)
    for held in _factors(facts):
        if not isinstance(
            answer := smt.solve(ranges, facts, {symbol: values[symbol] for symbol in held}), str
        ):
            return answer
    return None


def _factors(facts: Sequence[Constraint]) -> Iterator[set[Symbol]]:
    """Yields sets of unknowns that make the facts linear once fixed: divisors, and a side of each product."""
    products = [term for term in terms.subterms(*(fact.term for fact in facts)) if _is_product(term)]
    for side in (1, 0) if products else (1,):
        factors = (product.args[side if product.op == "mul" else 1] for product in products)
        yield {
            term for term in terms.subterms(*factors, through_conditions=False) if isinstance(term, Symbol)
        }


def _is_product(term: Term) -> bool:
    unknowns = term.args if term.op == "mul" else term.args[1:] if term.op in ("div", "rem") else (0,)
    return all(isinstance(operand, Term) for operand in unknowns)
