"""Caches compilers' results, so that a second run compiles nothing."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import journal
from .protocol import Compiled


def cached(key: object, work: Callable[[], dict[str, Any]], *, lasts: bool = True) -> dict[str, Any]:
    """Returns the cached result for `key`, or else runs `work` and caches its result.

    `key` is spelt with `repr`. Unless it covers all that the result depends on, `lasts` must be False, which
    keeps the result for this run only. A refusal never outlasts the run, since a full disk can cause one too.
    """
    path = _path(repr((journal.settings.architecture, key)).encode(), ".json")
    of_this_run = Path(journal.settings.journals, path.name)
    for known in (path, of_this_run):
        with suppress(OSError, ValueError):
            text, _, seal = known.read_bytes().rpartition(b"\n")
            result: dict[str, Any] = json.loads(text)
            if seal == _checksum(path, text) and (
                not result.get("binary") or _is_whole(Path(result["binary"]))
            ):
                return result
    text = json.dumps(result := work()).encode()
    journal.write(Compiled(path.stem))
    _write(
        path if lasts and "refusal" not in result else of_this_run, b"%s\n%s" % (text, _checksum(path, text))
    )
    return result


def _checksum(path: Path, text: bytes) -> bytes:
    """Returns a checksum that reveals a damaged or misplaced entry."""
    return hashlib.sha256(path.name.encode() + text).hexdigest().encode()


def _is_whole(binary: Path) -> bool:
    return _path(binary.read_bytes(), binary.suffix) == binary


def keep(binary: bytes) -> str:
    """Returns the path of a file with these bytes."""
    path = _path(binary, ".bin")
    _write(path, binary)
    return str(path)


def _path(content: bytes, suffix: str) -> Path:
    return Path(journal.settings.cache, hashlib.sha256(content).hexdigest() + suffix)


def _write(path: Path, data: bytes) -> None:
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
    Path(name).replace(path)
