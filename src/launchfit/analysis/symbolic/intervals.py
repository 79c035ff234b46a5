"""Integer operations, on numbers and on ranges of numbers."""

import operator
from collections.abc import Callable
from functools import cache
from math import isqrt

Range = tuple[int, int]

INFINITE = 1 << 200
ANYTHING: Range = (-INFINITE, INFINITE)
WRAPS = frozenset(("signed", "unsigned", "narrowed"))
_VAST = 1 << 160


def quotient(left: int, right: int) -> int:
    """Divides as C does, rounding toward zero."""
    magnitude = abs(left) // abs(right)
    return magnitude if (left < 0) == (right < 0) else -magnitude


def square_root(number: int, rounds_up: int) -> int:
    return isqrt(number - rounds_up) + rounds_up if number > 0 else 0


FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": quotient,
    "rem": lambda left, right: left - quotient(left, right) * right,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda left, right: left << (right & 63),
    "shr": lambda left, right: left >> (right & 63),
    "root": square_root,
}


def hull(*ends: int) -> Range:
    """Returns the smallest range that holds the numbers.

    An end beyond `_VAST` becomes infinite, so that ends cannot grow without limit. That never shrinks the
    range to a point.
    """
    low, high = min(ends), max(ends)
    if low >= -_VAST and high <= _VAST:
        return low, high
    return -INFINITE if low < -_VAST else min(low, _VAST), INFINITE if high > _VAST else max(high, -_VAST)


@cache
def window(bits: int, *, signed: bool) -> Range:
    """Returns the range of an integer type."""
    if signed and bits > 1:
        return -(1 << (bits - 1)), (1 << (bits - 1)) - 1
    return 0, (1 << bits) - 1


def wrapped(value: Range, into: Range) -> Range:
    size = into[1] - into[0] + 1
    shift = (value[0] - into[0]) // size * size
    return (value[0] - shift, value[1] - shift) if value[1] - shift <= into[1] else into


def compared(op: str, left: Range, right: Range) -> Range:
    if op == "le":
        return int(left[1] <= right[0]), int(left[0] <= right[1])
    return int(left[0] == left[1] == right[0] == right[1]), int(left[0] <= right[1] and right[0] <= left[1])


def binary(op: str, left: Range, right: Range) -> Range:
    (low, high), (least, most) = left, right
    if op == "add":
        low, high = low + least, high + most
        return (low, high) if -_VAST <= low <= high <= _VAST else hull(low, high)
    if op == "sub":
        return hull(low - most, high - least)
    if op == "mul":
        return hull(low * least, low * most, high * least, high * most)
    if op == "root":
        return square_root(low, least), INFINITE if high >= _VAST else square_root(high, most)
    if op in ("div", "rem") and least <= 0 <= most:
        # A division by zero ends the program.
        sides = [side for side in ((least, -1), (1, most)) if side[0] <= side[1]]
        return hull(*(end for side in sides for end in binary(op, left, side))) if sides else ANYTHING
    if low == high and least == most:
        return hull(FOLDS[op](low, least))
    if op == "div":
        return hull(*(quotient(top, bottom) for top in left for bottom in right))
    if op == "rem":
        if least == most and low >= 0 and low // abs(most) == high // abs(most):
            return low % abs(most), high % abs(most)
        largest = max(abs(least), abs(most)) - 1
        return hull(max(min(low, 0), -largest), min(max(high, 0), largest))
    if op in ("shl", "shr"):
        counts = right if least >= 0 and most < 64 else (0, 63)
        return hull(*(FOLDS[op](end, count) for end in left for count in counts))
    return _bitwise(op, left, right)


def _bitwise(op: str, left: Range, right: Range) -> Range:
    (low, high), (least, most) = left, right
    if op == "and":
        # Such a mask rounds down to a multiple of a power of two.
        if least == most < 0 and (-least & -least - 1) == 0:
            return hull(low & least, high & least)
        if limits := [top for bottom, top in (left, right) if bottom >= 0]:
            return 0, min(limits)
    if op == "xor" and least == most == -1:
        return ~high, ~low
    if op == "or" and min(high, most) < 0:
        return max(bottom for bottom, top in (left, right) if top < 0), -1
    ones = (1 << max(end.bit_length() for end in (*left, *right))) - 1
    if low < 0 or least < 0:
        return hull(~ones, ones)
    return hull(max(low, least), min(ones, high + most)) if op == "or" else hull(0, ones)
