"""Judges the launches of a recording or trace for other GPUs."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from launchfit.evidence.binary.plan import selected_gpus
from launchfit.evidence.run.code import FoundCode, find_code
from launchfit.evidence.run.facts import kernel_facts, was_rebuilt
from launchfit.evidence.run.libraries import CUB, library_of, library_of_file
from launchfit.evidence.run.read import read_run
from launchfit.evidence.run.run import Run, RunKernel, RunLaunch
from launchfit.evidence.run.sizes import dynamic_smem_range, least_sizes
from launchfit.evidence.run.traces import rocprof
from launchfit.facts.provenance import Problem
from launchfit.model.judge import max_threads
from launchfit.model.loading import Gpu
from launchfit.results.replay import Replay, ReplayKernel, ReplayLaunch
from launchfit.results.report import Summary
from launchfit.rules.engine import JudgedLaunch, judge_kernel
from launchfit.rules.findings import brief, fold_objections
from launchfit.rules.rule import Objection
from launchfit.targets import current_targets, known_targets

Path = str | os.PathLike[str]


def replay(
    recording: Path,
    *,
    targets: str | Iterable[str] = (),
    binaries: Path | Iterable[Path] = (),
    jit: bool = False,
    jobs: int | None = None,
    python: Path | None = None,
) -> Replay:
    """Judges a recording or a profiler's trace. The keywords are `launchfit replay`'s options."""
    gpus = selected_gpus([targets] if isinstance(targets, str) else list(targets))
    paths = [
        os.fspath(path) for path in ([binaries] if isinstance(binaries, str | os.PathLike) else binaries)
    ]
    run = read_run(recording)
    gpus = gpus or _default_gpus(run)
    kernels = run.kernels()
    sought = [kernel for kernel in kernels if not library_of_file(kernel.library or "")]
    found = find_code(sought, paths, gpus, jit=jit, jobs=jobs)
    builds = {kernel: found.builds.get(kernel) or FoundCode(file=kernel.library) for kernel in kernels}
    libraries = {kernel: _library(kernel, builds[kernel]) for kernel in kernels}

    counts: Counter[RunKernel] = Counter()
    notices = [f"{recording}: {warning}" for warning in run.warnings] + found.notices
    for launch, count in run.launches.items():
        kernel = launch.kernel
        counts[kernel] += count
        if libraries[kernel] and launch.error:
            notices.append(
                f"{libraries[kernel]}'s {brief(kernel.name)} failed in the run, with {launch.error}"
            )
    changed = {
        builds[kernel].file: None
        for kernel in kernels
        if not libraries[kernel] and was_rebuilt(kernel, builds[kernel])
    }
    notices += [f"{file} is not the build that ran; it is judged as it is now" for file in changed]
    empty = [] if run.launches else [Problem(os.fspath(recording), "it holds no kernel launches")]
    own = [launch for launch in run.launches if not libraries[launch.kernel]]
    if run.sources:
        from launchfit.evidence.python.rebuild import recompile

        interpreter = os.fspath(python) if python else None
        recompile(own, run.sources, builds, [gpu.as_target() for gpu in gpus], interpreter)
    judged, objections = _judge(own, builds, gpus)
    launches = [_record(launch, run.launches[launch], judged[launch]) for launch in own]
    names = tuple(gpu.name for gpu in gpus)
    return Replay(
        source=run.kind,
        recorded_on=(*run.products, *dict.fromkeys(kernel.gpu for kernel in kernels if kernel.gpu)),
        targets=names,
        findings=tuple(fold_objections(objections, names)),
        kernels=tuple(
            record
            for kernel in kernels
            for record in _records(kernel, counts[kernel], libraries[kernel], builds[kernel], gpus)
        ),
        launches=tuple(launches),
        summary=Summary.of(launches),
        compilers=found.compilers,
        problems=(*empty, *found.problems),
        notices=tuple(dict.fromkeys(notices)),
    )


def _default_gpus(run: Run) -> list[Gpu]:
    """Returns the GPUs of the run, and their vendor's current ones."""
    homes = {kernel.gpu for kernel in run.kernels()}
    signs = [*(home or "" for home in homes), *run.products]
    on_amd = run.kind == rocprof.KIND or any(sign.startswith(("gfx", "AMD")) for sign in signs)
    wanted = homes | {target.name for target in current_targets("amd" if on_amd else "nvidia")}
    return [Gpu(target.name, target) for target in known_targets() if target.name in wanted]


