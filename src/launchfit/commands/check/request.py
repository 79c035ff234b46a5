"""What a check is asked to do. Each stage gets only the part that it uses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from launchfit.commands.check.plan import Inputs
from launchfit.evidence.source.host.job import HostOptions
from launchfit.facts.provenance import Problem
from launchfit.jobs.runner import Resources
from launchfit.project.changes import ChangeSet
from launchfit.project.settings import Settings

Progress = Callable[[str, int, int], None]
"""A stage, and its files done and in all. The total is 0 where it has no files to count."""


@dataclass(frozen=True)
class GivenSizes:
    """Sizes from outside the source."""

    blocks: Mapping[str, int] = field(default_factory=dict)
    recordings: Sequence[str] = ()
    host: HostOptions = field(default_factory=HostOptions)


@dataclass(frozen=True)
class Depth:
    full: bool = False
    """Whether every kernel is listed, even one whose figures are not known."""
    quick: bool = False
    """Whether a sketch may stand for the real code, where no rule needs that."""
    kernels_only: bool = False
    changes: ChangeSet | None = None
    """If given, only the files that these can affect are judged."""


@dataclass(frozen=True)
class Listener:
    progress: Progress = lambda stage, done, total: None
    problem: Callable[[Problem], None] = lambda problem: None
    """For one that should not wait for the report."""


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
    """For its block sizes, input ranges, rule levels and excludes."""
