"""Runs compilers, with no shell and within limits, so that they can all be stopped at once.

Workers of a cluster run this code too, so it uses the standard library alone.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from launchfit.debug import logged
from launchfit.errors import LaunchfitError

DEFAULT_TIME_LIMIT = 1800
SCRATCH = "launchfit-scratch"
"""The placeholder for a private folder in a command."""

_LARGEST_OUTPUT = 512 << 20
_LONGEST_MESSAGES = 32 << 20
_SHARE_OF_MEMORY = 0.75
# Compilers indent the source that they quote, and that may hold any of these words.
_OUT_OF_MEMORY = re.compile(
    r"^(?![ \t]|.*#error|.*static.assert).*(out of memory|memory exhausted|'std::bad_alloc'$|MemoryError"
    r"|memory allocation fail|cannot allocate memory|killed signal terminated|failed to map segment)",
    re.IGNORECASE | re.MULTILINE,
)


class Stopped(Exception):
    """The run was interrupted, so this job's result is not wanted."""


class Abandoned(Stopped):
    """The whole run cannot go on, for the reason given."""


class Done(NamedTuple):
    status: int
    output: bytes
    errors: str


class Children:
    """The processes of one run."""

    def __init__(self, time_limit: float = DEFAULT_TIME_LIMIT) -> None:
        self.time_limit = time_limit
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def run(
        self, command: Sequence[str], folder: str | Path | None, env: Mapping[str, str], stdin: bytes
    ) -> Done:
        name = Path(command[0]).name
        # Files, not pipes, so that a runaway preprocessor cannot fill this process's memory.
        with logged(command, folder), TemporaryFile() as output, TemporaryFile() as errors:
            with self._lock:
                if self._stopped:
                    raise Stopped
                child = _start(command, folder, env, output, errors)
                self._running.add(child)
            in_time = self._finish(child, stdin)
            if self._stopped:
                raise Stopped
            # None of these is a verdict on the source, so none may be cached as one.
            if not in_time:
                raise LaunchfitError(
                    f"{name} ran past the time limit of {self.time_limit:g} s; --time-limit raises it"
                )
            if max(stream.seek(0, os.SEEK_END) for stream in (output, errors)) >= _LARGEST_OUTPUT:
                raise LaunchfitError(f"{name} wrote more than the limit of {_LARGEST_OUTPUT >> 20} MiB")
            output.seek(0)
            errors.seek(0)
            text = errors.read(_LONGEST_MESSAGES).decode(errors="replace")
            if child.returncode:
                _explain_failure(name, child.returncode, text)
            return Done(child.returncode, output.read(), text)

    def _finish(self, child: subprocess.Popen[bytes], stdin: bytes) -> bool:
        """Waits for a child to end, and returns whether it did so within the time limit."""
        late = threading.Event()

        def expire() -> None:
            late.set()
            _kill(child)

        timer = threading.Timer(min(self.time_limit, threading.TIMEOUT_MAX), expire)
        try:
            timer.start()
            child.communicate(stdin)
        finally:
            timer.cancel()
            _kill(child)
            child.wait()
            with self._lock:
                self._running.discard(child)
        return not late.is_set()

    def transform(
        self, command: Sequence[str], env: Mapping[str, str], inputs: Mapping[str, bytes], folder: str
    ) -> tuple[bytes | None, str]:
        """Runs a command on files in `SCRATCH`. Returns the `output` that it left there, and its messages.

        It runs in an empty copy of `folder`, so it gives the same on any machine and writes nothing there.
        """
        with scratch_folder() as scratch:
            mirror = scratch / "root"
            (start := mirror / folder.lstrip("/")).mkdir(parents=True)
            for name, data in inputs.items():
                (scratch / name).write_bytes(data)
            words = [word.replace(SCRATCH, str(scratch)) for word in command]
            done = self.run(words, start, {**env, "TMPDIR": str(scratch)}, b"")
            messages = (done.output.decode(errors="replace") + done.errors).replace(str(mirror), "")
            written = scratch / "output"
            output = written.read_bytes() if done.status == 0 and written.exists() else None
            if output and not output.startswith(b"\x7fELF"):
                # In PTX, nvcc makes the paths of headers absolute, and IR names its input.
                output = output.replace(os.fsencode(mirror), b"").replace(os.fsencode(f"{scratch}/"), b"")
            return output, messages.replace(f"{scratch}/", "")

    def run_module(self, module: str, cache: Path, request: bytes) -> Done:
        """Runs one of launchfit's own modules in a new process, and tells it where the cache is."""
        # -P keeps the user's folder, which may hold anything, off the module path.
        command = [sys.executable, "-P", "-m", module, str(cache)]
        return self.run(command, None, {"PYTHONHASHSEED": "0"}, request)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for child in self._running:
                _kill(child)


current_children: ContextVar[Children] = ContextVar("children", default=Children())  # noqa: B039


def run(
    command: Sequence[str],
    folder: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> Done:
    return current_children.get().run(command, folder, env or {}, stdin)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="launchfit-") as folder:
        yield Path(folder).resolve()


def _explain_failure(name: str, status: int, text: str) -> None:
    if status in (-signal.SIGKILL, -signal.SIGTERM) or _OUT_OF_MEMORY.search(text):
        raise LaunchfitError(f"{name} was killed or ran out of memory; try fewer jobs with -j")
    if status == -signal.SIGXFSZ:
        raise LaunchfitError(f"{name} wrote more than the limit of {_LARGEST_OUTPUT >> 20} MiB")
    if "No space left on device" in text:
        raise LaunchfitError(f"{name} ran out of disk space")


def _start(
    command: Sequence[str],
    folder: str | Path | None,
    env: Mapping[str, str],
    output: IO[bytes],
    errors: IO[bytes],
) -> subprocess.Popen[bytes]:
    # Messages are parsed, and `__TIME__` must not change the text from run to run.
    steady = {"LC_ALL": "C", "SOURCE_DATE_EPOCH": "0"}
    # With these set, a preprocessor writes files of its own, or a compiler adds flags that the command has.
    unwanted = re.compile("DEPENDENCIES|(APPEND|PREPEND)_FLAGS$|FLAGS_APPEND$")
    inherited = {name: value for name, value in os.environ.items() if not unwanted.search(name)}
    # Compilers touch much fresh memory, which costs less in the large pages that glibc 2.35 can ask for.
    inherited.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    try:
        child = subprocess.Popen(
            command,
            cwd=folder,
            env={**inherited, **env, **steady},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            process_group=0,
        )
    except (OSError, ValueError) as error:
        in_folder = f" in {folder}" if folder and getattr(error, "filename", None) == folder else ""
        raise LaunchfitError(
            f"cannot run {command[0]}{in_folder}: {getattr(error, 'strerror', error)}"
        ) from error
    _confine(child.pid)
    return child


def _confine(pid: int) -> None:
    """Limits a process's memory and output, so that a runaway compiler does not take the machine with it."""
    if sys.platform != "linux":
        return
    import resource

    memory = int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * _SHARE_OF_MEMORY)
    limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: _LARGEST_OUTPUT, resource.RLIMIT_CORE: 0}
    with suppress(OSError):
        for kind, most in limits.items():
            soft, hard = resource.getrlimit(kind)
            if soft == resource.RLIM_INFINITY or soft > most:
                resource.prlimit(pid, kind, (most, hard))


def _kill(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
