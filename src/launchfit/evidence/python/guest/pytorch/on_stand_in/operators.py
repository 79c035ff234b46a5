"""Runs an operator on the stand-in for its launches and, if it is small, on the CPU for its values.

An input that was not computed is taken for zeros, and the results are then not computed either. They are
still filled in, so that a test such as `isfinite` goes the way that it usually does.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ... import arrays, native, stack, uncomputed
from ...protocol import CallSite
from ..common import tensors_in
from . import values
from .schema import Operator
from .twin import CpuReplica, Kernel

_LARGEST_CLEARED = 4 << 20
_ONLY_READ_BACK = ("copy_", "_local_scalar_dense")


class _Reading(threading.local):
    is_accounted_for = False
    """True while a caller of the operators does its own reporting of what they read."""


reading = _Reading()


class Call(native.Scope):
    def __init__(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        super().__init__()
        self._operator, self._args, self._kwargs = operator, args, kwargs
        self._given = {**dict(zip(operator.parameters, args, strict=False)), **kwargs}
        self._written = self._tensors(lambda name: name in operator.written)
        self._read = self._tensors(lambda name: name not in operator.only_written)
        self._are_computed = all(map(values.is_computed, self._read))
        self._replica: CpuReplica | None = None

    def _tensors(self, is_wanted: Callable[[str], bool]) -> list[Any]:
        return list(tensors_in([value for name, value in self._given.items() if is_wanted(name)]))

    def describe(self, site: CallSite) -> CallSite:
        firsts = ((name, next(tensors_in(value), None)) for name, value in self._given.items())
        dense = ((name, tensor) for name, tensor in firsts if tensor is not None and not tensor.is_nested)
        return replace(site, operator=self._operator.title, arguments=arrays.describe(dense))

    def outputs(self) -> list[int] | None:
        """Returns the addresses that the operator writes, or None for an extension's operator.

        An extension's schema is not trusted, since many write arguments that they do not mark.
        """
        if not self._operator.is_pytorchs:
            return None
        return [tensor.data_ptr() for tensor in self._written if values.is_plain(tensor)]

    def on_gpu(self, launch: Callable[[], Any], on_cpu: Kernel) -> Any:
        operator = self._operator
        if not operator.is_pytorchs:
            # A collective or an extension may fill an argument with a copy.
            for tensor in filter(values.is_small, self._read):
                values.track_array(tensor)
            return self._launched(launch)
        if operator.name == "_linalg_check_errors" and not self._are_computed:
            return uncomputed.waive()
        is_read_back = operator.name in _ONLY_READ_BACK and not any(
            tensor.is_cuda for tensor in self._written
        )
        # While a graph is captured, nothing runs.
        is_idle = is_read_back or torch._C._cuda_isCurrentStreamCapturing()
        if not is_idle and all(map(values.is_small, (*self._read, *self._written))):
            self._replica = CpuReplica(operator, self._args, self._kwargs, on_cpu)
        were_computed = {id(tensor): values.is_computed(tensor) for tensor in self._written if self._replica}
        result = self._launched(launch)
        outputs = [*self._written, *tensors_in(result)]
        if is_read_back and outputs:
            (values.note_overwritten_on_host if self._are_computed else values.forget)(result)
        elif outputs:
            self._fill_in(outputs, were_computed)
        elif self._replica and self._replica.outcome:
            result = self._replica.outcome.result
        is_true = self._are_computed and (is_read_back or self._replica)
        return result if outputs or is_true else self._decided(result)

    def _launched(self, launch: Callable[[], Any]) -> Any:
        native.scopes.open.append(self)
        try:
            return launch()
        except RuntimeError:
            # The operator read back values that no kernel computed, and took them for an error.
            if not (self.doubted_since and self._replica and self._replica.outcome) or self._written:
                raise
            return tree_map_only(
                torch.Tensor, lambda tensor: tensor.to(self._read[0].device), self._replica.outcome.result
            )
        finally:
            native.scopes.open.pop()

    def _fill_in(self, outputs: list[Any], were_computed: dict[int, bool]) -> None:
        outcome = self._replica.outcome if self._replica and all(map(values.is_small, outputs)) else None
        sources = (
            outcome.outputs if outcome and len(outcome.outputs) == len(outputs) else [None] * len(outputs)
        )
        # An operator returns the tensors that it has changed, so those come twice.
        pairs = {
            id(tensor): (tensor, source)
            for tensor, source in zip(outputs, sources, strict=True)
            if tensor.is_cuda
        }
        with torch._C._DisableTorchDispatch():
            for key, (tensor, source) in pairs.items():
                if source is not None and (source.shape, source.dtype) == (tensor.shape, tensor.dtype):
                    is_true = self._are_computed and (were_computed.get(key) or values.is_dense(tensor))
                    values.store(tensor, source, is_true=bool(is_true))
                elif self._operator.name == "all" and values.is_small(tensor):
                    values.store(tensor, torch.ones((), device="cpu"), is_true=False)
                else:
                    values.forget(tensor)

    def on_host(self, compute: Callable[[], Any]) -> Any:
        """Runs an operator on the CPU. Its results are uncomputed if any of its inputs is."""
        result = compute()
        if self._are_computed:
            for tensor in self._tensors(self._operator.only_written.__contains__):
                values.note_overwritten_on_host(tensor)
            return result
        for tensor in tensors_in([self._written, result]):
            values.forget(tensor)
        if self._operator.reads_its_length or self._operator.name in ("masked_select", "bincount"):
            _note_read()
        return self._decided(result)

    def _decided(self, result: Any) -> Any:
        if not isinstance(result, int | float | complex) or native.scopes.open:
            return result
        wanted = _note_read()
        if isinstance(result, bool) and (wanted is not None or self._operator.name == "equal"):
            return wanted is None or wanted
        return result

    def read(self, destination: int | None, size: int) -> None:
        calls = [scope for scope in native.scopes.open if isinstance(scope, Call)]
        counter = next((call for call in reversed(calls) if call._operator.reads_its_length), None)
        outcome = counter._replica.outcome if counter and counter._replica and size in (4, 8) else None
        if destination and counter and outcome:
            ctypes.memmove(destination, len(outcome.outputs[0]).to_bytes(size, "little"), size)
            if counter._are_computed:
                return
        elif destination and not (
            self._operator.name in _ONLY_READ_BACK and values.has_content(self._read[0])
        ):
            # PyTorch's allocator hands memory out again, so the old bytes may be another tensor's.
            ctypes.memset(destination, 0, size if size <= _LARGEST_CLEARED else 0)
        outermost = calls[0]
        if outermost._operator.name in (*_ONLY_READ_BACK, "equal"):
            return
        if outermost._operator.is_data_dependent or not outermost._operator.is_pytorchs:
            _note_read()
        else:
            # Its results have the same shapes whatever it has read, so only its own launches are in doubt.
            outermost.doubted_since = stack.here()


def _note_read() -> bool | None:
    return None if reading.is_accounted_for else uncomputed.read()
