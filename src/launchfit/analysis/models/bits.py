"""Models of bit counts and of `std::gcd`. Each has so few results that it is a choice among them."""

from math import isqrt

from launchfit.analysis.models.effects import Model
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.idioms import divides, trailing_zeros
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Value

_LARGEST_FACTORED, _MOST_DIVISORS = 1 << 24, 32


def _operand(call: Call) -> Integer:
    return terms.unsigned(terms.integer(call.arguments[0]), call.instruction.type.bits)


def _leading_zeros(machine: Machine, call: Call) -> Value:
    bits, number = call.instruction.type.bits, _operand(call)
    zeros: Value = 0
    for count in range(1, bits + 1):
        zeros = terms.choose(terms.less(number, 1 << (bits - count)), count, zeros)
    return zeros


def _ones(machine: Machine, call: Call) -> Value:
    unknown = Symbol(Origin.OPAQUE, (2, call.instruction.type.bits), cause="it is a count of bits")

    def count(number: Value) -> Value:
        if isinstance(number, int):
            return number.bit_count()
        powers = (terms.compare("eq", number, 1 << bit) for bit in range(call.instruction.type.bits))
        return terms.choose(terms.truth(number), terms.choose(terms.any_of(powers), 1, unknown), 0)

    return terms.on_arms(_operand(call), count)


def _common_divisor(machine: Machine, call: Call) -> Value:
    """Models `std::gcd`. A sign changes no divisor, so the operands' widths are all that is needed."""
    read = (
        terms.unsigned
        if call.name.endswith(("jj", "mm")) or "IjjE" in call.name or "ImmE" in call.name
        else terms.signed
    )
    typed = zip(call.arguments, call.instruction.argument_types, strict=True)
    left, right = (read(terms.integer(value), kind.bits) for value, kind in typed)
    left, right = (right, left) if terms.all_known(left) else (left, right)

    def with_constant(number: Value) -> Value:
        if isinstance(number, int) and 0 < number <= _LARGEST_FACTORED:
            small = [factor for factor in range(1, isqrt(number) + 1) if number % factor == 0]
            if 2 * len(small) <= _MOST_DIVISORS:
                largest: Value = 1
                for divisor in sorted({*small, *(number // factor for factor in small)})[1:]:
                    largest = terms.choose(divides(divisor, left), divisor, largest)
                return largest
        result = Symbol(Origin.OPAQUE, (1, 2**63 - 1), cause="it is a common divisor")
        for operand in (left, terms.integer(number)):
            result_or_less = terms.choose_integer(terms.compare("le", result, operand), result, operand)
            result = terms.choose_integer(terms.compare("le", 1, operand), result_or_less, result)  # type: ignore[assignment]
        return terms.choose(terms.any_of(map(terms.truth, (left, number))), result, 0)

    return terms.on_arms(right, with_constant)


MODELS: list[tuple[str, Model]] = [
    (r"llvm\.ctlz\.i\d+", _leading_zeros),
    (r"llvm\.cttz\.i\d+", lambda machine, call: trailing_zeros(_operand(call), call.instruction.type.bits)),
    (r"llvm\.ctpop\.i\d+", _ones),
    (r"_ZSt3gcdI(ii|il|li|ll|jj|mm)E.*", _common_divisor),
]
