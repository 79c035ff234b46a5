"""The commands of a build, from `compile_commands.json` or `build.ninja`."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator, Mapping
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from launchfit.debug import logged
from launchfit.errors import LaunchfitError
from launchfit.place import normal_path
from launchfit.project.files import decoded, read_text

_LARGEST_DATABASE = 256 << 20
_NINJA_SECONDS = 120
_DATABASE, _NINJA = "compile_commands.json", "build.ninja"
# setuptools keeps a PyTorch extension's build.ninja in build/temp.PLATFORM.
_BUILD_FILE_PATTERNS = (
    _DATABASE,
    _NINJA,
    f"temp.*/**/{_NINJA}",
    f"build/{_DATABASE}",
    f"build/temp.*/**/{_NINJA}",
)
COMPILERS = (
    r"([A-Za-z0-9_.-]+-)?(nvcc|hipcc|(amd)?clang(\+\+)?|gcc|[gc]\+\+|cc|CC|nvc(\+\+)?|icp?[cx])"
    r"(-[0-9.]+)?(\.exe|\.bin|\.pl|\.real)?"
)
"""The names of compilers, as a pattern that is valid both in Python and in POSIX."""
_COMPILER = re.compile(f"{COMPILERS}|nvcc_wrapper", re.IGNORECASE)
_CUSTOM_COMPILE = re.compile(r"^ +COMMAND = .*(nvcc|hipcc|clang).*\.(cu|hip)\b", re.MULTILINE)
_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_SEPARATORS = frozenset(("&&", "||", ";", "|"))
_REDIRECTION = re.compile(r"[\d&]?[<>]")


class Entry(Struct, frozen=True, omit_defaults=True):
    directory: str
    file: str
    command: str = ""
    arguments: tuple[str, ...] = ()
    output: str = ""
    listed_in: str = ""


class Command(NamedTuple):
    folder: str
    compiler: str
    words: tuple[str, ...]
    variables: Mapping[str, str] = {}
    """The environment variables that the command line sets."""


def read_build(build: str) -> list[Entry]:
    """Returns a build's entries, with absolute paths. `build` is a folder or the file itself."""
    entries: list[Entry] = []
    for path in _build_files(Path(build)):
        entries += _entries(path)
        # Meson leaves a custom target out of its database, and projects run nvcc as one.
        ninja = path.with_name(_NINJA)
        if (
            path.name == _DATABASE
            and ninja.is_file()
            and _CUSTOM_COMPILE.search(read_text(ninja, _LARGEST_DATABASE))
        ):
            listed = {entry.file for entry in entries}
            entries += (
                entry
                for entry in _entries(ninja)
                if entry.file.endswith((".cu", ".hip")) and entry.file not in listed
            )
    return entries


def _entries(path: Path) -> Iterator[Entry]:
    text = _from_ninja(path) if path.suffix == ".ninja" else read_text(path, _LARGEST_DATABASE)
    for entry in decoded(path, "a compilation database", text, list[Entry], msgspec.json.decode):
        if "\0" in "".join((entry.directory, entry.file, entry.command, *entry.arguments)):
            raise LaunchfitError(f"{path}: the entry for {entry.file!r} holds a NUL character")
        if _WINDOWS_PATH.match(entry.directory) or _WINDOWS_PATH.match(entry.file):
            raise LaunchfitError(
                f"{path} was written on Windows, and its paths and flags do not hold on Linux, "
                "where check runs. Configure the build there too; WSL will do"
            )
        # `..` must lead where it does for the compiler, if the folder is a link.
        folder = os.path.realpath(path.parent / entry.directory)
        file = normal_path(folder, entry.file)
        yield Entry(folder, file, entry.command, entry.arguments, entry.output, str(path.resolve()))


def compile_command(entry: Entry) -> Command | None:
    """Returns the compiler's own command, without launchers such as ccache or the rest of a shell line."""
    folder, variables = entry.directory, {}
    for words in [list(entry.arguments)] if entry.arguments else _simple_commands(entry.command):
        if words[0] == "cd":
            folder = os.path.realpath(Path(folder, words[-1]))
            continue
        for at, word in enumerate(words):
            if setting := re.fullmatch(r"(\w+)=(.*)", word, re.DOTALL):
                variables[setting[1]] = setting[2]
            elif is_compiler(word):
                compiler = normal_path(folder, word) if "/" in word else word
                return Command(folder, compiler, tuple(words[at + 1 :]), variables)
    return None


def is_compiler(word: str) -> bool:
    return not word.startswith("-") and bool(_COMPILER.fullmatch(word.rpartition("/")[2]))


def _simple_commands(line: str) -> Iterator[list[str]]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise LaunchfitError(f"its command in the build cannot be read: {error}") from error
    for is_separator, group in groupby(words, _SEPARATORS.__contains__):
        if not is_separator and (kept := list(takewhile(lambda word: not _REDIRECTION.match(word), group))):
            yield kept


def _build_files(build: Path) -> list[Path]:
    if not os.path.exists(build):  # noqa: PTH110 (Path.exists raises on an overlong name)
        raise LaunchfitError(f"-p {build}: no such file or folder")
    if not build.is_dir():
        return [build]
    for pattern in _BUILD_FILE_PATTERNS:
        if found := sorted(build.glob(pattern)):
            return found
    raise LaunchfitError(
        f"{build} has no {_DATABASE} or {_NINJA}. CMake writes the first with "
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and `launchfit capture -- make` does for other builds"
    )


def _from_ninja(path: Path) -> str:
    """Returns the compilation database that `ninja -t compdb` prints.

    That tool only reads: it runs no rule, not even the one that regenerates the build.
    """
    ninja = shutil.which("ninja") or shutil.which("ninja", path=sysconfig.get_path("scripts"))
    if not ninja:
        raise LaunchfitError(f"reading {path} takes ninja 1.10 or later: pip install ninja")
    command = [ninja, "-f", f"./{path.name}", "-t", "compdb", "-x"]
    try:
        with logged(command, path.parent):
            done = subprocess.run(
                command, cwd=path.parent, capture_output=True, errors="replace", timeout=_NINJA_SECONDS
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LaunchfitError(f"ninja cannot read {path}: {error}") from error
    if done.returncode:
        raise LaunchfitError(f"ninja cannot read {path}:\n{done.stderr.strip()}")
    return done.stdout
