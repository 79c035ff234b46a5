"""The parts of PyTorch that name a device where a function mode does not see it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from typing import Any

import torch

from ... import imports, journal, stack
from ...protocol import Gap
from ..common import waive_comparisons
from .device import GPU
from .tensors import is_uncomputed, names_gpu, with_stand_in

_LEGACY_TYPES = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")


def install() -> None:
    _custom_operators()
    _autocast()
    _generators()
    waive_comparisons(is_uncomputed)
    _process_groups()
    imports.after_import({"torch.utils.checkpoint": "pytorch.on_cpu.operators:compare_checkpoints_by_shape"})
    torch.set_default_tensor_type = _set_default_tensor_type
    torch.compile = _run_eagerly
    torch.serialization.register_package(0, lambda storage: None, _stay_on_cpu)
    for kind in _LEGACY_TYPES:
        setattr(torch.cuda, f"{kind}Tensor", _LegacyType(f"{kind}Tensor", (), {"__module__": "torch.cuda"}))


def _stay_on_cpu(storage: Any, location: str) -> Any:
    return storage if names_gpu(location) else None


class _LegacyType(type):
    """The metaclass of `torch.cuda.FloatTensor` and the like."""

    @property
    def dtype(cls) -> Any:
        return getattr(torch, cls.__name__).dtype

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return getattr(torch, cls.__name__)(*args).to(GPU)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


def _set_default_tensor_type(kind: Any) -> None:
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    torch.set_default_dtype(getattr(torch, name.rpartition(".")[2]).dtype)
    torch.set_default_device(GPU if ".cuda." in name else None)


def compare_checkpoints_by_shape() -> None:
    """Makes checkpointing compare recomputed tensors by shape and type, and not by device.

    It notes the first tensor's device where the function mode is not active, so the two would differ.
    """
    checks = getattr(import_module("torch.utils.checkpoint"), "_allowed_determinism_checks_to_fns", {})
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}


def _custom_operators() -> None:
    """Registers an operator's CUDA kernel for the CPU, where the tensors really are."""
    register = torch.library.Library.impl
    for_gpu: set[tuple[str, str]] = set()

    @wraps(register)
    def impl(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key, operator = dispatch_key or self.dispatch_key, (self.ns, str(op_name))
        if (
            self.ns in ("aten", "prims")
            or self.ns.startswith("_inductor")
            or key == "Meta"
            or fn is torch.library.fallthrough_kernel
        ):
            register(self, op_name, fn, dispatch_key, **options)
        elif key == "CUDA":
            for_gpu.add(operator)
            torch.library._impls.discard(f"{self.ns}/{str(op_name).rpartition('::')[2]}/CPU")
            register(self, op_name, with_stand_in(fn), "CPU", **options)
        elif key != "CPU" or operator not in for_gpu:
            register(self, op_name, with_stand_in(fn), dispatch_key, **options)

    torch.library.Library.impl = impl


def _autocast() -> None:
    """Makes CUDA's autocast turn on the CPU's too."""
    enter, leave = torch.autocast.__enter__, torch.autocast.__exit__

    def __enter__(self: Any) -> Any:
        entered = enter(self)
        if self.device == "cuda":
            self.on_cpu = torch.autocast("cpu", self.fast_dtype, self._enabled)
            enter(self.on_cpu)
        return entered

    def __exit__(self: Any, *failure: Any) -> Any:
        if self.device == "cuda":
            leave(self.on_cpu, *failure)
        return leave(self, *failure)

    torch.autocast.__enter__, torch.autocast.__exit__ = __enter__, __exit__


def _generators() -> None:
    real = torch.Generator

    class Maker(type(real)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if names_gpu(device) else device)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    torch.Generator = Maker("Generator", (real,), {"__module__": "torch"})


def _process_groups() -> None:
    """Makes every process group use Gloo in place of NCCL."""
    if not torch.distributed.is_available():
        return
    start = torch.distributed.init_process_group

    @wraps(start)
    def init_process_group(backend: Any = None, *args: Any, device_id: Any = None, **options: Any) -> Any:
        return start("gloo", *args, **options)

    torch.distributed.init_process_group = init_process_group


def _run_eagerly(model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Replaces `torch.compile`. The user's own kernels are still seen, but Inductor's are not."""
    if model is None:
        return partial(_run_eagerly, **options)
    if options.get("disable"):
        return model
    gap = Gap(stack.here(), "torch.compile ran eagerly, so the kernels that it generates were not checked")
    if isinstance(model, torch.nn.Module):
        model.register_forward_pre_hook(lambda *_: journal.write(gap))
        return model

    @wraps(model)
    def eager(*args: Any, **kwargs: Any) -> Any:
        journal.write(gap)
        return model(*args, **kwargs)

    return eager
