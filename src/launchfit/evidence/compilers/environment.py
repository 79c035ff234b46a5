"""The flags that nvcc and hipcc take from environment variables."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from launchfit.errors import LaunchfitError

VARIABLES = (
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "HCC_AMDGPU_TARGET",
)
_NVCC_WORD = re.compile(r'(?:"[^"]*"|\S)+')


def with_environment(compiler: str, flags: Sequence[str], variables: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the flags as this compiler would see them, without repeating any that are already there."""

    def missing(name: str) -> list[str]:
        text = variables.get(name, "")
        try:
            # hipcc hands its variable to a shell. nvcc splits its own, and keeps the quotes.
            words = _NVCC_WORD.findall(text) if name.startswith("NVCC") else shlex.split(text)
        except ValueError as error:
            raise LaunchfitError(f"{name} cannot be read: {error}") from error
        is_there = any(list(flags[at : at + len(words)]) == words for at in range(len(flags)))
        return [] if is_there else words

    def lacks(*options: str) -> bool:
        return not any(flag.partition("=")[0] in options for flag in flags)

    program = PurePath(compiler).name
    if "nvcc" in program:
        flags = (*missing("NVCC_PREPEND_FLAGS"), *flags, *missing("NVCC_APPEND_FLAGS"))
        if (host := variables.get("NVCC_CCBIN")) and lacks("-ccbin", "--compiler-bindir"):
            flags = (f"-ccbin={host}", *flags)
    elif "hipcc" in program:
        flags = (*flags, *missing("HIPCC_COMPILE_FLAGS_APPEND"))
        if (targets := variables.get("HCC_AMDGPU_TARGET")) and lacks("--offload-arch", "--amdgpu-target"):
            flags = (f"--offload-arch={targets}", *flags)
    return tuple(flags)
