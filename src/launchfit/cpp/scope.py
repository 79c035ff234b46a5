"""The macros and constants in the user's files. It reads text, so the compiler has the last word."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache

from launchfit.cpp.constants import value_of
from launchfit.cpp.lexer import KEYWORDS, words
from launchfit.cpp.source import Macro, SourceFile, SourceFiles
from launchfit.graph import reachable

BOUND_WORDS = frozenset(("__launch_bounds__", "__maxnreg__"))
FIRST_NAME = re.compile(r"(?<![\w.])(?<!::)(?<!->)[A-Za-z_]\w*")
"""A name that is looked up where it stands: not a member, and not the end of a qualified name."""

_INCLUDE = re.compile(r'^\W*#[ \t]*include[ \t]*[<"](?:\.\.?/)*([^">\n]+)', re.MULTILINE)
_DEEPEST = 8


class Scope:
    def __init__(self, documents: SourceFiles, files: Iterable[str]) -> None:
        self._files = {file: documents[file] for file in files if os.path.isfile(file)}  # noqa: PTH113
        self.macros = cache(self._macros)
        self._included = cache(self._includes)

    def naming(self, name: str) -> list[SourceFile]:
        wanted = name.encode(errors="surrogateescape")
        return [document for document in dict.fromkeys(self._files.values()) if wanted in document.data]

    def uses(self, name: str) -> int:
        return sum(len(re.findall(rf"\b{name}\b", document.plain)) for document in self.naming(name))

    def sets_bound(self, name: str) -> bool:
        """Says whether some definition of a macro leads to a bound."""

        def used_by(macro: str) -> Iterable[str]:
            return (
                word
                for definition in self.macros(macro)
                for word in words(definition.document.words(definition.body))
            )

        return not reachable([name], used_by).isdisjoint(BOUND_WORDS)

    def sees(self, name: str, document: SourceFile, offset: int) -> bool:
        """Says whether the file declares a name before this point, or includes one that does."""
        declares = re.compile(
            rf"(?:#[ \t]*define|\b(?:struct|class|namespace|using))\s+{name}\b"
            rf"|\b(?:const|constexpr|enum)\b[^;()]*\b{name}\s*[={{(,}}]"
        )
        included = self._included(document, offset)
        texts = (
            _outside_functions(source, offset if source is document else len(source.code))
            for source in self.naming(name)
            if source is document or source in included
        )
        return any(map(declares.search, texts))

    def value(self, expression: str) -> int | None:
        """Returns the value of plain arithmetic on names that have one definition each, or else None."""
        for _ in range(_DEEPEST):
            known = {name: self._definitions(name) for name in words(expression)}
            single = {name: texts[0] for name, texts in known.items() if len(texts) == 1}
            if not single or len(single) < len(known):
                break
            expression = substituted(expression, single)
        return value_of(expression, ())

    def _definitions(self, name: str) -> list[str]:
        constant = re.compile(rf"\bconst(?:expr)?\b[\w\s:]*\b{name}\s*=([^;]*);")
        texts = [macro.document.words(macro.body) for macro in self.macros(name) if macro.parameters is None]
        texts += (text.strip() for document in self.naming(name) for text in constant.findall(document.plain))
        return list(dict.fromkeys(texts))

    def _macros(self, name: str) -> list[Macro]:
        documents = () if name in KEYWORDS else self.naming(name)
        return [macro for document in documents for macro in document.macros.get(name, ())]

    def _includes(self, document: SourceFile, offset: int) -> set[SourceFile]:
        def included_by(source: SourceFile) -> Iterable[SourceFile]:
            text = source.text[:offset] if source == document else source.text
            names = tuple(f"/{name}" for name in _INCLUDE.findall(text))
            return (included for file, included in self._files.items() if file.endswith(names))

        return reachable([document], included_by) - {document}


def operand(expression: str) -> str:
    """Returns an expression in brackets, unless it needs none."""
    return expression if re.fullmatch(r"[\w:.]+", expression) else f"({expression})"


def substituted(expression: str, names: Mapping[str, str]) -> str:
    if expression in names:
        return names[expression]
    return FIRST_NAME.sub(lambda name: operand(names[name[0]]) if name[0] in names else name[0], expression)


def _outside_functions(document: SourceFile, end: int) -> str:
    edges = [0, *(edge for body in document.function_bodies for edge in body), end]
    return ";".join(
        document.code[start : min(stop, end)] for start, stop in zip(edges[::2], edges[1::2], strict=True)
    )
