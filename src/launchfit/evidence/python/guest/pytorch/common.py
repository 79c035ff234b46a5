"""Helpers that both ways of running PyTorch share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import torch

from .. import journal, stack, uncomputed
from ..protocol import AskedVersion


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, int | float):
                yield from tensors_in(item)
    elif isinstance(value, slice):
        yield from tensors_in((value.start, value.stop))


def waive_comparisons(is_uncomputed: Callable[[Any], bool]) -> None:
    compare = torch.testing.assert_close

    @wraps(compare)
    def assert_close(actual: Any, expected: Any, *args: Any, **options: Any) -> None:
        if any(map(is_uncomputed, tensors_in((actual, expected)))):
            uncomputed.waive()
        else:
            compare(actual, expected, *args, **options)

    torch.testing.assert_close = assert_close


def recording_callers(query: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that gives the GPU's compute capability."""

    def wrapped(*args: Any, **options: Any) -> Any:
        if calls := stack.own_calls():
            journal.write(AskedVersion(calls))
        return query(*args, **options)

    return wrapped
