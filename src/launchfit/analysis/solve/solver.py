"""Finds what a size can be, given what holds on the path to its launch: intervals first, then z3."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from launchfit.analysis.solve.assumptions import (
    Assumption,
    counts_in,
    with_counts,
    with_exact_arms,
    without_overflow,
)
from launchfit.analysis.solve.budget import Budget, Cost
from launchfit.analysis.solve.cases import SizeCase, Splitter
from launchfit.analysis.solve.pieces import (
    Measurer,
    Piece,
    SizeLimits,
    Unknown,
    WitnessSummary,
    harmless_piece,
    path_witness,
)
from launchfit.analysis.solve.ranges import Constraint, Contradiction, Ranges, TooHard
from launchfit.analysis.solve.relevance import groups_of, is_short
from launchfit.analysis.solve.smt import Smt
from launchfit.analysis.solve.wraps import Wrap, may_wrap, wraps
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.flat import Flattening, Memo
from launchfit.analysis.symbolic.intervals import INFINITE, Range
from launchfit.analysis.symbolic.terms import Integer, Origin, Term

T = TypeVar("T")
Start = Ranges | Literal["impossible", "too hard"]
"""The ranges under a problem's facts, or the reason that there are none."""

_MOST_CASES, _MOST_TAME_CASES = 160, 4
_LONGEST_TO_SPLIT = 500
_MOST_SMT_LINES = 30_000
"""The limit on SMT-LIB lines for one problem. Past it, only intervals decide."""
_WORTH_SHARING = 200
"""The cost, in evaluations of a term, from which an answer goes into the shared memo."""
_MOST_TERMS_IN_A_GROUP = 400
_KEPT_PATHS, _KEPT_STARTS = 256, 32
_FAR_FROM_LIMITS = 1024
"""The threshold above which an assumed lower bound matters.

A size that an assumption keeps above it may fail for every input, so that assumption is kept.
"""
_FEWEST_FIRST: tuple[frozenset[Assumption], ...] = (
    frozenset(),
    frozenset(("no-overflow",)),
    frozenset(("not-empty",)),
    frozenset(("not-empty", "no-overflow")),
)
_TOO_HARD = Unknown(Origin.OPAQUE, "", "its expression is too large to solve", None)


class Solution(NamedTuple):
    pieces: tuple[Piece, ...]
    """The pieces of the size's range. There are none if the facts contradict each other."""
    assumptions: frozenset[Assumption] = frozenset()


