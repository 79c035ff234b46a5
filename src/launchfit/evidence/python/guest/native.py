"""Tells the stand-in GPU's library where in the Python program each launch comes from."""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import threading
import traceback
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

from . import journal, stack, uncomputed
from .protocol import CallSite, Line, Unseen

_WHERE, _WOULD_CATCH, _READS_UNCOMPUTED = range(3)
_ADDRESS, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_Observer = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, _ADDRESS, _SIZE)

library: Any = ctypes.CDLL(None)
is_loaded = hasattr(library, "launchfit_observe")
unjudged_because: str | None = None
"""The reason, if any, that compiled code cannot be given what it would get on the target."""
_array_count = 0


class Scope:
    """Something that a library is doing on the user's behalf, such as running an operator."""

    doubted_since: Line | None = None

    def __init__(self) -> None:
        self.older_arrays = _array_count

    def describe(self, site: CallSite) -> CallSite:
        return site

    def outputs(self) -> Sequence[int] | None:
        """Returns the addresses of the older arrays that its kernels may write, if it knows them."""
        return None

    def read(self, destination: int | None, size: int) -> None:
        """Notes that the library has copied bytes to the host that were not computed."""
        uncomputed.read()


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.open: list[Scope] = []


scopes = _Scopes()
_OUTSIDE = Scope()


def site_here() -> CallSite:
    """Returns the call site as the outermost scope describes it, since the user asked for that scope."""
    outermost = scopes.open[0] if scopes.open else _OUTSIDE
    return outermost.describe(
        CallSite(stack.calls(), doubted_since=uncomputed.doubted_since or outermost.doubted_since)
    )


@lru_cache(maxsize=4096)
def _encoded(site: CallSite) -> bytes:
    return json.dumps(asdict(site), ensure_ascii=False).encode(errors="replace")


def _answer(question: int, destination: int | None, size: int) -> bool:
    innermost = scopes.open[-1] if scopes.open else _OUTSIDE
    if question == _READS_UNCOMPUTED:
        innermost.read(destination, size)
        return False
    site = site_here()
    if unjudged_because:
        journal.write(Unseen(unjudged_because, next(iter(site.calls), None)))
    if question == _WOULD_CATCH:
        site = replace(site, recovery=stack.recovery_from(RuntimeError()))
    library.launchfit_describe(_encoded(site))
    if (outputs := innermost.outputs()) is not None:
        library.launchfit_limit_writes((_SIZE * len(outputs))(*outputs), len(outputs), innermost.older_arrays)
    return site.recovery is not None


def _observe(question: int, destination: int | None, size: int) -> int:
    try:
        return _answer(question, destination, size)
    except Exception:
        # ctypes would print it and go on, and the launch would pass for one of a C++ program.
        journal.write(Unseen(f"launchfit failed while it followed a launch:\n{traceback.format_exc()}"))
        os._exit(2)


_observer = _Observer(_observe)


def add_array(address: int, size: int) -> None:
    """Tells the stand-in of one array in a pool, so that a kernel's writes beside it cast no doubt on it."""
    global _array_count
    _array_count += 1
    library.launchfit_add_array(address, size, _array_count)


def serve_as(alias: str, function: str) -> None:
    """Makes later lookups of `alias` find one of the stand-in's functions."""
    if is_loaded:
        library.launchfit_serve_as(alias.encode(), function.encode())


def install() -> None:
    if not is_loaded:
        return
    for name, parameters in {
        "describe": (ctypes.c_char_p,),
        "limit_writes": (_ADDRESS, _SIZE, _SIZE),
        "is_computed": (_ADDRESS, _SIZE),
        "set_computed": (_ADDRESS, _SIZE, ctypes.c_bool),
        "kernel_writes": (_ADDRESS, _ADDRESS),
        "add_array": (_ADDRESS, _SIZE, _SIZE),
        "remove_array": (_ADDRESS, _SIZE),
    }.items():
        getattr(library, f"launchfit_{name}").argtypes = parameters
    library.launchfit_is_computed.restype = ctypes.c_bool
    library.launchfit_observe(_observer)
    atexit.register(library.launchfit_observe, None)
