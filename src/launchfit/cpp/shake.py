"""Leaves out of preprocessed C++ the declarations that nothing names.

They are most of a file, and compilers spend most of a small file's time on them. What stays keeps its line.
A declaration is kept if any of its names is mentioned, so overloads and specialisations stay together.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from launchfit.cpp.lexer import Extent, words
from launchfit.cpp.outline import Outline, Shape, TopLevel, undecorated
from launchfit.cpp.uses import mentions, names_in_head, traits_of, types_among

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
_DIRECTIVE = re.compile(r"using\s+namespace\s+(?:cub|thrust)\s*;")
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
    """Empty for one that must stay for as long as its namespace does."""


def shaken(outline: Outline, needed: Iterable[str], *, host_only: bool) -> bytes:
    """The compiler looks up the `needed` names. `host_only` drops the bodies of kernels and intrinsics."""

    def body_to_drop(each: _Declaration) -> Extent | None:
        return (_kernel_body(each) or _intrinsic_body(each)) if host_only else None

    def may_go(each: _Declaration) -> bool:
        first = each.first
        if first.system or _ALIAS.match(each.text):
            return True
        has_body = each.text.endswith("}")
        return host_only and (
            first.shape.device_only or _makes_no_code(first.head, first.shape, has_body=has_body)
        )

    return _without_unused(outline, needed, body_to_drop, may_go)


def heads_alone(outline: Outline, needed: Iterable[str]) -> bytes:
    """Only what the `needed` names lead to, the user's code too, and no kernel's body."""
    return _without_unused(outline, needed, _kernel_body, may_go=lambda _: True)


def device_code_alone(outline: Outline, needed: Iterable[str]) -> bytes:
    """Only the user's device functions, and what they and the `needed` names lead to."""

    def may_go(each: _Declaration) -> bool:
        return each.first.system or not each.first.shape.on_device

    return _without_unused(outline, needed, lambda _: None, may_go, skips_directives=True)


def _without_unused(
    outline: Outline,
    needed: Iterable[str],
    body_to_drop: Callable[[_Declaration], Extent | None],
    may_go: Callable[[_Declaration], bool],
    *,
    skips_directives: bool = False,
) -> bytes:
    """With `skips_directives`, `using namespace cub` is no use of CUB. The result may then not compile."""
    bodies, droppable, mentioned = list[Extent](), list[_Declaration](), set(_IMPLICIT).union(needed)
    for each in _declarations(outline):
        if body := body_to_drop(each):
            bodies.append(body)
            each = each._replace(text=each.first.head)
        if skips_directives and _DIRECTIVE.match(each.text):
            continue
        if (each.names or (each.first.system and each.first.scope)) and may_go(each):
            droppable.append(each)
        else:
            mentioned |= mentions(each.text)
    unused = [(each.first.start, each.end) for each in _unused(droppable, mentioned)]
    return outline.without(sorted([*bodies, *_merged(unused, outline.text)]), _blank)


def _inside_braces(function: _Declaration) -> Extent:
    return Extent(function.first.start + function.first.head_length + 1, function.end - 1)


def _kernel_body(declaration: _Declaration) -> Extent | None:
    is_defined = declaration.first.shape.is_kernel and declaration.text.endswith("}")
    return _inside_braces(declaration) if is_defined else None


def _intrinsic_body(declaration: _Declaration) -> Extent | None:
    """With its braces, so that it stays declared."""
    first, text = declaration.first, declaration.text
    is_defined = text.endswith("}") and _INTRINSIC in text[: first.head_length]
    return Extent(first.start + first.head_length, declaration.end) if is_defined else None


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

    return outline.without(map(_inside_braces, filter(is_idle, own)), _blank)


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


@lru_cache(maxsize=1 << 14)
def _makes_no_code(head: str, shape: Shape, *, has_body: bool) -> bool:
    """Whether it is a prototype, or what the compiler makes only for a file that uses it."""
    if _DEVICE_TABLE.match(head):
        return True
    if shape.is_kernel or not shape.has_parameters or _ALWAYS_MADE.search(head):
        return False
    plain = undecorated(head)
    if not _FUNCTION_HEAD.fullmatch(plain):
        return False
    if has_body:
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
            elif not is_function or following[1] in (",", "{", "&", "|"):
                continue
        yield _Declaration(parts[0], end, outline.text[parts[0].start : end], _names(*parts))
        parts = []
    if parts:
        yield _Declaration(parts[0], len(outline.text), outline.text[parts[0].start :], frozenset())


def _ends_in_a_requirement(piece: TopLevel) -> bool:
    return "requires" in piece.text and bool(_ENDS_A_HEAD.search(piece.head))


def _names(first: TopLevel, *others: TopLevel) -> frozenset[str]:
    if first.shape.names and not others and "using" not in first.text:
        return first.shape.names
    parts = first, *others
    if using := _USING.fullmatch(first.text):
        return frozenset((using[1],))
    if first.shape.names:
        return first.shape.names.union(*(part.shape.names for part in others))
    if "using" in first.head:
        return frozenset()
    # An enum declares what its body names, and a struct what stands around its body.
    return frozenset().union(
        *(names_in_head(part.text if "enum" in first.head else part.head) for part in parts)
    )


def _unused(droppable: list[_Declaration], mentioned: set[str]) -> list[_Declaration]:
    """One is used once any of its names is mentioned, and all that it needs: its namespace, for one."""
    traits = [
        traits_of(each.text, each.first.head_length, each.names, each.first.scope) for each in droppable
    ]
    types = types_among(tuple(each.declares for each in traits if each.declares))
    waiting: dict[str, list[int]] = defaultdict(list)
    queue = []
    for at, own in enumerate(traits):
        # An operator is never named, so it goes with the types in its head.
        names = droppable[at].names if own.operands is None else types.behind(own.operands)
        if names and mentioned.isdisjoint(names):
            for name in names:
                waiting[name].append(at)
        else:
            queue.append(at)
    used = set()
    for at in queue:
        if at in used:
            continue
        needed = (*traits[at].namespace, *filter(types.is_class, traits[at].classes))
        if lacking := next((name for name in needed if name not in mentioned), None):
            waiting[lacking].append(at)
        else:
            used.add(at)
            fresh = mentions(droppable[at].text) - mentioned
            mentioned |= fresh
            queue += (other for name in fresh for other in waiting.pop(name, ()))
    return [each for at, each in enumerate(droppable) if at not in used]


def _blank(text: str) -> str:
    """A function that loses its body stays declared."""
    if "#" in text:
        blank = "\n".join(line if _LASTING_PRAGMA.match(line) else "" for line in text.split("\n"))
    else:
        blank = "\n" * text.count("\n")
    return f";{blank}" if text.startswith("{") else blank
