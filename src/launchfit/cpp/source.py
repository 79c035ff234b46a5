"""A source file as it is written: its lines, its code, and its directives."""

import os
import re
from bisect import bisect_right
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from launchfit.cpp.lexer import BOM, BRACES, DIRECTIVE, Extent, list_items, only_code, without_directives
from launchfit.errors import LaunchfitError
from launchfit.place import Place

_DEFINE = re.compile(r"[ \t]+(\w+)(?:\(([^()]*)\))?")
_FUNCTION_BODY = re.compile(r"\)\s*(?:(?:const|noexcept|override)\s*)*\{")
_LONGEST_LIST = 20_000


class NoSafeEdit(Exception):
    """The error for a fault that has no safe edit. `help` says what to do by hand."""

    def __init__(self, reason: str, help: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.help = reason, help


class Macro(NamedTuple):
    document: "SourceFile"
    parameters: tuple[str, ...] | None
    body: Extent
    line: int


class SourceFile:
    def __init__(self, path: str, *, required: bool = False) -> None:
        self.path, self.data = path, b""
        try:
            self.data = Path(path).read_bytes()
        except OSError as error:
            # A `#line` may name a file that is not there.
            if required:
                raise LaunchfitError(f"cannot read {path}: {error.strerror}") from error

    @cached_property
    def text(self) -> str:
        return self.data.decode(errors="surrogateescape")

    @cached_property
    def code(self) -> str:
        """The text with comments and the content of literals blanked, at the same offsets."""
        return only_code(self.text)

    @cached_property
    def plain(self) -> str:
        """The same as `code`, with the directives blanked too."""
        return without_directives(self.code)

    @cached_property
    def conditionals(self) -> list[list[re.Match[str]]]:
        """The directives of each `#if`, up to its `#endif`. Inner ones come first."""
        opened: list[list[re.Match[str]]] = []
        closed = []
        for line in DIRECTIVE.finditer(self.code):
            if line[1].startswith("if"):
                opened.append([line])
            elif opened and line[1].startswith("el"):
                opened[-1].append(line)
            elif opened and line[1] == "endif":
                closed.append([*opened.pop(), line])
        return closed

    @cached_property
    def macros(self) -> dict[str, list[Macro]]:
        found: dict[str, list[Macro]] = {}
        for line in DIRECTIVE.finditer(self.code):
            if line[1] == "define" and (head := _DEFINE.match(line[2])):
                named = None if head[2] is None else tuple(name.strip() for name in head[2].split(","))
                body = Extent(line.start(2) + head.end(), line.start(2) + len(line[2].rstrip()))
                found.setdefault(head[1], []).append(Macro(self, named, body, self.line_at(line.start())))
        return found

    @cached_property
    def function_bodies(self) -> list[Extent]:
        """The spans of the outermost function bodies."""
        found, at = [], 0
        while opener := _FUNCTION_BODY.search(self.plain, at):
            body = BRACES.match(self.plain, opener.end() - 1)
            at = body.end() if body else len(self.plain)
            found.append(Extent(opener.end() - 1, at))
        return found

    @cached_property
    def _line_starts(self) -> list[int]:
        first = int(self.text.startswith(BOM))
        return [first, *(found.end() for found in re.finditer("\n", self.text))]

    @cached_property
    def lines(self) -> list[str]:
        """The lines of `code`."""
        return self.code[self._line_starts[0] :].split("\n")

    def line_at(self, offset: int) -> int:
        return max(bisect_right(self._line_starts, offset), 1)

    def line(self, number: int) -> Extent:
        """Returns the span of a line, with its line end."""
        starts = self._line_starts[number - 1 : number + 1]
        return Extent(*[*starts, len(self.text), len(self.text)][:2])

    def line_around(self, offset: int) -> Extent:
        return self.line(self.line_at(offset))

    def newline(self, offset: int) -> str:
        """Returns the line end in use at an offset. A file may mix them."""
        end = self.text.find("\n", offset)
        end = self.text.rfind("\n") if end < 0 else end
        return "\r\n" if self.text[max(end - 1, 0) : end] == "\r" else "\n"

    def indent(self, offset: int) -> str:
        line = self.text[slice(*self.line_around(offset))]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def words(self, span: Extent) -> str:
        """Returns the code in a span on one line, without comments."""
        return " ".join(re.sub(r"\\\r?\n", " ", self.code[span.start : span.end]).split())

    def list_after(self, start: int) -> tuple[tuple[Extent, ...], int]:
        """Returns the items of the list that opens just before `start`, and the offset after its end."""
        closer = ">>>" if self.code.endswith("<<<", 0, start) else ")"
        items, end = list_items(self.code[start : start + _LONGEST_LIST], closer)
        if end is None:
            raise NoSafeEdit(f"a bracket at {self.where(start)} is closed only by the preprocessor")
        return tuple(Extent(start + first, start + last) for first, last in items), start + end

    def after_last_statement(self, offset: int) -> int:
        """Returns the earliest offset at which the statement or declaration around this one can start."""
        return max(self.plain.rfind(char, 0, offset) for char in ";{}") + 1

    def place(self, offset: int) -> Place:
        return Place(self.path, self.line_at(offset), offset - self.line_around(offset).start + 1)

    def where(self, offset: int) -> str:
        return f"{shown(self.path)}:{self.line_at(offset)}"


class SourceFiles:
    """A cache of source files, which reads each once, by whatever links it is reached."""

    def __init__(self) -> None:
        self._read: dict[str, SourceFile] = {}

    def __getitem__(self, path: str) -> SourceFile:
        real = os.path.realpath(path)
        if real not in self._read:
            self._read[real] = SourceFile(real, required=True)
        return self._read[real]


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def shown(file: str) -> str:
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here)) if path.is_relative_to(here) else file


def source_lines(file: str | None) -> list[str]:
    """Returns a file's lines for display. A file that cannot be read has none."""
    try:
        return Path(file).read_text("utf-8-sig", "replace").split("\n") if file else []
    except OSError:
        return []
