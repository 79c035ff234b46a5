"""Renders the results of tuning: a plot of each kernel's time by candidate, and the verdict."""

from collections.abc import Iterator
from statistics import median

from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import counted
from launchfit.results.tuning import Candidate, Ratio, Trial, TunedKernel, TuneReport

_BAR = 30
_LONGEST = 2.0
"""The multiple of the original time at which a bar is cut, so that small differences stay visible."""


def render_tune(report: TuneReport, *, written: bool) -> str:
    lines = [line for kernel in report.kernels for line in (*_kernel(kernel), "")]
    faster = sum(kernel.recommended for kernel in report.kernels)
    verb = "wrote bounds for" if written else "the patch speeds up"
    done = (
        f"{verb} {faster} of {counted(len(report.kernels), 'kernel')}, on {report.target} alone"
        if faster
        else "nothing to patch"
    )
    effort = f"in {counted(report.builds, 'build')} and {counted(report.runs, 'run')}"
    checked = f"; checked for {', '.join(report.targets)}" if faster else ""
    return as_text([*lines, done, f"measured on {report.gpu} {effort}{checked}"])


def _kernel(kernel: TunedKernel) -> Iterator[str]:
    yield f"{kernel.kernel}: {_verdict(kernel)}"
    yield f"  --> {kernel.file}:{kernel.line}"
    yield (
        f"   = {counted(kernel.launches, 'launch')} a run; {counted(kernel.legal, 'legal candidate')}, "
        f"{len(kernel.trials) + len(kernel.untried):,} with distinct code, {len(kernel.trials):,} tried"
    )
    timed = {trial: median(trial.nanoseconds) for trial in kernel.trials if not trial.dropped}
    original = next(time for trial, time in timed.items() if trial.candidate.bound is None)
    longest = min(max(timed.values()), _LONGEST * original)
    rows = [["", "registers", "spills", "blocks", "runs", "us", ""]]
    for trial in sorted(
        kernel.trials, key=lambda trial: (-trial.candidate.registers, trial.candidate.spill_bytes)
    ):
        time, candidate = timed.get(trial), trial.candidate
        plot = f"dropped: {trial.dropped}" if time is None else _bar(time, original, longest, trial, kernel)
        figures = candidate.registers, candidate.spill_bytes, candidate.blocks_per_sm, len(trial.nanoseconds)
        rows.append(
            [_name(candidate), *map(str, figures), "-" if time is None else f"{time / 1000:,.1f}", plot]
        )
    yield from (f"     {line}" for line in columns(rows, "<>>>>><"))
    yield from (f"warning: {warning}" for warning in kernel.warnings)


def _bar(time: float, original: float, longest: float, trial: Trial, kernel: TunedKernel) -> str:
    bar = "#" * round(_BAR * min(time / longest, 1)) + (">" if time > longest else "")
    change = "" if trial.candidate.bound is None else f"{time / original - 1:+.1%}"
    pointer = "  <-" if kernel.recommended and trial.candidate == kernel.best else ""
    return f"{bar:<{_BAR + 1}} {change:>7}{pointer}"


def _verdict(kernel: TunedKernel) -> str:
    if not (kernel.best and kernel.ratio):
        return f"leave it; {kernel.reason}"
    measured = f"{_name(kernel.best)} changes its time by {_interval(kernel.ratio)}"
    return measured if kernel.recommended else f"leave it; {kernel.reason}: {measured}"


def _interval(ratio: Ratio) -> str:
    return f"{ratio.mean - 1:+.1%} (95%: {ratio.low - 1:+.1%} to {ratio.high - 1:+.1%})"


def _name(candidate: Candidate) -> str:
    return "as it is" if candidate.bound is None else candidate.bound or "no bound"
