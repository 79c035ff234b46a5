"""Records how evidence was read: the compilers used, and what could not be read."""

from msgspec import Struct


class Compiler(Struct, frozen=True):
    name: str
    version: str


class Problem(Struct, frozen=True, omit_defaults=True):
    """Something that was asked for and could not be analysed. Any of these makes the exit status 2."""

    file: str | None
    message: str
    also_in: tuple[str, ...] = ()
    """The other files that have the same cause."""
    launches_unread: bool = False
    """True if the kernels were checked, and only the launches are lacking."""

    @property
    def files(self) -> tuple[str, ...]:
        return (self.file, *self.also_in) if self.file else ()

    def __str__(self) -> str:
        others = f" and {len(self.also_in):,} more" if self.also_in else ""
        return f"{self.file}{others}: {self.message}" if self.file else self.message


class Remarks(Struct):
    """The problems and notices that are gathered during a run, for the report."""

    problems: list[Problem] = []
    notices: list[str] = []
