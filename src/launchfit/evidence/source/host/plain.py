"""Compiles a build's plain C and C++ files to IR, since they hold much of the dispatch and the checks."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers import reader
from launchfit.evidence.compilers.clang import HOST_IR
from launchfit.evidence.source.compile import diagnostics
from launchfit.evidence.source.compile.unit import Tools
from launchfit.jobs.steps import INPUT, OUTPUT, SOURCE, Step


class HostFile(NamedTuple):
    file: str
    folder: str
    """The compiler's working folder."""
    flags: tuple[str, ...] = ()
    compiler: str | None = None
    module: str = ""
    """The Python extension that the file is linked into."""


def plain_ir(source: HostFile, toolkits: Sequence[str], tools: Tools) -> str:
    """Returns the cache key of a file's IR. `toolkits` are further folders to search for runtime headers."""
    if not Path(source.file).is_file():
        raise LaunchfitError("no such file")
    language = "c" if source.file.endswith(".c") else "c++"
    is_usable = source.compiler and shutil.which(source.compiler) and "nvcc" not in Path(source.compiler).name
    preprocessor, others = reader.split_flags(source.flags)
    # Flags that were given for all files may name a standard of the other language.
    others = [flag for flag in others if "std=" not in flag or ("++" in flag) == (language == "c++")]
    first = reader.find_readers()[0]
    own = (str(source.compiler),) if is_usable else ("c++",) if shutil.which("c++") else first.command
    host = reader.describe_host((*own, "-E", "-x", language), source.folder, None)
    clang = (*first.command, *reader.language_flags(host, others), "-x", language)
    search = [
        *(("-idirafter", str(reader.C_HEADERS)) if language == "c" else ()),
        *reader.search_flags(host, first),
        *(word for folder in toolkits for word in ("-idirafter", folder)),
    ]
    gathered = tools.preprocess(
        Step((*clang, "-E", *preprocessor, *search, SOURCE), first.version), source.file, source.folder
    )
    messages = gathered.messages
    if gathered.text:
        emit = Step((*clang, *HOST_IR, "-S", "-emit-llvm", INPUT, "-o", OUTPUT), first.version)
        made = tools.runner.make(emit, gathered.text, source.folder)
        if made.output:
            return made.output
        messages = made.messages
    raise LaunchfitError(diagnostics.excerpt(messages).partition("\n")[0])
