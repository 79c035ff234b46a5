"""Finds the processes that one `tune` started, however deep, by a mark in their environment."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MARK = "LAUNCHFIT_TUNE"

_MOST_SWEEPS = 200


def _marked(mark: str) -> Iterator[int]:
    """Yields the ids of the processes whose mark starts with this one."""
    wanted = f"\0{MARK}={mark}".encode()
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            if wanted in b"\0" + Path(f"/proc/{name}/environ").read_bytes():
                yield int(name)


def kill_marked(mark: str) -> None:
    """Kills the marked processes, repeatedly until none is left, since one may start another meanwhile."""
    for _ in range(_MOST_SWEEPS):
        if not (found := list(_marked(mark))):
            return
        for process in found:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
        time.sleep(0.002)
