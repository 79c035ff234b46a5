"""Changes to source files that keep every other byte."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from launchfit.cpp.source import SourceFile, encoded


class Splice(NamedTuple):
    """`text` takes the place of a span. Its line ends are `\\n`, and become the file's own."""

    document: SourceFile
    start: int
    end: int
    text: str

    def written(self) -> str:
        return re.sub(r"\r?\n", self.document.newline(self.start), self.text)

    def clashes_with(self, other: "Splice") -> bool:
        if self.document is not other.document or self == other:
            return False
        if all(each.start == each.end and each.text.endswith(";\n") for each in (self, other)):
            return False  # whole statements can stand one after the other
        return self.start == other.start or (self.start < other.end and other.start < self.end)


def applied(splices: Iterable[Splice]) -> dict[SourceFile, bytes]:
    """The new content of each file that changes. Equal splices count once."""
    texts: dict[SourceFile, str] = {}
    for each in sorted(set(splices), key=lambda each: (each.document.path, -each.start, each.text)):
        text = texts.get(each.document, each.document.text)
        texts[each.document] = text[: each.start] + each.written() + text[each.end :]
    return {document: encoded(text) for document, text in texts.items() if text != document.text}
