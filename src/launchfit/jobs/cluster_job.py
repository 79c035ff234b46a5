"""The code that a Dask worker runs. It travels with each job, so it needs the standard library alone."""

import hashlib
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from launchfit.errors import LaunchfitError
from launchfit.jobs.process import Children


class Tool(NamedTuple):
    """A compiler's program, told apart by its bytes. Paths are relative to `root`, which may differ."""

    root: str
    program: str
    digests: tuple[tuple[str, str], ...]
    folders: tuple[tuple[str, str], ...]
    """Environment variables that name a folder."""


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def work(
    known: dict[object, str],
    tool_fields: tuple[str, str, tuple[tuple[str, str], ...], tuple[tuple[str, str], ...]],
    words: Sequence[str],
    packed: Mapping[str, bytes],
    start: str,
    time_limit: float,
) -> tuple[str, bytes | None, str]:
    """Runs a compile step.

    Returns `done`, `refused` or `broke`, the output, and the messages. `known` keeps this worker's digests.
    """
    tool, children = Tool(*tool_fields), Children(time_limit)
    try:
        roots = [root for root in dict.fromkeys(_roots(tool, children)) if (root / tool.program).is_file()]
        root = next((root for root in roots if _is_same(root, tool, known)), None)
        if root is None:
            return "refused", None, f"{roots[0] / tool.program} differs" if roots else "it has none"
        env = {name: str(root / folder) for name, folder in tool.folders}
        inputs = {name: zlib.decompress(data) for name, data in packed.items()}
        output, messages = children.transform([str(root / tool.program), *words], env, inputs, start)
    except (LaunchfitError, OSError) as error:
        return "broke", None, str(error)
    return "done", None if output is None else zlib.compress(output, 1), messages


def run_module(
    _: object,
    version: str,
    module: str,
    request: bytes,
    texts: Mapping[str, bytes | None],
    time_limit: float,
) -> tuple[str, object, str]:
    """Runs one of launchfit's modules, and returns an outcome as `work` does.

    The outcome may also be `lacks`, with the keys of the texts that are neither given nor in the worker's
    cache.
    """
    try:
        from launchfit.folders import cache_folder
        from launchfit.jobs.cache import Cache, own_code
    except ImportError:
        return "refused", None, "it has no launchfit"
    if own_code() != version:
        return "refused", None, "it has another launchfit"
    try:
        with (store := Cache(cache_folder())).in_use():
            for packed in filter(None, texts.values()):
                store.store(zlib.decompress(packed))
            if lacking := [key for key in texts if not store.holds(key)]:
                return "lacks", lacking, ""
            done = Children(time_limit).run_module(module, cache_folder(), request)
    # The installed launchfit's error classes are not those of this pickled copy.
    except Exception as error:
        return "broke", None, str(error)
    return "done", (done.status, done.output), done.errors


def _is_same(root: Path, tool: Tool, known: dict[object, str]) -> bool:
    for name, wanted in tool.digests:
        if not (path := root / name).is_file():
            return False
        key = path, path.stat().st_size, path.stat().st_mtime_ns
        if key not in known:
            known[key] = file_digest(path)
        if known[key] != wanted:
            return False
    return True


def _roots(tool: Tool, children: Children) -> Iterator[Path]:
    """Yields the folders where this machine may keep the toolchain.

    One that is named is the only one tried.
    """
    if Path(tool.program).name == "zig":
        yield from (Path(tool.root), *map(Path, sys.path))
        return
    is_clang = "clang" in Path(tool.program).name
    named = os.environ.get("LAUNCHFIT_CLANG" if is_clang else "LAUNCHFIT_NVCC")
    if not named:
        yield Path(tool.root)
        yield from (Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name)))
        yield from (path for folder in sys.path for path in Path(folder).glob("nvidia/cu[0-9]*"))
        yield from (Path("/usr/local/cuda"), Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm"))
        yield from Path("/usr/lib").glob("llvm-*")
    if path := shutil.which(named or ("clang++" if is_clang else "nvcc")):
        yield Path(path).resolve().parent.parent
        if not is_clang:
            # The one on PATH may only be a wrapper.
            steps = children.run([path, "-dryrun", "-E", "-x", "cu", os.devnull], None, {}, b"").errors
            yield from (Path(here).parent for here in re.findall(r"^#\$ _HERE_=(.*)", steps, re.MULTILINE))
