"""Stand-ins for what orders, times or captures work on a GPU, where there is none."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any

MILLISECONDS = 1.0
"""The duration that is reported for any work."""


def answer(value: Any) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        return value

    return function


class Idle(ContextDecorator):
    ptr = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *failure: object) -> None:
        pass

    record = wait = synchronize = wait_event = wait_stream = use = free_all_blocks = answer(None)
    capture_begin = capture_end = replay = reset = pool = register_generator_state = answer(None)
    query, is_capturing = answer(True), answer(False)
    elapsed_time = answer(MILLISECONDS)
