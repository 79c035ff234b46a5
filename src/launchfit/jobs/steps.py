"""A compile as steps: preprocessing reads the user's files, and each later step reads one input alone."""

import shutil
from pathlib import Path

from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.jobs.process import SCRATCH, current_children

__all__ = ["INPUT", "OUTPUT", "SCRATCH", "SOURCE", "Output", "Step", "perform", "self_contained"]

SOURCE = "launchfit-source.cu"
"""The placeholder for the user's file in a command."""
INPUT, OUTPUT = f"{SCRATCH}/input", f"{SCRATCH}/output"


class Step(Struct, frozen=True):
    command: tuple[str, ...]
    version: str
    """The version of the compiler that the program is part of."""
    env: dict[str, str] = {}
    suffix: str = ""
    """The suffix that the program wants on its input's name."""

    def plus(self, *words: str) -> "Step":
        return Step((*self.command, *words), self.version, self.env, self.suffix)

    def program(self) -> Path | None:
        found = shutil.which(self.command[0], path=self.env.get("PATH"))
        return Path(found).resolve() if found else None


class Output(Struct, frozen=True):
    data: bytes | None
    """The output, or None if the step failed."""
    messages: str


def self_contained(step: Step, data: bytes, folder: str) -> tuple[list[str], dict[str, bytes]]:
    """Returns the command, and each file that it reads: the input, and the libraries that clang links in."""
    words = [word.replace(INPUT, INPUT + step.suffix) for word in step.command]
    inputs = {f"input{step.suffix}": data}
    for at, word in enumerate(words):
        if at and words[at - 1] in ("-mlink-builtin-bitcode", "-mlink-bitcode-file"):
            name = f"{at}-{Path(word).name}"
            try:
                words[at], inputs[name] = f"{SCRATCH}/{name}", Path(folder, word).read_bytes()
            except OSError as error:
                raise LaunchfitError(f"cannot read {word}: {error.strerror}") from error
    return words, inputs


def perform(step: Step, data: bytes, folder: str) -> Output:
    """Runs a step. The result depends only on the arguments and the compiler, so any machine can run it."""
    words, inputs = self_contained(step, data, folder)
    return Output(*current_children.get().transform(words, step.env, inputs, folder))
