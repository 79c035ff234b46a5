"""Works out what a driver would make of PTX, by giving it to the toolkit's ptxas."""

import subprocess
import tempfile
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from launchfit.debug import logged
from launchfit.errors import LaunchfitError
from launchfit.evidence.binary import cubin
from launchfit.evidence.binary.library import Image, Module
from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.load import load
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.evidence.binary.risks import may_hold
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.facts.provenance import Compiler, Problem, Remarks
from launchfit.jobs.threads import cores, thread_map
from launchfit.model.code import Code, Contents
from launchfit.model.loading import Gpu

_LONGEST_COMPILE_SECONDS = 1800


class _Job(Struct):
    module: Module
    gpu: Gpu
    loaded: list[Image]
    """The plan's own list, in which the result takes the PTX's place."""


def compile_ptx(
    plans: Sequence[LoadPlan], wanted: Callable[[str], bool] | None, jobs: int | None, remarks: Remarks
) -> tuple[Compiler, ...]:
    """Replaces the PTX in each plan by what ptxas makes of it, and returns the compilers used.

    A GPU that ptxas cannot build for is a problem if the user named it, and otherwise a notice.
    """
    # The largest start first, so that no core is left alone with one at the end.
    work = sorted(_jobs(plans, wanted), key=lambda job: -job.loaded[0].size)
    if not work:
        return ()
    try:
        nvcc = find_nvcc()
    except LaunchfitError as error:
        remarks.problems.append(Problem(None, f"--jit needs ptxas: {error}"))
        return ()
    results = thread_map(lambda job: _compile(job, nvcc.ptxas), work, jobs or cores())
    failures: dict[tuple[str, Gpu], list[str]] = defaultdict(list)
    for job, result in zip(work, results, strict=True):
        if isinstance(result, str):
            failures[job.module.file, job.gpu].append(result)
        else:
            job.loaded[:] = [Image(Code(job.gpu.target.base), None, contents=result)]
    for (file, gpu), reasons in failures.items():
        message = f"--jit could not compile {len(reasons):,} of its modules for {gpu.name}: {reasons[0]}"
        if gpu.named:
            remarks.problems.append(Problem(file, message))
        else:
            remarks.notices.append(f"{file}: {message}")
    remarks.notices.append(
        f"the jit figures are those of ptxas {nvcc.version}; a driver of another version may differ"
    )
    return (Compiler("ptxas", nvcc.version),)


def _jobs(plans: Sequence[LoadPlan], wanted: Callable[[str], bool] | None) -> Iterator[_Job]:
    """Yields a job for each PTX that may hold a wanted kernel, since a compile takes up to minutes."""
    for plan in plans:
        for gpu in plan.gpus:
            for module, images in plan.on(gpu):
                if images and images[0].code.ptx_version:
                    load(plan.library, module, images[:1])
                    if images[0].contents and may_hold(images[0], wanted):
                        yield _Job(module, gpu, images)


def _compile(job: _Job, ptxas: Path) -> Contents | str:
    """Returns the kernels, or why there are none."""
    data = assemble(job.loaded[0], job.gpu.target.base, ptxas)
    try:
        return data if isinstance(data, str) else cubin.read(data, len(data))
    except Damaged as error:
        return str(error)


def assemble(image: Image, architecture: str, ptxas: Path, *options: str) -> bytes | str:
    """Returns the cubin that ptxas makes of PTX, or why it makes none."""
    assert image.payload is not None
    suffix = image.code.architecture.removeprefix("compute_").lstrip("0123456789")
    command = [str(ptxas), f"-arch={architecture}{suffix}", *image.options, *options, "in.ptx", "-o", "out"]
    try:
        text = next(image.payload.unpack([(image.start, image.size)]))[: image.size]
        with tempfile.TemporaryDirectory(prefix="launchfit-") as folder:
            Path(folder, "in.ptx").write_bytes(text.rstrip(b"\0").removeprefix(BOM_UTF8))
            with logged(command):
                done = subprocess.run(
                    command, cwd=folder, capture_output=True, timeout=_LONGEST_COMPILE_SECONDS
                )
            if done.returncode:
                return _first_error(done.stderr.decode(errors="replace"), done.returncode)
            return Path(folder, "out").read_bytes()
    except (Damaged, OSError, subprocess.TimeoutExpired) as error:
        return str(error)


def _first_error(log: str, status: int) -> str:
    errors = (" ".join(line.split()) for line in log.splitlines() if "error" in line or "fatal" in line)
    return next(errors, f"ptxas ended with status {status}")
