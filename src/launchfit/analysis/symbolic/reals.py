"""Floating-point values: constants, and ratios of integers as in `ceil(n / 256.0)`. The rest are unknown."""

import math
import operator
import struct
from collections.abc import Callable
from functools import partial

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

OPERATIONS: dict[str, Callable[..., float]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "frem": math.fmod,
    "fneg": operator.neg,
}
_IN_MATH = ("ceil", "floor", "trunc", "sqrt", "cbrt", "log", "log2", "log10", "exp", "exp2", "pow", "fabs")
FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in _IN_MATH},
    "round": lambda value: math.copysign(math.floor(abs(value) + 0.5), value),
    "fmuladd": lambda left, right, addend: left * right + addend,
    **dict.fromkeys(("fmin", "minnum"), min),
    **dict.fromkeys(("fmax", "maxnum"), max),
}
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_EXACT_UP_TO = {4: 1 << 24, 8: 1 << 53}
"""Maps a type's size to the limit up to which it holds every integer.

Within that limit, no quotient of two integers rounds to a whole number.
"""
_ROUNDS_TRUE_UP_TO = {("sqrt", 4): 1 << 22, ("sqrt", 8): 1 << 50, ("log2", 4): 1 << 16, ("log2", 8): 1 << 40}
"""Maps a function and a size to the limit up to which a result is whole only if the exact one is."""
_FINEST_FRACTION = 1 << 10
_NAN, _MINUS_INFINITY, _FINITE, _INFINITY = 0x3, 0x4, 0x1F8, 0x200
"""The bits of the mask that `llvm.is.fpclass` takes."""
_CAUSE = "it is computed in floating point"


def constant(number: float) -> Term:
    return terms.make("float", number.hex())


def _number(value: Value) -> float | None:
    if isinstance(value, Term) and value.op == "float":
        return float.fromhex(value.args[0])
    return 0.0 if value == 0 else None


def _ratio(value: Value) -> tuple[Integer, Integer] | None:
    if isinstance(value, Term) and value.op == "ratio":
        return value.args[0], value.args[1]
    number = _number(value)
    return (int(number), 1) if number is not None and number.is_integer() else None


def _whole(value: Value) -> Integer | None:
    ratio = _ratio(value)
    return ratio[0] if ratio and ratio[1] == 1 else None


