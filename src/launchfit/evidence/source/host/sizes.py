"""Solves for the sizes that the rules judge, for one path to a launch on one target."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from msgspec.structs import replace

from launchfit.analysis.models.events import MAX_OPT_IN, NOT_SET, UNCERTAIN, Dims, LaunchEvent, LaunchShape
from launchfit.analysis.models.pytorch.shapes import shape_facts
from launchfit.analysis.models.settings import OPT_IN_LIMIT
from launchfit.analysis.solve.assumptions import counts_in
from launchfit.analysis.solve.pieces import NO_REAL_LIMIT, Piece, SizeLimits, Unknown, WitnessSummary
from launchfit.analysis.solve.ranges import Constraint
from launchfit.analysis.solve.relevance import relevant
from launchfit.analysis.solve.simplification import Simplification
from launchfit.analysis.solve.solver import Solver
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import INFINITE
from launchfit.analysis.symbolic.paths import PathCondition
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value
from launchfit.evidence.source.host.answers import TargetAnswers
from launchfit.evidence.source.host.residency import blocks_for_each_sm
from launchfit.facts.site import (
    Assumption,
    Cause,
    Dispatch,
    Growth,
    Size,
    Size3,
    Sizes,
    Span,
    Wrap,
    highest,
    longest_side,
    without_witness,
)
from launchfit.model.judge import most_blocks_along
from launchfit.place import Place
from launchfit.targets import Target

Facts = tuple[Constraint, ...]
InputRanges = Mapping[str, tuple[int, int]]

_WIDEST = (1 << 64) - 1
_GIVEN = Place("")
_UNREAD_CALLERS = Cause("its callers were not followed")
_NO_WITNESS = Cause("no input was found that gives it")
_NOT_MODELLED = Cause("it has an attribute whose effect is not modelled")
_ONLY_THE_RANGE = SizeLimits(-INFINITE, INFINITE, INFINITE)
_ANY_SETTING = SizeLimits(-INFINITE, -INFINITE, 1 << 20)


class CallContext(NamedTuple):
    """The facts about a calling context that all its sizes share."""

    callers: tuple[Place, ...] = ()
    exported: bool = False
    has_unread_callers: bool = False
    branched_on_target: bool = False
    failed: str = ""
    """The program's files that do not compile. Their code may be why a value is not known."""
    system: tuple[str, ...] = ()


def path_facts(path: PathCondition, values: Sequence[Value]) -> Facts:
    """Returns the constraints of a path that may bear on the values."""
    # Aborting on a refused opt-in is the fault itself, not a way to avoid it.
    checks = (
        check
        for check in path.checks_in_use(values)
        if not (check.condition.has_question and OPT_IN_LIMIT in terms.subterms(check.condition))
    )
    tests = tuple(
        Constraint(fact.condition, 1, 1, fact.location and fact.location.place, is_guard)
        for is_guard, group in ((True, path.guards), (False, checks))
        for fact in group
    )
    unknowns = terms.symbols_of(*values, *(test.term for test in tests))
    return (*tests, *(Constraint(fact, is_guard=False) for fact in shape_facts(path, unknowns)))


def answered_facts(facts: Facts, answers: TargetAnswers) -> Facts | None:
    """Returns the constraints with a target's answers filled in, or None if it never takes the path."""
    kept = []
    for fact in facts:
        if not fact.term.has_question:
            kept.append(fact)
        elif isinstance(condition := answers(fact.term), Term):
            kept.append(fact._replace(term=condition))
        elif not condition:
            return None
    return tuple(kept)


def side(value: Integer) -> Integer:
    """Reads a side of a grid or a block.

    A small negative number stays signed, since it says more than the huge one that it becomes.
    """

    def read(arm: terms.Value) -> terms.Value:
        if isinstance(arm, int):
            number = terms.signed(arm, 32)
            return terms.unsigned(arm, 32) if terms.bounds(number)[0] < -NO_REAL_LIMIT else number
        return arm

    return terms.wrapped_extreme("unsigned", value, 32) or terms.integer(terms.on_arms(value, read))


def answered_shape(shape: LaunchShape, answers: Callable[[Integer], Integer]) -> LaunchShape:
    def dims(values: Dims) -> Dims:
        x, y, z = (side(answers(value)) for value in values)
        return x, y, z

    return shape._replace(
        grid=dims(shape.grid),
        block=dims(shape.block),
        smem=answers(shape.smem),
        cluster=shape.cluster and dims(shape.cluster),
        cooperative=answers(shape.cooperative),
        opt_in=answers(shape.opt_in),
        large_clusters=answers(shape.large_clusters),
        carve_out=answers(shape.carve_out),
        preferred_cluster=shape.preferred_cluster and dims(shape.preferred_cluster),
        is_not_modelled=answers(shape.is_not_modelled),
    )


