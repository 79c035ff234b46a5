"""Notes an exception that ends a process or a thread, which the command's own status may not show."""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import threading
import traceback
from itertools import count
from pathlib import Path
from types import TracebackType

from . import journal, stack, uncomputed
from .protocol import WHERE_FILE, WHERE_SIGNAL, Ended, Line, Running

_MOST_FRAMES = 8
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND

_test_numbers = count()


def install() -> None:
    for_process, for_thread = sys.excepthook, threading.excepthook

    def process_stopped(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        note("the program", error)
        for_process(kind, error, trace)

    def thread_stopped(failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, Exception):
            note("a thread", failure.exc_value)
        for_thread(failure)

    sys.excepthook, threading.excepthook = process_stopped, thread_stopped
    atexit.register(journal.note_exit)
    journal.watch_forks()
    # A process that takes too much memory may be deep in compiled code, where no Python handler would run.
    faulthandler.register(WHERE_SIGNAL, os.open(Path(journal.settings.journals, WHERE_FILE), _APPEND, 0o600))


def begin_test(name: str) -> None:
    uncomputed.forget()
    journal.write(Running(name, next(_test_numbers)))


def note(what: str, error: BaseException) -> None:
    every = list(traceback.walk_tb(error.__traceback__))
    frames = [pair for pair in every[:-1] if stack.is_users(pair[0])] + every[-1:]
    lines = traceback.StackSummary.extract(iter(frames[-_MOST_FRAMES:])).format()
    text = "".join([*lines, *traceback.format_exception_only(type(error), error)]).rstrip()
    is_finding = getattr(error, "launchfit_has_reported", False)
    whole = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    journal.write(
        Ended(what, raised_at(error), text, uncomputed.doubted_since, is_finding, whole_traceback=whole)
    )


def raised_at(error: BaseException) -> Line | None:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames if stack.is_users(frame)]
    return lines[-1] if lines else None
