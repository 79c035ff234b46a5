"""Skips a run of the preprocessor where every path that it looked at last time is as it was.

The paths are seen, not guessed: `lookups.c` records them from inside the compiler. A compiler that cannot
load it, such as a static build, is run every time.
"""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock

from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.evidence.run.build import c_library, preloading
from launchfit.jobs.cache import Cache, digest, key_of
from launchfit.jobs.process import scratch_folder
from launchfit.place import normal_path

_SOURCE = Path(__file__).with_suffix(".c")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_SET_BY_THE_SHELL = ("_", "OLDPWD")
_MISSING = "missing"


class Preprocessed(Struct, frozen=True):
    text: str | None
    """The cache key of the text, or None if the preprocessor failed."""
    messages: str = ""
    files: tuple[str, ...] = ()
    """The files that the text came from."""


class _Cached(Struct, frozen=True):
    result: Preprocessed
    lookups: tuple[str, ...]
    """The records that `lookups.c` wrote."""
    state: str


class Lookups:
    """The cache of preprocessor results.

    Make one for each run, since it reads each path's state only once.
    """

    def __init__(self, store: Cache) -> None:
        self._store, self._started = store, time.time_ns()
        self._environment = {name: os.environ[name] for name in os.environ.keys() - _SET_BY_THE_SHELL}
        self._state_of = cache(self._read_state)
        self._library, self._building = cache(_library), Lock()
        self.content = cache(_content)
        self.is_steady = True
        """False once a file has changed during the run."""

    def run(
        self, key: str, program: Path | None, preprocess: Callable[[Mapping[str, str]], Preprocessed]
    ) -> tuple[Preprocessed, list[str] | None]:
        """Returns the result of `preprocess`, and the paths that it looks at if those can be seen.

        `key` identifies its command. `preprocess` takes the environment variables to add to that command.
        """
        kept = self._store.get(key, _Cached)
        if kept and kept.state == self._state(kept.lookups) and self._store.holds(kept.result.text or ""):
            return kept.result, [record[1:] for record in kept.lookups]
        result, lookups = self._watched(preprocess)
        lookups = (f"+{program}", *lookups)
        paths = [record[1:] for record in lookups]
        found = {normal_path(record[1:]) for record in lookups if record[0] == "+"}
        is_seen = all(file in found or not Path(file).exists() for file in result.files) and len(lookups) > 1
        is_seen = is_seen and not any(record[0] == "?" for record in lookups)
        state = self._state(lookups)
        if any(map(self._has_changed, (*lookups, *(f"*{file}" for file in result.files)))):
            self.is_steady = False
        elif is_seen and result.text:
            self._store.put(key, _Cached(result, lookups, state))
        return result, paths if is_seen else None

    def _watched(
        self, preprocess: Callable[[Mapping[str, str]], Preprocessed]
    ) -> tuple[Preprocessed, tuple[str, ...]]:
        with self._building:
            library = self._library()
        if library is None:
            return preprocess({}), ()
        with scratch_folder() as scratch:
            (log := scratch / "lookups").touch()
            result = preprocess({**preloading(library, scratch), "LAUNCHFIT_LOOKUPS": str(log)})
            records = dict.fromkeys(os.fsdecode(log.read_bytes()).split("\0")[:-1])
        # The cache holds only UTF-8.
        usable = (record if record.isprintable() else "?" for record in records)
        return result, tuple(record for record in usable if not record.startswith(_NOT_FILES, 1))

    def _state(self, lookups: tuple[str, ...]) -> str:
        """Returns a digest of the paths and of the environment, which a compiler's wrapper may read."""
        return key_of(
            list(map(self._state_of, lookups)), digest(ascii(sorted(self._environment.items())).encode())
        )

    def _read_state(self, record: str) -> str:
        path = record[1:]
        if not os.path.exists(path):  # noqa: PTH110
            return _MISSING
        names = None
        with suppress(OSError):
            names = sorted(os.listdir(path)) if record[0] == "*" else None  # noqa: PTH208
        # `#pragma once` goes by where a link leads.
        return ascii((os.path.realpath(path), names, self.content(path)))

    def _has_changed(self, record: str) -> bool:
        """Returns whether what was hashed may differ from what the preprocessor saw."""
        mark, path = record[0], Path(record[1:])
        if mark in "+-" and (mark == "-") != (self._state_of(record) == _MISSING):
            return True
        if mark == "-" or path.is_relative_to(self._store.folder):
            return False
        with suppress(OSError):
            return path.is_file() and path.stat().st_ctime_ns >= self._started
        return False


def _library() -> Path | None:
    with suppress(LaunchfitError):
        return c_library("library that watches the preprocessor", _SOURCE, "-fno-builtin", "-ldl")
    return None


def _content(file: str) -> str | None:
    with suppress(OSError):
        return digest(Path(file).read_bytes()) if Path(file).is_file() else None
    return None
