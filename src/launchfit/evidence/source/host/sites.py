"""Finds the launch sites in a file's host IR, and evaluates them as if on each target."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from launchfit.analysis.models.events import LaunchEvent, LibraryEvent, SettingEvent
from launchfit.analysis.models.execution import Executor
from launchfit.analysis.solve.solver import Solver
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.flat import Memo
from launchfit.analysis.symbolic.globals import Elsewhere
from launchfit.analysis.symbolic.program import LinkedProgram
from launchfit.analysis.symbolic.terms import Integer
from launchfit.evidence.source.host.answers import TargetAnswers
from launchfit.evidence.source.host.explanation import explain
from launchfit.evidence.source.host.initialisers import SharedInitialisers
from launchfit.evidence.source.host.job import HostQuestion
from launchfit.evidence.source.host.linking import RecordingLinkage
from launchfit.evidence.source.host.sizes import (
    CallContext,
    SizeReader,
    answered_facts,
    answered_shape,
    lacks_witness,
    path_facts,
    union,
)
from launchfit.evidence.source.host.trace import Context, Event, Trace, Tracer
from launchfit.evidence.source.host.versions import Twins
from launchfit.facts.site import ASSUMPTIONS, UNREAD, HostCode, HostKernel, KernelSetting, LaunchSite, Sizes
from launchfit.place import Place

_LONGEST_STATEMENT = 30


class _EventFrames(NamedTuple):
    """The frames of an event.

    `place` is the innermost that names the kernel. Below it are wrappers, and above it callers.
    """

    wrappers: tuple[Place, ...]
    place: Place
    callers: tuple[Place, ...]


def read_host_code(linkage: RecordingLinkage, question: HostQuestion, memo: Memo) -> HostCode:
    withdrawn = question.options.withdrawn
    answers = [TargetAnswers(target, replace(question, figures={})) for target in question.targets]
    twins = Twins.of(answers, question)

    def settle(test: Integer) -> Integer:
        first, *others = {answer(test) for answer in answers}
        is_agreed = isinstance(first, int) and not others and not any(pair.diverge_at(test) for pair in twins)
        return first if is_agreed else test

    def executor(start: RecordingLinkage, elsewhere: Elsewhere | None = None) -> Executor:
        program = LinkedProgram(start.home, start)
        return Executor(program, settle, elsewhere, no_alias="no-alias" not in withdrawn)

    asked = question.targets, question.versions, question.sms, withdrawn
    own = executor(linkage, SharedInitialisers(linkage, memo, lambda start: executor(start).variables, asked))
    traced, reader = Tracer(own).trace(), _SiteReader(own.machine.program, question, memo)
    events = [
        context.event
        for context in (*traced.contexts, *traced.written)
        if isinstance(context.event, LaunchEvent)
    ]
    tests = list(own.machine.tests.values())
    detours = (
        detour
        for pair in twins
        for detour in pair.detours(events, tests, lambda event: reader.locate(event).place, question.system)
    )
    return replace(reader.host_code(traced), detours=tuple(detours))


class _SiteReader:
    def __init__(self, program: LinkedProgram, question: HostQuestion, memo: Memo) -> None:
        self._program, self._graph, self._question = program, program.graph(program.home), question
        self._answers = [TargetAnswers(target, question) for target in question.targets]
        self._solver = Solver(frozenset(ASSUMPTIONS) - {*question.options.withdrawn}, memo)
        self._sizes = SizeReader(self._solver, question.options.inputs)

    def host_code(self, traced: Trace) -> HostCode:
        launches: defaultdict[tuple[str | None, Place], list[Context]] = defaultdict(list)
        by_libraries: dict[str, Place] = {}
        settings = []
        paths = (context.event.path for context in traced.written if isinstance(context.event, LaunchEvent))
        guards = (fact.condition for path in paths for fact in path.guards if fact.condition.has_question)
        probed = {term.args[1] for term in terms.subterms(*guards) if term.args[:1] == ("sharedSizeBytes",)}
        for context in traced.contexts:
            event, place = context.event, self.locate(context.event).place
            if isinstance(event, LaunchEvent):
                launches[event.kernel, place].append(context)
            elif isinstance(event, LibraryEvent):
                by_libraries.setdefault(event.kernel, place)
            else:
                setting = self._setting(event, place, context.entry.name)
                settings.append(replace(setting, is_probe=event.kernel in probed))
        written: defaultdict[tuple[str | None, Place], list[Context]] = defaultdict(list)
        for context in traced.written:
            written[context.event.kernel, self.locate(context.event).place].append(context)
        sites = [self._clearest(*key, launches[key], written[key]) for key in launches | written]
        everywhere = {target.name: UNREAD for target in self._question.targets}
        sites += (
            LaunchSite(
                kernel=None,
                place=run.function.location.place or Place(""),
                sizes=everywhere,
                unread=run.failure,
            )
            for run in traced.unread
        )
        reason = "the library picks the sizes for the GPU at hand"
        sites += (
            LaunchSite(kernel=kernel, place=place, sizes=everywhere, unread=reason, library=True)
            for kernel, place in by_libraries.items()
        )
        kernels = [
            HostKernel(
                name,
                stub.location.place,
                bool(stub.text),
                stub.exported,
                name in traced.escaped,
                self._graph.is_named(name),
                name in traced.with_exposed_limit,
            )
            for symbol, name in self._graph.kernels.items()
            if (stub := self._program.home.functions.get(symbol))
        ]
        asked = {name for answers in self._answers for name in answers.lacking}
        return HostCode(
            tuple(sites),
            tuple(settings),
            tuple(kernels),
            tuple(sorted(asked)),
            inputs=tuple(sorted(self._sizes.input_names)),
        )

    def _setting(self, event: SettingEvent, place: Place, entry: str) -> KernelSetting:
        values = {}
        self._solver.budget.start_launch()
        asked = path_facts(event.path, [event.value])
        for answers in self._answers:
            facts = answered_facts(asked, answers)
            if facts is not None and (size := self._sizes.setting(answers(event.value), facts)):
                values[answers.target.name] = size
        return KernelSetting(
            kernel=event.kernel, attribute=event.attribute, place=place, values=values, entry=entry
        )

    def locate(self, event: Event) -> _EventFrames:
        frames = [(frame.function, place) for frame, location in event.stack if (place := location.place)]
        own = [frame for frame in frames if not frame[1].file.startswith(self._question.system)] or frames
        naming = (
            at for at, (function, _) in enumerate(own) if self._graph.names_kernel(function, event.kernel)
        )
        at = next(naming, 0)
        places = tuple(place for _, place in own) or (Place(""),)
        return _EventFrames(places[:at], places[at], places[at + 1 :])

    def _clearest(
        self, kernel: str | None, place: Place, called: list[Context], written: list[Context]
    ) -> LaunchSite:
        """Returns the launch as its callers reach it, with the launcher's own grid where that is clearer.

        A caller's long path may leave a grid with no witness, where the launcher alone has one.
        """
        site = self._site(kernel, place, called)
        if not written or called == written or not any(map(lacks_witness, site.sizes.values())):
            return site
        alone = self._site(kernel, place, written).sizes
        sizes = {
            name: replace(
                own, grid=other.grid, assumptions=tuple(sorted({*own.assumptions, *other.assumptions}))
            )
            for name, own in site.sizes.items()
            if (other := alone.get(name)) and lacks_witness(own) and not lacks_witness(other)
        }
        return replace(site, sizes=site.sizes | sizes)

    def _site(self, kernel: str | None, place: Place, contexts: list[Context]) -> LaunchSite:
        found: defaultdict[str, dict[Sizes, None]] = defaultdict(dict)
        wrappers: dict[Place, None] = {}
        self._solver.budget.start_launch()
        for context in contexts:
            event_frames = self.locate(context.event)
            wrappers |= dict.fromkeys(event_frames.wrappers)
            for name, sizes in self._on_each_target(context, event_frames).items():
                found[name][sizes] = None
        return LaunchSite(
            kernel=kernel,
            place=place,
            sizes={name: union(list(several)) for name, several in found.items()},
            excluding_branches={
                answers.target.name: fork
                for answers in self._answers
                if answers.target.name not in found and (fork := _excluding_branch(contexts, answers))
            },
            wrappers=tuple(wrappers),
            entries=tuple(dict.fromkeys(context.entry.name for context in contexts)),
        )

    def _on_each_target(self, context: Context, event_frames: _EventFrames) -> dict[str, Sizes]:
        event, options = context.event, self._question.options
        assert isinstance(event, LaunchEvent)
        failed = ", ".join(self._question.failed)
        # Only a file that does not compile makes such a function one that any code may call.
        is_the_programs = bool(failed) and self._program.has_callers_elsewhere(context.entry)
        calling = CallContext(
            event_frames.callers,
            context.entry.name != "main",
            context.has_unread_callers or is_the_programs,
            event.branched_on_target,
            failed,
            self._question.system,
        )
        # Here a launch has its statement's first line. The line of its `<<<` is worked out later.
        why = options.why
        may_be_asked_about = why is not None and any(
            place.file == why.file and 0 <= why.line - place.line <= _LONGEST_STATEMENT
            for place in (event_frames.place, *event_frames.wrappers)
        )
        solved: dict[object, Sizes | None] = {}
        found, asked = {}, path_facts(event.path, event.shape.values())
        for answers in self._answers:
            if (facts := answered_facts(asked, answers)) is None:
                continue
            shape, target = answered_shape(event.shape, answers), answers.target
            ceiling = target.max_smem_per_block if shape.smem != 0 else 0
            key = facts, shape, target.vendor, target.max_block_dims, target.max_grid_dims, ceiling
            if key not in solved:
                solved[key] = self._sizes.sizes(event, shape, facts, answers, calling)
            if sizes := solved[key]:
                if may_be_asked_about:
                    sizes = replace(sizes, explanation=explain(event, shape, facts, answers, self._solver))
                found[target.name] = sizes
        return found


def _excluding_branch(contexts: list[Context], answers: TargetAnswers) -> Place | None:
    """Returns the first branch that keeps a target from a launch."""
    paths = (context.event.path for context in contexts if isinstance(context.event, LaunchEvent))
    facts = (fact for path in paths for fact in (*path.guards, *path.checks) if fact.condition.has_question)
    return next(
        (fact.location.place for fact in facts if fact.location and answers(fact.condition) == 0), None
    )
