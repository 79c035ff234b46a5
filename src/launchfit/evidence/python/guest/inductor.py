"""Hooks Inductor, so that a kernel that it gives up on becomes a failing launch and the program goes on."""

from __future__ import annotations

import copy
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

from . import arrays, native
from .protocol import CallSite, Launched

# These try kernels out, and go on without those that fail.
_CHOOSERS = ("select_algorithm.py", "autotune_process.py", "scheduler.py")
_FLEX_TILES = {"bwd_": ("BLOCK_M1", "BLOCK_N1", "BLOCK_M2", "BLOCK_N2"), "fwd_": ("BLOCK_M", "BLOCK_N")}
_SMALLEST_TILE = 16


class _Run(native.Scope):
    def __init__(self, tuner: Any, args: Sequence[Any]) -> None:
        super().__init__()
        self._tuner, self._arguments = tuner, list(zip(tuner.triton_meta["signature"], args, strict=False))

    def describe(self, site: CallSite) -> CallSite:
        return replace(
            site, library="Inductor", operator="torch.compile", arguments=arrays.describe(self._arguments)
        )

    def outputs(self) -> list[int] | None:
        """Returns the addresses that the kernel writes, or None for a kernel of the user's own."""
        if self._tuner.custom_kernel:
            return None
        return [
            value.data_ptr()
            for name, value in self._arguments
            if hasattr(value, "data_ptr")
            and (name in self._tuner.mutated_arg_names or not name.startswith("in_ptr"))
        ]


def _given_up(tuner: Any, source: Any, options: dict[str, Any]) -> Any:
    """Returns the kernel as a `HookedKernel`, which can judge it and search for a cure."""
    from .triton.launches import HookedKernel

    class GivenUp(HookedKernel):
        def described(self, launch: Launched) -> Launched:
            # The lines of generated code mean nothing to the user.
            refusal = launch.refusal and replace(launch.refusal, line=None)
            return replace(
                launch, library="Inductor", operator="torch.compile", definition=None, refusal=refusal
            )

        def cure(self) -> str | None:
            return _flex_cure(self)

    return GivenUp(source, options)


def _flex_cure(kernel: Any) -> str | None:
    """Returns `kernel_options` with which a FlexAttention kernel fits, or None.

    The options are constants in the kernel's text, so each trial compiles an edited copy.
    """
    from .triton.kernel import TritonVariant

    text = Path(kernel.src.fn.fn.__code__.co_filename).read_text("utf-8")
    constants = {
        name: int(value) for name, value in re.findall(r"(\w+) : tl.constexpr = (\d+)$", text, re.MULTILINE)
    }
    prefix = next(
        (
            candidate
            for candidate, names in _FLEX_TILES.items()
            if {"SPARSE_KV_BLOCK_SIZE", *names} <= {*constants}
        ),
        None,
    )
    if prefix is None:
        return None
    for tiles, stages in _nearest_first(
        {name: constants[name] for name in _FLEX_TILES[prefix]}, kernel.options["num_stages"]
    ):
        source = copy.copy(kernel.src)
        source.fn = _with_constants(text, tiles, kernel.name)
        options = {**kernel.options, "num_stages": stages}
        if (
            not TritonVariant(source, options, quick=True).failure()
            and not (trial := TritonVariant(source, options)).failure()
        ):
            changes = {
                **{name: side for name, side in tiles.items() if side != constants[name]},
                "num_stages": stages,
            }
            listed = ", ".join(f'"{prefix}{name}": {value}' for name, value in changes.items())
            return f"kernel_options={{{listed}}} ({trial.metadata.shared:,} bytes)"
    return None


def _nearest_first(tiles: dict[str, int], stages: int) -> Iterator[tuple[dict[str, int], int]]:
    yield from ((tiles, fewer) for fewer in range(stages - 1, 0, -1))
    while (largest := max(tiles.values())) > _SMALLEST_TILE:
        # Halving the largest keeps each tile a multiple of those that must divide it.
        tiles = {name: min(side, largest // 2) for name, side in tiles.items()}
        yield from ((tiles, count) for count in range(stages, 0, -1))


def _with_constants(text: str, constants: dict[str, int], name: str) -> Any:
    from torch._inductor.codecache import PyCodeCache

    for constant, value in constants.items():
        text = re.sub(rf"\b({constant} : tl.constexpr = )\d+", rf"\g<1>{value}", text)
    return getattr(PyCodeCache.load(text), name).fn


def _precompile(precompile: Callable[..., None]) -> Callable[..., None]:
    @wraps(precompile)
    def wrapped(tuner: Any, *args: Any, **kwargs: Any) -> None:
        from .triton.launches import left_to_triton

        if "given_up" in vars(tuner):
            return
        compiled = left_to_triton.compiles = []
        config = next(iter(tuner.configs or ()), None)
        try:
            precompile(tuner, *args, **kwargs)
        except Exception:
            is_chosen_among = any(
                frame.f_code.co_filename.endswith(_CHOOSERS) for frame, _ in traceback.walk_stack(None)
            )
            if is_chosen_among or not compiled or not (kernel := _given_up(tuner, *compiled[0])).failure():
                raise
            tuner.given_up = kernel, config

    return wrapped


def _run(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def wrapped(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if given_up := vars(tuner).get("given_up"):
            kernel, config = given_up
            own, grid = tuner._interpret_args_grid(args, config) if "grid" not in kwargs else (args, (1,))
            return kernel[grid](*own)
        native.scopes.open.append(_Run(tuner, args))
        try:
            return run(tuner, *args, **kwargs)
        finally:
            native.scopes.open.pop()

    return wrapped


def install() -> None:
    from .pytorch import is_on_stand_in

    if is_on_stand_in:
        tuner = sys.modules["torch._inductor.runtime.triton_heuristics"].CachingAutotuner
        tuner.precompile, tuner.run = _precompile(tuner.precompile), _run(tuner.run)
