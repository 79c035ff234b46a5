"""A run's kernels and launches as facts. Figures measured on one GPU never stand for another's."""

from collections.abc import Sequence
from math import prod

from msgspec.structs import replace

from launchfit.evidence.run.code import FoundCode, Recompiled
from launchfit.evidence.run.run import RunKernel, RunLaunch
from launchfit.evidence.run.sizes import dynamic_smem_range, with_dynamic_smem
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.facts.observation import BAD_SIZES, INVALID_VALUE, Observation
from launchfit.facts.site import LaunchSite, Sizes, constant, exact_sizes, largest_blocks
from launchfit.model.code import Figures
from launchfit.model.judge import max_threads, register_ceiling
from launchfit.model.kernel import Kernel
from launchfit.model.limits import smem_room
from launchfit.model.loading import Gpu
from launchfit.model.vendors import vendor_of
from launchfit.place import Place
from launchfit.targets import Target
from launchfit.targets.known import known_target

_NO_DYNAMIC_SMEM = "the trace does not give its dynamic shared memory"


def was_rebuilt(kernel: RunKernel, code: FoundCode) -> bool:
    """Returns whether the code that was found differs from what the driver measured."""
    target = known_target(kernel.gpu)
    compiled = [build.figures.kernel for build in code.on_recorded_gpu if build.figures.kernel]
    # rocprofv3 rounds registers in its own way.
    if not (target and target.vendor == "nvidia" and compiled and kernel.registers is not None):
        return False
    return not any(
        kernel.agrees_with(build.registers) and kernel.max_threads in (None, max_threads(build, target))
        for build in compiled
    )


def kernel_facts(alike: Sequence[RunLaunch], code: FoundCode, gpus: Sequence[Gpu]) -> KernelFacts:
    """Returns a kernel's facts with one launch, whose grid spans the launches that differ only in grid."""
    launch, targets = alike[0], [gpu.as_target() for gpu in gpus]
    seen = _observation(launch, code, gpus)
    facts = KernelFacts(
        name=launch.kernel.name,
        place=None,
        targets=targets,
        absence=code.absence,
        products={gpu.target.base: gpu.products for gpu in gpus},
        cuda_release=12 if launch.error == BAD_SIZES else None,
    )
    sides = zip(*(similar.sizes.grid for similar in alike), strict=True)
    x, y, z = (tuple(dict.fromkeys(constant(min(side)) + constant(max(side)))) for side in sides)
    sizes, lacking = {}, {}
    for target in targets:
        again = code.recompiled.get((target.name, prod(launch.sizes.block), launch.sizes.dynamic_smem))
        builds = again.builds if again else _builds(launch, seen, code, target)
        if again and not builds:
            facts.absences[target.name] = again.absence
        if again and again.refused:
            facts.refused[target.name] = again.refused
        if builds:
            facts.builds[target.name], *facts.same_name_builds[target.name] = builds
        there = builds[0].usage.kernel if builds and builds[0].usage else None
        sizes[target.name] = replace(_sizes(_as_recompiled(launch, again), seen, there), grid=(x, y, z))
        if there and target.base != seen.gpu and (reason := _lacking(launch, seen, there, target)):
            lacking[target.name] = reason
    place = Place(code.file or "")
    facts.sites = [LaunchSite(kernel=facts.name, place=place, sizes=sizes, lacking=lacking, observed=seen)]
    facts.largest_block = largest_blocks(facts.sites)
    return facts


def _as_recompiled(launch: RunLaunch, again: Recompiled | None) -> RunLaunch:
    if again is None or again.threads is None or again.dynamic_smem is None:
        return launch
    smem = again.dynamic_smem
    return replace(
        launch, sizes=replace(launch.sizes, block=(again.threads, 1, 1), dynamic_smem=smem, smem_opt_in=smem)
    )


def _observation(launch: RunLaunch, code: FoundCode, gpus: Sequence[Gpu]) -> Observation:
    kernel, target = launch.kernel, known_target(launch.kernel.gpu)
    # A trace has too few figures to tell that the binary is the one that ran.
    is_what_ran = not was_rebuilt(kernel, code) and not (launch.traced and code.on_recorded_gpu)
    if target and vendor_of(target).has_suffixes:
        target = replace(target, suffix="a")  # it loaded, however much static shared memory it has
    return Observation(
        launch=launch.sizes,
        gpu=kernel.gpu,
        target=target,
        decided_targets=frozenset(gpu.name for gpu in gpus if is_what_ran and gpu.target.base == kernel.gpu),
        error=launch.error,
        asked_limit=launch.asked_limit,
        total_smem=launch.total_smem,
        registers=kernel.registers,
        stack=kernel.stack,
        max_threads=kernel.max_threads,
        measured=_measured(launch, target) if target and launch.error else None,
        compiled=next((build.figures.kernel for build in code.on_recorded_gpu if build.figures.kernel), None),
        recompiled=bool(code.recompiled),
        had_body=bool(code.on_recorded_gpu) and not any(build.figures.stub for build in code.on_recorded_gpu),
    )


def _measured(launch: RunLaunch, target: Target) -> Kernel | None:
    kernel = launch.kernel
    if kernel.registers is None or kernel.static_smem is None:
        return None
    # The driver gives the lesser of the bound and the registers' ceiling. Where they are equal, only the
    # error tells that there is a bound.
    most, ceiling = kernel.max_threads, register_ceiling(kernel.registers, target)
    over = launch.error == INVALID_VALUE and prod(launch.sizes.block) > ceiling
    bound = most if most and (most < ceiling or over) else None
    return Kernel(
        kernel.registers, kernel.static_smem, launch_bound=bound, required_cluster=kernel.required_cluster
    )


def _builds(launch: RunLaunch, seen: Observation, code: FoundCode, target: Target) -> list[Build]:
    if target.name in seen.decided_targets:
        if not seen.measured:
            return []
        figures = Figures(seen.measured, launch_bound=seen.measured.launch_bound)
        return [Build.shipped(launch.kernel.symbol or "", figures, f"{target.base}a", target)]
    builds = []
    for match in code.by_gpu.get(target.name, ()):
        builds.append(Build.shipped(match.symbol, match.figures, match.architecture, target))
        builds[-1].has_working_instantiation = match.has_working_instantiation
    return builds


def _sizes(launch: RunLaunch, seen: Observation, there: Kernel | None) -> Sizes:
    least, _ = dynamic_smem_range(launch, seen.compiled.static_smem if seen.compiled else None)
    if not there and launch.total_smem is not None:
        least = launch.total_smem
    return replace(exact_sizes(with_dynamic_smem(launch, least)), cooperative=launch.cooperative)


def _lacking(launch: RunLaunch, seen: Observation, there: Kernel, target: Target) -> str | None:
    """Returns what a trace leaves out that matters on this target, or None."""
    home, origin = seen.compiled, seen.target
    least, most = dynamic_smem_range(launch, home.static_smem if home else None)
    if launch.smem_doubt is None:
        # Whatever fitted in the run fits where there is as much room.
        if not (home and origin and origin.vendor == target.vendor):
            return _NO_DYNAMIC_SMEM
        if there.static_smem > home.static_smem or target.max_smem_per_block < origin.max_smem_per_block:
            return _NO_DYNAMIC_SMEM
    if least < most and most > smem_room(there.static_smem, target).most:
        return "the trace does not give its shared memory exactly enough"
    crosses = home and home.static_smem + least <= target.default_smem_per_block < there.static_smem + least
    if launch.traced and crosses and vendor_of(target).has_smem_opt_in:
        return "it needs an opt-in to shared memory there, which a trace does not show"
    return None
