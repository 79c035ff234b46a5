"""Answers the questions that a rule asks only when it has cause, since each costs a compile or a read."""

from collections.abc import Sequence
from functools import cache, cached_property

from launchfit.cpp.names import bare_name
from launchfit.cpp.records import Guard
from launchfit.evidence.source.compile.pressure import read_pressure
from launchfit.evidence.source.compile.target_code import TargetCode, compile_for
from launchfit.evidence.source.compile.unit import Failure, Unit
from launchfit.evidence.source.shortcuts.sketch import sketch
from launchfit.facts.build import Body, DeviceCode
from launchfit.facts.kernel import Build, KernelFacts, LazyFacts
from launchfit.facts.pressure import Pressure
from launchfit.place import Place
from launchfit.targets import Target, known_targets, target

# Between them these have nearly every instruction, and are on both sides of the usual guards.
_REFERENCE_TARGETS = {
    "nvidia": ("sm_90a", "sm_80", "sm_100a", "sm_120a", "sm_75", "sm_86", "sm_89"),
    "amd": ("gfx942", "gfx1100", "gfx90a", "gfx1201", "gfx950", "gfx906"),
}


class SourceFacts(LazyFacts):
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self.compiled = cache(self._compile)
        self._sketched = cache(self._sketch)
        self._with_lines = cache(self._compile_with_lines)

    def located(self, kernel: KernelFacts, target: Target) -> Body:
        code = self._with_lines(self._as_asked(target)).get(kernel.name)
        return code.body if code else Body()

    def pressure(self, kernel: KernelFacts, build: Build) -> Pressure:
        unit, on = self._unit, self._as_asked(build.target)
        return unit.runner.each(lambda each: read_pressure(unit, on, kernel.name, each), [build])[0]

    def elsewhere(self, kernel: KernelFacts) -> list[Build]:
        # The toolkits' headers may trap on some targets, but make no kernel empty.
        is_empty = all(build.code.body.kind == "empty" for build in kernel.builds.values())
        if is_empty and not self._unit.minds_the_gpu:
            return []
        for other in self.reference_targets():
            build = _build(kernel, other, self.compiled(other))
            if build and build.code.body.kind == "works":
                return [build]
        return []

    def on_exact_matches(self, kernel: KernelFacts) -> list[Build]:
        """A sketch will do, since each instruction that it has is then looked for in the real code."""
        builds = (_build(kernel, other, self._sketched(other)) for other in self._singled_out)
        return [build for build in builds if build]

    def has_exact_guards(self) -> bool:
        return bool(self._exact_matches)

    def guards(self, place: Place, last_line: int = 0) -> list[Guard]:
        return self._unit.guards.deciding(place, last_line)

    def guarded_bound(self, kernel: KernelFacts) -> Guard | None:
        heads = dict.fromkeys(
            (each.place.file, each.name_line)
            for build in kernel.builds.values()
            for each in build.declarations
        )
        found = (self._unit.guards.over_bound(file, bare_name(kernel.name), line) for file, line in heads)
        return next(filter(None, found), None)

    def reference_targets(self) -> list[Target]:
        """Targets that were not asked for, on which code that fails on all the rest may work."""
        unit = self._unit
        named = sorted(self._exact_matches & {each.name for each in known_targets()})
        return self._available([*named, *_REFERENCE_TARGETS[unit.vendor]])

    def _as_asked(self, built_for: Target) -> Target:
        """A build's target may have the suffix of the image that it loads."""
        return next((each for each in self._unit.targets if each.name == built_for.name), built_for)

    @cached_property
    def _exact_matches(self) -> set[str]:
        return self._unit.guards.exact_matches()

    @cached_property
    def _singled_out(self) -> list[Target]:
        """AMD projects name their targets as a matter of course, and each would cost a whole compile."""
        names = sorted(self._exact_matches & {each.name for each in known_targets()})
        return self._available(names) if self._unit.vendor == "nvidia" else []

    def _available(self, names: Sequence[str]) -> list[Target]:
        unit = self._unit
        loaded = unit.variant.loaded
        seen = {loaded[each].source if each in loaded else each for each in unit.targets}
        found = (target(name) for name in dict.fromkeys(names))
        others = (each for each in found if each not in seen and each not in unit.targets)
        return [each for each in others if each.vendor == unit.vendor and unit.toolchain.builds_for(each)]

    def _compile(self, other: Target) -> TargetCode:
        return self._unit.runner.each(lambda each: compile_for(self._unit, each), [other])[0]

    def _sketch(self, other: Target) -> TargetCode:
        return self._unit.runner.each(lambda each: sketch(self._unit, each), [other])[0] or self.compiled(
            other
        )

    def _compile_with_lines(self, on: Target) -> dict[str, DeviceCode]:
        [emitted] = self._unit.runner.each(self._unit.emit_with_lines, [on])
        return {} if isinstance(emitted, Failure) else emitted.named


def _build(kernel: KernelFacts, on: Target, code: TargetCode) -> Build | None:
    own = code.emitted.named.get(kernel.name) if code.emitted else None
    return Build(target=on, code=own) if own else None
