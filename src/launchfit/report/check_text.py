"""Renders a check as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.cpp.names import short_name
from launchfit.report.columns import columns
from launchfit.report.difference_text import render_differences
from launchfit.report.escape import as_text
from launchfit.report.launch_text import render_conditions, render_explanations, render_unknown
from launchfit.report.phrases import clip, target_list
from launchfit.report.text import render_assumptions, render_findings, render_summary
from launchfit.results.report import Report, SourceKernel

_LONGEST_NAME = 56


def render_check(report: Report, *, full: bool) -> str:
    kernels = [kernel for kernel in report.kernels if isinstance(kernel, SourceKernel)]
    table = as_text(_table(kernels, report.targets)) if full and kernels else ""
    findings = render_findings(finding for finding in report.findings if not finding.is_in_limits_table)
    undecided = render_conditions(report, everything=full) + render_unknown(report, everything=full)
    return (
        table
        + findings
        + undecided
        + render_differences(report, everything=full)
        + render_explanations(report)
        + render_assumptions(report)
        + render_summary(report)
    )


def _table(kernels: Sequence[SourceKernel], targets: Sequence[str]) -> Iterator[str]:
    rows: dict[tuple[str, str], dict[str, SourceKernel]] = defaultdict(dict)
    for kernel in kernels:
        rows[kernel.file, kernel.name][kernel.target] = kernel
    cells = [["kernel", "written", *targets]]
    reasons = []
    for (_, name), on in rows.items():
        label = clip(short_name(name), _LONGEST_NAME)
        written = dict.fromkeys(
            (kernel.written_bounds or "-").replace("__launch_bounds__", "") for kernel in on.values()
        )
        cells.append([label, " | ".join(written), *(_cell(on.get(target)) for target in targets)])
        where = defaultdict(list)
        for record in on.values():
            where[record.bound_reason].append(record.target)
        reasons += [
            f"  {label} on {target_list(names, targets)}: {reason}"
            for reason, names in where.items()
            if len(where) > 1 or reason not in ("as written", "none is written")
        ]
    yield from columns(cells, "<<" + ">" * len(targets))
    yield ""
    yield "Each cell: registers, then the (bounds) that took effect, or the largest block; * marks spills."
    yield from reasons
    yield ""


def _cell(kernel: SourceKernel | None) -> str:
    if kernel is None:
        return "-"
    bounds = ",".join(str(bound) for bound in (kernel.launch_bound, kernel.second_bound) if bound)
    limit = f"({bounds})" if bounds else str(kernel.max_threads or "?")
    registers = "?" if kernel.registers is None else kernel.registers
    return f"{registers}* {limit}" if kernel.spill_bytes else f"{registers} {limit}"
