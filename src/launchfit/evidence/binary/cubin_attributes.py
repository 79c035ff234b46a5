"""The records in a cubin's `.nv.info` and `.nv.compat` sections: u8 format, u8 id, u16 value or length."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import compress, count, repeat
from math import prod
from operator import ne
from struct import Struct
from typing import NamedTuple, cast

from launchfit.evidence.binary.limits import MAX_MODULE_ATTRIBUTES, Damaged, check_size
from launchfit.evidence.binary.packing import Buffer
from launchfit.model.kernel import Dim3

STACK, REGISTERS = 0x12, 0x2F
Found = tuple[bytes | None, ...]

_HEAD = Struct("<BBH")
_DIMENSIONS = Struct("<III")

_SIZED = 4
_MOST_LAUNCH_BYTES = 1024
_MAX_THREADS, _REQUIRED_THREADS = 0x05, 0x10
_CLUSTER, _EXPLICIT_CLUSTER, _MAX_CLUSTER, _BARRIERS = 0x3D, 0x3E, 0x3F, 0x4C
_LAUNCH_IDS = bytes([_MAX_THREADS, _REQUIRED_THREADS, _CLUSTER, _EXPLICIT_CLUSTER, _MAX_CLUSTER, _BARRIERS])


class LaunchAttributes(NamedTuple):
    barriers: int | None = None
    launch_bound: int | None = None
    required_block: Dim3 | None = None
    required_cluster: Dim3 | None = None
    max_cluster_size: int | None = None


def records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields each record's id and value."""
    position = 0
    while position < len(data):
        end = _record_end(data, position, len(data))
        yield data[position + 1], data[position + (4 if data[position] == _SIZED else 2) : end]
        position = end


def _record_end(data: Buffer, position: int, limit: int) -> int:
    end = position + _HEAD.size
    if end <= limit and data[position] == _SIZED:
        end += data[position + 2] | data[position + 3] << 8
    if end > limit:
        raise Damaged("an attribute runs past the end of its section")
    return end


def symbol_records(data: bytes) -> bytes:
    """Returns the module's records that hold a symbol and a value. Usually that is all of them."""
    check_size("a table of attributes", len(data), MAX_MODULE_ATTRIBUTES)
    rows, rest = divmod(len(data), 12)
    if not rest and data[0::12] + data[2::12] + data[3::12] == b"\4" * rows + b"\x08" * rows + bytes(rows):
        return data
    return b"".join(_HEAD.pack(_SIZED, key, 8) + value for key, value in records(data) if len(value) == 8)


def by_symbol(data: bytes, identifier: int) -> dict[int, int]:
    """Maps each symbol to its value of one attribute. `data` comes from `symbol_records`."""
    ids = data[1::12]
    first, end = max(0, ids.find(identifier)), ids.rfind(identifier) + 1
    words, chosen = (
        memoryview(data)[12 * first : 12 * end].cast("I"),
        ids[first:end].translate(_only(identifier)),
    )
    return dict(zip(compress(words[1::3], chosen), compress(words[2::3], chosen), strict=True))


@cache
def _only(wanted: int) -> bytes:
    return bytes(byte == wanted for byte in range(256))


def launch_records(data: Buffer, starts: Iterable[int], ends: Sequence[int]) -> list[Found]:
    """Returns the records that limit each kernel's launch.

    Few kernels differ in them, so they key a cache.
    """
    matches = list(map(_match_kernel, repeat(data), starts, ends))
    found = list(map(re.Match.groups, matches))
    for index in compress(count(), map(ne, map(re.Match.end, matches), ends)):
        found[index] = _finish_scan(matches[index], data, ends[index])
    return found


def _finish_scan(match: re.Match[bytes], data: Buffer, end: int) -> Found:
    """Finishes a scan that the pattern left incomplete.

    The pattern stops at a very long record, or at more launch records than it has groups for.
    """
    found = match.groups(b"")
    while (position := match.end()) < end:
        following = _record_end(data, position, end)
        match = _match_kernel(data, following, end)
        taken = data[position:following] if data[position + 1] in _LAUNCH_IDS else b""
        found = (b"".join((*found, taken, *match.groups(b""))),)
        if len(found[0]) > _MOST_LAUNCH_BYTES:
            raise Damaged("a kernel repeats its attributes")
    return found


@lru_cache(maxsize=1024)
def launch_attributes(found: Found) -> LaunchAttributes:
    values = dict(records(b"".join(filter(None, found))))
    bound = _dimensions(values.get(_MAX_THREADS))
    return LaunchAttributes(
        barriers=values[_BARRIERS][0] if values.get(_BARRIERS) else None,
        launch_bound=prod(bound) if bound else None,
        required_block=_dimensions(values.get(_REQUIRED_THREADS)),
        # __block_size__ writes a cluster of one without asking for clusters.
        required_cluster=_dimensions(values.get(_CLUSTER)) if _EXPLICIT_CLUSTER in values else None,
        max_cluster_size=int.from_bytes(values.get(_MAX_CLUSTER, b"")[:4], "little") or None,
    )


def _dimensions(value: bytes | None) -> Dim3 | None:
    if value is None:
        return None
    if len(value) != _DIMENSIONS.size or not 0 < prod(dimensions := _DIMENSIONS.unpack(value)) < 1 << 32:
        raise Damaged("a kernel's block or cluster shape is impossible")
    return dimensions


def _kernel_pattern() -> re.Pattern[bytes]:
    """Returns a pattern that captures a kernel's launch records.

    A kernel has some twenty records, and the regex engine steps over them faster than Python can.
    """
    ids = re.escape(_LAUNCH_IDS)
    lengths = b"|".join(b"\\x%02x\\x00.{%d}" % (length, length) for length in (4, 8, *range(12, 132, 4)))
    parameter = rb"\x04\x17\x0c\x00............"
    # Without the last, failing branch, Python before 3.11.5 can end a possessive run inside a record.
    others = rb"(?:%b|[^\x04][^%b]..|\x04[^%b](?:%b)|(?!))*+" % (parameter, ids, ids, lengths)
    wanted = rb"([^\x04][%b]..|\x04[%b]\x0c\x00.{12})" % (ids, ids)
    return re.compile(b"%b(?:%b%b(?:%b%b)?)?" % (others, wanted, others, wanted, others), re.DOTALL)


# Every part of the pattern is optional, so it always matches.
_match_kernel = cast(Callable[[Buffer, int, int], re.Match[bytes]], _kernel_pattern().match)
