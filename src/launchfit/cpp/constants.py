"""Works out the plain arithmetic that bounds are written in. Anything else has no value here."""

import ast
import operator
import re
from collections.abc import Callable, Sequence

from launchfit.cpp.lexer import split_arguments
from launchfit.cpp.names import short_name, template_name

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda value, by: value << by % 64,
    ast.RShift: operator.rshift,
}
_SUFFIX = re.compile(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b")


def template_arguments(kernel: str) -> list[str]:
    return split_arguments(short_name(kernel)[len(template_name(kernel)) + 1 :])


def value_of(expanded: str, arguments: Sequence[str]) -> int | None:
    """Evaluates an expression in which `arguments` stand for `$0`, `$1` and so on, or returns None."""
    try:
        text = re.sub(r"\$(\d+)", lambda found: f"({arguments[int(found[1])]})", expanded)
        return _value(ast.parse(_SUFFIX.sub(r"\1", text).strip(), mode="eval").body)
    except (SyntaxError, ValueError, LookupError, ArithmeticError, RecursionError):
        return None


def _value(node: ast.expr) -> int:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if not isinstance(node, ast.BinOp):
        raise ValueError("not arithmetic")
    # C and Python divide negative numbers differently.
    if (value := _OPERATORS[type(node.op)](_value(node.left), _value(node.right))) < 0:
        raise ValueError("negative")
    return value
