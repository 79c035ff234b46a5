"""The same call of an operator on the CPU, which gives a small tensor its values."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch

from ..common import tensors_in
from . import values
from .schema import Operator

Kernel = Callable[[Sequence[Any], dict[str, Any]], Any]


class Outcome(NamedTuple):
    result: Any
    outputs: list[Any]
    """The tensors that the operator has changed, then those that it returns."""


class CpuReplica:
    def __init__(
        self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any], kernel: Kernel
    ) -> None:
        """Copies the arguments that the operator changes, since operators that it calls may change them."""
        self._operator, self._kernel = operator, kernel
        with torch._C._DisableTorchDispatch():
            self._args = [self._for_cpu(*pair) for pair in zip(operator.parameters, args, strict=False)]
            self._kwargs = {name: self._for_cpu(name, value) for name, value in kwargs.items()}

    def _for_cpu(self, name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if name in self._operator.only_written or not values.has_content(value):
                return torch.zeros(value.shape, dtype=value.dtype, device="cpu")
            return values.on_host(value).clone() if name in self._operator.written else values.on_host(value)
        if isinstance(value, list | tuple):
            return [self._for_cpu(name, item) for item in value]
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return None if isinstance(value, torch._C.Generator) else value

    @cached_property
    def outcome(self) -> Outcome | None:
        """Returns the CPU's result, or None if the CPU has no such kernel or refuses the values."""
        try:
            with torch._C._DisableTorchDispatch(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = self._kernel(self._args, self._kwargs)
        except (RuntimeError, IndexError, ValueError, TypeError):
            return None
        given = (*zip(self._operator.parameters, self._args, strict=False), *self._kwargs.items())
        written = [value for name, value in given if name in self._operator.written]
        return Outcome(result, list(tensors_in([written, result])))
