"""Times `launchfit check` beside `nvcc -c` on ggml-cuda's seven-file set, for the default targets.

    .venv/bin/python benchmarks/check_speed.py [--full]

It takes a quarter of an hour on two cores. Exits 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ggml
from check_project import verdicts
from check_run import Run, children_cpu, timed_check
from inspect_speed import holds

from launchfit.evidence.compilers.nvcc import find_nvcc


def check(name: str, scratch: Path, *options: str) -> Run:
    return timed_check(name, scratch, ggml.folder(), [*ggml.FILES, *options, "--", *ggml.flags()])


def build(targets: list[str], scratch: Path) -> float:
    codes = [f"-gencode=arch={name.replace('sm_', 'compute_')},code={name}" for name in targets]

    def compile_one(file: str) -> None:
        output = scratch / f"{Path(file).stem}.o"
        command = [find_nvcc().path, "-c", "-w", *ggml.flags(), *codes, file, "-o", output]
        subprocess.run(command, cwd=ggml.folder(), check=True)

    start, spent = time.perf_counter(), children_cpu()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, reversed(ggml.FILES)))
    cpu = children_cpu() - spent
    print(f"{'nvcc -c':26} {time.perf_counter() - start:7.1f} s {cpu:7.1f} CPU s", flush=True)
    return cpu


def main() -> int:
    ggml.folder(), ggml.flags()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cold, warm = check("check, cold", scratch), check("check, warm", scratch)
        targets = cold.report["targets"]
        print(" ".join(targets), cold.report["compilers"], cold.report["summary"], flush=True)
        built = build(targets, scratch)
        print(f"cold, of the build's CPU time: {cold.cpu / built:.2f}")
        met = [
            holds("warm, in thousandths of it", 1000 * warm.cpu / built, most=40),
            holds("own memory for each job, MB", cold.own_megabytes / (os.cpu_count() or 1), most=500),
        ]
        if "--full" in sys.argv:
            full = check("--full, after those", scratch, "--full")
            met.append(holds("the same verdicts with --full", verdicts(cold) == verdicts(full), least=1))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
