"""Finds the libraries at a path by their content. Only headers are read; `load` reads the code."""

# pathlib is slow to import.
# ruff: noqa: PTH112, PTH113

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from launchfit.evidence.binary import ar, bundle, fatbin, folder, host, ptx
from launchfit.evidence.binary.inflate import BlockCache
from launchfit.evidence.binary.inputs import InputFile
from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.limits import MAX_NESTING, Damaged, OverLimit
from launchfit.evidence.binary.packing import Payload
from launchfit.evidence.binary.window import Disk, Window, shown

if TYPE_CHECKING:
    from launchfit.evidence.binary.tar import Spool

_SNIFF = 4096
_ZIP_MAGIC = b"PK\3\4"
_DEVICE_MAGICS = (fatbin.MAGIC[:4], bundle.MAGIC, bundle.COMPRESSED_MAGIC)
_PACKINGS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": "xz", b"BZh": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}
_UNREAD_ARCHIVES = {ar.THIN_MAGIC: "a thin archive", b"7z\xbc": "a file packed with 7z"}
_CONDA_PART = re.compile(r"(?:pkg|info)-[^/]*\.tar\.zst")
# SHA-1, or in early versions MD5.
_CUPY_HASH = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{32}")

MapFunction = Callable[[Callable[[InputFile], list[Library]], Sequence[InputFile]], Iterable[list[Library]]]
"""A function like `map`, which may use several threads."""


class Scanner:
    """Finds libraries. What it returns can be loaded until it is closed."""

    def __init__(self, spread: MapFunction = map) -> None:
        self._spread = spread
        self._disk = Disk()
        self._cache = BlockCache()
        self._cleanup = ExitStack()
        self._cleanup.callback(self._disk.close)

    def close(self) -> None:
        self._cleanup.close()

    def scan(self, path: str) -> list[Library]:
        """Returns the libraries at a path that have device code, a problem or a notice."""
        outer = Library(shown(path))
        try:
            if os.path.isdir(path):
                found = self._scan_all(list(folder.files(path, self._disk, outer)), outer, 0)
            else:
                found = self.scan_entry(folder.open_file(path, self._disk))
                if any(library.loose for library in found):
                    found = self._with_files_beside(path, found)
        except Damaged as error:
            found = []
            outer.add_problem(outer.file, error)
        return [
            library
            for library in (outer, *found)
            if library.modules or library.unread or library.problems or library.notices
        ]

    def scan_entry(self, entry: InputFile, depth: int = 0, *, named: bool = True) -> list[Library]:
        """Returns the libraries in one file. A file that the user named is searched whatever its kind."""
        library = Library(entry.path)
        try:
            start = entry.start(_SNIFF)
            if not _may_be_archive(start):
                if named and (kind := _kind(start, _UNREAD_ARCHIVES)):
                    raise Damaged(f"this is {kind}, which is not read; unpack it and name what it holds")
                _read(entry.open(library), library, depth)
                return [library]
            if depth >= MAX_NESTING:
                raise OverLimit(f"refused: archives are nested more than {MAX_NESTING} deep")
            window = entry.open(library)
            if start.startswith(_ZIP_MAGIC):
                members = self._zip_members(window, library)
            else:
                members = self._tar_members(window, library, named=named)
            return [library, *self._scan_all(members, library, depth + 1, together=named)]
        except Damaged as error:
            library.add_problem(entry.path, error)
        except OverLimit as error:
            if depth:
                raise
            library = Library(entry.path)
            library.add_problem(entry.path, error)
        return [library]

    def _zip_members(self, window: Window, library: Library) -> Sequence[InputFile]:
        """Returns a zip's files. The two tar files in a `.conda` zip are opened too, as one package."""
        from launchfit.evidence.binary import zip

        members = zip.members(window, self._cache, library)
        parts = [member for member in members if _CONDA_PART.fullmatch(member.name)]
        found: list[InputFile] = [member for member in members if not _CONDA_PART.fullmatch(member.name)]
        for part in parts:
            found += self._tar_members(part.open(library), library, named=True)
        return found

    def _tar_members(self, window: Window, library: Library, *, named: bool) -> Sequence[InputFile]:
        from launchfit.evidence.binary import caches, packages, tar

        packing = _kind(window.peek(0, _SNIFF), _PACKINGS)
        if not tar.is_tar(window, packing):
            if named or window.path.endswith((".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")):
                raise Damaged(
                    f"this is packed with {packing or 'no known method'}, but is not a whole tar file; "
                    "unpack it and name what it holds"
                )
            return []

        def wanted(name: str, start: bytes) -> bool:
            return (
                _may_hold_code(start[:_SNIFF]) or packages.is_metadata(name) or name.endswith(caches.SUFFIXES)
            )

        return list(tar.members(window, packing, wanted, self._spool, library))

    @cached_property
    def _spool(self) -> "Spool":
        from launchfit.evidence.binary.tar import Spool

        spool = Spool()
        self._cleanup.callback(spool.close)
        return spool

    def _scan_all(
        self, entries: Sequence[InputFile], container: Library, depth: int, *, together: bool = True
    ) -> list[Library]:
        """Returns the libraries in a folder's or an archive's files.

        Only the outermost call uses threads (`together`), since nested ones would wait for each other.
        """
        from launchfit.evidence.binary.packages import assign_packages

        wanted = sorted(filter(_is_worth_opening, entries), key=lambda entry: -entry.size)
        spread = self._spread if together else map
        batches = spread(lambda entry: self.scan_entry(entry, depth, named=False), wanted)
        libraries = sorted(
            (library for batch in batches for library in batch), key=lambda library: library.file
        )
        if any(library.loose for library in libraries):
            from launchfit.evidence.binary.caches import add_launches

            libraries = add_launches(libraries, entries)
        if not depth or any(library.modules for library in libraries):
            assign_packages(libraries, entries, container, packed=depth > 0)
        return libraries

    def _with_files_beside(self, path: str, found: list[Library]) -> list[Library]:
        from launchfit.evidence.binary import caches

        beside = (caches.stem(path) + suffix for suffix in caches.SUFFIXES)
        return caches.add_launches(
            found, [folder.open_file(file, self._disk) for file in beside if os.path.isfile(file)]
        )


