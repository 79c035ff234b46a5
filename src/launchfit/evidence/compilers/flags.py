"""Reads the user's compiler flags, and sets apart those that choose architectures or outputs."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from launchfit.errors import LaunchfitError

_ARCHITECTURE = frozenset(
    "-gencode --generate-code -arch --gpu-architecture -code --gpu-code --offload-arch --cuda-gpu-arch "  # noqa: SIM905
    "--amdgpu-target --no-offload-arch --no-cuda-gpu-arch".split()
)
_ARCHITECTURE_NAME = re.compile(r"(?:sm|lto|compute)_\d+[af]?|gfx[\d-]+generic|gfx[\da-f]+|amdgcnspirv")
_DROPPED_WITH_VALUE = frozenset(
    "-o --output-file -x --x -MF -MT -MQ -MJ --dependency-output --dependency-target-name -t --threads -odir "  # noqa: SIM905
    "--output-directory -keep-dir --keep-dir -time --time -fdevice-time-trace --fdevice-time-trace "
    "--serialize-diagnostics -include-pch -run-args --run-args -parallel-jobs --offload-jobs".split()
)
# nvcc takes each of these with one dash or two.
_PHASE = (
    r"compile|preprocess|cuda|ptx|cubin|fatbin|optix-ir|link|dlink|device-link|lib|shared|run|dryrun"
    r"|relocatable-link|clean(-targets)?|fdevice-syntax-only|generate-(nonsystem-)?dependenc.*"
)
_DROPPED = re.compile(
    rf"--?({_PHASE}|keep|save-temps.*|objtemp|objdir-as-tempdir|verbose|jobserver)"
    # Other phases and outputs.
    r"|-(c|E|S|r|M|MM|MD|MMD|MP|M[FTQJ].+|Wp,-M.*|o[./].*|o.*\.o(bj)?|xcu|xcuda|xhip|emit-llvm|fsyntax-only)"
    r"|-(flto.*|ftime-trace.*|fsave-optimization-record.*|g?split-dwarf)"
    r"|--((cuda|offload)-\w+-only)"
    # Threads and messages.
    r"|-(t\d+|v|W(no-)?error.*|Winvalid-pch|fcolor-diagnostics|fdiagnostics-color.*)"
    # hipcc's own, which clang never sees.
    r"|--genco|--hipcc.*|-use-(static|shared)lib"
)
_FOR_THE_HOST = ("-Xcompiler", "--compiler-options")
# These would make the host's preprocessor write into the build.
_HOST_WRITES = re.compile(
    r"(?<![^, ])(-Wp,-M\w+,[^, ]+|-M[FTQ][, ]*[^, ]*|-MM?D|-MP|-?-save-temps[^, ]*)(?![^, ])"
)
_WARNING_KINDS = re.compile(
    r"(all-warnings|conversion|cross-execution-space-call|reorder|deprecated-declarations|[\w-]*default-stream[\w-]*|ext-lambda-captures-this|missing-launch-bounds|,)+"
)
_FORWARDING = re.compile(
    r"-X\w+|-mllvm|--(compiler|ptxas|linker|nvlink|archive)-options|-[DUI]|-include|-isystem"
)
_LINK_TIME = ("-dlto", "--dlink-time-opt", "-lto", "--lto", "-ltoir", "--ltoir")
_RENAMED = {"-dc": "-rdc=true", "--device-c": "-rdc=true", "-dw": "-rdc=false", "--device-w": "-rdc=false"}
_TAKES_A_FILE = re.compile(
    r"-(o|M[FTQJ]|include|imacros|[DIL]|isystem|X\w+|-output-file|-dependency-\S+|-pre-include|-run-args)"
)
_SOURCE_SUFFIXES = (".cu", ".hip", ".cpp", ".cc", ".cxx", ".c++", ".C", ".c")
_LINKER_INPUT = re.compile(r".*\.(o|obj|a|lib|so(\.\d+)*)")
_DEEPEST_FILE = 8
_LARGEST_FILE = 16 << 20


class Flags(NamedTuple):
    kept: tuple[str, ...]
    native: tuple[str, ...] = ()
    """The architectures that the flags build machine code for."""
    portable: tuple[str, ...] = ()
    """The architectures that the flags ship PTX for, spelt `sm_80`."""
    is_hip: bool = False
    link_time: bool = False
    """True if registers are assigned only when the program is linked."""
    chosen: tuple[str, ...] = ()
    """The flags that choose NVIDIA's architectures, unless they choose those of this machine's GPUs."""


def read_flags(words: Sequence[str], folder: str) -> Flags:
    kept: list[str] = []
    chosen: list[tuple[str, str]] = []
    ptx_flags: list[str] = []
    is_hip = link_time = False
    queue = list(expanded(words, folder))[::-1]
    while queue:
        word = queue.pop()
        name, has_value, value = word.partition("=")
        if name in _ARCHITECTURE or name in _DROPPED_WITH_VALUE:
            if not has_value and not queue:
                raise LaunchfitError(f"the compiler flag {word} has no value")
            value = value if has_value else queue.pop()
            if name in _ARCHITECTURE:
                chosen.append((name, value))
            is_hip |= (name, value) == ("-x", "hip") or (name in _ARCHITECTURE and "gfx" in value)
        elif name in _FOR_THE_HOST and (has_value or queue):
            value = value if has_value else queue.pop()
            if value in ("-MF", "-MT", "-MQ") and queue:
                del queue[-2 if queue[-1] in _FOR_THE_HOST else -1 :]
            elif value := _HOST_WRITES.sub("", value).strip(", "):
                kept += [name, value]
        elif word == "-Xclang" and queue[-1:] == ["-include-pch"]:
            # It was made for other architectures, and CMake names its header as well.
            del queue[-3:]
        elif _FORWARDING.fullmatch(word) and queue:
            kept += [word, queue.pop()]
        elif name in ("-Werror", "--Werror") and _WARNING_KINDS.fullmatch(value or "".join(queue[-1:])):
            # These are nvcc's, and can fail a build for one target alone.
            kept.append(f"-Werror={value or queue.pop()}")
        elif name in ("--cuda-include-ptx", "--no-cuda-include-ptx"):
            ptx_flags.append(word)
        elif name == "--amdhsa-code-object-version":
            kept.append(f"-mcode-object-version={value}")
        elif word in _LINK_TIME:
            link_time = True
        elif not _DROPPED.fullmatch(word) and name != "--Werror":
            kept.append(_RENAMED.get(word, word))
        is_hip |= word == "-xhip"
    link_time |= any("lto_" in value for _, value in chosen)
    is_native = any(value == "native" for _, value in chosen)
    for_cuda = [f"{name}={value}" for name, value in chosen if not re.search("gfx|amdgcn", value)]
    words = (*for_cuda, *ptx_flags) if for_cuda and not is_native else ()
    return Flags(tuple(kept), *_architectures(chosen), is_hip, link_time, words)


def options_files(words: Sequence[str], folder: str) -> set[str]:
    """Returns every options file that the words name, including nested ones and those passed to a tool."""
    read: set[str] = set()
    for part in (words, [piece for word in words for piece in re.split(r"[, ]|=(?=[@-])", word)]):
        with suppress(LaunchfitError):
            list(expanded(list(part), folder, read))
    return read


def source_positions(words: Sequence[str]) -> list[int]:
    """Returns the positions of the source files among a compiler's arguments.

    With `-x`, a header may be one.
    """
    suffixes: tuple[str, ...] = _SOURCE_SUFFIXES
    if language_option(words) in ("cu", "cuda", "hip"):
        suffixes += (".cuh", ".h", ".hpp", ".inl", ".inc")
    return [at for at, word in _operands(words) if word.endswith(suffixes)]


def without_inputs(words: Sequence[str], is_source: Callable[[str], bool]) -> tuple[str, ...]:
    """Returns a command's flags without its source files and linker inputs."""
    inputs = source_positions(words)
    inputs += [at for at, word in _operands(words) if is_source(word) or _LINKER_INPUT.fullmatch(word)]
    return tuple(word for at, word in enumerate(words) if at not in inputs and word != "--")


