"""Nsight Systems' `nsys export --type sqlite`. Its columns vary by version."""

import sqlite3
from contextlib import closing
from pathlib import Path

from launchfit.errors import LaunchfitError
from launchfit.evidence.run.run import Run, RunLaunch
from launchfit.evidence.run.traces.common import architecture_of, dims, traced_kernel
from launchfit.model.launch import Launch

_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_NAMES = ("mangledName", "demangledName", "shortName")
_FIELDS = (
    *(part + axis for part in ("block", "grid", "cluster") for axis in "XYZ"),
    *("registersPerThread", "staticSharedMemory", "dynamicSharedMemory", "launchType"),
)
_COOPERATIVE = (2, 3)


def read(path: Path) -> Run:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            return _read(database)
    except sqlite3.Error as error:
        raise LaunchfitError(f"the database is damaged or cut off: {error}") from error


def _read(database: sqlite3.Connection) -> Run:
    present = _columns(database, _KERNELS)
    if not present or not _columns(database, "StringIds"):
        raise LaunchfitError(
            f"this database has no {_KERNELS} table: it is not from Nsight Systems, or was traced "
            "without --trace=cuda"
        )
    run = Run("Nsight Systems SQLite")
    gpu = _gpu(database, run)
    names, fields = (
        ", ".join(column if column in present else "NULL" for column in wanted)
        for wanted in (_NAMES, _FIELDS)
    )
    groups = ", ".join(str(place) for place in range(1, len(_FIELDS) + 2))
    query = f"""
        SELECT (SELECT value FROM StringIds WHERE id = launch.name), launch.* FROM (
            SELECT coalesce({names}) AS name, {fields}, count(*) FROM {_KERNELS} GROUP BY {groups}
        ) AS launch"""
    for text, _, *cells, count in database.execute(query):
        values = [cell if isinstance(cell, int) and cell >= 0 else None for cell in cells]
        block, grid, cluster = (dims(*values[start : start + 3]) for start in (0, 3, 6))
        registers, static, dynamic, launch_type = values[9:]
        if not (isinstance(text, str) and block and grid):
            run.unsized += count
            continue
        launch = RunLaunch(
            kernel=traced_kernel(text, gpu, registers, static),
            sizes=Launch(block, grid, dynamic or 0, cluster=cluster),
            cooperative=launch_type in _COOPERATIVE,
            smem_doubt=None if dynamic is None else 0,
        )
        run.add(launch, count)
    return run


def _columns(database: sqlite3.Connection, table: str) -> set[str]:
    """Returns a table's columns. A view has none here, since reading one could compute for ever."""
    query = """SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.name = ? AND t.type = 'table'"""
    return {name for (name,) in database.execute(query, (table,))}


def _gpu(database: sqlite3.Connection, run: Run) -> str | None:
    """Returns the GPUs' architecture if all are alike, since each process numbers its devices itself."""
    present = _columns(database, "TARGET_INFO_GPU")
    if "name" not in present:
        return None
    capability = "computeMajor * 10 + computeMinor" if {"computeMajor", "computeMinor"} <= present else "NULL"
    found = set()
    for name, number in database.execute(f"SELECT name, {capability} FROM TARGET_INFO_GPU"):
        run.products[str(name)] = None
        found.add(f"sm_{number}" if number else architecture_of(str(name)))
    return found.pop() if len(found) == 1 else None