def _is_worth_opening(entry: InputFile) -> bool:
    try:
        return _may_hold_code(entry.start(_SNIFF))
    except Damaged:
        return True  # so that the scan reports it


def _may_hold_code(start: bytes) -> bool:
    return (
        _may_be_archive(start)
        or start.startswith((ar.MAGIC, *_DEVICE_MAGICS))
        or host.is_host_file(start)
        or ptx.identify(start) is not None
        or _cupy_hash_size(start) > 0
    )


def _may_be_archive(start: bytes) -> bool:
    return start.startswith((_ZIP_MAGIC, *_PACKINGS)) or start.startswith(b"ustar", 257)


def _kind(start: bytes, by_magic: dict[bytes, str]) -> str | None:
    return next((name for magic, name in by_magic.items() if start.startswith(magic)), None)


def _cupy_hash_size(start: bytes) -> int:
    """Returns the length of the checksum that CuPy's cache puts before a code object, or 0."""
    if not (checksum := _CUPY_HASH.match(start)):
        return 0
    code = start[checksum.end() :]
    return checksum.end() if code.startswith((b"\x7fELF", *_DEVICE_MAGICS)) or ptx.identify(code) else 0


def read_code(name: str, data: bytes) -> Library:
    """Reads device code as a program hands it to the driver."""
    library = Library(name)
    try:
        _read(Window.of_buffer(data, len(data)), library, 0)
    except (Damaged, OverLimit) as error:
        library.add_problem(name, error)
    return library


def _read(window: Window, library: Library, depth: int) -> None:
    start = window.peek(0, _SNIFF)
    if start.startswith(ar.MAGIC):
        if depth >= MAX_NESTING:
            raise OverLimit(f"refused: archives are nested more than {MAX_NESTING} deep")
        for member in ar.members(window):
            try:
                _read(member, library, depth + 1)
            except Damaged as error:
                library.add_problem(member.path, error)
        library.loose = False
    elif start.startswith(_DEVICE_MAGICS):
        host.read_run(window, 0, window.size, library)
    elif host.is_code_object(window, 0):
        module = Module(window.path, 0)
        host.read_code_object(window, 0, window.size, module, library)
        library.modules.append(module)
        library.loose = True
    elif code := ptx.identify(start):
        image = Image(code, Payload(window, 0, window.size, "stored", window.size), 0, window.size)
        library.modules.append(Module(window.path, 0, [image]))
        library.loose = True
    elif skipped := _cupy_hash_size(start):
        library.cache = "CuPy"
        # CuPy takes NVRTC's output for a string, and so cuts its last null.
        _read(window.part(window.path, skipped, window.size).with_null(), library, depth)
    else:
        host.read(window, library)
