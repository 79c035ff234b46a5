"""Defines a rule, and the objections that it raises."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from launchfit.cpp.records import Guard
from launchfit.facts.build import Bound
from launchfit.facts.dry_launch import FailedAllocation
from launchfit.facts.kernel import Attempt, Build, Evidence, KernelFacts
from launchfit.facts.risks import Survey
from launchfit.facts.site import Cause, Detour, LaunchSite, Span
from launchfit.model.verdict import Limit
from launchfit.place import Place
from launchfit.results.finding import Finding, Related, Severity
from launchfit.results.report import Outcome
from launchfit.targets import Target

Argument = Literal["grid", "block", "smem"]
RULE_OF: dict[Limit, str] = {
    "block-dims": "block-dims",
    "grid-dims": "grid-dims",
    "cluster": "grid-dims",
    "launch-bound": "exceeds-bound",
    "required-block": "exceeds-bound",
    "shared-memory": "shared-memory",
    "registers": "registers",
    "scratch": "registers",
    "stack": "stack",
    "cooperative-grid": "cooperative-grid",
}
"""Maps each limit of the launch model to the rule that reports it."""


class InputLimit(NamedTuple):
    input: str
    most: int | None = None
    least: int | None = None
    is_even: bool = True
    """True if every path to the launch has this same limit."""

    @property
    def text(self) -> str:
        bound = f">= {self.least:,}" if self.most is None else f"<= {self.most:,}"
        name = f"({self.input})" if " ? " in self.input else self.input
        return f"works while {name} {bound}"


class Widening(NamedTuple):
    """Guards that should treat a target as they treat the target `like`."""

    like: Target
    guards: tuple[Guard, ...]


@dataclass(kw_only=True, eq=False)
class Objection:
    """What one rule holds against one kernel on one target.

    The objections to one fault become one finding.
    """

    rule: str
    severity: Severity | None
    """The severity, or None if the objection only says that a launch is not proved safe."""
    kernel: KernelFacts
    target: Target
    says: str
    """The words that complete "KERNEL ... on TARGETS"."""
    says_of_all: str | None = None
    """The words to use in place of `says` if that differs between targets."""
    reason: str
    """The cause on this target. Targets with the same one share a line."""
    outcome: Outcome = "safe"
    """The outcome of the launch at `site`, or with no site of all the kernel's launches."""
    site: LaunchSite | None = None
    place: Place | None = None
    """The place to report, if it is not that of the launch or the kernel."""
    subject: str | None = None
    """What the objection is about, if not the kernel. All with the same subject are one fault."""
    label: str | None = None
    argument: Argument | None = None
    notes: tuple[str, ...] = ()
    help: str | None = None
    related: tuple[Related, ...] = ()
    crowded: Build | None = None
    """The build whose busiest lines the finding should name."""
    weight: int = 0
    """A measure of the harm. Of several instantiations, the heaviest is the one reported."""
    doubt: str | None = None
    """The reason that the program may not make this launch on this target."""
    excess: tuple[Span, int] | None = None
    """The values at fault, and the limit that they pass."""
    witness: str = ""
    """The inputs at which the objection holds."""
    cause: Cause | None = None
    """The point at which knowledge of the size was lost."""
    size: str = ""
    """The name of the size at fault, such as "grid.y"."""
    wraps: bool = False
    """True if the fault is an intermediate value of that size, which overflows 32 bits."""
    input: str | None = None
    """The input that the size grows with."""
    limits: tuple[InputLimit, ...] = ()
    """The limits on the inputs within which the objection does not hold."""
    beyond: str = ""
    """What goes wrong past those limits."""
    is_only_a_limit: bool = False
    """True if the objection says no more than its `limits`."""
    is_gated: bool = False
    """True if a test on the path to the launch may choose by GPU."""
    detour: Detour | None = None
    widening: Widening | None = None

    def add_doubt(self, doubt: str | None) -> None:
        self.outcome, self.doubt = "unknown", doubt
        if self.severity == "error":
            self.severity, self.says = "warning", "may fail to launch"


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    manual: str
    """The manual page, in Markdown. Its first line is a summary."""
    needs: Evidence
    """The evidence that a kernel must have for the rule to run on it."""
    rank: int = 100
    """The rule's position in the manual and among a launch's reasons. Lower comes first."""
    against_launch: Callable[[Attempt], Iterable[Objection]] | None = None
    against_kernel: Callable[[KernelFacts], Iterable[Objection]] | None = None
    against_survey: Callable[[Survey], Iterable[Finding]] | None = None
    against_allocations: Callable[[Sequence[FailedAllocation]], Iterable[Finding]] | None = None
    needs_real_code: Callable[[KernelFacts, Build], bool] | None = None
    """Says whether the rule needs a kernel's real code even under `--quick`, as it does for figures."""
    trial: Callable[[KernelFacts, Build], Bound | None] | None = None
    """Returns another bound that the rule wants the kernel compiled with."""
    reconsider: Callable[[Sequence[Objection]], None] | None = None
    """Adjusts the severities of the rule's own objections. It is given those of all rules and files."""

    @property
    def page(self) -> str:
        return f"# {self.name}\n\n{self.manual}"

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]
