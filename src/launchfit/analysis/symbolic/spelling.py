"""Prints terms as C++ expressions in the source's own names."""

from collections.abc import Callable, Iterator

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import WRAPS
from launchfit.analysis.symbolic.terms import Symbol, Term, Value

_SIGNS = {
    "mul": ("*", 9),
    "div": ("/", 9),
    "rem": ("%", 9),
    "add": ("+", 8),
    "sub": ("-", 8),
    "shl": ("<<", 7),
    "shr": (">>", 7),
    "le": ("<=", 6),
    "eq": ("==", 5),
    "and": ("&", 4),
    "xor": ("^", 3),
    "or": ("|", 2),
}
_OPPOSITES = {"le": ">", "eq": "!="}
_LONGEST_NAME = 200
"""The limit on a name's length.

A name built from others, as `table[i]` is, could double on each iteration.
"""
_TYPES = {8: "char", 16: "short", 32: "int", 64: "long"}
_ATOM, _LOGIC = 10, 1


class _Unspellable(Exception):
    pass


def spelt(
    value: Value, *, most: int = 40, resolve: Callable[[Value], Value] | None = None, vague: bool = False
) -> str | None:
    """Returns a value as an expression, or None if it has over `most` parts or a part with no name.

    With `vague`, such parts are written `...` and `?` instead.
    """
    try:
        return _Speller(iter(range(1, most + 1)), resolve, vague).at(value, 0)
    except _Unspellable:
        return None


def _cuts_bits(cast: Term) -> bool:
    """Says whether a cast is so narrow that everyday values wrap in it.

    A limit on its result is then no limit on its operand.
    """
    low, high = terms.bounds(cast.args[0])
    bits: int = cast.args[1]
    return bits <= 16 and high - low >= 1 << bits


class _Speller:
    def __init__(self, budget: Iterator[int], resolve: Callable[[Value], Value] | None, vague: bool) -> None:
        self._budget, self._resolve, self._vague = budget, resolve, vague

    def at(self, value: Value, binding: int) -> str:
        text, own = self._spelt(self._resolve(value) if self._resolve else value)
        return f"({text})" if own < binding else text

    def _gap(self, mark: str) -> tuple[str, int]:
        if not self._vague:
            raise _Unspellable
        return mark, _ATOM

    def _spelt(self, value: Value) -> tuple[str, int]:
        if isinstance(value, int):
            return str(value), _ATOM
        if value is None or not next(self._budget, 0):
            return self._gap("...")
        if isinstance(value, Symbol):
            return (value.name, _ATOM) if 0 < len(value.name) <= _LONGEST_NAME else self._gap("?")
        # A cast that `resolve` has left may change the number.
        if (
            value.op in WRAPS
            and value.args[1] in _TYPES
            and (_cuts_bits(value) or (self._resolve and not self._vague))
        ):
            sign = "unsigned " if value.op == "unsigned" else ""
            return f"({sign}{_TYPES[value.args[1]]}){self.at(value.args[0], _ATOM)}", _ATOM
        if value.op in WRAPS:
            return self._spelt(self._resolve(value.args[0]) if self._resolve else value.args[0])
        if value.op in _SIGNS:
            return self._binary(value, _SIGNS[value.op][0])
        if value.op == "root":
            return f"{'ceil' if value.args[1] else 'floor'}(sqrt({self.at(value.args[0], 0)}))", _ATOM
        if value.op == "not":
            return self._negated(value.args[0])
        if value.op == "all":
            return " && ".join(self.at(part, _LOGIC + 1) for part in value.args), _LOGIC
        if value.op == "if":
            return self._choice(value)
        return (value.args[0], _ATOM) if value.op == "ask" else self._gap("?")

    def _binary(self, term: Term, sign: str) -> tuple[str, int]:
        (left, right), binding = term.args, _SIGNS[term.op][1]
        if sign == "+" and isinstance(right, int) and right < 0:
            sign, right = "-", -right
        if isinstance(left, int) and sign in ("<=", ">"):
            left, right, sign = right, left, ">=" if sign == "<=" else "<"
        return f"{self.at(left, binding)} {sign} {self.at(right, binding + 1)}", binding

    def _negated(self, condition: Term) -> tuple[str, int]:
        if condition.op in _OPPOSITES:
            return self._binary(condition, _OPPOSITES[condition.op])
        return " || ".join(self.at(terms.negate(part), _LOGIC + 1) for part in condition.args), _LOGIC

    def _choice(self, choice: Term) -> tuple[str, int]:
        test, yes, no = choice.args
        if test.op == "le" and {yes, no} == set(test.args):
            return (
                f"{'min' if terms.is_minimum(choice) else 'max'}({self.at(yes, 0)}, {self.at(no, 0)})",
                _ATOM,
            )
        return f"{self.at(test, _LOGIC)} ? {self.at(yes, _LOGIC)} : {self.at(no, 0)}", 0
