"""Notes an exception that ends a process or a thread, which the command's own status may not show."""

from __future__ import annotations

import atexit
import sys
import threading
import traceback
from types import TracebackType

from . import journal, stack, uncomputed
from .protocol import Ended, Line

_MOST_FRAMES = 8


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


def note(what: str, error: BaseException) -> None:
    every = list(traceback.walk_tb(error.__traceback__))
    frames = [pair for pair in every[:-1] if stack.is_users(pair[0])] + every[-1:]
    lines = traceback.StackSummary.extract(iter(frames[-_MOST_FRAMES:])).format()
    text = "".join([*lines, *traceback.format_exception_only(type(error), error)]).rstrip()
    journal.write(Ended(what, raised_at(error), text, uncomputed.doubted_since))


def raised_at(error: BaseException) -> Line | None:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [Line(frame.f_code.co_filename, number) for frame, number in frames if stack.is_users(frame)]
    return lines[-1] if lines else None