class _Problem(NamedTuple):
    shape: LaunchShape
    facts: Facts
    given: frozenset[Symbol]
    """The unknowns whose range the user gave."""


class SizeReader:
    def __init__(self, solver: Solver, inputs: InputRanges) -> None:
        self._solver, self._inputs = solver, inputs
        self.input_names: set[str] = set()
        self._problem = lru_cache(maxsize=4)(self._problem_of)

    def setting(self, value: Integer, facts: Facts) -> Size:
        size_limits = _ANY_SETTING if terms.all_known(value) else _ONLY_THE_RANGE
        return _Measure(self._solver, relevant(facts, [value]), CallContext(), frozenset()).size(
            value, size_limits
        )

    def sizes(
        self,
        event: LaunchEvent,
        shape: LaunchShape,
        facts: Facts,
        answers: TargetAnswers,
        calling: CallContext,
    ) -> Sizes | None:
        """Returns a launch's sizes, or None if it is proved unreachable."""
        problem = self._problem(shape, facts)
        if problem is None or (witnesses := self._solver.solve_independent(problem.facts)) is None:
            return None
        measure = _Measure(self._solver, problem.facts, calling, problem.given)
        if (sizes := measure.all_of(problem.shape, answers.target)) is None:
            return None
        if sizes.cooperative:
            sizes = replace(sizes, grid_per_sm=blocks_for_each_sm(shape.grid, answers.sms, facts))
        used: set[Assumption] = set(measure.assumptions)
        path = (fact.condition for fact in (*event.path.guards, *event.path.checks))
        asks = any(isinstance(value, Term) and value.has_question for value in (*event.shape.values(), *path))
        if (asks or event.branched_on_target) and answers.is_known:
            used.add("one-gpu")
        if event.no_alias:
            used.add("no-alias")
        guesses = (way.guess for way in witnesses if way.guess)
        doubt = _likeliest(_dispatch(guess, calling) for guess in guesses)
        if calling.has_unread_callers and not doubt:
            doubt = Dispatch("callers that were not followed", likely=False)
        doubt = doubt and _blamed_on_failed_file(calling, doubt)
        return replace(sizes, dispatch=doubt, assumptions=tuple(sorted(used)))

    def _problem_of(self, shape: LaunchShape, facts: Facts) -> _Problem | None:
        """Returns the simplified shape and constraints, which targets that differ only in limits share."""
        given = self._given(shape)
        simpler = Simplification(relevant(facts, shape.values()) + given)
        if (short := simpler.facts()) is None:
            return None
        return _Problem(
            answered_shape(shape, simpler.of), short, terms.symbols_of(*(fact.term for fact in given))
        )

    def _given(self, shape: LaunchShape) -> Facts:
        """Returns the user's input ranges as constraints, and lets a witness choose those inputs."""
        values = (*shape.grid, *shape.block, shape.smem)
        self.input_names.update(symbol.name for symbol in terms.symbols_of(*values) if symbol.name)
        found = []
        for term in terms.subterms(*values) if self._inputs else ():
            if (name := spelt(term) or "") in self._inputs and not terms.is_condition(term):
                self.input_names.add(name)
                found.append(Constraint(term, *self._inputs[name], _GIVEN, is_guard=False))
                for symbol in term.symbols:
                    symbol.origin = min(symbol.origin, Origin.INPUT)
        return tuple(found)


