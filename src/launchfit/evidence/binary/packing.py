"""Stored and compressed payloads, unpacked one code object at a time."""

import mmap
import threading
import zlib
from collections.abc import Iterator, Sequence
from typing import Literal

import zstandard
from msgspec import Struct

from launchfit.evidence.binary.limits import MAX_CODE_OBJECT, MIB, Damaged, check_size
from launchfit.evidence.binary.window import Window, WindowFile

Codec = Literal["stored", "lz4", "zstd", "zlib"]
Buffer = bytes | mmap.mmap
Part = tuple[int, int]
"""A start and a size within the unpacked payload."""

_LARGEST_ZSTD_WINDOW = 256 * MIB
_FIRST_BUFFER = 48 * MIB
"""The initial size of a thread's buffer. Only the pages that are used take memory."""
_per_thread = threading.local()


class Payload(Struct, frozen=True, eq=False, gc=False):
    """Bytes that unpack as one stream. A group or a compressed bundle holds several code objects."""

    window: Window
    offset: int
    size: int
    codec: Codec
    unpacked_size: int

    def unpack(self, spans: Sequence[Part]) -> Iterator[Buffer]:
        """Yields a buffer that starts with each span's bytes.

        It may be longer, and the next overwrites it.
        """
        for start, size in spans:
            check_size("a code object", size, MAX_CODE_OBJECT, self.offset)
            if start + size > self.unpacked_size:
                raise Damaged("a code object lies outside its payload", self.offset)
        if self.codec == "stored":
            return (self.window.read(self.offset + start, size, "a code object") for start, size in spans)
        return self._zstd(spans) if self.codec == "zstd" else self._whole(spans)

    def _zstd(self, spans: Sequence[Part]) -> Iterator[Buffer]:
        if not hasattr(_per_thread, "zstd"):
            _per_thread.zstd = zstandard.ZstdDecompressor(max_window_size=_LARGEST_ZSTD_WINDOW)
            _per_thread.buffer = b""
        stream = None
        for start, size in spans:
            # Fresh memory for each code object would cost a quarter as much again as decompressing it.
            if len(_per_thread.buffer) < size:
                _per_thread.buffer = b""
                _per_thread.buffer = mmap.mmap(-1, max(size, _FIRST_BUFFER))
            try:
                if stream is None or stream.tell() > start:
                    stream = _per_thread.zstd.stream_reader(self._packed(whole=size == self.unpacked_size))
                stream.seek(start)
                got = stream.readinto(memoryview(_per_thread.buffer)[:size]) if size else 0
            except zstandard.ZstdError as error:
                raise Damaged(f"corrupt zstd data ({error})", self.offset) from error
            if got != size:
                raise Damaged("the zstd data ends before its declared size", self.offset)
            yield _per_thread.buffer

    def _packed(self, *, whole: bool) -> bytes | WindowFile:
        """Returns zstd's input.

        zstd is fastest when it has all of its input, but a bundle's index needs only the start.
        """
        if whole:
            check_size("compressed code", self.size, MAX_CODE_OBJECT, self.offset)
            return self.window.read(self.offset, self.size, "compressed code")
        return WindowFile(self.window.part(self.window.path, self.offset, self.size))

    def _whole(self, spans: Sequence[Part]) -> Iterator[Buffer]:
        import lz4.block

        check_size("a payload", max(self.size, self.unpacked_size), MAX_CODE_OBJECT, self.offset)
        packed = self.window.read(self.offset, self.size, "compressed code")
        try:
            if self.codec == "lz4":
                data = lz4.block.decompress(packed, uncompressed_size=self.unpacked_size)
            else:
                data = zlib.decompressobj().decompress(packed, self.unpacked_size + 1)
        except (lz4.block.LZ4BlockError, zlib.error) as error:
            raise Damaged(f"corrupt {self.codec} data", self.offset) from error
        if len(data) != self.unpacked_size:
            raise Damaged(f"the {self.codec} data does not have its declared size", self.offset)
        return (data[start : start + size] for start, size in spans)
