"""Runs the stages of a check, in order."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from msgspec import structs

from launchfit.commands.check.causes import with_true_causes
from launchfit.commands.check.compare import compared
from launchfit.commands.check.gather import gather
from launchfit.commands.check.given import assumption, match_options
from launchfit.commands.check.last_report import LastReport
from launchfit.commands.check.plan import Inputs, plan
from launchfit.commands.check.problems import is_reportable, with_all_headers
from launchfit.commands.check.report import make_report, objections_in, path_formatter, with_shown_path
from launchfit.commands.check.request import CheckRequest, Depth, GivenSizes, Progress
from launchfit.commands.check.sources import Sources, gather_sources
from launchfit.commands.check.targets import age_order
from launchfit.cpp.names import matches
from launchfit.errors import LaunchfitError
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host.job import HostOptions
from launchfit.evidence.source.kernel_facts import Compilation
from launchfit.facts.provenance import Problem, Remarks
from launchfit.jobs.runner import Resources, Runner
from launchfit.jobs.session import open_runner
from launchfit.model.arguments import checked_count
from launchfit.project.settings import input_range
from launchfit.results.report import Report
from launchfit.rules.differences import fold
from launchfit.rules.pressure import add_lines, needing_lines
from launchfit.rules.rule import Objection
from launchfit.targets.known import with_reference

StrPath = str | os.PathLike[str]


@dataclass
class Checked:
    report: Report
    objections: list[Objection]
    """The objections that the findings were folded from, with the facts behind each."""
    compilations: list[Compilation]


class Interrupted(KeyboardInterrupt):
    """The user has stopped a check. Its report has the files that were finished."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def check(
    files: Iterable[StrPath] = (),
    targets: Iterable[str] = (),
    flags: Iterable[str] = (),
    *,
    build: StrPath | None = None,
    package: StrPath | None = None,
    python: StrPath | None = None,
    blocks: Mapping[str, int] | None = None,
    inputs: Mapping[str, tuple[int, int]] | None = None,
    no_assume: Iterable[str] = (),
    full: bool = False,
    quick: bool = False,
    kernels_only: bool = False,
    compare: str | None = None,
    jobs: int | None = None,
) -> Report:
    """Finds the launches in CUDA or HIP source files that fail on these targets.

    `flags` go to the compiler. `build` is a folder with `compile_commands.json` or `build.ninja`, which
    `files` then narrow. `package` is a Python package to take the build from, which is run by `python`.
    `blocks` gives run-time block sizes, by a glob on the kernel's name.
    `inputs` gives the least and the most of named inputs, and `no_assume` withdraws assumptions.
    `quick` leaves out the optimiser where no register count matters, and may then miss a fault.
    `kernels_only` reads no launch, and gives each kernel's largest block. A file that cannot be analysed,
    or whose launches cannot be read, is listed in the report's `problems`.
    `compare` names a GPU that is checked too, and lists how the others differ from it.
    A wrong argument raises `LaunchfitError`.
    """
    if isinstance(flags, str):
        raise LaunchfitError(f"flags are a list of words, such as ['-DNDEBUG'], not {flags!r}")
    names = [os.fspath(name) for name in ([files] if isinstance(files, str | os.PathLike) else files)]
    asked, owned = with_reference([targets] if isinstance(targets, str) else list(targets), compare)
    sources = gather_sources(names, build_of(build, package, python, asked), tuple(flags))
    sizes = {
        pattern: checked_count("a block size", threads, least=1)
        for pattern, threads in (blocks or {}).items()
    }
    ranges = {name: input_range(name, "..".join(map(str, ends))) for name, ends in (inputs or {}).items()}
    withdrawn = tuple(map(assumption, [no_assume] if isinstance(no_assume, str) else no_assume))
    request = CheckRequest(
        Inputs(
            sources=sources.found,
            host_files=sources.host,
            is_whole=sources.is_whole,
            left_out=sources.left_out,
            problems=sources.problems,
            notices=sources.notices,
            targets=asked,
        ),
        GivenSizes(sizes, host=HostOptions(inputs=ranges, withdrawn=withdrawn)),
        Depth(full=full or kernels_only, quick=quick, kernels_only=kernels_only),
        Resources(None if jobs is None else checked_count("jobs", jobs, least=1)),
        compare=owned,
    )
    return report_of(request)


