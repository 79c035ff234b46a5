"""Builds the libraries that are loaded into the user's programs on first use, and keeps them in the cache."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from launchfit.debug import logged
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.cupti import Cupti
from launchfit.folders import cache_folder
from launchfit.ownership import require_own

HOW_TO_GET_COMPILER = "apt install g++ (or its equivalent), or name one in CXX"

_SOURCES = Path(__file__).with_name("inject")
_NAME = "liblaunchfit.so"
_LINES_SHOWN = 20


def find_compiler() -> list[str]:
    """Returns the command in CXX, which may have several words, or else the first usual compiler."""
    try:
        named = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise LaunchfitError(f"CXX cannot be read: {error}") from error
    for first, *rest in [named] if named else [["g++"], ["c++"], ["clang++"]]:
        if path := shutil.which(first):
            return [os.path.abspath(path), *rest]  # noqa: PTH100
    which = f"the C++ compiler {named[0]} in CXX" if named else "a C++ compiler"
    raise LaunchfitError(f"{which} was not found: {HOW_TO_GET_COMPILER}")


def injection_library(cupti: Cupti) -> Path:
    words = [str(_SOURCES / "inject.cpp"), "-std=c++17", "-O2", "-fvisibility=hidden", "-pthread"]
    words += [f"-I{folder}" for folder in cupti.includes]
    words += [str(cupti.library), "-ldl", "-Xlinker", "-rpath", "-Xlinker", str(cupti.library.parent)]
    sources = sorted(_SOURCES.iterdir())
    return shared_library("recorder, which is C++17", find_compiler, words, sources, cupti.cuda_version)


def c_compiler(what: str) -> list[str]:
    # CC is the build's own, and may be a wrapper or build for another machine.
    names = ("cc", "gcc", "clang", os.environ.get("CC", ""))
    if found := next(filter(None, map(shutil.which, names)), None):
        return [os.path.abspath(found)]  # noqa: PTH100
    raise LaunchfitError(f"the {what} needs a C compiler: apt install gcc (or its equivalent)")


def c_library(what: str, source: Path, *flags: str) -> Path:
    return shared_library(what, lambda: c_compiler(what), [str(source), "-O1", *flags], [source])


def preloading(library: Path, scratch: Path) -> dict[str, str]:
    """Returns the variable that loads a library into a program and all its children."""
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
    generate: Callable[[], Mapping[str, str]] = dict,
) -> Path:
    """Returns a shared library from the cache, and builds it if it is not there.

    It is built again when the words, the sources or the `version` of what it links to change. `generate`
    gives further files by name, which the compiler finds in its working folder.
    """
    # A cache may be shared by machines with other processors and C libraries.
    key = hashlib.sha256(repr((words, version, platform.machine(), platform.libc_ver())).encode())
    for source in sources:
        key.update(source.read_bytes())
    library = cache_folder().absolute() / "recorder" / key.hexdigest()[:16] / _NAME
    if not library.is_file():
        _build(what, [*compiler(), *words, "-shared", "-fPIC", "-w"], library, generate())
    for path in (library, library.parent, library.parent.parent):
        require_own(path, "remove it, or set LAUNCHFIT_CACHE to a folder of your own")
    return library


def _build(what: str, command: list[str], library: Path, generated: Mapping[str, str]) -> None:
    try:
        for parent in (library.parent.parent, library.parent):
            parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, _NAME)
            for name, text in generated.items():
                Path(folder, name).write_text(text, "utf-8")
            with logged(command):
                done = subprocess.run(
                    [*command, "-o", built], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL
                )
            if done.returncode:
                output = "\n".join(done.stderr.decode(errors="replace").splitlines()[:_LINES_SHOWN])
                raise LaunchfitError(f"{command[0]} could not build the {what}:\n{output}")
            built.chmod(0o700)
            built.replace(library)
    except OSError as error:
        raise LaunchfitError(f"cannot write {library}: {error.strerror}; set LAUNCHFIT_CACHE") from error
