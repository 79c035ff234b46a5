"""Runs an operator on the stand-in for its launches and, if it is small, on the CPU for its values."""

from __future__ import annotations

import ctypes
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from ... import arrays, native, stack, uncomputed
from ...protocol import CallSite
from ..common import tensors_in
from . import values

_OVERWRITES = {
    *("copy_", "fill_", "zero_", "_foreach_zero_", "_foreach_copy_", "normal_", "uniform_", "random_"),
    *("bernoulli_", "exponential_", "cauchy_", "log_normal_", "geometric_"),
}
# Their schemas do not say that they update the running statistics.
_UPDATE_STATISTICS = {"native_batch_norm", "cudnn_batch_norm", "batch_norm_gather_stats_with_counts"}
# These read back one number: the length of their first result.
_READ_THEIR_LENGTH = {"nonzero", "_unique", "_unique2", "unique_consecutive"}
_LARGEST_CLEARED = 4 << 20


class _Reading(threading.local):
    is_accounted_for = False
    """It is set while a caller of the operators deals with what they read."""


reading = _Reading()


class Operator:
    def __init__(self, overload: Any) -> None:
        self.overload, schema = overload, overload._schema
        self.title, self.name = schema.name, schema.name.partition("::")[2]
        self.is_pytorchs = schema.name.startswith("aten::")
        self.parameters = [each.name for each in schema.arguments]
        self.written = {
            each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write
        }
        self.written |= {"running_mean", "running_var"} if self.name in _UPDATE_STATISTICS else set()
        self.only_written = {each.name for each in schema.arguments if each.is_out}
        self.only_written |= {"self"} if self.name in _OVERWRITES else set()
        self._tensor_places = [
            at for at, each in enumerate(schema.arguments) if str(each.type).count("Tensor")
        ]
        self.tells_of_values = bool(
            {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*overload.tags}
        )
        """If so, what it reads can decide what the program does next."""

    def takes_a_number_as_tensor(self, args: Sequence[Any]) -> bool:
        return any(isinstance(args[at], int | float | complex | torch.SymInt | torch.SymFloat | torch.SymBool)
                   for at in self._tensor_places if at < len(args))  # fmt: skip


