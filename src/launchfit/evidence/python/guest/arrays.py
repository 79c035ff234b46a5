"""A kernel's array arguments, whichever library they come from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

_MOST_DESCRIBED = 8

markers: list[Callable[[Any], None]] = []
"""Each library's function that marks one of its arrays as a kernel's output. It ignores other objects."""
sharers: list[Callable[[Any], Any]] = []
"""Each library's function that shares an array's memory with NumPy. It returns other objects as they are."""


def for_numpy(value: Any) -> Any:
    for share in sharers:
        value = share(value)
    return value


def mark_uncomputed(arrays: Iterable[Any]) -> None:
    for array in arrays:
        for mark in markers:
            mark(array)


def describe(arguments: Iterable[tuple[str, Any]]) -> str:
    """Returns a summary of the array arguments, such as `x: float16[512, 1024]`."""
    parts = [
        f"{name}: {_type_name(value.dtype)}{list(value.shape)}"
        for name, value in arguments
        if hasattr(value, "dtype") and len(getattr(value, "shape", ())) > 0
    ]
    return ", ".join([*parts[:_MOST_DESCRIBED], "..."] if len(parts) > _MOST_DESCRIBED else parts)


def _type_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
