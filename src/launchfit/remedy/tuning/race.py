"""Screens candidates, races the fastest against the original, and confirms the winners."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from launchfit.errors import LaunchfitError
from launchfit.remedy.tuning.search import BoundSearch
from launchfit.remedy.tuning.statistics import is_gain, ratio
from launchfit.results.tuning import Candidate, Ratio

Variant = frozenset[tuple[BoundSearch, Candidate]]
"""One build, as the candidate of each kernel that differs from the original."""
Times = Mapping[BoundSearch, float]

ORIGINAL: Variant = frozenset()


class VariantFailed(Exception):
    """The error for a variant that did not build, run or verify."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.reason, self.output = reason, output


class Bench(Protocol):
    def build(self, variant: Variant) -> Times:
        """Builds the variant afresh, verifies it, and runs it once."""

    def run(self, variant: Variant) -> Times:
        """Runs a variant that was built before."""

    def keep_only(self, variants: Collection[Variant]) -> None:
        """Discards the saved builds of all other variants, which will not be run again."""


class Race:
    def __init__(
        self, searches: Sequence[BoundSearch], bench: Bench, repeats: int, tell: Callable[[str], None]
    ) -> None:
        self._searches, self._bench, self._repeats, self._tell = searches, bench, repeats, tell
        self._built_in: dict[tuple[BoundSearch, Candidate], Variant] = {}

    def run(self, vet: Callable[[Variant], Mapping[BoundSearch, str]]) -> Variant:
        """Returns the confirmed winners. `vet` gives the reason for each that may not be offered."""
        self._note(ORIGINAL, self._run_original())
        while variant := frozenset((search, pick) for search in self._searches if (pick := search.next())):
            self._screen(variant)
            self._bench.keep_only(self._finals())
        self._race()
        while winners := self._winners():
            if not (refused := vet(winners)):
                self._confirm(winners)
            for search, reason in refused.items():
                search.reason = reason
            if self._winners() == winners:
                break
        return winners

    def _screen(self, variant: Variant) -> None:
        """Builds a variant and times it once.

        A failure is traced to one kernel by building each half alone.
        """
        self._tell("timing candidates")
        try:
            self._note(variant, self._bench.build(variant))
            self._built_in |= dict.fromkeys(variant, variant)
        except VariantFailed as failure:
            parts = sorted(variant, key=lambda part: self._searches.index(part[0]))
            if len(parts) == 1:
                parts[0][0].dropped[parts[0][1]] = failure.reason
            else:
                self._screen(frozenset(parts[: len(parts) // 2]))
                self._screen(frozenset(parts[len(parts) // 2 :]))

    def _finals(self) -> list[Variant]:
        entries = (
            self._built_in[search, finalist] for search in self._searches for finalist in search.finalists()
        )
        return list(dict.fromkeys(entries))

    def _race(self) -> None:
        self._tell("racing the fastest")
        finalists = {search: search.finalists() for search in self._searches}
        rounds, failed = self._interleaved(self._finals())
        for search, own in finalists.items():
            ratios = {}
            for candidate in own:
                variant = self._built_in[search, candidate]
                if variant in failed:
                    search.dropped[candidate] = failed[variant]
                else:
                    ratios[candidate] = _against_original(search, variant, rounds)
            if not search.candidates:
                search.reason = "every legal bound compiles to the same code"
                continue
            if not ratios:
                tried = len(search.times) > 1
                search.reason = "nothing else is as fast" if tried else "no other candidate worked"
                continue
            search.best = min(
                ratios, key=lambda candidate: (not is_gain(ratios[candidate]), ratios[candidate].mean)
            )
            search.ratio = ratios[search.best]
            search.reason = None if is_gain(search.ratio) else "no gain of 1% beyond the noise"

    def _confirm(self, winners: Variant) -> None:
        """Times the winners again.

        The fastest of many is partly the luckiest, so only new runs of a new build count.
        """
        self._tell("confirming the winners")
        try:
            self._bench.build(winners)
            rounds, failed = self._interleaved([winners])
        except VariantFailed as failure:
            rounds, failed = {}, {winners: failure.reason}
        for search, _ in winners:
            if failed:
                search.reason = f"in a fresh build with all the winners, {failed[winners]}"
            else:
                search.ratio = _against_original(search, winners, rounds)
                search.reason = None if is_gain(search.ratio) else "a fresh run did not confirm the gain"

    def _interleaved(
        self, variants: Sequence[Variant]
    ) -> tuple[dict[Variant, list[Times]], dict[Variant, str]]:
        """Runs the variants and the original in rounds, and returns their times and their failures.

        Each round starts one variant further on, so that no place in the order is favoured.
        """
        order = [ORIGINAL, *variants]
        rounds: dict[Variant, list[Times]] = {variant: [] for variant in order}
        failed: dict[Variant, str] = {}
        for number in range(self._repeats if variants else 0):
            shift = number % len(order)
            for variant in (entrant for entrant in (*order[shift:], *order[:shift]) if entrant not in failed):
                try:
                    rounds[variant].append(self._bench.run(variant) if variant else self._run_original())
                    self._note(variant, rounds[variant][-1])
                except VariantFailed as failure:
                    failed[variant] = failure.reason
        return rounds, failed

    def _run_original(self) -> Times:
        try:
            return self._bench.run(ORIGINAL)
        except VariantFailed as failure:
            raise LaunchfitError(f"with the code as it is, {failure.reason}\n{failure.output}") from failure

    def _note(self, variant: Variant, times: Times) -> None:
        for search, candidate in variant or ((search, search.original) for search in self._searches):
            search.times.setdefault(candidate, []).append(times[search])

    def _winners(self) -> Variant:
        return frozenset(
            (search, search.best) for search in self._searches if search.best and not search.reason
        )


def _against_original(search: BoundSearch, variant: Variant, rounds: Mapping[Variant, list[Times]]) -> Ratio:
    return ratio([times[search] for times in rounds[variant]], [times[search] for times in rounds[ORIGINAL]])
