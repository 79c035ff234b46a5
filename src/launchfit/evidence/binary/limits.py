"""The readers' limits, and their errors for a damaged file. docs/inspect.md lists the limits."""

import threading

MIB = 1 << 20

MAX_CODE_OBJECT = 512 * MIB
MAX_SECTIONS = 1 << 20
MAX_METADATA = 64 * MIB
"""The limit on one table of names, symbols or attributes."""
MAX_MODULE_ATTRIBUTES = 8 * MIB
"""The limit on a module's attributes, which leaves room for 200,000 functions in one cubin."""
MAX_NESTING = 4
MAX_EXPANSION = 200
FREE_EXPANSION = 128 * MIB
ITEM_COST = 16 << 10
"""The bytes charged for each member or entry, since handling one takes as long as unpacking this much."""


class Damaged(Exception):
    """A part of a file cannot be read. The rest may still be good."""

    def __init__(self, reason: str, offset: int | None = None) -> None:
        super().__init__(reason if offset is None else f"at offset {offset} ({offset:#x}): {reason}")


class OverLimit(Exception):
    """An input is past a limit that real files stay far below, so nothing more of it is read."""


class Allowance:
    """The number of bytes that one file on disk may expand to.

    Sizes are charged as declared, before any work.
    """

    def __init__(self, file_size: int) -> None:
        self._limit = FREE_EXPANSION + MAX_EXPANSION * file_size
        self._spent = 0
        self._lock = threading.Lock()

    def spend(self, size: int) -> None:
        with self._lock:
            self._spent += size
        if self._spent > self._limit:
            raise OverLimit(
                f"refused as a decompression bomb: it expands to more than {self._limit // MIB:,} MiB "
                f"(the limit is {FREE_EXPANSION // MIB} MiB plus {MAX_EXPANSION} times the file's size)"
            )


def check_size(what: str, size: int, limit: int, offset: int | None = None) -> None:
    if size > limit:
        raise Damaged(f"{what} of {size:,} bytes is over the limit of {limit // MIB} MiB", offset)
