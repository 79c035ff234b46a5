"""Watches the reads of a tensor that bypass the operators, or that mean more than their operators do."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from ... import uncomputed
from ..common import waive_comparisons
from .operators import reading
from .values import is_uncomputed


def _watched(function: Callable[..., Any], then: Callable[[Any], Any]) -> Callable[..., Any]:
    """Wraps a function so that its result goes through `then` if an argument was not computed."""

    @wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or reading.is_accounted_for or not any(map(is_uncomputed, args)):
            return function(*args, **kwargs)
        reading.is_accounted_for = True
        try:
            result = function(*args, **kwargs)
        finally:
            reading.is_accounted_for = False
        return then(result)

    return watched


def _read(value: Any) -> Any:
    uncomputed.read()
    return value


def _number(value: Any) -> Any:
    if isinstance(value, float):
        return uncomputed.Number(value)
    return uncomputed.decide(value) if isinstance(value, bool) else _read(value)


def _agree(result: bool) -> bool:
    return uncomputed.decide(True)


def install() -> None:
    tensor = torch.Tensor
    tensor.item, tensor.__repr__ = _watched(tensor.item, _number), _watched(tensor.__repr__, str)
    tensor.tolist, tensor.numpy = _watched(tensor.tolist, _read), _watched(tensor.numpy, _read)
    tensor.allclose, torch.allclose = _watched(tensor.allclose, _agree), _watched(torch.allclose, _agree)
    waive_comparisons(is_uncomputed)
