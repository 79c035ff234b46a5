"""Wheels and other zip files, read in place."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from struct import Struct
from struct import error as StructError

import msgspec

from launchfit.evidence.binary.inflate import BlockCache, Inflated
from launchfit.evidence.binary.library import Library
from launchfit.evidence.binary.limits import (
    ITEM_COST,
    MAX_CODE_OBJECT,
    MAX_METADATA,
    MIB,
    Damaged,
    OverLimit,
    check_size,
)
from launchfit.evidence.binary.window import Window, WindowFile

_LOCAL_MAGIC = b"PK\3\4"
_LOCAL = Struct("<4s2xHH4xIIIHH")
_LZMA = Struct("<4xBI")
_ENCRYPTED, _SIZES_FOLLOW = 1, 8
_CHECKSUM_STEP = 4 * MIB


class Member(msgspec.Struct, frozen=True):
    """One file in a zip."""

    archive: Window
    name: str
    header_at: int
    method: int
    flags: int
    packed_size: int
    size: int
    checksum: int
    cache: BlockCache

    @property
    def path(self) -> str:
        return f"{self.archive.path}/{self.name}"

    def start(self, size: int) -> bytes:
        """Returns enough of the beginning to tell what kind of file it is."""
        packed = self._packed()
        if self.method == zipfile.ZIP_STORED:
            return packed.peek(0, size)
        try:
            if self.method == zipfile.ZIP_DEFLATED:
                return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed.peek(0, size), size)
        except zlib.error as error:
            raise Damaged("corrupt: its compressed data cannot be read", 0) from error
        return self._unpack_rare(packed.peek(0, MIB), size)

    def open(self, library: Library) -> Window:
        """Returns as much of the member as can be read. Damage is added to the library's problems."""
        packed = self._packed()
        if self.method == zipfile.ZIP_DEFLATED:
            inflated = Inflated(packed, self.size, self.cache)
            inflated.measure()
            window = Window(self.path, inflated.good_size, inflated.fetch, packed.allowance)
            checksum = inflated.checksum
        else:
            window = packed
            if self.method != zipfile.ZIP_STORED:
                check_size("a bzip2 or LZMA member", max(self.size, packed.size), MAX_CODE_OBJECT)
                data = self._unpack_rare(packed.peek(0, packed.size), self.size)
                window = Window(self.path, len(data), lambda at, size: data[at : at + size], packed.allowance)
            checksum = 0
            for at in range(0, window.size, _CHECKSUM_STEP):
                checksum = zlib.crc32(window.peek(at, _CHECKSUM_STEP), checksum)
        if window.size < self.size:
            reason = f"truncated or corrupt: its data stops here, short of {self.size:,} bytes"
            library.add_problem(self.path, Damaged(reason, window.size))
        elif checksum != self.checksum:
            reason = f"corrupt: the data at offset {self.header_at} of the zip does not match its checksum"
            library.add_problem(self.path, Damaged(reason))
        return window

    def _packed(self) -> Window:
        if self.flags & _ENCRYPTED:
            raise Damaged("it is encrypted")
        header = self.archive.peek(self.header_at, _LOCAL.size) if self.header_at >= 0 else b""
        if len(header) < _LOCAL.size or not header.startswith(_LOCAL_MAGIC):
            raise Damaged(f"corrupt: its header is not at offset {self.header_at} of the zip")
        start = self.header_at + _LOCAL.size + sum(_LOCAL.unpack(header)[-2:])
        return self.archive.part(self.path, start, self.packed_size)

    def _unpack_rare(self, packed: bytes, size: int) -> bytes:
        """Unpacks bzip2 or LZMA. zipfile has these too, but puts no limit on what they expand to."""
        try:
            if self.method == zipfile.ZIP_BZIP2:
                return bz2.BZ2Decompressor().decompress(packed, size)
            if self.method == zipfile.ZIP_LZMA:
                bits, dictionary = _LZMA.unpack_from(packed)
                options = {"lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45}
                filters = [{"id": lzma.FILTER_LZMA1, "dict_size": min(dictionary, size), **options}]
                return lzma.LZMADecompressor(lzma.FORMAT_RAW, None, filters).decompress(
                    packed[_LZMA.size :], size
                )
        except (OSError, lzma.LZMAError, StructError) as error:
            raise Damaged("corrupt: its compressed data cannot be read", 0) from error
        raise Damaged(f"zip compression method {self.method} is not supported; unpack the file first")


class _DirectoryFile(WindowFile):
    """A file with a limit on reads, since zipfile reads the directory at whatever size the zip declares."""

    def read(self, size: int = -1) -> bytes:
        check_size("the zip's directory", size, MAX_METADATA)
        return super().read(size)


def members(window: Window, cache: BlockCache, library: Library) -> list[Member]:
    """Returns the files in a zip. If its directory is lost, they are found by walking from the front."""
    try:
        with zipfile.ZipFile(_DirectoryFile(window)) as archive:
            found = [
                Member(
                    window, info.filename, info.header_offset, info.compress_type, info.flag_bits,
                    info.compress_size, info.file_size, info.CRC, cache,
                )
                for info in archive.infolist()
            ]  # fmt: skip
    except (zipfile.BadZipFile, ValueError, OSError, NotImplementedError, OverflowError):
        found = list(_walk(window, cache))
        reason = "truncated or corrupt: the zip's directory should end here"
        library.add_problem(window.path, Damaged(reason, window.size))
    else:
        if sum(member.packed_size for member in found) > window.size:
            raise OverLimit("refused as a decompression bomb: its members claim more bytes than the zip has")
    window.allowance.spend(sum(max(member.size, ITEM_COST) for member in found))
    return [member for member in found if member.size and not member.name.endswith("/")]


def _walk(window: Window, cache: BlockCache) -> Iterator[Member]:
    position = 0
    while len(header := window.peek(position, _LOCAL.size)) == _LOCAL.size:
        magic, flags, method, checksum, packed_size, size, name_size, extra_size = _LOCAL.unpack(header)
        if magic != _LOCAL_MAGIC or flags & _SIZES_FOLLOW:
            return
        name = window.peek(position + _LOCAL.size, name_size).decode(errors="replace")
        extra = window.peek(position + _LOCAL.size + name_size, extra_size)
        if size == 0xFFFFFFFF:
            if len(extra) < 20 or not extra.startswith(b"\1\0"):
                return
            size, packed_size = int.from_bytes(extra[4:12], "little"), int.from_bytes(extra[12:20], "little")
        window.allowance.spend(ITEM_COST // 2)
        yield Member(window, name, position, method, flags, packed_size, size, checksum, cache)
        position += _LOCAL.size + name_size + extra_size + packed_size