def _library(kernel: RunKernel, builds: FoundCode) -> str | None:
    """Returns the library that a kernel belongs to, such as cuBLAS, or None for the user's own.

    A traced kernel that lies in the user's own binary is theirs, whatever its name suggests.
    """
    library = library_of(kernel)
    return (
        library_of_file(builds.file) if kernel.library is None and builds.file and library != CUB else library
    )


def _judge(
    launches: Sequence[RunLaunch], builds: dict[RunKernel, FoundCode], gpus: Sequence[Gpu]
) -> tuple[dict[RunLaunch, JudgedLaunch], list[Objection]]:
    """Judges the launches. Most differ only in their grids, and are judged as one unless the grid matters."""
    groups: dict[RunLaunch, list[RunLaunch]] = defaultdict(list)
    for launch in launches:
        groups[
            launch if launch.error else replace(launch, sizes=replace(launch.sizes, grid=(0, 0, 0)))
        ].append(launch)
    judged, objections = dict[RunLaunch, JudgedLaunch](), list[Objection]()
    queue = list(groups.values())
    for alike in queue:
        judgement = judge_kernel(kernel_facts(alike, builds[alike[0].kernel], gpus))
        [together] = judgement.launches
        if len(alike) > 1 and any(objection.argument == "grid" for objection in together.objections):
            queue += alike[: len(alike) // 2], alike[len(alike) // 2 :]
        else:
            judged |= dict.fromkeys(alike, together)
            objections += judgement.objections
    return judged, objections


def _record(launch: RunLaunch, count: int, judged: JudgedLaunch) -> ReplayLaunch:
    record, sizes = judged.record, least_sizes(launch)
    reasons = {
        objection.target.name: objection.doubt or objection.reason
        for objection in reversed(judged.objections)
    }
    gpus_by_reason = defaultdict(list)
    for gpu, outcome in record.verdicts.items():
        if outcome == "unknown":
            gpus_by_reason[reasons[gpu]].append(gpu)
    _, most = dynamic_smem_range(launch, launch.kernel.static_smem)
    return ReplayLaunch(
        kernel=record.kernel,
        file=record.file,
        line=None,
        threads=record.threads,
        verdicts=record.verdicts,
        unknown=tuple(f"{', '.join(names)}: {reason}" for reason, names in gpus_by_reason.items()),
        block=sizes.block,
        grid=sizes.grid,
        cluster=sizes.cluster,
        dynamic_smem=sizes.dynamic_smem,
        smem_opt_in=launch.sizes.smem_opt_in,
        count=count,
        error=launch.error,
        dynamic_smem_at_most=None if launch.smem_doubt is None else most,
        total_smem=launch.total_smem,
    )


def _records(
    kernel: RunKernel, count: int, library: str | None, builds: FoundCode, gpus: Sequence[Gpu]
) -> Iterator[ReplayKernel]:
    home = builds.on_recorded_gpu[0] if builds.on_recorded_gpu and not was_rebuilt(kernel, builds) else None
    yield ReplayKernel(
        name=kernel.name,
        symbol=kernel.symbol or (home.symbol if home else ""),
        target=kernel.gpu or "unknown",
        file=kernel.library or builds.file or "",
        registers=kernel.registers,
        static_smem=kernel.static_smem,
        stack=kernel.stack,
        launch_bound=home.figures.launch_bound if home else None,
        max_threads=kernel.max_threads,
        figures="measured",
        count=count,
        vendor=library,
    )
    for gpu in gpus:
        if library or (home and gpu.target.base == kernel.gpu):
            continue
        for build in dict.fromkeys(builds.by_gpu.get(gpu.name, ())):
            if code := build.figures.kernel:
                yield ReplayKernel(
                    name=kernel.name,
                    symbol=build.symbol,
                    target=gpu.name,
                    file=build.file,
                    registers=build.figures.registers,
                    static_smem=code.static_smem,
                    stack=build.figures.stack,
                    spill_bytes=build.figures.spill_bytes,
                    launch_bound=code.launch_bound,
                    max_threads=max_threads(code, gpu.target),
                    figures="jit" if build.jit else "binary",
                    count=count,
                )
