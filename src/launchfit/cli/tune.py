"""`launchfit tune`: time the legal bounds inside the user's own program, and keep the fastest."""

import argparse
import sys
from pathlib import Path

from launchfit.cli import options
from launchfit.cli.check import add_inputs, progress_bar, request_from
from launchfit.cli.fix import emit_patch
from launchfit.cli.inspect import protect_inputs
from launchfit.errors import LaunchfitError
from launchfit.remedy.tuning.program import Commands, command_words
from launchfit.remedy.tuning.tune import Tuning, run_tune
from launchfit.report.as_json import render_json
from launchfit.report.tune_text import render_tune
from launchfit.results.report import Report

_FEWEST_REPEATS = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.usage = "%(prog)s [options] FILE... --build COMMAND [--write] -- COMMAND..."
    parser.add_argument(
        "--build", required=True, metavar="COMMAND", help="rebuilds the program; no shell reads it"
    )
    parser.add_argument(
        "--verify", metavar="COMMAND", help="must succeed after each build, or the candidate is dropped"
    )
    parser.add_argument(
        "--kernel",
        action="append",
        default=[],
        metavar="PATTERN",
        help="tune the kernels that match this glob (default: the files' kernels that run)",
    )
    parser.add_argument(
        "--repeats",
        type=options.positive,
        default=Tuning.repeats,
        metavar="N",
        help="runs of each finalist (default: %(default)s)",
    )
    parser.add_argument("--write", action="store_true", help="edit the files, and print no patch")
    options.add_output(parser, "text", "json")


def run(args: argparse.Namespace) -> int:
    if not (args.files and args.rest):
        raise LaunchfitError(
            "name a file and a command, as in: launchfit tune kernels.cu --build make -- ./app"
        )
    if args.repeats < _FEWEST_REPEATS:
        raise LaunchfitError(f"--repeats must be at least {_FEWEST_REPEATS}, for a confidence interval")
    verify = command_words("--verify", args.verify) if args.verify is not None else ()
    commands = Commands(command_words("--build", args.build), args.rest, verify)
    tuning = Tuning(
        files=args.files, commands=commands, patterns=args.kernel, repeats=args.repeats, write=args.write
    )
    args.rest = []
    protect_inputs(args.files, args.output)
    if args.output and not Path(args.output).parent.is_dir():
        raise LaunchfitError(f"cannot write {args.output}: its folder does not exist")
    with progress_bar() as progress:
        report, contents = run_tune(tuning, request_from(args, progress))
    if args.format == "json":
        options.emit(render_json(report), args.output)
    elif args.write:
        options.emit(render_tune(report, written=True), args.output)
    else:
        sys.stderr.write(render_tune(report, written=False))
        emit_patch(contents, args.output)
    return options.conclude(Report(problems=report.problems, notices=report.notices), "never")
