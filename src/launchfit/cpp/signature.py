"""Digests that are equal where two targets would compile the same code."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

from launchfit.cpp.lexer import BRACES, LITERAL, words
from launchfit.cpp.outline import Outline, TopLevel

_ARCH_LIKE = re.compile(r"(?<![\w.])(?:[5-9]|1[0-9])[0-9]0(?![\w.])")
_ARCH_ARGUMENT = re.compile(rf"(?<=[(,])\s*{_ARCH_LIKE.pattern}\s*(?=[,)])")
_CALL = re.compile(rf"""\b(\w++)\s*+\((?:[^()"']++|{LITERAL})*+\)""")
"""One with no call among its arguments."""
_DEVICE_HEAD = re.compile(r"\(\(device\)\)[^;{}]*(?=\{)")
_ON_DEMAND = re.compile(r"\b(?:static|inline|__inline__|template)\b")
_PADDING = re.compile(r"\s*([(){}\[\],;])\s*")
_TUNED_LIBRARIES = ("cub::", "thrust::")


def used_pieces(outline: Outline) -> list[TopLevel]:
    """All of the user's code but for device functions, and whatever that names."""
    return outline.used_by(
        p for p in outline.pieces if not p.shape.names or not (p.system or p.shape.on_device)
    )


def device_signature(outline: Outline, used: list[TopLevel], file: str) -> str:
    """Covers what is `used`, and the user's other device functions but for the inline ones of headers.

    Numbers that may be `__CUDA_ARCH__` are left out of those others, out of the arguments of a function
    that never returns, and out of CUB and Thrust, where they pick the tuning of those libraries' own kernels.
    """
    fatal = {name for piece in used if _never_returns(piece) for name in piece.shape.names}

    def text_of(piece: TopLevel) -> str:
        text = piece.text
        if piece.scope.startswith(_TUNED_LIBRARIES):
            return _without_architectures(piece.scope, text)
        if not piece.system and not fatal.isdisjoint(words(text)):
            return _CALL.sub(
                lambda call: _ARCH_ARGUMENT.sub("ARCH", call[0]) if call[1] in fatal else call[0], text
            )
        return text

    def is_compiled(piece: TopLevel) -> bool:
        on_demand = _ON_DEMAND.search(piece.text, 0, piece.head_length)
        return not on_demand or outline.file_of(piece) == file

    starts = {piece.start for piece in used}
    unused = (p for p in outline.pieces if not p.system and p.start not in starts and is_compiled(p))
    return _digest([*map(text_of, used), *(_ARCH_LIKE.sub("ARCH", p.text) for p in unused)])


@lru_cache(maxsize=1 << 13)
def _without_architectures(scope: str, text: str) -> str:
    return scope + _ARCH_LIKE.sub("ARCH", text)


def unrolled_loops(used: list[TopLevel]) -> int:
    """Those of CUB and Thrust are left out: most are in algorithms that are named and never made."""
    return sum(p.text.count("pragma unroll") for p in used if not p.scope.startswith(_TUNED_LIBRARIES))


def _never_returns(piece: TopLevel) -> bool:
    return not piece.system and piece.shape.on_device and "noreturn" in piece.head


def host_signature(outline: Outline, file: str) -> str:
    """Covers the user's host code that launches kernels, and what that names."""

    def on_host(piece: TopLevel) -> bool:
        return not (piece.system or piece.shape.is_kernel or piece.shape.device_only)

    kernels = {name for piece in outline.pieces if piece.shape.is_kernel for name in piece.shape.names}
    roots = [
        piece
        for piece in filter(on_host, outline.pieces)
        if not kernels.isdisjoint(words(piece.text))
        or ("((device))" not in piece.text and outline.file_of(piece) == file)
    ]
    texts = (_without_device_bodies(piece.text) for piece in outline.used_by(roots, on_host))
    return _digest(map(_tightened, texts))


@lru_cache(maxsize=1 << 14)
def _tightened(text: str) -> str:
    """Preprocessors differ in the spaces that they put around a macro's text, and in `INT_MAX`."""
    return _PADDING.sub(r"\1", re.sub(r"\b0x7fffffff\b", "2147483647", text))


def _without_device_bodies(text: str) -> str:
    """Of the members and lambdas in a declaration."""
    kept, at = [], 0
    for head in _DEVICE_HEAD.finditer(text) if "((device))" in text else ():
        start = max(text.rfind(mark, 0, head.start()) for mark in ";{}")
        body = BRACES.match(text, head.end())
        if body and head.start() >= at and "((host))" not in text[start + 1 : head.end()]:
            kept.append(text[at : head.end()])
            at = body.end()
    return "".join((*kept, text[at:]))


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(b"".join(map(_digest_of_one, texts))).hexdigest()


@lru_cache(maxsize=1 << 15)
def _digest_of_one(text: str) -> bytes:
    # A guard that keeps nothing still changes the blank lines.
    return hashlib.sha256(b" ".join(text.encode("latin-1").split())).digest()
