"""Renders findings as a compiler would print them: the source line, the cause, and what to do."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from launchfit.cpp.lexer import list_items
from launchfit.cpp.names import short_name, template_name
from launchfit.cpp.source import source_lines
from launchfit.facts.provenance import Problem
from launchfit.report.escape import as_text
from launchfit.report.phrases import and_more, clip, counted, location
from launchfit.results.dry_run import DryRun
from launchfit.results.finding import SEVERITIES, Finding
from launchfit.results.inspection import Inspection
from launchfit.results.replay import Replay
from launchfit.results.report import LaunchRecord, Report

_OPENERS = re.compile(r"<<<|\bhipLaunchKernelGGL\s*\(")
_ENUM_CAST = re.compile(r"\([\w:]+\)(?=-?\d)")
_LONGEST_LINE = 200
_MOST_LISTED = 3


def render_findings(findings: Iterable[Finding]) -> str:
    read = cache(source_lines)
    return "".join(
        as_text([*_lines(finding, read(finding.file if finding.line else None)), ""]) for finding in findings
    )


def render_summary(report: Report) -> str:
    levels = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(levels[level], level) for level in SEVERITIES if levels[level])
    nothing = "incomplete" if report.problems else "no findings"
    every = [launch for launch in report.launches if not (launch.library and launch.outcome == "unknown")]
    # Only in source are a template's instantiations known to share their line.
    is_source = not isinstance(report, Inspection | Replay | DryRun)
    statuses = _by_line(every) if is_source else [launch.status for launch in every]
    counts, total = Counter(statuses), len(statuses)
    limited = f"{counts['limited']:,} within a limit, " if counts["limited"] else ""
    verdicts = (
        f"{counts['safe']:,} proved safe, {limited}{counts['fails']:,} failing, {counts['unknown']:,} unknown"
    )
    if total < len(every):
        verdicts += f" (counted by line, of {len(every):,} instantiations)"
    if report.summary.library:
        verdicts += f"; {report.summary.library:,} more are inside libraries"
    targets = f"targets: {', '.join(report.targets) or 'none'}{with_compilers(report)}"
    lines = [f"{found or nothing}; {counted(total, 'launch')}: {verdicts}", targets]
    return as_text([*lines, what_is_lacking(report.problems)] if report.problems else lines)


def _by_line(launches: Iterable[LaunchRecord]) -> list[str]:
    """Returns the worst status of the launches on each line."""
    ranked = sorted(launches, key=lambda launch: ("safe", "limited", "unknown", "fails").index(launch.status))
    return list({(launch.file, launch.line or launch.kernel): launch.status for launch in ranked}.values())


def render_assumptions(report: Report) -> str:
    assumed = ", ".join(f"{count:,} on {name}" for name, count in report.summary.assumptions.items())
    return as_text([f"proofs that rest on an assumption: {assumed}"]) if assumed else ""


def with_compilers(report: Report) -> str:
    names = ", ".join(f"{compiler.name} {compiler.version}" for compiler in report.compilers)
    return f" (with {names})" if names else ""


def outcome_counts(report: Report, target: str) -> tuple[str, ...]:
    """Returns how many launches are safe, failing and unknown on a target."""
    outcomes = Counter(launch.verdicts.get(target) for launch in report.launches)
    return tuple(f"{outcomes[name]:,}" for name in ("safe", "fails", "unknown"))


def what_is_lacking(problems: Sequence[Problem]) -> str:
    def named(unread: bool) -> str:
        files = [file for problem in problems if problem.launches_unread == unread for file in problem.files]
        return ", ".join(files[:_MOST_LISTED]) + and_more(len(files) - _MOST_LISTED)

    parts = []
    if unread := named(True):
        parts.append(f"launches were not read in {unread}")
    if not all(problem.launches_unread for problem in problems):
        parts.append(f"some input was not analysed: {named(False)}".removesuffix(": "))
    return "; ".join(parts)


def _lines(finding: Finding, source: list[str]) -> Iterator[str]:
    yield f"{finding.severity}[{finding.rule}]: {finding.message}"
    margin = " " * max(2, len(str(finding.line or "")))
    if finding.file:
        yield f"{margin}--> {location(finding.file, finding.line, finding.column)}"
    if finding.line and finding.line <= len(source):
        text = source[finding.line - 1].expandtabs(4).rstrip()
        start, end = _marked(text, finding.argument)
        cut = max(0, min(start - 40, len(text) - _LONGEST_LINE))
        shown = clip(text[cut:], _LONGEST_LINE)
        yield f"{finding.line:>{len(margin)}} | {shown}"
        if finding.label:
            carets = "^" * max(1, min(end - cut, len(shown)) - (start - cut))
            yield f"{margin} | {' ' * (start - cut)}{carets} {finding.label}"
    elif finding.label:
        yield f"{margin} = {finding.label}"
    for note in finding.notes:
        yield f"{margin} = {note}"
    if len(finding.instantiations) > 1:
        names = [clip(_arguments(name), 70) for name in finding.instantiations[:_MOST_LISTED]]
        yield f"{margin} = in {', '.join(names)}{and_more(len(finding.instantiations) - len(names))}"
    for related in finding.related:
        if (related.file, related.line) != (finding.file, finding.line):
            yield f"{margin} > {related.file}:{related.line}: {related.message}"
    if finding.help:
        yield f"help: {finding.help}"


def _arguments(name: str) -> str:
    """Returns the part of a name that tells an instantiation or an overload from the others."""
    return _ENUM_CAST.sub("", short_name(name).removeprefix(template_name(name)) or name)


def _marked(text: str, argument: str | None) -> tuple[int, int]:
    """Returns the columns of one of a launch's sizes, or of the whole line."""
    if argument and (opener := _OPENERS.search(text)):
        chevrons, start = opener[0] == "<<<", opener.end()
        items, _ = list_items(text[start:], ">>>" if chevrons else ")")
        # A call has the kernel as its first argument.
        sizes = dict(zip(("grid", "block", "smem"), items if chevrons else items[1:], strict=False))
        if size := sizes.get(argument):
            return start + size.start, start + size.end
    return len(text) - len(text.lstrip()), len(text)
