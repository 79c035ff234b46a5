"""A digest that is equal where two preprocessed texts hold the same host code of the user's."""

import hashlib
import re
from functools import lru_cache

from launchfit.cpp.lexer import BRACES
from launchfit.cpp.outline import Outline, TopLevel, undecorated

_DEVICE_HEAD = re.compile(r"\(\(device\)\)[^;{}]*(?=\{)")
_PADDING = re.compile(r"\s*([(){}\[\],;])\s*")
_ON_DEMAND = re.compile(r"[^=(){}]*\b(?:static|inline|__inline__|constexpr)\b[^=(){}]*\([^{}]*\)[\s\w]*")
_CALLED_UNNAMED = re.compile(
    r"\b(?:operator|begin|end|get|await_\w+|(?:__)?(?:used|(?:con|de)structor)(?:__)?)\b"
)


def host_signature(outline: Outline) -> str:
    """Returns a digest of the user's code, less device code and inline functions that no host code names."""

    def on_host(piece: TopLevel) -> bool:
        return not (piece.shape.is_kernel or piece.shape.device_only)

    def is_root(piece: TopLevel) -> bool:
        if not on_host(piece):
            return False
        # A system header's templates may call the user's functions, so all that they name counts as used.
        return piece.system or not piece.shape.names or not _is_made_on_demand(piece.head)

    own = (piece for piece in outline.used_by(filter(is_root, outline.pieces), on_host) if not piece.system)
    return hashlib.sha256(b"".join(_digest(piece.text) for piece in own)).hexdigest()


@lru_cache(maxsize=1 << 14)
def _is_made_on_demand(head: str) -> bool:
    plain = undecorated(head)
    is_member = "::" in plain.partition("(")[0].split()[-1] if plain.partition("(")[0].strip() else True
    return bool(_ON_DEMAND.fullmatch(plain)) and not (is_member or _CALLED_UNNAMED.search(head))


@lru_cache(maxsize=1 << 14)
def _digest(text: str) -> bytes:
    """Returns a digest that ignores spacing, since a guard that keeps nothing still changes blank lines."""
    tight = _PADDING.sub(r"\1", " ".join(_without_device_bodies(text).split()))
    return hashlib.sha256(tight.encode("latin-1")).digest()


def _without_device_bodies(text: str) -> str:
    """Returns a declaration without the bodies of its device-only members and lambdas."""
    kept, at = [], 0
    for head in _DEVICE_HEAD.finditer(text) if "((device))" in text else ():
        start = max(text.rfind(mark, 0, head.start()) for mark in ";{}")
        body = BRACES.match(text, head.end())
        if body and head.start() >= at and "((host))" not in text[start + 1 : head.end()]:
            kept.append(text[at : head.end()])
            at = body.end()
    return "".join((*kept, text[at:]))
