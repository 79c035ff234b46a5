"""Asks z3 what intervals leave open. Its work is counted, not timed, so that answers repeat."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Literal

from launchfit.analysis.solve.evaluation import Assignment, Evaluation
from launchfit.analysis.solve.ranges import Constraint, Ranges, window_of
from launchfit.analysis.symbolic.flat import Memo
from launchfit.analysis.symbolic.intervals import INFINITE, WRAPS
from launchfit.analysis.symbolic.terms import CONDITIONS, Symbol, Term, Value

Answer = Assignment | Literal["impossible", "undecided"]
_Numbers = list[int] | Literal["impossible", "undecided"]

_RESOURCE_LIMIT = 150_000
_MOST_TERMS = 300
_LARGEST_PRODUCT = 1 << 22
"""The limit on a product that z3 is told of.

It does not count its work on products of large unknowns, so it is told only their ranges.
"""
_MOST_RUNS = 3
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "le": "<=", "eq": "="}


class _TooLarge(Exception):
    pass


class Smt:
    def __init__(self, most_lines: int, memo: Memo | None = None) -> None:
        """Sets a limit on the lines of all queries. Past it, every new query is left undecided."""
        self._most_lines, self.lines_asked = most_lines, 0
        self._asked: set[str] = set()
        self._memo = memo

    def solve(
        self, ranges: Ranges, constraints: Sequence[Constraint], fixed: Assignment | None = None
    ) -> Answer:
        """Solves constraints that hold in these ranges, with the `fixed` unknowns set to their numbers.

        An assignment may break an operation that z3 is not told of, so check it before trusting it.
        """
        script = _Script(ranges, fixed)
        try:
            for constraint in constraints:
                script.require(constraint)
        except _TooLarge:
            return "undecided"
        if (text := "\n".join(script.lines)) not in self._asked:
            if self.lines_asked >= self._most_lines:
                return "undecided"
            self.lines_asked += len(script.lines)
            self._asked.add(text)
        answer = self._answer(text, tuple(script.symbols.values()), is_linear=script.is_linear)
        return answer if isinstance(answer, str) else dict(zip(script.symbols, answer, strict=True))

    def _answer(self, script: str, names: tuple[str, ...], *, is_linear: bool) -> _Numbers:
        """Runs a script through the shared memo, since many files' problems give the same script."""
        key = "z3", script, names, is_linear
        if self._memo and (known := self._memo.get(key, tuple[_Numbers])):
            return known[0]
        answer = _check(script, names, is_linear=is_linear)
        if self._memo:
            self._memo.put(key, (answer,))
        return answer


@cache
def _check(script: str, names: tuple[str, ...], *, is_linear: bool) -> _Numbers:
    import z3

    # A context of its own keeps the answer from depending on the questions before it.
    context = z3.Context()
    solver = z3.SimpleSolver(ctx=context)
    solver.set("rlimit", _RESOURCE_LIMIT)
    if is_linear:
        # The older simplex solver is ten times as fast on casts that wrap.
        solver.set("arith.solver", 2)
    solver.from_string(script)
    if (result := solver.check()) != z3.sat:
        return "impossible" if result == z3.unsat else "undecided"
    model = solver.model()
    return [model.eval(z3.Int(name, context), model_completion=True).as_long() for name in names]


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


def _masked(name: str, mask: int) -> str | None:
    """Returns `name & mask` in SMT-LIB, if the mask has few runs of ones."""
    runs = [found.span() for found in re.finditer("1+", f"{mask:b}"[::-1])]
    parts = [f"(* {1 << start} (mod (div {name} {1 << start}) {1 << (end - start)}))" for start, end in runs]
    return f"(+ 0 0 {' '.join(parts)})" if len(runs) <= _MOST_RUNS else None


