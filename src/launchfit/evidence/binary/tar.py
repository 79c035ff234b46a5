"""Tar files, plain or compressed. They allow no random access, so wanted members are spooled to disk."""

import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

import zstandard

from launchfit.evidence.binary.inputs import PlainFile
from launchfit.evidence.binary.library import Library
from launchfit.evidence.binary.limits import ITEM_COST, MIB, Damaged, check_size
from launchfit.evidence.binary.window import Window, WindowFile, shown

_STEP = MIB
_LARGEST_WINDOW = 256 * MIB
_BROKEN = (
    tarfile.TarError, OSError, EOFError, ValueError, IndexError, RecursionError, MemoryError,
    zlib.error, lzma.LZMAError, zstandard.ZstdError,
)  # fmt: skip
_UNPACKERS: dict[str | None, Callable[[Any], Any]] = {
    None: lambda file: file,
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: zstandard.ZstdDecompressor(max_window_size=_LARGEST_WINDOW).stream_reader(
        file, read_across_frames=True
    ),
}


class Spool:
    """An anonymous temporary file that threads share."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._end = 0
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def keep(self, path: str, size: int, chunks: Iterable[bytes], archive: Window) -> Window:
        with self._lock:
            start = position = self._end
            self._end += size
        for chunk in chunks:
            self._write(position, chunk)
            position += len(chunk)
        return Window(path, position - start, self._read, archive.allowance, start)

    def _write(self, position: int, chunk: bytes) -> None:
        with self._lock:
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="launchfit-")  # noqa: SIM115
                self._file.seek(position)
                self._file.write(chunk)
                self._file.flush()
            except OSError as error:
                raise Damaged(f"cannot be unpacked into the temporary folder: {error.strerror}") from error

    def _read(self, position: int, size: int) -> bytes:
        with self._lock:
            assert self._file
            self._file.seek(position)
            return self._file.read(size)


class _Forward(io.RawIOBase):
    """The unpacked bytes. tarfile reads a header at whatever size it declares, and may seek anywhere."""

    def __init__(self, window: Window, packing: str | None) -> None:
        self._stream = _UNPACKERS[packing](WindowFile(window))
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if offset < self._position:
            raise ValueError("a member has a negative size")
        while self._position < offset and self.read(min(_STEP, offset - self._position)):
            pass
        return self._position

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            raise ValueError("a header has a negative size")
        check_size("a tar header", size, _STEP, self._position)
        data: bytes = self._stream.read(size)
        self._position += len(data)
        return data


def is_tar(window: Window, packing: str | None) -> bool:
    try:
        return _Forward(window, packing).read(tarfile.BLOCKSIZE).startswith(b"ustar", 257)
    except _BROKEN:
        return False


def members(
    window: Window, packing: str | None, wanted: Callable[[str, bytes], bool], spool: Spool, library: Library
) -> Iterator[PlainFile]:
    """Yields the files that `wanted` accepts by name and first bytes. Damage ends the list."""
    stream = _Forward(window, packing)
    try:
        with tarfile.TarFile(fileobj=stream) as archive:
            end = 0
            while member := archive.next():
                window.allowance.spend(max(archive.offset - end, member.size, ITEM_COST))
                end = archive.offset
                if not member.isreg() or not (file := archive.extractfile(member)):
                    continue
                name, start = shown(member.name).removeprefix("./"), file.read(_STEP)
                if wanted(name, start):
                    chunks = chain([start], iter(partial(file.read, _STEP), b""))
                    yield PlainFile(spool.keep(f"{library.file}/{name}", member.size, chunks, window))
        # tarfile takes a broken header for the end, and only a stream's own end has its checksum.
        rest = stream.read(_STEP)
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("the archive does not end here")
    except Damaged as error:
        library.add_problem(window.path, error)
    except _BROKEN as error:
        reason = f"truncated or corrupt after {stream.tell():,} unpacked bytes ({error})"
        library.add_problem(window.path, Damaged(reason))
