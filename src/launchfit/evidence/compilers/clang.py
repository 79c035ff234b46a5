"""Finds clang and HIP, and turns what clang's driver would run into steps."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.toolchain import HostRecipe
from launchfit.facts.provenance import Compiler
from launchfit.jobs.process import run
from launchfit.jobs.steps import INPUT, OUTPUT, SOURCE, Step

HOW_TO_GET_CLANG = "sudo apt-get install clang-22"
PRIVATE_HIP = Path(sys.prefix, "share", "launchfit", "rocm")
HOW_TO_GET_HIP = shlex.join(["sh", str(Path(__file__).with_name("hip-headers.sh")), str(PRIVATE_HIP)])
# DWARF 5 has a checksum of the text, so an edit to a kernel's body would change the IR of host code.
HOST_IR = (
    "-O0",
    "-gdwarf-4",
    "-gline-tables-only",
    "-fno-discard-value-names",
    "-Xclang",
    "-disable-llvm-passes",
)
HOST_SIDE = ("--cuda-host-only", "-fgpu-defer-diag", *HOST_IR)

_OLDEST, _NEWEST = 17, 30  # Older IR has typed pointers.
_ACTIONS = frozenset(("-emit-obj", "-emit-llvm", "-emit-llvm-bc", "-S", "-E"))
_SEARCHING = re.compile(r"-include|-imacros|-I|-isystem|-iquote|-idirafter|-internal-(externc-)?isystem")


class Clang(NamedTuple):
    path: Path
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])


class Hip(NamedTuple):
    clang: Clang
    root: Path
    version: str


def find_clang(named: str | None = None) -> Clang:
    """Returns the clang that `named` or LAUNCHFIT_CLANG gives, or else the newest on PATH."""
    if named := named or os.environ.get("LAUNCHFIT_CLANG"):
        if not (path := shutil.which(named)) or not (clang := _describe(Path(path).absolute())):
            raise LaunchfitError(f"{named} does not exist, or is not clang {_OLDEST} or later")
        return clang
    numbered = (shutil.which(f"clang++-{major}") for major in range(_NEWEST, _OLDEST - 1, -1))
    paths = filter(None, (next(filter(None, numbered), None), shutil.which("clang++")))
    if found := [clang for path in paths if (clang := _describe(Path(path).absolute()))]:
        return max(found, key=lambda clang: clang.major)
    raise LaunchfitError(f"clang {_OLDEST} or later was not found. Install it with:\n  {HOW_TO_GET_CLANG}")


def find_hip(compiler: str | None = None) -> Hip:
    """Returns the user's ROCm with its own compiler, or else any HIP headers with the system's clang."""
    tools = filter(None, map(shutil.which, (compiler or "hipcc", "hipconfig")))
    above = [folder for tool in tools for folder in Path(tool).resolve().parents[1:4]]
    named = [Path(value) for name in ("ROCM_PATH", "HIP_PATH") if (value := os.environ.get(name))]
    for root in named or (*above, Path("/opt/rocm"), Path("/usr"), PRIVATE_HIP):
        header = root / "include/hip/hip_version.h"
        if header.is_file():
            numbers = re.findall(
                r"HIP_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", header.read_text(errors="replace")
            )
            own = (root / folder / "bin/clang++" for folder in ("llvm", "lib/llvm"))
            is_clang = compiler and "clang" in Path(compiler).name
            path = compiler if is_clang else next((str(file) for file in own if file.is_file()), None)
            return Hip(find_clang(path), root.absolute(), ".".join(numbers[:3]))
    where = f" in {named[0]}, which ROCM_PATH or HIP_PATH names" if named else ""
    raise LaunchfitError(
        f"HIP's headers were not found{where}. Install ROCm, or get just them with:\n  {HOW_TO_GET_HIP}"
    )


def _describe(path: Path) -> Clang | None:
    version = clang_version((str(path),))
    return Clang(path, version) if version else None


@cache
def clang_version(command: tuple[str, ...]) -> str | None:
    """Returns a command's clang version, or None if it is not clang or is too old."""
    found = re.search(rb"clang version ((\d+)[\d.]*)", run([*command, "--version"]).output)
    return found[1].decode() if found and int(found[2]) >= _OLDEST else None


@cache
def processors(clang: Clang, triple: str) -> frozenset[str]:
    done = run([str(clang.path), f"--target={triple}", "-nogpulib", "--print-supported-cpus"])
    return frozenset((done.output.decode(errors="replace") + done.errors).split())


@cache
def _cc1_words(clang: Clang, language: str, flags: tuple[str, ...], folder: str) -> tuple[str, ...]:
    command = [str(clang.path), "-###", "-c", *flags, "-w", "-fuse-cuid=none", "-x", language, os.devnull]
    printed = run(command, folder).errors
    line = next((line for line in printed.splitlines() if '"-cc1"' in line), None)
    if line is None or " error: " in printed:
        errors = [line for line in printed.splitlines() if "error: " in line]
        raise LaunchfitError("clang refuses the flags:\n" + "\n".join(errors or [printed]))
    words = without(shlex.split(line)[:-3], re.compile(r"-o|-main-file-name"))
    return tuple(word for word in words if word not in _ACTIONS and not word.startswith("-fcoverage-compil"))


class Frontend:
    """The one `-cc1` command that the driver would run for some flags."""

    def __init__(self, clang: Clang, language: str, flags: Sequence[str], folder: str) -> None:
        self._version, self._language = clang.version, language
        self._words = _cc1_words(clang, language, tuple(flags), folder)

    def preprocess(self, *first: str) -> Step:
        command = (*self._words[:2], *first, *self._words[2:], "-E", "-x", self._language, SOURCE)
        return Step(command, self._version)

    def gather(self) -> Step:
        """Returns a step that pastes the headers in but expands nothing, which keeps lines and macros."""
        return self.preprocess("-frewrite-includes")

    def compile(self, action: str) -> Step:
        command = (*without(self._words, _SEARCHING), action, "-x", self._language, INPUT, "-o", OUTPUT)
        return Step(command, self._version)

    def host_recipe(self) -> HostRecipe:
        reader = Compiler("clang", self._version)
        return HostRecipe(reader=reader, gather=self.gather(), emit=self.compile("-emit-llvm"))

    def backend(self) -> Step:
        """Returns a step that turns optimised IR into machine code."""
        words = without(without(self._words, _SEARCHING), re.compile(r"-mlink-builtin-bitcode|-D|-U"))
        return Step(
            (*words, "-emit-obj", "-disable-llvm-passes", "-x", "ir", INPUT, "-o", OUTPUT), self._version
        )


def without(words: Sequence[str], option: re.Pattern[str]) -> list[str]:
    """Returns the words without the matching options and the value after each."""
    kept, rest = [], iter(words)
    for word in rest:
        if option.fullmatch(word):
            next(rest, None)
        else:
            kept.append(word)
    return kept
