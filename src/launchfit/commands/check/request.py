"""Defines what a check is asked to do. Each stage gets only the part that it uses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from launchfit.commands.check.plan import Inputs
from launchfit.evidence.source.host.job import HostOptions
from launchfit.facts.provenance import Problem
from launchfit.jobs.runner import Resources
from launchfit.project.changes import ChangeSet
from launchfit.project.settings import Settings

Progress = Callable[[str, int, int], None]
"""A callback that takes a stage, its finished files and its total, which is 0 if it counts no files."""


@dataclass(frozen=True)
class GivenSizes:
    """Sizes from outside the source."""

    blocks: Mapping[str, int] = field(default_factory=dict)
    recordings: Sequence[str] = ()
    host: HostOptions = field(default_factory=HostOptions)


@dataclass(frozen=True)
class Depth:
    full: bool = False
    """True if every kernel is listed, even one whose figures are not known."""
    quick: bool = False
    """True if a sketch may replace the real code where no rule needs that."""
    kernels_only: bool = False
    changes: ChangeSet | None = None
    """The changes to check. If they are given, only the files that they can affect are judged."""


@dataclass(frozen=True)
class Listener:
    progress: Progress = lambda stage, done, total: None
    problem: Callable[[Problem], None] = lambda problem: None
    """A callback for a problem that should not wait for the report."""


@dataclass(frozen=True)
class CheckRequest:
    inputs: Inputs
    given: GivenSizes = field(default_factory=GivenSizes)
    depth: Depth = field(default_factory=Depth)
    resources: Resources = field(default_factory=Resources)
    listener: Listener = field(default_factory=Listener)
    compare: str | None = None
    """The name of the target that the others are compared with."""
    settings: Settings = field(default_factory=Settings)
    """The project's settings, for their block sizes, input ranges, rule levels and excludes."""
