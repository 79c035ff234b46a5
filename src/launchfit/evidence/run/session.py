"""Runs a command with the injection library, and completes its recording."""

import os
import tempfile
from array import array
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.evidence.run import lines
from launchfit.evidence.run.command import require_command, run_command
from launchfit.evidence.run.libraries import LIBRARIES
from launchfit.evidence.run.needs import prepare_recorder
from launchfit.evidence.run.recording import Recording
from launchfit.evidence.run.run import Run, RunLaunch

_INJECTION = "CUDA_INJECTION64_PATH"


class Recorded(Struct, frozen=True):
    status: int
    """The exit status as a shell gives it, which for a signal is 128 plus its number."""
    run: Run
    processes: int
    """The number of processes that used CUDA."""


def run_recorded(
    command: Sequence[str],
    output: Path,
    *,
    on_failure: Callable[[RunLaunch], None] = lambda launch: None,
    variables: Mapping[str, str] | None = None,
    log: IO[bytes] | None = None,
) -> Recorded:
    """Runs a command and records its launches in `output`.

    `on_failure` is called for each refused launch while the command runs. `log` takes the command's output.
    """
    require_command(command, "launchfit record -o run.jsonl -- ./app")
    if os.environ.get(_INJECTION):
        raise LaunchfitError(f"{_INJECTION} is set, so another tool is attached; CUPTI serves one at a time")
    if output.exists() and not output.is_file():
        raise LaunchfitError(f"{output} is not a regular file, which a recording must be")
    library = prepare_recorder()
    try:
        with tempfile.TemporaryDirectory(prefix="launchfit-", ignore_cleanup_errors=True) as counts:
            program = os.fsencode(Path(command[0]).name).decode(errors="replace")
            output.write_bytes(lines.encode_line(lines.HeaderLine(lines.RECORDING_FORMAT, program)))
            environment = {
                **(variables or {}),
                _INJECTION: str(library),
                "LAUNCHFIT_RECORDING": str(output.absolute()),
                "LAUNCHFIT_COUNTS": counts,
                "LAUNCHFIT_VENDOR_LIBRARIES": ":".join(LIBRARIES),
            }
            with output.open("rb") as file:
                follower = _Follower(file, on_failure)
                status = run_command(command, environment, log, follower.catch_up)
                _complete(output, follower.recording, Path(counts), status)
                follower.catch_up()
    except OSError as error:
        raise LaunchfitError(f"cannot write {error.filename or output}: {error.strerror}") from error
    return Recorded(status, follower.recording.finish(), len(follower.recording.processes))


class _Follower:
    """Reads the recording as it grows."""

    def __init__(self, file: IO[bytes], on_failure: Callable[[RunLaunch], None]) -> None:
        self.recording = Recording()
        self._file = file
        self._on_failure = on_failure
        self._partial = b""

    def catch_up(self) -> None:
        *whole, self._partial = (self._partial + self._file.read()).split(b"\n")
        for line in whole:
            launch = self.recording.feed(line.decode(errors="replace"))
            if launch and launch.error:
                self._on_failure(launch)


def _complete(output: Path, recording: Recording, counts: Path, status: int) -> None:
    ending: list[lines.Line] = []
    for process in recording.processes:
        with suppress(OSError, EOFError), (counts / process).open("rb") as file:
            values = array("Q")
            values.fromfile(file, recording.launch_lines[process])
            ending.append(lines.CountsLine(process, values.tolist()))
    with output.open("rb+") as file:
        # A process that was killed while it wrote leaves half a line.
        file.seek(-1, os.SEEK_END)
        start = b"" if file.read(1) == b"\n" else b"\n"
    with output.open("ab") as file:
        file.write(start + b"".join(map(lines.encode_line, [*ending, lines.EndLine(status)])))
