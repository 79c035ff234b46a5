"""Handles the program's reads of a kernel's output, which no kernel has computed."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import Any

from . import journal, stack
from .protocol import Gap, Line, Waived

_SHOWS = re.compile(r"print|pprint|.*\.(write|debug|info|warning|log|add_scalar|set_postfix)")

doubted_since: Line | None = None
"""The line of the first decision that rested on an uncomputed value."""
reads = 0


def forget() -> None:
    """Resets the state between tests, which do not depend on one another."""
    global doubted_since, reads
    doubted_since, reads = None, 0


def read() -> bool | None:
    """Notes a read. In an assertion, gives the truth value that lets the program go on."""
    global doubted_since, reads
    reads += 1
    frames = list(stack.user_frames())
    if not frames:
        return None
    line, statement = stack.line_of(frames[0]), next(reversed(stack.statements(frames[0])), None)
    called = _function_called(statement)
    if isinstance(statement, ast.Assert):
        journal.write(Waived(line))
        return not (isinstance(statement.test, ast.UnaryOp) and isinstance(statement.test.op, ast.Not))
    if "assert" in called or any(frame.f_code.co_name.lstrip("_").startswith("assert") for frame in frames):
        journal.write(Waived(line))
    elif not _SHOWS.fullmatch(called):
        doubted_since = doubted_since or line
        journal.write(Gap(line, "the program reads a kernel's output here, which a dry run does not compute"))
    return None


def decide(actual: bool) -> bool:
    wanted = read()
    return actual if wanted is None else wanted


def waive() -> None:
    journal.write(Waived(stack.here()))


def _function_called(statement: ast.stmt | None) -> str:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return ast.unparse(statement.value.func)
    return ""


class Number(float):
    """An uncomputed float, which counts as read only when it is tested or converted.

    A loss that is only summed and printed decides nothing.
    """

    __hash__ = float.__hash__


def _test(name: str) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        result = getattr(float, name)(self, *others)
        if isinstance(result, bool):
            return decide(result)
        if result is not NotImplemented:
            read()
        return result

    return method


def _arithmetic(name: str) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        try:
            result = getattr(float, name)(self, *others)
        except ZeroDivisionError:
            result = 0.0
        return Number(result) if isinstance(result, float) else result

    return method


for _name in ("lt", "le", "gt", "ge", "eq", "ne", "bool", "int", "trunc", "floor", "ceil", "round"):
    setattr(Number, f"__{_name}__", _test(f"__{_name}__"))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__{_name}__", _arithmetic(f"__{_name}__"))
    setattr(Number, f"__r{_name}__", _arithmetic(f"__r{_name}__"))
for _name in ("abs", "neg"):
    setattr(Number, f"__{_name}__", _arithmetic(f"__{_name}__"))
