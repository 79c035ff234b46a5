"""Makes PTX without the optimiser, which takes most of a build's time. Only `--quick` bases a verdict on it.

It has each kernel's bounds, and no fewer paths and instructions than the real code. So it cannot show that
a kernel works: the optimiser may find that no path is left but one that traps, or none that writes.
"""

import re

from launchfit.evidence.source.compile.target_code import Exact, TargetCode
from launchfit.evidence.source.compile.unit import Failure, Unit
from launchfit.targets import Target

EXACT_FOR = Exact.BOUNDS

_UNROLL = re.compile(rb"\n[ \t]*#[ \t]*pragma unroll\b.*")


def sketch(unit: Unit, target: Target) -> TargetCode | None:
    """Returns unoptimised code, or None if a step fails, so that the error comes from the real compile."""
    recipe = unit.recipe(target)
    if not recipe.sketch_flags or unit.is_relocatable or isinstance(text := unit.text(target), Failure):
        return None
    emitted = unit.emit(target, unit.runner.rewrite(_with_loops_rolled, text), *recipe.sketch_flags)
    if isinstance(emitted, Failure) or isinstance(unit.assemble(emitted, target, ()), Failure):
        return None
    return TargetCode(EXACT_FOR, text, unit.declarations(text), emitted)


def _with_loops_rolled(preprocessed: bytes) -> bytes:
    return _UNROLL.sub(b"\n#pragma unroll 1", preprocessed)
