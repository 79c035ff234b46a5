"""Static libraries: GNU, BSD and Windows `ar` archives."""

from collections.abc import Iterator

from launchfit.evidence.binary.limits import ITEM_COST, MAX_METADATA, Damaged, check_size
from launchfit.evidence.binary.window import Window

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"

_HEADER_SIZE = 60
_LONGEST_NAME = 1024
_INDEXES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/")


def members(window: Window) -> Iterator[Window]:
    """Yields each member, named `archive(member)` as linkers name it.

    A truncated one comes before its error.
    """
    long_names = b""
    position = len(MAGIC)
    while position < window.size:
        header = window.read(position, _HEADER_SIZE, "an archive member's header")
        name, digits = header[:16].rstrip(), header[48:58].strip()
        if not header.endswith(b"`\n") or not digits.isdigit():
            raise Damaged("corrupt: an archive member should start here", position)
        window.allowance.spend(ITEM_COST // 2)
        start, size = position + _HEADER_SIZE, int(digits)
        position = start + size + size % 2
        if name == b"//":
            check_size("the table of names", size, MAX_METADATA, start)
            long_names = window.read(start, size, "the table of names")
            continue
        if name in _INDEXES:
            continue
        if name.startswith(b"#1/") and name[3:].isdigit():
            length = min(int(name[3:]), size)
            name, start, size = window.peek(start, min(length, _LONGEST_NAME)), start + length, size - length
        elif name.startswith(b"/") and name[1:].isdigit():
            name = long_names[int(name[1:]) : int(name[1:]) + _LONGEST_NAME].partition(b"\n")[0]
        text = name.partition(b"\0")[0].removesuffix(b"/").decode(errors="replace")
        yield window.part(f"{window.path}({text})", start, size)
        window.require(start, size, f"the member {text}")
