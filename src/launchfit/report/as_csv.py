"""Renders a binary's kernels, its coverage or a comparison as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from launchfit.report.escape import printable
from launchfit.results.comparison import Change, Comparison
from launchfit.results.inspection import BinaryKernel, Inspection

_FORMULA_STARTS = ("=", "+", "-", "@")


def kernels_csv(kernels: Iterable[BinaryKernel]) -> str:
    columns = [name for name in BinaryKernel.__struct_fields__ if name != "line"]
    return _table(columns, ([getattr(kernel, name) for name in columns] for kernel in kernels))


def coverage_csv(report: Inspection) -> str:
    rows = (
        [library.file, gpu, coverage, driver.cuda if driver else None, driver.branch if driver else None]
        for library in report.libraries
        for gpu, coverage in library.coverage.items()
        for driver in [library.oldest_driver.get(gpu)]
    )
    return _table(["file", "target", "coverage", "oldest_cuda", "oldest_driver"], rows)


def changes_csv(result: Comparison) -> str:
    columns = Change.__struct_fields__
    return _table(columns, ([getattr(change, name) for name in columns] for change in result.changes))


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        value = " ".join(map(str, value))
    if isinstance(value, str):
        # A spreadsheet would run text that starts this way as a formula.
        return f"'{printable(value)}" if value.lstrip().startswith(_FORMULA_STARTS) else printable(value)
    return value
