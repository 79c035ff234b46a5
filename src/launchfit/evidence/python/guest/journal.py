"""The run's settings, and this process's file of events."""

from __future__ import annotations

import fcntl
import json
import os
import threading
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import IO, NoReturn

from .protocol import SETTINGS_VARIABLE, Event, Exited, GuestSettings, Unsupported

settings = GuestSettings(**json.loads(os.environ[SETTINGS_VARIABLE]))

_written: set[Event] = set()
_lock, _forking = threading.RLock(), threading.local()


def write(event: Event) -> None:
    """Writes an event at once, since the process may be killed. A repeat is dropped."""
    with _lock:
        if event not in _written:
            _written.add(event)
            print(json.dumps([type(event).__name__, asdict(event)]), file=_file(os.getpid()), flush=True)


def give_up(message: str) -> NoReturn:
    """Ends the process past any handler: nothing that it did from here on would mean anything."""
    write(Unsupported(message))
    os._exit(2)


@cache
def _file(process: int) -> IO[str]:
    file = Path(settings.journals, f"{process}.jsonl").open("a", encoding="utf-8")  # noqa: SIM115
    # The lock tells launchfit that this process still runs.
    fcntl.lockf(file, fcntl.LOCK_EX)
    return file


def watch_forks() -> None:
    """Gives each forked child a journal, so that one that dies before writing anything is reported."""
    os.register_at_fork(after_in_child=lambda: None if vars(_forking) else _file(os.getpid()))


def fork_unwatched() -> int:
    """Forks a child that gets no journal, because its crash is an expected result."""
    _forking.is_unwatched = True
    try:
        return os.fork()
    finally:
        del _forking.is_unwatched


def note_exit() -> None:
    """Records a normal exit if the process has written events. Most have nothing to do with a GPU."""
    if _written:
        write(Exited())
