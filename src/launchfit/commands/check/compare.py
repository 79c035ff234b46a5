"""Implements `check --compare`, which lists how each target differs from the GPU that the user owns."""

from collections.abc import Iterator, Sequence

from launchfit.evidence.source.flipped import flipped_guards
from launchfit.evidence.source.kernel_facts import Compilation
from launchfit.jobs.runner import Runner
from launchfit.rules import differences
from launchfit.rules.differences import Row
from launchfit.targets import Target

_Side = tuple[Compilation, Target]


def compared(compilations: Sequence[Compilation], owned: str, runner: Runner) -> Iterator[Row]:
    sides: dict[str, dict[object, _Side]] = {}
    # Where a GPU loads the build's own code, that comes before a rebuild for it.
    for compilation in sorted(compilations, key=lambda compilation: compilation.unit.variant.is_rebuild):
        unit = compilation.unit
        for target in unit.variant.judged:
            sides.setdefault(target.name, {}).setdefault(unit.file, (compilation, target))
    old = sides.pop(owned, {})
    for name, new in sides.items():
        pairs = [(side, old[file]) for file, side in new.items() if file in old]
        for guards in runner.map_jobs(
            lambda pair: flipped_guards(*((compilation.unit, gpu) for compilation, gpu in pair)), pairs
        ):
            yield from (differences.of_guard(guard, name, owned) for guard in guards)
        for (ours, _), (theirs, _) in pairs:
            for kernel in (kernel for kernel in ours.kernels.values() if kernel.name):
                yield from differences.of_kernel(kernel, name, theirs.kernels.get(kernel.name), owned)
        now, before = ([kernel for pair in pairs for kernel in pair[at][0].kernels.values()] for at in (0, 1))
        yield from differences.of_dispatch(now, name, before, owned)
