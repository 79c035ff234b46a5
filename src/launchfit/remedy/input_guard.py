"""Proposes checks that refuse the inputs beyond a launch's limits, in the file's own idiom."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.cpp.checks import guard
from launchfit.cpp.launches import WrittenLaunch, before_launch, find_launch, names_in_scope, written_size
from launchfit.cpp.source import NoSafeEdit
from launchfit.place import Place
from launchfit.remedy.proposal import Proposal
from launchfit.remedy.subjects import Subject
from launchfit.rules.rule import InputLimit, Objection

_VARIABLE = re.compile(r'"[^"]*"|(?<![\w.>])([A-Za-z_]\w*)\b(?![(<])')

Guard = tuple[WrittenLaunch, str]
"""A statement, and the check to put before it."""


def is_mendable(fault: Objection) -> bool:
    """Says whether a check of an input can mend the fault.

    An empty launch may do no harm, and a file with no checks has no way of refusing an input.
    """
    has_upper_limits = fault.is_only_a_limit and all(limit.most is not None for limit in fault.limits)
    return has_upper_limits and bool(fault.site and (fault.site.idiom or fault.severity != "note"))


def proposals(subject: Subject, faults: Sequence[Objection]) -> Iterator[Proposal]:
    groups: dict[tuple[Place, str], list[tuple[Objection, InputLimit]]] = defaultdict(list)
    for fault in faults:
        assert fault.site
        for limit in fault.limits:
            groups[fault.site.place, limit.input].append((fault, limit))
    tried = set()
    # A name at the launch may be a different variable from the input of that name.
    for trusts_names in (True, False):
        every = (check for group in groups.values() for check in _guards(subject, group, trusts_names))
        checks: dict[WrittenLaunch, dict[str, None]] = defaultdict(dict)
        for launch, line in every:
            checks[launch][line] = None
        splices = tuple(
            splice for launch, own in checks.items() for splice in before_launch(launch, list(own))
        )
        if splices not in tried:
            tried.add(splices)
            lines = " ".join(dict.fromkeys(line for own in checks.values() for line in own))
            yield Proposal(splices=splices, action=f"add {lines}", changes_the_kernel=False)


def _guards(
    subject: Subject, group: Sequence[tuple[Objection, InputLimit]], trusts_names: bool
) -> Iterator[Guard]:
    """Yields the checks for one input. They pass each value that launches on any target or instantiation."""
    fault, limit = min(group, key=lambda pair: pair[1].most or 0)
    assert fault.site
    site, targets = fault.site, {objection.target.name for objection, _ in group}
    subject.require_own(site.place.file)
    if any(name not in targets for target in fault.kernel.targets if (name := target.name) in site.sizes):
        raise NoSafeEdit(
            f"only some GPUs have the limit on {limit.input}", "compare it with the device's own limit"
        )
    launch = find_launch(site.place, subject.name, subject.documents, subject.scope)
    on_input = guard(site.idiom, limit.input, limit.most)
    variables = set(filter(None, _VARIABLE.findall(limit.input)))
    is_even = all(other == limit and other.is_even for _, other in group)
    is_local = trusts_names and variables <= names_in_scope(launch)
    if is_even and is_local:
        yield launch, on_input
    elif all(other.wraps for other, _ in group):
        callers = [Place(related.file, related.line) for related in fault.related]
        statements = [
            launch,
            *(find_launch(caller, "", subject.documents, subject.scope) for caller in callers),
        ]
        holding = [statement for statement in statements if variables <= names_in_scope(statement)] or [
            launch
        ]
        subject.require_own((outer := holding[0 if trusts_names else -1]).document.path)
        yield outer, on_input
    else:
        for size in dict.fromkeys(other.size for other, _ in group if not other.wraps):
            ends = {
                other.excess[1]
                for other, _ in group
                if other.excess and other.size == size and not other.wraps
            }
            if len(ends) > 1 or not (written := written_size(launch, size)):
                why = (
                    "differs between GPUs or instantiations" if len(ends) > 1 else "has no name at the launch"
                )
                raise NoSafeEdit(f"the limit on {limit.input} {why}", f"write {on_input} where that is right")
            yield launch, guard(site.idiom, written, ends.pop())
