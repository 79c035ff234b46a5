"""Reads the user's files as written, to name the `#if`, macro or `NV_IF_TARGET` behind a fault."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from launchfit.cpp.lexer import Extent, without_comments, words
from launchfit.cpp.records import Guard
from launchfit.cpp.source import SourceFile, encoded
from launchfit.graph import reachable
from launchfit.place import Place

_AMD = re.compile(r"__HIP\w*|HIP_PLATFORM\w*|\w*USE_(?:ROCM|HIP)\w*|__gfx\w+|__GFX\w+|__AMDG\w+")
_NVIDIA = re.compile(
    r"__CUDA_ARCH\w*|__CUDACC__|__NVCC__|__NVPTX__|_*CUB_PTX_ARCH|NV_(?:IS|PROVIDES|HAS_FEATURE)_\w+"
)
_EXACT = re.compile(r"[=!]=|NV_IS_EXACTLY|NV_HAS_FEATURE|__CUDA_ARCH_FEAT|__gfx\d")
_EXACTLY = re.compile(
    r"__CUDA_ARCH__\s*==\s*(\d+)0\b|NV_IS_EXACTLY_SM_(\d+)|__(gfx\d[\da-f]+)__|__CUDA_ARCH_FEAT_SM(\d+)_ALL"
)
_TABLE_ROW = re.compile(
    r"^[ \t]*#[ \t]*(?:el)?if\b(?:.*\\\r?\n)*.*\n\s*"
    r"(?:const(?:expr)? [\w :]+= *|#[ \t]*define +\w+ +)\d{2,}u?;?(?=\s*#[ \t]*e[ln])",
    re.MULTILINE,
)
_TARGET_TEST = re.compile(r"\bNV_(?:IF|IF_ELSE|DISPATCH)_TARGET\s*\(\s*([^,]*)")
_CONSTANT = re.compile(r"\bconst(?:expr)?\b[\w\s:]*?\b(\w+)\s*=([^;]*);")
_BOUNDS = "__launch_bounds__"
_LONGEST_TARGET_TEST = 12  # lines


class _Chain(NamedTuple):
    """An `#if` with its `#elif` arms: the line and text of each test."""

    tests: list[tuple[int, str]]
    first_line: int
    last_line: int


class _Definition(NamedTuple):
    place: Place
    body: str


class Guards:
    """The guards in the files of one compile."""

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self._files = {file.path: file for file in files}
        self._definitions: dict[str, list[_Definition]] = defaultdict(list)
        for file in self._files.values():
            for name, definition in _definitions_in(file):
                self._definitions[name].append(definition)
        self._depends: dict[str, bool] = {}
        self.over_bound = cache(self._over_bound)

    def deciding(self, place: Place, last_line: int = 0) -> list[Guard]:
        """Returns the guards that decide these lines.

        Those around and among the lines come first, innermost first, and then those behind the macros that
        the lines use.
        """
        if not (file := self._files.get(place.file)):
            return []
        last_line = max(last_line, place.line)
        text = file.code[file.line(place.line).start : file.line(last_line).end]
        found = [*self._target_tests(file, place.line, last_line), *self._around(place, last_line)]
        for definition in self._behind(" ".join((text, *(guard.text for guard in found)))):
            if definition.place.file == place.file and definition.place.line > last_line:
                continue
            found += self._around(definition.place)
            if any(_NVIDIA.fullmatch(word) for word in words(definition.body)):
                home = self._files[definition.place.file]
                line = without_comments(home.text[slice(*home.line(definition.place.line))])
                found.append(self._guard(definition.place, line.strip(" \t\r\n\\")))
        return list(dict.fromkeys(found))

    def _over_bound(self, file_name: str, kernel: str, line: int) -> Guard | None:
        """Returns the guard over a `__launch_bounds__` on any declaration of the kernel, in use or not."""
        if not (file := self._files.get(file_name)):
            return None
        heads = [(at, text) for at, text in _heads(file, kernel) if "__global__" in text or at <= line]
        own = [(first, text) for first, text in heads if first <= line <= first + text.count("\n")]
        arms = self._chains_around(file, line, line)
        # Another declaration counts only as the other arm of a guard: anywhere else it may be an overload.
        twins = [
            (first, text)
            for first, text in heads
            if any(arm.first_line <= first + text.count("\n") <= arm.last_line for arm in arms)
        ]
        for first, text in (*own, *twins):
            for offset, row in enumerate(text.split("\n")):
                place = Place(file_name, first + offset)
                bounded = [definition.place for definition in self._behind(row) if _BOUNDS in definition.body]
                emptied = [definition.place for definition in self._definitions.get(_BOUNDS, ())]
                for where in [place, *bounded, *emptied] if bounded or _BOUNDS in row else []:
                    # A guard around the kernel's own `__global__` takes the kernel away, not just its bound.
                    kernel_line = line if (first, text) in own and where == place else 0
                    for guard in self._around(where, unless_with=kernel_line):
                        return guard
        return None

    def exact_matches(self) -> set[str]:
        """Returns the targets that some guard singles out, for more than to pick a number."""
        return {name for file in self._files.values() for name in _exact_matches_in(file)}

    def macros_behind(self, text: str) -> frozenset[str]:
        """Returns the names that a text uses, directly or through their definitions."""
        return words(text).union(*(words(definition.body) for definition in self._behind(text)))

    def _chains_around(self, file: SourceFile, first: int, last: int) -> list[_Chain]:
        near = (chain for chain in _chains_in(file) if chain.first_line <= last and first <= chain.last_line)
        return [chain for chain in near if any(self.tests_gpu(test) for _, test in chain.tests)]

    def _around(self, place: Place, last_line: int = 0, unless_with: int = 0) -> Iterator[Guard]:
        for chain in self._chains_around(self._files[place.file], place.line, max(place.line, last_line)):
            if not chain.first_line < unless_with < chain.last_line:
                tests = [(line, test) for line, test in chain.tests if self.tests_gpu(test)]
                line, test = max((entry for entry in tests if entry[0] <= place.line), default=tests[0])
                yield self._guard(Place(place.file, line), test)

    def _target_tests(self, file: SourceFile, first: int, last: int) -> Iterator[Guard]:
        for line in range(last, max(0, first - _LONGEST_TARGET_TEST), -1):
            start, end = file.line(line)
            found = _TARGET_TEST.search(file.code, start, file.line(max(line + 1, first - 1)).end)
            before = file.code[start : file.line(first).start]
            if found and found.start() < end and (line >= first or before.count("(") > before.count(")")):
                yield self._guard(Place(file.path, line), " ".join(found[0].split()) + ", ...)")

    def _guard(self, place: Place, text: str) -> Guard:
        bodies = [definition.body for definition in self._behind(text)]
        gates = [test for definition in self._behind(text) for test in self._gates(definition)[:1]]
        exact = any(_EXACT.search(part) for part in (text, *bodies, *gates))
        readable = encoded(text).decode(errors="replace")
        return Guard(place, readable, exact, any(_AMD.fullmatch(word) for word in words(text)))

    def _behind(self, text: str) -> list[_Definition]:
        """Returns every definition of the macros and constants that a text uses, directly or not."""

        def used_by(name: str) -> list[str]:
            return [
                word
                for definition in self._definitions.get(name, ())
                for word in sorted(words(definition.body))
            ]

        names = reachable(sorted(words(text)), used_by)
        return [definition for name in names for definition in self._definitions.get(name, ())]

    def _gates(self, definition: _Definition) -> list[str]:
        line = definition.place.line
        chains = _chains_in(self._files[definition.place.file])
        return [
            test for chain in chains if chain.first_line < line < chain.last_line for _, test in chain.tests
        ]

    def tests_gpu(self, text: str) -> bool:
        """Says whether a text depends on a vendor's macros, directly or not."""
        return any(map(self._name_tests_gpu, sorted(words(text))))

    def _name_tests_gpu(self, name: str) -> bool:
        if name not in self._depends:
            # A definition that leads back to itself sees this value.
            self._depends[name] = False
            texts = [
                text
                for definition in self._definitions.get(name, ())
                for text in (definition.body, *self._gates(definition))
            ]
            is_vendors = _AMD.fullmatch(name) or _NVIDIA.fullmatch(name)
            self._depends[name] = bool(is_vendors) or self.tests_gpu(" ".join(texts))
        return self._depends[name]


