"""Finds the `#if` guards that go another way for one GPU than for another."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from launchfit.cpp.arms import arms, live_lines
from launchfit.cpp.source import SourceFile
from launchfit.evidence.source.compile.unit import Failure, Unit
from launchfit.facts.difference import FlippedGuard
from launchfit.place import Place
from launchfit.targets import Target

_Lines = dict[str, list[int]]


class _Flip(NamedTuple):
    guard: FlippedGuard
    file: SourceFile
    span: range
    tests: str


def flipped_guards(own: tuple[Unit, Target], other: tuple[Unit, Target]) -> list[FlippedGuard]:
    """Returns the guards that differ between two compiles of one file.

    A guard that flips because of the macros that another defines is listed as a follower of that one.
    """
    if not own[0].mentions_gpu_macro or None in (sides := (_live(*own), _live(*other))):
        return []
    ours, theirs = (side or {} for side in sides)
    files = (own[0].tools.source_file(name) for name in ours if name in theirs)
    flips = [
        flip
        for file in files
        for flip in _flips(file, ours[file.path], theirs[file.path], own[0].guards.tests_gpu)
    ]

    def cause_of(flip: _Flip, seen: Sequence[_Flip]) -> _Flip:
        names = own[0].guards.macros_behind(flip.tests)
        for cause in (candidate for candidate in flips if candidate not in seen):
            lines = (macro.line for name in names for macro in cause.file.macros.get(name, ()))
            if any(line in cause.span for line in lines):
                return cause_of(cause, [*seen, cause])
        return flip

    followers: dict[FlippedGuard, list[FlippedGuard]] = {}
    for flip in flips:
        cause = cause_of(flip, [flip])
        followers.setdefault(cause.guard, []).extend([flip.guard] if cause is not flip else ())
    return [guard._replace(followers=tuple(own)) for guard, own in followers.items()]


def _live(unit: Unit, target: Target) -> _Lines | None:
    text = unit.text(target, "-dD")
    return (
        None
        if isinstance(text, Failure)
        else unit.runner.derive(_Lines, live_lines, text, unit.folder, unit.system)
    )


def _flips(
    file: SourceFile, ours: list[int], theirs: list[int], tests_gpu: Callable[[str], bool]
) -> Iterator[_Flip]:
    def count(lines: list[int], arm: range) -> int:
        return bisect_left(lines, arm.stop) - bisect_left(lines, arm.start)

    def text_of(directive: re.Match[str]) -> str:
        return f"#{directive[1]} {' '.join(directive[2].replace(chr(92), ' ').split())}".strip()

    inside: list[range] = []
    # Outer guards come last in the list. A guard within one that differs is not a separate difference.
    for chain in reversed(file.conditionals if ours != theirs else ()):
        spans = arms(file, chain)
        whole = range(spans[0].start, spans[-1].stop)
        taken = [
            next((at for at, arm in enumerate(spans) if count(lines, arm)), None) for lines in (ours, theirs)
        ]
        if taken[0] == taken[1] or any(whole.start in span for span in inside):
            continue
        first = min(at for at in taken if at is not None)
        # An arm may be empty on one side only because a guard within it went the other way.
        if not tests_gpu(" ".join(directive[2] for directive in chain[: first + 1])):
            continue
        test = chain[first - (chain[first][1] == "else")]
        holds = (taken[0] == first) != (chain[first][1] == "else")
        place = Place(file.path, file.line_at(test.start()))
        guard = FlippedGuard(place, text_of(test), holds, count(ours, whole) + count(theirs, whole))
        inside.append(whole)
        yield _Flip(guard, file, whole, " ".join(directive[2] for directive in chain[:-1]))
