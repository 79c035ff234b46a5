"""Answers the questions that a rule asks only when it has cause, since each costs a compile or a read."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from launchfit.cpp.names import bare_name
from launchfit.cpp.records import Guard
from launchfit.evidence.source.compile.machine_code import machine_code
from launchfit.evidence.source.compile.target_code import TargetCode, compile_for
from launchfit.evidence.source.compile.unit import Emitted, Failure, Unit
from launchfit.evidence.source.device.amd_ir import AmdIr
from launchfit.evidence.source.shortcuts.sketch import sketch
from launchfit.facts.build import Body, DeviceCode
from launchfit.facts.kernel import Build, KernelFacts, LazyFacts
from launchfit.facts.listing import Listing
from launchfit.jobs.cache import own_code
from launchfit.place import Place
from launchfit.targets import Target, known_targets, target

R = TypeVar("R")

_MOST_TRIED = 2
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
        self._emitted_as_if = cache(self._emit_as_if)
        self._readings: dict[object, dict[str, list[Any]]] = {}
        self._with_lines = cache(self._compile_with_lines)

    def located(self, kernel: KernelFacts, target: Target) -> Body:
        code = self._with_lines(self._as_asked(target)).get(kernel.name)
        return code.body if code else Body()

    def machine_code(self, kernel: KernelFacts, build: Build) -> Listing:
        unit, on = self._unit, self._as_asked(build.target)
        return unit.runner.map_jobs(
            lambda same_build: machine_code(unit, on, kernel.name, same_build), [build]
        )[0]

    def read_ir(self, build: Build, kind: type[R], read: Callable[[Listing, DeviceCode], list[R]]) -> list[R]:
        if (key := (build.target.name, read)) not in self._readings:
            emitted = self.compiled(self._as_asked(build.target)).emitted
            assert emitted

            def of_each_kernel(ir: bytes, _: str) -> dict[str, list[R]]:
                module, wanted = (
                    AmdIr(ir),
                    (code for code in emitted.kernels.values() if code.cross_lane_width),
                )
                return {
                    code.symbol: [
                        found for listing in module.listings(code.symbol) for found in read(listing, code)
                    ]
                    for code in wanted
                }

            name = f"{read.__module__}.{read.__qualname__} {own_code(everything=True)}"
            derived = dict[str, list[kind]]  # type: ignore[valid-type]
            self._readings[key] = self._unit.runner.derive(derived, of_each_kernel, emitted.key, name)
        return self._readings[key].get(build.code.symbol, [])

    def builds_as_other_gpus(self, kernel: KernelFacts, target: Target) -> Iterator[tuple[Target, Build]]:
        unit, target = self._unit, self._as_asked(target)
        named = [
            *self._available(sorted(self._exact_matches)),
            *(other for other in unit.targets if other != target),
        ]

        def distance(other: Target) -> tuple[bool, int]:
            (major, minor), (own_major, own_minor) = other.compute_capability, target.compute_capability
            return other.suffix != target.suffix, abs(10 * (major - own_major) + minor - own_minor)

        for other in sorted(named, key=distance)[:_MOST_TRIED] if unit.mentions_gpu_macro else ():
            emitted = self._emitted_as_if(target, other)
            if emitted and (code := emitted.named.get(kernel.name)):
                own = kernel.builds[target.name].code.body.uses
                if {use.feature for use in code.body.uses} > {use.feature for use in own}:
                    assemble = partial(unit.assemble, emitted, target)
                    if isinstance(usage := unit.runner.map_jobs(assemble, [[code.symbol]])[0], dict):
                        yield other, Build(target=target, code=code, usage=usage.get(code.symbol))

    def _emit_as_if(self, target: Target, other: Target) -> Emitted | None:
        """Compiles the other target's preprocessed text for this target."""
        unit = self._unit

        def emit(_: object) -> Emitted | Failure:
            text = unit.text(other)
            renamed = (f"-U__{target.name}__", f"-D__{other.name}__") if unit.recipe(target).gather else ()
            return text if isinstance(text, Failure) else unit.emit(target, text, *renamed)

        [emitted] = unit.runner.map_jobs(emit, [None])
        return None if isinstance(emitted, Failure) else emitted

    def working_builds_elsewhere(self, kernel: KernelFacts) -> list[Build]:
        # The toolkits' headers may trap on some targets, but make no kernel empty.
        is_empty = all(build.code.body.kind == "empty" for build in kernel.builds.values())
        if is_empty and not self._unit.mentions_gpu_macro:
            return []
        for other in self.reference_targets():
            build = _build(kernel, other, self.compiled(other))
            if build and build.code.body.kind == "works":
                return [build]
        return []

    def on_exact_matches(self, kernel: KernelFacts) -> list[Build]:
        """Returns the builds for targets that a guard names.

        A sketch will do, since each of its instructions is then looked for in the real code.
        """
        builds = (_build(kernel, other, self._sketched(other)) for other in self._singled_out)
        return [build for build in builds if build]

    def has_exact_guards(self) -> bool:
        return bool(self._exact_matches)

    def guards(self, place: Place, last_line: int = 0) -> list[Guard]:
        return self._unit.guards.deciding(place, last_line)

    def guarded_bound(self, kernel: KernelFacts) -> Guard | None:
        heads = dict.fromkeys(
            (declaration.place.file, declaration.name_line)
            for build in kernel.builds.values()
            for declaration in build.declarations
        )
        found = (self._unit.guards.over_bound(file, bare_name(kernel.name), line) for file, line in heads)
        return next(filter(None, found), None)

    def reference_targets(self) -> list[Target]:
        """Returns targets that were not selected, on which code that fails on all the rest may work."""
        return self._available([*sorted(self._exact_matches), *_REFERENCE_TARGETS[self._unit.vendor]])

    def _as_asked(self, built_for: Target) -> Target:
        """Returns the selected target of a build, whose own target may have its image's suffix."""
        return next(
            (selected for selected in self._unit.targets if selected.name == built_for.name), built_for
        )

    @cached_property
    def _exact_matches(self) -> set[str]:
        known = {
            name + suffix for gpu in known_targets() for name in [gpu.name] for suffix in ("", *gpu.variants)
        }
        return self._unit.guards.exact_matches() & known

    @cached_property
    def _singled_out(self) -> list[Target]:
        """Returns the unselected NVIDIA targets that a guard names.

        AMD projects name their targets as a matter of course, and each would cost a whole compile.
        """
        return self._available(sorted(self._exact_matches)) if self._unit.vendor == "nvidia" else []

    def _available(self, names: Sequence[str]) -> list[Target]:
        unit = self._unit
        loaded = unit.variant.loaded
        seen = {loaded[gpu].source if gpu in loaded else gpu for gpu in unit.targets}
        found = (target(name) for name in dict.fromkeys(names))
        others = (gpu for gpu in found if gpu not in seen and gpu not in unit.targets)
        return [gpu for gpu in others if gpu.vendor == unit.vendor and unit.toolchain.builds_for(gpu)]

    def _compile(self, other: Target) -> TargetCode:
        return self._unit.runner.map_jobs(lambda gpu: compile_for(self._unit, gpu), [other])[0]

    def _sketch(self, other: Target) -> TargetCode:
        return self._unit.runner.map_jobs(lambda gpu: sketch(self._unit, gpu), [other])[0] or self.compiled(
            other
        )

    def _compile_with_lines(self, on: Target) -> dict[str, DeviceCode]:
        [emitted] = self._unit.runner.map_jobs(self._unit.emit_with_lines, [on])
        return {} if isinstance(emitted, Failure) else emitted.named


def _build(kernel: KernelFacts, on: Target, code: TargetCode) -> Build | None:
    own = code.emitted.named.get(kernel.name) if code.emitted else None
    return Build(target=on, code=own) if own else None
