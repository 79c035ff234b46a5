"""Restates a limit on a size as a limit on the input that the size grows with."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from launchfit.facts.site import Growth, Span
from launchfit.rules.rule import InputLimit, Objection

WORKS_ONLY = "launches only within a limit on its input"
_HUGE_INPUT, _HUGE_GRID = 1 << 30, (1 << 22) - 1
"""The limits on an input and on a grid from which on no real workload is affected."""


class _Edge(NamedTuple):
    input: str
    value: int
    is_witnessed: bool


def from_above(spans: Iterable[Span], limit: int) -> tuple[InputLimit, ...]:
    """Returns the upper limits on inputs that keep every span within `limit`.

    It returns none unless some input beyond each of them is proved to fail.
    """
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
        _Edge(growth.input, growth.least(least), span.reached_below is not None)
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
    if not all(any(edge.is_witnessed for edge in own) for own in by_input.values()):
        return {}
    return {name: pick(edge.value for edge in own) for name, own in by_input.items()}


def attach(objection: Objection, limits: tuple[InputLimit, ...], beyond: str) -> Objection:
    """Adds input limits to an objection whose outcome is unknown, which makes it at least a note.

    `beyond` says what goes wrong past the limits.
    """
    if limits and objection.outcome == "unknown":
        objection.limits, objection.beyond = limits, beyond
        if objection.severity is None:
            objection.severity, objection.says, objection.is_only_a_limit = "note", WORKS_ONLY, True
            objection.reason = f"it {', and '.join(limit.text for limit in limits)}; {beyond}"
            objection.weight = -min(limit.most or 0 for limit in limits)
    return objection


def without_needless_wraps(objections: Sequence[Objection]) -> list[Objection]:
    """Returns one launch's objections without the wraps that a lower limit on the same input rules out."""
    lowest: dict[tuple[str, str], tuple[int, Objection]] = {}
    for objection in sorted(objections, key=lambda objection: objection.wraps):
        for limit in objection.limits:
            key = objection.target.name, limit.input
            if limit.most is not None and (key not in lowest or limit.most < lowest[key][0]):
                lowest[key] = limit.most, objection
    needed = {objection for _, objection in lowest.values()}
    return [objection for objection in objections if not objection.wraps or objection in needed]


def raise_uneven(objections: Iterable[Objection]) -> None:
    """Raises to a warning each of a launch's input limits that is lower on one GPU than on another.

    Testing on the GPU with the highest limit would miss it.
    """
    groups = defaultdict(list)
    for objection in objections:
        if objection.is_only_a_limit and not (objection.is_gated or objection.wraps):
            groups[
                objection.rule,
                objection.argument,
                tuple((limit.input, limit.least) for limit in objection.limits),
            ].append(objection)
    for group in groups.values():
        lowest: dict[str, int] = {}
        for objection in group:
            most = min(limit.most or 0 for limit in objection.limits)
            lowest[objection.target.name] = min(lowest.get(objection.target.name, most), most)
        for objection in group:
            blocks = objection.excess[1] if objection.excess and objection.argument == "grid" else 0
            is_in_use = lowest[objection.target.name] < _HUGE_INPUT and blocks < _HUGE_GRID
            if is_in_use and lowest[objection.target.name] < max(lowest.values()):
                objection.severity = "warning"
                objection.notes += (
                    f"on {max(lowest, key=lowest.__getitem__)} the limit is {max(lowest.values()):,}",
                )
