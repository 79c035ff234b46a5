"""Compiles one file's device code as exactly as the rules need, and joins its kernels to their launches."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import structs

from launchfit.cpp.guards import mentions_gpu_macro
from launchfit.cpp.records import Declaration
from launchfit.evidence.source.compile import diagnostics
from launchfit.evidence.source.compile.link import Linker
from launchfit.evidence.source.compile.target_code import Exact, TargetCode, compile_for
from launchfit.evidence.source.compile.unit import Failure, Unit
from launchfit.evidence.source.declared import Declared, blamed_kernels, definition_of, evaluated
from launchfit.evidence.source.host.arch_macro import with_arch_macro
from launchfit.evidence.source.host.job import Figures
from launchfit.evidence.source.host.launches import Launches, in_doubt
from launchfit.evidence.source.lazy import SourceFacts
from launchfit.evidence.source.shortcuts import sketch
from launchfit.facts.build import Bound, DeviceCode
from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.facts.names import best_matches
from launchfit.facts.site import UNREAD, HostCode, HostKernel, LaunchSite, largest_blocks
from launchfit.place import Place
from launchfit.targets import Target

_DEVICE_CODE = re.compile(r"__(global|device|constant|managed)__|launch_bounds")
_MOST_ERRORS = 200
_MOST_OTHERS_TRIED = 3

FileCode = Mapping[Target, TargetCode]
NeedsRealCode = Callable[[KernelFacts, Build], bool]


class Needs(NamedTuple):
    """The compiles that the rules need."""

    exact: Exact
    """The facts for which every kernel's code must be exact."""
    real_code: Sequence[NeedsRealCode]
    """Tests, each of which says whether one kernel's code must be exact for all facts."""
    trials: Sequence[Callable[[KernelFacts, Build], Bound | None]]


@dataclass(frozen=True, eq=False)
class Compilation:
    unit: Unit
    host: HostCode
    kernels: dict[str, KernelFacts]
    failures: dict[Target, Failure]
    compiles_somewhere: bool
    """False if the file is at fault, and not a target."""
    is_sketched: bool


def compile_file(unit: Unit, host: HostCode, launches: Launches, linker: Linker, needs: Needs) -> Compilation:
    code = _device_code(unit, host, launches, needs)
    code = {target: _linked(unit, target, own, linker) for target, own in code.items()}
    figures = _figures(host, code)
    if any(figures.values()):
        [host] = unit.runner.map_jobs(lambda same_unit: launches.programs.read(same_unit, figures), [unit])
    texts = {target: own.text for target, own in code.items() if own.text}
    host = with_arch_macro(launches.programs, unit, host, texts, figures)
    kernels = _Kernels(unit, host, launches, code)
    compiles_somewhere = len(kernels.failures) < len(code) or _fault_is_the_targets(unit, code, kernels.lazy)
    kernels.add_refusals(is_worth_blaming=compiles_somewhere)
    _add_trials(unit, code, kernels.by_name.values(), needs)
    kernels.add_bounded_functions()
    is_sketched = any(own.exact != Exact.ALL for own in code.values())
    return Compilation(unit, host, kernels.by_name, kernels.failures, compiles_somewhere, is_sketched)


def _device_code(unit: Unit, host: HostCode, launches: Launches, needs: Needs) -> FileCode:
    """Returns each target's code. This is the only place that decides whether a sketch is enough."""

    def sketches(targets: Sequence[Target]) -> FileCode | None:
        made = unit.runner.map_jobs(lambda target: sketch.sketch(unit, target), targets)
        code = {target: own for target, own in zip(targets, made, strict=True) if own}
        if len(code) < len(targets):
            return None
        for kernel in _Kernels(unit, host, launches, code).by_name.values():
            tests = (*needs.real_code, _answers_matter) if kernel.name in host.asks_about else needs.real_code
            if any(test(kernel, build) for build in kernel.builds.values() for test in tests):
                return None
        return code

    if _is_host_code_alone(unit, host):
        texts = zip(unit.targets, unit.runner.map_jobs(unit.text, unit.targets), strict=True)
        return {
            target: TargetCode(Exact.ALL, failure=text)
            if isinstance(text, Failure)
            else TargetCode(Exact.ALL, text)
            for target, text in texts
        }
    # One target mostly tells whether the others are worth sketching.
    if needs.exact in sketch.EXACT_FOR and sketches(unit.targets[:1]) and (code := sketches(unit.targets)):
        return code
    compiled = unit.runner.map_jobs(lambda target: compile_for(unit, target), unit.targets)
    return dict(zip(unit.targets, compiled, strict=True))


def _is_host_code_alone(unit: Unit, host: HostCode) -> bool:
    """Returns whether the front end accepted the file and found no kernel, and no GPU changes its text."""
    if host.unread or host.kernels or host.sites or unit.is_relocatable:
        return False
    files = map(unit.tools.source_file, unit.own_files)
    return not any(mentions_gpu_macro(file) or _DEVICE_CODE.search(file.code) for file in files)


