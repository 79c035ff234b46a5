"""Renders a dry run as text."""

from launchfit.report.columns import columns
from launchfit.report.difference_text import render_differences
from launchfit.report.escape import as_text
from launchfit.report.launch_text import render_unknown
from launchfit.report.text import render_assumptions, render_findings, render_summary
from launchfit.results.dry_run import DryRun
from launchfit.results.sizes import binary_size


def render_dry_run(report: DryRun) -> str:
    table = as_text([*_by_target(report), ""]) if report.launches else ""
    return (
        render_findings(report.findings)
        + render_unknown(report)
        + render_differences(report)
        + table
        + render_assumptions(report)
        + render_summary(report)
    )


def _by_target(report: DryRun) -> list[str]:
    rows = [["target", "run as", "kernels", "launches", "failing", "most shared memory", "peak memory"]]
    for target, device in report.devices.items():
        made = [launch for launch in report.launches if target in launch.sizes]
        failing = [launch for launch in report.launches if launch.verdicts.get(target) == "fails"]
        refused = [launch for launch in failing if target not in launch.sizes]
        smem = max(
            (launch.sizes[target].smem for launch in made if target not in launch.recovered_on), default=0
        )
        figures = len({launch.kernel for launch in made + refused}), len(made + refused), len(failing), smem
        rows.append([target, device, *(f"{figure:,}" for figure in figures), _memory(report, target)])
    return columns(rows, "<<>>>>>")


def _memory(report: DryRun, target: str) -> str:
    return binary_size(report.peak_memory[target]) if target in report.peak_memory else "-"