class Solver:
    """Solves for sizes and paths, and caches each answer by the shape of its problem.

    A kernel's instantiations pose the same problems, in one file and in many.
    """

    def __init__(self, allowed: frozenset[Assumption], memo: Memo | None = None) -> None:
        self._stages = [stage for stage in _FEWEST_FIRST if stage <= allowed]
        self._memo, self.budget = memo, Budget()
        self._answers: dict[object, Any] = {}
        self._below_a_ceiling: dict[object, Solution] = {}
        self._flat = lru_cache(_KEPT_STARTS)(Flattening)
        self.groups = lru_cache(_KEPT_PATHS)(groups_of)
        self._start = lru_cache(_KEPT_STARTS)(_start_from)
        self._group_witness = lru_cache(8 * _KEPT_PATHS)(self._solve_group)
        self._interval_proof = lru_cache(8 * _KEPT_PATHS)(self._harmless_by_intervals)
        self._solution = lru_cache(8 * _KEPT_PATHS)(self._solution_of)

    def solve_independent(
        self, facts: tuple[Constraint, ...], apart_from: Integer = 0
    ) -> list[WitnessSummary] | None:
        """Returns a witness for each independent group of facts that shares no unknown with `apart_from`.

        Returns None if one of those groups is proved impossible.
        """
        if self.budget.is_spent:
            return [WitnessSummary(0, "", _TOO_HARD, None)] if facts else []
        own = terms.symbols_of(apart_from)
        found = [
            self._group_witness(group.facts) for group in self.groups(facts) if own.isdisjoint(group.symbols)
        ]
        return (
            None
            if "impossible" in found
            else [summary for summary in found if isinstance(summary, WitnessSummary)]
        )

    def _solve_group(self, facts: tuple[Constraint, ...]) -> WitnessSummary | Literal["impossible"]:
        if next(islice(terms.subterms(*(fact.term for fact in facts)), _MOST_TERMS_IN_A_GROUP, None), None):
            return WitnessSummary(0, "", _TOO_HARD, None)
        return self._answer(WitnessSummary | Literal["impossible"], _find_path_witness, 0, facts)

    def _answer(
        self,
        kind: object,
        work: Callable[[Start, Smt], T],
        value: Integer,
        facts: tuple[Constraint, ...],
        limits: SizeLimits | None = None,
    ) -> T:
        """Returns the result of `work`, from a cache if it can.

        An answer that another file has found is charged in full, so that no answer depends on the order of
        the files.
        """
        tests = tuple(fact.term for fact in facts)
        given = self._flat(terms.symbols_of(value, *tests), tests)
        flat = given.flat, given.more(value)
        if (shape := (str(kind), flat, tuple(fact[1:] for fact in facts), limits)) not in self._answers:
            budget, memo = self.budget, self._memo if all(part.is_plain for part in flat) else None
            key = shape, self._stages, budget.allows_cases, budget.allows_smt
            if not (known := memo and memo.get(key, tuple[kind, Cost])):  # type: ignore[valid-type]
                known = self._compute_answer(work, facts)
                if memo and (known[1].smt_lines or known[1].evaluations >= _WORTH_SHARING):
                    memo.put(key, known)
            self._answers[shape], cost = known
            budget.charge(cost)
        answer: T = self._answers[shape]
        return answer

    def _compute_answer(
        self, work: Callable[[Start, Smt], T], facts: tuple[Constraint, ...]
    ) -> tuple[T, Cost]:
        start, evaluations = self._start(facts)
        smt = Smt(_MOST_SMT_LINES if self.budget.allows_smt else 0, self._memo)
        if isinstance(start, str):
            return work(start, smt), Cost(evaluations)
        answer = work(own := start.for_a_new_problem(), smt)
        return answer, Cost(evaluations + own.work_done, smt.lines_asked)

    def bearing_on(self, value: Integer, facts: tuple[Constraint, ...]) -> tuple[Constraint, ...]:
        own = terms.symbols_of(value)
        return tuple(fact for group in self.groups(facts) if own & group.symbols for fact in group.facts)

    def size(self, value: Integer, facts: tuple[Constraint, ...], limits: SizeLimits) -> Solution:
        """Returns the values that a size can take under the facts, and the assumptions behind that."""
        if isinstance(value, int):
            seen = WitnessSummary(value, "", None, None)
            return Solution((Piece(value, value, "constant", seen, seen if value < limits.floor else None),))
        if self.budget.is_spent:
            return _unsolved(value)
        near = self.bearing_on(value, facts)
        # Long facts are slow to solve, and seldom what a proof needs.
        short = tuple(fact for fact in near if is_short(fact.term))
        is_worth_a_try = limits.floor <= limits.harmless and short != near
        if is_worth_a_try and (proved := self._interval_proof(value, self.bearing_on(value, short), limits)):
            return proved
        # Targets differ in their ceilings, which matter only for a size that may pass one.
        key = value, near, limits[:2]
        if (known := self._below_a_ceiling.get(key)) and _top(known) <= limits.ceiling:
            return known
        if _top(solution := self._solution(value, near, limits)) <= limits.ceiling:
            self._below_a_ceiling[key] = solution
        return solution

    def wraps(self, value: Integer, facts: tuple[Constraint, ...], limits: SizeLimits) -> tuple[Wrap, ...]:
        """Returns the limits within which `no-overflow` holds for a size, if real inputs can pass them."""
        if isinstance(value, int) or self.budget.is_spent or not may_wrap(value):
            return ()

        def work(start: Start, smt: Smt) -> tuple[Wrap, ...]:
            with suppress(TooHard, Contradiction):
                if isinstance(start, Ranges):
                    return wraps(smt, with_counts(start, value, self._stages[-1]), value, limits)
            return ()

        return self._answer(tuple[Wrap, ...], work, value, self.bearing_on(value, facts), limits)

    def _harmless_by_intervals(
        self, value: Term, near: tuple[Constraint, ...], limits: SizeLimits
    ) -> Solution | None:
        def work(start: Start, _: Smt) -> Solution | None:
            with suppress(TooHard, Contradiction):
                if isinstance(start, Ranges):
                    return self._by_stages(start, value, limits)[0]
            return None

        return self._answer(Solution | None, work, value, near, limits)

    def _by_stages(
        self, start: Ranges, value: Term, limits: SizeLimits
    ) -> tuple[Solution | None, Callable[[frozenset[Assumption]], Ranges]]:
        """Tries to prove a size harmless from the fewest assumptions.

        Returns that solution or None, and a function that gives the ranges under any set of assumptions.
        """

        @cache
        def under(stage: frozenset[Assumption]) -> Ranges:
            if start.decided(value):
                return start
            ranges = with_counts(start, value, stage)
            return (
                with_exact_arms(without_overflow(ranges, value), value) if "no-overflow" in stage else ranges
            )

        def is_harmless(stage: frozenset[Assumption]) -> bool:
            low, high = under(stage).of(value)
            return limits.floor <= low and high <= limits.harmless

        # What all the assumptions together do not prove, fewer will not.
        if limits.floor <= limits.harmless and any(map(is_harmless, (self._stages[0], self._stages[-1]))):
            stage = next(filter(is_harmless, self._stages))
            return Solution((harmless_piece(under(stage), value),), stage), under
        return None, under

    def _solution_of(self, value: Term, near: tuple[Constraint, ...], limits: SizeLimits) -> Solution:
        def work(start: Start, smt: Smt) -> Solution:
            with suppress(TooHard, Contradiction):
                if isinstance(start, Ranges):
                    return self._solve(start, Measurer(smt, value, limits))
            return Solution(()) if start == "impossible" else _unsolved(value)

        return self._answer(Solution, work, value, near, limits)

    def _solve(self, start: Ranges, measurer: Measurer) -> Solution:
        value, limits = measurer.value, measurer.limits
        proved, under = self._by_stages(start, value, limits)
        if proved:
            return proved
        coarse = Piece(*under(self._stages[-1]).of(value), "unclear", gap=_TOO_HARD)
        try:
            cases = _cases(start, value, limits, self._stages[-1])
            pieces = measurer.pieces(list(cases)) if self.budget.allows_cases else [coarse]
        except TooHard:
            pieces = [coarse]
        if not pieces:
            # Only an assumption can have ruled the path out, or it is dead.
            return Solution(tuple(measurer.pieces(list(_cases(start, value, limits, frozenset())))))
        # The pieces rest on all the assumptions. One is dropped if the values that it rules out do no harm.
        with suppress(TooHard):
            for stage in self._stages[:-1]:
                widened = _widened(pieces, under(stage).of(value), limits)
                # A size with no floor gets no piece below it, so nothing may lie there either.
                low, least = under(stage).of(value)[0], min(piece.low for piece in widened or pieces)
                below = [(low, least - 1)] if 1 <= low < least <= _FAR_FROM_LIMITS else []
                if widened and not self._stays_out(below, start, value, limits, stage):
                    widened.append(Piece(*below[0], "checked"))
                if widened and self._stays_out(_holes(widened), start, value, limits, stage):
                    return Solution(tuple(widened), stage)
        return Solution(tuple(pieces), self._stages[-1])

    def _stays_out(
        self, holes: list[Range], start: Ranges, value: Term, limits: SizeLimits, stage: frozenset[Assumption]
    ) -> bool:
        if not (holes and counts_in(value)):
            return True
        with suppress(TooHard):
            ranges = (case.ranges.of(value) for case in _cases(start, value, limits, stage))
            return not any(low <= most and least <= high for low, high in ranges for least, most in holes)
        return False


