"""What must be named for a declaration to be used, beside its own name."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from launchfit.cpp.lexer import PARENTHESES, split_arguments, words
from launchfit.cpp.outline import undecorated, without_attributes, without_strings
from launchfit.graph import reachable

_TEMPLATE_PARAMETER = re.compile(r"\b(?:typename|class)\s*(?:\.\.\.\s*)?(\w+)\s*[,>=]")
_OPERATOR = re.compile(r"\boperator\s*(?:\(\s*\)|[^\w\s(]+)")
_PARAMETERS = re.compile(PARENTHESES)
_MEMBER = re.compile(r"(\w+)\s*::\s*(?:~?\s*\w+\s*|operator\s[\w\s*&]*)$")
_SPECIALISATION = re.compile(r"\s*(?:extern\s+)?template\s+(?:struct|class)\s+\w+")
_PLAIN_TYPE = re.compile(r"(?:const\s+|volatile\s+)*(?:\w*\s*::\s*)*(\w+)\s*(?:<(.*)>)?[\s&*]*\w*", re.DOTALL)
_QUALIFIED = re.compile(r"(?:const\s+|volatile\s+)*::\s*(cuda|thrust)\s*::")
_NAMES_IN_STRINGS = re.compile("asm|alias|weakref|ifunc|[pP]ragma(?! unroll)")
_TAG = re.compile(r"\b(?:enum\s+)?(?:struct|class|union|enum)\b\s*(?:\w+\s*::\s*)*(\w*)")
_ALIAS = re.compile(r"\btypedef\b|\busing\s+\w+\s*=")


class DeclaredType(NamedTuple):
    classes: frozenset[str]
    """Enums too."""
    aliases: frozenset[str]
    meaning: frozenset[str]
    """The names in what the aliases stand for."""


class Traits(NamedTuple):
    operands: frozenset[str] | None
    """The names in an operator's head."""
    namespace: tuple[str, ...]
    """The outermost, if it is in one, and those of the types that it is a specialisation for."""
    classes: tuple[str, ...]
    """Each of these that is a class must be in use too."""
    declares: DeclaredType | None


class DeclaredTypes:
    def __init__(self, declared: tuple[DeclaredType, ...]) -> None:
        self._classes = frozenset().union(*(each.classes for each in declared))
        self._aliases: dict[str, set[str]] = {}
        for each in declared:
            for name in each.aliases:
                self._aliases.setdefault(name, set()).update(each.meaning)
        self.behind = cache(self._behind)

    def is_class(self, name: str) -> bool:
        return name in self._classes and name not in self._aliases

    def _behind(self, names: frozenset[str]) -> frozenset[str]:
        """The classes that these names are, or stand for."""
        return self._classes.intersection(reachable(names, lambda name: self._aliases.get(name, ())))


types_among = lru_cache(maxsize=4)(DeclaredTypes)
"""The files of a project mostly see the same headers."""


@lru_cache(maxsize=1 << 16)
def traits_of(text: str, head_length: int, names: frozenset[str], scope: str) -> Traits:
    head, namespace = without_strings(text[:head_length]), scope.partition("::")[0]
    is_operator = bool(re.search(r"\boperator\b", head))
    # Elsewhere a caller may give the template's arguments, and then any argument that converts will do.
    classes = _classes_needed(head, is_deduced=is_operator or namespace == "std")
    return Traits(
        names_in_head(head) if is_operator else None,
        (*((namespace,) if namespace.isidentifier() else ()), *_namespaces_specialised_for(head)),
        tuple(sorted(classes)),
        _declared_type(text, undecorated(head), names),
    )


def _namespaces_specialised_for(head: str) -> list[str]:
    """`std::tuple_size<::cuda::std::array<T, N>>` alone would keep all of that library."""
    found = (_QUALIFIED.match(each) for each in _specialised_for(without_attributes(head)))
    return [each[1] for each in found if each]


def _specialised_for(head: str) -> list[str]:
    if not (found := _SPECIALISATION.match(undecorated(head))):
        return []
    rest = head[found.end() :].lstrip()
    return split_arguments(rest[1:]) if rest.startswith("<") else []


def _declared_type(text: str, plain_head: str, names: frozenset[str]) -> DeclaredType | None:
    is_alias = bool(_ALIAS.search(plain_head))
    tag = _TAG.search(plain_head) if is_alias or "(" not in plain_head else None
    if not (tag or is_alias):
        return None
    classes = frozenset() if tag is None else frozenset((tag[1],)) if tag[1] else names
    # `pmr::vector` is a `vector` by that name too.
    renamed = {each for each in names - classes if is_alias and not re.search(rf"::\s*{each}\s*<", text)}
    return DeclaredType(classes, frozenset(renamed), names_in_head(text) if renamed else frozenset())


def mentions(text: str) -> frozenset[str]:
    """A path or a message names nothing, but a string for the assembler or the linker may."""
    return words(text) if '"' not in text else _outside_strings(text)


@lru_cache(maxsize=1 << 12)
def _outside_strings(text: str) -> frozenset[str]:
    return words(text if _NAMES_IN_STRINGS.search(text) else without_strings(text))


@lru_cache(maxsize=1 << 14)
def names_in_head(head: str) -> frozenset[str]:
    """But for its attributes, and its own template parameters."""
    return words(without_attributes(head)).difference(_TEMPLATE_PARAMETER.findall(head))


def _classes_needed(head: str, *, is_deduced: bool) -> frozenset[str]:
    """Of these names, each that is a class must be in use for the declaration to be.

    They are a member's own class, and those that a template is specialised for. Where a function template's
    arguments are always deduced, they are also the `X` of each parameter `X<T>`, which only an `X` fits.
    """
    own = frozenset(_TEMPLATE_PARAMETER.findall(head))
    head = _OPERATOR.sub(lambda found: "f" * len(found[0]), without_attributes(head))
    plain = undecorated(head)
    if found := _SPECIALISATION.match(plain):
        return frozenset(name for name, _ in _plain_types(_specialised_for(head))) - words(
            head[: found.end()]
        )
    if not (listed := _PARAMETERS.search(plain)) or "=" in plain[: listed.start()]:
        return frozenset()
    if member := _MEMBER.search(plain, 0, listed.start()):
        return frozenset((member[1],))
    parameters = split_arguments(head[listed.start() + 1 :]) if own and is_deduced else []
    return frozenset(name for name, inside in _plain_types(parameters) if own & words(inside)) - own


def _plain_types(items: Iterable[str]) -> list[tuple[str, str]]:
    """Each name with its template arguments. `X<T>::type` and a parameter with a default need no `X`."""
    found = (_PLAIN_TYPE.fullmatch(each) for each in items if "=" not in each)
    return [(each[1], each[2] or "") for each in found if each and not re.search(r">\s*::", each[0])]