class _Script:
    """Constraints in SMT-LIB, over mathematical integers. The ranges spare z3 the casts that do nothing."""

    def __init__(self, ranges: Ranges, fixed: Assignment | None) -> None:
        self._ranges = ranges
        self._fixed = Evaluation(fixed) if fixed else lambda _: None
        self._names: dict[Term, str] = {}
        self.symbols: dict[Symbol, str] = {}
        self.lines: list[str] = []
        self.is_linear = True

    def require(self, constraint: Constraint) -> None:
        term, low, high = constraint[:3]
        if term.op in CONDITIONS and low == high:
            self.lines.append(f"(assert {self._name(term)})" if low else f"(assert (not {self._name(term)}))")
        else:
            self._bound(self._integer(term), low, high)

    def _bound(self, name: str, low: int, high: int) -> None:
        if low > -INFINITE:
            self.lines.append(f"(assert (<= {_number(low)} {name}))")
        if high < INFINITE:
            self.lines.append(f"(assert (<= {name} {_number(high)}))")

    def _integer(self, value: Value) -> str:
        if isinstance(value, int):
            return _number(value)
        assert value
        return f"(ite {self._name(value)} 1 0)" if value.op in CONDITIONS else self._name(value)

    def _name(self, term: Term) -> str:
        if (number := self._fixed(term)) is not None:
            return ("false", "true")[number] if term.op in CONDITIONS else _number(number)
        if term not in self._names:
            expression = self._expression(term)
            name = self._names[term] = f"t{len(self._names)}"
            if len(self._names) > _MOST_TERMS:
                raise _TooLarge
            sort = "Bool" if term.op in CONDITIONS else "Int"
            if expression:
                self.lines.append(f"(define-fun {name} () {sort} {expression})")
            else:
                self.lines.append(f"(declare-const {name} Int)")
                self._bound(name, *self._ranges.of(term))
            if isinstance(term, Symbol):
                self.symbols[term] = name
            elif term.op in WRAPS and not self._ranges.may_wrap(term):
                self._bound(name, *window_of(term))
        return self._names[term]

    def _expression(self, term: Term) -> str | None:
        op, args = term.op, term.args
        if op in ("not", "all"):
            return f"({'not' if op == 'not' else 'and'} {' '.join(map(self._name, args))})"
        if op == "if":
            return f"(ite {self._name(args[0])} {self._integer(args[1])} {self._integer(args[2])})"
        if op in WRAPS:
            operand, least = self._integer(args[0]), _number(window_of(term)[0])
            wrapped = f"(+ (mod (- {operand} {least}) {1 << args[1]}) {least})"
            return wrapped if self._ranges.may_wrap(term) else operand
        if op not in (*_SIGNS, "div", "rem", "shl", "shr", "and", "or", "xor"):
            return None
        left, right = map(self._integer, args)
        if op in ("mul", "div", "rem"):
            left, right = self._constant(args[0], left), self._constant(args[1], right)
            factors = args if op == "mul" else args[1:]
            is_linear = any(
                self._ranges.decided(factor) or self._fixed(factor) is not None for factor in factors
            )
            ends = (end for part in (term, *args) for end in self._ranges.of(part))
            if not is_linear and max(map(abs, ends)) > _LARGEST_PRODUCT:
                return None
            self.is_linear &= is_linear
        if op in _SIGNS:
            return f"({_SIGNS[op]} {left} {right})"
        if op in ("div", "rem"):
            # SMT-LIB rounds so that the remainder is never negative.
            word = "div" if op == "div" else "mod"
            plain = f"({word} {left} {right})"
            is_natural = self._ranges.of(args[0])[0] >= 0
            return plain if is_natural else f"(ite (>= {left} 0) {plain} (- ({word} (- {left}) {right})))"
        return self._bitwise(op, left, right, args[1])

    def _constant(self, value: Value, name: str) -> str:
        low, high = self._ranges.of(value)
        if low < high or isinstance(value, int):
            return name
        self._bound(name, low, high)
        return _number(low)

    def _bitwise(self, op: str, left: str, right: str, operand: Value) -> str | None:
        low, high = self._ranges.of(operand)
        if op in ("shl", "shr") and 0 <= low <= high < 64:
            shifted = [
                f"({'*' if op == 'shl' else 'div'} {left} {1 << count})" for count in range(low, high + 1)
            ]
            expression = shifted.pop()
            for count, shift in reversed(list(enumerate(shifted, low))):
                expression = f"(ite (= {right} {count}) {shift} {expression})"
            return expression
        if op in ("and", "or") and low == high >= 0 and (masked := _masked(left, low)):
            return masked if op == "and" else f"(- (+ {left} {low}) {masked})"
        if op == "and" and low == high < 0 and -low & (-low - 1) == 0:
            return f"(- {left} (mod {left} {-low}))"
        return f"(- (- {left}) 1)" if op == "xor" and low == high == -1 else None
