"""Finds the declarations of kernels, with the bounds written on each."""

import re
from collections.abc import Iterator

from launchfit.cpp.lexer import KEYWORDS, PARENTHESES, split_arguments
from launchfit.cpp.outline import Outline, TopLevel, undecorated
from launchfit.cpp.records import BoundAttribute, Declaration, Spelling

HIP_MARK = "launchfit_bounds"
"""The word that HIP's `__launch_bounds__` is made to expand to, to tell it from the attributes it uses."""

_BOUND = re.compile(
    rf"\b(?:__)?({HIP_MARK}|launch_bounds|amdgpu_flat_work_group_size|amdgpu_waves_per_eu)(?:__)?\s*({PARENTHESES})"
)
_NAME = re.compile(rf"((?:\w+\s*::\s*)*)(\w+)\s*({PARENTHESES})")
_TEMPLATE = re.compile(r"\btemplate\s*<")
_TOKEN = re.compile(r"\w+|::|\S")
_CONSTANT = re.compile(
    r"(?:(?:static|inline)\s+)*const(?:expr)?\b[\w\s:]*?\b(\w+)\s*(?:=([^;]*);|\{([^{}]*)\})$"
)
_REFERENCE = re.compile(r"(?<![\w$.])(?:\w*::)*([A-Za-z_]\w*)")
_UNTYPED = frozenset(("const", "__restrict__", "__restrict", "struct", "int"))
_DEEPEST_CONSTANT = 8
_LONGEST_EXPRESSION = 2000


def declarations(outline: Outline, *, hip: bool) -> Iterator[Declaration]:
    for piece in outline.pieces:
        if piece.shape.is_kernel or (not piece.system and _BOUND.search(piece.head)):
            plain = undecorated(piece.head)
            # An explicit instantiation declares nothing new.
            instantiates = re.search(r"\btemplate\b", plain) and not _TEMPLATE.search(piece.head)
            if (name := _NAME.search(plain)) and not instantiates:
                yield _declaration(outline, piece, name, hip)


def _declaration(outline: Outline, piece: TopLevel, name: re.Match[str], hip: bool) -> Declaration:
    head = piece.head
    template = _TEMPLATE.search(head, 0, name.start())
    parameters = tuple(map(_parameter_name, split_arguments(head[template.end() :]))) if template else ()
    numbered = {parameter: f"${at}" for at, parameter in enumerate(parameters) if parameter}
    spellings: dict[str, Spelling] = {
        HIP_MARK: "launch_bounds",
        "launch_bounds": "raw" if hip else "launch_bounds",
    }
    written = []
    for found in _BOUND.finditer(head):
        arguments = tuple(split_arguments(found[2][1:], ")"))
        expanded = tuple(_expanded(argument, outline, numbered) for argument in arguments)
        written.append(BoundAttribute(spellings.get(found[1], found[1]), arguments, expanded))  # type: ignore[arg-type]
    specialised = "".join(head[name.end(2) : name.start(3)].split())
    types = [parameter_type(parameter, numbered) for parameter in split_arguments(head[name.start(3) + 1 :])]
    named_at = outline.place(piece.start + name.start(2))
    place = outline.place(piece.start + head.find("((global))")) if piece.shape.is_kernel else named_at
    first = outline.place(
        piece.start + (template.start() if template else len(head) - len(undecorated(head).lstrip()))
    )
    return Declaration(
        name=piece.scope + "".join(name[1].split()) + name[2],
        signature=f"{len(parameters)}{specialised}({','.join(types)})",
        place=place,
        first_line=min(first.line if first.file == place.file else place.line, place.line),
        name_line=named_at.line,
        last_line=outline.place(piece.start + len(piece.text) - 1).line,
        is_kernel=piece.shape.is_kernel,
        is_definition=piece.text.endswith("}"),
        template_parameters=parameters,
        written=tuple(written),
    )


def _parameter_name(parameter: str) -> str:
    tokens = _TOKEN.findall(parameter.partition("=")[0])
    return tokens[-1] if len(tokens) > 1 and tokens[-1].isidentifier() and tokens[-1] not in KEYWORDS else ""


def parameter_type(parameter: str, numbered: dict[str, str]) -> str:
    tokens = [token for token in _TOKEN.findall(parameter.partition("=")[0]) if token != "const"]
    if len(tokens) > 1 and tokens[-2] != "::" and _parameter_name(" ".join(tokens)):
        tokens.pop()
    return " ".join(numbered.get(token, token) for token in tokens if token not in _UNTYPED)


def _expanded(expression: str, outline: Outline, numbered: dict[str, str], depth: int = 0) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[0] in numbered:
            return numbered[found[0]]
        constants = (_CONSTANT.match(piece.text) for piece in outline.declaring.get(found[1], ()))
        values = [
            constant[2] or constant[3] or "" for constant in constants if constant and constant[1] == found[1]
        ]
        if len(values) != 1 or depth == _DEEPEST_CONSTANT:
            return found[0]
        value = _expanded(values[0].strip(), outline, {}, depth + 1)
        return f"({value})" if len(value) <= _LONGEST_EXPRESSION else found[0]

    return _REFERENCE.sub(replacement, expression)
