"""Builds the libraries that are loaded into the user's programs on first use, and keeps them in the cache."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from launchfit.errors import LaunchfitError
from launchfit.evidence.run.cupti import Cupti
from launchfit.folders import cache_folder
from launchfit.ownership import require_own

HOW_TO_GET_COMPILER = "apt install g++ (or your system's like), or name one in CXX"

_SOURCES = Path(__file__).with_name("inject")
_NAME = "liblaunchfit.so"
_LINES_SHOWN = 20


def find_compiler() -> list[str]:
    """CXX, which may have several words, or else the usual names."""
    try:
        named = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise LaunchfitError(f"CXX cannot be read: {error}") from error
    for first, *rest in [named] if named else [["g++"], ["c++"], ["clang++"]]:
        if path := shutil.which(first):
            return [path, *rest]
    which = f"the C++ compiler {named[0]} in CXX" if named else "a C++ compiler"
    raise LaunchfitError(f"{which} was not found: {HOW_TO_GET_COMPILER}")


def injection_library(cupti: Cupti) -> Path:
    words = [str(_SOURCES / "inject.cpp"), "-std=c++17", "-O2", "-fvisibility=hidden", "-pthread"]
    words += [f"-I{folder}" for folder in cupti.includes]
    words += [str(cupti.library), "-ldl", "-Xlinker", "-rpath", "-Xlinker", str(cupti.library.parent)]
    sources = sorted(_SOURCES.iterdir())
    return shared_library("recorder, which is C++17", find_compiler, words, sources, cupti.cuda_version)


def c_library(what: str, source: Path, *flags: str) -> Path:
    def compiler() -> list[str]:
        # CC is the build's own, and may be a wrapper or build for another machine.
        names = ("cc", "gcc", "clang", os.environ.get("CC", ""))
        if found := next(filter(None, map(shutil.which, names)), None):
            return [found]
        raise LaunchfitError(f"the {what} needs a C compiler: apt install gcc (or your system's like)")

    return shared_library(what, compiler, [str(source), "-O1", *flags], [source])


def preloading(library: Path, scratch: Path) -> dict[str, str]:
    """The variable that loads a library into a program and all its children."""
    if {" ", ":"} & set(str(library)):
        # The loader splits LD_PRELOAD at these, and has no way to quote them.
        (link := scratch / library.name).symlink_to(library)
        library = link
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".lstrip()}


def shared_library(
    what: str,
    compiler: Callable[[], list[str]],
    words: Sequence[str],
    sources: Sequence[Path],
    version: object = None,
) -> Path:
    """It is built again when the words, the sources or the `version` of what it links to change."""
    # A cache may be shared by machines with other processors and C libraries.
    key = hashlib.sha256(repr((words, version, platform.machine(), platform.libc_ver())).encode())
    for source in sources:
        key.update(source.read_bytes())
    library = cache_folder() / "recorder" / key.hexdigest()[:16] / _NAME
    if not library.is_file():
        _build(what, [*compiler(), *words, "-shared", "-fPIC", "-w"], library)
    for path in (library, library.parent, library.parent.parent):
        require_own(path, "remove it, or set LAUNCHFIT_CACHE to a folder of your own")
    return library


def _build(what: str, command: list[str], library: Path) -> None:
    try:
        for parent in (library.parent.parent, library.parent):
            parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, _NAME)
            done = subprocess.run([*command, "-o", built], capture_output=True, stdin=subprocess.DEVNULL)
            if done.returncode:
                output = "\n".join(done.stderr.decode(errors="replace").splitlines()[:_LINES_SHOWN])
                raise LaunchfitError(f"{command[0]} could not build the {what}:\n{output}")
            built.chmod(0o700)
            built.replace(library)
    except OSError as error:
        raise LaunchfitError(f"cannot write {library}: {error.strerror}; set LAUNCHFIT_CACHE") from error
