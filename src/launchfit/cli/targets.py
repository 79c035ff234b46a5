"""`launchfit targets`. It works on plain rows, and imports only what the format needs, to start fast."""

import argparse
import json

from launchfit.cli.options import add_output, add_targets, emit
from launchfit.errors import LaunchfitError
from launchfit.targets.rows import TARGETS_FORMAT, VENDORS, read_data
from launchfit.targets.selection import select_rows


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a target, as for -t (default: every known target)"
    )
    add_targets(parser)
    add_output(parser, "text", "json", "iree")
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of target files")
    parser.add_argument(
        "--probe",
        action="store_true",
        help="read this machine's NVIDIA GPUs; write a target file for a new one",
    )


def run(args: argparse.Namespace) -> int:
    if args.probe:
        from launchfit.cli.probe import probe

        if args.names or args.targets or args.schema:
            raise LaunchfitError("--probe reads the GPUs at hand, so it takes no names and no --schema")
        probe(args.format, args.output)
        return 0
    emit(
        read_data("schema.json") if args.schema else _render(args.names + args.targets, args.format),
        args.output,
    )
    return 0


def _render(names: list[str], output_format: str) -> str:
    chosen = select_rows(names or VENDORS)
    rows = [row for row, _ in chosen]
    if output_format == "json":
        return json.dumps({"format": TARGETS_FORMAT, "targets": rows}, indent=2) + "\n"
    if output_format == "iree":
        from launchfit.report.iree import render_iree

        return "".join(render_iree(row) + "\n" for row in rows)
    from launchfit.report.targets_text import render_details, render_overview

    if all(named for _, named in chosen):
        return "\n".join(render_details(row) for row in rows)
    return render_overview(rows)