def _operands(words: Sequence[str]) -> Iterator[tuple[int, str]]:
    for at, (before, word) in enumerate(pairwise(("", *words))):
        if not word.startswith(("-", "@")) and not _TAKES_A_FILE.fullmatch(before):
            yield at, word


def language_option(words: Sequence[str]) -> str | None:
    """Returns the value of the last `-x`."""
    language = None
    for word, following in pairwise((*words, "")):
        if option := re.fullmatch(r"-x=?(.*)|--x(?:=(.*))?", word):
            language = option[1] or option[2] or following
    return language


def expanded(
    words: Sequence[str], folder: str, read: set[str] | None = None, depth: int = 0
) -> Iterator[str]:
    """Yields the words with each `@file` and `--options-file` expanded, and adds those files to `read`."""
    rest = iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if name in ("--options-file", "-optf"):
            files = (value if has_value else next(rest, "")).split(",")
        elif word.startswith("@"):
            files = [word[1:]]
        else:
            yield word
            continue
        for file in files:
            if read is not None:
                read.add(str(Path(folder, file)))
            yield from expanded(_words_in(Path(folder, file), depth), folder, read, depth + 1)


def _words_in(path: Path, depth: int) -> list[str]:
    if depth == _DEEPEST_FILE:
        raise LaunchfitError(f"options files nest more than {_DEEPEST_FILE} deep at {path}")
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is over {_LARGEST_FILE >> 20} MiB")
        return shlex.split(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise LaunchfitError(
            f"cannot read the options file {path}: {getattr(error, 'strerror', error)}"
        ) from error


def _architectures(chosen: list[tuple[str, str]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names: list[str] = []
    # nvcc keeps the last `-arch` alone.
    last_arch = next((pair for pair in reversed(chosen) if pair[0] in ("-arch", "--gpu-architecture")), None)
    has_code = any(option in ("-code", "--gpu-code") for option, _ in chosen)
    for option, value in chosen:
        if option in ("-gencode", "--generate-code"):
            names += _ARCHITECTURE_NAME.findall(value.partition("code=")[2])
        elif option.startswith("--no-"):
            removed = _ARCHITECTURE_NAME.findall(value)
            names = [name for name in names if name not in removed and value != "all"]
        elif option not in ("-arch", "--gpu-architecture"):
            names += _ARCHITECTURE_NAME.findall(value)
        elif (option, value) == last_arch and not has_code:
            # `-arch=sm_80` alone is short for machine code and PTX.
            names += _ARCHITECTURE_NAME.findall(f"{value} {value.replace('sm_', 'compute_')}")
    native = [name.replace("lto_", "sm_") for name in names if not name.startswith("compute_")]
    portable = [name.replace("compute_", "sm_") for name in names if name.startswith("compute_")]
    return tuple(dict.fromkeys(native)), tuple(dict.fromkeys(portable))
