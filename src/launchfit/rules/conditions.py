"""A limit on a size, told as one on the input that the size grows with."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from launchfit.facts.site import Growth, Span
from launchfit.rules.rule import InputLimit, Objection

WORKS_ONLY = "launches only within a limit on its input"
_HUGE_INPUT, _HUGE_GRID = 1 << 30, (1 << 22) - 1
"""A limit from these on is far above the sizes that a GPU's users meet."""


class _Edge(NamedTuple):
    input: str
    value: int
    is_witnessed: bool


def from_above(spans: Iterable[Span], limit: int) -> tuple[InputLimit, ...]:
    """Empty unless they keep every span within the limit, and some input beyond each is proved to fail."""
    failing = [span for span in spans if span.may_exceed(limit)]
    edges = [
        _Edge(growth.input, growth.most(limit), (span.reached or 0) > limit)
        for span in failing
        if (growth := span.growth)
    ]
    found = _tightest(edges, min) if len(edges) == len(failing) else {}
    is_useful = all(most >= 1 for most in found.values())
    uneven = {edge.input for edge in edges if edge.value != found.get(edge.input)}
    limits = (InputLimit(name, most=most, is_even=name not in uneven) for name, most in found.items())
    return tuple(limits) if is_useful else ()


def from_below(short: Sequence[Span], least: int) -> tuple[InputLimit, ...]:
    edges = [
        _Edge(growth.input, growth.least(least), span.emptied is not None)
        for span in short
        if (growth := span.growth) and _can_reach(growth, least)
    ]
    found = _tightest(edges, max) if len(edges) == len(short) else {}
    return tuple(InputLimit(name, least=value) for name, value in found.items())


def _can_reach(growth: Growth, least: int) -> bool:
    return growth.size_at(growth.high) >= least


def _tightest(edges: list[_Edge], pick: Callable[[Iterable[int]], int]) -> dict[str, int]:
    by_input = defaultdict(list)
    for edge in edges:
        by_input[edge.input].append(edge)
    if not all(any(each.is_witnessed for each in own) for own in by_input.values()):
        return {}
    return {name: pick(each.value for each in own) for name, own in by_input.items()}


def attach(objection: Objection, limits: tuple[InputLimit, ...], beyond: str) -> Objection:
    """`beyond` says what goes wrong past the limits. What was only unknown becomes a note."""
    if limits and objection.outcome == "unknown":
        objection.limits, objection.beyond = limits, beyond
        if objection.severity is None:
            objection.severity, objection.says, objection.is_only_a_limit = "note", WORKS_ONLY, True
            objection.reason = f"it {', and '.join(each.text for each in limits)}; {beyond}"
            objection.weight = -min(each.most or 0 for each in limits)
    return objection


def without_needless_wraps(objections: Sequence[Objection]) -> list[Objection]:
    """They are those of one launch. An input that is held lower by another limit never gets that far."""
    lowest: dict[tuple[str, str], tuple[int, Objection]] = {}
    for each in sorted(objections, key=lambda each: each.wraps):
        for limit in each.limits:
            key = each.target.name, limit.input
            if limit.most is not None and (key not in lowest or limit.most < lowest[key][0]):
                lowest[key] = limit.most, each
    needed = {each for _, each in lowest.values()}
    return [each for each in objections if not each.wraps or each in needed]


def raise_uneven(objections: Iterable[Objection]) -> None:
    """Of one launch. A limit that differs between GPUs is one that testing on the roomiest will miss."""
    groups = defaultdict(list)
    for each in objections:
        if each.is_only_a_limit and not (each.is_gated or each.wraps):
            groups[
                each.rule, each.argument, tuple((limit.input, limit.least) for limit in each.limits)
            ].append(each)
    for group in groups.values():
        lowest: dict[str, int] = {}
        for each in group:
            most = min(limit.most or 0 for limit in each.limits)
            lowest[each.target.name] = min(lowest.get(each.target.name, most), most)
        for each in group:
            blocks = each.excess[1] if each.excess and each.argument == "grid" else 0
            is_in_use = lowest[each.target.name] < _HUGE_INPUT and blocks < _HUGE_GRID
            if is_in_use and lowest[each.target.name] < max(lowest.values()):
                each.severity = "warning"
                each.notes += (
                    f"on {max(lowest, key=lowest.__getitem__)} the limit is {max(lowest.values()):,}",
                )
