"""Compiles what a recording kept of its JIT kernels for other GPUs, with the user's own compilers."""

import re
import sys
from collections.abc import Iterable, Sequence
from math import prod

import msgspec
from msgspec import Struct

from launchfit.cpp.names import bare_name
from launchfit.evidence.python.facts import build_of
from launchfit.evidence.python.guest.protocol import Unsupported
from launchfit.evidence.python.session import Session, compile_cache
from launchfit.evidence.python.settings import largest_product, settings_for
from launchfit.evidence.run.code import FoundCode, Recompiled
from launchfit.evidence.run.command import require_command
from launchfit.evidence.run.lines import SourceLine
from launchfit.evidence.run.run import RunKernel, RunLaunch
from launchfit.evidence.sandbox.command import EVERYWHERE
from launchfit.facts.build import Refused
from launchfit.jobs.process import scratch_folder
from launchfit.targets import Target

_WARP_SIZE = 32
_PYTHON_FILE = re.compile(r'^#loc = loc\("([^"]+)"', re.MULTILINE)


class _Result(Struct):
    absence: str | None = None
    refusal: str | None = None
    binary: str | None = None
    threads: int | None = None
    dynamic_smem: int | None = None


def recompile(
    launches: Iterable[RunLaunch],
    sources: Sequence[SourceLine],
    found: dict[RunKernel, FoundCode],
    targets: Sequence[Target],
    python: str | None,
) -> None:
    """Adds builds for each target to `found`, for the kernels that were loaded as one GPU's machine code."""
    wanted = {
        (launch.kernel, prod(launch.sizes.block), launch.sizes.dynamic_smem): _sources_of(launch, sources)
        for launch in launches
        if launch.kernel.run_time and not launch.kernel.code
    }
    for (kernel, _, _), indices in wanted.items():
        if indices:
            defined_in = _PYTHON_FILE.search(sources[indices[0]].text)
            found[kernel].file = defined_in[1] if defined_in else None
    for target in targets:
        there = {key: indices for key, indices in wanted.items() if indices and key[0].gpu != target.base}
        indices = sorted({index for candidates in there.values() for index in candidates})
        if not indices:
            continue
        results = dict(zip(indices, _compile([sources[at] for at in indices], target, python), strict=True))
        for (kernel, threads, smem), candidates in there.items():
            recompiled = _recompiled(kernel, [results[at] for at in candidates], target)
            found[kernel].recompiled[target.name, threads, smem] = recompiled


def _sources_of(launch: RunLaunch, sources: Sequence[SourceLine]) -> list[int]:
    """Returns the indexes of the sources that a launch's kernel may have come from.

    Triton gives all of a kernel's variants one name, so their sizes tell them apart.
    """

    def fits(source: SourceLine) -> bool:
        if source.symbol is None:
            return bare_name(launch.kernel.name) in source.text
        threads = source.settings.get("num_warps", 0) * _WARP_SIZE
        ran = launch.kernel.symbol, prod(launch.sizes.block), launch.sizes.dynamic_smem
        return (source.symbol, threads, source.dynamic_smem) == ran

    return [at for at, source in enumerate(sources) if fits(source)]


def _compile(sources: Sequence[SourceLine], target: Target, python: str | None) -> list[_Result]:
    if sys.platform != "linux":
        return [_Result(absence="its source is compiled only on Linux")] * len(sources)
    with scratch_folder() as scratch, compile_cache() as cache:
        given, results = scratch / "sources.json", scratch / "results.json"
        given.write_bytes(msgspec.json.encode(sources))
        command = [python or sys.executable, "-m", "_launchfit_guest.rebuild", str(given), str(results)]
        require_command(command, "")
        # This is launchfit's own program, so it needs no sandbox.
        session = Session(
            command, settings_for(target, largest_product(target), scratch, cache), [EVERYWHERE]
        )
        transcript = session.wait()
        if results.exists():
            return msgspec.json.decode(results.read_bytes(), type=list[_Result])
    last_line = transcript.output_tail.rpartition("\n")[2]
    why = next((event.message for event in transcript.of(Unsupported)), last_line)
    return [_Result(absence=f"its source could not be compiled: {why}")] * len(sources)


def _recompiled(kernel: RunKernel, results: Sequence[_Result], target: Target) -> Recompiled:
    """Merges the results of the sources that a kernel may have come from, keeping the worst."""
    if absence := next((result.absence for result in results if result.absence), None):
        return Recompiled(absence=absence)
    if refusal := next((result.refusal for result in results if result.refusal), None):
        return Recompiled(absence="it does not compile there", refused=Refused(message=refusal))
    builds = [build_of(kernel.symbol or "", result.binary, result.threads or 0, target) for result in results]
    largest = max(results, key=lambda result: result.dynamic_smem or 0)
    return Recompiled(
        builds=[build for build in builds if not build.lacking],
        absence="it is in none of the sources that were kept",
        threads=largest.threads,
        dynamic_smem=largest.dynamic_smem,
    )
