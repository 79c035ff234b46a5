"""The log that `--debug` shows. Callers of the library can read it from the `launchfit` logger."""

import logging
import shlex
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger("launchfit")


def turn_on() -> None:
    logging.basicConfig(format="launchfit: debug: %(message)s")
    log.setLevel(logging.DEBUG)


def is_on() -> bool:
    return log.isEnabledFor(logging.DEBUG)


@contextmanager
def logged(command: Sequence[object], folder: object = None) -> Iterator[None]:
    """Logs a tool's command when it starts, so that a hang shows it, and its time when it ends."""
    started, words = time.monotonic(), [str(word) for word in command]
    log.debug("running %s%s", _escaped(shlex.join(words)), f" in {_escaped(str(folder))}" if folder else "")
    try:
        yield
    finally:
        log.debug("%s took %.2f s", _escaped(Path(words[0]).name), time.monotonic() - started)


def describe_crash(error: BaseException) -> str:
    """Logs the whole traceback of a bug in launchfit, and returns one line about it for the user."""
    log.debug("a bug in launchfit:", exc_info=error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(frame.filename).name}:{frame.lineno}"
    advice = "" if is_on() else "; `launchfit --debug ...` gives the traceback for a bug report"
    return f"{type(error).__name__}: {error} ({where}){advice}"


def _escaped(text: str) -> str:
    # A user's path or flag must not drive the terminal.
    return text if text.isprintable() else ascii(text)
