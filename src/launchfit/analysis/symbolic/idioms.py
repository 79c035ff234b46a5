"""Recognises bit tricks whose result is one of a few powers of two, which ranges alone would not show."""

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.terms import Integer, Term, Value


def divides(divisor: int, number: Integer) -> Integer:
    return terms.compare("eq", terms.arithmetic("rem", number, divisor), 0)


def trailing_zeros(number: Integer, bits: int) -> Value:
    """Returns the count of trailing zeros of an unsigned number, as a choice among constants."""
    zeros: Value = bits
    for count in reversed(range(bits)):
        zeros = terms.choose(divides(2 << count, number), zeros, count)
    return zeros


def recognised(result: Term, bits: int) -> Value:
    """Rewrites `n & -n`, or a smear of the highest bit, as a choice among constants.

    The new term agrees with `result` in its low bits. Any other term is returned as it is.
    """
    if result.op == "and" and (number := _negated_operand(result)) is not None:
        zeros = trailing_zeros(terms.unsigned(number, bits), bits)
        return terms.on_arms(zeros, lambda count: (1 << terms.bounds(count)[0]) % (1 << bits))
    number, shifts, is_logical = _smeared(result)
    if not shifts >= {1, 2, 4, 8, 16} or (bits > 32 and 32 not in shifts):
        return result
    # Every bit below the highest is set. A negative number gives all ones, whichever way it is shifted.
    unsigned, ones = terms.unsigned(terms.integer(number), bits), -1 if not is_logical else (1 << bits) - 1
    for width in reversed(range(bits)):
        ones = terms.choose_integer(terms.less(unsigned, 1 << width), (1 << width) - 1, ones)  # type: ignore[assignment]
    return ones


def smeared_number(term: Term) -> Term | None:
    """Returns the number whose smear `recognised` wrote with this choice, for one choice of each smear."""
    if term.op != "if" or term.args[2] != 255 or not terms.is_op(wider := term.args[1], "if"):
        return None
    numbers = (operand for operand in term.args[0].args if isinstance(operand, Term))
    number = next(numbers, None)
    if number is None or wider.args[2] != 511:
        return None
    tests = terms.compare("le", 256, number), terms.compare("le", 512, number)
    return number if (term.args[0], wider.args[0]) == tests else None


def _negated_operand(conjunction: Term) -> Integer | None:
    """Returns the `n` of `n & -n`."""
    for operand, partner in (conjunction.args, conjunction.args[::-1]):
        negated = terms.uncast(partner)
        is_negation = isinstance(negated, Term) and negated.op == "sub" and negated.args[0] == 0
        if (
            is_negation
            and isinstance(negated, Term)
            and terms.uncast(negated.args[1]) is terms.uncast(operand)
        ):
            return terms.integer(operand)
    return None


def _smeared(value: Value) -> tuple[Value, set[int], bool]:
    """Returns the `n` of `n |= n >> 1; n |= n >> 2; ...`, the shifts, and whether they are unsigned."""
    shifts, is_logical = set(), False
    while isinstance(value, Term) and value.op == "or":
        pairs = (value.args, value.args[::-1])
        steps = (
            (base, shifted)
            for base, shifted in pairs
            if terms.is_op(shifted, "shr") and _is_same(base, shifted.args[0])
        )
        if not (step := next(steps, None)) or not isinstance(step[1].args[1], int):
            break
        shifts.add(step[1].args[1])
        is_logical |= terms.bounds(step[1].args[0])[0] >= 0
        value = step[0]
    return value, shifts, is_logical


def _is_same(value: Value, read: Value) -> bool:
    return value is read or (
        isinstance(read, Term) and read.op in ("signed", "unsigned") and read.args[0] is value
    )
