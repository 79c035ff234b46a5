"""Builds a check's report from its judged files, under the project's settings."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from launchfit.commands.check.gather import Judged
from launchfit.commands.check.problems import by_cause
from launchfit.commands.check.sources import Source
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.facts.provenance import Compiler, Problem, Remarks
from launchfit.model.judge import max_threads
from launchfit.project.ignores import without_ignored
from launchfit.project.settings import Level, Settings
from launchfit.results.finding import SEVERITIES, Finding
from launchfit.results.report import Report, SourceKernel, Summary
from launchfit.rules import all_rules, effective
from launchfit.rules.findings import Show, fold_objections
from launchfit.rules.records import merge_launches
from launchfit.rules.rule import Objection


def objections_in(judged: Judged, settings: Settings) -> list[Objection]:
    every = (objection for own in judged.values() for judgement in own for objection in judgement.objections)
    return [objection for objection in every if settings.keys.rules.get(objection.rule) != "off"]


def make_report(
    judged: Judged, order: Sequence[str], settings: Settings, show: Show, remarks: Remarks, *, full: bool
) -> Report:
    excluded = cache(settings.excludes)
    every = _levelled(fold_objections(objections_in(judged, settings), order, show), settings.keys.rules)
    every = [finding for finding in every if not excluded(finding.file)]
    findings, notices = without_ignored(every, all_rules())
    if ignored := len(every) - len(findings):
        notices.append(f"findings silenced by comments: {ignored}")
    records = (launch.record for own in judged.values() for judgement in own for launch in judgement.launches)
    launches = merge_launches((record for record in records if not excluded(record.file)), show)
    # Where a GPU is judged on a rebuild too, that comes last and is the one listed.
    kernels = {
        (unit.file, unit.flags, kernel.name, target.name): _kernel_record(
            kernel, build, show(kernel.place.file if kernel.place else unit.file)
        )
        for compilation in judged
        for unit in [compilation.unit]
        for kernel in compilation.kernels.values()
        for target in kernel.targets
        if (build := kernel.builds.get(target.name)) and build.code.symbol and (build.usage or full)
    }
    compilers = [compiler for compilation in judged for compiler in compilation.unit.toolchain.compilers]
    compilers += (
        Compiler("clang", compilation.host.reader) for compilation in judged if compilation.host.reader
    )
    return Report(
        targets=tuple(order),
        findings=tuple(findings),
        kernels=tuple(kernels.values()),
        launches=tuple(launches),
        summary=Summary.of(launches),
        compilers=tuple(dict.fromkeys(compilers)),
        problems=tuple(by_cause(with_shown_path(problem, show) for problem in remarks.problems)),
        notices=tuple(dict.fromkeys((*remarks.notices, *notices))),
    )


def _levelled(findings: Iterable[Finding], levels: Mapping[str, Level]) -> list[Finding]:
    changed = (
        finding if (level := levels.get(finding.rule, "off")) == "off" else replace(finding, severity=level)
        for finding in findings
    )
    return sorted(changed, key=lambda finding: SEVERITIES.index(finding.severity))


def _kernel_record(kernel: KernelFacts, build: Build, file: str) -> SourceKernel:
    usage = build.usage
    written = dict.fromkeys(
        str(attribute) for declaration in build.declarations for attribute in declaration.written
    )
    return SourceKernel(
        name=kernel.name,
        symbol=build.code.symbol,
        target=build.target.name,
        file=file,
        line=kernel.place.line if kernel.place else None,
        registers=usage.registers if usage else None,
        static_smem=usage.kernel.static_smem if usage else None,
        stack=usage.stack if usage else None,
        spill_bytes=usage.spill_bytes if usage else None,
        launch_bound=build.launch_bound,
        max_threads=max_threads(usage.kernel, build.target) if usage else None,
        written_bounds=" ".join(written) or None,
        second_bound=effective.second(build),
        bound_reason=effective.why(build),
    )


def with_shown_path(problem: Problem, show: Show) -> Problem:
    return replace(problem, file=problem.file and show(problem.file))


def path_formatter(sources: Sequence[Source]) -> Show:
    """Returns a function that shows a path as the user typed it, or else relative to the working folder.

    A path outside that folder is left as it is.
    """
    here = Path.cwd()
    typed = {
        source.path: source.file for source in sources if Path(source.folder) == here and not source.built_for
    }

    def show(file: str) -> str:
        path = Path(file)
        return typed.get(file) or (str(path.relative_to(here)) if path.is_relative_to(here) else file)

    return show
