"""Starts a command in the sandbox, and reads how it went."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from launchfit.debug import logged
from launchfit.errors import LaunchfitError

EVERYWHERE = "/"


class SandboxUnavailable(LaunchfitError):
    """The sandbox cannot be made on this machine."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"the command was not run, since its writes cannot be kept from your files here ({reason}). "
            f"--allow-writes {EVERYWHERE} runs it all the same, and lets it change them"
        )
        self.reason = reason


@dataclass(frozen=True)
class Outcome:
    status: int
    """The exit status, which is negative for a signal."""
    others: Mapping[int, int] = field(default_factory=dict)
    """Maps each other process of the command that ended badly to its status."""
    writes: Sequence[str] = ()
    """The paths at which the real files would have changed."""


class Sandboxed:
    """A command in a session of its own. If writes are allowed everywhere, it runs with no sandbox."""

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        folder: Path,
        allowed: Iterable[str | os.PathLike[str]],
        output: IO[Any] | None,
    ) -> None:
        """Starts the command. `folder` must be new, and holds the writes until it is removed."""
        self._name, self._folder = command[0], folder
        self.shadow = folder / "shadow"
        paths = [os.path.realpath(path) for path in allowed]
        self._is_guarded = EVERYWHERE not in paths
        folder.mkdir()
        job = folder / "job.json"
        job.touch(0o600)
        job.write_text(
            json.dumps({"command": command, "variables": variables, "folder": str(folder), "allowed": paths})
        )
        self._log = ExitStack()
        self._log.enter_context(logged(command))
        # -P keeps the user's folder, which may hold anything, off the module path.
        supervisor = [sys.executable, "-P", "-m", f"{__package__}.supervisor"]
        try:
            with (job if self._is_guarded else Path(os.devnull)).open("rb") as given:
                self._process = subprocess.Popen(
                    supervisor if self._is_guarded else command,
                    env=None if self._is_guarded else variables,
                    stdin=given,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            raise LaunchfitError(f"cannot run {self._name}: {error.strerror}") from error
        finally:
            job.unlink()  # the variables may hold secrets

    @property
    def pid(self) -> int:
        return self._process.pid

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def wait(self) -> None:
        self._process.wait()

    def stop(self) -> None:
        """Kills the command.

        When the supervisor ends, the kernel kills all its tracees, in whatever group.
        """
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def outcome(self) -> Outcome:
        """Returns how the command ended. It must have ended."""
        self._log.close()
        if not self._is_guarded:
            return Outcome(self._process.returncode)
        try:
            found = json.loads((self._folder / "outcome.json").read_text())
        except FileNotFoundError:
            return Outcome(self._process.returncode or 1)
        if reason := found.get("unguarded"):
            raise SandboxUnavailable(reason)
        if reason := found.get("unstarted"):
            raise LaunchfitError(f"cannot run {self._name}: {reason}")
        return Outcome(
            found["status"], {int(pid): code for pid, code in found["others"].items()}, found["writes"]
        )
