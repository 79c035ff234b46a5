"""Reads a launch as it is written: its kernel, its sizes, and the statement that holds it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from launchfit.cpp.edits import Splice
from launchfit.cpp.lexer import BRACES, PARENTHESES, Extent, blanked, split_arguments
from launchfit.cpp.scope import FIRST_NAME, Scope, operand, substituted
from launchfit.cpp.source import NoSafeEdit, SourceFile, SourceFiles
from launchfit.place import Place

# These are the positions of the block and the shared memory in a call. The kernel comes first.
_CALLS = {
    "hipLaunchKernelGGL": (2, 3),
    "cudaLaunchKernel": (2, 4),
    "hipLaunchKernel": (2, 4),
    "cudaLaunchCooperativeKernel": (2, 4),
}
_OPENER = re.compile(r"<<<|\b(\w+)\s*\(")
_KERNEL = re.compile(r"(?<![\w:>.])((?:\w*::)*\w+\s*(?:<[^;{}]*>)?)\s*\\?\s*$")
_CONTROL = re.compile(rf"\s*(?:(?:if(?:\s+constexpr)?|for|while)\s*{PARENTHESES}|else\b|do\b)")
_LABEL = re.compile(r"\s*(?:case\b(?:[^:;]|::)*|\w+\s*):(?!:)")
_REST_OF_STATEMENT = re.compile(rf"(?:[^;{{}}]++|{BRACES.pattern})*+[;}}]")
_DIM3 = re.compile(r"(?:dim3\s*[({]|\{)(.*)[)}]")
_MOST_LINES = 6
_REACH = 4000
_DEEPEST = 6


class WrittenLaunch(NamedTuple):
    document: SourceFile
    at: int
    """An offset in the statement."""
    kernel: str | None = None
    block: str | None = None
    smem: str | None = None
    grid: str | None = None

    @property
    def template_arguments(self) -> list[str]:
        return split_arguments((self.kernel or "").partition("<")[2])


def find_launch(place: Place, name: str, documents: SourceFiles, scope: Scope) -> WrittenLaunch:
    """Returns the launch of the named kernel at a place. What a function or a pointer hides stays None."""
    document = documents[place.file]
    line = document.line(place.line)
    at = min(line.start + max(place.column - 1, len(document.indent(line.start))), line.end)
    start = document.after_last_statement(at)
    within = Extent(
        max(start, document.line(max(place.line - _MOST_LINES, 1)).start), _statement_end(document, at)
    )
    found = list(_launches_in(document, document.plain, within, scope, set()))
    named = [
        launch for launch in found if name.rpartition("::")[2] in re.findall(r"\w+", launch.kernel or "")
    ]
    return (named or found or [WrittenLaunch(document, at)])[0]


def threads_expressions(launch: WrittenLaunch) -> list[str]:
    """Returns the block's size as the launch writes it, and then with ever more local variables filled in."""
    expression, found = launch.block, []
    for _ in range(_DEEPEST):
        if expression is None:
            break
        if shape := _DIM3.fullmatch(expression):
            sides = [side for side in split_arguments(shape[1] + ")", ")") if side != "1"]
            expression = sides[0] if len(sides) == 1 else " * ".join(map(operand, sides)) or "1"
        found.append(expression)
        values = {name: _local(launch, name) for name in FIRST_NAME.findall(expression)}
        known = {name: value for name, value in values.items() if value}
        expression = substituted(expression, known) if known else None
    return found


def written_size(launch: WrittenLaunch, size: str) -> str | None:
    """Returns the launch's own words for a side such as `grid.y`, or else for its shared memory."""
    argument, _, axis = size.partition(".")
    if argument not in ("grid", "block"):
        return launch.smem if "shared" in size else None
    if not (text := launch.grid if argument == "grid" else launch.block):
        return None
    if shape := _DIM3.fullmatch(text):
        return next(iter(split_arguments(shape[1] + ")", ")")["xyz".index(axis) :]), None)
    is_dim3 = axis != "x" or re.search(rf"\bdim3\s*&?\s*{re.escape(text)}\b", _text_before(launch))
    return f"{operand(text)}.{axis}" if is_dim3 else text


def names_in_scope(launch: WrittenLaunch) -> set[str]:
    """Returns the names that its function has used up to the statement's end, which may be in scope there."""
    return set(re.findall(r"(?<![\w.>])\w+", _text_before(launch)))


def _text_before(launch: WrittenLaunch) -> str:
    document = launch.document
    bodies = (body.start for body in document.function_bodies if body.start <= launch.at < body.end)
    start = document.after_last_statement(max(next(bodies, launch.at) - 1, 0))
    return document.plain[start : _statement_end(document, launch.at)]


def is_local(launch: WrittenLaunch, name: str) -> bool:
    return _local(launch, name) is not None


