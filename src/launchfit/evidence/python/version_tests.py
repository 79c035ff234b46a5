"""Finds the tests for an exact compute capability that a Python program makes.

The program gets plain numbers, and only says where it asked for them. They are followed from there through
its source: by assignments, and up the calls that were under way.
"""

import ast
import linecache
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

from launchfit.evidence.python.facts import place_of
from launchfit.evidence.python.guest.protocol import AskedVersion, Line
from launchfit.facts.site import Detour
from launchfit.model.twins import older_twins
from launchfit.targets import Target

_EXACT = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_UNKNOWN = object()


def detours(target: Target, events: Iterable[AskedVersion]) -> Iterator[Detour]:
    stacks = list(dict.fromkeys(event.calls for event in events))
    for twin in older_twins(target):
        own, older = (_Reading(gpu.compute_capability, stacks) for gpu in (target, twin))
        parting = [test for test in own.matches if older.matches.get(test) not in (None, own.matches[test])]
        # A file that names this GPU means to treat it apart.
        knowing = {file for file, node in parting if own.matches[file, node]}
        for file, node in (test for test in parting if test[0] not in knowing):
            whole = _whole_condition(file, node)
            if own.truth(file, whole) != older.truth(file, whole):
                yield Detour(target=target.name, twin=twin.name, test=place_of(Line(file, node.lineno)))


class _Reading:
    """The values in a program's source that follow from one GPU's compute capability."""

    def __init__(self, capability: tuple[int, int], stacks: Sequence[tuple[Line, ...]]) -> None:
        major, minor = capability
        self._results: dict[str, object] = {
            "get_device_capability": capability,
            "get_device_properties": SimpleNamespace(major=major, minor=minor),
        }
        self._values: dict[tuple[str, ast.AST], object] = {}
        self._shared: dict[str, dict[str, object]] = {}
        self.matches: dict[tuple[str, ast.Compare], bool] = {}
        """Maps a file and an exact test to whether the GPU is among those that the test names."""
        for line in (line for stack in stacks for line in stack):
            self._read(line.file, _scope_at(line))
        # Any function can test a value that is stored in its module or in an attribute.
        for file, shared in list(self._shared.items()):
            for function in (node for node in _nodes(_tree(file)) if isinstance(node, _FUNCTIONS) and shared):
                self._read(file, function)

    def _read(self, file: str, scope: ast.AST) -> None:
        shared = self._shared.setdefault(file, {})
        names = shared if isinstance(scope, ast.Module) else dict(shared)
        for node in _nodes(scope, into_functions=False):
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, self._value(file, node.value, names), names, shared)
            elif isinstance(node, ast.Return) and node.value and isinstance(scope, _FUNCTIONS):
                if (value := self._value(file, node.value, names)) is not _UNKNOWN and not _is_literal(
                    node.value
                ):
                    self._results[scope.name] = value
            elif isinstance(node, ast.Compare):
                self._value(file, node, names)

    def _assign(
        self, target: ast.expr, value: object, names: dict[str, object], shared: dict[str, object]
    ) -> None:
        if isinstance(target, ast.Tuple):
            parts = value if isinstance(value, tuple) and len(value) == len(target.elts) else ()
            for at, element in enumerate(target.elts):
                self._assign(element, parts[at] if parts else _UNKNOWN, names, shared)
        elif value is _UNKNOWN:
            names.pop(ast.unparse(target), None)
        else:
            names[ast.unparse(target)] = value
            shared.update({ast.unparse(target): value} if isinstance(target, ast.Attribute) else {})

    def _value(self, file: str, node: ast.expr, names: dict[str, object]) -> object:
        def known(part: ast.expr) -> Any:
            if (value := self._value(file, part, names)) is _UNKNOWN:
                raise LookupError
            return value

        value = (
            names.get(ast.unparse(node), _UNKNOWN) if isinstance(node, ast.Name | ast.Attribute) else _UNKNOWN
        )
        with suppress(LookupError, TypeError, AttributeError, ValueError, ArithmeticError):
            value = self._computed(file, node, known) if value is _UNKNOWN else value
        self._values[file, node] = value
        return value

    def _computed(self, file: str, node: ast.expr, known: Callable[[ast.expr], Any]) -> object:
        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return tuple(map(known, items))
            case ast.NamedExpr(_, inner) | ast.Call(ast.Name("tuple" | "list"), [inner]):
                return known(inner)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
                return self._results[name]
            case ast.Attribute(whole, "major" | "minor" as name):
                return getattr(known(whole), name)
            case ast.Subscript(whole, ast.Slice(None, upper, None)) if upper:
                return known(whole)[: known(upper)]
            case ast.Subscript(whole, index):
                return known(whole)[known(index)]
            case ast.JoinedStr(parts):
                return "".join(
                    str(known(part.value if isinstance(part, ast.FormattedValue) else part)) for part in parts
                )
            case ast.BinOp(left, sign, right) if all(
                isinstance(known(operand), int | float) for operand in (left, right)
            ):
                return _OPERATORS[type(sign)](known(left), known(right))
            case ast.Compare(left, [sign], [right]):
                holds = _OPERATORS[type(sign)](known(left), known(right))
                if isinstance(sign, _EXACT):
                    self.matches[file, node] = holds == isinstance(sign, ast.Eq | ast.In)
                return holds
        return _UNKNOWN

    def truth(self, file: str, node: ast.expr) -> bool | None:
        """Returns a condition's truth value, or None. Unknown operands leave the decision to the others."""
        if isinstance(node, ast.BoolOp):
            known = [truth for value in node.values if (truth := self.truth(file, value)) is not None]
            return (all if isinstance(node.op, ast.And) else any)(known) if known else None
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self.truth(file, node.operand)
            return None if inner is None else not inner
        value = self._values.get((file, node), _UNKNOWN)
        return None if value is _UNKNOWN else bool(value)


@cache
def _tree(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _nodes(scope: ast.AST, *, into_functions: bool = True) -> Iterator[ast.AST]:
    """Yields the nodes below a scope in source order."""
    for child in ast.iter_child_nodes(scope):
        if into_functions or not isinstance(child, _FUNCTIONS):
            yield child
            yield from _nodes(child, into_functions=into_functions)


def _scope_at(line: Line) -> ast.AST:
    functions = (node for node in _nodes(_tree(line.file)) if isinstance(node, _FUNCTIONS))
    around = [node for node in functions if node.lineno < line.number <= (node.end_lineno or 0)]
    return around[-1] if around else _tree(line.file)


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(child, ast.Name) for child in ast.walk(node))


def _whole_condition(file: str, test: ast.Compare) -> ast.expr:
    logical = (node for node in _nodes(_tree(file)) if isinstance(node, ast.BoolOp | ast.UnaryOp))
    return next((node for node in logical if test in ast.walk(node)), test)
