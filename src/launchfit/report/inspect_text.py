"""Renders an inspection to fit a screen: coverage, then what is wrong, then what is at risk."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from launchfit.cpp.names import demangle, short_name, template_name
from launchfit.facts.risks import Drop, Risks, StubKernel
from launchfit.report.columns import columns
from launchfit.report.coverage_text import caveats, coverage_lines
from launchfit.report.difference_text import render_differences
from launchfit.report.escape import printable
from launchfit.report.packages_text import machine_lines, package_lines, package_remarks, verdict_lines
from launchfit.report.phrases import clip, counted, file_labels, target_list
from launchfit.results.finding import Finding
from launchfit.results.inspection import BinaryKernel, Inspection

_Risk = TypeVar("_Risk", Drop, StubKernel)

_MOST_FINDINGS = 6
_MOST_DROPS = 10
_MOST_STUBS = 4
_NARROWEST_NAME = 40
_STUB_WORDS = {"empty": "empty", "trap": "traps", "assert": "asserts"}


def render_inspection(
    report: Inspection, risks: Risks | None, width: int, *, every_library: bool = False
) -> str:
    if not report.libraries:
        return ""
    packages = package_lines(report, width)
    sections = [
        list(machine_lines(report, width)),
        verdict_lines(report),
        packages,
        list(package_remarks(report)),
    ]
    if packages and not (risks or every_library):
        # The table has said what is wrong with each package.
        owned = {file for package in report.packages for file in package.files}
        sections += [
            list(caveats(report)),
            list(_failures(_without(report, owned), width)),
            [_more_detail(report)],
        ]
        return _joined(sections)
    sections += [
        [*coverage_lines(report, risks.kernel_count if risks else None, width), *caveats(report)],
        list(_failures(report, width)),
        list(_kernel_table(report.kernels, width)),
        render_differences(report).splitlines()[:-1],
    ]
    if risks:
        sections += [list(_drops(risks, report, width)), list(_stubs(risks, report, width))]
        sections.append(list(_unknowns(risks, report)))
    return _joined(sections)


def _more_detail(report: Inspection) -> str:
    errors = sum(finding.severity == "error" for finding in report.findings)
    first = f"{counted(errors, 'no-image error')}; " if errors else ""
    return f"{first}--coverage lists the libraries. To see its kernels, name one package's folder."


def _without(report: Inspection, files: Collection[str]) -> Inspection:
    return replace(
        report, findings=tuple(finding for finding in report.findings if finding.file not in files)
    )


def _joined(sections: Sequence[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _failures(report: Inspection, width: int) -> Iterator[str]:
    """Yields the failures.

    Of alternatives that all fail, only the nearest miss is shown. Notes and ceilings have their own tables.
    """
    families = {library.file: library.alternative_of for library in report.libraries}
    shown: dict[object, Finding] = {}
    for finding in report.findings:
        if finding.rule == "no-image" and finding.severity != "note":
            key = families.get(finding.file or "") or finding.file, finding.targets
            shown[key] = max(shown.get(key, finding), finding, key=lambda candidate: len(candidate.notes))
        elif finding.severity == "error":
            shown[finding] = finding
    for index, finding in enumerate(islice(shown.values(), _MOST_FINDINGS)):
        if index:
            yield ""
        yield from _finding_lines(finding, width)
    if len(shown) > _MOST_FINDINGS:
        yield f"\nand {len(shown) - _MOST_FINDINGS:,} more; --format json has them all"


def _finding_lines(finding: Finding, width: int) -> Iterator[str]:
    yield printable(f"{finding.severity}[{finding.rule}]: {finding.message}")
    yield printable(f"  --> {finding.file}")
    for note in finding.notes:
        yield printable(f"   = {clip(note, 2 * width)}")
    if finding.help:
        yield printable(f"help: {finding.help}")


def _kernel_table(kernels: Sequence[BinaryKernel], width: int) -> Iterator[str]:
    if not kernels:
        return
    labels = file_labels({kernel.file for kernel in kernels})
    rows = [["target", "registers", "smem", "stack", "bound", "max threads", "", "file"]]
    rows += [[*_kernel_row(kernel), labels[kernel.file]] for kernel in kernels]
    shown = len(rows[0]) - 1 if len(labels) == 1 else len(rows[0])
    title, *lines = _with_names(columns([row[:shown] for row in rows], "<>>>>><<"[:shown]))
    yield title + "kernel"
    for kernel, line in zip(kernels, lines, strict=True):
        # Instantiations may differ only far into their names, so these are not clipped.
        name = kernel.name if len(line) + len(kernel.name) <= width else short_name(kernel.name)
        yield line + printable(name)


def _kernel_row(kernel: BinaryKernel) -> list[str]:
    figures = (kernel.registers, kernel.static_smem, kernel.stack)
    required = "x".join(map(str, kernel.required_block or ()))
    remarks = [_STUB_WORDS[kernel.stub]] if kernel.stub else []
    remarks += ["spills"] if kernel.spill_bytes else []
    remarks += [kernel.code] if kernel.code in ("jit", "unlinked") else []
    return [
        kernel.target,
        *("?" if figure is None else str(figure) for figure in figures),
        required or str(kernel.launch_bound or "-"),
        "?" if kernel.max_threads is None else str(kernel.max_threads),
        ",".join(remarks),
    ]


def _with_names(lines: Sequence[str]) -> list[str]:
    """Returns the lines padded so that a last column can follow."""
    used = max(map(len, lines)) + 2
    return [line.ljust(used) for line in lines]


def _named_rows(
    rows: list[list[str]], align: str, names: Sequence[tuple[str, int]], width: int
) -> Iterator[str]:
    """Yields a table whose last column is a kernel, and how many of its instantiations are alike."""
    title, *lines = _with_names(columns(rows, align))
    yield f"  {title}kernel"
    for line, (symbol, count) in zip(lines, names, strict=True):
        name = demangle(symbol)
        tail = f" ({count:,} instantiations)" if count > 1 else ""
        room = max(_NARROWEST_NAME, width - len(line) - len(tail) - 2)
        name = template_name(name) if count > 1 else short_name(name)
        yield f"  {line}{clip(printable(name.replace('(anonymous namespace)::', '')), room)}{tail}"


def _distinct(groups: Sequence[Sequence[_Risk]], most: int) -> tuple[list[Sequence[_Risk]], int, int]:
    """Returns the first groups, the number of kernels, and the number not shown.

    A group that repeats a shown kernel is skipped, since alternative libraries repeat each other.
    """
    shown: list[Sequence[_Risk]] = []
    seen: set[tuple[str, str | None]] = set()
    for group in groups:
        if len(shown) == most:
            break
        kind = group[0].stub if isinstance(group[0], StubKernel) else None
        if seen.isdisjoint(keys := [(risk.symbol, kind) for risk in group]):
            shown.append(group)
            seen.update(keys)
    count = len({risk.symbol for group in groups for risk in group})
    return shown, count, count - len({symbol for symbol, _ in seen})


def _where(targets: Collection[str], report: Inspection) -> str:
    return target_list(targets, [name for name, coverage in report.coverage.items() if coverage != "none"])


def _drops(risks: Risks, report: Inspection, width: int) -> Iterator[str]:
    shown, count, rest = _distinct(risks.drops, _MOST_DROPS)
    if shown:
        yield f"The largest block is lower on some GPUs for {counted(count, 'kernel')}, worst first:"
        rows = [["threads", "on", "because of", "elsewhere"]]
        for worst, *_ in shown:
            low, high = worst.lowest, worst.highest
            cause = f"{low.registers} registers" if worst.cause == "registers" else "its bound"
            elsewhere = f"{high.threads} on {high.targets[0]}"
            rows.append([str(low.threads), _where(low.targets, report), cause, elsewhere])
        yield from _named_rows(rows, "><<<", [(group[0].symbol, len(group)) for group in shown], width)
        if rest:
            yield f"  and {rest:,} more; narrow with --kernel, and judge a size with --block KERNEL=N"
    elif risks.kernel_count and not report.kernels and not risks.unknown_on:
        yield "No kernel loses threads to its registers on these GPUs, compared with its other builds."
    if risks.limited_count and not report.kernels:
        kernels = counted(risks.limited_count, "other kernel" if shown else "kernel")
        yield f"Registers hold {kernels} below 1,024 threads; --sort threads lists them."


def _stubs(risks: Risks, report: Inspection, width: int) -> Iterator[str]:
    shown, count, rest = _distinct(risks.stubs, _MOST_STUBS)
    if not shown:
        return
    yield f"Stubs, which are often deliberate: {counted(count, 'kernel')}"
    rows = [["body", "on"]]
    for group in shown:
        targets = {target for stub in group for target in stub.targets}
        rows.append([_STUB_WORDS[group[0].stub], _where(targets, report)])
    yield from _named_rows(rows, "<<", [(group[0].symbol, len(group)) for group in shown], width)
    if rest:
        yield f"  and {rest:,} more"


def _unknowns(risks: Risks, report: Inspection) -> Iterator[str]:
    if risks.unknown_on:
        how = "; --jit works them out" if any(name.startswith("sm_") for name in risks.unknown_on) else ""
        where = target_list(risks.unknown_on, report.targets)
        yield f"Unknown: the figures of the code that the driver compiles on {where}{how}."
    if report.launches:
        safe, fails, unknown = report.summary.safe, report.summary.fails, report.summary.unknown
        launches = counted(len(report.launches), "launch")
        yield f"{launches}: {safe:,} safe, {fails:,} failing, {unknown:,} unknown"