def build_of(
    build: StrPath | None,
    package: StrPath | None,
    python: StrPath | None,
    targets: Sequence[str],
    progress: Progress = lambda *_: None,
) -> str | Sources | None:
    if package is None:
        if python:
            raise LaunchfitError("--python is for the build of a --package")
        return None if build is None else os.fspath(build)
    if build:
        raise LaunchfitError("name a build or a package, not both")
    from launchfit.commands.check.package import package_sources

    progress("reading the package's build", 0, 0)
    return package_sources(os.fspath(package), os.fspath(python) if python else None, targets)


def report_of(request: CheckRequest) -> Report:
    """Returns the report that `run_check` would give, from the cache if nothing has changed."""
    with open_runner(request.resources) as runner:
        units, remarks = _planned(request.inputs, runner)
        if remarks.problems or not units:
            return _checked(request, units, runner, remarks).report
        last = LastReport(request, units, remarks.notices)
        [report] = runner.map_jobs(LastReport.get, [last])
        if report is None:
            last.put(report := _checked(request, units, runner, remarks).report)
        return report


def run_check(request: CheckRequest) -> Checked:
    with open_runner(request.resources) as runner:
        units, remarks = _planned(request.inputs, runner)
        return _checked(request, units, runner, remarks)


def _planned(inputs: Inputs, runner: Runner) -> tuple[list[Unit], Remarks]:
    if not (inputs.sources or inputs.problems or inputs.notices):
        raise LaunchfitError("no source file was given")
    remarks = Remarks(list(inputs.problems), list(inputs.notices))
    return plan(inputs, runner, remarks), remarks


def _checked(request: CheckRequest, units: list[Unit], runner: Runner, remarks: Remarks) -> Checked:
    inputs, given, settings, listener = request.inputs, request.given, request.settings, request.listener
    show = cache(path_formatter(inputs.sources))
    for unit in units[:1]:
        unit.tools.preprocess.keeps_paths = request.depth.changes is not None
    # Of several patterns that fit a kernel, the last wins.
    from_settings = {glob: size for glob, size in settings.keys.blocks.items() if glob not in given.blocks}
    listener = replace(
        listener, problem=lambda problem: request.listener.problem(with_shown_path(problem, show))
    )
    units = with_all_headers(units, runner, listener.problem, remarks)
    ranges = {name: input_range(name, text) for name, text in settings.keys.inputs.items()}
    host = structs.replace(given.host, inputs=ranges | given.host.inputs)
    sizes = replace(given, blocks={**from_settings, **given.blocks}, host=host)
    judged, unfinished = gather(units, inputs, sizes, request.depth, runner, listener, remarks)
    remarks.problems += (
        Problem(file, "the run was interrupted before it was checked") for file in unfinished
    )
    if not unfinished:
        runner.map_files(add_lines, needing_lines(objections_in(judged, settings)))
    sound = [compilation.unit for compilation in judged if compilation.compiles_somewhere]
    judged = {
        compilation: own
        for compilation, own in judged.items()
        if is_reportable(compilation, sound, show, remarks)
    }
    names = {name for compilation in judged for name in compilation.kernels}
    # What a pattern or an input is meant for may be among the files that --changed leaves out.
    has_all = bool(judged) and not (request.depth.changes or unfinished)
    for pattern in (*given.blocks, *from_settings):
        if not has_all or any(matches(pattern, name) for name in names):
            continue
        if pattern in given.blocks:
            remarks.problems.append(Problem(None, f"--block: no kernel matches {pattern!r}"))
        else:
            remarks.notices.append(f"{settings.file}: no kernel of this run matches the block {pattern!r}")
    if has_all and not request.depth.kernels_only:
        match_options(given.host, ranges, list(judged), settings.file, remarks)
    if request.depth.kernels_only:
        remarks.notices.append(
            "no launch was read, since --kernels-only asks for the kernels' ceilings alone"
        )
    if sketched := len({compilation.unit.file for compilation in judged if compilation.is_sketched}):
        remarks.notices.append(
            f"files that --quick compiled without the optimiser: {sketched}. A kernel there may still trap "
            "or do nothing, or fail to compile, in the real build"
        )
    targets = list(dict.fromkeys(target for compilation in judged for target in compilation.unit.targets))
    order = [target.name for target in (targets if inputs.targets else sorted(targets, key=age_order))]
    report = make_report(judged, order, settings, show, remarks, full=request.depth.full)
    report = with_true_causes(report, inputs, show)
    if request.compare and not unfinished:
        rows = compared(list(judged), request.compare, runner)
        report = structs.replace(report, compared_with=request.compare, differences=fold(rows, order, show))
    if unfinished:
        raise Interrupted(report)
    return Checked(report, objections_in(judged, settings), list(judged))
