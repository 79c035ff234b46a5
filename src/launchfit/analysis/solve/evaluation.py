"""A term's value, given numbers for its unknowns."""

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import FOLDS, WRAPS, window
from launchfit.analysis.symbolic.terms import Symbol, Term, Value

Assignment = dict[Symbol, int]


class Evaluation:
    def __init__(self, numbers: Assignment) -> None:
        self.done: dict[Value, int | None] = dict(numbers.items())

    def __call__(self, value: Value) -> int | None:
        """None where it depends on an unknown that has no number."""
        if not isinstance(value, Term):
            return value
        if value in self.done:
            return self.done[value]
        number = self.done[value] = self._operation(value.op, value)
        return number

    def _operation(self, op: str, term: Term) -> int | None:
        if op == "if":
            test = self(term.args[0])
            return None if test is None else self(term.args[1 if test else 2])
        if op == "all":
            parts = list(map(self, term.args))
            return 0 if 0 in parts else None if None in parts else 1
        if not (op in FOLDS or op in WRAPS or op in terms.CONDITIONS) or (left := self(term.args[0])) is None:
            return None
        if op == "not":
            return int(not left)
        if (right := self(term.args[1])) is None or (right == 0 and op in ("div", "rem")):
            return None
        if op in WRAPS:
            least = window(right, signed=op != "unsigned")[0]
            return (left - least) % (1 << right) + least
        return FOLDS[op](left, right) if op in FOLDS else int(left <= right if op == "le" else left == right)