def _answers_matter(kernel: KernelFacts, build: Build) -> bool:
    """Returns whether what the runtime tells host code about a kernel is likely to change a verdict."""
    target, code = build.target, build.code
    most_smem = target.default_smem_per_block - code.smem_at_most
    # A kernel that nothing launches is queried in order to choose among the others.
    return not (kernel.sites and code.launch_bound) or any(
        sizes.cluster
        or any(span.may_exceed(code.launch_bound) for span in sizes.threads)
        or any(span.may_exceed(most_smem) and span.basis != "constant" for span in sizes.smem)
        for _, sizes in kernel.launches_on(target)
    )


def _linked(unit: Unit, target: Target, code: TargetCode, linker: Linker) -> TargetCode:
    """Takes the linker's figures for each kernel that calls a function under `-rdc`, which has no others."""
    kernels = code.emitted.kernels if code.emitted and not code.failure else {}
    waiting = {symbol for symbol, kernel in kernels.items() if unit.awaits_linking(kernel)}
    can_link = waiting and unit.is_relocatable and not unit.flags.link_time
    linked = linker.usage(unit, target) if can_link else {}
    if isinstance(linked, Failure):
        return replace(code, failure=linked)
    usage = {symbol: (linked if symbol in waiting else code.usage).get(symbol) for symbol in kernels}
    return replace(code, usage={symbol: own for symbol, own in usage.items() if own})


def _figures(host: HostCode, code: FileCode) -> Figures:
    """Returns the figures of the kernels that host code queries, under the names that it has for them."""
    figures: Figures = {}
    for target, own in code.items():
        named = own.emitted.named if own.emitted and not own.failure else {}
        figures[target.name] = {
            name: usage.kernel
            for name in host.asks_about
            if len(found := best_matches(name, named, "compiler")) == 1
            and (usage := own.usage.get(named[found[0]].symbol))
        }
    return figures


