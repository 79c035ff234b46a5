"""Renders a comparison as text, or as Markdown for a pull-request comment."""

from collections import Counter
from collections.abc import Iterator, Sequence

from launchfit.cpp.names import short_name
from launchfit.report.escape import as_text
from launchfit.report.markdown import code_span
from launchfit.report.phrases import clip, counted, target_list
from launchfit.results.comparison import CHANGE_KINDS, Change, ChangeKind, Comparison

_ROWS_OF_A_KIND = 15
_LONGEST_CELL = 160
"""The longest text in a cell. With the limit on rows, it keeps a comment below GitHub's 65,536 characters."""
_MOST_MESSAGES = 10

_REGRESSIONS: dict[ChangeKind, str] = {
    "coverage": "Lost GPUs",
    "stub": "Kernels that became stubs",
    "ceiling": "Ceilings that fell",
    "spills": "New spills",
    "occupancy": "Lost occupancy",
}


def render_diff(result: Comparison, width: int) -> str:
    lines = []
    for title, changes in _sections(result):
        lines.append(f"{title} ({len(changes):,}):")
        for change in changes[:_ROWS_OF_A_KIND]:
            lines.append(f"  {clip(_subject(change), max(40, width - 2))}")
            lines.append(f"    {target_list(change.targets, result.targets)}: {change.message}")
        if len(changes) > _ROWS_OF_A_KIND:
            lines.append(f"  and {len(changes) - _ROWS_OF_A_KIND:,} more; --format json has them all")
        lines.append("")
    lines.append(f"{_headline(result)}. {_totals(result)}")
    return as_text(lines)


def render_diff_markdown(result: Comparison) -> str:
    lines = [f"### launchfit: {_headline(result).lower()}", ""]
    lines += [f"{code_span(result.old)} to {code_span(result.new)}. {_totals(result)}", ""]
    for title, changes in _sections(result):
        lines += [f"**{title} ({len(changes):,})**", "", "| What | GPUs | Change |", "|---|---|---|"]
        for change in changes[:_ROWS_OF_A_KIND]:
            cells = _subject(change), target_list(change.targets, result.targets), change.message
            spans = (code_span(cell, _LONGEST_CELL).replace("|", "\\|") for cell in cells)
            lines.append(f"| {' | '.join(spans)} |")
        if len(changes) > _ROWS_OF_A_KIND:
            lines.append(f"| and {len(changes) - _ROWS_OF_A_KIND:,} more | | |")
        lines.append("")
    messages = [f"{problem.message} ({problem.file})" for problem in result.problems] + list(result.notices)
    lines += [f"- {code_span(message, _LONGEST_CELL)}" for message in messages[:_MOST_MESSAGES]]
    return "\n".join(lines).rstrip() + "\n"


def _sections(result: Comparison) -> Iterator[tuple[str, Sequence[Change]]]:
    for kind, title in _REGRESSIONS.items():
        if changes := [change for change in result.regressions if change.kind == kind]:
            yield title, changes
    if others := [
        change for change in result.changes if not change.regression and change.kind in ("coverage", "driver")
    ]:
        yield "Other changes in coverage", others


def _subject(change: Change) -> str:
    if change.kernel:
        return short_name(change.kernel).replace("(anonymous namespace)::", "")
    return change.file.rpartition("/")[2] if change.file else "all files together"


def _headline(result: Comparison) -> str:
    count = len(result.regressions)
    found = counted(count, "regression") if count else "No regressions"
    return f"{found} in the part that could be read" if result.problems else found


def _totals(result: Comparison) -> str:
    better = Counter(change.kind for change in result.changes if not change.regression and change.kernel)
    parts = [
        f"{counted(result.compared_kernels, 'kernel')} compared on {counted(len(result.targets), 'GPU')}"
    ]
    changed = {"added": result.added_kernels, "removed": result.removed_kernels}
    parts += [f"{len(kernels):,} {how}" for how, kernels in changed.items() if kernels]
    gains = ", ".join(f"{kind} ({better[kind]:,})" for kind in CHANGE_KINDS if better[kind])
    return ", ".join(parts) + (f"; improved: {gains}." if gains else ".")
