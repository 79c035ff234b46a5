"""One `launchfit check`, with its time and its own memory. Linux only."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The command, made to say what its own process took.
COMMAND = """
import json, resource, sys
from launchfit import cli
usage, *words = sys.argv[1:]
status = cli.main(words)
own = resource.getrusage(resource.RUSAGE_SELF)
with open(usage, "w") as file:
    json.dump(own.ru_utime + own.ru_stime, file)
sys.exit(status)
"""


class Run(NamedTuple):
    wall: float
    cpu: float
    own_cpu: float
    own_megabytes: float
    report: dict


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_time(work: Callable[[], object]) -> float:
    start = children_cpu() + time.process_time()
    work()
    return children_cpu() + time.process_time() - start


def own_megabytes(pid: int) -> float:
    """Of launchfit and its Python workers together, without the compilers."""
    pages = 0
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            fields = (folder / "stat").read_text().rpartition(")")[2].split()
            is_worker = fields[1] == str(pid) and b"host.worker" in (folder / "cmdline").read_bytes()
            pages += int(fields[21]) * (is_worker or folder.name == str(pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def timed_check(name: str, scratch: Path, folder: Path, options: Sequence[str]) -> Run:
    """The cache and the report are kept in `scratch`."""
    usage, report = scratch / "usage.json", scratch / "report.json"
    words = ["check", "--fail-on=never", "--format=json", "-o", report, *options]
    start, spent = time.perf_counter(), children_cpu()
    # An installed package has its bytecode, so let a checkout keep some too.
    env = {**os.environ, "LAUNCHFIT_CACHE": str(scratch / "cache"), "PYTHONDONTWRITEBYTECODE": ""}
    child = subprocess.Popen([sys.executable, "-c", COMMAND, usage, *words], cwd=folder, env=env)
    peak = 0.0
    while child.poll() is None:
        peak = max(peak, own_megabytes(child.pid))
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.5)
    if child.returncode:
        raise SystemExit(f"{name} ended with status {child.returncode}")
    wall, cpu = time.perf_counter() - start, children_cpu() - spent
    run = Run(wall, cpu, json.loads(usage.read_text()), peak, json.loads(report.read_text()))
    print(
        f"{name:26} {wall:7.1f} s {cpu:7.1f} CPU s, {run.own_cpu:.1f} in its own process; {peak:.0f} MB",
        flush=True,
    )
    return run