class Call(native.Scope):
    def __init__(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._operator, self._count = operator, len(args)
        self._given = {**dict(zip(operator.parameters, args, strict=False)), **kwargs}
        self._written = self._tensors(lambda name: name in operator.written)
        self._read = self._tensors(lambda name: name not in operator.only_written)
        self._on_cpu: Callable[[], Any] | None = None
        self.knows_its_outputs = operator.is_pytorchs

    def _tensors(self, is_wanted: Callable[[str], bool]) -> list[Any]:
        return list(tensors_in([value for name, value in self._given.items() if is_wanted(name)]))

    def describe(self, site: CallSite) -> CallSite:
        firsts = ((name, next(tensors_in(value), None)) for name, value in self._given.items())
        dense = ((name, tensor) for name, tensor in firsts if tensor is not None and not tensor.is_nested)
        return replace(site, operator=self._operator.title, arguments=arrays.describe(dense))

    def inputs(self) -> list[int]:
        """An extension's schema is not trusted, since many write arguments that they do not mark."""
        if not self._operator.is_pytorchs:
            return []
        tensors = self._tensors(lambda name: name not in self._operator.written)
        return [tensor.data_ptr() for tensor in tensors if tensor.layout == torch.strided]

    def on_gpu(
        self, launch: Callable[[], Any], compute: Callable[[Sequence[Any], dict[str, Any]], Any]
    ) -> Any:
        if self._operator.name == "_linalg_check_errors" and not values.is_computed(self._read[0]):
            return uncomputed.waive()
        are_computed = all(map(values.is_computed, self._read))
        if are_computed and self._can_compute():
            self._prepare(compute)
        were_computed = [values.is_computed(tensor) for tensor in self._written] if self._on_cpu else []
        native.scopes.open.append(self)
        try:
            result = launch()
        finally:
            native.scopes.open.pop()
        outputs = [*self._written, *tensors_in(result)]
        if self._operator.name == "copy_" and not result.is_cuda:
            (values.note_overwritten_on_host if are_computed else values.forget)(result)
        elif self._on_cpu and all(map(values.is_small, outputs)):
            return self._fill_in(result, outputs, were_computed)
        elif self._operator.is_pytorchs:
            for tensor in outputs:
                if tensor.is_cuda:
                    values.forget(tensor)
        return result if are_computed or outputs else self._decided(result)

    def on_host(self, compute: Callable[[], Any]) -> Any:
        """What is worked out from a copy of a kernel's output is no more computed than that is."""
        are_computed, result = all(map(values.is_computed, self._read)), compute()
        outputs = [*self._written, *tensors_in(result)]
        if are_computed:
            for tensor in self._tensors(self._operator.only_written.__contains__):
                values.note_overwritten_on_host(tensor)
            return result
        for tensor in outputs:
            values.forget(tensor)
        is_sized_by_values = self._operator.name in _READ_THEIR_LENGTH or self._operator.name in (
            "masked_select",
            "bincount",
        )
        return self._decided(result) if is_sized_by_values or not outputs else result

    def _decided(self, result: Any) -> Any:
        if result is None or reading.is_accounted_for or native.scopes.open:
            return result
        wanted = uncomputed.read()
        if self._operator.name == "equal" and wanted is None:
            return True
        return wanted if isinstance(result, bool) and wanted is not None else result

    def _can_compute(self) -> bool:
        # While a graph is captured nothing runs.
        return (
            self._operator.is_pytorchs
            and all(map(values.is_small, (*self._read, *self._written)))
            and not torch._C._cuda_isCurrentStreamCapturing()
        )

    def _prepare(self, compute: Callable[[Sequence[Any], dict[str, Any]], Any]) -> None:
        """What the operator changes is copied now, since the operators that it calls may change it too."""
        with torch._C._DisableTorchDispatch():
            given = {name: self._for_cpu(name, value) for name, value in self._given.items()}
        names, outcome = list(given), list[Any]()

        def on_cpu() -> Any:
            if not outcome:
                result = compute(
                    [given[name] for name in names[: self._count]],
                    {name: given[name] for name in names[self._count :]},
                )
                outcome.append(
                    (
                        result,
                        [
                            *tensors_in([given[name] for name in names if name in self._operator.written]),
                            *tensors_in(result),
                        ],
                    )
                )
            return outcome[0]

        self._on_cpu = on_cpu

    def _for_cpu(self, name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if name in self._operator.only_written:
                return torch.empty(value.shape, dtype=value.dtype, device="cpu")
            return values.on_host(value).clone() if name in self._operator.written else values.on_host(value)
        if isinstance(value, list | tuple):
            return [self._for_cpu(name, each) for each in value]
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return None if isinstance(value, torch._C.Generator) else value

    def _computed(self) -> tuple[Any, list[Any]] | None:
        """Returns the CPU's result and its output tensors, unless the CPU has no such kernel or refuses the values."""
        assert self._on_cpu
        try:
            with torch._C._DisableTorchDispatch(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found: tuple[Any, list[Any]] = self._on_cpu()
        except (RuntimeError, IndexError, ValueError, TypeError):
            return None
        return found

    def _fill_in(self, result: Any, outputs: list[Any], were_computed: list[bool]) -> Any:
        if self._operator.name == "_local_scalar_dense":
            return result
        computed, sources = self._computed() or (None, [])
        if not outputs:
            return self._decided(result) if computed is None else computed
        known = {id(tensor): was for tensor, was in zip(self._written, were_computed, strict=True)}
        pairs = zip(outputs, sources if len(sources) == len(outputs) else [None] * len(outputs), strict=True)
        with torch._C._DisableTorchDispatch():
            for tensor, source in {id(tensor): (tensor, source) for tensor, source in pairs}.values():
                if (
                    tensor.is_cuda
                    and source is not None
                    and (source.shape, source.dtype) == (tensor.shape, tensor.dtype)
                ):
                    values.store(tensor, source, was_computed=known.get(id(tensor), False))
                elif tensor.is_cuda:
                    values.forget(tensor)
        return result

    def read(self, destination: int | None, size: int) -> None:
        # PyTorch's allocator hands memory out again, so the old bytes are another tensor's.
        if destination and size <= _LARGEST_CLEARED:
            ctypes.memset(destination, 0, size)
        calls = [scope for scope in native.scopes.open if isinstance(scope, Call)]
        for call in reversed(calls):
            if call._operator.name in _READ_THEIR_LENGTH and call._on_cpu and destination and size in (4, 8):
                if computed := call._computed():
                    ctypes.memmove(destination, len(computed[1][0]).to_bytes(size, "little"), size)
                    return
        outermost = calls[0]
        if reading.is_accounted_for or outermost._operator.name in ("copy_", "_local_scalar_dense", "equal"):
            return
        if outermost._operator.tells_of_values or not outermost._operator.is_pytorchs:
            uncomputed.read()
        else:
            # Its results have the same shapes whatever it has read, so only its own launches are in doubt.
            outermost.doubted_since = stack.here()
