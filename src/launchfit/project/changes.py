"""What git says has changed, and the files that include it."""

import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path, PurePath
from typing import NamedTuple

from launchfit.errors import LaunchfitError
from launchfit.graph import reachable

_DECIDES_FLAGS = re.compile(
    r"CMakeLists\.txt|CMake\w*Presets\.json|(GNU)?[Mm]akefile.*|meson(\.build|_options\.txt)|setup\.(py|cfg)"
    r"|(launchfit|pyproject)\.toml|BUILD(\.bazel)?|compile_commands\.json|configure(\.ac)?|.*\.(cmake|mk|bzl|ninja|in)"
)
_INCLUDED = re.compile(r'[<"](?:[^<>"]*/)?([^<>"/]+)[>"]')


class ChangeSet(NamedTuple):
    since: str
    files: frozenset[str]
    """Real paths: those that changed, and those that name one of these in an `#include`, under any `#if`."""
    build_file: str | None
    """A changed file that may decide how any other is compiled."""
    deleted_words: frozenset[str]
    """The identifiers on the lines that are gone."""


def changes_since(revision: str) -> ChangeSet:
    """From where this branch left the revision, to the files as they are, new ones included."""
    root = Path(_git("rev-parse", "--show-toplevel").strip("\n"))
    base = _git("merge-base", "--end-of-options", revision, "HEAD").strip()
    names = _git("diff", "--name-only", "--no-renames", "-z", base, folder=root)
    names += _git("ls-files", "--others", "--exclude-standard", "-z", folder=root)
    changed = sorted(filter(None, names.split("\0")))
    # A submodule is listed as a whole.
    build_files = (
        name for name in changed if _DECIDES_FLAGS.fullmatch(PurePath(name).name) or (root / name).is_dir()
    )
    files = frozenset(os.path.realpath(root / name) for name in _with_includers(changed, root))
    patch = _git("diff", "-U0", "--no-renames", "--no-color", "--no-ext-diff", base, folder=root)
    deleted = "\n".join(line for line in patch.split("\n") if line.startswith("-"))
    return ChangeSet(revision, files, next(build_files, None), frozenset(re.findall(r"\w+", deleted)))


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
        nothing=1,
    )
    for file, _, text in (line.partition("\0") for line in lines.split("\n")):
        if included := _INCLUDED.search(text):
            includers[included[1]].add(file)
    return set(reachable(changed, lambda name: includers.pop(PurePath(name).name, ())))


def _git(*words: str, folder: Path | None = None, nothing: int = 0) -> str:
    """`nothing` is the status with which it says that it found nothing."""
    try:
        done = subprocess.run(["git", *words], cwd=folder, capture_output=True)
    except OSError as error:
        raise LaunchfitError(f"--changed needs git: {error.strerror}") from error
    if done.returncode not in (0, nothing):
        said = os.fsdecode(done.stderr).strip() or "it shares no history with HEAD; is the clone shallow?"
        raise LaunchfitError(f"--changed cannot ask git what changed: {said}")
    return os.fsdecode(done.stdout)
