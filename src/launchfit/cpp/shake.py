"""Leaves out of preprocessed C++ the declarations that nothing names.

They are most of a file, and compilers spend most of a small file's time on them. What stays keeps its line.
A declaration is kept if any of its names is mentioned, so overloads and specialisations stay together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from launchfit.cpp.lexer import words
from launchfit.cpp.outline import Outline, TopLevel, undecorated

# The language looks these up by itself.
_IMPLICIT = frozenset(
    """begin end get tuple_size tuple_element initializer_list type_info size_t ptrdiff_t nullptr_t nothrow_t
    align_val_t bad_array_new_length strong_ordering weak_ordering partial_ordering coroutine_traits
    coroutine_handle source_location byte std""".split()  # noqa: SIM905
)
_INTRINSIC = "__nodebug__"
"""Marks clang's vector intrinsics, whose bodies use built-ins that nvcc may not know."""
_USING = re.compile(r"\s*using\s+(?:typename\s+)?(?:\w*\s*::\s*)+(\w+)\s*;")
_ALIAS = re.compile(r"\s*namespace\s+\w+\s*=")
_FOLLOWS = re.compile(r"\s*(.?)")
_ENDS_A_HEAD = re.compile(r"\brequires\s*(\([^{]*\))?\s*$")
_FUNCTION_HEAD = re.compile(r"[^=(){}]*\([^(){}]*\)[\s\w]*")
_TYPED_PARAMETER = re.compile(r"[(,]\s*(?:const|struct|void|bool|char|int|long|unsigned|float|double)\b")
_DEVICE_TABLE = re.compile(r"static\s+(?:const\s+)?__attribute__\(\((?:device|constant)\)\)[^()]*\]\s*=")
_ON_DEMAND = re.compile(r"\b(?:static|inline|constexpr)\b")
_BODY_MATTERS = re.compile(r"\b(?:template|auto|constexpr|consteval|try)\b")
_ALWAYS_MADE = re.compile(r"\b(?:operator|(?:__)?(?:used|constructor|destructor|alias)(?:__)?)\b")
_LASTING_PRAGMA = re.compile(r"[ \t]*#[ \t]*pragma (?!nv_exec_check_disable|hd_warning_disable|unroll|omp)")


class _Declaration(NamedTuple):
    """A whole one. An outline cuts after each body, as in `struct { ... } name;`."""

    first: TopLevel
    end: int
    text: str
    names: frozenset[str]
    """Empty for one that must stay."""


def shaken(outline: Outline, needed: Iterable[str], *, host_only: bool) -> bytes:
    """The compiler looks up the `needed` names. `host_only` drops the bodies of kernels and intrinsics."""
    bodies, droppable, mentioned = list[tuple[int, int]](), list[_Declaration](), set(_IMPLICIT).union(needed)
    for each in _declarations(outline):
        first, shape = each.first, each.first.shape
        if host_only and shape.is_kernel and each.text.endswith("}"):
            bodies.append((first.start + first.head_length + 1, each.end - 1))
            each = each._replace(text=first.head)
        elif host_only and each.text.endswith("}") and _INTRINSIC in each.text[: first.head_length]:
            bodies.append((first.start + first.head_length, each.end))
            each = each._replace(text=first.head)
        is_idle = host_only and not first.system and (shape.device_only or _makes_no_code(each))
        if each.names and (first.system or is_idle or _ALIAS.match(each.text)):
            droppable.append(each)
        else:
            mentioned |= words(each.text)
    unused = [(each.first.start, each.end) for each in _unused(droppable, mentioned)]
    return outline.without(sorted(bodies + _merged(unused, outline.text)), _blank)


def with_only(outline: Outline, kernels: Iterable[str]) -> bytes:
    """Empties the other kernels, and the plain host functions that do not make one of these.

    Compilers then make few other kernels, and none of the libraries' that those functions called.
    """
    own = [each for each in _declarations(outline) if not each.first.system]
    wanted = frozenset(kernels)
    makers, waiting = set(wanted), [each for each in own if not _is_plain_function(each)]
    while found := [each for each in waiting if not makers.isdisjoint(words(each.text))]:
        waiting = [each for each in waiting if makers.isdisjoint(words(each.text))]
        makers.update(*(each.names for each in found))

    def is_idle(each: _Declaration) -> bool:
        if each.first.shape.is_kernel:
            return each.text.endswith("}") and wanted.isdisjoint(each.names)
        return _is_plain_function(each) and makers.isdisjoint(words(each.text))

    bodies = [(each.first.start + each.first.head_length + 1, each.end - 1) for each in own if is_idle(each)]
    return outline.without(bodies, _blank)


