"""Reads every file's launches, then compiles each file as far as the rules need."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeVar

from launchfit.commands.check.affected import affected
from launchfit.commands.check.plan import Inputs
from launchfit.commands.check.problems import NOT_ASKED, does_not_compile
from launchfit.commands.check.request import Depth, GivenSizes, Listener
from launchfit.debug import describe_crash
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.sizes_seen import Recordings
from launchfit.evidence.source.compile.link import Linker
from launchfit.evidence.source.compile.target_code import Exact, compile_for
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host.ir import host_ir
from launchfit.evidence.source.host.launches import Launches
from launchfit.evidence.source.host.plain import HostFile, plain_ir
from launchfit.evidence.source.host.program import HostPrograms
from launchfit.evidence.source.kernel_facts import Compilation, Needs, compile_file
from launchfit.facts.provenance import Problem, Remarks
from launchfit.facts.site import HostCode
from launchfit.jobs.process import Stopped
from launchfit.jobs.runner import Runner
from launchfit.rules import all_rules
from launchfit.rules.engine import Judgement, judge_kernel

R = TypeVar("R")
File = TypeVar("File", bound=Unit | HostFile)
Judged = dict[Compilation, list[Judgement]]

Outcome = tuple[Compilation, list[Judgement]] | Problem

_MOST_NAMED = 2


class Gathered(NamedTuple):
    judged: Judged
    unfinished: list[str]
    """The files that the user's interrupt left unchecked."""


def gather(
    units: Sequence[Unit],
    inputs: Inputs,
    given: GivenSizes,
    depth: Depth,
    runner: Runner,
    listener: Listener,
    remarks: Remarks,
) -> Gathered:
    results: dict[Unit, Outcome] = {}
    wanted = [unit for unit in units if unit.variant.judged]
    try:
        wanted, judge = _with_launches_read(units, inputs, given, depth, runner, listener, remarks)
        compiling = _counted("compiling", judge, len(wanted), listener)
        runner.map_files(lambda unit: results.setdefault(unit, compiling(unit)), wanted)
    except KeyboardInterrupt:
        runner.stop()
    finished = [results[unit] for unit in wanted if unit in results]
    remarks.problems += (outcome for outcome in finished if isinstance(outcome, Problem))
    judged = dict(outcome for outcome in finished if not isinstance(outcome, Problem))
    return Gathered(judged, [unit.file for unit in wanted if unit not in results])


def _with_launches_read(
    units: Sequence[Unit],
    inputs: Inputs,
    given: GivenSizes,
    depth: Depth,
    runner: Runner,
    listener: Listener,
    remarks: Remarks,
) -> tuple[list[Unit], Callable[[Unit], Outcome]]:
    """Returns the files to judge, and a function that judges one.

    All launches are read first, since any file may launch another's kernels.
    """
    recordings = Recordings(given.recordings)
    hosts = dict.fromkeys(units, HostCode(unread=NOT_ASKED))
    programs = _linked(units, inputs, given, runner, listener, remarks, is_read=not depth.kernels_only)
    if not depth.kernels_only:

        def read(unit: Unit) -> HostCode:
            return programs[_program_of(unit)].read(unit)

        reading = _counted("reading the launches of", read, len(units), listener)
        hosts = {
            unit: HostCode(unread=host.message) if isinstance(host, Problem) else host
            for unit, host in zip(units, runner.map_jobs(reading, units), strict=True)
        }
    names = [kernel.name for host in hosts.values() for kernel in host.kernels]
    if any(host.unread for host in hosts.values()):
        names += recordings.names()
    recorded = recordings.launches_of(names, remarks)

    @cache
    def launches_in(peers: tuple[Unit, ...]) -> Launches:
        return Launches(
            programs[_program_of(peers[0])], {unit: hosts[unit] for unit in peers}, given.blocks, recorded
        )

    launches = {unit: launches_in(programs[_program_of(unit)].linked_with(unit)) for unit in units}
    rules, linker = all_rules().values(), Linker(units)
    needs = Needs(
        exact=Exact.BOUNDS if depth.quick and not depth.full else Exact.ALL,
        real_code=[rule.needs_real_code for rule in rules if rule.needs_real_code],
        trials=[rule.trial for rule in rules if rule.trial],
    )

    def judge(unit: Unit) -> Outcome:
        compilation = compile_file(unit, hosts[unit], launches[unit], linker, needs)
        if not compilation.compiles_somewhere and not unit.optional:
            listener.problem(does_not_compile(unit, next(iter(compilation.failures.values()))))
        # A rule may ask for more compiles, so this too is part of the file's task.
        return compilation, [judge_kernel(kernel) for kernel in compilation.kernels.values()]

    wanted = [unit for unit in units if unit.variant.judged]
    if depth.changes:
        runner.map_jobs(_read_every_text, units)
        plain = [host.file for host in inputs.host_files]
        kept = set(affected(hosts, plain, inputs.described_by, depth.changes, remarks))
        wanted = [unit for unit in wanted if unit in kept]
    return wanted, judge


