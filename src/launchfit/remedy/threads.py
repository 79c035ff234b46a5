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

_BLOCK_SIZE_NAME = re.compile("block|thread", re.IGNORECASE)
_MOST_SPELLINGS = 2
_PARAMETER = re.compile(r"__launchfit_(\d+)")


class BlockSize(NamedTuple):
    """The first argument of a bound."""

    expression: str
    """The source text, with a placeholder for each template parameter, whose name varies by declaration."""
    values: dict[str, int]
    """Maps an instantiation to the value that it should get. The others get at most the largest."""

    def at(self, head: Head) -> str:
        def named(found: re.Match[str]) -> str:
            if not (name := "".join(head.declaration.template_parameters[int(found[1]) :][:1])):
                raise NoSafeEdit(f"a template parameter has no name at {head.document.where(head.name)}")
            return name

        return _PARAMETER.sub(named, self.expression)


def parameter(index: int) -> str:
    return f"__launchfit_{index}"


def spellings(subject: Subject, needs: dict[str, int]) -> list[BlockSize]:
    """Returns the ways to write a bound's first argument, best first. The last is a plain number."""
    most = max(needs.values())
    same = dict.fromkeys(needs, most)
    found = [BlockSize(expression, needs) for expression in _by_value(needs)]
    for place in dict.fromkeys(
        at for (_, at), (threads, _) in subject.need.largest_at.items() if threads == most
    ):
        for expression in _by_text(subject, place):
            found.append(BlockSize(expression, needs if _PARAMETER.search(expression) else same))
    best = sorted(found, key=lambda size: not _PARAMETER.search(size.expression))
    distinct = list({size.expression: size for size in best}.values())
    return [*distinct[:_MOST_SPELLINGS], BlockSize(str(most), same)]


def evidence(subject: Subject) -> str:
    """Returns a note that says where the largest block comes from."""
    (_, place), (threads, span) = max(subject.need.largest_at.items(), key=lambda item: item[1][0])
    if span.given:
        source = "as given"
    elif span.checked_at and span.basis == "checked":
        source = f"as checked at {shown(span.checked_at.file)}:{span.checked_at.line}"
    else:
        source = "in the source"
    where = f", launched at {shown(place.file)}:{place.line}" if place != subject.place else ""
    return f"its largest block is {threads:,} threads, {source}{where}"


def _by_value(needs: dict[str, int]) -> Iterator[str]:
    """Yields each multiple of a template parameter that equals the block in every instantiation."""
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
        if not text.isdecimal() or _BLOCK_SIZE_NAME.search(name)
    }
    for expression in expressions:
        moved = substituted(expression, passed)
        free = [name for name in FIRST_NAME.findall(moved) if name not in KEYWORDS]
        if free and all(_is_usable_in_bound(subject, launch, name) for name in free):
            yield moved if "," not in moved else operand(moved)
            return


def _is_usable_in_bound(subject: Subject, launch: WrittenLaunch, name: str) -> bool:
    return bool(_PARAMETER.fullmatch(name)) or (
        not is_local(launch, name)
        and all(
            name not in head.declaration.template_parameters
            and subject.scope.sees(name, head.document, head.name)
            for head in subject.heads
            if head.declaration.is_definition or head.spots
        )
    )
