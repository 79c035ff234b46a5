"""Kernel names: demangling, joining across compilers, and matching users' patterns."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

import pycxxfilt

_ANONYMOUS = "(anonymous namespace)"
_STATIC_PREFIX = re.compile(r"^__nv_static_(\d+)_")
_INTERNAL_SCOPE = re.compile(r"_INTERNAL_\w+::")
_TUNED_LIBRARY = re.compile(r"_ZZ?NK?(3cub|6thrust|7rocprim|6hipcub)")
_NAMED_OPERATOR = re.compile(r"operator(\(\)|<=>|<<=?|>>=?|->|[<>]=?)")


@lru_cache(maxsize=4096)
def demangle(symbol: str) -> str:
    """Returns a name such as `blur<float>(float*, int)`, without `void` or nvcc's per-file decorations."""
    if prefix := _STATIC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() + int(prefix[1]) + 1 :]
    if not symbol.startswith("_Z"):
        return symbol
    try:
        name = pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol
    return _INTERNAL_SCOPE.sub("", name.removeprefix("void "))


def is_of_tuned_library(symbol: str) -> bool:
    """Says whether a symbol belongs to CUB, Thrust, rocPRIM or hipCUB.

    These pick a launch's sizes for the GPU at hand, by tables that take minutes to follow.
    """
    return bool(_TUNED_LIBRARY.match(symbol))


def short_name(name: str) -> str:
    """Returns a demangled name without its parameter list."""
    return _without_last_group(name, "(", ")")


def parameter_types(name: str) -> list[str]:
    """Returns the parameter types of a demangled name."""
    types, depth = [""], 0
    for character in name[len(short_name(name)) + 1 : -1]:
        depth += (character in "<({[") - (character in ">)}]")
        if character == "," and not depth:
            types.append("")
        else:
            types[-1] += character
    return [kind.strip() for kind in types if kind]


def template_name(name: str) -> str:
    """Returns a demangled name without its parameters and template arguments, as instantiations share it."""
    return _without_last_group(short_name(name), "<", ">")


def bare_name(name: str) -> str:
    """Returns the identifier that the source declares."""
    return template_name(name).rpartition("::")[2]


def matches(pattern: str, name: str) -> bool:
    """Says whether a glob fits a demangled name, with or without its scope, arguments and parameters."""
    pattern = pattern.replace(" ", "")
    for form in (name, short_name(name), template_name(name)):
        text = form.replace(_ANONYMOUS + "::", "").replace(" ", "")
        scopes = template_name(text).count("::")
        spellings = [text.split("::", skipped)[-1] for skipped in range(scopes + 1)]
        if any(spelt == pattern or fnmatchcase(spelt, pattern) for spelt in spellings):
            return True
    return fnmatchcase(name.replace(" ", ""), pattern)


@lru_cache(maxsize=1 << 14)
def _without_last_group(name: str, opener: str, closer: str) -> str:
    if not name.endswith(closer):
        return name
    masked = _NAMED_OPERATOR.sub(lambda match: "_" * len(match[0]), name)
    depth = 0
    for index in range(len(masked) - 1, -1, -1):
        depth += (masked[index] == closer) - (masked[index] == opener)
        if depth == 0:
            return name[:index]
    return name