class _Kernels:
    """Joins one file's device code to its launches."""

    def __init__(self, unit: Unit, host: HostCode, launches: Launches, code: FileCode) -> None:
        self._unit, self._host, self._launches, self._code = unit, host, launches, code
        self._hosted = {kernel.name: kernel for kernel in host.kernels}
        self.failures = {target: own.failure for target, own in code.items() if own.failure}
        self.lazy = SourceFacts(unit)
        self.by_name: dict[str, KernelFacts] = {}
        for target, own in code.items():
            self._add_builds(target, own)
        self._add_launches()

    def _facts(self, name: str, place: Place | None = None) -> KernelFacts:
        if name not in self.by_name:
            variant = self._unit.variant
            self.by_name[name] = KernelFacts(
                name=name,
                place=place or (self._hosted[name].place if name in self._hosted else None),
                targets=variant.judged,
                provides=Evidence.LAUNCHES | Evidence.SOURCE,
                lazy=self.lazy,
                failed_on=self.failures,
                cuda_release=self._unit.toolchain.cuda_release,
                origins=variant.origins,
                no_image=variant.no_image,
                products=self._unit.products,
            )
        return self.by_name[name]

    def _add_builds(self, target: Target, own: TargetCode) -> None:
        declared, rank = Declared(own.declarations), {name: at for at, name in enumerate(self._hosted)}
        named = own.emitted.named if own.emitted else {}
        loaded = self._unit.variant.loaded.get(target)
        # Code for an `a` variant may have more static shared memory.
        as_built = structs.replace(target, suffix=loaded.machine.suffix) if loaded else target
        # The host's order makes a finding name the same instantiation whichever targets are selected.
        for name in sorted(named, key=lambda name: rank.get(name, len(rank))):
            declarations = declared.of(name, self._hosted[name].place if name in self._hosted else None)
            kernel = self._facts(name, definition_of(declarations))
            if not own.failure:
                kernel.builds[target.name] = Build(
                    target=as_built,
                    code=named[name],
                    usage=own.usage.get(named[name].symbol),
                    declarations=declarations,
                    is_sketch=own.exact != Exact.ALL,
                )

    def _add_launches(self) -> None:
        unit, host, launches, compiled = self._unit, self._host, self._launches, dict(self.by_name)
        for site in launches.of(unit, host):
            names = best_matches(site.kernel, compiled, "compiler") if site.kernel else []
            for name in names or [site.kernel or ""]:
                self._facts(name).sites.append(in_doubt(site) if len(names) > 1 else site)
        for detour in host.detours:
            first = (*detour.taken, *detour.missed)[0].kernel or ""
            self._facts(next(iter(best_matches(first, compiled, "compiler")), first)).detours.append(detour)
        for kernel in list(self.by_name.values()):
            if kernel.place and any(build.code.launches_kernels for build in kernel.builds.values()):
                sizes, reason = dict.fromkeys(kernel.builds, UNREAD), "launches from device code are not read"
                self._facts("").sites.append(
                    LaunchSite(kernel=None, place=kernel.place, sizes=sizes, unread=reason)
                )
            hosted = self._hosted.get(kernel.name)
            kernel.sites += map(launches.completed, self._unseen(kernel, hosted))
            kernel.is_named = bool(hosted and hosted.is_named)
            kernel.max_threads_is_queried = bool(hosted and hosted.max_threads_is_queried)
            kernel.settings = [setting for setting in host.settings if setting.kernel == kernel.name]
            kernel.largest_block = largest_blocks([*kernel.sites, *launches.elsewhere(kernel.name, unit)])

    def _unseen(self, kernel: KernelFacts, hosted: HostKernel | None) -> list[LaunchSite]:
        """Returns a placeholder for a kernel's launches that may exist but were not read."""
        if self._host.unread:
            reason = "its launches were not read"
        elif hosted and hosted.escapes:
            reason = "its address goes to code that was not read"
        elif hosted and hosted.exported and not kernel.sites and self._launches.are_incomplete:
            reason = "a file whose launches were not read may launch it"
        else:
            return []
        place = kernel.place or Place(self._unit.file)
        sizes = {target.name: UNREAD for target in self._unit.targets}
        return (
            [LaunchSite(kernel=kernel.name, place=place, sizes=sizes, unread=reason)] if kernel.name else []
        )

    def add_refusals(self, *, is_worth_blaming: bool) -> None:
        unit = self._unit
        for target, failure in self.failures.items():
            own = self._code[target]
            if (
                own.emitted
                and unit.vendor == "nvidia"
                and not any(error.static_smem for error in failure.errors)
            ):
                failure = unit.runner.map_jobs(lambda on: _with_lines(unit, on), [target])[0] or failure
            seen = [own] if own.text else self._code.values()
            declarations: list[Declaration] = [
                declaration for code in seen for declaration in code.declarations
            ]
            is_unnamed = any(not error.symbols for error in failure.errors)
            outline = unit.outline(own.text) if own.text and is_unnamed and is_worth_blaming else None
            declared = Declared(declarations)
            for error in failure.errors[:_MOST_ERRORS]:
                for name in blamed_kernels(error, self.by_name, declarations, outline) or [""]:
                    kernel = self._facts(name)
                    kernel.place = definition_of(declared.of(name, kernel.place)) or kernel.place
                    kernel.refused.setdefault(target.name, error)

    def add_bounded_functions(self) -> None:
        """Adds the functions that have a bound but are not kernels, so that a rule can report the bound."""
        for target, own in self._code.items():
            for declaration in own.declarations:
                if not declaration.is_kernel and not own.failure:
                    declarations = (evaluated(declaration, ()),)
                    build = Build(target=target, code=DeviceCode(symbol=""), declarations=declarations)
                    self._facts(declaration.name, declaration.place).builds.setdefault(target.name, build)


def _with_lines(unit: Unit, target: Target) -> Failure | None:
    """Returns the assembler's errors again, with the source lines that they come from."""
    emitted = unit.emit_with_lines(target)
    again = emitted if isinstance(emitted, Failure) else unit.assemble(emitted, target, ())
    return again if isinstance(again, Failure) else None


def _fault_is_the_targets(unit: Unit, code: FileCode, lazy: SourceFacts) -> bool:
    """Returns whether some other target compiles the file, where no selected one does."""
    failures = [own.failure for own in code.values() if own.failure]
    if all(error.static_smem or error.parameters for failure in failures for error in failure.errors):
        return True
    if any(diagnostics.missing_header(failure.messages) for failure in failures):
        return False
    # Most errors of the front end are plain mistakes, not worth a compile for every target.
    most = None if any(own.emitted for own in code.values()) else _MOST_OTHERS_TRIED
    return any(not lazy.compiled(other).failure for other in lazy.reference_targets()[:most])


def _add_trials(unit: Unit, code: FileCode, kernels: Iterable[KernelFacts], needs: Needs) -> None:
    def attempt(target: Target, wishes: list[tuple[Build, Bound]]) -> None:
        bounds, emitted = {build.code.symbol: bound for build, bound in wishes}, code[target].emitted
        assert emitted
        if isinstance(usage := unit.assemble(emitted, target, bounds, bounds), dict):
            for build, bound in wishes:
                build.trials[bound] = usage[build.code.symbol]

    for trial in needs.trials:
        wishes: dict[Target, list[tuple[Build, Bound]]] = defaultdict(list)
        for kernel in kernels:
            for target in unit.variant.judged:
                build = kernel.builds.get(target.name)
                if build and not unit.awaits_linking(build.code) and (bound := trial(kernel, build)):
                    wishes[target].append((build, bound))
        unit.runner.map_jobs(lambda pair: attempt(*pair), wishes.items())