class _Measure:
    def __init__(self, solver: Solver, facts: Facts, calling: CallContext, given: frozenset[Symbol]) -> None:
        self._solver, self._facts, self._calling, self._given = solver, facts, calling, given
        self.assumptions: set[Assumption] = set()

    def all_of(self, shape: LaunchShape, target: Target) -> Sizes | None:
        most = target.max_threads_per_block
        # Where a side's limit is that of the whole block, the thread count already checks its upper end.
        block = _three(
            self.size(value, SizeLimits(1, INFINITE if limit >= most else limit, limit))
            for value, limit in zip(shape.block, target.max_block_dims, strict=True)
        )
        product = reduce(lambda left, right: terms.arithmetic("mul", left, right), shape.block)
        positive = [terms.compare("le", 1, value) for value in shape.block if isinstance(value, Term)]
        # Where a side is never positive there are no threads to count, so no input shows their number.
        threads = self.size(product, SizeLimits(-INFINITE, -INFINITE, most), *positive) or tuple(
            replace(span, reached=None, witness="") for span in self.size(0, _ANY_SETTING)
        )
        limits = [
            most_blocks_along(at, longest_side(size, threads, most), target) for at, size in enumerate(block)
        ]
        grid = _three(
            self.size(value, SizeLimits(1, limit if shape.cooperative == 0 else 0, limit))
            for value, limit in zip(shape.grid, limits, strict=True)
        )
        bytes_ = SizeLimits(0, 0, target.max_smem_per_block)
        opt_in = shape.opt_in
        unset = _on_each(opt_in, lambda arm: int(arm in (NOT_SET, UNCERTAIN)))
        is_number = _on_each(opt_in, lambda arm: int(arm not in (NOT_SET, UNCERTAIN, MAX_OPT_IN)))
        short = _on_each(opt_in, lambda arm: _exceeds(shape.smem, arm))
        plain = self.size(shape.smem, bytes_, unset)
        if UNCERTAIN in terms.leaves(opt_in):
            plain = without_witness(
                plain, Cause("the opt-in may be for another device, or in code that was not read")
            )
        sizes = Sizes(
            threads=threads,
            block=block,
            grid=grid,
            smem=self.size(shape.smem, bytes_),
            smem_without_opt_in=plain,
            opt_in=self.size(opt_in, _ANY_SETTING, is_number),
            smem_over_opt_in=self.size(shape.smem, bytes_, short),
            cluster=self._cluster(shape.cluster),
            preferred_cluster=self._cluster(shape.preferred_cluster),
            carve_outs=tuple(
                sorted({arm if isinstance(arm, int) else UNCERTAIN for arm in terms.leaves(shape.carve_out)})
            ),
            inherits_opt_in=shape.inherits_opt_in,
            not_modelled=_NOT_MODELLED if self.size(1, _ANY_SETTING, shape.is_not_modelled) else None,
            large_clusters=_allows(shape.large_clusters),
            cooperative=shape.cooperative != 0,
        )
        if not all((*sizes.block, *sizes.grid, sizes.smem)):
            return None
        if "no-overflow" in self.assumptions:
            every = (
                *zip(("grid.x", "grid.y", "grid.z"), shape.grid, limits, strict=True),
                *zip(("block.x", "block.y", "block.z"), shape.block, target.max_block_dims, strict=True),
                ("smem", shape.smem, target.max_smem_per_block),
            )
            sizes = replace(sizes, wraps=tuple(wrap for entry in every for wrap in self._wraps(*entry)))
        return sizes

    def _cluster(self, sides: Dims | None) -> Size3 | None:
        found = sides and _three(self.size(value, _ANY_SETTING, terms.truth(value)) for value in sides)
        return found if found and all(found) else None

    def _wraps(self, size: str, value: Integer, ceiling: int) -> Iterator[Wrap]:
        size_limits = SizeLimits(int(size != "smem"), ceiling, ceiling)
        for slope, most, beyond in self._solver.wraps(value, self._facts, size_limits):
            growth = Growth(slope.name, *slope.within, slope.stages)
            number = Span(1, None, "run-time", most + 1, callers=self._calling.callers, growth=growth)
            yield Wrap(size, replace(number, witness=beyond.inputs), most)

    def size(self, value: Integer, size_limits: SizeLimits, *conditions: Integer) -> Size:
        """Returns the ranges that a value takes on the paths where the conditions hold."""
        if 0 in conditions:
            return ()
        facts = self._facts + tuple(
            Constraint(condition) for condition in conditions if isinstance(condition, Term)
        )
        solution = self._solver.size(value, facts, size_limits)
        is_harmless = all(
            size_limits.floor <= piece.low and piece.high <= size_limits.harmless for piece in solution.pieces
        )
        if (
            witnesses := []
            if is_harmless and not conditions
            else self._solver.solve_independent(facts, value)
        ) is None:
            return ()
        self.assumptions |= solution.assumptions
        counts = counts_in(value)
        is_given = bool(counts) and self._given.issuperset(counts)
        is_theirs = self._calling.has_unread_callers and (bool(facts) or isinstance(value, Term))
        doubt = _UNREAD_CALLERS if is_theirs and not is_given else None
        spans = (
            self._span(piece, witnesses, size_limits, doubt, is_given=is_given) for piece in solution.pieces
        )
        spans = (self._with_unsolved_dispatch(span, value, facts) for span in spans)
        return coalesced(_with_unread_limit(span, value, facts) for span in spans)

    def _with_unsolved_dispatch(self, span: Span, value: Integer, facts: Facts) -> Span:
        """Adds the doubt that an unknown picks by GPU, where no witness was found to show which one does."""
        if span.unproved is not _NO_WITNESS or span.dispatch:
            return span
        unknowns = terms.symbols_of(value, *(fact.term for fact in facts))
        is_about_the_gpu = any(symbol.origin == Origin.DEVICE for symbol in unknowns)
        is_unread = any(symbol.origin > Origin.ITERATION for symbol in unknowns)
        if is_about_the_gpu or (is_unread and self._calling.branched_on_target):
            return replace(span, dispatch=Dispatch("a value that is not known", likely=False))
        return span

    def _span(
        self,
        piece: Piece,
        witnesses: list[WitnessSummary],
        size_limits: SizeLimits,
        doubt: Cause | None,
        *,
        is_given: bool,
    ) -> Span:
        kind, top, bottom, calling = piece.kind, piece.top, piece.bottom, self._calling
        if is_given and kind == "run-time":
            kind = "checked"
        is_open = (
            kind in ("run-time", "unclear") and piece.high > size_limits.ceiling and piece.low < piece.high
        )
        growth = piece.slope and Growth(
            piece.slope.name,
            _storable(piece.slope.within[0]),
            _storable(piece.slope.within[1]),
            piece.slope.stages,
        )
        high = None if is_open or piece.high > _WIDEST else _storable(piece.high)
        span = Span(_storable(piece.low), high, kind, growth=growth)
        if size_limits.floor <= piece.low and piece.high <= size_limits.harmless:
            return replace(span, reached=span.low) if kind == "constant" else span
        seen = [*filter(None, (top, bottom)), *witnesses]
        gaps = [gap for summary in seen for gap in (summary.guess, summary.veto) if gap]
        dispatch = _likeliest(_dispatch(summary.guess, calling) for summary in seen if summary.guess)
        allowed_at = piece.allowed_at
        return replace(
            span,
            reached=top and _storable(top.value),
            reached_below=bottom and _storable(bottom.value),
            witness=_inputs(top, witnesses),
            empty_witness=_inputs(bottom, witnesses),
            checked_at=None if piece.checked_at == _GIVEN else piece.checked_at,
            dispatch=_blamed_on_failed_file(calling, dispatch) if gaps or doubt else dispatch,
            unproved=_cause(gaps[0]) if gaps else doubt if top or bottom else _NO_WITNESS,
            unknown=_cause(piece.gap) if piece.gap and kind != "constant" else None,
            is_state=bool(piece.gap and piece.gap.origin > Origin.ITERATION),
            callers=calling.callers,
            exported=calling.exported,
            given=is_given,
            allowed_at=None
            if not allowed_at or allowed_at.file.startswith(calling.system) or allowed_at == _GIVEN
            else allowed_at,
        )


