"""Renders the coverage matrix: a row for each library, a column for each GPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.model.loading import ARM, base_name, comes_with_arm
from launchfit.model.vendors import VENDORS, vendor_named_by
from launchfit.report.columns import bands
from launchfit.report.escape import printable
from launchfit.report.phrases import and_more, clip, counted, driver_label, file_labels, target_list
from launchfit.results.inspection import Inspection, LibraryRecord
from launchfit.targets.known import known_target

_MOST_ROWS = 8
_MOST_NOTES = 3


def coverage_lines(report: Inspection, kernel_count: int | None, width: int) -> list[str]:
    lines = [line for rows in matrices(report) for line in bands(rows, width)]
    return [counts_line(report, kernel_count), *lines, *_partial_notes(report, width)]


def counts_line(report: Inspection, kernel_count: int | None) -> str:
    modules = sum(library.modules for library in report.libraries)
    counts = [counted(len(report.libraries), "file") + " with GPU code", counted(modules, "module")]
    counts += [counted(kernel_count, "compiled kernel")] if kernel_count is not None else []
    return ", ".join(counts)


def matrices(report: Inspection, *, totals_first: bool = False) -> list[list[list[str]]]:
    """Returns one coverage table for each vendor."""
    by_vendor = (
        [name for name in report.coverage if vendor_named_by(name) is vendor] for vendor in VENDORS.values()
    )
    return [_rows(report, gpus, totals_first) for gpus in by_vendor if gpus]


def _rows(report: Inspection, gpus: Sequence[str], totals_first: bool) -> list[list[str]]:
    libraries = [library for library in report.libraries if gpus[0] in library.coverage]
    # Libraries share a row only if there are too many.
    alike: dict[object, list[LibraryRecord]] = defaultdict(list)
    for library in libraries:
        key = library.file if len(libraries) <= _MOST_ROWS else tuple(library.coverage.items())
        alike[key].append(library)
    groups = list(alike.values())
    names = file_labels([group[0].file for group in groups])
    rows = [
        [names[group[0].file] + and_more(len(group) - 1), *(group[0].coverage[gpu] for gpu in gpus)]
        for group in groups[: 2 * _MOST_ROWS]
    ]
    if rest := sum(map(len, groups[2 * _MOST_ROWS :])):
        rows.append([f"and {rest:,} more", *[""] * len(gpus)])
    totals = []
    if len(libraries) != 1:
        alternatives = any(library.alternative_of for library in libraries)
        title = "together, best alternative" if alternatives else "together"
        totals.append([title, *(report.coverage[gpu] for gpu in gpus)])
    if any(gpu in report.oldest_driver for gpu in gpus):
        totals.append(["oldest driver", *(driver_label(report.oldest_driver.get(gpu)) for gpu in gpus)])
    return [["", *gpus], *(totals + rows if totals_first else rows + totals)]


def caveats(report: Inspection) -> Iterator[str]:
    """Yields remarks on what the cells do not say."""
    if caches := dict.fromkeys(library.cache for library in report.libraries if library.cache):
        yield f"A cache of {' or '.join(caches)} is filled again on another GPU: what it lacks is no fault."
    if names := device_code_only(report):
        hosts = " and ".join(sorted({library.host for library in report.libraries if library.host}))
        yield f"{', '.join(names)}: device code only. The host code is {hosts}, and they have Arm CPUs."


def device_code_only(report: Inspection) -> list[str]:
    """Returns the GPUs that have code, but no CPU beside them that could run the libraries."""
    hosts = {library.host for library in report.libraries if library.host}
    if not hosts or ARM in hosts:
        return []
    covered = (name for name, coverage in report.coverage.items() if coverage != "none")
    return [name for name in covered if (gpu := known_target(base_name(name))) and comes_with_arm(gpu)]


def _partial_notes(report: Inspection, width: int) -> Iterator[str]:
    """Yields the kernels that a `partial` cell lacks, where no error or warning names them."""
    notes = [
        finding
        for finding in report.findings
        if (finding.rule, finding.severity) == ("no-image", "note") and finding.instantiations
    ]
    for finding in notes[:_MOST_NOTES]:
        name = (finding.file or "").rpartition("/")[2]
        lacks = f"{name} lacks {counted(len(finding.instantiations), 'kernel')}"
        yield clip(
            printable(f"{lacks} on {target_list(finding.targets, report.targets)}: {finding.kernel}"), width
        )
    if len(notes) > _MOST_NOTES:
        yield "Name a GPU with -t to see what it lacks."
