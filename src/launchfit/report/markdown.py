"""Renders a report as Markdown, for a job summary or a pull-request comment."""

import re
from collections import defaultdict
from collections.abc import Iterator

from launchfit.report.difference_text import render_differences
from launchfit.report.escape import printable
from launchfit.report.launch_text import render_conditions, render_unknown
from launchfit.report.packages_text import has_package_table, package_lines, package_remarks, verdict_lines
from launchfit.report.phrases import clip, counted, location, target_list
from launchfit.report.text import outcome_counts, render_assumptions, render_findings, render_summary
from launchfit.results.finding import Finding
from launchfit.results.inspection import Inspection
from launchfit.results.report import Report

_ROOM_FOR_FINDINGS = 40_000
_LONGEST_BLOCK = 4_000
"""The longest code block. With the room for findings, it keeps a comment below GitHub's 65,536 characters."""
_LONGEST_SPAN = 200
_WIDTH = 130
_MOST_OPEN = 3
_MARKS = {"error": ":x:", "warning": ":warning:", "note": ":information_source:"}


def render_markdown(report: Report) -> str:
    counts, targets, *lacking = render_summary(report).splitlines()
    headline = f"{counts}; some input was not analysed" if lacking else counts
    parts = [f"### launchfit: {headline}", code_span(targets.strip(), _LONGEST_BLOCK), _by_target(report)]
    if isinstance(report, Inspection) and (verdicts := verdict_lines(report)):
        parts.insert(1, _block("\n".join((*verdicts, *package_remarks(report)))))
    if isinstance(report, Inspection) and has_package_table(report):
        parts.append(_block("\n".join(package_lines(report, _WIDTH))))
    if report.problems:
        parts += ["**Not analysed**", _block("\n".join(map(str, report.problems)))]
    parts += _findings(report.findings)
    if differences := render_differences(report):
        parts += ["**Differences**", _block(differences)]
    if assumed := render_assumptions(report):
        parts.append(assumed.strip())
    if limits := render_conditions(report).partition("\n")[2]:
        parts.append(_folded("limits on inputs", limits))
    if unknown := render_unknown(report).partition("\n")[2]:
        parts.append(_folded("unknown launches", unknown))
    if report.notices:
        parts.append(_folded(counted(len(report.notices), "notice"), "\n".join(report.notices)))
    return "\n\n".join(filter(None, parts)) + "\n"


def code_span(text: str, longest: int = _LONGEST_SPAN) -> str:
    """Wraps text in a code span, where Markdown, HTML and @mentions have no effect."""
    text = clip(printable(text), longest)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _by_target(report: Report) -> str:
    """Returns the table of verdicts, in which GPUs that fare alike share a row."""
    columns = ["code"] if report.coverage else []
    columns += ["safe", "failing", "unknown"] if report.launches else []
    alike = defaultdict(list)
    for target in report.targets:
        code = (report.coverage.get(target, ""),) if report.coverage else ()
        alike[code + (outcome_counts(report, target) if report.launches else ())].append(target)
    if not (columns and alike):
        return ""
    rows = [["GPUs", *columns], ["---"] * (1 + len(columns))]
    rows += (
        [code_span(target_list(gpus, report.targets)).replace("|", "\\|"), *cells]
        for cells, gpus in alike.items()
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _findings(findings: tuple[Finding, ...]) -> Iterator[str]:
    room = _ROOM_FOR_FINDINGS
    for at, finding in enumerate(findings):
        title = f"{_MARKS[finding.severity]} **{finding.severity}** {code_span(finding.rule)}"
        if where := location(finding.file, finding.line):
            title += f" at {code_span(where)}"
        text = render_findings([finding])
        if at < _MOST_OPEN and finding.severity != "note":
            part = f"{title}\n\n{_block(text)}"
        else:
            part = f"{title}: {code_span(finding.message)}\n\n{_folded('details', text)}"
        if (room := room - len(part)) < 0:
            yield f"And {len(findings) - at:,} more; the other formats have them all."
            return
        yield part


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{_block(text)}\n\n</details>"


def _block(text: str) -> str:
    text = clip(printable(text.rstrip(), lines=True), _LONGEST_BLOCK)
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))
