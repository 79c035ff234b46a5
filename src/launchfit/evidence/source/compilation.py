"""Compiles one file only as far as can change a verdict, and gathers the facts about its kernels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from launchfit.cpp.names import bare_name
from launchfit.evidence.source import diagnostics
from launchfit.evidence.source.arch_macro import with_arch_macro
from launchfit.evidence.source.declared import Declared, blamed_kernels, definition_of, evaluated
from launchfit.evidence.source.emitter import Emitter, are_few, is_costly
from launchfit.evidence.source.host.job import Figures
from launchfit.evidence.source.lazy import SourceFacts
from launchfit.evidence.source.link import Linker
from launchfit.evidence.source.sites import Launches, in_doubt
from launchfit.evidence.source.unit import Emitted, Failure, Unit
from launchfit.facts.build import Bound, DeviceCode, Usage
from launchfit.facts.kernel import Build, Evidence, KernelFacts
from launchfit.facts.names import best_matches
from launchfit.facts.site import UNREAD, HostCode, HostKernel, LaunchSite, Sizes, highest, largest_blocks
from launchfit.model.judge import blocks_per_sm, register_ceiling
from launchfit.model.kernel import Kernel
from launchfit.place import Place
from launchfit.targets import Target, known_targets, target

_MOST_ERRORS = 200
_MOST_WITNESSES = 3
_SMALL_FRAME = 1024
"""In bytes. The driver gives every thread this much."""
_MARGIN = 0.8
"""A kernel above this share of the registers that its block allows is compiled from the target's own PTX."""


class Demand(NamedTuple):
    """What the rules want compiled."""

    needs_usage: Sequence[Callable[[KernelFacts, Build], bool]]
    trials: Sequence[Callable[[KernelFacts, Build], Bound | None]]
    everything: bool


