"""NVIDIA's fatbin: a list of cubins and PTX, each stored or compressed."""

import re
from functools import lru_cache
from struct import Struct
from typing import Any

from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.limits import ITEM_COST, MAX_METADATA, Damaged, check_size
from launchfit.evidence.binary.packing import Codec, Payload
from launchfit.evidence.binary.window import Window
from launchfit.model.code import Code, Packing

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"

_HEADER = Struct("<8xQ")
_ENTRY = Struct("<HHIQIIHHIIIQQQ")
_PAIR = Struct("<II")

_PTX, _CUBIN, _LTO_IR, _GROUP = 1, 2, 8, 0x100
_ENTRY_VERSION = 0x0101
_LZ4, _ZSTD, _OBFUSCATED = 0x2000, 0x8000, 0x10000
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_LONGEST_OPTIONS = 4096
_FIGURE_OPTIONS = re.compile(
    r"(?<!\S)(?:(?:--?maxrregcount|--opt-level)[= ][0-9]{1,3}"
    r"|-O[0-3]|--compile-only|--device-debug|-c|-g)(?!\S)"
)


def looks_real(window: Window, offset: int) -> bool:
    """Returns whether an entry follows the magic number, which the CUDA runtime also holds as a constant."""
    entry = window.peek(offset + _HEADER.size, _ENTRY.size)
    return len(entry) == _ENTRY.size and _ENTRY.unpack(entry)[1] == _ENTRY_VERSION


def read(window: Window, offset: int, limit: int, module: Module, library: Library) -> int:
    """Adds the entries of the fatbin at `offset` to the module, and returns where it ends."""
    position = offset + _HEADER.size
    end: int = position + window.unpack(_HEADER, offset, "a fatbin header")[0]
    while position < end:
        entry = window.unpack(_ENTRY, position, "a fatbin entry")
        kind, _, header_size, padded_size, packed_size, options = entry[:6]
        flags, unpacked_size = entry[11], entry[13]
        start = position + header_size
        window.require(start, padded_size, "a fatbin entry")
        if header_size < _ENTRY.size or start + padded_size > min(end, limit) or packed_size > padded_size:
            raise Damaged("a fatbin entry's sizes do not fit its fatbin", position)
        codec: Codec = "zstd" if flags & _ZSTD else "lz4" if flags & _LZ4 else "stored"
        if codec == "stored":
            packed_size = unpacked_size = padded_size
        window.allowance.spend(ITEM_COST + (unpacked_size if kind in (_PTX, _CUBIN, _GROUP) else 0))
        payload = Payload(window, start, packed_size, codec, unpacked_size)
        packing: Packing | None = "group" if kind == _GROUP else "zstd" if codec == "zstd" else None
        members = [(position, entry, 0, unpacked_size)]
        if kind == _GROUP:
            found = _group_members(window, position + options, start)
            members = [(header_at, header, header[2], header[3]) for header_at, header in found]
        for header_at, header, within, size in members:
            if code := _identify(header, packing, module, library):
                readable = not flags & _OBFUSCATED
                if not readable:
                    library.unread["obfuscated"] += 1
                recorded = _ptxas_options(window, header_at, header[5]) if code.portable and readable else ()
                module.images.append(Image(code, payload if readable else None, within, size, recorded))
        position = start + padded_size
    return end


def _identify(
    header: tuple[Any, ...], packing: Packing | None, module: Module, library: Library
) -> Code | None:
    """Returns what an entry is built for, or None if it is neither a cubin nor PTX and is only counted."""
    kind, minor, major, number, flags = header[0], header[6], header[7], header[8], header[11]
    if kind in (_PTX, _CUBIN):
        return _code(kind, number, flags, major, minor, packing)
    library.unread["LTO-IR" if kind == _LTO_IR else f"kind {kind:#x}"] += 1
    module.opaque |= kind != _LTO_IR
    return None


def _ptxas_options(window: Window, header_at: int, pair_at: int) -> tuple[str, ...]:
    """Returns an entry's recorded ptxas options.

    The file may come from anyone, so only options known to be harmless are kept.
    """
    if not pair_at:
        return ()
    offset, length = window.unpack(_PAIR, header_at + pair_at, "an entry's options")
    text = window.peek(header_at + offset, min(length, _LONGEST_OPTIONS)).decode(errors="replace")
    return tuple(word for option in _FIGURE_OPTIONS.findall(text) for word in option.split())


@lru_cache(maxsize=512)
def _code(kind: int, number: int, flags: int, major: int, minor: int, packing: Packing | None) -> Code:
    suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
    if kind == _PTX:
        return Code(f"compute_{number}{suffix}", (major, minor), packing)
    return Code(f"sm_{number}{suffix}", None, packing)


def _group_members(window: Window, offset: int, limit: int) -> list[tuple[int, tuple[Any, ...]]]:
    """Returns the offset and the fields of each member's header.

    The fields are those of an entry, except that its two sizes are replaced by a start and a size.
    """
    count, table_size = window.unpack(_PAIR, offset, "a group's table")
    check_size("a group's table", table_size, MAX_METADATA, offset)
    if offset + table_size > limit or count * _ENTRY.size > table_size:
        raise Damaged("a group's table does not fit its entry", offset)
    window.allowance.spend(count * ITEM_COST)
    members = []
    position = offset + _PAIR.size
    for _ in range(count):
        member = window.unpack(_ENTRY, position, "a group member")
        members.append((position, member))
        # A header's length is not stored: it runs to the end of its last string.
        length = max(_ENTRY.size, member[9] + member[10] + 1)
        if options := member[5]:
            length = max(length, sum(window.unpack(_PAIR, position + options, "a group member")) + 1)
        position += length + -length % 8
    if position != offset + table_size:
        raise Damaged("a group's members do not fill its table", offset)
    return members
