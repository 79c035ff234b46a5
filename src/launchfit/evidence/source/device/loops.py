"""Finds the natural loops of machine code. A branch to an earlier address need not close a loop."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from launchfit.facts.listing import Loop
from launchfit.graph import reachable


class Flow(NamedTuple):
    """The places where control may go after one instruction."""

    jumps_to: str | None
    falls_through: bool


def natural_loops(flows: Sequence[Flow], labels: Mapping[str, int]) -> tuple[Loop, ...]:
    """Returns one loop for each loop header. `labels` maps a label to the index of the next instruction."""

    def successors(index: int) -> list[int]:
        label, falls_through = flows[index]
        following = [index + 1] * falls_through + ([labels[label]] if label and label in labels else [])
        return [successor for successor in following if successor < len(flows)]

    predecessors, latches = defaultdict(list), defaultdict(list)
    is_open, stack = {0: True}, [(0, iter(successors(0)))] if flows else []
    while stack:
        index, rest = stack[-1]
        if (successor := next(rest, None)) is None:
            is_open[stack.pop()[0]] = False
            continue
        predecessors[successor].append(index)
        if successor not in is_open:
            is_open[successor] = True
            stack.append((successor, iter(successors(successor))))
        elif is_open[successor]:
            latches[successor].append(index)

    def loop(header: int, ends: list[int]) -> Loop:
        before = reachable(ends, lambda index: () if index == header else predecessors[index])
        return Loop(max(ends), tuple(sorted(reachable([header], successors) & before)))

    return tuple(loop(header, ends) for header, ends in latches.items())
