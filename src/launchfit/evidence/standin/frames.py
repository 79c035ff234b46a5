"""Maps a compiled program's return addresses to the lines of its own source."""

import os
import re
import shutil
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from launchfit.cpp.names import demangle
from launchfit.errors import LaunchfitError
from launchfit.evidence.python.guest.protocol import Line
from launchfit.jobs.process import run

_MOST_CALLS = 4
_FIXED_ADDRESS = 2
_NOT_THE_USERS_BINARY = re.compile(r"/(liblaunchfit|libc[.-]|libstdc\+\+|libpthread|libgomp|ld-linux)[^/]*$")
_NOT_THE_USERS_SOURCE = re.compile(
    r"^/usr/(include|lib)|/include/(\w+/)?(cub|thrust|cuda|crt|hip|rocprim|c\+\+)/|/cuda_runtime\.h$|\.stub\.c$|^\?\?"
)
_LINE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")


class Frame(NamedTuple):
    file: str
    address: int
    """The address of the call, as the file's debug information has it."""


class AddressSpace:
    """The files that a running process has mapped."""

    def __init__(self, pid: int) -> None:
        self._pid, self._starts = pid, list[int]()
        self._mappings: list[tuple[int, str, int]] = []

    def frames(self, addresses: Sequence[int]) -> tuple[Frame, ...]:
        if None in map(self._frame, addresses):
            self._read()
        found = filter(None, map(self._frame, addresses))
        return tuple(frame for frame in found if not _NOT_THE_USERS_BINARY.search(frame.file))

    def _frame(self, address: int) -> Frame | None:
        if not (after := bisect_right(self._starts, address)):
            return None
        end, file, base = self._mappings[after - 1]
        return Frame(file, address - base - 1) if address < end else None

    def _read(self) -> None:
        self._starts, self._mappings, bases = [], [], dict[str, int]()
        with suppress(OSError):
            for row in os.fsdecode(Path(f"/proc/{self._pid}/maps").read_bytes()).splitlines():
                span, rights, _, _, _, *name = row.split(maxsplit=5)
                start, end = (int(bound, 16) for bound in span.split("-"))
                if name and name[0].startswith("/"):
                    bases.setdefault(name[0], start)
                    if "x" in rights:
                        self._starts.append(start)
                        self._mappings.append((end, name[0], 0 if _is_fixed(name[0]) else bases[name[0]]))


def _is_fixed(file: str) -> bool:
    with suppress(OSError, struct.error), Path(file).open("rb") as binary:
        return bool(struct.unpack("<16xH", binary.read(18))[0] == _FIXED_ADDRESS)
    return False


class SourceLines:
    """The source lines of frames, all looked up at once because addr2line is slow to read a large program."""

    def __init__(self, stacks: Iterable[Sequence[Frame]]) -> None:
        addresses: dict[str, set[int]] = defaultdict(set)
        for stack in stacks:
            for frame in stack:
                addresses[frame.file].add(frame.address)
        self._known: dict[Frame, list[tuple[str, Line | None]]] = defaultdict(list)
        for file, wanted in addresses.items():
            for address, function, line in _look_up(file, sorted(wanted)):
                self._known[Frame(file, address)].append((function, line))

    def calls(self, stack: Sequence[Frame], kernel: str = "") -> tuple[tuple[Line, ...], Line | None]:
        """Returns the user's lines, innermost first, and the kernel's definition.

        The compiler makes a host function for each kernel, and gives it the kernel's name and line.
        """
        lines, definition = [], None
        for function, line in (location for frame in stack for location in self._known[frame]):
            if line and kernel and (function == kernel or "__device_stub__" in function):
                definition = line
            elif line:
                lines.append(line)
        # With no debug information, the program's own file is all that can be named.
        lines = lines or [Line(frame.file, 0) for frame in stack[:1]]
        return tuple(dict.fromkeys(lines))[:_MOST_CALLS], definition


@cache
def _addr2line() -> str | None:
    return shutil.which("addr2line") or shutil.which("llvm-addr2line")


def _look_up(file: str, addresses: Sequence[int]) -> Iterator[tuple[int, str, Line | None]]:
    if not (tool := _addr2line()):
        return
    try:
        done = run([tool, "-a", "-f", "-i", "-e", file], stdin="\n".join(map(hex, addresses)).encode())
    except LaunchfitError:
        return
    rows, address = iter(done.output.decode(errors="replace").splitlines()), 0
    for row in rows:
        if row.startswith("0x"):
            address = int(row, 16)
            continue
        place = _LINE.fullmatch(next(rows, ""))
        path = os.path.normpath(place[1]) if place else "??"
        is_users = place and int(place[2]) and not _NOT_THE_USERS_SOURCE.search(path)
        yield address, demangle(row), Line(path, int(place[2])) if place and is_users else None
