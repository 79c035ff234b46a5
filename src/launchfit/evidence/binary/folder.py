"""Files and folders on disk."""

# pathlib is slow to import.
# ruff: noqa: PTH114, PTH116, PTH118

import os
import stat
from collections.abc import Iterator

from launchfit.evidence.binary.inputs import PlainFile
from launchfit.evidence.binary.library import Library
from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.window import Disk, shown

_BESIDE_A_CONDA_BASE = ("envs", "pkgs")
"""The folders of a conda base that hold other environments and downloaded packages."""
_SOURCE_SUFFIXES = (
    ".py", ".pyc", ".pyi", ".pyx", ".pxd", ".h", ".hpp", ".cuh", ".inl", ".c", ".cc", ".cpp", ".cmake",
)  # fmt: skip


def open_file(path: str, disk: Disk) -> PlainFile:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise Damaged(f"cannot be read: {getattr(error, 'strerror', error)}") from error
    if not stat.S_ISREG(status.st_mode):
        raise Damaged("not a regular file; save a pipe's contents first")
    return PlainFile(disk.window(path, status.st_size))


def files(folder: str, disk: Disk, library: Library) -> Iterator[PlainFile]:
    """Yields every file below a folder, once: `libx.so` is often a link to `libx.so.1`."""
    seen = set()
    for is_link, path in sorted((os.path.islink(path), path) for path in _paths(folder, library)):
        try:
            status = os.stat(path)
        except OSError as error:
            if not is_link:
                _unreadable(error, library)
            continue
        identity = (status.st_dev, status.st_ino or path)
        if stat.S_ISREG(status.st_mode) and not (is_link and identity in seen):
            seen.add(identity)
            yield PlainFile(disk.window(path, status.st_size))


def _paths(folder: str, library: Library) -> Iterator[str]:
    """Yields the paths below a folder, except the source files of installed packages.

    Nearly all of a package's files are source code, and opening each would take seconds.
    """
    installed: tuple[str, ...] = ()
    for parent, folders, names in os.walk(folder, onerror=lambda error: _unreadable(error, library)):
        if "conda-meta" in folders:
            for name in sorted({*folders} & {*_BESIDE_A_CONDA_BASE}):
                folders.remove(name)
                library.notices.append(f"{name}/ is no part of this conda environment, and was left out")
        prefix = os.path.join(parent, "")
        if any(name == "conda-meta" or name.endswith(".dist-info") for name in folders):
            installed += (prefix,)
        skipped = _SOURCE_SUFFIXES if prefix.startswith(installed) else ()
        yield from (prefix + name for name in names if not name.endswith(skipped))


def _unreadable(error: OSError, library: Library) -> None:
    library.add_problem(shown(error.filename), Damaged(f"cannot be read: {error.strerror}"))
