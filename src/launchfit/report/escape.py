"""Keeps users' text from acting on a terminal."""

from collections.abc import Iterable


def printable(text: str, *, lines: bool = False) -> str:
    """Returns the text with its control characters escaped. With `lines`, line breaks stay."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or (lines and char == "\n") else ascii(char)[1:-1]
        for char in text.expandtabs(4)
    )


def as_text(lines: Iterable[str]) -> str:
    """Joins the lines, each made printable and ended with a newline."""
    return "".join(printable(line) + "\n" for line in lines)
