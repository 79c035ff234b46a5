"""`launchfit check`: find the launches that will fail, from source."""

import argparse
import gc
import os
import re
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from launchfit import rules
from launchfit.cli import options
from launchfit.cli.deliver import Delivery
from launchfit.commands.check.plan import Inputs
from launchfit.commands.check.request import CheckRequest, Depth, GivenSizes, Listener, Progress
from launchfit.commands.check.run import Interrupted, build_of, report_of
from launchfit.commands.check.sources import Source, Sources, anchored, gather_sources
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.environment import VARIABLES
from launchfit.evidence.compilers.flags import options_files
from launchfit.evidence.source.host.job import HostOptions
from launchfit.evidence.source.host.plain import HostFile
from launchfit.facts.site import ASSUMPTIONS
from launchfit.jobs.process import DEFAULT_TIME_LIMIT
from launchfit.jobs.runner import Resources
from launchfit.place import Place, normal_path
from launchfit.project.changes import changes_since
from launchfit.project.settings import Settings, find_settings, input_range
from launchfit.report.check_text import render_check
from launchfit.report.escape import printable
from launchfit.targets.known import with_reference
from launchfit.targets.selection import split_names

_LOG_SECONDS = 60


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--full", action="store_true", help="list every kernel, limit and unknown launch")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="skip the optimiser where no register count matters; may miss a fault",
    )
    parser.add_argument(
        "--kernels-only",
        action="store_true",
        help="do not analyse launches; give each kernel's largest block",
    )
    parser.add_argument(
        "--changed",
        nargs="?",
        const="HEAD",
        metavar="REF",
        help="check only the files that the changes since this git revision can affect (default: HEAD)",
    )
    parser.add_argument("--why", type=_line, metavar="FILE:LINE", help="show how that launch was judged")
    options.add_compare(parser)
    options.add_report_output(parser)
    parser.set_defaults(fail_on=None)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """Adds the options that say what to compile, how, and for which GPUs."""
    parser.usage = "%(prog)s [options] [FILE...] [-p BUILD_DIR | --package DIR] [-- COMPILER_FLAG...]"
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="CUDA or HIP source; with -p or --package, a part of the build",
    )
    parser.add_argument(
        "-p",
        "--project",
        metavar="BUILD_DIR",
        help="take the files and their flags from this compile_commands.json or build.ninja, or its folder",
    )
    parser.add_argument(
        "--package",
        metavar="DIR",
        help="take the files and their flags from this Python package's setup.py or pyproject.toml",
    )
    parser.add_argument(
        "--python", metavar="PATH", help="the Python that has what the package's build needs, such as PyTorch"
    )
    options.add_targets(parser)
    options.add_blocks(parser)
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_input,
        metavar="NAME=LOW..HIGH",
        help="the values of an input that the project supports",
    )
    parser.add_argument(
        "--no-assume",
        action="append",
        default=[],
        choices=list(ASSUMPTIONS),
        metavar="NAME",
        help=f"prove nothing from this assumption: {', '.join(ASSUMPTIONS)}",
    )
    parser.add_argument(
        "--launches",
        action="append",
        default=[],
        metavar="RUN",
        help="take run-time sizes from a recording or trace",
    )
    parser.add_argument(
        "--compiler", metavar="PATH", help="the nvcc, clang++ or hipcc that the files are built with"
    )
    for language in ("cuda", "hip"):
        parser.add_argument(
            f"--{language}-flags",
            action="extend",
            default=[],
            type=_words,
            metavar="FLAGS",
            help=f"flags for the {language.upper()} compiler alone, as --{language}-flags='-DA -DB'",
        )
    options.add_jobs(parser)
    parser.add_argument(
        "--time-limit",
        type=options.positive,
        metavar="SECONDS",
        help=f"the time allowed for each step of a compile (default: {DEFAULT_TIME_LIMIT})",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="compile on this Dask cluster")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="the settings file (default: the nearest launchfit.toml or pyproject.toml)",
    )
    parser.add_argument("--no-config", action="store_true", help="read no settings")
    parser.set_defaults(rest=[])


def run(args: argparse.Namespace) -> int:
    # Outlining source makes many tuples and no cycles, and each full collection walks every live object.
    gc.set_threshold(100_000)
    with progress_bar() as progress:
        request = request_from(args, progress, full=args.full)
        delivery = Delivery(
            args,
            [
                args.project or "",
                *args.launches,
                *(source.path for source in request.inputs.sources),
                *(host_file.file for host_file in request.inputs.host_files),
            ],
        )
        listed = args.full or args.kernels_only
        # The HTML page plots every kernel, so it needs the figures of all of them.
        depth = Depth(
            full=listed or "html" in delivery.formats,
            quick=args.quick,
            kernels_only=args.kernels_only,
            changes=None if args.changed is None else changes_since(args.changed),
        )
        try:
            report, stop = (
                report_of(replace(request, depth=depth, listener=Listener(progress, delivery.tell))),
                None,
            )
        except Interrupted as interrupted:
            report, stop = interrupted.report, interrupted
    status = delivery.finish(report, text=lambda result: render_check(result, full=listed))
    if stop:
        raise stop
    return status


