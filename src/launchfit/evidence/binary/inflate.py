"""Random access to a deflated zip member, with neither a temporary file nor the whole of it in memory."""

import threading
import zlib
from collections import OrderedDict
from typing import Any

from launchfit.evidence.binary.limits import MIB
from launchfit.evidence.binary.window import Window

_BLOCK = 2 * MIB
_INPUT_STEP = 64 << 10
_BLOCKS_KEPT = 48


class BlockCache:
    """The most recently used blocks, shared by all members."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[tuple[object, int], bytes] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: tuple[object, int]) -> bytes | None:
        with self._lock:
            if key in self._blocks:
                self._blocks.move_to_end(key)
            return self._blocks.get(key)

    def put(self, key: tuple[object, int], block: bytes) -> None:
        with self._lock:
            self._bytes += len(block) - len(self._blocks.get(key, b""))
            self._blocks[key] = block
            while self._bytes > _BLOCKS_KEPT * _BLOCK:
                self._bytes -= len(self._blocks.popitem(last=False)[1])


class Inflated:
    """A deflated member. It keeps the decompressor's state at each block, so any can be inflated again."""

    def __init__(self, packed: Window, size: int, cache: BlockCache) -> None:
        self._packed = packed
        self._size = size
        self._cache = cache
        self._restarts: list[tuple[Any, int]] = []
        self._lock = threading.Lock()
        self.checksum = 0
        self.good_size = 0
        """The number of bytes inflated so far."""

    def measure(self) -> None:
        """Inflates the whole member once. After damage, `good_size` bytes can still be fetched."""
        state, position = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while self.good_size < self._size:
            index = len(self._restarts)
            self._restarts.append((state.copy() if index else None, position))
            wanted = min(_BLOCK, self._size - self.good_size)
            block, position = self._inflate(state, position, wanted)
            self._cache.put((self, index), block)
            self.checksum = zlib.crc32(block, self.checksum)
            self.good_size += len(block)
            if len(block) < wanted:
                return

    def fetch(self, offset: int, size: int) -> bytes:
        indexes = range(offset // _BLOCK, (offset + size - 1) // _BLOCK + 1) if size else ()
        return b"".join(
            memoryview(self._block(index))[max(0, offset - index * _BLOCK) : offset + size - index * _BLOCK]
            for index in indexes
        )

    def _block(self, index: int) -> bytes:
        with self._lock:
            block = self._cache.get((self, index))
            if block is None:
                state, position = self._restarts[index]
                state = state.copy() if state else zlib.decompressobj(-zlib.MAX_WBITS)
                block, _ = self._inflate(state, position, min(_BLOCK, self._size - index * _BLOCK))
                self._cache.put((self, index), block)
            return block

    def _inflate(self, state: Any, position: int, wanted: int) -> tuple[bytes, int]:
        pieces = []
        while wanted and not state.eof:
            packed = self._packed.peek(position, _INPUT_STEP)
            try:
                piece = state.decompress(packed, wanted)
            except zlib.error:
                break
            if not piece and not packed:
                break
            pieces.append(piece)
            wanted -= len(piece)
            position += len(packed) - len(state.unconsumed_tail)
        return b"".join(pieces), position
