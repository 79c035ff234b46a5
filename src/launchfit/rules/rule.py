"""What a rule is, and what it answers."""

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
"""The rule that speaks for each limit of the launch model."""


class InputLimit(NamedTuple):
    input: str
    most: int | None = None
    least: int | None = None
    is_even: bool = True
    """Whether every way to the launch has this same one."""

    @property
    def text(self) -> str:
        bound = f">= {self.least:,}" if self.most is None else f"<= {self.most:,}"
        name = f"({self.input})" if " ? " in self.input else self.input
        return f"works while {name} {bound}"


class Widening(NamedTuple):
    """It holds guards that should take a target as they take another."""

    like: Target
    guards: tuple[Guard, ...]


@dataclass(kw_only=True, eq=False)
class Objection:
    """What one rule holds against one kernel on one target. Those that are one fault become one finding."""

    rule: str
    severity: Severity | None
    """None where all there is to say is that a launch is not proved safe."""
    kernel: KernelFacts
    target: Target
    says: str
    """Completes "KERNEL ... on TARGETS"."""
    says_of_all: str | None = None
    """In place of `says`, where that differs between targets."""
    reason: str
    """The cause on this target. Targets with the same one share a line."""
    outcome: Outcome = "safe"
    """For `site`, or with no site for all the kernel's launches."""
    site: LaunchSite | None = None
    place: Place | None = None
    """Where it differs from the launch, or with no launch from the kernel."""
    subject: str | None = None
    """What it speaks of, where that is not the kernel. All with the same one are one fault."""
    label: str | None = None
    argument: Argument | None = None
    notes: tuple[str, ...] = ()
    help: str | None = None
    related: tuple[Related, ...] = ()
    crowded: Build | None = None
    """The build whose busiest lines the finding should name."""
    weight: int = 0
    """Of several instantiations, the heaviest speaks for all."""
    doubt: str | None = None
    """Why the program may not make this launch there."""
    excess: tuple[Span, int] | None = None
    """The values at fault, and the limit that they pass."""
    witness: str = ""
    """Inputs at which it holds."""
    cause: Cause | None = None
    """Where knowledge of the size was lost."""
    size: str = ""
    """The one that it is about, as in "grid.y"."""
    wraps: bool = False
    """Whether it is about a number on the way to that size, which stops fitting 32 bits."""
    input: str | None = None
    """The one that the size grows with."""
    limits: tuple[InputLimit, ...] = ()
    """Within these it does not hold."""
    beyond: str = ""
    """What goes wrong past them."""
    is_only_a_limit: bool = False
    """Whether it says no more than its `limits`."""
    is_gated: bool = False
    """Whether a test on the way may pick by GPU."""
    detour: Detour | None = None
    widening: Widening | None = None

    def doubt_it(self, doubt: str | None) -> None:
        self.outcome, self.doubt = "unknown", doubt
        if self.severity == "error":
            self.severity, self.says = "warning", "may fail to launch"


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    manual: str
    """In Markdown. The first line is a summary."""
    needs: Evidence
    """It runs on each kernel whose evidence gives these."""
    rank: int = 100
    """Lower comes first, in the manual and among a launch's reasons."""
    against_launch: Callable[[Attempt], Iterable[Objection]] | None = None
    against_kernel: Callable[[KernelFacts], Iterable[Objection]] | None = None
    against_survey: Callable[[Survey], Iterable[Finding]] | None = None
    against_allocations: Callable[[Sequence[FailedAllocation]], Iterable[Finding]] | None = None
    needs_real_code: Callable[[KernelFacts, Build], bool] | None = None
    """Whether a sketch of the kernel is too little for it even under `--quick`, as for want of figures."""
    trial: Callable[[KernelFacts, Build], Bound | None] | None = None
    """A bound that it wants the kernel compiled with as well."""
    reconsider: Callable[[Sequence[Objection]], None] | None = None
    """May change the levels of its own objections. It is given those of all rules and files."""

    @property
    def page(self) -> str:
        return f"# {self.name}\n\n{self.manual}"

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]
