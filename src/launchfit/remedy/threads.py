"""Spells the largest block as the launch does: with its constant, or the kernel's template parameter."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from launchfit.cpp.constants import template_arguments, value_of
from launchfit.cpp.heads import Head
from launchfit.cpp.launches import WrittenLaunch, find_launch, is_local, threads_expressions
from launchfit.cpp.lexer import KEYWORDS
from launchfit.cpp.scope import FIRST_NAME, operand, substituted
from launchfit.cpp.source import NoSafeEdit, shown
from launchfit.place import Place
from launchfit.remedy.subjects import Subject

_SOUNDS_LIKE_A_BLOCK = re.compile("block|thread", re.IGNORECASE)
_MOST_SPELLINGS = 2
_PARAMETER = re.compile(r"__launchfit_(\d+)")


class BlockSize(NamedTuple):
    """The first argument of a bound."""

    expression: str
    """With a stand-in for each template parameter, since each declaration may name it otherwise."""
    values: dict[str, int]
    """What it should come to, by instantiation. The others get at most the largest."""

    def at(self, head: Head) -> str:
        def named(found: re.Match[str]) -> str:
            if not (name := "".join(head.declaration.template_parameters[int(found[1]) :][:1])):
                raise NoSafeEdit(f"a template parameter has no name at {head.document.where(head.name)}")
            return name

        return _PARAMETER.sub(named, self.expression)


def parameter(index: int) -> str:
    return f"__launchfit_{index}"


def spellings(subject: Subject, needs: dict[str, int]) -> list[BlockSize]:
    """Best first. The last is a plain number."""
    most = max(needs.values())
    same = dict.fromkeys(needs, most)
    found = [BlockSize(each, needs) for each in _by_value(needs)]
    for place in dict.fromkeys(
        at for (_, at), (threads, _) in subject.need.largest_at.items() if threads == most
    ):
        for expression in _by_text(subject, place):
            found.append(BlockSize(expression, needs if _PARAMETER.search(expression) else same))
    best = sorted(found, key=lambda each: not _PARAMETER.search(each.expression))
    distinct = list({each.expression: each for each in best}.values())
    return [*distinct[:_MOST_SPELLINGS], BlockSize(str(most), same)]


def evidence(subject: Subject) -> str:
    """Where the largest block comes from."""
    (_, place), (threads, span) = max(subject.need.largest_at.items(), key=lambda each: each[1][0])
    if span.given:
        source = "as given"
    elif span.checked_at and span.basis == "checked":
        source = f"as checked at {shown(span.checked_at.file)}:{span.checked_at.line}"
    else:
        source = "in the source"
    where = f", launched at {shown(place.file)}:{place.line}" if place != subject.place else ""
    return f"its largest block is {threads:,} threads, {source}{where}"


def _by_value(needs: dict[str, int]) -> Iterator[str]:
    """A template parameter that the block follows through all instantiations."""
    if len(set(needs.values())) < 2:
        return
    columns = zip(*map(template_arguments, needs), strict=False)
    for index, column in enumerate(columns):
        values = [value_of(text, ()) for text in column]
        pairs = zip(needs.values(), values, strict=True)
        factors = {threads / value if value else 0.0 for threads, value in pairs}
        if len(factors) == 1 and (factor := factors.pop()) >= 1 and factor.is_integer():
            yield f"{parameter(index)} * {int(factor)}" if factor > 1 else parameter(index)


def _by_text(subject: Subject, place: Place) -> Iterator[str]:
    try:
        subject.require_own(place.file)
        launch = find_launch(place, subject.name, subject.documents, subject.scope)
        expressions = threads_expressions(launch)
    except NoSafeEdit:
        return
    definition = next(head for head in subject.heads if head.declaration.is_definition)
    names = definition.declaration.template_parameters
    passed = {
        text: parameter(index)
        for index, (text, name) in enumerate(zip(launch.template_arguments, names, strict=False))
        if not text.isdecimal() or _SOUNDS_LIKE_A_BLOCK.search(name)
    }
    for expression in expressions:
        moved = substituted(expression, passed)
        free = [name for name in FIRST_NAME.findall(moved) if name not in KEYWORDS]
        if free and all(_holds_at_kernel(subject, launch, name) for name in free):
            yield moved if "," not in moved else operand(moved)
            return


def _holds_at_kernel(subject: Subject, launch: WrittenLaunch, name: str) -> bool:
    return bool(_PARAMETER.fullmatch(name)) or (
        not is_local(launch, name)
        and all(
            name not in head.declaration.template_parameters
            and subject.scope.sees(name, head.document, head.name)
            for head in subject.heads
            if head.declaration.is_definition or head.spots
        )
    )
