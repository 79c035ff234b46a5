"""Preprocessing, skipped where no file that it read last time has changed."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct

from launchfit.cpp.outline import files_named
from launchfit.jobs.cache import Cache, digest, key_of
from launchfit.jobs.process import run
from launchfit.jobs.steps import SOURCE, Step

_SEARCH_OPTION = re.compile(r"-(?:I|isystem|iquote|idirafter)(.*)", re.DOTALL)
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")
_DEEPEST_SHADOW = 3


class Preprocessed(Struct, frozen=True):
    text: str | None
    """Its key in the cache; None where the preprocessor failed."""
    messages: str = ""
    files: tuple[str, ...] = ()
    state: str = ""
    """A digest of `files`, and of the folders in which a new header would take the place of one."""


class Expansion(Struct, frozen=True):
    """One use of the preprocessor, and what came of it."""

    step: Step
    file: str
    folder: str
    text: str | None
    state: str


class Preprocessor:
    """One for each run, since it reads each file's state only once."""

    def __init__(self, store: Cache) -> None:
        self._store = store
        self._started = time.time_ns()
        self._content = cache(self._read)
        self._listing = cache(_listing)
        self._state = cache(self._state_of)
        self._done: dict[str, Preprocessed] = {}
        self.expansions: list[Expansion] = []
        self.is_steady = True
        """False once a file has changed under the run."""

    def __call__(self, step: Step, file: str, folder: str) -> Preprocessed:
        program = step.program()
        built = program and (program, program.stat().st_size, program.stat().st_mtime_ns)
        search = [os.environ.get(name, "") for name in _SEARCH_VARIABLES]
        key = key_of("preprocess", step.command, step.version, built, file, folder, search)
        with self._store.turn(key):
            if not ((done := self._done.get(key)) and done.text):
                folders = [*search_folders(step, folder), *os.pathsep.join(search).split(os.pathsep)]
                done = self._done[key] = self._expand(key, step, file, folder, tuple(filter(None, folders)))
                self.expansions.append(Expansion(step, file, folder, done.text, done.state))
        return done

    def repeats(self, earlier: Expansion) -> bool:
        """Whether it gives the same text again, from files with the same contents."""
        if not earlier.step.program():
            return False
        now = self(earlier.step, earlier.file, earlier.folder)
        return (now.text, now.state) == (earlier.text, earlier.state)

    def _expand(self, key: str, step: Step, file: str, folder: str, folders: tuple[str, ...]) -> Preprocessed:
        known = self._store.get(key, Preprocessed)
        if (
            known
            and known.text
            and known.state == self._state(known.files, folders)
            and self._store.holds(known.text)
        ):
            return known
        done = run([file if word == SOURCE else word for word in step.command], folder, step.env)
        if done.status:
            return Preprocessed(None, done.errors)
        files = tuple(dict.fromkeys((file, *files_named(done.output, folder))))
        state = self._state(files, folders)
        result = Preprocessed(self._store.store(done.output), files=files, state=state)
        if any(map(self._changed_lately, files)):
            self.is_steady = False
        else:
            self._store.put(key, result)
        return result

    def _state_of(self, files: tuple[str, ...], search: tuple[str, ...]) -> str:
        parts = {part for file in files for part in file.split(os.sep)}  # noqa: PTH206
        beside = {os.path.dirname(file) for file in files}  # noqa: PTH120
        rivals = [list(self._rivals(folder, parts, _DEEPEST_SHADOW)) for folder in search]
        rivals += [list(self._rivals(folder, parts, 1)) for folder in sorted(beside)]
        return key_of(list(map(self._content, files)), rivals)

    def _rivals(self, folder: str, parts: set[str], depth: int) -> Iterator[str]:
        headers, names = self._listing(folder)
        yield headers
        for name in sorted(names & parts):
            yield name
            if depth > 1:
                yield from self._rivals(f"{folder}/{name}", parts, depth - 1)

    @staticmethod
    def _read(file: str) -> str | None:
        try:
            return digest(Path(file).read_bytes())
        except OSError:
            return None

    def _changed_lately(self, file: str) -> bool:
        """Then what was hashed may not be what was compiled."""
        try:
            return os.stat(file).st_ctime_ns >= self._started and not file.startswith(str(self._store.folder))  # noqa: PTH116
        except OSError:
            return False


def _listing(folder: str) -> tuple[str, frozenset[str]]:
    """A digest of the headers' names, which `__has_include` can see, and the other names."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except OSError:
        return "", frozenset()
    headers = sorted(name for name in names if name.endswith(_HEADER_SUFFIXES))
    return digest(os.fsencode("/".join(headers))), frozenset(names).difference(headers)


def search_folders(step: Step, folder: str) -> Iterable[str]:
    for word, following in zip(step.command, step.command[1:], strict=False):
        if found := _SEARCH_OPTION.fullmatch(word):
            yield str(Path(folder, found[1] or following))