def _top(solution: Solution) -> int:
    return max((piece.high for piece in solution.pieces), default=0)


def _start_from(facts: tuple[Constraint, ...]) -> tuple[Start, int]:
    """Returns the ranges under the facts, and the work that took.

    It is cached, since the sizes of one launch mostly have the same facts.
    """
    blank = Ranges()
    try:
        return blank.given(*facts) or "impossible", blank.work_done
    except TooHard:
        return "too hard", blank.work_done


def _find_path_witness(start: Start, smt: Smt) -> WitnessSummary | Literal["impossible"]:
    with suppress(TooHard):
        if isinstance(start, Ranges):
            # A run that fails a check ends there, so checks alone keep no launch from being reached.
            is_guarded = any(fact.is_guard for fact in start.constraints)
            return path_witness(smt, start) if is_guarded else WitnessSummary(0, "", None, None)
    return "impossible" if start == "impossible" else WitnessSummary(0, "", _TOO_HARD, None)


def _cases(
    start: Ranges, value: Term, limits: SizeLimits, stage: frozenset[Assumption]
) -> Iterator[SizeCase]:
    # A long expression that intervals keep below the ceiling has many cases, and little to report.
    ranges = with_counts(start, value, stage)
    is_tame = (
        value.weight > _LONGEST_TO_SPLIT
        and not terms.all_known(value)
        and ranges.of(value)[1] <= limits.ceiling
    )
    most = _MOST_TAME_CASES if is_tame else _MOST_CASES
    return Splitter(value, limits[:2], no_overflow="no-overflow" in stage, most=most).cases(SizeCase(ranges))


def _widened(pieces: list[Piece], wider: Range, limits: SizeLimits) -> list[Piece] | None:
    """Returns the pieces with more for the ends of a wider range, or None unless those ends are harmless."""
    (low, high), least, most = wider, min(piece.low for piece in pieces), max(piece.high for piece in pieces)
    may_lower = limits.floor <= low and (least <= _FAR_FROM_LIMITS or limits.floor == -INFINITE)
    if (low < least and not may_lower) or high > max(most, limits.harmless):
        return None
    below = [Piece(low, least - 1, "checked")] if low < least and limits.floor > -INFINITE else []
    return [*pieces, *below, *([Piece(most + 1, high, "checked")] if most < high else [])]


def _holes(pieces: list[Piece]) -> list[Range]:
    first, *rest = sorted((piece.low, piece.high) for piece in pieces)
    holes, reach = [], first[1]
    for low, high in rest:
        if reach + 1 < low:
            holes.append((reach + 1, low - 1))
        reach = max(reach, high)
    return holes


def _unsolved(value: Term) -> Solution:
    return Solution((Piece(*value.bounds, "unclear", gap=_TOO_HARD),))
