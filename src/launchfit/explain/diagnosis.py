"""The types that describe a family of errors and its diagnosis."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from launchfit.explain.commands import Command
from launchfit.explain.message import Message


class Fault(NamedTuple):
    rule: str | None
    """The rule that finds it, if one does."""
    text: str


class Diagnosis(NamedTuple):
    headline: str
    causes: Sequence[Fault]
    """The possible causes, the likeliest first."""
    commands: Sequence[Command]
    facts: Sequence[str] = ()
    """The facts that follow from the names and numbers in the message."""


class Family(NamedTuple):
    pattern: str
    """A regular expression. It is matched without regard to case, in text whose spaces are single."""
    diagnose: Callable[[re.Match[str], Message], Diagnosis]
    code: int | None = None
    """CUDA's number for the error."""
    vague: bool = False
    """True if it says so little that it gives way to any other family."""
