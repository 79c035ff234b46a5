"""`launchfit fix`: write the tightest bounds and other mends, and prove them by compiling."""

import argparse
import sys
from pathlib import Path

from launchfit.cli import options
from launchfit.cli.check import add_inputs, progress_bar, request_from
from launchfit.cli.deliver import render
from launchfit.cli.inspect import protect_inputs
from launchfit.errors import LaunchfitError
from launchfit.remedy.fix import run_fix
from launchfit.remedy.patch import Contents, unified_diff, where_to_apply
from launchfit.report.escape import printable
from launchfit.report.fix_text import render_fix


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--write", action="store_true", help="edit the files, and print no patch")
    parser.add_argument("--full", action="store_true", help="list every kernel in the report")
    options.add_output(parser, "text", "json", "sarif")
    options.add_fail_on(parser)
    parser.set_defaults(fail_on=None)


def run(args: argparse.Namespace) -> int:
    with progress_bar() as progress:
        request = request_from(args, progress, full=args.full)
        protect_inputs([*args.launches, *(source.path for source in request.inputs.sources)], args.output)
        fixed = run_fix(request)
    report = fixed.report
    protect_inputs([document.path for document in fixed.contents], args.output)
    # The summary quotes the source, so it is rendered before the files change.
    if args.format == "text":
        summary = render_fix(report, written=args.write) if report.targets else ""
    else:
        summary = render(report, args.format)
    if args.write:
        fixed.write()
    if args.write or args.format != "text":
        options.emit(summary, args.output)
    else:
        sys.stderr.write(summary)
        emit_patch(fixed.contents, args.output)
    return options.conclude(fixed.left, args.fail_on)


def emit_patch(contents: Contents, output: str | None) -> None:
    """Writes the patch as bytes, so that its line ends and encoding match the source's."""
    patch = unified_diff(contents)
    for notice in where_to_apply(contents):
        print(f"launchfit: {printable(notice)}", file=sys.stderr)
    if output:
        try:
            Path(output).write_bytes(patch)
        except OSError as error:
            raise LaunchfitError(f"cannot write {output}: {error.strerror}") from error
    elif sys.stdout.isatty():
        sys.stdout.write(printable(patch.decode(errors="replace").replace("\r\n", "\n"), lines=True))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(patch)
