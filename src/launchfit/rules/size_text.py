"""Says in words how the sizes of two launches differ."""

from typing import NamedTuple

from launchfit.facts.site import Size, Sizes, Span
from launchfit.rules.rule import Argument


class Mismatch(NamedTuple):
    argument: Argument
    what: str
    one: str
    other: str


def differing_sizes(one: Sizes, other: Sizes) -> Mismatch | None:
    """Returns the first size that is known on both sides and differs."""
    pairs: list[tuple[Argument, str, Size, Size]] = [
        *(("block", f"block.{axis}", one.block[at], other.block[at]) for at, axis in enumerate("xyz")),
        ("smem", "the shared memory", one.smem, other.smem),
        *(("grid", f"grid.{axis}", one.grid[at], other.grid[at]) for at, axis in enumerate("xyz")),
    ]
    for argument, what, ours, theirs in pairs:
        if _spelt(ours) != _spelt(theirs) and not any(span.basis == "unclear" for span in (*ours, *theirs)):
            return Mismatch(argument, what, _spelt(ours), _spelt(theirs))
    return None


def _spelt(size: Size) -> str:
    return " or ".join(dict.fromkeys(_spelt_span(span) for span in sorted(size, key=lambda span: span.low)))


def _spelt_span(span: Span) -> str:
    if span.growth:
        return span.growth.formula
    if span.high is None:
        return "a run-time value"
    return f"{'up to ' if span.low < span.high else ''}{span.high:,}"
