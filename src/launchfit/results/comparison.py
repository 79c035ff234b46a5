"""The result of `diff`. Its JSON form is public: fields may be added, never renamed or removed."""

from typing import Literal

from msgspec import Struct

from launchfit.facts.provenance import Problem
from launchfit.results.report import REPORT_FORMAT

ChangeKind = Literal["coverage", "stub", "ceiling", "spills", "occupancy", "driver"]
CHANGE_KINDS: tuple[ChangeKind, ...] = ("coverage", "stub", "ceiling", "spills", "occupancy", "driver")


class Change(Struct, frozen=True, kw_only=True):
    """One figure of one kernel or file, with every GPU where it changed in the same way."""

    kind: ChangeKind
    regression: bool
    file: str | None
    kernel: str | None = None
    targets: tuple[str, ...] = ()
    old: int | str
    new: int | str
    message: str


class Comparison(Struct, frozen=True, kw_only=True):
    format: int = REPORT_FORMAT
    old: str
    new: str
    targets: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    """The changes, with regressions first, and the worst of each kind first."""
    compared_kernels: int = 0
    added_kernels: tuple[str, ...] = ()
    removed_kernels: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def regressions(self) -> tuple[Change, ...]:
        return tuple(change for change in self.changes if change.regression)
