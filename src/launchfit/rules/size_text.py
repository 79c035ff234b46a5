"""Says in words how the sizes of two launches differ."""

from typing import NamedTuple

from launchfit.facts.site import Size, Sizes, Span
from launchfit.rules.rule import Argument


class Mismatch(NamedTuple):
    argument: Argument
    what: str
    first: str
    second: str


def differing_sizes(first: Sizes, second: Sizes) -> Mismatch | None:
    """Returns the first size that is known on both sides and differs."""
    pairs: list[tuple[Argument, str, Size, Size]] = [
        *(("block", f"block.{axis}", first.block[at], second.block[at]) for at, axis in enumerate("xyz")),
        ("smem", "the shared memory", first.smem, second.smem),
        *(("grid", f"grid.{axis}", first.grid[at], second.grid[at]) for at, axis in enumerate("xyz")),
    ]
    for argument, what, ours, theirs in pairs:
        if _size_text(ours) != _size_text(theirs) and not any(
            span.basis == "unclear" for span in (*ours, *theirs)
        ):
            return Mismatch(argument, what, _size_text(ours), _size_text(theirs))
    return None


def _size_text(size: Size) -> str:
    return " or ".join(
        dict.fromkeys(
            _span_text(span) for span in sorted(size, key=lambda span: (span.low, _span_text(span)))
        )
    )


def _span_text(span: Span) -> str:
    if span.growth:
        return span.growth.formula
    if span.high is None:
        return "a run-time value"
    return f"{'up to ' if span.low < span.high else ''}{span.high:,}"
