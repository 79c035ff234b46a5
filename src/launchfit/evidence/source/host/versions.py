"""Finds where a test for an exact version sends a GPU another way than its older twin."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from launchfit.analysis.models.events import LaunchEvent
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.frames import EqualityTest
from launchfit.analysis.symbolic.terms import Integer, Term, Value
from launchfit.evidence.source.host.answers import TargetAnswers
from launchfit.evidence.source.host.job import HostQuestion
from launchfit.facts.site import Detour, Launched
from launchfit.model.twins import older_twins
from launchfit.place import Place

_VERSIONS = frozenset(("major", "minor", "ptxVersion", "binaryVersion"))


@cache
def _exact_tests(value: Value) -> tuple[Term, ...]:
    if not (isinstance(value, Term) and value.has_question):
        return ()
    tests = (term for term in terms.subterms(value) if term.op == "eq" and terms.is_device_fact(term))
    return tuple(
        test
        for test in tests
        if isinstance(test.args[1], int)
        and all(term.args[0] in _VERSIONS for term in terms.subterms(test) if term.op == "ask")
    )


class Twins:
    """The answers of a target and of an older twin of it."""

    def __init__(self, own: TargetAnswers, older: TargetAnswers) -> None:
        self._own, self._older = own, older

    @classmethod
    def of(cls, answers: Iterable[TargetAnswers], question: HostQuestion) -> list["Twins"]:
        known = (own for own in answers if own.is_known)
        return [cls(own, TargetAnswers(twin, question)) for own in known for twin in older_twins(own.target)]

    def diverge_at(self, test: Integer) -> bool:
        """Returns whether the two branch apart at a test, so that both arms have to be run."""
        return self._own(self._as_the_twin(test)) != self._own(test)

    def _as_the_twin(self, value: Integer) -> Integer:
        """Fills in the twin's answers to exact tests only, since a range test parts the two on purpose."""
        answers: dict[Term, Value] = {test: self._older(test) for test in _exact_tests(value)}
        return terms.integer(terms.substituted(value, answers)) if answers else value

    def detours(
        self,
        events: Sequence[LaunchEvent],
        tests: Sequence[EqualityTest],
        place_of: Callable[[LaunchEvent], Place],
        system: tuple[str, ...],
    ) -> Iterator[Detour]:
        own_side: dict[Term, dict[Launched, None]] = {}
        twins_side: dict[Term, dict[Launched, None]] = {}
        branches: dict[Term, Place | None] = {}
        named = set[Term]()
        for event in events:
            facts = [fact for fact in (*event.path.guards, *event.path.checks) if fact.condition.has_question]
            sizes = [size for size in event.shape.values() if _exact_tests(size)]
            values = [*(fact.condition for fact in facts), *sizes]
            exact = [test for value in values for test in _exact_tests(value)]
            if not (parting := [test for test in exact if self._own(test) != self._older(test)]):
                continue
            is_reached = all(self._own(fact.condition) != 0 for fact in facts)
            twin_reaches = all(self._own(self._as_the_twin(fact.condition)) != 0 for fact in facts)
            is_resized = is_reached and twin_reaches and any(map(self.diverge_at, sizes))
            if is_reached == twin_reaches and not is_resized:
                continue
            if any(self._own(test) == 1 for test in parting):
                named.update(parting)  # the code knows of this GPU, and means to treat it apart
            launched = Launched(event.kernel, place_of(event))
            for test in parting:
                for side, is_taken in ((own_side, is_reached), (twins_side, twin_reaches)):
                    side.setdefault(test, {}).update({launched: None} if is_taken else {})
                fork = next((fact.location for fact in facts if test in _exact_tests(fact.condition)), None)
                branches.setdefault(test, fork.place if fork else None)
        for test in (test for test in twins_side if twins_side[test] and test not in named):
            place = self._place_of(test, tests) or branches[test] or next(iter(twins_side[test])).place
            if not place.file.startswith(system) and isinstance(value := self._own(test.args[0]), int):
                yield Detour(
                    target=self._own.target.name,
                    twin=self._older.target.name,
                    test=place,
                    compared=(test.args[1], value),
                    taken=tuple(own_side[test]),
                    missed=tuple(twins_side[test]),
                    branch=branches[test],
                )

    def _place_of(self, wanted: Term, tests: Sequence[EqualityTest]) -> Place | None:
        """Returns the first place of a test that the target reaches.

        `minor == 0` is one term wherever it is written.
        """
        reached = (
            test
            for test in tests
            if wanted in _exact_tests(test.condition)
            and all(
                self._own(fact.condition) != 0 for fact in test.path.guards if fact.condition.has_question
            )
        )
        return next((test.location.place for test in reached), None)
