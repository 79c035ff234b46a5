"""A term's value, given numbers for its unknowns."""

from collections.abc import Callable

from launchfit.analysis.ir.syntax import wrap
from launchfit.analysis.symbolic.intervals import FOLDS
from launchfit.analysis.symbolic.terms import Symbol, Term, Value

Assignment = dict[Symbol, int]


_BINARY: dict[str, Callable[[int, int], int | None]] = FOLDS | {
    "div": lambda left, right: FOLDS["div"](left, right) if right else None,
    "rem": lambda left, right: FOLDS["rem"](left, right) if right else None,
    "le": lambda left, right: 1 if left <= right else 0,
    "eq": lambda left, right: 1 if left == right else 0,
    "signed": wrap,
    "narrowed": wrap,
    "unsigned": lambda number, bits: number % (1 << bits),
}


class Evaluation:
    def __init__(self, numbers: Assignment) -> None:
        self.done: dict[Value, int | None] = {**numbers}  # type: ignore[dict-item]

    def of(self, value: Value) -> int | None:
        """Returns a value's number, or None if it depends on an unknown that has no number."""
        if not isinstance(value, Term):
            return value
        if value in self.done:
            return self.done[value]
        op, args, number = value.op, value.args, None
        if operation := _BINARY.get(op):
            if (left := self.of(args[0])) is not None and (right := self.of(args[1])) is not None:
                number = operation(left, right)
        elif op == "all":
            parts = [self.of(arg) for arg in args]
            number = 0 if 0 in parts else None if None in parts else 1
        elif op in ("if", "not") and (test := self.of(args[0])) is not None:
            number = self.of(args[1 if test else 2]) if op == "if" else int(not test)
        self.done[value] = number
        return number

    __call__ = of
