"""Gives a bound to the arms of an `#if` that lack one, in a declaration or in a macro that it uses."""

import re
from collections.abc import Iterator
from itertools import pairwise

from launchfit.cpp.edits import Splice
from launchfit.cpp.heads import BoundSpot, Head, inner_spots, spots_in
from launchfit.cpp.lexer import Extent
from launchfit.cpp.scope import Scope, substituted
from launchfit.cpp.source import Macro, NoSafeEdit, SourceFile


def fill_gaps(head: Head, threads: str | None, scope: Scope, *, may_unguard: bool) -> Iterator[Splice]:
    """Yields the edits that give a bound to each arm that lacks one.

    Such an arm gets only the first argument: `threads`, or else what another arm has.
    """
    document = head.document
    for chain in document.conditionals:
        if chain[0].start() < head.start or chain[-1].end() > head.name:
            continue
        arms = [Extent(directive.end(), following.start()) for directive, following in pairwise(chain)]
        held = [[spot for spot in head.spots if arm.start <= spot.span.start < arm.end] for arm in arms]
        spots = [spot for own in held for spot in own]
        if not spots or (all(held) and chain[-2][1] == "else"):
            continue
        alone = len(arms) == 1 and document.words(arms[0]) == document.words(spots[0].span)
        if may_unguard and alone and spots[0].name != "__maxnreg__" and len(spots[0].arguments) == 1:
            yield from (_without_line(document, line) for line in chain)
            continue
        bound = f"__launch_bounds__({threads or _first_argument(spots, scope)})"
        line = f"{document.indent(spots[0].span.start)}{bound}\n"
        texts = {arm.end: line for arm, own in zip(arms, held, strict=True) if not own}
        if chain[-2][1] != "else":
            texts[arms[-1].end] = (
                texts.get(arms[-1].end, "") + chain[-1][0].partition("endif")[0] + f"else\n{line}"
            )
        yield from (Splice(document, at, at, text) for at, text in texts.items())
    for spot in head.spots:
        yield from _fill_macro(spot, threads, scope, frozenset())


def _fill_macro(spot: BoundSpot, threads: str | None, scope: Scope, seen: frozenset[str]) -> Iterator[Splice]:
    if spot.name in seen:
        return
    macros = scope.macros(spot.name)
    held = {macro: list(spots_in(macro.document, macro.document.code, macro.body, scope)) for macro in macros}
    for macro in (macro for macro, spots in held.items() if not spots):
        if threads and scope.uses(spot.name) > 1:
            raise NoSafeEdit(f"other kernels use the macro {spot.name} too", f"in place of {spot.name}")
        sibling, spots = next(pair for pair in held.items() if pair[1])
        text = threads or _renamed(_first_argument(spots, scope), sibling, macro)
        yield Splice(macro.document, macro.body.end, macro.body.end, f" __launch_bounds__({text})")
    for inner in inner_spots(spot, scope):
        yield from _fill_macro(inner, threads, scope, seen | {spot.name})


def _first_argument(spots: list[BoundSpot], scope: Scope) -> str:
    """Returns the first argument of the other arms' bounds: the largest, if they differ and are constant."""
    texts = [text for spot in spots if spot.name != "__maxnreg__" and (text := spot.argument(0))]
    if not texts:
        raise NoSafeEdit("the other arms of its guard give no block size")
    return max(texts, key=lambda text: scope.value(text) or 0)


def _renamed(text: str, source: Macro, macro: Macro) -> str:
    """Returns the text with the parameter names of `macro` in place of those of `source`.

    Two definitions of one macro may name their parameters differently.
    """
    theirs, ours = source.parameters or (), macro.parameters or ()
    if theirs == ours:
        return text
    if len(theirs) != len(ours) or "..." in (*theirs, *ours):
        where = macro.document.where(macro.body.start)
        raise NoSafeEdit(f"the definitions of the macro at {where} differ in their parameters")
    return substituted(text, dict(zip(theirs, ours, strict=True)))


def _without_line(document: SourceFile, line: re.Match[str]) -> Splice:
    return Splice(document, line.start(), document.line_around(line.end()).end, "")
