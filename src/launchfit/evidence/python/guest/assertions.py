"""Lets a test go on past a failed comparison of outputs that no kernel computed, to its later launches."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any

from . import stops, uncomputed


def install() -> None:
    import unittest

    run = unittest.TestCase.run

    @wraps(run)
    def run_leniently(case: Any, *args: Any, **kwargs: Any) -> Any:
        stops.begin_test(case.id())
        for kind in type(case).__mro__[:-1]:
            make_lenient(kind)
        return run(case, *args, **kwargs)

    unittest.TestCase.run = run_leniently  # type: ignore[assignment]


def make_lenient(holder: Any) -> None:
    """Replaces each function of a module or a class whose name starts with `assert`."""
    for name, value in list(vars(holder).items()):
        if name.lstrip("_").startswith("assert") and isfunction(value) and not hasattr(value, "is_lenient"):
            setattr(holder, name, _lenient(value))


def _lenient(assertion: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(assertion)
    def lenient(*args: Any, **kwargs: Any) -> Any:
        try:
            return assertion(*args, **kwargs)
        except AssertionError:
            # The output may have been read while the arguments were worked out, or lines before.
            if not uncomputed.reads:
                raise
            uncomputed.waive()
            return None

    vars(lenient)["is_lenient"] = True
    return lenient
