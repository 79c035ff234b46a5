"""Puts the user's files back, however `tune` ends.

Each change is noted on disk before it is made. A second process waits for `tune` to die and undoes them. If
that dies too, as at a power cut, the next `tune` does.
"""

import fcntl
import hashlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.folders import cache_folder
from launchfit.remedy.atomic import copy_over, draft_path, replace_files
from launchfit.remedy.tuning.processes import kill_marked

_FORMAT = 1
_NOTES = "journal.json"
_LOCK_WAIT_SECONDS = 3.0  # seconds


class _KeptFile(Struct):
    path: bytes
    versions: list[str] | None
    """The digests of a source file's original and of each content that `tune` gave it. None for a program."""


class _JournalFile(Struct):
    format: int
    entries: list[_KeptFile]
    """The saved files. The original of each is in a file named by its index."""


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self.mark = folder, folder.name
        self._notes = _JournalFile(_FORMAT, [])
        self._now: dict[Path, bytes] = {}
        self._times: dict[Path, tuple[int, int]] = {}

    def write(self, path: Path, data: bytes, original: bytes, *, always: bool = False) -> None:
        """Records a change to a source file, and then makes it.

        With `always`, it writes even where nothing changes, so that a build sees the file as new.
        """
        if path.read_bytes() != self._now.get(path, original):
            raise LaunchfitError(f"{path} changed while it was tuned, and is left as it is now")
        if data == self._now.get(path, original) and not always:
            return
        if path not in self._now:
            status = path.stat()
            self._times[path] = status.st_atime_ns, status.st_mtime_ns
            self._keep(path, [_digest(original)])
        versions = next(entry.versions for entry in self._notes.entries if entry.path == bytes(path))
        assert versions is not None
        versions.append(_digest(data))
        self._save()
        self._now[path] = data
        replace_files({path: data})

    def protect(self, program: Path) -> None:
        """Saves a file that the build makes, since copies from earlier builds will overwrite it."""
        self._keep(program, None)
        self._save()

    def close(self) -> None:
        """Accepts the files as they are now, so that nothing is undone.

        The build is up to date too, so a file with its original content gets its old times back.
        """
        for entry in self._notes.entries:
            path = Path(os.fsdecode(entry.path))
            if entry.versions and _digest(path.read_bytes()) == entry.versions[0]:
                os.utime(path, ns=self._times[path])
        self._notes.entries.clear()
        self._save()

    def _keep(self, path: Path, versions: list[str] | None) -> None:
        copy = Path(shutil.copy2(path, self.folder / str(len(self._notes.entries))))
        with copy.open("rb") as file:
            os.fsync(file.fileno())
        self._notes.entries.append(_KeptFile(bytes(path), versions))

    def _save(self) -> None:
        (self.folder / _NOTES).touch()
        replace_files({self.folder / _NOTES: msgspec.json.encode(self._notes)})


@contextmanager
def journal() -> Iterator[Journal]:
    folder = _journals() / secrets.token_hex(8)
    try:
        folder.mkdir(parents=True, mode=0o700)
    except OSError as error:
        raise LaunchfitError(f"cannot write {folder}: {error.strerror}; set LAUNCHFIT_CACHE") from error
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    quiet = subprocess.DEVNULL
    guard = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, pass_fds=[lock], start_new_session=True
    )
    assert guard.stdin is not None
    try:
        if guard.wait():
            raise LaunchfitError("the process that guards your files did not start, so nothing was changed")
        yield Journal(folder)
    except OSError as error:
        raise LaunchfitError(f"cannot write {error.filename or folder}: {error.strerror}") from error
    finally:
        try:
            _undo(folder)
        finally:
            guard.stdin.close()
            os.close(lock)


def recover(files: Collection[str]) -> list[Path]:
    """Undoes what dead runs left, and returns the source files that it restored.

    It raises if a live run is changing any of `files`.
    """
    restored = []
    for folder in sorted(_journals().glob("*")):
        with suppress(FileNotFoundError):
            lock, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + _LOCK_WAIT_SECONDS
            try:
                while not (free := _try_lock(lock)) and any(
                    os.fsdecode(entry.path) in files for entry in _entries(folder)
                ):
                    if time.monotonic() > deadline:
                        raise LaunchfitError("another `launchfit tune` is changing these files")
                    time.sleep(0.05)
                restored += _undo(folder) if free and (folder / _NOTES).exists() else []
            finally:
                os.close(lock)
    return restored


def _undo(folder: Path) -> list[Path]:
    entries, restored = _entries(folder), []
    if entries:
        kill_marked(folder.name)
    for index, entry in enumerate(entries):
        path, original = Path(os.fsdecode(entry.path)), folder / str(index)
        with suppress(FileNotFoundError):
            draft_path(path).unlink(missing_ok=True)
            if entry.versions is None:
                copy_over(original, path)
            # Any other content is the user's own edit. The new modification time forces the next build.
            elif (now := _digest(path.read_bytes())) in entry.versions:
                replace_files({path: original.read_bytes()})
                if now != entry.versions[0]:
                    restored.append(path)
    shutil.rmtree(folder, ignore_errors=True)
    return restored


def _entries(folder: Path) -> list[_KeptFile]:
    try:
        data = (folder / _NOTES).read_bytes()
        notes = msgspec.json.decode(data, type=_JournalFile) if data else _JournalFile(_FORMAT, [])
    except FileNotFoundError:
        return []
    except msgspec.DecodeError:
        notes = _JournalFile(0, [])
    if notes.format != _FORMAT:
        raise LaunchfitError(
            f"{folder} holds the originals from a `tune` that cannot be undone; "
            "restore any that you need, then remove it"
        )
    return notes.entries


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _journals() -> Path:
    return cache_folder() / "journals"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    # As an orphan it outlives a kill of the whole process tree.
    if not os.fork():
        sys.stdin.buffer.read()
        _undo(Path(sys.argv[1]))
