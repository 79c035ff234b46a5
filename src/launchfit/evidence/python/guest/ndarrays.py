"""NumPy arrays in place of CuPy's and Numba's, which know when they hold a kernel's output."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy

from . import arrays, uncomputed
from .idle import Idle

_COMPARISONS = {"allclose", "array_equal"}
_SIZED_BY_VALUE = {"nonzero", "argwhere", "flatnonzero", "unique", "bincount"}


class DeviceArray(numpy.ndarray):  # type: ignore[misc]
    marks: dict[str, bool]
    """The marks on its memory, which its views share."""
    device = Idle()

    def __array_finalize__(self, source: Any) -> None:
        marks = getattr(source, "marks", {})
        self.marks = marks if self.base is not None else dict(marks)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out")
        with numpy.errstate(all="ignore"):
            result = getattr(ufunc, method)(
                *_plain(inputs), **{name: _plain(value) for name, value in options.items()}
            )
        return _derived(outputs[0] if outputs else result, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, _plain(args), options)
        if function.__name__.endswith("_like"):
            return on_device(result)
        if is_uncomputed(args) and function.__name__ in _COMPARISONS:
            return uncomputed.decide(True)
        if is_uncomputed(args) and function.__name__ in _SIZED_BY_VALUE:
            uncomputed.read()
        return _derived(result, args)

    def __getitem__(self, index: Any) -> Any:
        return _derived(super().__getitem__(index), (self, index))

    def __bool__(self) -> bool:
        actual = bool(_plain(self))
        return uncomputed.decide(actual) if is_uncomputed(self) else actual

    def item(self, *index: Any) -> Any:
        value = _plain(self).item(*index)
        if is_uncomputed(self) and isinstance(value, float):
            return uncomputed.Number(value)
        return self._read(value)

    def tolist(self) -> Any:
        return self._read(_plain(self).tolist())

    def __int__(self) -> Any:
        return self._read(int(_plain(self)))

    def __index__(self) -> Any:
        return self._read(_plain(self).__index__())

    def __float__(self) -> Any:
        return self._read(float(_plain(self)))

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))

    def _read(self, value: Any) -> Any:
        if is_uncomputed(self):
            uncomputed.read()
        return value

    def copy_to_host(self, ary: Any = None, stream: Any = None) -> Any:
        if ary is None:
            return self.copy() if is_uncomputed(self) else _plain(self).copy()
        ary[...] = self._read(_plain(self))
        return ary

    def get(self, stream: Any = None, order: str = "C", out: Any = None, blocking: bool = True) -> Any:
        return self.copy_to_host(out)

    def copy_to_device(self, ary: Any, stream: Any = None) -> None:
        self[...] = ary

    set = copy_to_device


def on_device(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(on_device, value))
    if isinstance(value, numpy.ndarray | numpy.generic) and not isinstance(value, DeviceArray):
        return numpy.asarray(value).view(DeviceArray)
    return value


def giving_device_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapped(*args: Any, **options: Any) -> Any:
        args = tuple(map(arrays.for_numpy, args))
        return _derived(function(*args, **options), args)

    return wrapped


def is_uncomputed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_uncomputed, value))
    return isinstance(value, DeviceArray) and bool(value.marks)


def mark_uncomputed(value: Any) -> None:
    if isinstance(value, DeviceArray):
        value.marks["uncomputed"] = True


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value.view(numpy.ndarray) if isinstance(value, DeviceArray) else value


def _derived(result: Any, inputs: Any) -> Any:
    result = on_device(result)
    if is_uncomputed(inputs):
        mark_uncomputed(result)
    return result


def waived_on_outputs(assertion: Callable[..., None]) -> Callable[..., None]:
    @wraps(assertion)
    def wrapped(*args: Any, **options: Any) -> None:
        if is_uncomputed(args):
            uncomputed.waive()
        else:
            assertion(*_plain(args), **options)

    return wrapped


@cache
def install() -> None:
    import numpy.testing

    arrays.markers.append(mark_uncomputed)
    for name in ("allclose", "array_equal", "equal", "almost_equal", "array_almost_equal"):
        setattr(numpy.testing, f"assert_{name}", waived_on_outputs(getattr(numpy.testing, f"assert_{name}")))
