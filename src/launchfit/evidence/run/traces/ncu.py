"""Nsight Compute's CSV: `--page details` has a row for each metric, `--page raw` one for each launch."""

import re
from collections.abc import Iterator
from itertools import groupby
from math import gcd

from launchfit.evidence.run.run import Run, RunLaunch
from launchfit.evidence.run.traces.common import dims, traced_kernel
from launchfit.evidence.run.traces.table import Table, plain
from launchfit.model.kernel import Dim3
from launchfit.model.launch import Launch

COLUMNS = ("kernelname", "id", "context", "stream")

_HEAD = ("id", "processid", "kernelname", "blocksize", "gridsize", "cc")
_METRIC = ("metricname", "metricunit", "metricvalue")
_REGISTERS = "launchregistersperthread"
_STATIC, _DYNAMIC = "launchsharedmemperblockstatic", "launchsharedmemperblockdynamic"
_BLOCK, _GRID, _CLUSTER = (
    tuple(f"launch{part}dim{axis}" for axis in "xyz") for part in ("block", "grid", "cluster")
)
_CLUSTER_SIZE = "launchclustersize"
_WANTED = (_REGISTERS, _STATIC, _DYNAMIC, _CLUSTER_SIZE, *_BLOCK, *_GRID, *_CLUSTER)
_NAMES = {name: name for name in _WANTED} | {
    "registersperthread": _REGISTERS,
    "staticsharedmemoryperblock": _STATIC,
    "dynamicsharedmemoryperblock": _DYNAMIC,
    "clustersize": _CLUSTER_SIZE,
}
_DECIMALS = 2

_Metrics = dict[str, tuple[str, str]]
"""Maps each metric to its value and unit."""


def read(table: Table) -> Run:
    if not table.has(("blocksize", "gridsize")) and not table.has(_BLOCK):
        raise table.error("this Nsight Compute CSV has no block shapes; export it with --page raw")
    # Read as a raw page, a details page would count each of its metrics as a launch.
    missing = table.missing(_METRIC)
    if missing and any(table.has([column]) for column in (*_METRIC, "sectionname")):
        raise table.header_error(missing)
    run = Run("Nsight Compute CSV")
    for head, metrics in _raw(table) if missing else _details(table):
        run.add(_launch(table, head, metrics))
    return run


def _details(table: Table) -> Iterator[tuple[tuple[str, ...], _Metrics]]:
    rows = (row for row in table.rows((*_HEAD, *_METRIC), (*COLUMNS, "metricname")) if row[2])
    for head, group in groupby(rows, key=lambda row: row[: len(_HEAD)]):
        named = ((_NAMES.get(plain(name)), value, unit) for *_, name, unit, value in group)
        yield head, {name: (value, unit) for name, value, unit in named if name}


def _raw(table: Table) -> Iterator[tuple[tuple[str, ...], _Metrics]]:
    units = tuple(map(table.unit, _WANTED))
    for row in table.rows((*_HEAD, *_WANTED), COLUMNS):
        head, values = row[: len(_HEAD)], row[len(_HEAD) :]
        if head[2]:
            yield head, dict(zip(_WANTED, zip(values, units, strict=True), strict=True))
        elif any(values):
            units = values


def _launch(table: Table, head: tuple[str, ...], metrics: _Metrics) -> RunLaunch | None:
    def whole(name: str) -> int | None:
        return table.whole(metrics.get(name, ("", ""))[0])

    _, _, name, block_cell, grid_cell, capability = head
    block = _shape(table, block_cell) or dims(*map(whole, _BLOCK))
    grid = _shape(table, grid_cell) or dims(*map(whole, _GRID))
    if not block or not grid:
        return None
    static, dynamic = (table.size(*metrics.get(key, ("", "")), _DECIMALS) for key in (_STATIC, _DYNAMIC))
    version = re.fullmatch(r"([0-9]{1,2})(?:[.,]([0-9])0*)?", capability)
    gpu = f"sm_{version[1]}{version[2] or 0}" if version else None
    # The details page has only a cluster's size, so a shape that divides the grid stands in.
    cluster = dims(*map(whole, _CLUSTER)) or _cluster_within(grid, whole(_CLUSTER_SIZE) or 0)
    return RunLaunch(
        kernel=traced_kernel(name, gpu, whole(_REGISTERS), static[0] if static else None),
        sizes=Launch(block, grid, dynamic[0] if dynamic else 0, cluster=cluster),
        smem_doubt=dynamic[1] + (static[1] if static else 0) if dynamic else None,
    )


def _shape(table: Table, cell: str) -> Dim3 | None:
    if not cell or cell.lower() == "n/a":
        return None
    sizes = re.split(r"[,;]\s+" if " " in cell else "[,;]", cell.strip("() "))
    if len(sizes) != 3:
        raise table.error(f"expected a shape such as (32, 8, 1), not {cell[:40]!r}")
    return dims(*(table.whole(size.strip()) for size in sizes))


def _cluster_within(grid: Dim3, size: int) -> Dim3 | None:
    x = gcd(grid[0], size)
    y = gcd(grid[1], size // x)
    return dims(x, y, size // x // y)
