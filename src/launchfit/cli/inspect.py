"""`launchfit inspect`: judge shipped binaries."""

# pathlib is slow to import.
# ruff: noqa: PTH110, PTH113, PTH121

import argparse
import gc
import os
import sys
from collections.abc import Sequence

from launchfit.cli import options
from launchfit.errors import LaunchfitError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from launchfit.results.inspection import BinaryKernel, Inspection

_WIDTH_OF_A_FILE = 130
# Each order puts the worst first: a field, and the sign that does that.
_ORDERS = {
    "threads": ("max_threads", 1),
    "registers": ("registers", -1),
    "smem": ("static_smem", -1),
    "stack": ("stack", -1),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="an environment, package, folder, library or code object"
    )
    options.add_targets(parser)
    options.add_compare(parser)
    parser.add_argument(
        "--kernel",
        dest="kernels",
        action="append",
        default=[],
        metavar="PATTERN",
        help="list only these kernels",
    )
    options.add_blocks(parser)
    parser.add_argument(
        "--sort", choices=("name", *_ORDERS), type=str.lower, help="list the kernels, worst first"
    )
    parser.add_argument("--coverage", action="store_true", help="only say which GPUs have code; much faster")
    parser.add_argument("--driver", metavar="VERSION", help="judge for this NVIDIA driver, as 570.86 or 12.8")
    parser.add_argument(
        "--jit", action="store_true", help="work out with ptxas the figures that PTX would get"
    )
    options.add_report_output(parser, "csv")
    options.add_jobs(parser)


def run(args: argparse.Namespace) -> int:
    from msgspec.structs import replace

    from launchfit.cli.deliver import Delivery
    from launchfit.commands.inspect.request import SHORT_LIST, InspectRequest
    from launchfit.commands.inspect.run import examine

    delivery = Delivery(args, args.files)
    raise_gc_threshold()
    listing = bool(args.kernels or args.sort or delivery.formats - {"text"})
    request = InspectRequest(
        paths=args.files,
        targets=args.targets,
        compare=args.compare,
        kernels=args.kernels,
        blocks=dict(args.blocks),
        coverage_only=args.coverage,
        driver=args.driver,
        jit=args.jit,
        jobs=args.jobs,
        this_machine=not (args.targets or args.driver),
        warnings_count=args.fail_on in ("warning", "unknown") or bool(args.baseline),
        listing=listing,
    )
    report, risks = examine(request)
    if args.sort or "text" in delivery.formats:
        report = replace(report, kernels=_sorted(report.kernels, args.sort or "name"))

    def text(report: "Inspection") -> str:
        from launchfit.report.inspect_text import render_inspection

        # Another format may have needed every kernel.
        if len(report.kernels) > SHORT_LIST and not (args.kernels or args.sort):
            report = replace(report, kernels=())
        return render_inspection(report, risks, text_width(args.output), every_library=args.coverage)

    def csv(report: "Inspection") -> str:
        from launchfit.report.as_csv import coverage_csv, kernels_csv

        return coverage_csv(report) if args.coverage else kernels_csv(report.kernels)

    return delivery.finish(report, text=text, csv=csv)


def _sorted(kernels: Sequence["BinaryKernel"], order: str) -> tuple["BinaryKernel", ...]:
    if order == "name":
        return tuple(sorted(kernels, key=lambda kernel: kernel.name))
    field, sign = _ORDERS[order]
    return tuple(
        sorted(
            kernels, key=lambda kernel: (getattr(kernel, field) is None, sign * (getattr(kernel, field) or 0))
        )
    )


def protect_inputs(inputs: Sequence[str], output: str | None) -> None:
    if (
        output
        and os.path.isfile(output)
        and any(os.path.exists(path) and os.path.samefile(path, output) for path in inputs)
    ):
        raise LaunchfitError(f"-o {output} would overwrite an input")


def raise_gc_threshold() -> None:
    """Makes the garbage collector run less often.

    Reading kernels makes millions of tuples and no cycles, and looking for cycles takes a twentieth of a run.
    """
    gc.set_threshold(100_000)


def text_width(output: str | None) -> int:
    on_screen = output is None and sys.stdout.isatty()
    return (os.get_terminal_size().columns if on_screen else 0) or _WIDTH_OF_A_FILE
