"""Random access to bytes, wherever they lie. Nothing is mapped or held whole, so memory stays flat."""

import io
import mmap
import os
import threading
from collections.abc import Callable
from struct import Struct
from typing import Any

from launchfit.evidence.binary.limits import Allowance, Damaged

Fetch = Callable[[int, int], bytes]

_MOST_OPEN_FILES = 2


class Window:
    """A run of bytes with a name: a file, a member of an archive, or a member of that."""

    __slots__ = ("_fetch", "_start", "allowance", "path", "size")

    def __init__(self, path: str, size: int, fetch: Fetch, allowance: Allowance, start: int = 0) -> None:
        self.path = path
        self.size = size
        self.allowance = allowance
        self._fetch = fetch
        self._start = start

    @classmethod
    def of_buffer(cls, data: bytes | mmap.mmap, size: int) -> "Window":
        """Returns a window on the first `size` bytes of a buffer."""
        return cls("", size, lambda at, count: data[at : at + count], Allowance(size))

    def read(self, offset: int, size: int, what: str = "the data") -> bytes:
        """Returns exactly these bytes, or raises `Damaged`."""
        self.require(offset, size, what)
        data = self._fetch(self._start + offset, size)
        if len(data) != size:
            raise Damaged(f"truncated: {what} is cut short", offset + len(data))
        return data

    def peek(self, offset: int, size: int) -> bytes:
        """Returns as many of these bytes as there are."""
        size = min(size, self.size - offset)
        return self._fetch(self._start + offset, size) if size > 0 else b""

    def unpack(self, layout: Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def require(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Damaged(
                f"truncated or corrupt: {what} needs {size:,} bytes, but the file ends at {self.size}", offset
            )

    def part(self, path: str, offset: int, size: int) -> "Window":
        """Returns a window on part of these bytes. It is shorter than `size` for a truncated member."""
        size = max(0, min(size, self.size - offset))
        return Window(path, size, self._fetch, self.allowance, self._start + offset)

    def with_null(self) -> "Window":
        """Returns these bytes, and a null after them."""

        def fetch(offset: int, size: int) -> bytes:
            data = self.peek(offset, size)
            return data + b"\0" if offset <= self.size < offset + size else data

        return Window(self.path, self.size + 1, fetch, self.allowance)


class WindowFile(io.RawIOBase):
    """A window as the file object that other libraries want."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._window.size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._window.peek(self._position, self._window.size if size < 0 else size)
        self._position += len(data)
        return data


def shown(path: str) -> str:
    """Returns a path as reports spell it: with forward slashes, and as valid Unicode."""
    return os.fsencode(path).decode(errors="backslashreplace").replace(os.sep, "/")


class Disk:
    """Reads files for any thread, keeping a few open: a folder may hold more than a process can open.

    Each thread has its own, since most reads are so short that waiting for a lock would take longer.
    """

    def __init__(self) -> None:
        self._open: dict[int, dict[str, io.FileIO]] = {}

    def window(self, path: str, size: int) -> Window:
        return Window(shown(path), size, lambda at, count: self._read(path, at, count), Allowance(size))

    def close(self) -> None:
        while self._open:
            for file in self._open.popitem()[1].values():
                file.close()

    def _read(self, path: str, offset: int, size: int) -> bytes:
        own = self._open.setdefault(threading.get_ident(), {})
        try:
            file = own.get(path)
            if file is None:
                if len(own) >= _MOST_OPEN_FILES:
                    own.pop(next(iter(own))).close()
                file = own[path] = io.FileIO(path)
            file.seek(offset)
            return file.read(size)
        except OSError as error:
            raise Damaged(f"cannot be read: {error.strerror}") from error
