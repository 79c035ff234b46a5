"""Helion writes Triton kernels, which Triton's hooks judge.

Its search of hundreds of configurations is cut short. That search drops every configuration that fails, so
all that matters is whether one launches.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any

from . import imports, journal, stack
from .protocol import Gap, Loaded

_MOST_RANDOM_TRIALS = 24


def _candidates(kernel: Any) -> Iterator[Any]:
    yield kernel.config_spec.default_config()
    generator = kernel.config_spec.create_config_generation()
    yield from (generator.random_config() for _ in range(_MOST_RANDOM_TRIALS))


def _first_that_launches(autotune: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(autotune)
    def wrapped(kernel: Any, args: Sequence[Any], **options: Any) -> Any:
        from .triton.launches import launches_as_a_trial

        journal.write(Loaded("Helion", getattr(sys.modules["helion"], "__version__", "")))
        listed, arguments = kernel.kernel.configs, kernel.kernel.normalize_args(*args)
        for config in listed or _candidates(kernel):
            kernel.set_config(config)
            if launches_as_a_trial(lambda: kernel(*arguments)):
                return config
        if not listed:
            journal.write(
                Gap(stack.here(), "no configuration that was tried launches, but Helion tries more")
            )
        return config

    return wrapped


def install() -> None:
    imports.wrap(sys.modules["helion.runtime.kernel"].BoundKernel, "autotune", _first_that_launches)
