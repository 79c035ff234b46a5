"""The clang that turns plain C++ into IR, set up to see what the build's host compiler sees."""

import os
import re
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.clang import clang_version, find_clang
from launchfit.jobs.process import run

HOW_TO_GET_A_READER = "install launchfit's `clang` extra (pip install ziglang), or clang 17 or later"
C_HEADERS = Path(__file__).with_name("include")
"""The folder of headers that come before the reader's own in a C file."""

_SEARCH_LIST = re.compile(r"<\.\.\.> search starts here:\n(.*?)^End of search list", re.DOTALL | re.MULTILINE)
_DEFINITION = re.compile(r"^#define (\w+) ?(.*)", re.MULTILINE)
_INTEGER = re.compile(r"(0x[\da-f]+|\d+)[ul]*", re.IGNORECASE)
_PREPROCESSOR_OPTION = re.compile(r"-(D|U|I|isystem|iquote|idirafter|include|imacros)(.*)", re.DOTALL)
_LANGUAGE_OPTION = re.compile(
    r"--?std=.*|-m(arch=|cpu=|avx|sse|ssse|fma|f16c|bmi|popcnt|amx).*"
    r"|-f(no-)?(exceptions|rtti|(un)?signed-char|char8_t|wrapv|short-(enums|wchar)|operator-names|ms-extensions)"
    r"|-f(pack-struct|template-depth|constexpr-depth)(=\d+)?"
)


class Reader(NamedTuple):
    command: tuple[str, ...]
    version: str
    headers: str
    """The folder of this clang's own `stddef.h` and intrinsics."""


class HostCompiler(NamedTuple):
    """The target, include folders and macros that a compiler assumes before it reads a file."""

    triple: str
    search: tuple[str, ...]
    macros: dict[str, str]


def find_readers() -> list[Reader]:
    """Returns the user's clang, then the `ziglang` package's. LAUNCHFIT_CLANG, if set, is the only one."""
    try:
        clang = find_clang()
    except LaunchfitError as error:
        if os.environ.get("LAUNCHFIT_CLANG"):
            raise LaunchfitError(f"{error}; correct LAUNCHFIT_CLANG, or unset it") from error
        if packaged := _packaged():
            return packaged
        raise LaunchfitError(f"no clang was found to read them with; {HOW_TO_GET_A_READER}") from error
    own = Reader((str(clang.path), "--driver-mode=g++"), clang.version, _own_headers(clang.path))
    return [own] if os.environ.get("LAUNCHFIT_CLANG") else [own, *_packaged()]


@cache
def _own_headers(clang: Path) -> str:
    return os.fsdecode(run([str(clang), "-print-resource-dir"]).output).strip() + "/include"


@cache
def _packaged() -> list[Reader]:
    spec = find_spec("ziglang")
    if not (spec and spec.origin):
        return []
    folder = Path(spec.origin).parent
    command = (str(folder / "zig"), "clang", "--driver-mode=g++")
    version = clang_version(command)
    return [Reader(command, version, str(folder / "lib/include"))] if version else []


def split_flags(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns a host compiler's flags for the preprocessor, and the rest."""
    preprocessor, rest, queue = [], [], iter(words)
    for word in queue:
        if option := _PREPROCESSOR_OPTION.fullmatch(word):
            preprocessor += [f"-{option[1]}", option[2] or next(queue, "")]
        else:
            rest.append(word)
    return preprocessor, rest


@cache
def describe_host(command: tuple[str, ...], folder: str, path: str | None) -> HostCompiler:
    """Returns a compiler's defaults. `command` preprocesses C++, and lacks only its file."""
    done = run([*command, "-dM", "-v", os.devnull], folder, {"PATH": path} if path else {})
    listed, triple = _SEARCH_LIST.search(done.errors), re.search(r"^Target: (\S+)", done.errors, re.MULTILINE)
    if done.status or not triple:
        raise LaunchfitError(f"{command[0]} does not describe itself, as gcc and clang do")
    search = tuple(line.strip() for line in listed[1].splitlines()) if listed else ()
    return HostCompiler(triple[1], search, dict(_DEFINITION.findall(done.output.decode(errors="replace"))))


def language_flags(host: HostCompiler, flags: Sequence[str]) -> list[str]:
    """Returns a reader's flags for the host compiler's target and C++ dialect."""
    kept = filter(_LANGUAGE_OPTION.fullmatch, flags)
    return ["--no-default-config", f"--target={host.triple}", "-nostdinc", "-Wno-everything", *kept]


def search_flags(host: HostCompiler, reader: Reader) -> list[str]:
    """Returns the flags with which a reader searches the host compiler's include folders.

    That compiler's built-in headers use its own built-ins, so they come last.
    """
    built_in = [folder for folder in host.search if Path(folder, "stdarg.h").is_file() and "/lib" in folder][
        :1
    ]
    first = [reader.headers if folder in built_in else folder for folder in host.search]
    folders = dict.fromkeys((*first, reader.headers, *built_in))
    # gcc's omp.h gives this attribute an argument, which clang takes only from 21 on.
    return [*(word for folder in folders for word in ("-idirafter", folder)), "-D__malloc__(...)=__malloc__"]


@cache
def _number(definition: str | None) -> int | str | None:
    found = _INTEGER.fullmatch(definition or "")
    return int(found[1], 16 if "x" in found[1].lower() else 10) if found else definition


def differing_macros(host: HostCompiler, reader: HostCompiler) -> dict[str, str | None]:
    """Returns the numeric or undefined macros on which the two differ, with the host compiler's values."""

    names = {name for name, _ in host.macros.items() ^ reader.macros.items()}
    values = {name: (_number(host.macros.get(name)), _number(reader.macros.get(name))) for name in names}
    return {
        name: host.macros.get(name)
        for name, pair in sorted(values.items())
        if pair[0] != pair[1] and not any(isinstance(value, str) for value in pair)
    }