def before_launch(launch: WrittenLaunch, lines: list[str]) -> list[Splice]:
    """Returns the edits that put statements before a launch.

    They add braces where the launch is the whole body of an `if` or a loop.
    """
    document, plain = launch.document, launch.document.plain
    start, bare = _statement_start(document, launch.at)
    end = _statement_end(document, launch.at)
    if "#" in document.code[start:end]:
        raise NoSafeEdit(f"a directive cuts the launch at {document.where(launch.at)}")
    if bare and re.compile(r"(?:if|for|while|switch)\b").match(plain, start):
        raise NoSafeEdit(f"the launch at {document.where(launch.at)} is part of a condition")
    indent, line = document.indent(start), document.line_around(start)
    alone = not plain[line.start : start].strip()
    if not alone and any(added_line.startswith("#") for added_line in lines):
        raise NoSafeEdit(f"the launch at {document.where(launch.at)} does not start its line")
    if alone:
        text = "".join(
            f"{added_line}\n" if added_line.startswith("#") else f"{indent}{added_line}\n"
            for added_line in lines
        )
        added = Splice(document, line.start, line.start, text)
    else:
        added = Splice(document, start, start, ("{ " if bare else "") + " ".join(lines) + " ")
    if not bare:
        return [added]
    if not alone:
        return [added, Splice(document, end, end, " }")]
    control = len(plain[:start].rstrip())
    if "#" in document.code[control:start]:
        raise NoSafeEdit(f"a directive cuts the launch at {document.where(launch.at)}")
    opening, last = Splice(document, control, control, " {"), document.line_around(end - 1)
    if plain[end : last.end].strip():
        return [opening, added, Splice(document, end, end, " }")]
    following = re.compile(r"\s*(?=else\b)").match(document.text, end)
    if following:
        return [opening, added, Splice(document, following.end(), following.end(), "} ")]
    stop = last.start + len(document.text[last.start : last.end].rstrip("\r\n"))
    return [opening, added, Splice(document, stop, stop, f"\n{document.indent(control)}}}")]


def _launches_in(
    document: SourceFile, code: str, within: Extent, scope: Scope, without_launch: set[str]
) -> Iterator[WrittenLaunch]:
    """Yields the launches in a span, and in its macros.

    `without_launch` gathers the macros that hold none.
    """
    for found in _OPENER.finditer(code, *within):
        name = found[1]
        is_call = name is None or name in _CALLS
        macros = (
            []
            if is_call or name in without_launch
            else [definition for definition in scope.macros(name) if definition.parameters]
        )
        if not (is_call or macros):
            continue
        arguments = [document.words(item) for item in document.list_after(found.end())[0]]
        if name is None:
            kernel = _KERNEL.search(code, max(within.start, found.start() - _REACH), found.start())
            spelt = document.words(Extent(*kernel.span(1))) if kernel else None
            grid, block, smem = (*arguments, None, None, None)[:3]
            yield WrittenLaunch(document, found.start(), spelt, block, smem, grid)
        elif is_call:
            picked = (arguments[at] if at < len(arguments) else None for at in (0, *_CALLS[name], 1))
            yield WrittenLaunch(document, found.start(), *(text and _bare(text) for text in picked))
        else:
            macro = macros[-1]
            without_launch.add(name)
            given = dict(zip(macro.parameters or (), arguments, strict=False))
            for inner in list(
                _launches_in(macro.document, macro.document.code, macro.body, scope, without_launch)
            ):
                without_launch.discard(name)
                texts = (text and substituted(_bare(text), given) for text in inner[2:])
                yield WrittenLaunch(document, found.start(), *texts)


def _bare(text: str) -> str:
    """Returns an argument without a cast, `&`, `HIP_KERNEL_NAME` or brackets around it."""
    text = re.sub(r"^\(\s*(?:const\s+)?void\s*\*\s*\)\s*&?|^&|^HIP_KERNEL_NAME", "", text).strip()
    return text[1:-1].strip() if re.fullmatch(PARENTHESES, text) else text


def _local(launch: WrittenLaunch, name: str) -> str | None:
    """Returns the initial value of the nearest variable of this name in a block that holds the launch."""
    plain = launch.document.plain
    declared = re.compile(rf"\b(?:int|unsigned|auto|dim3|long|short|\w+_t|const)\s+{name}\s*([=({{])")
    bodies = (body.start for body in launch.document.function_bodies if body.start <= launch.at < body.end)
    for found in reversed(list(declared.finditer(plain, next(bodies, launch.at), launch.at))):
        if "}" not in blanked(BRACES, plain[found.end() - 1 : launch.at]):
            if found[1] == "=":
                return launch.document.words(Extent(found.end(), plain.find(";", found.end())))
            items = launch.document.list_after(found.end())[0]
            return f"dim3({', '.join(map(launch.document.words, items))})"
    return None


def _statement_start(document: SourceFile, at: int) -> tuple[int, bool]:
    """Returns where a statement starts, and whether it is the whole body of an `if` or a loop."""
    plain, start, depth = document.plain, at, 0
    while start and (depth > 0 or plain[start - 1] not in ";{}"):
        start -= 1
        depth = max(depth + {")": 1, "(": -1}.get(plain[start], 0), 0)
    bare = False
    while (found := _CONTROL.match(plain, start, at) or _LABEL.match(plain, start, at)) is not None:
        start, bare = found.end(), bare or found.re is _CONTROL
    return start + len(plain[start:at]) - len(plain[start:at].lstrip()), bare


def _statement_end(document: SourceFile, at: int) -> int:
    found = _REST_OF_STATEMENT.match(document.plain, at)
    return found.end() if found else len(document.plain)
