"""Finds how a size grows with the inputs, so that a limit on the size can be reported as one on them."""

from typing import NamedTuple

from launchfit.analysis.solve.ranges import Ranges
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term, Value

Stage = tuple[str, int]
"""An operation of `facts.site.Growth`, and its constant."""
_LONGEST_EXPRESSION = 24


class Dependence(NamedTuple):
    driver: Term
    """An input, or an expression of several."""
    name: str
    stages: tuple[Stage, ...]
    """The operations from the driver to the size, in order.

    None makes a larger driver give a smaller size.
    """


def dependence(ranges: Ranges, value: Term) -> Dependence | None:
    """Returns how a size follows from its inputs, or None if it holds an unknown that has no name."""
    stages: list[Stage] = []
    driver = ranges.resolved(value)
    while isinstance(driver, Term) and (peeled := _peel(ranges, driver)):
        driver, outer = peeled
        stages[:0] = outer
    name = spelt(driver, most=_LONGEST_EXPRESSION, resolve=ranges.simplest)
    if not (name and isinstance(driver, Term)):
        return None
    symbols = active_symbols(ranges, driver)
    if not symbols or any(symbol.origin in (Origin.STATUS, Origin.ITERATION) for symbol in symbols):
        return None
    return Dependence(driver, name, tuple(stages))


def _peel(ranges: Ranges, term: Term) -> tuple[Value, list[Stage]] | None:
    if term.op not in ("add", "sub", "mul", "div", "shl", "shr", "and"):
        return None
    inner, number = map(ranges.simplest, term.args)
    if isinstance(inner, int) and term.op in ("add", "mul"):
        inner, number = number, inner
    if not isinstance(number, int):
        return None
    if term.op in ("add", "sub"):
        return inner, [("add", number if term.op == "add" else -number)]
    if term.op == "mul" and number > 0:
        return inner, [("mul", number)]
    if term.op == "shl":
        return inner, [("mul", 1 << (number & 63))]
    if term.op == "div" and number > 0:
        return inner, [*_remainder(ranges, term, number), ("div", number)]
    if ranges.of(inner)[0] < 0:
        return None
    if term.op == "shr":
        return inner, [("div", 1 << (number & 63))]
    is_rounding = term.op == "and" and number < 0 and -number & (-number - 1) == 0
    return (inner, [("div", -number), ("mul", -number)]) if is_rounding else None


def _remainder(ranges: Ranges, quotient: Term, divisor: int) -> tuple[Stage, ...]:
    """Returns a stage that says whether the dividend is a multiple of the divisor, if that is known.

    Code that rounds up by testing the remainder gives each arm only some of the dividends.
    """
    low, high = ranges.of(terms.arithmetic("rem", quotient.args[0], divisor))
    if low == high == 0:
        return (("multiple", divisor),)
    return (("no-multiple", divisor),) if low > 0 else ()


def active_terms(ranges: Ranges, value: Value) -> list[Term]:
    """Returns the terms that still make up a value once its decided choices are taken, outermost first."""
    seen: dict[Term, None] = {}
    stack = [value]
    while stack:
        if isinstance(term := stack.pop(), Term) and term not in seen and not ranges.decided(term):
            seen[term] = None
            if term.op == "if":
                low, high = ranges.of(term.args[0])
                stack += term.args[:0:-1] if low < high else (term.args[1 if low else 2],)
            elif not terms.is_condition(term):
                stack += term.args[::-1]
    return list(seen)


def active_symbols(ranges: Ranges, value: Value) -> list[Symbol]:
    return [term for term in active_terms(ranges, value) if isinstance(term, Symbol)]
