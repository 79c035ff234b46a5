"""Picks a binary's kernels by name."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from launchfit.cpp.names import demangle, matches

_WORD = re.compile(r"\w+")
_CHARACTER_SET = re.compile(r"\[.*\]")


class Symbols:
    """Demangles each symbol once for a run, however many code objects hold it."""

    def __init__(self) -> None:
        self.name_of: Callable[[str], str] = cache(demangle)

    def matcher(self, patterns: Sequence[str]) -> Callable[[str], bool]:
        """Returns a test of whether a symbol, or its demangled name, matches any of the globs."""
        # Matching takes a name apart, so first look for a word that the name must hold.
        hints = [max(_WORD.findall(_CHARACTER_SET.sub("*", glob)), key=len, default="") for glob in patterns]

        @cache
        def fits(symbol: str) -> bool:
            name = self.name_of(symbol)
            return any(
                glob == symbol or (hint in name.replace(" ", "") and matches(glob, name))
                for glob, hint in zip(patterns, hints, strict=True)
            )

        return fits