def from_integer(value: Integer, size: int) -> Value:
    if terms.all_known(value) or terms.is_device_fact(value):
        return _on_constants(_of_integer, size, value)
    (low, high), exact = terms.bounds(value), _EXACT_UP_TO.get(size)
    if exact is None:
        return terms.opaque(_CAUSE)
    if high > exact:
        rounded = Symbol(Origin.OPAQUE, (exact, high + high // exact + 1), cause=_CAUSE)
        value = terms.choose_integer(terms.compare("le", value, exact), value, rounded)
    if low < -exact:
        rounded = Symbol(Origin.OPAQUE, (low + low // exact - 1, -exact), cause=_CAUSE)
        value = terms.choose_integer(terms.compare("le", -exact, value), value, rounded)
    return terms.make("ratio", value, 1)


def resized(value: Value, size: int) -> Value:
    if size == 8 and (
        terms.is_op(value, "real") or (terms.is_op(value, "ratio") and _whole(value) is not None)
    ):
        return value
    return _on_constants(partial(_of_floats, float), size, value)


def to_integer(value: Value) -> Value:
    def cut(arm: Value) -> Value:
        if isinstance(arm, Term) and arm.op == "real":
            return _rounded_real(arm, rounds_up=False)
        if terms.is_device_fact(arm) and not terms.is_op(arm, "ratio"):
            return terms.deferred(to_integer, arm)
        if (number := _number(arm)) is not None and math.isfinite(number):
            return int(number)
        return terms.arithmetic("div", *ratio) if (ratio := _ratio(arm)) else terms.opaque(_CAUSE)

    return terms.on_arms(value, cut)


def binary(op: str, size: int, left: Value, right: Value) -> Value:
    top, bottom = _whole(left), _whole(right)
    if top is not None and bottom is not None and (isinstance(top, Term) or isinstance(bottom, Term)):
        if op == "fdiv" and bottom != 0:
            return terms.make("ratio", top, bottom)
        if op in ("fadd", "fsub", "fmul"):
            return from_integer(terms.arithmetic(op[1:], top, bottom), size)
    for count, factor in ((top, _number(right)), (bottom, _number(left))) if op == "fmul" else ():
        if isinstance(count, Term) and factor and math.isfinite(factor):
            # Dividing by a power of two loses nothing, so the product rounds as that of the integers does.
            numerator, denominator = factor.as_integer_ratio()
            if denominator <= _FINEST_FRACTION:
                scaled = _whole(from_integer(terms.arithmetic("mul", count, numerator), size))
                if scaled is not None:
                    return terms.make("ratio", scaled, denominator)
    return _on_constants(partial(_of_floats, OPERATIONS[op]), size, left, right)


def function(name: str, size: int, *operands: Value) -> Value:
    if name in ("ceil", "floor") and terms.is_op(operands[0], "ratio") and (ratio := _ratio(operands[0])):
        top, bottom = ratio
        up = terms.arithmetic("add", top, terms.arithmetic("sub", bottom, 1))
        rounded = terms.arithmetic("div", up if name == "ceil" else top, bottom)
        positive = terms.all_of((terms.compare("le", 0, top), terms.compare("le", 1, bottom)))
        return terms.make("ratio", terms.choose(positive, rounded, terms.opaque(_CAUSE)), 1)
    last = _whole(operands[-1])
    if name in ("ceil", "floor") and isinstance(operands[0], Term) and operands[0].op == "real":
        return terms.make("ratio", _rounded_real(operands[0], rounds_up=name == "ceil"), 1)
    if isinstance(last, Term) and (name, size) in _ROUNDS_TRUE_UP_TO:
        return terms.make("real", name, size, last)
    if isinstance(last, Term) and (name == "exp2" or (name == "pow" and _number(operands[0]) == 2)):
        power = terms.on_arms(last, _power_of_two)
        return terms.make("ratio", terms.integer(power), 1)
    return _on_constants(partial(_of_floats, FUNCTIONS[name]), size, *operands)


def _power_of_two(exponent: Value) -> Value:
    fits = terms.all_of((terms.compare("le", 0, exponent), terms.compare("le", exponent, 62)))
    power = terms.arithmetic("shl", 1, terms.integer(exponent))
    return power if fits == 1 else terms.choose(fits, power, terms.opaque(_CAUSE))


def _rounded_real(real: Term, *, rounds_up: bool) -> Integer:
    """Returns the whole number above or below a square root or a logarithm of an integer."""
    name, size, number = real.args
    exact_up_to = _ROUNDS_TRUE_UP_TO[name, size]
    if name == "sqrt":
        result: Value = terms.arithmetic("root", number, int(rounds_up))
        least, most = math.isqrt(exact_up_to), math.isqrt(max(terms.bounds(number)[1], exact_up_to)) + 2
        beyond = Symbol(Origin.OPAQUE, (least, most), cause=_CAUSE)
        result = terms.choose(terms.compare("le", number, exact_up_to), result, beyond)
    else:
        widest = exact_up_to.bit_length() - 1
        result = Symbol(Origin.OPAQUE, (widest, 64), cause=_CAUSE)
        for power in reversed(range(widest + rounds_up)):
            result = terms.choose(
                terms.compare("le", number, 1 << power if rounds_up else (2 << power) - 1), power, result
            )
    return terms.choose_integer(
        terms.compare("le", int(name == "log2"), number), terms.integer(result), terms.opaque(_CAUSE)
    )


def in_class(value: Value, mask: int) -> Integer:
    """Returns the result of `llvm.is.fpclass`, as `isfinite` and `isnan` use it."""

    def answer(arm: Value) -> Value:
        number, ratio = _number(arm), _ratio(arm)
        if number is not None and not math.isfinite(number):
            return int(
                bool(mask & (_NAN if math.isnan(number) else _MINUS_INFINITY if number < 0 else _INFINITY))
            )
        finite = mask & _FINITE
        if (number is not None or ratio) and finite in (0, _FINITE):
            is_finite = terms.truth(ratio[1]) if ratio else 1
            return terms.choose(
                is_finite, int(bool(finite)), 0 if mask == _FINITE else terms.either(Origin.OPAQUE, _CAUSE)
            )
        return terms.either(Origin.OPAQUE, _CAUSE)

    return terms.truth(terms.on_arms(value, answer))


def comparison(predicate: str, left: Value, right: Value) -> Integer:
    if (relation := predicate[1:]) not in _RELATIONS:
        return terms.either(Origin.OPAQUE, _CAUSE)
    first, second = _whole(left), _whole(right)
    if first is None or second is None:
        return terms.truth(_on_constants(partial(_compared, relation), 0, left, right))
    below, above = terms.less(first, second), terms.less(second, first)
    holds = {"lt": below, "gt": above, "ne": terms.negate(terms.compare("eq", first, second))}
    opposite = {"ge": "lt", "le": "gt", "eq": "ne"}
    return holds[relation] if relation in holds else terms.negate(holds[opposite[relation]])


def _on_constants(work: Callable[..., Value], size: int, *operands: Value) -> Value:
    """Applies `work(size, *operands)` to each choice of constants that the operands can be."""
    if not all(terms.all_known(value) or terms.is_device_fact(value) for value in operands):
        return terms.opaque(_CAUSE)
    if any(map(terms.is_device_fact, operands)):
        return terms.deferred(partial(_on_constants, work, size), *operands)
    for at, operand in enumerate(operands):
        if terms.is_op(operand, "if"):
            return terms.on_arms(operand, partial(_with_operand, work, size, operands, at))
    return work(size, *operands)


def _with_operand(
    work: Callable[..., Value], size: int, operands: tuple[Value, ...], at: int, arm: Value
) -> Value:
    return _on_constants(work, size, *operands[:at], arm, *operands[at + 1 :])


def _of_integer(size: int, value: Value) -> Value:
    return _rounded(float(value), size) if isinstance(value, int) else terms.opaque(_CAUSE)


def _of_floats(work: Callable[..., float], size: int, *operands: Value) -> Value:
    try:
        return _rounded(float(work(*map(_number, operands))), size)
    except (ArithmeticError, ValueError, TypeError):
        return terms.opaque(_CAUSE)


def _compared(relation: str, _: int, left: Value, right: Value) -> Value:
    first, second = _number(left), _number(right)
    if first is None or second is None or math.isnan(first) or math.isnan(second):
        return terms.opaque(_CAUSE)
    return int(getattr(operator, relation)(first, second))


def _rounded(number: float, size: int) -> Value:
    if size not in _EXACT_UP_TO:
        return terms.opaque(_CAUSE)
    return constant(struct.unpack("f", struct.pack("f", number))[0] if size == 4 else number)
