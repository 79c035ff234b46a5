"""Chooses which of a kernel's candidates to build next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from launchfit.results.tuning import Candidate, Ratio

_FIXED_BUILDS = 3
"""The builds that every search needs: the original at the start, the winner, and the original at the end."""
_FEWEST_TRIES = 4
_PRUNE_RATIO = 1.15
_FINALISTS = 3
_FINALIST_RATIO = 1.03


@dataclass(eq=False)
class BoundSearch:
    original: Candidate
    candidates: Sequence[Candidate]
    """One candidate for each distinct machine code, simplest first."""
    legal: int
    """The number of legal candidates before those with the same code were merged."""
    times: dict[Candidate, list[float]] = field(default_factory=dict)
    dropped: dict[Candidate, str] = field(default_factory=dict)
    best: Candidate | None = None
    ratio: Ratio | None = None
    reason: str | None = None
    """The reason that the kernel stays as it is."""

    def next(self) -> Candidate | None:
        """Returns the candidate to build next, or None when the search is over.

        At each occupancy the one with the most registers comes first, and then the neighbours of the fastest.
        """
        tried = {*self.times, *self.dropped} - {self.original}
        if len(tried) >= max(self.legal // 3 - _FIXED_BUILDS, _FEWEST_TRIES):
            return None
        known = self._medians()
        limit = min(known.values()) * _PRUNE_RATIO
        # Spills only grow as registers shrink, so a candidate that spills made slow rules out all that spill
        # more. Spills are not the cause if another candidate spills as much and is fast.
        bearable = max(candidate.spill_bytes for candidate in known if known[candidate] <= limit)
        ruinous = [candidate.spill_bytes for candidate in known if candidate.spill_bytes > bearable]

        def expected_time(candidate: Candidate) -> float:
            alike = [other for other in known if other.blocks_per_sm == candidate.blocks_per_sm]
            # A slow candidate says nothing about one that spills less.
            alike = [
                other
                for other in alike
                if other.spill_bytes <= candidate.spill_bytes or known[other] <= limit
            ]
            nearest = min(alike, key=lambda other: abs(other.registers - candidate.registers), default=None)
            return known[nearest] if nearest else 0.0

        hopeful = [
            candidate
            for candidate in self.candidates
            if candidate not in tried
            and all(candidate.spill_bytes < spills for spills in ruinous)
            and expected_time(candidate) <= limit
        ]
        return min(
            hopeful,
            key=lambda candidate: (expected_time(candidate), candidate.spill_bytes, -candidate.registers),
            default=None,
        )

    def finalists(self) -> list[Candidate]:
        known = self._medians()
        limit = min(known.values()) * _FINALIST_RATIO
        close = (candidate for candidate in known if candidate != self.original and known[candidate] <= limit)
        return sorted(close, key=known.__getitem__)[:_FINALISTS]

    def _medians(self) -> dict[Candidate, float]:
        return {
            candidate: median(times)
            for candidate, times in self.times.items()
            if candidate not in self.dropped
        }
