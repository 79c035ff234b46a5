"""A tree of links that shows a compiler the user's files with some of them changed."""

import fcntl
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from launchfit.commands.check.plan import Inputs
from launchfit.commands.check.sources import Source
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.flags import expanded
from launchfit.folders import cache_folder
from launchfit.jobs.cache import key_of
from launchfit.remedy.patch import Contents

_PATH = re.compile(r"(^(?:-I|-isystem|-iquote|-idirafter|-include)?|[=,]\"?(?:-I)?)([^-,=\"][^,\"]*)")


class Mirror:
    """A mirror of the user's tree, in which `/a/b` is `root/a/b`.

    A folder is real where a path may leave it by `..`, and is otherwise a link.
    """

    def __init__(
        self, root: Path, contents: Contents, files: Collection[str], sources: Sequence[Source]
    ) -> None:
        self._root, self._sources = root, set(sources)
        self._files = {Path(file) for file in files} | {Path(document.path) for document in contents}
        self._folders = {folder for file in self._files for folder in file.parents}
        for source in sources:
            named = (
                found[2] for word in expanded(source.flags, source.folder) for found in _PATH.finditer(word)
            )
            climbs = [Path(source.folder, path.partition("/..")[0]) for path in named if "/.." in path]
            for folder in filter(os.path.isdir, (source.folder, *map(os.path.normpath, climbs))):
                self._folders |= {Path(folder), *Path(folder).parents}
        self._fill({document.path: data for document, data in contents.items()})

    def inputs(self, inputs: Inputs) -> Inputs:
        """Returns the same inputs, in which this mirror's sources are read from it."""
        return replace(
            inputs,
            sources=[
                self._source(source) if source in self._sources else source for source in inputs.sources
            ],
            cuda_flags=self._flags(inputs.cuda_flags, "."),
            hip_flags=self._flags(inputs.hip_flags, "."),
        )

    def real(self, text: str) -> str:
        """Returns the text with the user's paths in place of the mirror's."""
        return text.replace(str(self._root), "")

    def _at(self, path: Path | str) -> Path:
        return self._root / Path(path).relative_to("/")

    def _fill(self, changed: dict[str, bytes]) -> None:
        for folder in sorted(self._folders):
            self._at(folder).mkdir(exist_ok=True)
        for path, data in changed.items():
            self._at(path).write_bytes(data)
        entries = set(self._files)
        for folder in self._folders:
            with suppress(OSError):
                entries.update(folder.iterdir())
        for entry in entries - self._folders - set(map(Path, changed)):
            real = os.path.realpath(entry) if entry in self._files else None
            self._at(entry).symlink_to(self._at(real) if real in changed else entry)

    def _source(self, source: Source) -> Source:
        flags = self._flags(source.flags, source.folder)
        return replace(
            source, file=str(self._at(source.path)), folder=str(self._at(source.folder)), flags=flags
        )

    def _flags(self, words: Sequence[str], folder: str) -> tuple[str, ...]:
        def moved(found: re.Match[str]) -> str:
            path = Path(os.path.normpath(found[2]))
            is_own = path.is_absolute() and (path in self._folders or path in self._files)
            return found[1] + (str(self._root) if is_own else "") + found[2]

        return tuple(_PATH.sub(moved, word) for word in expanded(words, folder))


@contextmanager
def mirrored(contents: Contents, files: Collection[str], sources: Sequence[Source]) -> Iterator[Mirror]:
    """Yields a temporary mirror with the changed contents, at the same path each time so that the cache hits.

    `files` lists all the user's files that the sources read.
    """
    root = cache_folder() / "mirrors" / key_of(str(Path.cwd()))[:16]
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        lock = root.with_suffix(".lock").open("w")
    except OSError as error:
        raise LaunchfitError(f"cannot write {root.parent}: {error.strerror}; set LAUNCHFIT_CACHE") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(root, ignore_errors=True)
        try:
            yield Mirror(root, contents, files, sources)
        finally:
            shutil.rmtree(root, ignore_errors=True)
