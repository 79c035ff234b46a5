"""A content-addressed cache. Each entry is one file, written whole or not at all."""

import hashlib
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from stat import S_ISDIR
from tempfile import NamedTemporaryFile
from threading import Lock
from typing import TypeVar

import msgspec
import zstandard

from launchfit.errors import LaunchfitError

T = TypeVar("T")

_FORMAT = "v1"
_SHOWS_RESULTS = ("cli", "commands", "project", "remedy", "report", "results", "rules")
"""The packages whose code affects no cached result, except for whole reports."""
_SKIPPABLE_FRAME = bytes.fromhex("502a4d18 04000000")
_SEAL_BYTES = len(_SKIPPABLE_FRAME) + 4
_DEFAULT_SIZE = "4G"
_IN_USE_SECONDS = 24 * 3600
"""The age below which trimming spares an entry while another run goes on, since that run may yet read it."""
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,9})?) *(?:([KMGT])(I?))?B?")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


def key_of(*parts: object) -> str:
    return digest(msgspec.msgpack.encode(parts, enc_hook=str, order="deterministic"))


@cache
def own_code(*, everything: bool = False) -> str:
    """Returns a digest of launchfit's own code.

    It is part of the key of whatever launchfit itself worked out, so that an upgrade does that again.
    """
    from importlib import metadata

    package = Path(__file__).parent.parent
    parts = (entry for entry in package.iterdir() if everything or entry.name not in _SHOWS_RESULTS)
    files = sorted(path for part in parts for path in (part, *part.rglob("*.*")) if path.suffix != ".pyc")
    code = [digest(path.read_bytes()) for path in files if path.is_file()]
    return key_of(code, metadata.version("z3-solver"))


def size_in_bytes(text: str) -> int:
    if not (found := _SIZE.fullmatch(text.strip().upper())):
        raise LaunchfitError(f"expected a size such as 500M or 2G, not {text!r}")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " "))


def size_cap() -> int:
    return size_in_bytes(os.environ.get("LAUNCHFIT_CACHE_SIZE") or _DEFAULT_SIZE)


def _seal(key: str, packed: bytes) -> bytes:
    """Returns a checksum as a skippable zstd frame.

    It shows a damaged or misplaced entry without unpacking.
    """
    return _SKIPPABLE_FRAME + zlib.crc32(packed, zlib.crc32(key.encode())).to_bytes(4, "little")


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / _FORMAT
        self.grew = False
        self._locks: dict[str, Lock] = {}
        self._verified: set[str] = set()
        """The entries that this run has written, or has found whole."""

    def lock_for(self, key: str) -> Lock:
        """Returns the lock to hold while an entry is looked up and made, so that other threads wait."""
        return self._locks.setdefault(key, Lock())

    def get(self, key: str, kind: type[T]) -> T | None:
        """Returns an entry's value, or None if it is missing or damaged."""
        with suppress(OSError, ValueError, msgspec.DecodeError, zstandard.ZstdError):
            if packed := self._read(key):
                return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind)
        return None

    def put(self, key: str, value: object) -> None:
        packed = zstandard.ZstdCompressor(level=1).compress(msgspec.msgpack.encode(value))
        self._write(self._path(key), packed + _seal(key, packed))
        self._verified.add(key)

    def remember(self, key: str, kind: type[T], compute: Callable[[], T]) -> T:
        with self.lock_for(key):
            if (value := self.get(key, kind)) is None:
                self.put(key, value := compute())
        return value

    def holds(self, key: str) -> bool:
        """Says whether an entry is there and whole, without unpacking it."""
        return self._path(key).is_file() if key in self._verified else self._read(key) is not None

    def store(self, data: bytes) -> str:
        if not self.holds(key := digest(data)):
            self.put(key, data)
        return key

    def load(self, key: str) -> bytes:
        if (data := self.get(key, bytes)) is None:
            self._verified.discard(key)
            raise LaunchfitError(f"an entry in {self.folder} was damaged or removed; run again to rebuild it")
        return data

    def files(self, contents: Mapping[str, bytes]) -> Path:
        """Returns a folder that holds these files, for a compiler to read."""
        folder = self.folder / "files" / key_of(contents)
        for name, data in contents.items():
            path = folder / name
            if not path.is_file() or path.read_bytes() != data:
                self._write(path, data)
            with suppress(OSError):
                os.utime(path)
        return folder

    def entries(self) -> Iterator[tuple[float, int, Path]]:
        """Yields the time of last use, the size and the path of each entry."""
        for path in (*self.folder.glob("??/*"), *self.folder.glob("files/*/**/*")):
            with suppress(FileNotFoundError):
                status = path.stat()
                if not S_ISDIR(status.st_mode):
                    yield status.st_mtime, status.st_size, path

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps other processes from trimming what this run needs, and then keeps the cache to its size."""
        cap = size_cap()
        with self._locked(alone=False):
            yield
        if self.grew:
            self.trim(cap)

    def trim(self, most_bytes: int) -> bool:
        """Removes the entries that have gone unused longest, and returns whether the rest fit."""
        with self._locked(alone=True) as alone:
            entries = sorted(self.entries())
            total = sum(size for _, size, _ in entries)
            for used, size, path in entries:
                if total <= most_bytes or (not alone and used > time.time() - _IN_USE_SECONDS):
                    break
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    raise LaunchfitError(f"cannot remove {path}: {error.strerror}") from error
                total -= size
        return total <= most_bytes

    @contextmanager
    def _locked(self, *, alone: bool) -> Iterator[bool]:
        """Holds the cache's lock, and yields False if another run stands in the way.

        A folder that takes no locks is used without.
        """
        with ExitStack() as held:
            granted = True
            if sys.platform != "win32":
                import fcntl

                try:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    lock = held.enter_context((self.folder / "lock").open("a+b"))
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
                except OSError as error:
                    granted = not isinstance(error, BlockingIOError)
            yield granted

    def _read(self, key: str) -> bytes | None:
        """Returns an entry's packed bytes and marks it as used, or None if it is missing or damaged."""
        try:
            data = self._path(key).read_bytes()
        except OSError:
            return None
        packed = data[:-_SEAL_BYTES]
        if data[-_SEAL_BYTES:] != _seal(key, packed):
            return None
        self._verified.add(key)
        with suppress(OSError):
            os.utime(self._path(key))
        return packed

    def _path(self, key: str) -> Path:
        return self.folder / f"{key[:2]}/{key[2:]}"

    def _write(self, path: Path, data: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as file:
                file.write(data)
            Path(file.name).replace(path)
        except OSError as error:
            raise LaunchfitError(
                f"cannot write the cache in {self.folder.parent}: {error.strerror}; "
                "set LAUNCHFIT_CACHE to move it"
            ) from error
        self.grew = True
