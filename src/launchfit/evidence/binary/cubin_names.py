"""Reads kernel names from a cubin's string table."""

import threading
from collections.abc import Sequence
from operator import add
from sys import intern

from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.packing import Buffer


class _Latest(threading.local):
    sizes: Sequence[int] = ()
    """The length of each name, including its null."""
    text = b""
    names: Sequence[str] = ()


_latest = _Latest()


def read_names(data: Buffer, starts: Sequence[int], limit: int, most_bytes: int) -> Sequence[str]:
    """Returns the names at these offsets.

    A module's cubins mostly have the same names in the same order. Comparing them with the last cubin's is
    cheaper than reading them, and sharing the strings saves most of the memory.
    """
    if len(starts) == len(_latest.sizes):
        ends = list(map(add, starts, _latest.sizes))
        if max(ends) <= limit and b"".join(map(data.__getitem__, map(slice, starts, ends))) == _latest.text:
            return _latest.names
    found = []
    for start in starts:
        end = data.find(b"\0", start, limit) + 1
        most_bytes -= end - start
        if not end or most_bytes < 0:
            raise Damaged("a kernel's name is not in the string table")
        found.append(data[start:end])
    _latest.sizes, _latest.text = list(map(len, found)), b"".join(found)
    _latest.names = list(map(intern, _latest.text[:-1].decode("utf-8", "replace").split("\0")))
    return _latest.names