def request_from(args: argparse.Namespace, progress: Progress, *, full: bool = False) -> CheckRequest:
    """Returns the request that the options and the settings describe.

    It also fills in `args.fail_on` and `args.baseline` from the settings, where they were not given.
    """
    settings = Settings() if args.no_config else find_settings(rules.all_rules(), args.config)
    keys = settings.keys
    args.fail_on = vars(args).get("fail_on") or keys.fail_on or "error"
    args.baseline = vars(args).get("baseline") or settings.path(keys.baseline)
    names, targets = args.files or settings.files(), args.targets or settings.targets()
    targets, owned = with_reference(targets, vars(args).get("compare"))
    project, package = args.project, args.package
    if project is None and package is None:
        project, package = settings.path(keys.build), settings.path(keys.package)
    build = build_of(project, package, args.python, targets, progress)
    if not (names or build):
        raise LaunchfitError(
            "name a source file, as in `launchfit check kernels.cu`, a build with -p, or a --package"
        )

    def flags(written: Sequence[str], typed: Sequence[str]) -> tuple[str, ...]:
        return (*anchored(written, settings.folder), *(anchored(typed, Path.cwd()) if build else typed))

    listed = gather_sources(names, build, flags(keys.flags, args.rest))
    sources = [source for source in listed.found if not settings.excludes(source.path)]
    problems = [problem for problem in listed.problems if not settings.excludes(problem.file)]
    excluded = len(listed.found) + len(listed.problems) - len(sources) - len(problems)
    host_files = [host_file for host_file in listed.host if not settings.excludes(host_file.file)]
    left_out = [*(source.path for source in listed.found), *(host_file.file for host_file in listed.host)]
    inputs = Inputs(
        sources=[replace(source, compiler=source.compiler or args.compiler) for source in sources],
        host_files=host_files,
        is_whole=listed.is_whole and not excluded and host_files == listed.host,
        left_out=[*listed.left_out, *filter(settings.excludes, left_out)],
        problems=problems,
        notices=[*listed.notices, *([f"files excluded by {settings.file}: {excluded}"] if excluded else [])],
        compiler=args.compiler,
        targets=targets,
        cuda_flags=flags(keys.cuda_flags, args.cuda_flags),
        hip_flags=flags(keys.hip_flags, args.hip_flags),
        described_by=sorted(_described_by(args, settings, listed, targets)),
    )
    resources = Resources(
        jobs=args.jobs,
        time_limit=args.time_limit or keys.time_limit or DEFAULT_TIME_LIMIT,
        scheduler=args.scheduler,
        warn=lambda message: print(f"launchfit: {printable(message)}", file=sys.stderr),
    )
    withdrawn = tuple(sorted(set(args.no_assume)))
    host = HostOptions(withdrawn=withdrawn, inputs=dict(args.input), why=vars(args).get("why"))
    given = GivenSizes(dict(args.blocks), args.launches, host)
    return CheckRequest(inputs, given, Depth(full), resources, Listener(progress), owned, settings)


def _described_by(
    args: argparse.Namespace, settings: Settings, listed: Sources, targets: Sequence[str]
) -> set[str]:
    keys, here = settings.keys, str(Path.cwd())
    typed = [*args.rest, *args.cuda_flags, *args.hip_flags, *(os.environ.get(name, "") for name in VARIABLES)]
    files = {settings.file, args.baseline, args.compiler, *args.launches, *listed.described_by}
    files |= options_files(typed, here) | set(filter(os.path.isfile, split_names(targets)))
    files |= options_files([*keys.flags, *keys.cuda_flags, *keys.hip_flags], str(settings.folder))
    sources: list[Source | HostFile] = [*listed.found, *listed.host]
    for source in sources:
        files |= {source.compiler, *options_files(source.flags, source.folder)}
    return set(filter(None, files))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        with _progress_log() as log:
            yield log
        return
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    layout = (
        progress.SpinnerColumn(),
        "{task.description}",
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*layout, console=Console(stderr=True), transient=True) as bar:
        # A task that was given a total cannot lose it.
        counted, endless = bar.add_task("", visible=False), bar.add_task("starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            text = escape(_progress_text(stage, done, total))
            bar.update(counted, description=text, completed=done, total=total, visible=bool(total))
            bar.update(endless, description=text, visible=not total)

        yield show


def _progress_text(stage: str, done: int, total: int) -> str:
    return printable(f"{stage} ({done} of {total} files done)" if total else stage)


@contextmanager
def _progress_log() -> Iterator[Progress]:
    """Yields a progress callback whose state is printed every minute, since CI may end a silent job."""
    text, has_ended = "starting", threading.Event()

    def note(stage: str, done: int, total: int) -> None:
        nonlocal text
        text = _progress_text(stage, done, total)

    def log() -> None:
        while not has_ended.wait(_LOG_SECONDS):
            print(f"launchfit: {text}", file=sys.stderr)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield note
    finally:
        has_ended.set()


def _input(text: str) -> tuple[str, tuple[int, int]]:
    name, _, ends = text.rpartition("=")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"expected NAME=LOW..HIGH, not {text!r}")
    try:
        return name.strip(), input_range(name, ends)
    except LaunchfitError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _line(text: str) -> Place:
    if not (found := re.fullmatch(r"(.+?):([0-9]{1,9})(:[0-9]+)?", text)):
        raise argparse.ArgumentTypeError(f"expected FILE:LINE, not {text!r}")
    return Place(normal_path(Path.cwd(), found[1]), int(found[2]))


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{error} in {text!r}") from error
