"""On a machine with a GPU: does PyTorch launch the same on the stand-in as it does for real?

usage: python benchmarks/dry_run/pytorch_against_gpu.py operators|eager|compile

It compares the distinct kernels, grids, threads and shared memory that PyTorch's profiler sees in a real run
with a dry run's, but for those of vendors' libraries. Exits 1 if a target is missed.
"""

import ctypes
import json
import os
import runpy
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import launchfit

PROGRAMS = Path(__file__).with_name("programs")
PARTS = max(1, (os.cpu_count() or 1) // 2)


def holds(what, value, least=0, most=float("inf")):
    print(f"  {what}: {value:.2f}{'' if least <= value <= most else ', which MISSES its target'}", flush=True)
    return least <= value <= most


@cache
def as_profiled(symbol):
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.c_char_p
    return (
        (symbol.startswith("_Z") and demangle(symbol.encode(), None, None, None)) or symbol.encode()
    ).decode()


def profiled(call):
    """Returns the launches of a function, each with whether it came through the driver's interface."""
    import torch

    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    with TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"]
    kernels = (event for event in events if event.get("cat") == "kernel")
    return [
        (each["name"], each["args"]["grid"], prod(each["args"]["block"]), each["args"]["shared memory"])
        for each in kernels
    ]


def profile_here(program, output, *words):
    """This runs in a process of its own, and writes the launches by line."""
    found, functions = {}, runpy.run_path(str(PROGRAMS / program))
    if program == "operators.py":
        functions["run"](
            *map(int, words), lambda line, name, call: found.update({line: [name, profiled(call)]})
        )
    else:
        found[0] = [program, profiled(lambda: functions["train"](*words))]
    Path(output).write_text(json.dumps(found))


def cold(command):
    """Runs it with no compiled kernels at hand, as a dry run does. Returns its output."""
    with TemporaryDirectory() as folder:
        variables = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": folder, "TRITON_CACHE_DIR": folder}
        return subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def real_launches(program, *words):
    with TemporaryDirectory() as folder:
        cold([sys.executable, __file__, "profile", program, f"{folder}/found", *words])
        found = json.loads(Path(folder, "found").read_bytes())
    return {
        int(line): (name, {(kernel, tuple(grid), *rest) for kernel, grid, *rest in launches})
        for line, (name, launches) in found.items()
    }


@cache
def product():
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@cache
def pytorchs_kernels():
    from importlib.util import find_spec

    libraries = Path(find_spec("torch").origin).parent.glob("lib/libtorch_cuda*.so")
    report = launchfit.inspect(list(libraries), targets=product(), kernel="*")
    return {as_profiled(kernel.symbol) for kernel in report.kernels}


def dry_launches(report):
    """Returns the launches by line, the lines that call a vendor's library, and those in doubt."""
    [target], symbols = report.targets, {kernel.name: kernel.symbol for kernel in report.kernels}
    launches, libraries, doubted = defaultdict(set), set(), set()
    for each in report.launches:
        if sizes := each.sizes.get(target):
            launches[each.line].add(
                (as_profiled(symbols.get(each.kernel, each.kernel)), sizes.grid, sizes.threads, sizes.smem)
            )
        if each.outcome == "unknown":
            (libraries if each.library else doubted).add(each.line)
    return launches, libraries, doubted


def without_vendors(real, dry, calls_a_library):
    """A kernel is a vendor's only if PyTorch has none of that name, and the dry run saw a library's call."""
    own = pytorchs_kernels() | {launch[0] for launch in dry}
    return {each for each in real if each[0] in own or each[0].startswith("triton_") or not calls_a_library}


def show_differences(real, dry):
    for side, launches in (("real", real - dry), ("dry", dry - real)):
        for name, *sizes in sorted(launches)[:4]:
            print(f"    only {side}: {name[:150]} {sizes}")


def operators():
    def part(number):
        words = str(number), str(PARTS)
        report = launchfit.dry_run([sys.executable, PROGRAMS / "operators.py", *words], targets=product())
        return real_launches("operators.py", *words), report

    with ThreadPoolExecutor(PARTS) as pool:
        parts = list(pool.map(part, range(PARTS)))
    total = equal = unmarked = 0
    for by_line, report in parts:
        launches, libraries, doubted = dry_launches(report)
        print(*report.problems, *(each.message for each in report.findings), sep="\n", end="")
        for line, (name, profile) in by_line.items():
            real, total = without_vendors(profile, launches[line], line in libraries), total + 1
            if real == launches[line]:
                equal += 1
                continue
            unmarked += line not in doubted
            print(f"  {name} differs{', and is marked as doubtful' if line in doubted else ''}")
            show_differences(real, launches[line])
    print(f"{equal} of the {total} operators that run on the {product()} launch the same")
    return [
        holds("the same, in percent", 100 * equal / total, least=98),
        holds("not marked", unmarked, most=0),
    ]


def training(*options):
    command = [sys.executable, str(PROGRAMS / "llama_step.py"), "small", *options]
    [(_, profile)] = real_launches("llama_step.py", "small", *options).values()
    start = time.perf_counter()
    peak = int(cold(command).split()[-1])
    middle = time.perf_counter()
    report = launchfit.dry_run(command, targets=product())
    seconds = middle - start, time.perf_counter() - middle
    dry = set().union(*dry_launches(report)[0].values())
    real, [dry_peak] = without_vendors(profile, dry, True), report.peak_memory.values()
    print(f"training {' '.join(options)}: {len(real & dry)} of {len(real)} launches are equal")
    print(f"  {seconds[0]:.1f} s real, {seconds[1]:.1f} s dry; peak {peak:,} real, {dry_peak:,} dry")
    print(*report.problems, sep="\n", end="")
    show_differences(real, dry)
    return [
        holds("the same, in percent", 100 * len(real & dry) / len(real | dry), least=98),
        holds("the peak's error, in percent", 100 * abs(dry_peak / peak - 1), most=3),
        holds("wall time, of the real run's", seconds[1] / seconds[0], most=1.5),
    ]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["profile", *words]:
            profile_here(*words)
        case ["operators"]:
            sys.exit(not all(operators()))
        case ["eager" | "compile" as mode]:
            # The stand-in is built once for all runs, so that is not timed.
            launchfit.dry_run(["true"], targets=product())
            sys.exit(not all(training(*{mode} - {"eager"})))
        case _:
            sys.exit(__doc__)
