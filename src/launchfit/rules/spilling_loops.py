"""Finds the loop of a kernel in which spills cost most."""

from typing import NamedTuple

from launchfit.facts.listing import Listing
from launchfit.place import Place
from launchfit.results.finding import Related

_LEAST_SHARE = 1 / 50
"""A loop with fewer spills among its instructions hides them behind its other work."""


class SpillingLoop(NamedTuple):
    place: Place | None
    stored: int
    loaded: int

    @property
    def note(self) -> str:
        where = f"the loop at line {self.place.line}" if self.place else "a loop"
        return f"each turn of {where} stores {self.stored:,} bytes of spills and loads {self.loaded:,}"

    @property
    def related(self) -> tuple[Related, ...]:
        return (Related(self.place.file, self.place.line, "this loop spills"),) if self.place else ()


def spilling_loop(code: Listing) -> SpillingLoop | None:
    found = []
    for loop in code.loops:
        spills = [
            instruction
            for at in loop.body
            if (instruction := code.instructions[at]).stored or instruction.loaded
        ]
        if (share := len(spills) / len(loop.body)) >= _LEAST_SHARE:
            place = next(iter(code.instructions[loop.latch].frames), None)
            stored, loaded = sum(spill.stored for spill in spills), sum(spill.loaded for spill in spills)
            found.append((share, SpillingLoop(place, stored, loaded)))
    return max(found, key=lambda entry: entry[0])[1] if found else None
