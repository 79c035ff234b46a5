"""Widens 16-bit matrix products, which a CPU computes hundreds of times more slowly than 32-bit ones."""

from __future__ import annotations

from typing import Any

import torch

PRODUCTS = {
    *("matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "linear", "einsum"),
    *("conv1d", "conv2d", "conv3d", "scaled_dot_product_attention"),
}
_NARROW = (torch.float16, torch.bfloat16)


def multiply(function: Any, inputs: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Computes a product in 32 bits and returns it in its usual type. The backward pass is widened too."""
    types = {tensor.dtype for tensor in inputs if tensor.is_floating_point()}
    if torch.is_autocast_enabled("cpu") and types and torch.float64 not in types:
        types = {torch.get_autocast_dtype("cpu")}
    if len(types) != 1 or (narrow := types.pop()) not in _NARROW or kwargs.keys() & {"out", "out_dtype"}:
        return function(*args, **kwargs)
    with torch.autocast("cpu", enabled=False):
        return function(*_widened(args), **{name: _widened(value) for name, value in kwargs.items()}).to(
            narrow
        )


def _widened(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _NARROW else value
