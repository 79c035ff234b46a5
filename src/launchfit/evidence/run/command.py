"""Runs the user's own command in the foreground, as a shell would."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from launchfit.debug import logged
from launchfit.errors import LaunchfitError

_POLL_SECONDS = 0.1


def require_command(command: Sequence[str], example: str) -> None:
    if not command:
        raise LaunchfitError(f"name the command to run after --, as in: {example}")
    if not shutil.which(command[0]):
        hint = f"; did you mean ./{command[0]}?" if shutil.which(f"./{command[0]}") else ""
        raise LaunchfitError(f"the command {command[0]} does not exist or cannot be run{hint}")


def run_command(
    command: Sequence[str],
    variables: Mapping[str, str],
    log: IO[bytes] | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> int:
    """Runs a command and returns its status, or 128 plus the signal that ended it.

    `variables` are added to the environment.
    """
    environment = {**os.environ, **variables}
    try:
        # Descriptors stay open for commands that expect them, as those of make and MPI do.
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, close_fds=False)
    except OSError as error:
        raise LaunchfitError(f"cannot run {command[0]}: {error.strerror}") from error
    with logged(command), _signals_passed_to(process):
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            meanwhile()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


@contextmanager
def _signals_passed_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Forwards signals, so that the command decides whether one ends it. Its output is kept either way."""

    def pass_on(number: int, _: Any) -> None:
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():
            process.send_signal(number)

    numbers = [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2]
    on_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, pass_on) for number in numbers if on_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    """Returns whether this process group is in the terminal's foreground.

    The terminal then sends its keys' signals to the command too, which must not get them twice.
    """
    try:
        with Path("/dev/tty").open("rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
