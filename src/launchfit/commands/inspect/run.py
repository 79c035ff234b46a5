"""Judges shipped binaries. Nothing that is inspected is ever loaded or run."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from launchfit.commands.inspect.packages import judge_coverage
from launchfit.commands.inspect.request import InspectRequest
from launchfit.errors import LaunchfitError
from launchfit.evidence.binary.library import Library
from launchfit.evidence.binary.plan import LoadPlan, default_gpus, make_plan, selected_gpus
from launchfit.evidence.binary.scan import Scanner
from launchfit.evidence.binary.window import shown
from launchfit.facts.provenance import Problem
from launchfit.facts.risks import Risks
from launchfit.jobs.threads import default_jobs, thread_map
from launchfit.model.arguments import checked_count
from launchfit.model.code import Version
from launchfit.model.drivers import NEWER_THAN_KNOWN, NEWEST_KNOWN, parse_driver
from launchfit.model.loading import Gpu
from launchfit.model.vendors import vendor_of
from launchfit.results.finding import SEVERITIES
from launchfit.results.inspection import Inspection
from launchfit.results.report import Summary
from launchfit.rules.shortfalls import shortfall_findings
from launchfit.targets.known import with_reference

Path = str | os.PathLike[str]

_PROBLEMS_SHOWN = 10


def inspect(
    paths: Path | Iterable[Path],
    *,
    targets: str | Iterable[str] = (),
    compare: str | None = None,
    kernel: str | Iterable[str] = (),
    blocks: Mapping[str, int] | None = None,
    coverage: bool = False,
    driver: str | None = None,
    jit: bool = False,
    jobs: int | None = None,
) -> Inspection:
    """Judges wheels, folders, libraries or code objects. The keywords are `launchfit inspect`'s options.

    A file that is damaged, missing or without GPU code is listed in the result's `problems`.
    """
    if not isinstance(blocks or {}, Mapping):
        raise LaunchfitError(f"blocks maps kernel names to threads, such as {{'blur': 512}}, not {blocks!r}")
    request = InspectRequest(
        paths=_strings("paths", paths),
        targets=_strings("targets", targets),
        compare=compare,
        kernels=_strings("kernel", kernel),
        blocks={
            str(glob): checked_count("a block size", threads, least=1)
            for glob, threads in (blocks or {}).items()
        },
        coverage_only=coverage,
        driver=driver,
        jit=jit,
        jobs=None if jobs is None else checked_count("jobs", jobs, least=1),
    )
    return examine(request)[0]


def _strings(name: str, given: Any) -> list[str]:
    many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    values = [] if given is None else list(given) if many else [given]
    if not all(isinstance(value, str | os.PathLike) for value in values):
        raise LaunchfitError(f"{name} must be a string or a list of strings, not {given!r}")
    return [os.fsdecode(value) for value in values]


def examine(request: InspectRequest) -> tuple[Inspection, Risks | None]:
    """Returns the report, and the risks that the text view shows, or None if no kernel was read."""
    if not request.paths:
        raise LaunchfitError("name at least one file or folder to inspect")
    if request.coverage_only and (request.kernels or request.blocks or request.jit or request.compare):
        raise LaunchfitError(
            "--coverage reads no kernels, so it cannot go with --kernel, --block, --jit or --compare"
        )
    names, owned = with_reference(request.targets, request.compare)
    request = replace(request, targets=names, compare=owned)
    gpus = selected_gpus(request.targets)
    driver = None if request.driver is None else parse_driver(request.driver)
    jobs = request.jobs or default_jobs()
    with closing(Scanner(lambda work, items: thread_map(work, items, jobs))) as scanner:
        found = {shown(path): scanner.scan(path) for path in dict.fromkeys(request.paths)}
        libraries = [library for batch in found.values() for library in batch]
        gpus = gpus or default_gpus(libraries)
        members = [(lib, lib.file[len(path) :].lstrip("/")) for path, batch in found.items() for lib in batch]
        plans = [make_plan(library, member, gpus, driver) for library, member in members if library.modules]
        report = _coverage_report(plans, gpus, found)
        if request.this_machine and plans:
            from launchfit.commands.inspect.machine import judge_machine

            notices: list[str] = []
            report = replace(report, machine=judge_machine(plans, notices), notices=tuple(notices))
        risks = None
        if plans and _needs_kernels(request, plans):
            from launchfit.commands.inspect.survey import add_kernels

            report, risks = add_kernels(report, plans, request, jobs)
    return _finished(report, found, plans, driver), risks


def _needs_kernels(request: InspectRequest, plans: Sequence[LoadPlan]) -> bool:
    """Returns whether kernels must be read.

    By default an environment's are not: they are too many for a screen, and with no launch known they give no
    error.
    """
    if request.coverage_only:
        return False
    if request.listing or request.warnings_count or request.blocks or request.jit or request.compare:
        return True
    libraries = [plan.library for plan in plans]
    installed = any(library.package and library.package.installed for library in libraries)
    return not installed or any(module.launch for library in libraries for module in library.modules)


def _coverage_report(
    plans: Sequence[LoadPlan], gpus: Sequence[Gpu], found: Mapping[str, list[Library]]
) -> Inspection:
    with_code = (path for path, batch in found.items() if any(library.modules for library in batch))
    verdicts = judge_coverage(plans, gpus, next(with_code, ""))
    shortfalls = verdicts.shortfalls
    if any(library.problems and not library.modules for batch in found.values() for library in batch):
        doubt = "a part of the input could not be read"
        shortfalls = [
            (
                replace(shortfall, doubt=doubt)
                if shortfall.other_vendor and not shortfall.package
                else shortfall,
                gpu,
            )
            for shortfall, gpu in shortfalls
        ]
    names = tuple(gpu.name for gpu in gpus)
    return Inspection(
        targets=names,
        findings=tuple(shortfall_findings(shortfalls)),
        coverage=verdicts.coverage,
        oldest_driver=verdicts.oldest_driver,
        runs=verdicts.runs,
        steps=verdicts.steps,
        libraries=verdicts.libraries,
        packages=verdicts.packages,
    )


def _finished(
    report: Inspection, found: Mapping[str, list[Library]], plans: Sequence[LoadPlan], driver: Version | None
) -> Inspection:
    """Adds what could not be read, which is known only once everything has been tried."""
    libraries = [library for batch in found.values() for library in batch]
    problems = [problem for library in libraries for problem in _problems(library)]
    notices = [f"{library.file}: {_unread(library.unread)}" for library in libraries if library.unread]
    notices += (f"{library.file}: {notice}" for library in libraries for notice in library.notices)
    for path, batch in found.items():
        if not any(library.modules or library.problems for library in batch):
            unread = any(library.unread for library in batch)
            message = "no GPU code that can be judged was found" if unread else "no GPU code was found"
            if plans:
                notices.append(f"{path}: {message}")
            else:
                problems.append(Problem(path, message))
    if driver == NEWER_THAN_KNOWN and any(not needed.branch for needed in report.oldest_driver.values()):
        newest = "{}.{}".format(*NEWEST_KNOWN)
        notices.append(f"drivers after CUDA {newest}'s are not known and were taken to be new enough")
    if driver and not all(vendor_of(gpu.target).has_known_drivers for plan in plans for gpu in plan.gpus):
        notices.append("--driver judges NVIDIA code only")
    return replace(
        report,
        findings=tuple(sorted(report.findings, key=lambda finding: SEVERITIES.index(finding.severity))),
        libraries=tuple(
            replace(record, unread=dict(plan.library.unread), damaged=bool(plan.library.problems))
            for record, plan in zip(report.libraries, plans, strict=True)
        ),
        summary=Summary.of(report.launches),
        problems=(*problems, *report.problems),
        notices=(*notices, *report.notices),
    )


def _problems(library: Library) -> Iterator[Problem]:
    """Yields a library's first few problems, sorted.

    Threads find them in any order, and one overwritten stretch can spoil thousands of entries.
    """
    problems = sorted(set(library.problems), key=lambda problem: (problem.file or "", problem.message))
    yield from problems[:_PROBLEMS_SHOWN]
    if len(problems) > _PROBLEMS_SHOWN:
        yield Problem(library.file, f"and {len(problems) - _PROBLEMS_SHOWN:,} more places cannot be read")


def _unread(counts: Counter[str]) -> str:
    return "entries with no figures to read: " + ", ".join(
        f"{kind} ({count:,})" for kind, count in counts.items()
    )
