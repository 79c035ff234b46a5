"""Changes to source files that keep every other byte."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from launchfit.cpp.source import SourceFile, encoded


class Splice(NamedTuple):
    """The replacement of a span with `text`, whose line ends are `\\n` and become the file's own."""

    document: SourceFile
    start: int
    end: int
    text: str

    def written(self) -> str:
        return re.sub(r"\r?\n", self.document.newline(self.start), self.text)

    def clashes_with(self, other: "Splice") -> bool:
        if self.document is not other.document or self == other:
            return False
        if all(splice.start == splice.end and splice.text.endswith(";\n") for splice in (self, other)):
            # Whole statements can stand one after the other.
            return False
        return self.start == other.start or (self.start < other.end and other.start < self.end)


def applied(splices: Iterable[Splice]) -> dict[SourceFile, bytes]:
    """Returns the new content of each file that changes. Equal splices count once."""
    texts: dict[SourceFile, str] = {}
    for splice in sorted(set(splices), key=lambda edit: (edit.document.path, -edit.start, edit.text)):
        text = texts.get(splice.document, splice.document.text)
        texts[splice.document] = text[: splice.start] + splice.written() + text[splice.end :]
    return {document: encoded(text) for document, text in texts.items() if text != document.text}