def _read_every_text(unit: Unit) -> None:
    """Preprocesses a unit for every target, since a header may be included for one alone.

    Errors are ignored, because the compile meets them again.
    """
    with suppress(LaunchfitError):
        for target in unit.targets:
            unit.text(target)


def _linked(
    units: Sequence[Unit],
    inputs: Inputs,
    given: GivenSizes,
    runner: Runner,
    listener: Listener,
    remarks: Remarks,
    *,
    is_read: bool,
) -> dict["_Program", HostPrograms]:
    """Parses each file's host code and groups the files into programs.

    A unit's own problem is met again, and reported, when its launches are read.
    """
    keys: dict[Unit, str | None] = dict.fromkeys(units)
    plain: dict[HostFile, str] = {}
    planned = {unit.file for unit in units}
    failed = [(source.module, source.path) for source in inputs.sources if source.path not in planned]
    if units and is_read:
        folders = [
            f"{root}include" for root in units[0].toolchain.system if Path(root, "include/cuda.h").is_file()
        ]

        def parse(file: Unit | HostFile) -> str:
            try:
                return (
                    plain_ir(file, folders, units[0].tools)
                    if isinstance(file, HostFile)
                    else host_ir(file, {}).key
                )
            except LaunchfitError as error:
                if problem := _early_problem(file, error):
                    listener.problem(problem)
                raise

        files: list[Unit | HostFile] = [*units, *inputs.host_files]
        parsed = runner.map_jobs(_counted("parsing", parse, len(files), listener), files)
        for file, key in zip(files, parsed, strict=True):
            if isinstance(key, Problem):
                failed.append((file.module, file.file))
                if isinstance(file, HostFile):
                    remarks.problems.append(_unread(file, key.message))
            elif isinstance(file, HostFile):
                plain[file] = key
            else:
                keys[file] = key
    return {
        kind: HostPrograms(
            {unit: keys[unit] for unit in units if _program_of(unit) == kind},
            {file.file: key for file, key in plain.items() if file.module == kind.module},
            given.host,
            is_whole=inputs.is_whole,
            failed=[file for module, file in failed if module == kind.module],
        )
        for kind in set(map(_program_of, units))
    }


def _unread(file: HostFile, message: str) -> Problem:
    return Problem(file.file, f"its functions were not read: {message}")


def _early_problem(file: Unit | HostFile, error: LaunchfitError) -> Problem | None:
    """Returns the problem to report at once for host code that cannot be parsed.

    The cause is mostly a compile error, which would otherwise be met much later.
    """
    if isinstance(file, HostFile):
        return _unread(file, str(error))
    failure = None if file.optional else compile_for(file, file.targets[0]).failure
    return does_not_compile(file, failure) if failure else None


class _Program(NamedTuple):
    """The key of a program: the files of one extension and one vendor that are built in one way."""

    module: str
    vendor: str
    is_rebuild: bool


def _program_of(unit: Unit) -> _Program:
    return _Program(unit.module, unit.vendor, unit.variant.is_rebuild)


def _counted(
    stage: str, work: Callable[[File], R], total: int, listener: Listener
) -> Callable[[File], R | Problem]:
    """Wraps `work` to report progress and to turn an exception into a problem.

    Not even a bug of launchfit's in one file may cost the hours spent on the others.
    """
    running: list[str] = []
    done, lock = 0, Lock()

    def guarded(unit: File) -> R | Problem:
        nonlocal done
        name = Path(unit.file).name
        with lock:
            running.append(name)
            listener.progress(f"{stage} {_some(running)}", done, total)
        try:
            return work(unit)
        except Stopped:
            raise
        except Exception as error:
            return Problem(unit.file, _cause(error))
        finally:
            with lock:
                running.remove(name)
                done += 1
                listener.progress(f"{stage} {_some(running)}".rstrip(), done, total)

    return guarded


def _some(names: Sequence[str]) -> str:
    """Lists the first few names, which are those of the files that have run longest."""
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")


def _cause(error: Exception) -> str:
    if isinstance(error, LaunchfitError):
        return str(error)
    if isinstance(error, MemoryError):
        return "launchfit ran out of memory on it"
    return f"launchfit failed on it, which is a bug: {describe_crash(error)}"
