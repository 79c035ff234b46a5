"""Builds the summary that the HTML page opens with. It uses the text view's functions, so the two agree."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from launchfit.report import coverage_text, packages_text
from launchfit.report.phrases import counted
from launchfit.report.text import outcome_counts, render_summary
from launchfit.results.dry_run import DryRun
from launchfit.results.inspection import Inspection
from launchfit.results.replay import Replay
from launchfit.results.report import Report


class Answer(Struct):
    command: str
    subject: str
    headline: list[str]
    tables: list[list[list[str]]]
    """The tables. The first row of each has the titles, of which some are GPUs."""
    remarks: list[str]
    """Remarks on what was not judged, and what the tables do not say."""
    device_code_only: list[str] = []
    verdicts: dict[str, str] = {}
    """Maps each GPU to whether the binaries run on it."""
    verdict_lines: list[str] = []
    """The same verdicts, with the GPUs that fare alike on one line."""


def answer(report: Report, gpus: Sequence[str]) -> Answer:
    if isinstance(report, Inspection):
        return _of_inspection(report)
    headline = render_summary(report).splitlines()
    rows = _verdict_rows(report, [name for name in gpus if name in report.targets])
    if isinstance(report, Replay):
        subject = " on ".join(filter(None, (report.source, ", ".join(report.recorded_on))))
        return Answer("replay", subject, headline, rows, list(_not_judged(report)))
    if isinstance(report, DryRun):
        for table in rows:
            table.insert(1, ["run as", *(report.devices.get(name, "") for name in table[0][1:])])
        return Answer("dry-run", Path.cwd().name, headline, rows, [])
    return Answer("check", Path.cwd().name, headline, rows, [])


def _of_inspection(report: Inspection) -> Answer:
    inputs = (library.file.removesuffix(library.member).rstrip("/") for library in report.libraries)
    subject = ", ".join(dict.fromkeys(Path(path).name for path in inputs))
    headline = [*map(packages_text.machine_sentence, report.machine)]
    headline.append(coverage_text.counts_line(report, len(report.kernels) or None))
    tables = coverage_text.matrices(report, totals_first=True) + _verdict_rows(report, report.targets)
    if packages_text.has_package_table(report):
        tables.insert(0, packages_text.package_rows(report.packages, list(report.coverage)))
    return Answer(
        "inspect",
        subject,
        headline,
        tables,
        [*coverage_text.caveats(report), *packages_text.package_remarks(report)],
        coverage_text.device_code_only(report),
        {gpu: packages_text.verdict(report, gpu) for gpu in report.runs},
        packages_text.verdict_lines(report),
    )


def _verdict_rows(report: Report, gpus: Sequence[str]) -> list[list[list[str]]]:
    """Returns a list that holds the table of verdicts, or is empty if there is no launch."""
    if not (report.launches and gpus):
        return []
    counts = zip(*(outcome_counts(report, name) for name in gpus), strict=True)
    rows = [[title, *row] for title, row in zip(("safe", "failing", "unknown"), counts, strict=True)]
    return [[["launches", *gpus], *rows]]


def _not_judged(replay: Replay) -> Iterator[str]:
    for library, count in Counter(kernel.vendor for kernel in replay.kernels if kernel.vendor).items():
        yield f"Not judged, as the library chooses kernels by GPU: {counted(count, 'kernel')} of {library}"
