"""Keeps the sources and headers that a build wrote in the sandbox, and points its commands at them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from launchfit.jobs.cache import Cache
from launchfit.place import normal_path

_CODE = re.compile(r"\.(h|hh|hpp|hxx|cuh|inl|inc|ipp|def|c|cc|cpp|cxx|cu|hip)$")
_PROBES = re.compile(r"/CMakeFiles/(\d[\d.]*|CMakeScratch|CMakeTmp)\b")
_FOLDER_OPTIONS = ("-I", "-isystem", "-iquote")
_JOINED_OPTION = re.compile(r"(-I|-isystem)=?(.+)")


class GeneratedFiles:
    def __init__(self, shadow: Path, writes: Iterable[str], package: Path, store: Cache) -> None:
        written = (Path(path) for path in writes if _CODE.search(path) and not _PROBES.search(path))
        copies = {path: shadow / path.relative_to("/") for path in written if path.is_relative_to(package)}
        contents = {path: copy.read_bytes() for path, copy in copies.items() if copy.is_file()}
        new = {path: data for path, data in contents.items() if not _holds(path, data)}
        self._package, self._files = package, set(new)
        self._folders = {folder for path in new for folder in path.parents if folder.is_relative_to(package)}
        self._root = store.files({str(path.relative_to(package)): data for path, data in new.items()})
        self.rewritten = sorted(path for path in new if path.exists())
        """The package's own files that the build changed."""

    def _kept(self, path: Path) -> str:
        return str(self._root / path.relative_to(self._package))

    def file(self, path: str) -> str:
        return self._kept(Path(path)) if Path(path) in self._files else path

    def flags(self, words: Sequence[str], folder: str, source: str) -> Iterator[str]:
        """Yields the flags with absolute include paths, since `folder` may exist only in the sandbox."""
        # An include in quotes looks beside its file first, and that folder is now in two places.
        beside = Path(source).parent
        if beside in self._folders:
            yield from (f"-I{copy}" for copy in self._both(beside))
        split = [part for word in words for part in _parts(word)]
        for before, word in pairwise(("", *split)):
            if before in _FOLDER_OPTIONS:
                for copy in self._both(Path(normal_path(folder, word))):
                    yield from (before, copy)
            elif before == "-include" and Path(path := normal_path(folder, word)) in self._files:
                yield self.file(path)
            elif word not in _FOLDER_OPTIONS:
                yield word

    def _both(self, folder: Path) -> list[str]:
        return [self._kept(folder), str(folder)] if folder in self._folders else [str(folder)]


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data


def _parts(word: str) -> Sequence[str]:
    return joined.groups() if (joined := _JOINED_OPTION.fullmatch(word)) else (word,)
