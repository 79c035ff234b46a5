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


def wanting_lines(objections: Sequence[Objection]) -> list[Objection]:
    """Each costs a compile, so only the one that speaks for its finding, and no note of a mere ceiling."""
    gravest = (max(group, key=lambda each: each.weight) for group in faults(objections))
    return [
        each for each in gravest if each.crowded and (each.severity != "note" or each.rule != "registers")
    ]


def add_lines(objection: Objection) -> None:
    kernel, build = objection.kernel, objection.crowded
    assert build
    code = kernel.lazy.machine_code(kernel, build)
    if code.lacking:
        objection.notes += (code.lacking,)
    by_line: dict[Place | None, list[Instruction]] = defaultdict(list)
    for each in _by_frames(code.instructions):
        by_line[each.frames[0] if each.frames else None].append(each)
    groups = list(by_line.values())
    crowded = sorted(groups, key=lambda group: -max(each.live for each in group))[:_MOST_CROWDED]
    spilling = sorted(filter(_traffic, groups), key=lambda group: -_traffic(group))[:_MOST_SPILLING]
    head = kernel.place and Place(kernel.place.file, kernel.place.line)
    lines, callers = [], list[Related]()
    for group in spilling + [each for each in crowded if each not in spilling]:
        frames = max(group, key=lambda each: (_traffic([each]), each.live)).frames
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
    for each in instructions:
        old = sums.get(each.frames, Instruction(""))
        stored, loaded = old.stored + each.stored, old.loaded + each.loaded
        sums[each.frames] = Instruction(
            "", each.frames, live=max(old.live, each.live), stored=stored, loaded=loaded
        )
    return sums.values()


def _traffic(group: Iterable[Instruction]) -> int:
    return sum(each.stored + each.loaded for each in group)


def _described(group: Sequence[Instruction]) -> Iterator[str]:
    stored, loaded = sum(each.stored for each in group), sum(each.loaded for each in group)
    yield f"{max(each.live for each in group)} registers are live"
    if stored or loaded:
        yield f"spills store {stored:,} bytes and load {loaded:,}"


def _callers(frames: Sequence[Place], head: Place | None) -> Iterator[Related]:
    for callee, caller in pairwise(frames):
        if caller != head:
            yield Related(caller.file, caller.line, f"line {callee.line} is inlined here")
