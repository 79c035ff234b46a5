"""Tells which arm of each `#if` the preprocessor took, from its output with the definitions kept."""

import os
import re
from itertools import pairwise

from launchfit.cpp.source import SourceFile
from launchfit.place import normal_path

_MARKER = re.compile(rb'^# (\d+) "((?:[^"\\]|\\.)*)"(.*)\n', re.MULTILINE)


def live_lines(text: bytes, folder: str, system: tuple[str, ...]) -> dict[str, list[int]]:
    """Returns, for each of the user's files, the lines that left code, a definition or an include."""
    found: dict[str, set[int]] = {}
    markers, paths = list(_MARKER.finditer(text)), dict[bytes, str]()
    for marker, end in zip(markers, [*(later.start() for later in markers[1:]), len(text)], strict=True):
        if marker[2] not in paths:
            paths[marker[2]] = normal_path(folder, os.fsdecode(re.sub(rb"\\(.)", rb"\1", marker[2])))
        if not paths[marker[2]].startswith(system):
            lines, first = found.setdefault(paths[marker[2]], set()), int(marker[1])
            rows = text[marker.end() : end].split(b"\n")
            lines.update(number for number, row in enumerate(rows, first) if row.strip())
            # Flag 2 marks a return from an include on the line before.
            if b" 2" in marker[3]:
                lines.add(first - 1)
    return {file: sorted(lines) for file, lines in found.items()}


def arms(file: SourceFile, chain: list[re.Match[str]]) -> list[range]:
    """Returns the lines between each directive of an `#if` and the next."""
    return [
        range(file.line_at(directive.end()) + 1, file.line_at(following.start()))
        for directive, following in pairwise(chain)
    ]
