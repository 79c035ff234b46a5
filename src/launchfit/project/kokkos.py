"""Kokkos's `nvcc_wrapper`: a script that takes a host compiler's flags, and builds C++ files as CUDA."""

import os
import re
from pathlib import PurePath

from launchfit.project.commands import Command, is_compiler

_NOT_PASSED_ON = re.compile(
    r"--(replace-pragma-ident|remove-duplicate-link-files)|-W?pedantic(-errors)?|-ansi|--?std=c\+\+98"
)
_ARCHITECTURE = re.compile(r"-arch=sm_|-gencode")


def is_wrapped(command: Command) -> bool:
    """Says whether the command runs through `nvcc_wrapper`.

    With `kokkos_launch_compiler`, the commands name the host compiler, and mark the wrapper's files.
    """
    if "nvcc_wrapper" in PurePath(command.compiler).name:
        return "--host-only" not in command.words
    has_architecture = any(map(_ARCHITECTURE.match, command.words))
    return "-DKOKKOS_DEPENDENCE" in command.words and has_architecture and "nvcc" not in command.compiler


def unwrapped(command: Command) -> Command:
    """Returns the command that the wrapper gives to nvcc."""
    words = list(command.words)
    host = os.environ.get("NVCC_WRAPPER_DEFAULT_COMPILER")
    if "nvcc_wrapper" not in PurePath(command.compiler).name:
        host = command.compiler
    # The launcher's own arguments are the wrapper, and then the host compiler twice.
    while words and is_compiler(words[0]):
        host = words.pop(0)
    if host and not any(word.startswith("-ccbin") for word in words):
        words.append(f"-ccbin={host}")
    flags = [re.sub(r"^--?std=gnu", "-std=c", word) for word in words if not _NOT_PASSED_ON.fullmatch(word)]
    root = os.environ.get("CUDA_ROOT")
    return Command(
        command.folder,
        f"{root}/bin/nvcc" if root else "nvcc",
        ("-forward-unknown-to-host-compiler", *flags, "-x", "cu"),
        command.variables,
    )
