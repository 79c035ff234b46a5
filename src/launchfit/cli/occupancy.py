"""`launchfit occupancy`: judge one launch from its figures."""

import argparse
import re
import sys

from msgspec.structs import asdict

from launchfit.cli.options import add_fail_on, add_output, add_targets, emit, positive
from launchfit.model.amd import total_vgprs
from launchfit.model.kernel import Dim3, Kernel
from launchfit.model.launch import Launch
from launchfit.model.occupancy import Occupancy, occupancy
from launchfit.model.vendors import vendor_of
from launchfit.report.as_json import render_json
from launchfit.report.occupancy_text import ASCII_BARS, BARS, render_occupancy
from launchfit.results.report import REPORT_FORMAT
from launchfit.targets import Target, current_targets, select


def configure(parser: argparse.ArgumentParser) -> None:
    kernel = parser.add_argument_group("the kernel, as compiled")
    kernel.add_argument(
        "--registers", required=True, type=_count, metavar="N", help="registers per thread; VGPRs on AMD"
    )
    kernel.add_argument("--static-smem", type=_size, default=0, metavar="BYTES", help="static shared memory")
    kernel.add_argument("--bound", type=positive, metavar="N", help="the first argument of __launch_bounds__")
    kernel.add_argument(
        "--barriers", type=_count, default=1, metavar="N", help="barriers used, on NVIDIA (default: 1)"
    )
    kernel.add_argument(
        "--agprs",
        type=_count,
        default=0,
        metavar="N",
        help="AMD's accumulation registers, if not counted in --registers",
    )
    kernel.add_argument("--sgprs", type=_count, default=0, metavar="N", help="AMD's scalar registers")
    kernel.add_argument(
        "--scratch", type=_size, default=0, metavar="BYTES", help="private memory per thread, on AMD"
    )
    kernel.add_argument(
        "--wave-size", type=int, choices=(32, 64), help="lanes in a wave, on AMD (default: the target's)"
    )
    launch = parser.add_argument_group("the launch")
    launch.add_argument("--block", required=True, type=_dims, metavar="X[,Y[,Z]]", help="threads in a block")
    launch.add_argument(
        "--grid", type=_dims, metavar="X[,Y[,Z]]", help="blocks (default: one cluster or block)"
    )
    launch.add_argument("--cluster", type=_dims, metavar="X[,Y[,Z]]", help="blocks in a cluster")
    launch.add_argument("--large-clusters", action="store_true", help="the host allows non-portable clusters")
    launch.add_argument(
        "--smem", type=_size, default=0, metavar="BYTES", help="dynamic shared memory, such as 16384 or 16KiB"
    )
    launch.add_argument(
        "--no-opt-in", action="store_true", help="the host does not opt in to more than 48 KiB"
    )
    add_targets(parser)
    add_output(parser, "text", "json")
    add_fail_on(parser)


def run(args: argparse.Namespace) -> int:
    targets = [selection.target for selection in select(args.targets)] or current_targets("nvidia")
    results = [occupancy(_kernel(args, target), _launch(args, target), target) for target in targets]
    if args.format == "json":
        emit(
            render_json({"format": REPORT_FORMAT, "targets": [_record(result) for result in results]}),
            args.output,
        )
    else:
        is_unicode = args.output or (sys.stdout.encoding or "").lower().startswith("utf")
        emit(render_occupancy(results, BARS if is_unicode else ASCII_BARS), args.output)
    return int(args.fail_on != "never" and any(result.verdict.error for result in results))


def _kernel(args: argparse.Namespace, target: Target) -> Kernel:
    return Kernel(
        registers=total_vgprs(args.registers, args.agprs, target),
        static_smem=args.static_smem,
        barriers=args.barriers,
        launch_bound=args.bound,
        scalar_registers=args.sgprs,
        scratch=args.scratch,
        wave_size=args.wave_size,
    )


def _launch(args: argparse.Namespace, target: Target) -> Launch:
    needs_opt_in = (
        vendor_of(target).has_smem_opt_in and args.static_smem + args.smem > target.default_smem_per_block
    )
    return Launch(
        block=args.block,
        grid=args.grid or args.cluster or (1, 1, 1),
        dynamic_smem=args.smem,
        smem_opt_in=args.smem if args.smem and needs_opt_in and not args.no_opt_in else None,
        cluster=args.cluster,
        large_clusters=args.large_clusters,
    )


def _record(result: Occupancy) -> dict[str, object]:
    return {
        "name": result.target,
        **asdict(result.verdict),
        "smem_opt_in": result.launch.smem_opt_in,
        "occupancy_by_block_size": result.by_block_size,
    }


def _count(text: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,19}\s*", text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def _size(text: str) -> int:
    size = re.fullmatch(r"\s*([0-9]{1,16})\s*(k|kb|kib|b|)\s*", text.lower())
    if not size:
        raise argparse.ArgumentTypeError(f"expected bytes, such as 16384 or 16KiB, not {text!r}")
    return int(size[1]) * (1024 if size[2].startswith("k") else 1)


def _dims(text: str) -> Dim3:
    sizes = [size.strip() for size in re.split("[,x]", text.lower().strip("() "))]
    # "1,024" is a thousands separator, and would be misread as a block of 1 by 24.
    if len(sizes) > 3 or not all(re.fullmatch("0|[1-9][0-9]{0,18}", size) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected up to three sizes, such as 1024 or 32,8, not {text!r}")
    x, y, z = [*map(int, sizes), 1, 1][:3]
    return x, y, z
