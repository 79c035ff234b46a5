"""Searches for the nearest configuration that fits, by compiling each."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice

from ..journal import settings
from .kernel import TritonVariant

_MOST_TRIALS = 24
_SMALLEST_TILE = 16


@cache
def find(variant: TritonVariant, free: frozenset[str]) -> str | None:
    """Describes the nearest configuration that fits, or returns None.

    `free` names the constants that the caller does not rely on: those that are tuned or size the grid.
    """
    for changes in islice(_nearest_first(variant, {*free, *_loop_steps(variant)}), _MOST_TRIALS):
        # The back end can take minutes over large tiles, so it gets only those that fit in shared memory.
        if not changes or variant.changed(changes, quick=True).failure():
            continue
        if (trial := variant.changed(changes, quick=settings.quick)).failure() is None:
            words = ", ".join(f"{name}={value}" for name, value in changes.items())
            return f"{words} ({trial.threads:,} threads, {trial.metadata.shared:,} bytes)"
    return None


def _nearest_first(variant: TritonVariant, free: Collection[str]) -> Iterator[dict[str, int]]:
    warps, stages = variant.options["num_warps"], variant.options["num_stages"]
    fewer_stages = [{"num_stages": count} for count in range(stages - 1, 0, -1)]
    if "refusal" in variant.built:
        yield from fewer_stages
        return
    fixed: dict[str, int] = {}
    while warps > 1 and warps * settings.warp_size > variant.n_max_threads:
        fixed["num_warps"] = warps = warps // 2
    yield fixed
    if variant.metadata.shared <= settings.max_smem_per_block and not variant.refusal:
        return
    yield from ({**fixed, **change} for change in fewer_stages)
    tiles = {name: value for name, value in variant.constants.items() if name in free and _is_tile(value)}
    halved = dict(fixed)
    while tiles and tiles[largest := max(tiles, key=tiles.__getitem__)] > _SMALLEST_TILE:
        halved[largest] = tiles[largest] = tiles[largest] // 2
        yield from ({**halved, **change} for change in [{}, *fewer_stages[-2:]])
    for count in (warps // 2, warps * 2):
        if 0 < count * settings.warp_size <= settings.max_threads_per_block:
            yield {"num_warps": count, "num_stages": 1}


def _is_tile(value: object) -> bool:
    return type(value) is int and value > _SMALLEST_TILE and value.bit_count() == 1


def _loop_steps(variant: TritonVariant) -> Iterator[str]:
    """Yields the names of loop steps, which only divide the work and so are free to change.

    It finds them in `range(0, n, STEP)` and `range(tl.cdiv(n, STEP))`.
    """
    for node in ast.walk(variant.src.fn.parse()):
        if isinstance(node, ast.For) and isinstance(node.iter, ast.Call):
            bounds = node.iter.args
            divisions = (bound for bound in bounds if isinstance(bound, ast.Call))
            steps = [*bounds[2:], *(call.args[-1] for call in divisions if "cdiv" in ast.unparse(call.func))]
            yield from (step.id for step in steps if isinstance(step, ast.Name))