def _storable(number: int) -> int:
    """Clamps a number to the 64 bits that the cache holds. No limit is near either end."""
    return max(-(1 << 63), min(number, _WIDEST))


def lacks_witness(sizes: Sizes) -> bool:
    """Returns whether the grid may be empty or unlimited, and no input was found that makes it so."""
    spans = (span for side in sizes.grid for span in side)
    return any(
        (span.low < 1 and span.reached_below is None) or (span.high is None and span.reached is None)
        for span in spans
    )


def _inputs(witness: WitnessSummary | None, witnesses: list[WitnessSummary]) -> str:
    return ", ".join(summary.inputs for summary in (witness, *witnesses) if summary.inputs) if witness else ""


def _cause(gap: Unknown) -> Cause:
    if gap.origin == Origin.INPUT:
        return Cause(f"it depends on `{gap.name}`" if gap.name else "it depends on the input", gap.place)
    return Cause(gap.cause or "it is not modelled", gap.place)


def _dispatch(guess: Unknown, calling: CallContext) -> Dispatch | None:
    """Returns the doubt that an unknown value picks this launch by GPU.

    A value that is not modelled can do so only in code that has queried the GPU.
    """
    if guess.origin in (Origin.OPAQUE, Origin.HISTORY) and not calling.branched_on_target:
        return None
    label = guess.name or f"a value that is not known ({guess.cause})"
    return Dispatch(label, guess.place, likely=guess.origin == Origin.DEVICE)


def _with_unread_limit(span: Span, value: Integer, facts: Facts) -> Span:
    """Adds the doubt that an unread value is the GPU's limit, where the size is tested against one."""
    if span.basis != "checked" or not span.unproved or (span.dispatch and span.dispatch.likely):
        return span
    own = terms.symbols_of(value)
    for fact in (fact for fact in facts if not own.isdisjoint(fact.term.symbols)):
        if any(symbol.origin == Origin.UNREAD for symbol in fact.term.symbols - own):
            return replace(span, dispatch=Dispatch("a test against a value that was not read", fact.place))
    return span


