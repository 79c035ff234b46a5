"""Intercepts each of PyTorch's operators before its kernel.

A dispatch mode would change what is launched, since many operators take another path under one. The
`BackendSelect` key does not: it is always on, it lies just above the kernels, and few operators use it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import torch

from . import operators, values
from .schema import Operator

_KEY = torch._C.DispatchKey
_BELOW = torch._C._dispatch_keyset_full_after(_KEY.BackendSelect)
_FOR_EVERY_DEVICE = ("aten::copy_", "aten::_linalg_check_errors")
_TOUCH_NO_VALUES = {
    *(
        "as_strided",
        "as_strided_",
        "view",
        "unfold",
        "_reshape_alias",
        "view_as_real",
        "view_as_complex",
        "set_",
    ),
    *("resize_", "record_stream", "is_set_to", "is_pinned", "_efficientzerotensor"),
}

_helper = torch.library.Library("prims", "FRAGMENT")
_waiting = threading.local()
_intercepted: set[str] = set()


@cache
def _operator(name: str) -> Operator:
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return Operator(getattr(getattr(getattr(torch.ops, space), packet), overload or "default"))


def _redispatch(operator: Operator, keys: Any, args: Any, kwargs: Any) -> Any:
    if not operator.takes_a_number_as_tensor(args):
        return operator.overload.redispatch(keys, *args, **kwargs)
    # A tensor that wraps a number comes to Python as the number. It is wrapped again only inside a primitive.
    outcome = []
    _waiting.call = lambda: outcome.append(operator.overload.redispatch(keys, *args, **kwargs))
    torch.ops.prims.launchfit_call.default()
    return outcome.pop()


def _launch(operator: Operator, keys: Any, args: Any, kwargs: Any) -> Any:
    if not operator.wraps_a_number_on_the_gpu:
        return _redispatch(operator, keys, args, kwargs)
    # Such a tensor cannot come to Python. So the operators that this one calls are let through, and those
    # that make tensors get their device from the thread. Only this guard takes a device's key out again.
    included = torch._C._dispatch_tls_local_include_set().add(_KEY.CUDA)
    excluded = torch._C._dispatch_tls_local_exclude_set().add(_KEY.BackendSelect)
    with torch._C._ForceDispatchKeyGuard(included, excluded):
        return _redispatch(operator, keys, args, kwargs)


def _make_the_waiting_call() -> None:
    vars(_waiting).pop("call")()


def _kernel(name: str) -> Callable[..., Any]:
    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        operator, keys = _operator(name), keys & _BELOW
        backend = keys.remove(_KEY.PythonDispatcher).highestPriorityTypeId()
        with torch._C.DisableTorchFunction():
            if backend == _KEY.CUDA:
                on_cpu = torch._C.DispatchKeySet(_KEY.CPU)
                return operators.Call(operator, args, kwargs).on_gpu(
                    lambda: _launch(operator, keys, args, kwargs),
                    lambda *given: _redispatch(operator, on_cpu, *given),
                )
            if backend == _KEY.CPU and values.has_marked_host_tensors:
                return operators.Call(operator, args, kwargs).on_host(
                    lambda: _redispatch(operator, keys, args, kwargs)
                )
        return _redispatch(operator, keys, args, kwargs)

    return kernel


def _intercept(name: str) -> None:
    if name not in _intercepted and not torch._C._dispatch_has_kernel_for_dispatch_key(name, "BackendSelect"):
        _intercepted.add(name)
        space = name.partition("::")[0]
        _libraries(space).m.impl(name, "BackendSelect", _kernel(name), True)


@cache
def _libraries(space: str) -> Any:
    return torch.library.Library(space, "IMPL")


def _intercept_extensions() -> None:
    """Intercepts each operator of an extension when Python first names it."""
    make = torch._ops.OpOverload.__init__

    @wraps(make)
    def __init__(overload: Any, *args: Any, **kwargs: Any) -> None:
        make(overload, *args, **kwargs)
        name = overload.name()
        is_compiled = not name.startswith(("aten::", "prims::", "c10d::")) and not overload._defined_in_python
        if (
            is_compiled
            and torch._C._dispatch_has_kernel(name)
            and overload.has_kernel_for_dispatch_key(_KEY.CUDA)
        ):
            _intercept(name)

    torch._ops.OpOverload.__init__ = __init__


def install() -> None:
    _helper.define("launchfit_call() -> ()")
    _helper.impl("launchfit_call", _make_the_waiting_call, "CompositeExplicitAutograd")
    names = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    for name in (*names, *_FOR_EVERY_DEVICE):
        space, _, rest = name.partition("::")
        if space in ("aten", "c10d") and rest.partition(".")[0] not in _TOUCH_NO_VALUES:
            _intercept(name)
    _intercept_extensions()
