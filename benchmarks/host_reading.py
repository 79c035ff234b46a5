"""Times the way from ggml-cuda's seven files to their host IR: nvcc's front end beside clang's CUDA mode.

    .venv/bin/python benchmarks/host_reading.py

The analysis of that IR is the same for both, and is left out. Exits 1 if the first takes more CPU time.
"""

import os
import sys
import tempfile
from unittest.mock import patch

import ggml
from check_run import cpu_time
from inspect_speed import holds

from launchfit.commands.check.plan import Inputs, plan
from launchfit.commands.check.sources import Source
from launchfit.evidence.compilers.clang import find_clang
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host.ir import host_ir
from launchfit.facts.provenance import Remarks
from launchfit.jobs.runner import Resources
from launchfit.jobs.session import open_runner


def reading_time(unit: Unit) -> float:
    # A check does this in any case, for the device code.
    unit.preprocess(unit.recipe(unit.targets[0]).expand)
    return cpu_time(lambda: host_ir(unit, {}))


def as_released(unit: Unit) -> float:
    """The first release read host code in clang's CUDA mode, and left malloc as it is."""
    with patch.dict(os.environ, GLIBC_TUNABLES=""):
        return reading_time(unit)


def main() -> int:
    with tempfile.TemporaryDirectory() as os.environ["LAUNCHFIT_CACHE"], open_runner(Resources(1)) as runner:

        def units(compiler: str | None) -> list[Unit]:
            sources = [Source(file, str(ggml.folder()), tuple(ggml.flags()), compiler) for file in ggml.FILES]
            return plan(Inputs(sources=sources, targets=["sm_90"]), runner, Remarks())

        # They take turns, since a shared machine's speed drifts.
        pairs = zip(units(None), units(str(find_clang().path)), strict=True)
        front_end, cuda_mode = zip(
            *((reading_time(one), as_released(other)) for one, other in pairs), strict=True
        )
    print(f"{'CPU seconds':14}{'front end':>10}{'CUDA mode':>10}")
    for name, ours, theirs in zip(ggml.NAMES, front_end, cuda_mode, strict=True):
        print(f"{name:14}{ours:10.1f}{theirs:10.1f}")
    return int(not holds("CPU time, of the CUDA mode's", sum(front_end) / sum(cuda_mode), most=1))


if __name__ == "__main__":
    sys.exit(main())