def _is_plain_function(declaration: _Declaration) -> bool:
    """Whether it defines one for the host alone, whose body no other code's meaning depends on."""
    first = declaration.first
    if first.shape.on_device or first.shape.is_kernel or not declaration.text.endswith("}"):
        return False
    plain = undecorated(first.head)
    return bool(_FUNCTION_HEAD.fullmatch(plain)) and not _BODY_MATTERS.search(first.head)


def _merged(spans: list[tuple[int, int]], text: str) -> list[tuple[int, int]]:
    """Most unused declarations stand in long runs, each of which is one cut."""
    runs: list[tuple[int, int]] = []
    for start, end in spans:
        if runs and not text[runs[-1][1] : start].strip():
            runs[-1] = runs[-1][0], end
        else:
            runs.append((start, end))
    return runs


def _makes_no_code(declaration: _Declaration) -> bool:
    """Whether it is a prototype, or what the compiler makes only for a file that uses it."""
    first = declaration.first
    if _DEVICE_TABLE.match(first.head):
        return True
    if first.shape.is_kernel or not first.shape.has_parameters or _ALWAYS_MADE.search(first.head):
        return False
    plain = undecorated(first.head)
    if not _FUNCTION_HEAD.fullmatch(plain):
        return False
    if declaration.text.endswith("}"):
        return "extern" not in plain and bool(_ON_DEMAND.search(plain.partition("(")[0]))
    # `T name(a * b);` may define a variable, and `template void f(int);` makes a function.
    return bool(_TYPED_PARAMETER.search(plain)) and "template" not in plain


def _declarations(outline: Outline) -> Iterator[_Declaration]:
    parts: list[TopLevel] = []
    for piece in outline.pieces:
        end = piece.start + len(piece.text)
        if not parts and piece.text.endswith(";") and piece.shape.names and "using" not in piece.text:
            yield _Declaration(piece, end, piece.text, piece.shape.names)
            continue
        parts.append(piece)
        if piece.text.endswith("}"):
            following = _FOLLOWS.match(outline.text, end)
            assert following
            is_function = parts[0].shape.has_parameters and not _ends_in_a_requirement(piece)
            if following[1] == ";":
                end = following.end()
            elif not is_function or following[1] in ",{&|":
                continue
        yield _Declaration(parts[0], end, outline.text[parts[0].start : end], _names(parts))
        parts = []
    if parts:
        yield _Declaration(parts[0], len(outline.text), outline.text[parts[0].start :], frozenset())


def _ends_in_a_requirement(piece: TopLevel) -> bool:
    return "requires" in piece.text and bool(_ENDS_A_HEAD.search(piece.head))


def _names(parts: list[TopLevel]) -> frozenset[str]:
    first = parts[0]
    if using := _USING.fullmatch(first.text):
        return frozenset((using[1],))
    if first.shape.names:
        return first.shape.names.union(*(part.shape.names for part in parts[1:]))
    if "using" in first.head:
        return frozenset()
    # An enum declares what its body names, and a struct what stands around its body.
    return frozenset().union(*(words(part.text if "enum" in first.head else part.head) for part in parts))


def _unused(droppable: list[_Declaration], mentioned: set[str]) -> list[_Declaration]:
    """One in a namespace is used only once that namespace is mentioned too."""
    operators = {id(each) for each in droppable if each.text.find("operator", 0, each.first.head_length) >= 0}
    declared = {name for each in droppable if id(each) not in operators for name in each.names}
    waiting: dict[str, list[_Declaration]] = defaultdict(list)
    queue = []
    for each in droppable:
        # An operator is never named, so it goes with the types in its head.
        names = words(each.first.head) & declared if id(each) in operators else each.names
        for name in names:
            waiting[name].append(each)
        if not names or not mentioned.isdisjoint(names):
            queue.append(each)
    used = set()
    for each in queue:
        namespace = each.first.scope.partition("::")[0]
        if namespace.isidentifier() and namespace not in mentioned:
            waiting[namespace].append(each)
        elif id(each) not in used:
            used.add(id(each))
            fresh = words(each.text) - mentioned
            mentioned |= fresh
            queue += (other for name in fresh for other in waiting.pop(name, ()))
    return [each for each in droppable if id(each) not in used]


def _blank(text: str) -> str:
    """A function that loses its body stays declared."""
    if "#" in text:
        blank = "\n".join(line if _LASTING_PRAGMA.match(line) else "" for line in text.split("\n"))
    else:
        blank = "\n" * text.count("\n")
    return f";{blank}" if text.startswith("{") else blank
