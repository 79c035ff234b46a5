"""Lists the legal bounds and register caps of the kernels that ran, one for each distinct machine code."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import prod

from launchfit.commands.check.plan import Inputs, plan
from launchfit.commands.check.request import Progress
from launchfit.cpp.edits import Splice, applied
from launchfit.cpp.heads import BoundSpot, Head, chosen_by, guarded
from launchfit.evidence.run.timing import Timing
from launchfit.evidence.source.compile.unit import Unit
from launchfit.facts.provenance import Remarks
from launchfit.jobs.runner import Resources
from launchfit.jobs.session import open_runner
from launchfit.model.judge import blocks_per_sm, max_threads, most_resident, register_cap
from launchfit.remedy.compiler import CompiledFile, compile_one
from launchfit.remedy.min_blocks import on_architectures
from launchfit.remedy.mirror import mirrored
from launchfit.remedy.subjects import Subject
from launchfit.remedy.threads import spellings
from launchfit.remedy.tuning.search import BoundSearch
from launchfit.results.tuning import Candidate
from launchfit.targets import Target

_SILENCE = "launchfit: ignore[bound-dropped]"
_THREAD_STEP, _REGISTER_STEP = 128, 8
_FIRST_WITH_CAPS = (12, 4)

_Outcome = dict[str, CompiledFile]
"""Maps each instantiation of a kernel to the compile that holds it."""


@dataclass(eq=False)
class Tunable:
    """A kernel that ran, on the architecture that it ran on."""

    subject: Subject
    target: Target
    timing: Timing
    unpatched: _Outcome = field(default_factory=dict)
    outcomes: dict[str, _Outcome] = field(default_factory=dict)
    """Maps the text of a bound to its outcome."""

    def __post_init__(self) -> None:
        self.launches = [launch for launch in self.timing.times if launch.name in self.subject.names]
        spent: Counter[tuple[str, int]] = Counter()
        self.seen: dict[str, int] = {}
        for launch in self.launches:
            spent[launch.name, prod(launch.block)] += launch.nanoseconds
            self.seen[launch.name] = max(self.seen.get(launch.name, 0), prod(launch.block))
        [((self.main, self.main_threads), _)] = spent.most_common(1)
        self.definition = next(head for head in self.subject.heads if head.declaration.is_definition)
        self.builds = [build for _, build in self.subject.builds() if build.target == self.target]
        self.has_bound = any(build.written or build.code.register_limit for build in self.builds)

    @property
    def is_as_predicted(self) -> bool:
        """Says whether launchfit's compile gives what the user's build gave."""
        ran = {kernel.registers for kernel in self.timing.kernels if kernel.name == self.main}
        return self.unpatched[self.main].usage[self.main].registers in ran

    def splices(self, bound: str) -> list[Splice]:
        """Returns the edits that apply the bound on this architecture alone."""
        arm = on_architectures([self.target]), bound
        definition = self.definition
        if not self.has_bound:
            lines = [*guarded([arm]), f"// {_SILENCE} measured only on {self.target.base}"]
            return [definition.with_lines(lines)]
        found = []
        for head in self.subject.heads:
            own = [spot for spot in head.spots if _stands_under(spot, arm[0])]
            found += [spot.replaced(bound) for spot in own]
            found += [
                chosen_by(spot, [arm], spot.text(), self.subject.scope) for spot in head.spots if not own
            ]
        return found if bound else [*found, _silenced(definition)]

    def least_threads(self, name: str) -> int:
        """Returns the block that a bound must allow for an instantiation.

        An instantiation whose block neither the source nor the run shows must keep its largest one.
        """
        need = self.subject.need
        if name not in self.seen and any(kernel == name for kernel, _ in need.open):
            return max_threads(self.unpatched[name].usage[name].kernel, self.target)
        return max(need.on.get((name, self.target.name), 0), self.seen.get(name, 0))

    def sizes(self) -> list[str]:
        """Returns the spellings of the tightest first argument, best first. Compiling tells which hold."""
        need, written = (
            self.subject.need,
            next((build.written for build in self.builds if build.written), None),
        )
        needs = {name: threads for (name, on), threads in need.on.items() if on == self.target.name}
        needs |= {name: max(threads, needs.get(name, 0)) for name, threads in self.seen.items()}
        spelt = [size.at(self.definition) for size in spellings(self.subject, needs)]
        spots = [
            spot for spot in self.definition.spots if spot.name == "__launch_bounds__" and spot.arguments
        ]
        own = written.arguments[:1] if written else ()
        if written and len(spots) == 1:
            own = (spots[0].argument(0) or "",)
        return list(dict.fromkeys((*own, *spelt)))

    def bounds(self) -> Iterator[str]:
        """Yields the bounds and register caps to try, simplest first."""
        target, legal = self.target, [size for size in self.sizes() if self.is_legal(_bound(size))]

        def limits(size: str) -> list[int]:
            return [
                compiled.codes[name].launch_bound or 0
                for name, compiled in self.outcomes[_bound(size)].items()
            ]

        if self.has_bound:
            yield ""
        largest = max(map(self.least_threads, self.unpatched))
        if tight := min(legal, key=lambda size: sum(limits(size)), default=None):
            yield _bound(tight)
            yield from (
                _bound(tight, compiled)
                for compiled in range(1, most_resident(max(limits(tight)), target) + 1)
            )
        for threads in range(_THREAD_STEP, target.max_threads_per_block + 1, _THREAD_STEP):
            if threads > largest or (threads == largest and not tight):
                yield from (_bound(str(threads)), _bound(str(threads), 1))
        compiler = self.subject.compilations[0].unit.toolchain.compilers[0]
        if compiler.name == "nvcc" and tuple(map(int, compiler.version.split(".")[:2])) >= _FIRST_WITH_CAPS:
            # Fewer registers than fill an SM gain nothing.
            fewest = target.registers_per_sm // target.max_threads_per_sm // _REGISTER_STEP * _REGISTER_STEP
            most = register_cap(max(self.seen.values()), target)
            yield from (
                f"__maxnreg__({compiled})"
                for compiled in dict.fromkeys((*range(fewest, most, _REGISTER_STEP), most))
            )

    def is_legal(self, bound: str) -> bool:
        outcome = self.outcomes.get(bound, {})
        return outcome.keys() == self.unpatched.keys() and all(
            not compiled.usage[name].ignored
            and max_threads(compiled.usage[name].kernel, self.target) >= self.least_threads(name)
            for name, compiled in outcome.items()
        )

    def narrows(self, bound: str) -> bool:
        return any(
            max_threads(compiled.usage[name].kernel, self.target)
            < max_threads(self.unpatched[name].usage[name].kernel, self.target)
            for name, compiled in self.outcomes[bound].items()
        )

    def search(self) -> BoundSearch:
        legal = [bound for bound in self.bounds() if self.is_legal(bound)]
        if not self.is_proved:
            legal.sort(key=self.narrows)
        distinct = {self._code(self.unpatched): self.candidate(None)}
        for bound in legal:
            distinct.setdefault(self._code(self.outcomes[bound]), self.candidate(bound))
        original, *others = distinct.values()
        return BoundSearch(original, others, len(legal) + 1)

    @property
    def is_proved(self) -> bool:
        """Says whether the source rules out larger blocks than those known."""
        return self.subject.need.is_known and not self.subject.need.given

    def candidate(self, bound: str | None) -> Candidate:
        usage = (self.unpatched if bound is None else self.outcomes[bound])[self.main].usage[self.main]
        smem = self.subject.smem(self.main, self.target)
        blocks = blocks_per_sm(usage.kernel, self.main_threads, smem, self.target)
        return Candidate(bound, usage.registers, usage.spill_bytes, blocks)

    def _code(self, outcome: _Outcome) -> tuple[str, ...]:
        return tuple(outcome[name].digests[name] for name in sorted(self.seen))


def compile_candidates(
    tunables: Sequence[Tunable], inputs: Inputs, resources: Resources, progress: Progress
) -> None:
    """Compiles every candidate bound, and stores the results in each tunable's `outcomes`.

    It compiles from source, since a bound also changes the PTX. Each compile tries one bound of every kernel.
    """
    files = {file for tunable in tunables for file in tunable.subject.files}
    inputs = replace(inputs.only(files), targets=[tunables[0].target.name])
    macros = {tunable: f"LAUNCHFIT_BOUND_{at}" for at, tunable in enumerate(tunables)}
    contents = applied(splice for tunable, macro in macros.items() for splice in tunable.splices(macro))
    own = {
        file
        for tunable in tunables
        for compilation in tunable.subject.compilations
        for file in compilation.unit.own_files
    }

    def attempt(work: tuple[Unit, Mapping[Tunable, str]]) -> list[tuple[Tunable, str, CompiledFile]]:
        unit, bounds = work
        names = {name for tunable in bounds for name in tunable.subject.names}
        flags = (f"-D{macro}={bounds.get(tunable, '')}" for tunable, macro in macros.items())
        compiled = compile_one(unit, tunables[0].target, names.__contains__, *flags, digests=True)
        if compiled.failure and len(bounds) > 1:
            return [found for tunable in bounds for found in attempt((unit, {tunable: bounds[tunable]}))]
        return [(tunable, bound, compiled) for tunable, bound in bounds.items()]

    with mirrored(contents, own, inputs.sources) as mirror, open_runner(resources) as runner:
        planned = plan(mirror.inputs(inputs), runner, Remarks())
        # The flags may be those of a build for another GPU than the one that is tuned for.
        rebuilt = {unit.file for unit in planned if unit.variant.is_rebuild and unit.variant.judged}
        units = [unit for unit in planned if unit.variant.is_rebuild == (unit.file in rebuilt)]
        for wanted in (lambda tunable: map(_bound, tunable.sizes()), Tunable.bounds):
            work = []
            for unit in units:
                held = [tunable for tunable in tunables if mirror.real(unit.file) in tunable.subject.files]
                queues = [
                    [(tunable, bound) for bound in wanted(tunable) if bound not in tunable.outcomes]
                    for tunable in held
                ]
                work += [(unit, dict(filter(None, row))) for row in zip_longest(*queues)]
            progress("compiling candidates", 0, 0)
            for found in runner.map_jobs(attempt, work):
                for tunable, bound, compiled in found:
                    tunable.outcomes.setdefault(bound, {}).update(outcome_in(compiled, tunable.subject))


def outcome_in(compiled: CompiledFile, subject: Subject) -> _Outcome:
    return dict.fromkeys(sorted(subject.names & compiled.usage.keys()), compiled)


def _bound(size: str, blocks: int | None = None) -> str:
    return f"__launch_bounds__({size}, {blocks})" if blocks else f"__launch_bounds__({size})"


def _stands_under(spot: BoundSpot, condition: str) -> bool:
    """Says whether the line above the bound tests this condition, as an earlier `tune` leaves it."""
    document = spot.document
    above = document.line(max(document.line_at(spot.span.start) - 1, 1))
    return document.words(above) in (f"#if {condition}", f"#elif {condition}")


def _silenced(head: Head) -> Splice:
    at = head.keyword()
    return Splice(head.document, at, at, f"/* {_SILENCE} */ ")