class Compilation:
    def __init__(
        self, unit: Unit, host: HostCode, launches: Launches, linker: Linker, demand: Demand
    ) -> None:
        self.unit, self.host, self._launches, self._demand = unit, host, launches, demand
        self.kernels: dict[str, KernelFacts] = {}
        self.compiles_somewhere = True
        self.emitter = emitter = Emitter(unit, shares_nothing=demand.everything)
        self._texts, self._emitted, self.failures = emitter.texts, emitter.emitted, emitter.failures
        self._usage: dict[Target, dict[str, Usage]] = {}
        self._from_build: set[Target] = set()
        """The targets whose figures are those of the build's machine code."""
        self._from_excerpts: set[Target] = set()
        self._questions: dict[tuple[Target, bool], list[DeviceCode]] = {}
        self._linker = linker
        self._linked: dict[Target, dict[str, Usage]] = {}
        self._lazy = SourceFacts(self.unit, self._texts, self._emitted)

    def run(self) -> None:
        unit = self.unit
        self.emitter.preprocess()
        self.emitter.emit_for_all(sketched=self._is_costly() and self._may_need_few_figures())
        self._settle()
        figures = self._figures()
        if any(figures.values()):
            [self.host] = unit.runner.each(lambda each: self._launches.programs.read(each, figures), [unit])
        self.host = with_arch_macro(self._launches.programs, unit, self.host, self._texts, figures)
        self._settle()
        self._add_refusals()
        self._add_trials()
        self._add_jit()
        self._add_bounded_functions()

    def _is_costly(self) -> bool:
        has_library_kernels = any(site.library for site in self.host.sites)
        return has_library_kernels or any(
            is_costly(len(self.host.kernels), each) for each in self._texts.values()
        )

    def _may_need_few_figures(self) -> bool:
        """Only a guess, so as not to pay for a sketch and then for the real code."""
        if self._demand.everything or self.host.unread or not self._texts:
            return False
        on, text = next(iter(self._texts.items()))
        declared, always_fits = (
            Declared(text.digest.declarations),
            register_ceiling(on.max_registers_per_thread, on),
        )
        wanted = set()
        for site in self._launches.of(self.unit, self.host):
            is_wide = any(
                span.may_exceed(always_fits) for sizes in site.sizes.values() for span in sizes.threads
            )
            if is_wide and not (
                site.library or any(each.written for each in declared.of(site.kernel or "", None))
            ):
                wanted.add(bare_name(site.kernel or ""))
        return "" not in wanted and are_few(wanted, [each.name for each in self.host.kernels])

    def _settle(self) -> None:
        """Shared PTX and excerpts are screens: a target with anything amiss or close gets its own compile."""
        while True:
            self._gather()
            lacking = [each for each in self._emitted if self._lacks_figures(each)]
            for take in (self._take_figures_from_build, self._take_figures_from_an_excerpt):
                taken = self.unit.runner.each(take, lacking)
                lacking = [each for each, done in zip(lacking, taken, strict=True) if not done]
            self._make_real(each for each in lacking if self._wanted(each))
            self._assemble({each: self._wanted(each) for each in self._emitted if self._lacks_figures(each)})
            self._link(
                each for each in self._emitted if each not in self.failures and each not in self._linked
            )
            self._gather()
            screened = [
                on for on, its in self._emitted.items() if its.target != on or on in self._from_excerpts
            ]
            screened = [each for each in screened if each not in self._from_build]
            doubts = self.unit.runner.each(self._is_doubtful, screened)
            doubtful = [each for each, doubt in zip(screened, doubts, strict=True) if doubt]
            if not doubtful:
                return
            if excerpted := [each for each in doubtful if each in self._from_excerpts]:
                self._make_real(excerpted)
                continue
            for each in doubtful:
                self._usage.pop(each, None)
            self.emitter.emit_own(doubtful)

    def _make_real(self, targets: Iterable[Target]) -> None:
        changed = self.emitter.make_real(targets)
        for each in {*changed} - self._from_build:
            self._usage.pop(each, None)
            self._from_excerpts.discard(each)
        if changed:
            self._gather()

    def _lacks_figures(self, on: Target) -> bool:
        """With none wanted, ptxas still checks instructions. What a low target accepts, later ones do."""
        if on in self.failures:
            return False
        is_unchecked = on not in self._usage and self._emitted[on].target == on
        return is_unchecked or bool(self._wanted(on) - self._usage.get(on, {}).keys())

    def _take_figures_from_build(self, on: Target) -> bool:
        if self._demand.everything or self.unit.is_relocatable:
            return False
        if (usage := self.emitter.built.usage(on, self._in_question(on))) is None:
            self._from_build.discard(on)
            return False
        self._usage[on] = usage
        self._from_build.add(on)
        return True

    def _take_figures_from_an_excerpt(self, on: Target) -> bool:
        emitted, wanted = self._emitted[on], self._wanted(on)
        if self.unit.is_relocatable or not (wanted and (excerpt := self.emitter.excerpt(on, wanted))):
            return False
        # The other kernels' instructions are checked too.
        is_unchecked = emitted.target == on and emitted.key != excerpt.key
        if is_unchecked and isinstance(self.unit.assemble(emitted, on, ()), Failure):
            return False
        if isinstance(usage := self.unit.assemble(excerpt, on, wanted), Failure):
            return False
        self._usage[on] = {symbol: usage[symbol] for symbol in wanted}
        self._from_excerpts.add(on)
        return True

    def _assemble(self, symbols: dict[Target, set[str]]) -> None:
        self.emitter.keep(
            self._usage, symbols, lambda on: self.unit.assemble(self._emitted[on], on, symbols[on])
        )

    def _link(self, targets: Iterable[Target]) -> None:
        for on in targets if self.unit.is_relocatable and not self.unit.flags.link_time else ():
            if any(self.unit.awaits_linking(code) for code in self._in_question(on)):
                self._linked[on] = self._linker.usage(self.unit, on)

    def _wanted(self, on: Target, *, jit: bool = False) -> set[str]:
        in_question = self._in_question(on, jit=jit)
        return {
            code.symbol for code in in_question if on.vendor == "amd" or not self.unit.awaits_linking(code)
        }

    def _in_question(self, on: Target, *, jit: bool = False) -> list[DeviceCode]:
        """The kernels whose figures can change a verdict."""
        if (on, jit) not in self._questions:
            self._questions[on, jit] = self._find_in_question(on, jit=jit)
        return self._questions[on, jit]

    def _find_in_question(self, on: Target, *, jit: bool) -> list[DeviceCode]:
        everything = self._demand.everything or on.vendor == "amd"
        return [
            build.code
            for kernel in self.kernels.values()
            if (build := (kernel.jit if jit else kernel.builds).get(on.name))
            and (
                everything
                or (kernel.name in self.host.asks_about and _answers_matter(kernel, build))
                or any(need(kernel, build) for need in self._demand.needs_usage)
            )
        ]

    def _is_doubtful(self, on: Target) -> bool:
        if on in self.failures or self._emitted[on].target in self.failures:
            return True
        near = set(self._near_a_limit(on))
        return bool(near) and (on in self._from_excerpts or not self.emitter.confirms(on, near))

    def _near_a_limit(self, on: Target) -> Iterator[str]:
        for kernel in self.kernels.values():
            if (build := kernel.builds.get(on.name)) and (usage := build.usage):
                threads = min(
                    kernel.largest_block.get(on.name) or on.max_threads_per_block, on.max_threads_per_block
                )
                padded = min(int(usage.registers / _MARGIN), on.max_registers_per_thread)
                close = not build.launch_bound and register_ceiling(padded, on) < threads
                cooperative = any(
                    sizes.cooperative
                    and not _stays_resident(replace(usage.kernel, registers=padded), sizes, on)
                    for _, sizes in kernel.launches_on(on)
                )
                is_deep = on in self._from_excerpts and (usage.stack or 0) > _SMALL_FRAME
                if close or cooperative or is_deep or (build.launch_bound and usage.spill_bytes):
                    yield build.code.symbol

    def _facts(self, name: str, place: Place | None = None) -> KernelFacts:
        if name not in self.kernels:
            self.kernels[name] = KernelFacts(
                name=name,
                place=place,
                targets=self.unit.targets,
                provides=Evidence.LAUNCHES | Evidence.SOURCE,
                lazy=self._lazy,
                failed_on=self.failures,
                cuda_release=self.unit.toolchain.cuda_release,
            )
        return self.kernels[name]

    def _gather(self) -> None:
        self.kernels, self._questions = {}, {}
        hosted = {kernel.name: kernel for kernel in self.host.kernels}
        rank = {name: at for at, name in enumerate(hosted)}
        for each in self.unit.targets:
            if not (emitted := self._emitted.get(each)):
                continue
            declared, usage = Declared(self._texts[each].digest.declarations), self._usage.get(each, {})
            # The first of equals stands for them in a finding, whichever way the code was had.
            for name, code in sorted(emitted.named.items(), key=lambda pair: rank.get(pair[0], len(rank))):
                named_at = hosted[name].place if name in hosted else None
                declarations = declared.of(name, named_at)
                kernel = self._facts(name, definition_of(declarations) or named_at)
                if each not in self.failures:
                    figures = self._linked.get(each, {}) if self.unit.awaits_linking(code) else usage
                    known = figures.get(code.symbol)
                    kernel.builds[each.name] = Build(
                        target=each, code=code, usage=known, declarations=declarations
                    )
        compiled = dict(self.kernels)
        for site in self._launches.of(self.unit, self.host):
            names = best_matches(site.kernel, compiled, "compiler") if site.kernel else []
            for name in names or [site.kernel or ""]:
                named_at = hosted[name].place if name in hosted else None
                self._facts(name, named_at).sites.append(in_doubt(site) if len(names) > 1 else site)
        for kernel in list(self.kernels.values()):
            if kernel.place and any(build.code.launches_kernels for build in kernel.builds.values()):
                sizes, reason = dict.fromkeys(kernel.builds, UNREAD), "launches from device code are not read"
                self._facts("").sites.append(
                    LaunchSite(kernel=None, place=kernel.place, sizes=sizes, unread=reason)
                )
            kernel.sites += map(self._launches.completed, self._unseen(kernel, hosted.get(kernel.name)))
            kernel.is_named = kernel.name in hosted and hosted[kernel.name].is_named
            kernel.settings = [each for each in self.host.settings if each.kernel == kernel.name]
            kernel.largest_block = largest_blocks(
                [*kernel.sites, *self._launches.elsewhere(kernel.name, self.unit)]
            )

    def _unseen(self, kernel: KernelFacts, hosted: HostKernel | None) -> Iterable[LaunchSite]:
        """Launches that there must be, or may be, but that were not read."""
        reasons = []
        if self.host.unread:
            reasons.append("its launches were not read")
        elif hosted and hosted.escapes:
            reasons.append("its address goes to code that was not read")
        elif hosted and hosted.exported and not kernel.sites and self._launches.are_incomplete:
            reasons.append("a file whose launches were not read may launch it")
        place, sizes = (
            kernel.place or Place(self.unit.file),
            dict.fromkeys((t.name for t in self.unit.targets), UNREAD),
        )
        sites = [
            LaunchSite(kernel=kernel.name, place=place, sizes=sizes, unread=reason) for reason in reasons
        ]
        return sites if kernel.name else ()

    def _figures(self) -> Figures:
        """Of the kernels that host code asks the runtime about, by the names that it has for them."""
        asked = {
            name: found[0]
            for name in self.host.asks_about
            if len(found := best_matches(name, self.kernels, "compiler")) == 1
        }
        return {
            each.name: {
                name: build.usage.kernel
                for name, own in asked.items()
                if (build := self.kernels[own].builds.get(each.name)) and build.usage
            }
            for each in self.unit.targets
        }

    def _add_refusals(self) -> None:
        unit = self.unit
        if len(self.failures) == len(unit.targets):
            self.compiles_somewhere = self._fault_is_the_targets()
        for each, failure in self.failures.items():
            text, emitted = self._texts.get(each), self._emitted.get(each)
            if (
                text
                and emitted
                and unit.vendor == "nvidia"
                and not any(e.static_smem for e in failure.errors)
            ):
                [failure] = unit.runner.each(lambda on: self._with_lines(on, self.failures[on]), [each])
            declarations = [
                one for seen in ([text] if text else self._texts.values()) for one in seen.digest.declarations
            ]
            unnamed = any(not error.symbols for error in failure.errors)
            outline = unit.outline(text) if text and unnamed and self.compiles_somewhere else None
            for error in failure.errors[:_MOST_ERRORS]:
                for name in blamed_kernels(error, self.kernels, declarations, outline) or [""]:
                    kernel = self._facts(name)
                    kernel.place = (
                        definition_of(Declared(declarations).of(name, kernel.place)) or kernel.place
                    )
                    kernel.refused.setdefault(each.name, error)

    def _with_lines(self, on: Target, failure: Failure) -> Failure:
        emitted = self.unit.emit(on, self._texts[on], lines=True)
        again = emitted if isinstance(emitted, Failure) else self.unit.assemble(emitted, on, ())
        return again if isinstance(again, Failure) else failure

    def _fault_is_the_targets(self) -> bool:
        """Where nothing that was asked for compiles: whether some other target does."""
        failures = self.failures.values()
        if all(error.static_smem or error.parameters for failure in failures for error in failure.errors):
            return True
        if any(diagnostics.missing_header(failure.messages) for failure in failures):
            return False

        def assembles(witness: Target) -> bool:
            compiled = self._lazy.unasked(witness)
            outcome = (
                compiled
                and self.unit.runner.each(lambda on: self.unit.assemble(compiled[1], on, ()), [witness])[0]
            )
            return isinstance(outcome, dict)

        # Most errors of the front end are plain mistakes, not worth a compile for every target.
        most = None if self._emitted else _MOST_WITNESSES
        return any(map(assembles, self._lazy.witnesses()[:most]))

    def _add_trials(self) -> None:
        def attempt(work: tuple[Target, list[tuple[Build, Bound]]]) -> None:
            on, wishes = work
            bounds = {build.code.symbol: bound for build, bound in wishes}
            usage = self.unit.assemble(self._emitted[on], on, bounds, bounds)
            for build, bound in wishes:
                if isinstance(usage, dict):
                    build.trials[bound] = usage[build.code.symbol]

        for trial in self._demand.trials:
            wishes: dict[Target, list[tuple[Build, Bound]]] = defaultdict(list)
            for kernel in self.kernels.values():
                for build in kernel.builds.values():
                    if not self.unit.awaits_linking(build.code) and (bound := trial(kernel, build)):
                        wishes[build.target].append((build, bound))
            self.unit.runner.each(attempt, wishes.items())

    def _add_jit(self) -> None:
        """What the flags, as they stand, leave to the driver to compile from older PTX."""
        sources: dict[Target, Emitted] = {}
        for each in self.unit.targets:
            older = _jit_source(each, self.unit.flags.native, self.unit.flags.portable)
            if not older or each in self.failures or not self.unit.toolchain.builds_for(older):
                continue
            unasked = None if older in self.unit.targets else self._lazy.unasked(older)
            emitted = unasked[1] if unasked else self._emitted.get(older)
            if emitted is None or emitted is self._emitted[each]:
                continue
            sources[each] = emitted
            for name, code in emitted.named.items():
                if (kernel := self.kernels.get(name)) and (own := kernel.builds.get(each.name)):
                    frozen = older.name.replace("sm_", "compute_")
                    kernel.jit[each.name] = Build(
                        target=each, code=code, declarations=own.declarations, jit_from=frozen
                    )

        def assemble(on: Target) -> None:
            symbols = self._wanted(on, jit=True)
            usage = self.unit.assemble(sources[on], on, symbols) if symbols else {}
            for kernel in self.kernels.values():
                if (
                    (build := kernel.jit.get(on.name))
                    and isinstance(usage, dict)
                    and not self.unit.awaits_linking(build.code)
                ):
                    build.usage = usage.get(build.code.symbol)

        self.unit.runner.each(assemble, sources)

    def _add_bounded_functions(self) -> None:
        for each, text in self._texts.items():
            for declaration in text.digest.declarations:
                if not declaration.is_kernel and each not in self.failures:
                    build = Build(
                        target=each, code=DeviceCode(symbol=""), declarations=(evaluated(declaration, ()),)
                    )
                    self._facts(declaration.name, declaration.place).builds.setdefault(each.name, build)


