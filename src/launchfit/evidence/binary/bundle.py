"""Clang's offload bundle, plain or compressed: one AMD code object for each GPU."""

import re
from struct import Struct

from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.limits import ITEM_COST, Damaged
from launchfit.evidence.binary.packing import Codec, Payload
from launchfit.evidence.binary.window import Window
from launchfit.model.code import Code

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"

_COUNT = Struct("<24xQ")
_ITEM = Struct("<QQQ")
_COMPRESSED = Struct("<4xHH")
_SIZES = {1: Struct("<8xI8x"), 2: Struct("<8xII8x"), 3: Struct("<8xQQ8x")}
_CODECS: dict[int, Codec] = {0: "zlib", 1: "zstd"}
_FRAME_STARTS = {"zlib": b"\x78", "zstd": b"\x28\xb5\x2f\xfd"}
_LONGEST_INDEX = 64 << 10
_TARGET = re.compile(r"-(gfx[0-9a-f]{1,4}(?:-[0-9a-z]{1,9}){0,2}(?::[a-z]+[+-])*|amdgcnspirv)$")


def looks_real(window: Window, offset: int) -> bool:
    """Returns whether a bundle follows the magic string, which the HIP runtime also holds as a constant."""
    start = window.peek(offset, 64)
    if len(start) < 64:
        return False
    if start.startswith(MAGIC):
        return 0 < _COUNT.unpack_from(start)[0] < 1000 and start[56:].startswith((b"host", b"hip", b"openmp"))
    version, method = _COMPRESSED.unpack_from(start)
    return (
        version in _SIZES
        and method in _CODECS
        and start.startswith(_FRAME_STARTS[_CODECS[method]], _SIZES[version].size)
    )


def read(window: Window, offset: int, limit: int, module: Module, library: Library) -> int:
    """Adds the code objects of the bundle at `offset` to the module, and returns where it ends."""
    payload = Payload(window, offset, limit - offset, "stored", limit - offset)
    return offset + _read_index(payload, module, library)


def read_compressed(window: Window, offset: int, limit: int, module: Module, library: Library) -> int:
    version, method = window.unpack(_COMPRESSED, offset, "a compressed bundle's header")
    if version not in _SIZES or method not in _CODECS:
        raise Damaged(f"a compressed bundle has the unknown version {version} or method {method}", offset)
    *total, unpacked_size = window.unpack(_SIZES[version], offset, "a compressed bundle's header")
    start = offset + _SIZES[version].size
    end = offset + total[0] if total else _next_bundle(window, start, limit)
    window.require(start, end - start, "a compressed bundle")
    if end > limit:
        raise Damaged("a compressed bundle runs past the end of its section", offset)
    window.allowance.spend(unpacked_size)
    _read_index(Payload(window, start, end - start, _CODECS[method], unpacked_size), module, library)
    return end


def _next_bundle(window: Window, start: int, limit: int) -> int:
    """Returns the offset of the next bundle, or `limit`.

    Version 1 has no total size, but a section puts each bundle on a 4,096-byte boundary.
    """
    first = start - _SIZES[1].size + 4096
    return next((at for at in range(first, limit, 4096) if looks_real(window, at)), limit)


def _read_index(payload: Payload, module: Module, library: Library) -> int:
    size = min(_LONGEST_INDEX, payload.unpacked_size)
    index = bytes(next(payload.unpack([(0, size)]))[:size])
    if not index.startswith(MAGIC) or size < _COUNT.size:
        raise Damaged("a bundle's header is missing or cut short", payload.offset)
    position = end = _COUNT.size
    for _ in range(_COUNT.unpack_from(index)[0]):
        if position + _ITEM.size > size:
            raise Damaged("a bundle's index is cut short", payload.offset)
        start, length, name_length = _ITEM.unpack_from(index, position)
        position += _ITEM.size + name_length
        if position > size or (length and start + length > payload.unpacked_size):
            raise Damaged("truncated or corrupt: a code object lies outside its bundle", payload.offset)
        end = max(end, position, start + length if length else 0)
        name = index[position - name_length : position].decode(errors="replace")
        if not length or name.startswith("host"):
            continue
        payload.window.allowance.spend(ITEM_COST + (length if payload.codec == "stored" else 0))
        if target := _TARGET.search(name):
            module.images.append(Image(Code(target[1]), payload, start, length))
        else:
            library.unread["code for another kind of device"] += 1
    return end
