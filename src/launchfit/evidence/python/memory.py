"""Keeps a dry run from exhausting the host's memory, and finds out where the program was."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from launchfit.evidence.python.guest.libraries import KNOWN_PACKAGES
from launchfit.evidence.python.guest.protocol import WHERE_FILE, WHERE_SIGNAL, Event, Line, Running

_SHARE_OF_MEMORY = 0.75
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ANSWER_SECONDS = 0.2
_FRAME = re.compile(r'^  File "(.*)", line (\d+)', re.MULTILINE)
_PLUMBING = {"launchfit", *KNOWN_PACKAGES}


class MemoryExcess(NamedTuple):
    limit: int
    pid: int
    """The process that had taken the most memory."""
    line: Line | None
    test: str | None = None

    def during(self, events: Iterable[Event]) -> "MemoryExcess":
        tests = [event.test for event in events if isinstance(event, Running)]
        return self._replace(test=tests[-1] if tests else None)


def default_limit() -> int:
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(file).read_text()))
    return int(min(sizes) * _SHARE_OF_MEMORY)


def excess_over(limit: int, first: int, journals: Path) -> MemoryExcess | None:
    """Returns the excess if a process and its descendants exceed `limit`. Mapped files do not count."""
    taken = {pid: _bytes_in(pid, "status", "Rss") for pid in _process_tree(first)}
    # Forks share their pages, which only the slower count divides among them.
    if sum(taken.values()) <= limit or sum(_bytes_in(pid, "smaps_rollup", "Pss_") for pid in taken) <= limit:
        return None
    largest = max(taken, key=taken.__getitem__)
    return MemoryExcess(limit, largest, _current_line(largest, journals))


def _process_tree(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as children:  # noqa: PTH123
                for child in children.read().split():
                    yield from _process_tree(int(child))


def _bytes_in(pid: int, file: str, prefix: str) -> int:
    with suppress(OSError):
        text = Path(f"/proc/{pid}/{file}").read_text(errors="replace")
        return 1024 * sum(map(int, re.findall(rf"^{prefix}(?:Anon|Shmem):\s*(\d+)", text, re.MULTILINE)))
    return 0


def _current_line(pid: int, journals: Path) -> Line | None:
    """Returns the user's line that a process is at, by signalling it to dump its stacks.

    The signal ends a process that is not Python, which is about to be ended anyway.
    """
    with suppress(OSError):
        os.kill(pid, WHERE_SIGNAL)
        time.sleep(_ANSWER_SECONDS)
        # The main thread comes last, and the others are mostly idle.
        for thread in reversed((journals / WHERE_FILE).read_text(errors="replace").split("\n\n")):
            lines = [Line(file, int(number)) for file, number in _FRAME.findall(thread)]
            if own := [line for line in lines if _is_users(Path(line.file))]:
                return own[0]
    return None


def _is_users(file: Path) -> bool:
    is_standard = re.search(r"/lib/python3[\d.]+/(?!(site|dist)-packages)", str(file))
    return not is_standard and not file.name.startswith("<frozen") and _PLUMBING.isdisjoint(file.parts)
