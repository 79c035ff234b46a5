"""Asks git which files have changed, and finds the files that include them."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from launchfit.debug import logged
from launchfit.errors import LaunchfitError
from launchfit.graph import reachable

_BUILD_FILE = re.compile(
    r"CMakeLists\.txt|CMake\w*Presets\.json|(GNU)?[Mm]akefile.*|meson(\.build|_options\.txt)|setup\.(py|cfg)"
    r"|(launchfit|pyproject)\.toml|BUILD(\.bazel)?|compile_commands\.json|configure(\.ac)?|.*\.(cmake|mk|bzl|ninja|in)"
)
_WORD = re.compile(r"\w+")
_INCLUDED = re.compile(r'[<"](?:[^<>"\n]*/)?([^<>"/\n]+)[>"]')


class ChangeSet(NamedTuple):
    since: str
    root: Path
    files: frozenset[str]
    """The files that changed, and those that name one of them in an `#include`, under any `#if`."""
    moves_files: bool
    """True if a file or a link was added or removed, which may change the header that a name stands for."""
    build_file: str | None
    """A changed file that may decide how any other is compiled."""
    deleted: str
    """The lines that are gone."""
    named: Mapping[str, Sequence[str]]
    """Maps a base name to the repository's files that have it."""

    def words_near(self, paths: Iterable[str]) -> set[str]:
        """Returns the identifiers on the deleted lines, in these files, and in all that they may include."""
        real = {Path(os.path.realpath(path)) for path in set(paths)}
        own = {str(path.relative_to(self.root)) for path in real if path.is_relative_to(self.root)}
        words = set(_WORD.findall(self.deleted))

        def included(text: str) -> list[str]:
            return [file for name in _INCLUDED.findall(text) for file in self.named.get(name, ())]

        def read(file: str) -> list[str]:
            with suppress(OSError):
                words.update(_WORD.findall(text := (self.root / file).read_text("latin-1")))
                return included(text)
            return []

        tracked = (file for file in own if file in self.named.get(PurePath(file).name, ()))
        reachable([*tracked, *included(self.deleted)], read)
        return words


def changes_since(revision: str) -> ChangeSet:
    """Returns the changes from the merge base with `revision` to the working tree, with untracked files."""
    root = Path(_git("rev-parse", "--show-toplevel").strip("\n")).resolve()
    base = _git("merge-base", "--end-of-options", revision, "HEAD").strip()

    def listed(*words: str) -> list[str]:
        return [name for name in _git(*words, folder=root).split("\0") if name]

    new = listed("ls-files", "--others", "--exclude-standard", "-z")
    diff = ("diff", "--name-only", "--no-renames", "-z")
    changed = sorted((*listed(*diff, base), *new))
    # A submodule is listed as a whole.
    build_files = (
        name for name in changed if _BUILD_FILE.fullmatch(PurePath(name).name) or (root / name).is_dir()
    )
    named = defaultdict(list)
    for name in (*listed("ls-files", "-z"), *new):
        named[PurePath(name).name].append(name)
    patch = _git("diff", "-U0", "--no-renames", "--no-color", "--no-ext-diff", base, folder=root)
    return ChangeSet(
        since=revision,
        root=root,
        files=frozenset(str(root / name) for name in _with_includers(changed, root)),
        moves_files=bool(new or listed(*diff, "--diff-filter=m", base))
        or any((root / name).is_symlink() for name in changed),
        build_file=next(build_files, None),
        deleted="\n".join(line for line in patch.split("\n") if line.startswith("-")),
        named=dict(named),
    )


def _with_includers(changed: list[str], root: Path) -> set[str]:
    includers = defaultdict(set)
    pattern = r"^[[:space:]]*#[[:space:]]*include"
    lines = _git(
        "grep",
        "-I",
        "-z",
        "--untracked",
        "--no-line-number",
        "--no-column",
        "--no-color",
        "-E",
        pattern,
        folder=root,
        no_match_status=1,
    )
    for file, _, text in (line.partition("\0") for line in lines.split("\n")):
        if included := _INCLUDED.search(text):
            includers[included[1]].add(file)
    return set(reachable(changed, lambda name: includers.pop(PurePath(name).name, ())))


def _git(*words: str, folder: Path | None = None, no_match_status: int = 0) -> str:
    """Runs git and returns its output. The exit status `no_match_status` also counts as success."""
    try:
        with logged(["git", *words], folder):
            done = subprocess.run(["git", *words], cwd=folder, capture_output=True)
    except OSError as error:
        raise LaunchfitError(f"--changed needs git: {error.strerror}") from error
    if done.returncode not in (0, no_match_status):
        said = os.fsdecode(done.stderr).strip() or "it shares no history with HEAD; is the clone shallow?"
        raise LaunchfitError(f"--changed cannot ask git what changed: {said}")
    return os.fsdecode(done.stdout)
