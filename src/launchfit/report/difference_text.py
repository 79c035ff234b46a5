"""Renders as text what differs from the GPU that the user owns."""

from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import location
from launchfit.results.report import Report

_MOST_ROWS = 20


def render_differences(report: Report, *, everything: bool = False) -> str:
    lines = []
    for target in (name for name in report.targets if report.compared_with not in (None, name)):
        own = [difference for difference in report.differences if difference.target == target]
        shown = own if everything or len(own) <= _MOST_ROWS + 1 else own[:_MOST_ROWS]
        rows = (
            columns([[row.kind, location(row.file, row.line), row.text] for row in shown], "<<<")
            if own
            else []
        )
        lines.append(f"{target} against {report.compared_with}:{'' if own else ' no difference was found'}")
        lines += (f"  {row}" for row in rows)
        lines += [f"  and {len(own) - len(shown):,} more; --format json lists them all", ""][
            len(own) == len(shown) :
        ]
    return as_text(lines) if lines else ""
