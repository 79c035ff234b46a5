"""The options, the output and the exit status that several commands share."""

import argparse
import sys
from collections.abc import Iterable

from launchfit.errors import LaunchfitError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from launchfit.facts.provenance import Problem
    from launchfit.results.report import Report


def add_targets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-t",
        "--target",
        dest="targets",
        action="append",
        default=[],
        metavar="NAME",
        help="an architecture, product, family, vendor or target file; repeat it or use commas",
    )


def add_compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--compare", metavar="NAME", help="judge this GPU too, and list how the others differ from it"
    )


def add_output(parser: argparse.ArgumentParser, *formats: str) -> None:
    parser.add_argument("--format", choices=formats, default=formats[0], type=str.lower)
    parser.add_argument("-o", "--output", metavar="FILE", help="write the result here, not to stdout")


def add_report_output(parser: argparse.ArgumentParser, *own_formats: str) -> None:
    """Adds the options that `cli.deliver.Delivery` acts on."""
    formats = ("text", "json", "sarif", "markdown", "html", *own_formats)

    def format_and_file(text: str) -> tuple[str, str]:
        name, _, file = text.partition("=")
        if name.lower() not in formats or not file:
            raise argparse.ArgumentTypeError(f"expected {'|'.join(formats)}=FILE, not {text!r}")
        return name.lower(), file

    add_output(parser, *formats)
    parser.add_argument(
        "--also",
        action="append",
        default=[],
        type=format_and_file,
        metavar="FORMAT=FILE",
        help="write the report in another format too",
    )
    parser.add_argument("--baseline", metavar="FILE", help="leave out the findings accepted in this file")
    parser.add_argument("--update-baseline", action="store_true", help="accept all of this run's findings")
    add_fail_on(parser)


def add_fail_on(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on",
        choices=("error", "warning", "unknown", "never"),
        default="error",
        type=str.lower,
        help="the lowest level that gives exit status 1 (default: error)",
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--jobs", type=positive, metavar="N", help="jobs at once (default: all cores)")


def add_blocks(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--block",
        dest="blocks",
        action="append",
        default=[],
        type=_kernel_block,
        metavar="KERNEL=N",
        help="the block size of kernels that get it at run time; KERNEL is a glob",
    )


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def _kernel_block(text: str) -> tuple[str, int]:
    pattern, _, threads = text.rpartition("=")
    if not pattern.strip():
        raise argparse.ArgumentTypeError(f"expected KERNEL=THREADS, such as blur=512, not {text!r}")
    return pattern.strip(), positive(threads)


def emit(text: str, output: str | None) -> None:
    """Writes a command's result to stdout or to the `-o` file."""
    if output is None:
        sys.stdout.write(text)
        return
    try:
        with open(output, "w", encoding="utf-8") as file:  # noqa: PTH123 (pathlib is slow to import)
            file.write(text)
    except OSError as error:
        raise LaunchfitError(f"cannot write {output}: {error.strerror}") from error


def print_messages(notices: Iterable[str], problems: Iterable["Problem"]) -> None:
    from launchfit.report.escape import printable

    for message in (*notices, *(f"error: {problem}" for problem in problems)):
        print(f"launchfit: {printable(message, lines=True)}", file=sys.stderr, flush=True)


def conclude(report: "Report", fail_on: str) -> int:
    """Prints a report's notices and problems to stderr, and returns the exit status."""
    print_messages(report.notices, report.problems)
    return exit_status(report, fail_on)


def exit_status(report: "Report", fail_on: str) -> int:
    if report.problems:
        return 2
    failing = {"error": {"error"}, "never": set()}.get(fail_on, {"error", "warning"})
    found = any(finding.severity in failing for finding in report.findings)
    return int(found or (fail_on == "unknown" and report.summary.unknown > 0))
