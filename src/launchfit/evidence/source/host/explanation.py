"""Explains how one launch's sizes came about, in the source's names."""

from pathlib import Path

from launchfit.analysis.models.events import LaunchEvent, LaunchShape
from launchfit.analysis.solve.pieces import Unknown
from launchfit.analysis.solve.solver import Solver
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Integer, Origin, Term
from launchfit.evidence.source.host.answers import TargetAnswers
from launchfit.evidence.source.host.sizes import Facts
from launchfit.place import Place

_MOST_TESTS = 8


def explain(
    event: LaunchEvent, shape: LaunchShape, facts: Facts, answers: TargetAnswers, solver: Solver
) -> tuple[str, ...]:
    lines = []
    for (label, asked), (_, value) in zip(_labelled(event.shape), _labelled(shape), strict=True):
        if asked == 1 and label[-2:] in (".y", ".z"):
            continue
        lines.append(f"{label} = {spelt(asked, vague=True)}")
        tests = [fact for fact in solver.bearing_on(value, facts) if fact.place and spelt(fact.term)]
        lines += (f"  given {spelt(fact.term)}{_at(fact.place)}" for fact in tests[:_MOST_TESTS])
        gaps = (
            Unknown.of(symbol) for symbol in sorted(terms.symbols_of(value), key=lambda symbol: symbol.serial)
        )
        lines += dict.fromkeys(
            f"  `{gap.name or '?'}` is not known: {gap.cause}{_at(gap.place)}"
            for gap in gaps
            if gap and gap.origin > Origin.ITERATION
        )
    conditions = (fact.condition for fact in (*event.path.guards, *event.path.checks))
    for ask in terms.subterms(*event.shape.values(), *conditions):
        if ask.op == "ask":
            answer = answers(ask)
            lines.append(f"the GPU's answer: {ask.args[0]} = {'?' if isinstance(answer, Term) else answer}")
    return tuple(dict.fromkeys(lines))


def _labelled(shape: LaunchShape) -> list[tuple[str, Integer]]:
    sides = [("grid", shape.grid), ("block", shape.block)]
    found = [
        (f"{name}.{axis}", value) for name, dims in sides for axis, value in zip("xyz", dims, strict=True)
    ]
    return [*found, ("shared memory", shape.smem)]


def _at(place: Place | None) -> str:
    return f" ({Path(place.file).name}:{place.line})" if place and place.line else ""
