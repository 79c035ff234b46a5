"""Finds where in the user's code the program is, and what that code does with a value or an exception."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from .libraries import KNOWN_PACKAGES
from .protocol import Line, Recovery

_PLUMBING = {__name__.partition(".")[0], *KNOWN_PACKAGES}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_INSTALLED = {"site-packages", "dist-packages"}
_LAUNCHERS = ("/bin/pytest", "/pytest/__main__.py")
_ENTRY_POINTS = ("<module>", "_bootstrap", "_run_module_as_main")
_MOST_CALLS = 4


def user_frames() -> Iterator[FrameType]:
    """Yields the user's frames, innermost first. A library of kernels counts as the user's."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if is_users(frame):
            yield frame
        frame = frame.f_back or _waiting_for_backward(frame)


def _waiting_for_backward(outermost: FrameType) -> FrameType | None:
    """Returns the frame that is waiting for this thread's backward pass, if any.

    PyTorch runs a backward pass on a thread of its own, while the thread that asked for it waits.
    """
    if outermost.f_code.co_name in _ENTRY_POINTS:
        return None
    # A generator would hold this very frame, and that cycle would keep the operator's tensors alive.
    waiting = [
        frame for frame in sys._current_frames().values() if frame.f_code.co_name == "_engine_run_backward"
    ]
    return next((frame for frame in waiting if _outermost(frame).f_code.co_name in _ENTRY_POINTS), None)


def _outermost(frame: FrameType) -> FrameType:
    while frame.f_back:
        frame = frame.f_back
    return frame


def is_users(frame: FrameType) -> bool:
    return _is_users(frame.f_code.co_filename, str(frame.f_globals.get("__name__")))


def is_raised_by_launchfit(error: BaseException) -> bool:
    while error.__cause__:
        error = error.__cause__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and Path(frames[-1].f_code.co_filename).is_relative_to(Path(__file__).parent)


@cache
def _is_users(file: str, module: str) -> bool:
    package = module.partition(".")[0]
    if package in _PLUMBING or file.endswith(_LAUNCHERS):
        return False
    if package != "__main__" and not os.path.isfile(file):  # noqa: PTH113 (pathlib raises for long names)
        return False  # A library has generated it.
    return (
        _package_holding(file) not in _PLUMBING
        if _is_installed(file)
        else not file.startswith(_STANDARD_LIBRARY)
    )


def line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno)


def here() -> Line:
    return next(map(line_of, user_frames()), Line("", 0))


def calls(dispatcher: type | tuple[type, ...] = ()) -> tuple[Line, ...]:
    """Returns the line of the launch and of its nearest callers.

    Methods of a `dispatcher` only pass a launch on.
    """
    frames = (
        frame
        for frame in user_frames()
        # Asking for a frame's variables keeps their values alive, which would raise the peak of memory.
        if not (
            dispatcher
            and "self" in (*frame.f_code.co_varnames[:1], *frame.f_code.co_freevars)
            and isinstance(frame.f_locals.get("self"), dispatcher)
        )
    )
    lines = list(dict.fromkeys(map(line_of, frames)))
    own = [line for line in lines[1:] if not _is_installed(line.file)]
    return (*lines[:1], *own[: _MOST_CALLS - 1])


def own_calls() -> tuple[Line, ...]:
    """Returns the nearest lines of the user's that are in no installed package."""
    lines = map(line_of, user_frames())
    return tuple(islice((line for line in lines if not _is_installed(line.file)), _MOST_CALLS))


def definition(code: CodeType) -> Line:
    """Returns the line of a function's `def`. The code object gives the line of the first decorator."""
    lines = linecache.getlines(code.co_filename)
    numbers = range(code.co_firstlineno, len(lines) + 1)
    found = (number for number in numbers if lines[number - 1].lstrip().startswith("def "))
    return Line(code.co_filename, next(found, code.co_firstlineno))


def statements(frame: FrameType) -> list[ast.stmt]:
    """Returns the statements of a frame's function that hold its current line, outermost first."""
    return _statements(frame.f_code.co_filename, frame.f_lineno)


def recovery_from(error: BaseException) -> Recovery | None:
    """Returns how the user's code would catch this exception if it were raised now, or None."""
    for frame in user_frames():
        for statement in reversed(statements(frame)):
            for caught, goes_on in _handlers(statement, frame):
                if isinstance(error, caught):
                    if not goes_on:
                        break
                    return "catch-all" if issubclass(Exception, caught) else "handler"
    return None


def _handlers(statement: ast.stmt, frame: FrameType) -> Iterator[tuple[Any, bool]]:
    """Yields the classes that each handler around the current line catches, and whether it recovers."""
    if isinstance(statement, ast.Try) and any(_holds(child, frame.f_lineno) for child in statement.body):
        for handler in statement.handlers:
            caught = _classes([handler.type], frame) if handler.type else (BaseException,)
            yield caught, not isinstance(handler.body[-1], ast.Raise)
    elif isinstance(statement, ast.With):
        for call in (item.context_expr for item in statement.items):
            if isinstance(call, ast.Call) and ast.unparse(call.func).lower().endswith(("suppress", "raises")):
                yield _classes(call.args, frame), True


def _classes(nodes: Iterable[ast.expr], frame: FrameType) -> tuple[type, ...]:
    found: list[Any] = []
    for node in nodes:
        value = _classes(node.elts, frame) if isinstance(node, ast.Tuple) else _look_up(node, frame)
        found += value if isinstance(value, tuple) else [value]
    return tuple(caught for caught in found if isinstance(caught, type))


def _look_up(node: ast.expr, frame: FrameType) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_look_up(node.value, frame), node.attr, None)
    if isinstance(node, ast.Name):
        return {**frame.f_builtins, **frame.f_globals, **frame.f_locals}.get(node.id)
    return None


def _holds(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


@cache
def _statements(file: str, line: int) -> list[ast.stmt]:
    found = [node for node in _all_statements(file) if _holds(node, line)]
    functions = [at for at, node in enumerate(found) if isinstance(node, ast.FunctionDef)]
    return found[max(functions, default=0) :]


@cache
def _all_statements(file: str) -> list[ast.stmt]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _package_holding(file: str) -> str:
    """Returns the installed package that a file is in.

    Compiled code may add frames to a traceback that have a file but no module.
    """
    parts = Path(file).parts
    return next(parts[at + 1] for at in reversed(range(len(parts) - 1)) if parts[at] in _INSTALLED)


@cache
def _is_installed(file: str) -> bool:
    return not _INSTALLED.isdisjoint(Path(file).parts)
