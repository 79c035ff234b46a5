"""The result of a run. Its JSON form is public: fields may be added, never renamed or removed."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from launchfit.facts.provenance import Compiler, Problem
from launchfit.model.loading import Coverage
from launchfit.results.finding import Finding

REPORT_FORMAT = 1

Outcome = Literal["safe", "fails", "unknown"]


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    found = set(outcomes)
    return "fails" if "fails" in found else "unknown" if "unknown" in found else "safe"


class KernelRecord(Struct, frozen=True, kw_only=True, gc=False):
    """One kernel in one code object. A figure that is not known is None."""

    name: str
    symbol: str
    target: str
    file: str
    line: int | None = None
    registers: int | None
    static_smem: int | None
    stack: int | None
    spill_bytes: int | None = None
    launch_bound: int | None
    max_threads: int | None


class SourceKernel(KernelRecord, frozen=True, kw_only=True):
    """A kernel's record with what `check` knows of its bounds."""

    written_bounds: str | None
    second_bound: int | None
    """The bound's second argument: blocks per SM on NVIDIA, waves per execution unit on AMD."""
    bound_reason: str


class Threads(Struct, frozen=True):
    """The block sizes that a launch can ask for. `max` is None where nothing limits it."""

    min: int
    max: int | None


class Condition(Struct, frozen=True):
    """A limit on an input, within which a launch does not break a rule. Beyond it, some input does."""

    rule: str
    targets: tuple[str, ...]
    input: str
    most: int | None
    least: int | None
    text: str
    beyond: str
    """A description of what goes wrong past the limit."""
    guard: str = ""
    """A check that refuses what lies past it, to paste where the input has this name."""
    accepted: bool = False
    """True if the baseline holds it."""


class Obstacle(Struct, frozen=True):
    """The reason that a launch is undecided, where that arose, and the option that would decide it."""

    cause: str
    file: str | None = None
    line: int | None = None
    setting: str | None = None


class LaunchRecord(Struct, frozen=True, kw_only=True):
    """One kernel launched from one line."""

    kernel: str | None
    file: str | None
    line: int | None
    threads: Threads
    verdicts: dict[str, Outcome]
    unknown: tuple[str, ...] = ()
    """The reasons that a verdict is unknown."""
    assumptions: tuple[str, ...] = ()
    """The assumptions that the proof or the conditions used."""
    conditions: tuple[Condition, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    """The things that are unknown even within the conditions."""
    library: bool = False
    """True if it is inside CUB, Thrust or rocPRIM, which pick their own sizes."""
    explanation: tuple[str, ...] = ()
    """The steps by which it was judged, for the launch that `--why` names."""

    @property
    def is_conditional(self) -> bool:
        """Says whether it is unknown, but safe within its conditions."""
        return self.outcome == "unknown" and bool(self.conditions) and not self.obstacles

    @property
    def status(self) -> Literal["safe", "limited", "unknown", "fails"]:
        return "limited" if self.is_conditional else self.outcome

    @property
    def outcome(self) -> Outcome:
        return worst(self.verdicts.values())


DifferenceKind = Literal["guard", "dispatch", "figures", "image"]


class Difference(Struct, frozen=True, kw_only=True):
    """One way in which a target differs from the GPU that it is compared with."""

    target: str
    kind: DifferenceKind
    file: str | None
    line: int | None
    text: str


class Summary(Struct, frozen=True):
    """The counts of launches. Each is counted once, under its worst verdict."""

    safe: int = 0
    fails: int = 0
    unknown: int = 0
    conditional: int = 0
    """The unknown launches that are safe within their conditions."""
    library: int = 0
    """The undecided launches inside libraries, which are in none of the other counts."""
    assumptions: dict[str, int] = {}
    """Maps each assumption to the number of safe launches that rest on it."""

    @classmethod
    def of(cls, launches: Iterable[LaunchRecord]) -> "Summary":
        every = list(launches)
        counts = Counter(
            "library" if launch.library and launch.outcome == "unknown" else launch.outcome
            for launch in every
        )
        assumed = Counter(name for launch in every if launch.outcome == "safe" for name in launch.assumptions)
        conditional = sum(launch.is_conditional and not launch.library for launch in every)
        return cls(
            counts["safe"],
            counts["fails"],
            counts["unknown"],
            conditional,
            counts["library"],
            dict(sorted(assumed.items())),
        )


class Report(Struct, frozen=True, kw_only=True):
    """The report that `check` returns, and that `inspect` and `replay` extend."""

    format: int = REPORT_FORMAT
    targets: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    kernels: tuple[KernelRecord, ...] = ()
    launches: tuple[LaunchRecord, ...] = ()
    summary: Summary = Summary()
    compilers: tuple[Compiler, ...] = ()
    coverage: dict[str, Coverage] = {}
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()
    """Messages about what was skipped or assumed."""
    compared_with: str | None = None
    differences: tuple[Difference, ...] = ()
    """The differences that `--compare` found for each target, the most important first."""
