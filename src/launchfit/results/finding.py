"""A rule's finding, with its related lines and the edits that mend it."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Related(Struct, frozen=True):
    """Another line that takes part in a finding."""

    file: str
    line: int
    message: str


class Edit(Struct, frozen=True, kw_only=True):
    """Text that replaces a span of a file. Columns count characters from 1, and the end is excluded."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Finding(Struct, frozen=True, kw_only=True):
    """One fault, with every target and instantiation that has it."""

    rule: str
    severity: Severity
    kernel: str | None
    targets: tuple[str, ...]
    file: str | None
    line: int | None = None
    column: int | None = None
    message: str
    label: str | None = None
    """A few words about the marked source text."""
    argument: Literal["grid", "block", "smem"] | None = None
    """The size of the launch that the label is about."""
    notes: tuple[str, ...] = ()
    help: str | None = None
    related: tuple[Related, ...] = ()
    instantiations: tuple[str, ...] = ()
    """Every kernel that was folded into this finding; `kernel` is the first."""
    is_only_a_limit: bool = False
    """True if it says no more than the launch's `conditions` do."""
    edits: tuple[Edit, ...] = ()
    """The change that `fix` compiled and found to mend this."""

    @property
    def is_in_limits_table(self) -> bool:
        """Says whether a text report shows it in the table of limits instead of on its own."""
        return self.is_only_a_limit and self.severity == "note"
