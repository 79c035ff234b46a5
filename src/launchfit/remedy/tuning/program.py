"""Runs the user's own commands: the build, the program and its test. None runs through a shell."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from launchfit.debug import logged
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.timing import Timing, time_kernels
from launchfit.remedy.tuning.processes import MARK, kill_marked
from launchfit.remedy.tuning.race import VariantFailed

_SHELL_WORD = re.compile(r"&&|\|\|?|;|\d?[<>]+.*")
_POLL_SECONDS = 0.01
_MOST_LINES = 40
_TIMEOUT_FACTOR, _GRACE_SECONDS = 20, 60


@dataclass(frozen=True)
class Commands:
    build: Sequence[str]
    run: Sequence[str]
    verify: Sequence[str] = ()


def command_words(option: str, text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise LaunchfitError(f"{option}: {error} in {text!r}") from error
    if not words:
        raise LaunchfitError(f"{option} is empty")
    if any(map(_SHELL_WORD.fullmatch, words)) or re.match(r"\w+=|cd$", words[0]):
        quoted = shlex.quote(shlex.join(["sh", "-c", text]))
        raise LaunchfitError(f"{option} runs with no shell; to have one, write {option} {quoted}")
    return words


class Program:
    def __init__(self, commands: Commands, mark: str) -> None:
        self._commands, self._marks = commands, (f"{mark}-{number}-" for number in count())
        self._limits: dict[str, float] = {}
        self.builds = self.runs = 0

    def build(self, variables: Mapping[str, str] | None = None) -> None:
        self.builds += 1
        self._execute("the build", self._commands.build, variables or {})

    def verify(self) -> None:
        if self._commands.verify:
            started = time.monotonic()
            self._execute("--verify", self._commands.verify, {})
            self._learn_limit("--verify", started)

    def run(self, recording: Path | None = None) -> Timing:
        self.runs += 1
        mark, started, limit = next(self._marks), time.monotonic(), self._limits.get("run")
        # Off the main thread, a signal still reaches `tune` and not just the program.
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(time_kernels, self._commands.run, {MARK: mark}, recording)
            try:
                hung = wait([running], limit).not_done
            finally:
                while not running.done():
                    kill_marked(mark)
                    wait([running], _POLL_SECONDS)
        timing = running.result()
        if hung or timing.status:
            reason = f"ran past {limit:.0f} s" if hung else f"exited with status {timing.status}"
            raise VariantFailed(f"the program {reason}", _tail(timing.output))
        self._learn_limit("run", started)
        return timing

    def _learn_limit(self, name: str, started: float) -> None:
        """Sets a command's time limit from its first run.

        A bound can hang a kernel that waits for other blocks.
        """
        self._limits.setdefault(name, _TIMEOUT_FACTOR * (time.monotonic() - started) + _GRACE_SECONDS)

    def _execute(self, name: str, command: Sequence[str], variables: Mapping[str, str]) -> None:
        mark = next(self._marks)
        with TemporaryFile() as log, logged(command):
            try:
                environment = {**os.environ, **variables, MARK: mark}
                child = subprocess.Popen(
                    command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            except OSError as error:
                raise LaunchfitError(f"cannot run {name}, {command[0]}: {error.strerror}") from error
            try:
                child.wait(self._limits.get(name))
            except subprocess.TimeoutExpired:
                raise VariantFailed(f"{name} ran past {self._limits[name]:.0f} s") from None
            finally:
                if child.poll() is None:
                    kill_marked(mark)
                    child.kill()
                    child.wait()
            if child.returncode:
                log.seek(0)
                output = _tail(log.read().decode(errors="replace"))
                raise VariantFailed(f"{name} exited with status {child.returncode}", output)


def _tail(output: str) -> str:
    """Returns the end of the output, and the lines from the first error on if the end would miss it."""
    lines = output.rstrip().splitlines()
    errors = [at for at, line in enumerate(lines) if re.search(r"\berror\b", line, re.IGNORECASE)]
    if errors and errors[0] < len(lines) - _MOST_LINES:
        return "\n".join([*lines[errors[0] :][: _MOST_LINES // 2], "...", *lines[-_MOST_LINES // 2 :]])
    return "\n".join(lines[-_MOST_LINES:])
