"""Adds to a finding about registers the lines where most values are live, and where the spills are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from launchfit.facts.build import Frames
from launchfit.facts.listing import Instruction
from launchfit.place import Place
from launchfit.results.finding import Related
from launchfit.rules.findings import faults
from launchfit.rules.rule import Objection

_MOST_CROWDED = 2
_MOST_SPILLING = 3


def needing_lines(objections: Sequence[Objection]) -> list[Objection]:
    """Returns the objections whose findings get source lines.

    Each costs a compile, so this takes only the heaviest of each finding, and no note of a mere ceiling.
    """
    gravest = (max(group, key=lambda objection: objection.weight) for group in faults(objections))
    return [
        objection
        for objection in gravest
        if objection.crowded and (objection.severity != "note" or objection.rule != "registers")
    ]


def add_lines(objection: Objection) -> None:
    kernel, build = objection.kernel, objection.crowded
    assert build
    code = kernel.lazy.machine_code(kernel, build)
    if code.lacking:
        objection.notes += (code.lacking,)
    by_line: dict[Place | None, list[Instruction]] = defaultdict(list)
    for instruction in _by_frames(code.instructions):
        by_line[instruction.frames[0] if instruction.frames else None].append(instruction)
    groups = list(by_line.values())
    crowded = sorted(groups, key=lambda group: -max(instruction.live for instruction in group))[
        :_MOST_CROWDED
    ]
    spilling = sorted(filter(_traffic, groups), key=lambda group: -_traffic(group))[:_MOST_SPILLING]
    head = kernel.place and Place(kernel.place.file, kernel.place.line)
    lines, callers = [], list[Related]()
    for group in spilling + [other for other in crowded if other not in spilling]:
        frames = max(group, key=lambda instruction: (_traffic([instruction]), instruction.live)).frames
        words = ", and ".join(_described(group))
        if not frames or frames[0] == head:
            objection.notes += (f"on {build.target.name}, where it starts, {words}",)
        else:
            lines.append(Related(frames[0].file, frames[0].line, f"on {build.target.name}, {words}"))
            callers += _callers(frames, head)
    objection.related += (*lines, *callers)


def _by_frames(instructions: Iterable[Instruction]) -> Iterable[Instruction]:
    """Sums up the instructions of each line that is reached through one chain of inlined calls."""
    sums: dict[Frames, Instruction] = {}
    for instruction in instructions:
        old = sums.get(instruction.frames, Instruction(""))
        stored, loaded = old.stored + instruction.stored, old.loaded + instruction.loaded
        sums[instruction.frames] = Instruction(
            "", instruction.frames, live=max(old.live, instruction.live), stored=stored, loaded=loaded
        )
    return sums.values()


def _traffic(group: Iterable[Instruction]) -> int:
    return sum(instruction.stored + instruction.loaded for instruction in group)


def _described(group: Sequence[Instruction]) -> Iterator[str]:
    stored, loaded = (
        sum(instruction.stored for instruction in group),
        sum(instruction.loaded for instruction in group),
    )
    yield f"{max(instruction.live for instruction in group)} registers are live"
    if stored or loaded:
        yield f"spills store {stored:,} bytes and load {loaded:,}"


def _callers(frames: Sequence[Place], head: Place | None) -> Iterator[Related]:
    for callee, caller in pairwise(frames):
        if caller != head:
            yield Related(caller.file, caller.line, f"line {callee.line} is inlined here")
