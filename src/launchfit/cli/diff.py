"""`launchfit diff`: what got worse between two builds."""

import argparse

from launchfit.cli import options
from launchfit.cli.inspect import protect_inputs, raise_gc_threshold, text_width


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a binary, or a report saved with `inspect --format json`")
    parser.add_argument("new", metavar="NEW", help="the newer build's binary or saved report")
    options.add_targets(parser)
    options.add_output(parser, "text", "json", "markdown", "csv")
    options.add_fail_on(parser)
    options.add_jobs(parser)


def run(args: argparse.Namespace) -> int:
    from launchfit.commands.diff.run import diff
    from launchfit.report.as_csv import changes_csv
    from launchfit.report.as_json import render_json
    from launchfit.report.diff_text import render_diff, render_diff_markdown
    from launchfit.results.report import Report

    protect_inputs([args.old, args.new], args.output)
    raise_gc_threshold()
    result = diff(args.old, args.new, args.targets, args.jobs)
    if args.format == "text":
        text = render_diff(result, text_width(args.output)) if result.targets else ""
    else:
        text = {"json": render_json, "markdown": render_diff_markdown, "csv": changes_csv}[args.format](
            result
        )
    options.emit(text, args.output)
    status = options.conclude(Report(problems=result.problems, notices=result.notices), args.fail_on)
    return status or int(bool(result.regressions) and args.fail_on != "never")
