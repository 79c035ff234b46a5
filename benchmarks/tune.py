"""`tune` beside an exhaustive sweep, no bound and `__launch_bounds__(1024)`. Needs a GPU and make.

The sweep shares none of tune's choices. It writes every bound, min-blocks value and register cap into the
source and builds each, one for every kernel in each build. Then one process runs all those builds and the
patch from `tune`, and that is repeated in other orders. Each figure is the median of those passes.

The sweep writes in every bound that is the block's size or a larger multiple of 128, each with every min-
blocks value, and every eighth register cap. Its builds and `tune`'s patch were then timed together.

Six kernels are in `benchmarks/tune_program/`, and were written for this benchmark. The other six are
unchanged from ggml in `llama-cpp-python==0.3.36`, and were linked in with `--extra`, since they are not part
of this repository. The recurrences and the attention ran with heads of 64 and of 128, on 32 sequences of 64
tokens and 4,096 channels. `pool2d_nchw_kernel` took the 3x3 maximum, at stride 2, of 2,048 planes of 224x224.
The convolution had 8 taps, stride 4, 64 channels and 1,024 inputs; the interpolation doubled 256 planes of
112x112. The search was developed on nine, and the attention, the convolution and the interpolation were not
timed before the published run.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from math import prod
from pathlib import Path
from statistics import median

from launchfit.cpp.names import bare_name
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.run.driver import Driver
from launchfit.evidence.run.timing import time_kernels
from launchfit.model.judge import register_cap
from launchfit.remedy.tuning.statistics import time_of_a_launch
from launchfit.targets import Target, target

PROGRAM = Path(__file__).with_name("tune_program")
AS_IT_IS, TUNED, LOOSEST = "as it is", "tuned", "__launch_bounds__(1024)"

Times = dict[str, dict[str, list[float]]]
"""By kernel and bound."""


def declaration(kernel: str) -> re.Pattern[str]:
    template = r"(?:template ?<int (\w+)>\s*static\s+)?"
    return re.compile(rf"({template}__global__ void )(?:__launch_bounds__\(\d+\) )?(?={kernel}\()")


def every_bound(size: str, largest: int, gpu: Target) -> list[str]:
    sizes = {size: largest} | {str(n): n for n in range(128, 1025, 128) if n >= largest}
    bounds = [AS_IT_IS, ""]
    for text, threads in sizes.items():
        blocks = range(1, min(gpu.max_threads_per_sm // threads, gpu.max_blocks_per_sm) + 1)
        bounds += [f"__launch_bounds__({text})", *(f"__launch_bounds__({text}, {n})" for n in blocks)]
    most = register_cap(largest, gpu)
    return bounds + [f"__maxnreg__({n})" for n in dict.fromkeys((*range(32, most, 8), most))]


def build_copy(tree: Path, name: str, make: list[str], files: list[str], bounds: dict[str, str]) -> Path:
    copy = Path(shutil.copytree(tree, tree.with_name(name), symlinks=True))
    for path in (copy / file for file in files):
        text = path.read_text()
        for kernel, bound in bounds.items():
            text = text if bound == AS_IT_IS else declaration(kernel).sub(rf"\1{bound} ", text)
        if text != path.read_text():
            path.write_text(text)
    subprocess.run(make, cwd=copy, check=True, capture_output=True)
    return copy / "kernels.so"


def time_all(tree: Path, builds: dict[Path, dict[str, str]], passes: int) -> Iterator[Times]:
    """The times so far, after each pass."""
    times: Times = defaultdict(lambda: defaultdict(list))
    for number in range(passes):
        order = random.Random(number).sample(list(builds), len(builds))
        timing = time_kernels([str(tree / "host"), *map(str, order)])
        assert not (timing.status or timing.failed), timing.output
        print(f"pass {number + 1} of {passes}", *timing.warnings, file=sys.stderr)
        parts: list[dict[str, list[tuple[str, int]]]] = []
        for launch in timing.times:
            if bare_name(launch.name) == "fill":
                parts.append(defaultdict(list))
            else:
                parts[-1][bare_name(launch.name)].append((launch.name, launch.nanoseconds))
        for library, part in zip(order, parts, strict=True):
            for kernel, bound in builds[library].items():
                times[kernel][bound].append(round(time_of_a_launch(part[kernel])))
        yield times


def sweep(tree: Path, make: list[str], files: list[str], gpu: Target) -> dict[Path, dict[str, str]]:
    source = "".join((tree / file).read_text() for file in files)
    blocks = defaultdict(set)
    for launch in time_kernels([str(tree / "host"), str(tree / "kernels.so")]).times:
        blocks[bare_name(launch.name)].add(prod(launch.block))
    queues = []
    for kernel, sizes in blocks.items():
        if found := declaration(kernel).search(source):
            size = found[2] if len(sizes) > 1 else str(max(sizes))
            queues.append([(kernel, bound) for bound in every_bound(size, max(sizes), gpu)])
    rows = [dict(filter(None, row)) for row in zip_longest(*queues)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = pool.map(lambda at: build_copy(tree, f"sweep-{at}", make, files, rows[at]), range(len(rows)))
        return dict(zip(built, rows, strict=True))


def show(report: dict, times: Times, sweep_builds: int) -> None:
    print(f"{report['gpu']}; builds: tune {report['builds']}, sweep {sweep_builds}; times in us")
    print(
        "| kernel | as it is | no bound | (1024) | sweep's best | tune | over best | tune's choice | builds |"
    )
    for kernel in report["kernels"]:
        own = {bound: median(values) / 1000 for bound, values in times[kernel["kernel"]].items()}
        tuned = own.pop(TUNED)
        best, choice = min(own.values()), kernel["best"]["bound"] if kernel["recommended"] else "leave it"
        cells = " | ".join(f"{each:,.1f}" for each in (own[AS_IT_IS], own[""], own[LOOSEST], best, tuned))
        builds = f"{len(kernel['trials']) + 2} of {len(own)}"
        print(
            f"| {kernel['kernel']} | {cells} | {tuned / best - 1:+.1%} | {choice or 'no bound'} | {builds} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extra", type=Path, help="a folder with work_extra.cu, extra.mk and what they need")
    parser.add_argument("--also", nargs="*", default=[], help="the files in that folder to tune")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--record", type=Path, help="write tune's report and the sweep's times here")
    args = parser.parse_args()
    gpu = target(Driver().devices()[0].architecture)
    make = ["make", "-j4", f"NVCC={find_nvcc().path}", f"ARCH={gpu.name}"]
    files = ["work_grids.cu", "work_arithmetic.cu", *args.also]
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(shutil.copytree(PROGRAM, Path(scratch, "tree")))
        if args.extra:
            shutil.copytree(args.extra, tree, dirs_exist_ok=True)
        subprocess.run(make, cwd=tree, check=True, stdout=subprocess.DEVNULL)
        tuned = Path(shutil.copytree(tree, tree.with_name(TUNED)))
        words = [
            "tune",
            *files,
            "--write",
            "--format=json",
            f"--build={' '.join(make)}",
            "--",
            "./host",
            "./kernels.so",
        ]
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "launchfit", *words], cwd=tuned, stdout=subprocess.PIPE, check=True
        )
        print(f"tune took {time.monotonic() - started:.0f} s", flush=True)
        report = json.loads(done.stdout)
        record = {"format": 1, "nvcc": find_nvcc().version, "report": report}
        if args.record:
            args.record.write_text(json.dumps(record))
        builds = sweep(tree, make, files, gpu)
        chosen = {tuned / "kernels.so": {kernel["kernel"]: TUNED for kernel in report["kernels"]}}
        for times in time_all(tree, builds | chosen, args.passes):
            if args.record:
                args.record.write_text(json.dumps(record | {"sweep": times}))
    show(report, times, len(builds))


if __name__ == "__main__":
    main()
