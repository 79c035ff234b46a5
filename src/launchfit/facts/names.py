"""Joins the names that different tools give one kernel.

One kernel is `k<4, f()::{lambda(int)#2}>(float const*)` to the PyTorch profiler,
`k<(int)4, f()::[lambda(int) (instance 2)]>(const T1 *)` to Nsight and
`k<4, f()::'lambda0'(int)>(float const*)` to launchfit. Nsight Compute also drops namespaces, and may
give only `k`.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from launchfit.cpp.names import bare_name, short_name, template_name

Speller = Literal["symbol", "compiler", "profiler"]
"""The source of a name: launchfit's demangling of the device symbol, the host compiler, or a profiler."""

SAME = 10
_LAMBDA = re.compile(r"lambda|__nv_h?dl_|\$_\d")
_REWRITES = [
    (r"\(anonymous namespace\)::|<unnamed>::|(?<!\w)unnamed>::|_GLOBAL__N_\w+::", ""),
    (r"\bconst\b", ""),
    (r"\[lambda\(", "{lambda("),
    (r"\) \(instance (\d+)\)\]", r")#\1}"),
    (r"\((?:[\w:]|\b \b)+\)(?=-?\d)", ""),
    (r"\b(\d+)(?:u|ul|ull|l|ll)\b", r"\1"),
    (r"\btrue\b", "1"),
    (r"\bfalse\b", "0"),
]
_LLVM_LAMBDA = re.compile(r"'lambda(\d*)'(\([^()]*\))")
_GNU_LAMBDA = re.compile(r"\{lambda(\([^()]*\))#(\d+)\}")
_INNERMOST_GROUP = re.compile(r"\([^()]*\)")
_SCOPE = re.compile(r"(?<![\w#])\w+::")
_LONGEST_NAME = 1 << 16
_DEEPEST_GROUP = 8


def best_matches(name: str, kernels: Collection[str], speller: Speller) -> list[str]:
    """Returns the kernels that a name may mean. Overloads and lambdas can leave several."""
    if name in kernels:
        return [name]
    scores = {kernel: closeness(name, kernel, speller) for kernel in kernels}
    best = max([1, *scores.values()])
    return [kernel for kernel, score in scores.items() if score == best]


def closeness(traced: str, demangled: str, speller: Speller = "profiler") -> int:
    """Returns how well two names match: 0 for different kernels, and higher for a better match."""
    if traced == demangled or speller == "symbol":
        return SAME if traced == demangled else 0
    if speller == "compiler":
        if short_name(traced) == short_name(demangled):
            return 2
        return int(_without_lambdas(traced) == _without_lambdas(demangled))
    if identifier(traced) != identifier(demangled):
        return 0
    ours, theirs = _keys(traced), _keys(demangled)
    if equal := sum(mine == other for mine, other in zip(ours, theirs, strict=True)):
        return 1 + equal
    return int(not re.search("[<(]", ours[0]))


@lru_cache(maxsize=1 << 16)
def identifier(name: str) -> str:
    return bare_name(re.sub(_REWRITES[0][0], "", name).strip())


@lru_cache(maxsize=1 << 16)
def _keys(name: str) -> tuple[str, str, str]:
    """Returns three normal forms of a name, from the strictest to the loosest.

    They are the whole name, the name without parameter lists (where Nsight writes `T1`), and that without
    scopes too.
    """
    if len(name) > _LONGEST_NAME:
        return name, name, name
    for pattern, replacement in _REWRITES:
        name = re.sub(pattern, replacement, name)
    name = _LLVM_LAMBDA.sub(lambda found: f"lambda#{int(found[1] or -1) + 2}{found[2]}", name)
    name = _GNU_LAMBDA.sub(r"lambda#\2\1", name)
    # Only some demanglers write the return type of a function that encloses a lambda.
    name = re.sub(r"\bvoid (?=\w)", "", name).replace(" ", "")
    # Scopes go first, so that the function which encloses a lambda stays.
    return name, _without_parameters(name), _without_parameters(_SCOPE.sub("", name))


def _without_lambdas(name: str) -> str:
    # The lexer is slow to import, and runs and binaries have no need of it.
    from launchfit.cpp.constants import template_arguments

    arguments = ("lambda" if _LAMBDA.search(argument) else argument for argument in template_arguments(name))
    return f"{template_name(name)}<{', '.join(arguments)}>"


def _without_parameters(name: str) -> str:
    for _ in range(_DEEPEST_GROUP):
        name = _INNERMOST_GROUP.sub("", name)
    return name
