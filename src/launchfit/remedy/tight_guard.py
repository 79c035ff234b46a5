"""Proposes a tighter constant for a test that lets through values at which the launch fails."""

import re
from collections.abc import Iterator, Sequence

from launchfit.cpp.edits import Splice
from launchfit.cpp.source import NoSafeEdit, shown
from launchfit.facts.site import Span
from launchfit.place import Place
from launchfit.remedy.proposal import Proposal
from launchfit.remedy.subjects import Subject
from launchfit.rules.rule import Objection

_RULES = ("grid-dims", "block-dims")
"""The rules whose limits hold for every kernel, so that no bound or opt-in can mend them."""
_COMPARED = re.compile(
    r"(?<=[<>=])\s*([1-9][\d']*)(?=[uUlL]*\s*[)&|,;])|(?<=[(&|])\s*([1-9][\d']*)(?=[uUlL]*\s*[<>])"
)


def is_mendable(fault: Objection) -> bool:
    span = fault.excess and fault.excess[0]
    is_tested = bool(span and span.checked_at and span.basis == "checked" and not span.given)
    return (
        fault.rule in _RULES
        and fault.severity == "warning"
        and is_tested
        and len(fault.limits) == 1
        and bool(fault.limits[0].most)
    )


def proposals(subject: Subject, faults: Sequence[Objection]) -> Iterator[Proposal]:
    splices: dict[Place, set[Splice]] = {}
    for fault in faults:
        assert fault.excess and fault.site
        span, limit = fault.excess
        if {other.target.name for other in faults if other.site is fault.site} != fault.site.sizes.keys():
            raise NoSafeEdit("a tighter test would refuse what launches on other GPUs")
        assert span.checked_at
        splices.setdefault(span.checked_at, set()).add(_tightened(subject, span.checked_at, span, limit))
    if any(len(edits) > 1 for edits in splices.values()):
        raise NoSafeEdit("its launches need different limits")
    lines = ", ".join(f"{shown(place.file)}:{place.line}" for place in splices)
    yield Proposal(
        splices=tuple(splice for edits in splices.values() for splice in edits),
        action=f"tighten the test at {lines}",
        notes=tuple(
            dict.fromkeys(f"the launch {fault.limits[0].text}, and the test now says so" for fault in faults)
        ),
    )


def _tightened(subject: Subject, place: Place, span: Span, limit: int) -> Splice:
    """Returns the edit that lowers the constant in a test.

    The test may be of the input or of the size, and may name the last number that passes or the first that
    fails.
    """
    subject.require_own(place.file)
    assert span.growth and span.high
    tight = {span.high: limit, span.growth.high: span.growth.most(limit)}
    tight = {old + 1: new + 1 for old, new in tight.items()} | tight
    document = subject.documents[place.file]
    for found in _COMPARED.finditer(document.plain, *document.line(place.line)):
        group = 1 if found[1] else 2
        if new := tight.get(int(found[group].replace("'", ""))):
            return Splice(document, *found.span(group), str(new))
    raise NoSafeEdit(f"the test at {shown(place.file)}:{place.line} does not spell its limit as a number")
