"""`launchfit dry-run`: run a program as if on other GPUs."""

import argparse

from launchfit.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-t NAME]... [OPTION]... -- COMMAND..."
    options.add_targets(parser)
    options.add_compare(parser)
    parser.add_argument(
        "--allow-writes",
        action="append",
        default=[],
        metavar="PATH",
        help="let the program really change this file or folder; all its other writes are thrown away",
    )
    parser.add_argument(
        "--gpus",
        type=options.positive,
        metavar="N",
        help="how many GPUs the program finds (default: 1, or one a rank)",
    )
    parser.add_argument(
        "--memory-limit",
        metavar="SIZE",
        help="stop a program that takes more of the host's memory (default: 75%% of it)",
    )
    parser.add_argument("--full", action="store_true", help="add a note for each kernel that spills")
    parser.add_argument(
        "--quick", action="store_true", help="stop most Triton compiles before the back end; may miss a fault"
    )
    parser.add_argument("--show-output", action="store_true", help="pass the program's output on to stderr")
    options.add_report_output(parser)
    parser.add_argument(
        "-j", "--jobs", type=options.positive, metavar="N", help="copies of the program at once (default: 1)"
    )
    parser.set_defaults(rest=[])


def run(args: argparse.Namespace) -> int:
    from launchfit.cli.deliver import Delivery
    from launchfit.commands.dry_run.run import dry_run
    from launchfit.report.dry_run_text import render_dry_run

    delivery = Delivery(args, args.rest)
    report = dry_run(
        args.rest,
        targets=args.targets,
        compare=args.compare,
        full=args.full,
        quick=args.quick,
        allow_writes=args.allow_writes,
        gpus=args.gpus,
        memory_limit=args.memory_limit,
        jobs=args.jobs,
        show_output=args.show_output,
        progress=lambda message: options.print_messages([message], ()),
    )
    return delivery.finish(report, text=render_dry_run)
