"""Finds a launch in the source text, from the line on which its statement starts."""

import re

from launchfit.cpp.source import SourceFile
from launchfit.place import Place

_MOST_LINES = 12
_CHEVRONS = r"<\s*<\s*<"
_CALL = re.compile(r"(?:::)?\b(?!(?:if|for|while|switch|return)\b)[A-Za-z_][\w:]*\s*(?:<[^;()]*>\s*)?\(")


def launch_place(file: SourceFile, line: int, kernel: str) -> Place:
    """Returns the place of the kernel's `<<<`, else of any `<<<`, else of the launching call or macro."""
    start = file.line(line).start
    if start == len(file.code):
        return Place(file.path, line)
    first, *later = file.code[start : file.line(line + _MOST_LINES).start].split("\n")
    # Where the first line ends a statement, the launch is in that line.
    rest = "" if first.rstrip().endswith((";", "}")) else re.split("[;{}]", "\n".join(("", *later)))[0]
    text = first + rest
    named = re.search(rf"\b{re.escape(kernel)}\b(?:(?!{_CHEVRONS})[^;])*({_CHEVRONS})", text)
    if found := named or re.search(f"({_CHEVRONS})", text):
        at = found.start(1)
    else:
        at = call.start() if (call := _CALL.search(first)) else len(first) - len(first.lstrip())
    before = text[:at].split("\n")
    return Place(file.path, line + len(before) - 1, len(before[-1].encode()) + 1)
