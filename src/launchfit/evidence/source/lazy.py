"""Answers the questions that a rule asks only when it has cause, since each costs a compile or a read."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property

from launchfit.cpp.names import bare_name
from launchfit.cpp.records import Guard
from launchfit.evidence.source.pressure import read_pressure
from launchfit.evidence.source.unit import Emitted, Failure, Text, Unit
from launchfit.facts.build import Body, DeviceCode
from launchfit.facts.kernel import Build, KernelFacts, LazyFacts
from launchfit.facts.pressure import Pressure
from launchfit.place import Place
from launchfit.targets import Target, known_targets, target

# Between them these have nearly every instruction, and are on both sides of the usual guards.
_WITNESSES = {
    "nvidia": ("sm_90a", "sm_80", "sm_100a", "sm_120a", "sm_75", "sm_86", "sm_89"),
    "amd": ("gfx942", "gfx1100", "gfx90a", "gfx1201", "gfx950", "gfx906"),
}


class SourceFacts(LazyFacts):
    def __init__(self, unit: Unit, texts: Mapping[Target, Text], emitted: Mapping[Target, Emitted]) -> None:
        self._unit, self._texts, self._emitted = unit, texts, emitted
        self._unasked = cache(self._compile_unasked)
        self._with_lines = cache(self._compile_with_lines)

    def located(self, kernel: KernelFacts, target: Target) -> Body:
        code = self._with_lines(self._made_for(target)).get(kernel.name)
        return code.body if code else Body()

    def pressure(self, kernel: KernelFacts, build: Build) -> Pressure:
        made_for = self._made_for(build.target)
        unit, text = self._unit, self._texts[made_for]
        return unit.runner.each(lambda each: read_pressure(unit, made_for, text, kernel.name, each), [build])[
            0
        ]

    def elsewhere(self, kernel: KernelFacts, vendor: str) -> list[Build]:
        # The toolkits' headers may trap on some targets, but make no kernel empty.
        is_empty = all(build.code.body.kind == "empty" for build in kernel.builds.values())
        if is_empty and not self._minds_the_gpu:
            return []
        for witness in self.witnesses():
            builds, compiled = self._builds(kernel, [witness]), self._unasked(witness)
            if not (builds and compiled and builds[0].code.body.kind == "works"):
                continue
            if compiled[1].is_optimised or self.located(kernel, witness).kind == "works":
                return builds
        return []

    def on_exact_matches(self, kernel: KernelFacts) -> list[Build]:
        return self._builds(kernel, self._singled_out)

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

    def witnesses(self) -> list[Target]:
        """Targets that were not asked for, on which code that fails on all the rest may work."""
        names = [
            *sorted(self._exact_matches & {each.name for each in known_targets()}),
            *_WITNESSES[self._unit.vendor],
        ]
        return self._available(names)

    def unasked(self, other: Target) -> tuple[Text, Emitted] | None:
        return self._unasked(other)

    def _made_for(self, on: Target) -> Target:
        """The target whose real PTX serves this one."""
        if on not in self._emitted:
            return on
        lowest, kind = self._emitted[on].target, self._unit.sharing_class
        return lowest if kind(lowest, self._texts[lowest]) == kind(on, self._texts[on]) else on

    @cached_property
    def _minds_the_gpu(self) -> bool:
        return self._unit.guards.mind_the_gpu()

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
        found = (target(name) for name in dict.fromkeys(names))
        return [
            t
            for t in found
            if t.vendor == unit.vendor and t not in unit.targets and unit.toolchain.builds_for(t)
        ]

    def _builds(self, kernel: KernelFacts, targets: Sequence[Target]) -> list[Build]:
        compiled = ((each, self._unasked_kernels(each)) for each in targets)
        return [
            Build(target=each, code=codes[kernel.name]) for each, codes in compiled if kernel.name in codes
        ]

    def _unasked_kernels(self, other: Target) -> dict[str, DeviceCode]:
        compiled = self._unasked(other)
        return compiled[1].named if compiled else {}

    def _compile_unasked(self, other: Target) -> tuple[Text, Emitted] | None:
        def compile(other: Target) -> tuple[Text, Emitted] | None:
            unit = self._unit
            if isinstance(text := unit.text(unit.recipe(other).expand), Failure):
                return None
            for asked, emitted in self._emitted.items():
                is_own = self._made_for(asked) == emitted.target
                if is_own and unit.sharing_class(asked, self._texts[asked]) == unit.sharing_class(
                    other, text
                ):
                    return text, emitted
            is_costly = any(each.sketch_of for each in self._emitted.values())
            made = unit.sketch(other, text) if is_costly else unit.emit(other, text)
            return None if isinstance(made, Failure) else (text, made)

        return self._unit.runner.each(compile, [other])[0]

    def _compile_with_lines(self, made_for: Target) -> dict[str, DeviceCode]:
        unasked = None if made_for in self._texts else self._unasked(made_for)
        text = unasked[0] if unasked else self._texts[made_for]
        [emitted] = self._unit.runner.each(lambda each: self._unit.emit(each, text, lines=True), [made_for])
        return {} if isinstance(emitted, Failure) else emitted.named