def _stays_resident(kernel: Kernel, sizes: Sizes, on: Target) -> bool:
    """Whether a grid of so many blocks for each SM fits, which leaves no limit to be worked out."""
    threads, smem = highest(sizes.threads), highest(sizes.smem)
    if not threads or smem is None or min(threads, smem) < 0:
        return False
    return sizes.fits_each_sm(blocks_per_sm(kernel, threads, smem, on))


def _answers_matter(kernel: KernelFacts, build: Build) -> bool:
    """Whether what the runtime tells host code about a kernel can change a verdict."""
    on, code = build.target, build.code
    most_threads = code.launch_bound or register_ceiling(on.max_registers_per_thread, on)
    most_smem = on.default_smem_per_block - code.smem_at_most

    def matter_to(sizes: Sizes) -> bool:
        is_large = any(span.may_exceed(most_smem) for span in sizes.smem)
        doubts = (sizes.dispatch, *(span.dispatch for span in sizes.smem))
        is_steered = any(doubt and doubt.likely for doubt in doubts)
        return (
            bool(sizes.cluster)
            or any(span.may_exceed(most_threads) for span in sizes.threads)
            or (is_large and (is_steered or any(span.basis != "constant" for span in sizes.smem)))
            or (is_steered and code.body.kind != "works")
        )

    # One that nothing launches is asked about for the sake of others.
    return not kernel.sites or any(matter_to(sizes) for _, sizes in kernel.launches_on(on))


def _jit_source(gpu: Target, native: Sequence[str], portable: Sequence[str]) -> Target | None:
    """The newest PTX that a GPU can compile, if there is no machine code that it can load."""

    def known(names: Sequence[str]) -> list[Target]:
        spelt = {each.name for each in known_targets()}
        return [target(name) for name in names if name.rstrip("af") in spelt and name.startswith("sm_")]

    version = gpu.compute_capability
    loadable = (each for each in known(native) if each.compute_capability[0] == version[0])
    if gpu.vendor != "nvidia" or any(
        each.base == gpu.base or (each.suffix != "a" and each.compute_capability < version)
        for each in loadable
    ):
        return None
    older = [each for each in known(portable) if not each.suffix and each.compute_capability < version]
    return max(older, key=lambda each: each.compute_capability, default=None)
