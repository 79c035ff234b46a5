"""Runs the steps of builds on a pool, and never the same one twice."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from launchfit.jobs.cache import Cache, digest, key_of, own_code
from launchfit.jobs.process import DEFAULT_TIME_LIMIT, Children, Done, current_children
from launchfit.jobs.relocation import Relocation, checkout_of
from launchfit.jobs.steps import Output, Step, perform

T = TypeVar("T")
R = TypeVar("R")
Performer = Callable[[Step, bytes, str], Output]


@dataclass(frozen=True)
class Resources:
    jobs: int | None = None
    """The number of jobs to run at once. By default there is one for each core."""
    time_limit: float = DEFAULT_TIME_LIMIT
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    warn: Callable[[str], None] = lambda message: None
    """Reports what concerns the run and not the code, and so stays out of the report."""


class StepResult(Struct, frozen=True):
    """The cached result of a step."""

    output: str | None
    """The output's key in the cache, or None if the step failed."""
    messages: str


class Runner:
    def __init__(self, store: Cache, jobs: int, time_limit: float, performer: Performer = perform) -> None:
        self.store, self._jobs, self._perform = store, jobs, performer
        self._checkout = str(checkout_of(Path.cwd()))
        self._children = Children(time_limit)
        self._pool = self._new_pool()

    def _new_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._jobs, initializer=current_children.set, initargs=(self._children,))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ensures that no compiler outlives the run, whatever ends it."""
        try:
            yield
        finally:
            self._children.stop()
            self._pool.shutdown(cancel_futures=True)

    def stop(self) -> None:
        """Ends every compiler. No job can be run after this."""
        self._children.stop()

    def map_jobs(self, job: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Maps a job that keeps a core busy over the items, on the shared pool. Jobs may not call this."""
        return list(self._pool.map(job, items))

    def map_files(self, task: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Maps a task that mostly waits for its jobs over the items, on a pool of its own."""
        pool = self._new_pool()
        try:
            return list(pool.map(task, items))
        except BaseException:
            self._children.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def make(self, step: Step, source: str, folder: str) -> StepResult:
        """Runs a step on a cached text, unless this checkout or another has done so."""
        paths = Relocation(self._checkout, folder)

        def anywhere(text: bytes) -> StepResult:
            output = self._perform(step, text, folder)
            stored = None if output.data is None else self.store.store(paths.hidden(output.data))
            return StepResult(stored, paths.hidden(output.messages.encode()).decode())

        def here() -> StepResult:
            text = paths.hidden(self.store.load(source))
            words = [paths.hidden(os.fsencode(word)) for word in (*step.command, folder)]
            made = self.once(key_of("anywhere", words, _compiler(step), digest(text)), lambda: anywhere(text))
            output = made.output and self.store.store(paths.restored(self.store.load(made.output)))
            return StepResult(output, paths.restored(made.messages.encode()).decode())

        return self.once(_key_of_step(step, source, folder), here)

    def run_module(self, module: str, request: bytes, texts: Sequence[str]) -> Done:
        """Runs one of launchfit's own modules, in a new process that may read these cached texts."""
        return self._children.run_module(module, self.store.folder.parent, request)

    def rewrite(self, work: Callable[..., bytes], source: str, *arguments: object) -> str:
        """Returns the key of `work(text, *arguments)`. If that is as before, no later step runs again."""
        key = key_of(own_code(), work.__qualname__, source, arguments)
        made = self.once(
            key, lambda: StepResult(self.store.store(work(self.store.load(source), *arguments)), "")
        )
        assert made.output
        return made.output

    def once(self, key: str, produce: Callable[[], StepResult]) -> StepResult:
        """Returns what was made under this key, and produces it if it or its output is not in the cache."""
        with self.store.lock_for(key):
            made = self.store.get(key, StepResult)
            if made is None or (made.output and not self.store.holds(made.output)):
                self.store.put(key, made := produce())
        return made

    def derive(self, kind: type[R], work: Callable[..., R], source: str, *arguments: object) -> R:
        """Returns `work(text, *arguments)` for a cached text, and caches the result."""
        key = key_of(own_code(), work.__qualname__, source, arguments)
        return self.store.remember(key, kind, lambda: work(self.store.load(source), *arguments))


def _key_of_step(step: Step, source: str, folder: str) -> str:
    return key_of("make", step.command, *_compiler(step), source, folder)


def _compiler(step: Step) -> tuple[str, int | None]:
    program = step.program()
    return step.version, program.stat().st_size if program else None
