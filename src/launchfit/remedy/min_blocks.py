"""Chooses a bound's second argument, for the targets that discard it or read it as something else."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from launchfit.cpp.scope import operand
from launchfit.evidence.compilers.cuda import arch_number
from launchfit.facts.kernel import Build
from launchfit.model.amd import max_waves_per_simd
from launchfit.model.judge import most_resident
from launchfit.model.limits import divide_up
from launchfit.model.vendors import vendor_of
from launchfit.targets import Target, current_targets

ON_AMD = "defined(__HIP_PLATFORM_AMD__)"


class Override(NamedTuple):
    """The second argument of a bound on some targets."""

    condition: str | None
    """The `#if` condition that selects the targets, or None if the value simply replaces the written one."""
    formula: str
    """The value, as a format string in which `{threads}` and `{second}` are the written arguments."""
    targets: tuple[str, ...]
    general: str | None = None
    """The same value in terms of what is written, so that no constant is left unused."""

    def second(self, threads: str, second: str) -> str:
        named = self.condition and self.formula and not second.isdecimal()
        return ((named and self.general) or self.formula).format(
            threads=operand(threads), second=operand(second)
        )


def is_discarded(build: Build) -> bool:
    threads, second, target = build.code.launch_bound, build.code.min_blocks, build.target
    if not (build.written and threads and second) or threads > target.max_threads_per_block:
        return False
    return second > most_resident(threads, target)


def on_architectures(targets: Iterable[Target]) -> str:
    tests = [f"__CUDA_ARCH__ == {number}" for number in sorted(set(map(arch_number, targets)))]
    either = " || ".join(tests)
    return f"defined(__CUDA_ARCH__) && {either if len(tests) == 1 else f'({either})'}"


def capped(builds: Sequence[Build], every: Sequence[Build]) -> list[Override]:
    """Returns overrides that lower the second argument to the blocks that each NVIDIA target holds.

    The targets that accept the written value keep it.
    """
    pairs = {
        (build.code.launch_bound or 1, build.code.min_blocks or 1) for build in every if build.code.min_blocks
    }
    failing = list(dict.fromkeys(build.target for build in builds))
    if len(pairs) == 1:
        # The numbers are the same everywhere, so the targets that were not asked for can be computed too.
        [(threads, second)] = pairs
        others = [target for target in current_targets("nvidia") if target not in failing]
        failing += (target for target in others if most_resident(threads, target) < second)
        if all(target in failing for target in others) and not any(
            vendor_of(build.target).bound_counts_waves for build in every
        ):
            least = min(most_resident(threads, target) for target in failing)
            return [Override(None, str(least), tuple(target.name for target in failing))]
    groups: dict[str, list[Target]] = defaultdict(list)
    for target in sorted(failing, key=arch_number):
        own = [build for build in every if build.target == target] or builds
        groups[_cap(own, target)].append(target)
    return [
        Override(
            on_architectures(targets), formula, tuple(target.name for target in targets), _at_most(formula)
        )
        for formula, targets in groups.items()
    ]


def as_waves(builds: Sequence[Build], every: Sequence[Build]) -> Override:
    """Returns an override that converts blocks per CU to waves per execution unit.

    One value, the least, serves all AMD targets.
    """

    def lanes(build: Build) -> int:
        wave_size = build.usage and build.usage.kernel.wave_size
        return (wave_size or build.target.warp_size) * build.target.sub_partitions

    on_amd = [
        build for build in every if vendor_of(build.target).bound_counts_waves and build.code.min_blocks
    ]
    widest, most = max(map(lanes, builds)), min(max_waves_per_simd(build.target) for build in on_amd)
    values = {
        divide_up((build.code.min_blocks or 1) * (build.code.launch_bound or 1), widest) for build in on_amd
    }
    formula = general = f"({{second}} * {{threads}} + {widest - 1}) / {widest}"
    if len(values) == 1 or max(values) > most:
        formula = str(min(*values, most))
    names = tuple(dict.fromkeys(build.target.name for build in on_amd))
    return Override(ON_AMD, formula, names, general if max(values) <= most else None)


def rescaled(builds: Iterable[tuple[Build, int]]) -> int | None:
    """Returns the second argument that leaves each thread its registers when the first one changes.

    Each build comes with its new first argument. The result is None if the written value will do.
    """
    wanted = [
        (second, min(second, second * old // new, most_resident(new, build.target)))
        for build, new in builds
        if not vendor_of(build.target).bound_counts_waves
        and (second := build.code.min_blocks)
        and (old := build.code.launch_bound)
    ]
    lower = [max(value, 1) for second, value in wanted if max(value, 1) < second]
    return min(lower, default=None)


def _at_most(formula: str) -> str | None:
    return f"{{second}} < {formula} ? {{second}} : {formula}" if formula.isdecimal() else None


def _cap(builds: Sequence[Build], target: Target) -> str:
    values = {
        min(build.code.min_blocks or 1, most_resident(build.code.launch_bound or 1, target))
        for build in builds
    }
    if len(values) == 1:
        return str(values.pop())
    odd = any((build.code.launch_bound or 0) % target.warp_size for build in builds)
    threads = "(({threads} + 31) / 32 * 32)" if odd else "{threads}"
    room, slots = f"{target.max_threads_per_sm} / {threads}", target.max_blocks_per_sm
    if any((build.code.min_blocks or 1) > slots for build in builds):
        room = f"({room} < {slots} ? {room} : {slots})"
    return f"({{second}} < {room} ? {{second}} : {room})"
