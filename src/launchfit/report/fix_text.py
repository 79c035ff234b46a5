"""Renders what a patch does, and what it leaves to be done by hand."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import counted
from launchfit.report.text import render_findings, with_compilers
from launchfit.results.remedy import Advice, BoundFigures, Cost, FixReport, KernelChange, Mend


def render_fix(report: FixReport, *, written: bool) -> str:
    mends = as_text(line for mend in report.mends for line in (*_mend(mend), ""))
    files = {edit.file for mend in report.mends for edit in mend.edits}
    kernels = {(mend.file, mend.line) for mend in report.mends}
    done = "nothing to patch"
    if report.mends:
        verb = "mended" if written else "the patch mends"
        done = f"{verb} {counted(len(kernels), 'kernel')} in {counted(len(files), 'file')}"
    if report.advice:
        done += f"; {counted(len(report.advice), 'finding')} left to mend by hand"
    proof = "compiled and checked again for" if report.mends else "targets:"
    ending = [done, f"{proof} {', '.join(report.targets)}{with_compilers(report)}"]
    return mends + "".join(map(_advice, report.advice)) + as_text(ending)


def change_table(changes: Sequence[KernelChange]) -> list[str]:
    """Returns a table with a row for each target, giving the range over the kernel's instantiations."""
    by_target: dict[str, list[KernelChange]] = defaultdict(list)
    for change in changes:
        by_target[change.target].append(change)
    views: dict[str, Callable[[list[BoundFigures]], str]] = {
        "registers": lambda side: _range([figures.registers for figures in side]),
        "spilled bytes": lambda side: _range([figures.spill_bytes for figures in side]),
        "largest block": lambda side: _range([figures.max_threads for figures in side]),
        "occupancy": _occupancy,
    }
    rows = [["target", *views]]
    for target, own in by_target.items():
        sides = (
            [change.before for change in own if change.before],
            [change.after for change in own if change.after],
        )
        rows.append(
            [target, *(" -> ".join(view(side) if side else "?" for side in sides) for view in views.values())]
        )
    return columns(rows, "<" + ">" * len(views), gap=3) if by_target else []


def _mend(mend: Mend) -> Iterator[str]:
    count = len({change.kernel for change in mend.changes})
    subject = f"{mend.kernel} ({count} instantiations)" if count > 1 else mend.kernel
    yield f"fix[{', '.join(mend.rules)}]: {subject}: {mend.action}"
    yield f"  --> {mend.file}:{mend.line}"
    yield from (f"   = {note}" for note in mend.notes)
    yield from (f"     {line}" for line in change_table(mend.changes))
    yield from (f"warning: {warning}" for warning in mend.warnings)


def _advice(advice: Advice) -> str:
    table = "".join(f"     {line}\n" for line in _cost_table(advice.costs))
    return render_findings([advice.finding]).removesuffix("\n") + table + "\n"


def _cost_table(costs: Sequence[Cost]) -> list[str]:
    by_target: dict[str, dict[int, Cost]] = defaultdict(dict)
    for cost in costs:
        by_target[cost.target][cost.threads] = cost
    bounds = sorted({cost.threads for cost in costs})
    rows = [["N", *map(str, bounds)]]
    for target, own in by_target.items():
        cells = (own.get(threads) for threads in bounds)
        rows.append(
            [target, *(f"{cost.registers} + {cost.spill_bytes:,} B" if cost else "-" for cost in cells)]
        )
    title = "registers + spilled bytes with __launch_bounds__(N):"
    return [title, *columns(rows, "<" + ">" * len(bounds), gap=3)] if costs else []


def _range(values: Sequence[int]) -> str:
    return "..".join(map(str, sorted({min(values), max(values)})))


def _occupancy(side: list[BoundFigures]) -> str:
    shares = [round(100 * figures.occupancy) for figures in side if figures.occupancy is not None]
    return "?" if not shares else "fails" if 0 in shares else f"{_range(shares)}%"
