"""A kernel's declaration up to its name: the bounds that stand there, and how to add or change one."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from launchfit.cpp.edits import Splice
from launchfit.cpp.lexer import PARENTHESES, Extent
from launchfit.cpp.records import Declaration
from launchfit.cpp.scope import BOUND_WORDS, Scope
from launchfit.cpp.source import NoSafeEdit, SourceFile, SourceFiles, shown

Arm = tuple[str, str]
"""A condition for `#if`, and the bound that holds under it."""

_WORD = re.compile(r"\b([A-Za-z_]\w*)(\s*\()?")
_SPECIFIERS = re.compile(r"\s*(?:(?:static|inline|void)\s+)*")
_ONE_USE = re.compile(rf"(?:(\w+)\s*(?:{PARENTHESES})?)?")
_END_OF_HEAD = re.compile("[;{}]")
_DEEPEST = 8
_WIDTH = 98


class BoundSpot(NamedTuple):
    """A bound as written, or the use of a macro that gives one."""

    document: SourceFile
    name: str
    span: Extent
    arguments: tuple[Extent, ...]

    def argument(self, index: int) -> str | None:
        return self.document.words(self.arguments[index]) if index < len(self.arguments) else None

    def text(self, changed: Sequence[str | None] = ()) -> str:
        """Returns the bound as written, with each argument that is given in `changed` replaced."""
        text, end = "", self.span.end
        for span, new in reversed(list(zip(self.arguments, changed, strict=False))):
            if new is not None:
                text, end = new + self.document.text[span.end : end] + text, span.start
        return self.document.text[self.span.start : end] + text

    def replaced(self, text: str) -> Splice:
        return Splice(self.document, *self.span, text)


@dataclass(frozen=True)
class Head:
    document: SourceFile
    declaration: Declaration
    start: int
    name: int
    """The offset of the name, with its scope."""
    parameters: int
    """The offset after the bracket that opens the parameters."""
    spots: tuple[BoundSpot, ...]

    def with_bound(self, bound: str) -> Splice:
        """Returns the edit that adds a bound.

        It goes after `void`, or on a line of its own where that would move lines that are aligned.
        """
        document = self.document
        _, end = document.list_after(self.parameters)
        keyword = self.keyword()
        before = len(document.plain[: self.name].rstrip())
        line = document.line_around(before)
        if before < end and document.line_at(before) == document.line_at(self.name) != document.line_at(end):
            first = line.start + len(document.indent(before))
            if first <= keyword and _SPECIFIERS.fullmatch(document.code, first, keyword):
                return Splice(document, first, first, f"{bound}\n{document.indent(before)}")
        if "#" in document.code[before : self.name]:
            return Splice(document, self.name, self.name, f"{bound} ")
        return Splice(document, before, before, f" {bound}")

    def with_lines(self, lines: Sequence[str]) -> Splice:
        """Returns the edit that adds lines just above `__global__`."""
        document, keyword = self.document, self.keyword()
        line = document.line_around(keyword)
        if _SPECIFIERS.fullmatch(document.code, line.start, keyword):
            return Splice(document, line.start, line.start, "".join(f"{text}\n" for text in lines))
        return on_own_lines(document, Extent(keyword, keyword), lines)

    def keyword(self) -> int:
        at = self.document.plain.rfind("__global__", self.start, self.name)
        return at if at >= 0 and "#" not in self.document.code[at : self.name] else self.name


def find_head(declaration: Declaration, documents: SourceFiles, scope: Scope) -> Head:
    file, name = declaration.place.file, declaration.name.rpartition("::")[2]
    document = documents[file]
    plain, line = document.plain, document.line(declaration.name_line)
    declarator = re.compile(rf"(?<![\w:])(?:\w+::)*{re.escape(name)}\s*(?:<(?!<)[^;{{}}()]*>\s*)?\(")
    heads: list[tuple[bool, Head]] = []
    # clang puts all of a macro's use, and what follows on its last line, on its first.
    stop = _END_OF_HEAD.search(plain, line.end - 1)
    for found in declarator.finditer(plain, line.start):
        if found.start() >= (line.end if heads or not stop else stop.start()):
            break
        start = document.after_last_statement(found.start())
        # The other arms of an `#if` may each hold the whole declarator.
        for twin in declarator.finditer(plain, start, found.start()):
            start = document.list_after(twin.end())[1]
        lead = plain[start : found.start()]
        if lead.strip() and lead.count("(") == lead.count(")"):
            end = document.list_after(found.end())[1]
            defines = not plain[end : end + 200].lstrip().startswith(";")
            spots = tuple(spots_in(document, plain, Extent(start, found.start()), scope))
            head = Head(document, declaration, start, found.start(), found.end(), spots)
            heads.append((defines != declaration.is_definition, head))
    if not heads:
        raise _not_written_out(document, declaration, scope)
    return min(heads, key=lambda ranked: ranked[0])[1]


def spots_in(document: SourceFile, code: str, within: Extent, scope: Scope) -> Iterator[BoundSpot]:
    at = within.start
    while found := _WORD.search(code, at, within.end):
        at, name = found.end(), found[1]
        if scope.sets_bound(name):
            is_call = name in BOUND_WORDS or any(macro.parameters is not None for macro in scope.macros(name))
            arguments, at = document.list_after(at) if found[2] and is_call else ((), found.end(1))
            yield BoundSpot(document, name, Extent(found.start(), at), arguments)


def inner_spots(spot: BoundSpot, scope: Scope) -> list[BoundSpot]:
    """Returns the bounds in the definitions of the macro that this one uses."""
    return [
        inner
        for macro in scope.macros(spot.name)
        for inner in spots_in(macro.document, macro.document.code, macro.body, scope)
        if inner.name != spot.name
    ]


def only_a_bound(name: str, scope: Scope, depth: int = 0) -> bool:
    """Says whether a macro expands to a bound and nothing else, so that a bound may take its place."""
    uses = [_ONE_USE.fullmatch(macro.document.words(macro.body)) for macro in scope.macros(name)]
    return name in BOUND_WORDS or (
        depth < _DEEPEST
        and bool(uses)
        and all(use and (not use[1] or only_a_bound(use[1], scope, depth + 1)) for use in uses)
    )


def chosen_by(spot: BoundSpot, arms: Sequence[Arm], otherwise: str, scope: Scope) -> Splice:
    """Returns the edit that replaces a bound with an `#if` that gives some targets another."""
    if not only_a_bound(spot.name, scope):
        where = spot.document.where(spot.span.start)
        raise NoSafeEdit(f"the macro {spot.name} at {where} gives more than the bound")
    lines = [*guarded(arms)[:-1], "#else", otherwise, "#endif"]
    return on_own_lines(spot.document, spot.span, lines)


def guarded(arms: Sequence[Arm]) -> list[str]:
    lines: list[str] = []
    for at, (condition, bound) in enumerate(arms):
        # The condition is wrapped only after `||`.
        tests = f"{'#elif' if at else '#if'} {condition}".replace(" ", "\0").replace("||\0", "|| ")
        wrapped = textwrap.wrap(tests, _WIDTH, subsequent_indent="    ", break_long_words=False)
        lines += filter(None, [" \\\n".join(wrapped).replace("\0", " "), bound])
    return [*lines, "#endif"]


def on_own_lines(document: SourceFile, span: Extent, lines: Sequence[str]) -> Splice:
    """Returns the edit that replaces a span with whole lines, as directives must be."""
    text = document.text
    first, last = document.line_around(span.start), document.line_around(span.end)
    before, after = text[first.start : span.start].rstrip(" \t"), text[span.end : last.end].lstrip(" \t")
    opening = "\n" if before else ""
    closing = f"\n{document.indent(span.start)}" if after.strip() else ""
    written = opening + "\n".join(lines) + closing
    return Splice(document, first.start + len(before), last.end - len(after), written)


def _not_written_out(document: SourceFile, declaration: Declaration, scope: Scope) -> NoSafeEdit:
    first = document.line(min(declaration.place.line, declaration.name_line))
    lines = document.plain[first.start : document.line(declaration.name_line).end]
    for found in _WORD.finditer(lines):
        if macros := scope.macros(found[1]):
            where = macros[0].document.where(macros[0].body.start)
            return NoSafeEdit(
                f"the macro {found[1]} declares the kernel, and may declare others",
                f"in that macro, at {where}",
            )
    where = f"{shown(document.path)}:{declaration.name_line}"
    return NoSafeEdit(f"the kernel's name is not written out at {where}", "where it is declared")
