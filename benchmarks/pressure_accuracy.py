"""Compares the lines that `check` names for spills and live registers with cuxray's, which reads nvdisasm.

    .venv/bin/python benchmarks/pressure_accuracy.py CUXRAY TARGET FILE... [-- NVCC_FLAG...]

CUXRAY is the program of cuxray 0.6.0. Each file is also built by nvcc itself, with `-lineinfo`. cuxray counts
inlined code for the kernel's own line that calls it, so launchfit's lines are added up in the same way.
Exits 1 on a difference.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from wheels import CUDA_TOOLS

import launchfit
from launchfit.cpp.names import demangle
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.source import lazy
from launchfit.facts.listing import Instruction, Listing
from launchfit.place import Place


def theirs(cuxray: str, target: str, file: str, flags: list[str]) -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "a.cubin")
        nvcc = [find_nvcc().path, "-cubin", "-lineinfo", f"-arch={target}", *flags, file, "-o", cubin]
        subprocess.run(nvcc, check=True)
        settings = {"CUXRAY_TOOLCHAIN": str(CUDA_TOOLS), "CUXRAY_NO_FETCH": "1", "CUXRAY_CACHE": folder}
        said = subprocess.check_output([cuxray, "report", "--json", cubin], env=os.environ | settings)
    return {demangle(each["name"]): each for unit in json.loads(said)["units"] for each in unit["kernels"]}


def ours(target: str, file: str, flags: list[str]) -> dict[str, Listing]:
    """All the lines of each kernel with a finding, which itself names only the worst."""
    found, read = {}, lazy.machine_code

    def keep(unit, on, name, build):
        found[name] = read(unit, on, name, build)
        return found[name]

    with patch.object(lazy, "machine_code", keep):
        launchfit.check(file, target, flags)
    return found


def compared(pressure: Listing, kernel: dict) -> Iterator[bool]:
    def at(row: dict) -> list[Instruction]:
        place = Place(str(Path(row["file"]).absolute()), row["line"])
        return [each for each in pressure.instructions if each.frames[-1:] == (place,)]

    for row in kernel["pressure"]["per_line"]:
        yield max((each.live for each in at(row)), default=None) == row["max_live_gpr"]
    for row in kernel["spills"]["by_line"] if any(each.stored for each in pressure.instructions) else ():
        lines = at(row) if row["line"] else [each for each in pressure.instructions if not each.frames]
        sums = sum(each.stored for each in lines), sum(each.loaded for each in lines)
        yield sums == (row["store_bytes"], row["load_bytes"])


def main(cuxray: str, target: str, *rest: str) -> int:
    split = rest.index("--") if "--" in rest else len(rest)
    files, flags, results = rest[:split], list(rest[split + 1 :]), []
    for file in files:
        kernels = theirs(cuxray, target, file, flags)
        for name, pressure in ours(target, file, flags).items():
            same = list(compared(pressure, kernels[name]))
            print(f"{name}: {sum(same)} of {len(same)} figures agree", flush=True)
            results += same
    return int(not results or not all(results))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
