"""Runs the user's command as if on one GPU, and collects what its processes wrote."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import TypeVar, get_args

import msgspec

from launchfit.errors import LaunchfitError
from launchfit.evidence.python.guest.libraries import LIBRARIES
from launchfit.evidence.python.guest.protocol import SETTINGS_VARIABLE, Ended, Event, Exited, GuestSettings
from launchfit.evidence.python.memory import MemoryExcess, excess_over
from launchfit.evidence.sandbox.command import Outcome, Sandboxed
from launchfit.evidence.sandbox.downloads import keep_downloads
from launchfit.folders import cache_folder
from launchfit.jobs.cache import Cache

_BOOT = Path(__file__).with_name("boot")
_KINDS = {kind.__name__: kind for kind in get_args(Event)}
_VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_LAST_BYTES, _LAST_LINES = 8000, 20

E = TypeVar("E")


@dataclass(frozen=True)
class Process:
    """One of the command's Python processes that ended badly, other than its first."""

    status: int
    events: tuple[Event, ...]


@dataclass(frozen=True)
class Transcript:
    status: int
    """The exit status, which is negative for a signal."""
    events: tuple[Event, ...]
    output_tail: str
    """The end of what the command printed."""
    failed: tuple[Process, ...]
    is_orderly: bool
    """True if each Python process that reported a stop went on to exit by itself."""
    writes: Sequence[str]
    """The paths at which it would have changed the user's files."""
    downloads: Sequence[str]
    """The paths at which it did change them, because its downloads were kept."""
    excess: MemoryExcess | None
    """The excess of host memory for which the command was stopped, if any."""

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]


class Session:
    """One run of the command, whose writes are thrown away but for those to the `allowed` paths."""

    def __init__(
        self,
        command: Sequence[str],
        settings: GuestSettings,
        allowed: Sequence[str],
        *,
        stand_in: Mapping[str, str] | None = None,
        show_output: bool = False,
    ) -> None:
        """Starts the command.

        `stand_in` has the variables that load the stand-in GPU. Without it, the program sees no GPU.
        """
        self._folder = Path(settings.journals)
        self._excess: MemoryExcess | None = None
        self._log, self._sandbox = self._folder / "output", self._folder / "sandbox"
        # The user's choice among the real GPUs says nothing of the pretended ones.
        inherited = {name: value for name, value in os.environ.items() if name not in _VISIBLE_DEVICES}
        variables = {**inherited, **_variables(settings), **(stand_in or dict.fromkeys(_VISIBLE_DEVICES, ""))}
        paths = [*allowed, settings.journals, settings.cache]
        with self._log.open("wb") as log:
            output = sys.__stderr__ if show_output else log
            self._command = Sandboxed(command, variables, self._sandbox, paths, output)

    def has_ended(self) -> bool:
        return self._command.has_ended()

    def wait(self) -> Transcript:
        try:
            self._command.wait()
        finally:
            self.stop()
        return self.transcript()

    def stop(self) -> None:
        """Ends all that the command started. With no sandbox, that is its group and each Python process."""
        self._command.stop()
        for journal in filter(_is_being_written, self._folder.glob("*.jsonl")):
            with suppress(ProcessLookupError):
                os.kill(int(journal.stem), signal.SIGKILL)

    def enforce_memory_limit(self, memory_limit: int) -> None:
        """Stops the command if its processes together have taken more of the host's memory."""
        if excess := excess_over(memory_limit, self._command.pid, self._folder):
            self._excess = excess
            self.stop()

    def transcript(self, more: Callable[[Outcome], Iterable[Event]] = lambda outcome: ()) -> Transcript:
        """Stops the command and returns what it did.

        `more` adds events, and is called while the files that the command made still exist.
        """
        self.stop()
        outcome = self._command.outcome()
        added = list(more(outcome))
        downloads = keep_downloads(self._command.shadow, outcome.writes)
        # A checkpoint for each target would fill the disk.
        shutil.rmtree(self._sandbox, ignore_errors=True)
        journals = sorted(self._folder.glob("*.jsonl"), key=lambda path: int(path.stem))
        by_process = {int(journal.stem): tuple(_events(journal)) for journal in journals}
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LAST_BYTES))
            lines = log.read().decode(errors="replace").splitlines()
        stopped = (
            written for written in by_process.values() if any(isinstance(event, Ended) for event in written)
        )
        return Transcript(
            status=outcome.status,
            events=tuple(dict.fromkeys(chain(*by_process.values(), added))),
            output_tail="\n".join(lines[-_LAST_LINES:]),
            failed=tuple(
                Process(status, by_process[pid])
                for pid, status in outcome.others.items()
                if pid in by_process
            ),
            is_orderly=all(Exited() in written for written in stopped),
            writes=sorted({*outcome.writes} - {*downloads}),
            downloads=downloads,
            excess=self._excess and self._excess.during(by_process.get(self._excess.pid, ())),
        )


@contextmanager
def compile_cache() -> Iterator[Path]:
    """Yields the folder in launchfit's cache where the program's processes keep what they compiled."""
    store = Cache(cache_folder())
    folder = store.folder / "files" / "dry-run"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LaunchfitError(f"cannot make {folder}: {error.strerror}; LAUNCHFIT_CACHE moves it") from error
    with store.in_use():
        before = folder.stat().st_mtime_ns
        yield folder
        store.grew = folder.stat().st_mtime_ns != before


def guest_variables() -> dict[str, str]:
    """Returns the variables that make every Python process start the guest."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(_BOOT), os.environ.get("PYTHONPATH"))))}


def _variables(settings: GuestSettings) -> Mapping[str, str]:
    caches = (name for library in LIBRARIES for name in library.caches)
    return {
        SETTINGS_VARIABLE: json.dumps(asdict(settings)),
        **guest_variables(),
        **{name: str(Path(settings.journals, name.lower())) for name in caches},
        **{name: value for library in LIBRARIES for name, value in library.variables.items()},
    }


def _is_being_written(journal: Path) -> bool:
    import fcntl

    with journal.open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _events(journal: Path) -> Iterator[Event]:
    # A process that was killed while it wrote leaves half a line.
    for line in journal.read_bytes().split(b"\n")[:-1]:
        kind, fields = json.loads(line)
        yield msgspec.convert(fields, _KINDS[kind])
