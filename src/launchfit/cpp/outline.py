"""Cuts preprocessed C++ into its namespace-level declarations, without parsing them."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from itertools import pairwise
from threading import Lock
from typing import NamedTuple

from launchfit.cpp.lexer import BRACES, KEYWORDS, LITERAL, PARENTHESES, RAW_STRING, blanked, words
from launchfit.place import Place, normal_path

_STRING = re.compile(LITERAL)
# These limits on the cache are in characters.
_LEAST_REMEMBERED, _MOST_REMEMBERED = 2000, 24 << 20
# A pattern that starts with a literal is found several times as fast as one that starts with `^`.
_MARKER = re.compile(r'# (?<![^\n]# )(\d+) "([^\n]*)"[ \d\r]*\n')
_MARKED_FILE = re.compile(rb'# (?<![^\n]# )\d+ "(.*)"')
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_RAW_STRING = re.compile(RAW_STRING)
_PRAGMA = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_HEAD = re.compile(rf"""\s*+((?:[^{{}};("']++|{LITERAL}|{PARENTHESES})*+)([{{}};])""")
_SCOPE = re.compile(r'(?:inline\s+)?namespace\b\s*([\w:]*)|extern\s*"C(?:\+\+)?"\s*$')
# The look-ahead lets the regex engine skip most characters.
_DECORATION = re.compile(
    rf"(?=[_adt\[])(?:\b(?:__attribute(?:__)?|alignas|decltype|(?:__)?typeof(?:__)?|__asm__|_Pragma)\s*{PARENTHESES}"
    r"|\[\[.*?\]\])"
)
_ANGLES = re.compile(rf"<(?:[^<>(]++|{PARENTHESES})*+>")
_FUNCTION = re.compile(r"[^=(]*?\b(\w++)\s*+\((?!\s*[*&])")
_PLAIN_DECLARATOR = re.compile(r"(?:\w*+[\s*&:]++)*?(\w++)\s*+(?:\[[^\]]*+\]\s*+)*+(?:=|$)")
_FUNCTION_POINTER = re.compile(rf"[^(),]*\(\s*\*\s*(\w+)\s*\)\s*{PARENTHESES}\s*")
_RECORD = re.compile(r"\b(?:struct|class|union)\s+(?:\w+\s*::\s*)*(\w+)")


class Shape(NamedTuple):
    """The facts that a declaration's text alone gives."""

    names: frozenset[str]
    """A superset of the names that it declares. It is empty if they are unclear, and then counts as used."""
    has_parameters: bool
    is_kernel: bool
    on_device: bool
    """True if it is a function that device code can call."""
    device_only: bool


class TopLevel(NamedTuple):
    """One declaration at namespace level."""

    text: str
    head_length: int
    start: int
    scope: str
    system: bool
    shape: Shape

    @property
    def head(self) -> str:
        """The text before its body or `;`.

        Strings are blanked, as they may be source for a run-time compiler.
        """
        return without_strings(self.text[: self.head_length])


def without_strings(text: str) -> str:
    return blanked(_STRING, text) if '"' in text else text


@lru_cache(maxsize=1 << 14)
def undecorated(head: str) -> str:
    """Returns a head without its pragmas, attributes and template arguments, at the same offsets."""
    head = blanked(_DECORATION, blanked(_PRAGMA, head) if "#" in head else head)
    while "<" in head and (shorter := blanked(_ANGLES, head)) != head:
        head = shorter
    return head


@lru_cache(maxsize=1 << 16)
def _shape(head: str) -> Shape:
    plain = undecorated(head := without_strings(head))
    function = _FUNCTION.match(plain)
    if "operator" in plain and re.search(r"\boperator\b", plain):
        names = words(plain)
    elif function and function[1] not in KEYWORDS and "typedef" not in plain:
        names = frozenset((function[1],))
    elif re.search(r"\b(?:enum|typedef\s+(?:struct|union)|static_assert|using\s+namespace)\b", plain):
        names = frozenset()
    elif (record := _RECORD.search(plain)) and "=" not in plain:
        names = frozenset((record[1],))
    elif pointer := _FUNCTION_POINTER.fullmatch(plain):
        names = frozenset((pointer[1],))
    elif "," in plain:
        names = words(plain)
    elif declarator := _PLAIN_DECLARATOR.match(plain):
        names = words(declarator[1])
    else:
        names = words(plain.partition("=")[0])
    on_device = "((device))" in head and function is not None
    return Shape(names, ")" in plain, "((global))" in head, on_device, on_device and "((host))" not in head)


def _scope_name(opened: re.Match[str]) -> str:
    """Returns the name of a namespace, or an empty string for `extern "C"`."""
    if opened[1] is None:
        return ""
    return "(anonymous namespace)" if opened[1] in ("", "__attribute__") else opened[1]


def _file_name(spelt: str, folder: str) -> str:
    def unescape(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8) & 255]) if len(found[1]) == 3 else found[1]

    name = os.fsdecode(_ESCAPE.sub(unescape, spelt.encode("latin-1")))
    return name if name.startswith("<") else normal_path(folder, name)


def files_named(preprocessed: bytes, folder: str) -> list[str]:
    spelt = dict.fromkeys(_MARKED_FILE.findall(preprocessed))
    return [_file_name(name.decode("latin-1"), folder) for name in spelt if not name.startswith(b"<")]


class Outline:
    """The namespace-level declarations of one preprocessed file.

    `folder` is where the preprocessor ran; `system` holds the folders whose headers are not the user's.
    """

    def __init__(self, preprocessed: bytes, folder: str, system: tuple[str, ...]) -> None:
        text = preprocessed.decode("latin-1")
        text = _RAW_STRING.sub(lambda found: re.sub(r"[^\w\n]", "_", found[0]), text)
        first, *parts = _MARKER.split(text)
        names = {spelt: _file_name(spelt, folder) for spelt in dict.fromkeys(parts[1::3])}
        self._origins = [
            ("<start>", 1),
            *zip(map(names.__getitem__, parts[1::3]), map(int, parts[::3]), strict=True),
        ]
        self._starts = [0]
        for part in (first, *parts[2::3]):
            self._starts.append(self._starts[-1] + len(part))
        self.text = first + "".join(parts[2::3])
        is_system = {file: file.startswith(("<", *system)) for file in ("<start>", *names.values())}
        files = [file for file, _ in self._origins]
        self.pieces = _pieces(self.text, self._starts, files, list(map(is_system.__getitem__, files)))

    def place(self, offset: int) -> Place:
        segment = self._segment(offset)
        file, line = self._origins[segment]
        return Place(file, line + self.text.count("\n", self._starts[segment], offset))

    def _segment(self, offset: int) -> int:
        return min(bisect_right(self._starts, offset), len(self._origins)) - 1

    @cached_property
    def declaring(self) -> dict[str, list[TopLevel]]:
        found = defaultdict(list)
        for piece in self.pieces:
            for name in piece.shape.names:
                found[name].append(piece)
        return dict(found)

    def used_by(
        self, roots: Iterable[TopLevel], follows: Callable[[TopLevel], bool] = bool
    ) -> list[TopLevel]:
        """Returns the roots and the declarations that they name, directly or not, in the source's order."""
        found = {piece.start: piece for piece in roots}
        queue, seen = list(found.values()), set[str]()
        while queue:
            fresh = words(queue.pop().text) - seen
            seen |= fresh
            for name in fresh:
                for piece in self.declaring.get(name, ()):
                    if piece.start not in found and follows(piece):
                        found[piece.start] = piece
                        queue.append(piece)
        return [found[start] for start in sorted(found)]


class _Stretch(NamedTuple):
    """Some text that starts between two declarations."""

    text: str
    scopes: tuple[str, ...]
    own: tuple[tuple[int, int], ...]
    """The parts that are from the user's files."""


class _Cut(NamedTuple):
    pieces: list[TopLevel]
    end: int
    """The end of the last declaration that is whole."""
    scopes: tuple[str, ...]


class _Cuts:
    """A cache of the stretches that have been cut.

    A file's targets, and a project's files, have most headers in common, so each is cut once.
    """

    def __init__(self) -> None:
        self._known: dict[_Stretch, _Cut] = {}
        self._size, self._lock = 0, Lock()

    def of(self, stretch: _Stretch) -> _Cut:
        with self._lock:
            if (cut := self._known.pop(stretch, None)) is None:
                cut, self._size = _cut(stretch), self._size + len(stretch.text)
            self._known[stretch] = cut
            while self._size > _MOST_REMEMBERED:
                del self._known[oldest := next(iter(self._known))]
                self._size -= len(oldest.text)
        return cut


_cuts = _Cuts()


def _pieces(text: str, starts: list[int], files: list[str], of_system: list[bool]) -> list[TopLevel]:
    pieces, at, scopes, tried = list[TopLevel](), 0, tuple[str, ...](), 0
    for end in _ends_of_headers(starts, files):
        # One declaration may span many files, and must not be read again for each.
        if end < len(text) and end - at < 2 * (tried - at):
            continue
        inside = range(bisect_right(starts, at) - 1, min(bisect_left(starts, end), len(files)))
        own = tuple(
            (starts[segment] - at, starts[segment + 1] - at) for segment in inside if not of_system[segment]
        )
        cut = _cuts.of(_Stretch(text[at:end], scopes, own))
        pieces += [
            tuple.__new__(TopLevel, (written, head, start + at, scope, system, shape))
            for written, head, start, scope, system, shape in cut.pieces
        ]
        at, scopes, tried = at + cut.end, cut.scopes, end
    rest = text[at:].strip()
    return [*pieces, TopLevel(rest, 0, at, _joined(scopes), False, _shape(""))] if rest else pieces


def _ends_of_headers(starts: list[int], files: list[str]) -> list[int]:
    """Returns the end of each long run of one file's text. That depends on the run alone, so texts agree."""
    changes = [0, *(starts[at] for at in range(1, len(files)) if files[at] != files[at - 1])]
    return [*(end for start, end in pairwise(changes) if end - start >= _LEAST_REMEMBERED), starts[-1]]


def _cut(stretch: _Stretch) -> _Cut:
    text, scopes, own = stretch
    pieces, at, scope, edges = list[TopLevel](), 0, _joined(scopes), [edge for part in own for edge in part]
    while found := _HEAD.match(text, at):
        head, ending, start, end = found[1], found[2], found.start(1), found.end()
        bare = _PRAGMA.sub("", head).lstrip() if "#" in head else head
        opened = _SCOPE.match(bare) if ending == "{" else None
        if opened or ending == "}":
            scopes = (*scopes, _scope_name(opened)) if opened else scopes[:-1]
            scope = _joined(scopes)
        elif bare or ending == "{":
            if ending == "{":
                if not (body := BRACES.match(text, end - 1)):
                    break
                end = body.end()
            # Pragmas before a declaration may be the end of another file.
            system = bisect_right(edges, found.end(1)) % 2 == 0
            pieces.append(TopLevel(text[start:end], len(head), start, scope, system, _shape(head)))
        at = end
    return _Cut(pieces, at, scopes)


def _joined(scopes: Iterable[str]) -> str:
    return "".join(f"{name}::" for name in scopes if name)