def mentions_gpu_macro(file: SourceFile) -> bool:
    """Says whether it names an architecture or a vendor at all."""
    return bool(_NVIDIA.search(file.code) or _AMD.search(file.code))


@lru_cache(maxsize=4096)
def _exact_matches_in(file: SourceFile) -> list[str]:
    found = _EXACTLY.findall(_TABLE_ROW.sub("", file.code))
    return [gfx or f"sm_{number or exactly or variant + 'a'}" for number, exactly, gfx, variant in found]


@lru_cache(maxsize=4096)
def _chains_in(file: SourceFile) -> list[_Chain]:
    def test(line: re.Match[str]) -> tuple[int, str]:
        rest = re.sub(r"\\\r?\n", " ", without_comments(file.text[line.start(2) : line.end()]))
        return file.line_at(line.start()), f"#{line[1]} {' '.join(rest.split())}"

    return [
        _Chain(
            [test(line) for line in lines if line[1] != "else"],
            file.line_at(lines[0].start()),
            file.line_at(end.start()),
        )
        for *lines, end in file.conditionals
    ]


@lru_cache(maxsize=4096)
def _definitions_in(file: SourceFile) -> list[tuple[str, _Definition]]:
    """Returns a file's macros, and its constants outside functions, which are taken to be unindented."""
    found = [(name, macro.line, macro.body) for name, macros in file.macros.items() for macro in macros]
    for constant in _CONSTANT.finditer(file.code):
        if not file.indent(constant.start()):
            found.append((constant[1], file.line_at(constant.start()), Extent(*constant.span(2))))
    return [(name, _Definition(Place(file.path, line), file.words(body))) for name, line, body in found]


def _heads(file: SourceFile, kernel: str) -> Iterator[tuple[int, str]]:
    """Returns the first line and the text of whatever leads up to each `kernel(`."""
    for found in re.finditer(rf"\b{re.escape(kernel)}\s*\(", file.plain):
        text = file.plain[file.after_last_statement(found.start()) : found.end()].lstrip()
        yield file.line_at(found.end() - len(text)), text
