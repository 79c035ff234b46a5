"""Runs preprocessors, the only steps that read the user's files, and keeps track of what they read."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct

from launchfit.cpp.outline import files_named
from launchfit.evidence.source.shortcuts.lookups import Lookups, Preprocessed
from launchfit.jobs.cache import Cache, key_of, own_code
from launchfit.jobs.process import run
from launchfit.jobs.steps import SOURCE, Step


class Expansion(Struct, frozen=True):
    """One run of the preprocessor, and its outcome."""

    step: Step
    file: str
    folder: str
    outcome: str
    """A digest of the output and of the files that it came from, whose comments and guards count too."""


class Preprocessor:
    """Runs each preprocessor command at most once. A run of launchfit has one instance."""

    def __init__(self, store: Cache) -> None:
        self._store, self._lookups = store, Lookups(store)
        self._done: dict[str, Preprocessed] = {}
        self._paths: dict[str, set[str]] = defaultdict(set)
        self._unwatched: set[str] = set()
        self.expansions: list[Expansion] = []
        self.keeps_paths = False
        """True if `paths_of` will be called. A large build's paths take much memory."""

    @property
    def is_steady(self) -> bool:
        """Returns False once a file has changed during the run."""
        return self._lookups.is_steady

    def __call__(self, step: Step, file: str, folder: str) -> Preprocessed:
        def preprocess(variables: Mapping[str, str]) -> Preprocessed:
            command = [file if word == SOURCE else word for word in step.command]
            done = run(command, folder, {**step.env, **variables})
            files = tuple(dict.fromkeys((file, *files_named(done.output, folder))))
            if done.status:
                return Preprocessed(None, done.errors, files)
            return Preprocessed(self._store.store(done.output), files=files)

        program = step.program()
        key = key_of(own_code(), "preprocess", step.command, step.version, program, file, folder)
        with self._store.lock_for(key):
            if key not in self._done:
                self._done[key], paths = self._lookups.run(key, program, preprocess)
                self.expansions.append(Expansion(step, file, folder, self._outcome(self._done[key])))
                if paths is None:
                    self._unwatched.add(file)
                if self.keeps_paths:
                    self._paths[file].update(paths or (), self._done[key].files)
        return self._done[key]

    def repeats(self, earlier: Expansion) -> bool:
        """Returns whether an earlier command gives the same text again, from files with the same contents."""
        if not earlier.step.program():
            return False
        return self._outcome(self(earlier.step, earlier.file, earlier.folder)) == earlier.outcome

    def paths_of(self, file: str) -> tuple[set[str], bool]:
        """Returns the paths looked up for a source file, and whether they include the missing ones."""
        return self._paths[file], file not in self._unwatched

    def _outcome(self, result: Preprocessed) -> str:
        return key_of(result, list(map(self._lookups.content, result.files)))