def _blamed_on_failed_file(calling: CallContext, doubt: Dispatch | None) -> Dispatch | None:
    """Blames the doubt on a file that does not compile, if any, so that it raises no warning here."""
    blamed = Dispatch(f"the code of {calling.failed} that was not read", is_in_a_failed_file=True)
    return blamed if calling.failed else doubt


def _likeliest(doubts: Iterable[Dispatch | None]) -> Dispatch | None:
    return max(filter(None, doubts), key=lambda doubt: doubt.likely, default=None)


def _on_each(setting: Integer, test: Callable[[Integer], Integer]) -> Integer:
    return terms.truth(terms.on_arms(setting, lambda arm: test(terms.integer(arm))))


def _exceeds(smem: Integer, opt_in: Integer) -> Integer:
    """Returns the condition that `smem` exceeds the opt-in.

    An opt-in is an `int`, so the size may have been cast on its way there.
    """
    if opt_in in (NOT_SET, UNCERTAIN, MAX_OPT_IN) or terms.uncast(smem) is terms.uncast(opt_in):
        return 0
    return terms.less(opt_in, smem)


def _allows(setting: Integer) -> bool | None:
    answers = {
        arm >= 1 if isinstance(arm, int) and arm != UNCERTAIN else None for arm in terms.leaves(setting)
    }
    return answers.pop() if len(answers) == 1 else None


def _three(sizes: Iterable[Size]) -> Size3:
    x, y, z = sizes
    return x, y, z


def coalesced(spans: Iterable[Span]) -> Size:
    """Joins the checked ranges that carry nothing but their ends."""
    unique = list(dict.fromkeys(spans))
    plain = [span for span in unique if span == Span(span.low, span.high, "checked")]
    if len(plain) < 2:
        return tuple(unique)
    whole = Span(min(span.low for span in plain), highest(tuple(plain)), "checked")
    return (whole, *(span for span in unique if span not in plain))


def union(several: Sequence[Sizes]) -> Sizes:
    """Merges the sizes of all the paths to one launch."""

    def joined(sizes: Iterable[Size]) -> Size:
        # A value that many callers pass is kept once, with the caller that proves the most.
        spans = sorted(
            (span for size in sizes for span in size),
            key=lambda span: (span.reached or 0, not span.dispatch, not span.unproved, not span.exported),
        )
        return coalesced({(span.low, span.high, span.basis, span.growth): span for span in spans}.values())

    def joined3(triples: Sequence[Size3]) -> Size3:
        return _three(joined(axis) for axis in zip(*triples, strict=True))

    def agreed(answers: set[bool | None]) -> bool | None:
        return answers.pop() if len(answers) == 1 else None

    if len(several) == 1:
        return several[0]
    per_sm = [sizes.grid_per_sm for sizes in several if sizes.cooperative]
    clusters = [sizes.cluster for sizes in several if sizes.cluster]
    preferred = [sizes.preferred_cluster for sizes in several if sizes.preferred_cluster]
    return Sizes(
        preferred_cluster=joined3(preferred) if preferred else None,
        carve_outs=tuple(sorted({percent for sizes in several for percent in sizes.carve_outs})),
        inherits_opt_in=any(sizes.inherits_opt_in for sizes in several),
        not_modelled=next((sizes.not_modelled for sizes in several if sizes.not_modelled), None),
        threads=joined(sizes.threads for sizes in several),
        block=joined3([sizes.block for sizes in several]),
        grid=joined3([sizes.grid for sizes in several]),
        smem=joined(sizes.smem for sizes in several),
        smem_without_opt_in=joined(sizes.smem_without_opt_in for sizes in several),
        opt_in=joined(sizes.opt_in for sizes in several),
        smem_over_opt_in=joined(sizes.smem_over_opt_in for sizes in several),
        cluster=joined3(clusters) if clusters else None,
        large_clusters=agreed({sizes.large_clusters for sizes in several}),
        cooperative=any(sizes.cooperative for sizes in several),
        grid_per_sm=None if None in per_sm else max(filter(None, per_sm), default=None),
        wraps=tuple(
            {
                (wrap.size, wrap.number.growth, wrap.most): wrap for sizes in several for wrap in sizes.wraps
            }.values()
        ),
        assumptions=tuple(sorted({assumption for sizes in several for assumption in sizes.assumptions})),
        explanation=tuple(dict.fromkeys(line for sizes in several for line in sizes.explanation)),
        dispatch=min(
            (sizes.dispatch for sizes in several), key=lambda doubt: (bool(doubt), doubt and doubt.likely)
        ),
    )
