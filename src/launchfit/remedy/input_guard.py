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
"""It is a statement, and the check to put before it."""


def is_mendable(fault: Objection) -> bool:
    """An empty launch may do no harm, and a file with no checks has no way of refusing an input."""
    has_upper_limits = fault.is_only_a_limit and all(each.most is not None for each in fault.limits)
    return has_upper_limits and bool(fault.site and (fault.site.idiom or fault.severity != "note"))


def proposals(subject: Subject, faults: Sequence[Objection]) -> Iterator[Proposal]:
    groups: dict[tuple[Place, str], list[tuple[Objection, InputLimit]]] = defaultdict(list)
    for fault in faults:
        assert fault.site
        for limit in fault.limits:
            groups[fault.site.place, limit.input].append((fault, limit))
    tried = set()
    # A name beside the launch may be another variable than the input that goes by it.
    for trusts_names in (True, False):
        every = (each for group in groups.values() for each in _guards(subject, group, trusts_names))
        checks: dict[WrittenLaunch, dict[str, None]] = defaultdict(dict)
        for launch, line in every:
            checks[launch][line] = None
        splices = tuple(each for launch, own in checks.items() for each in before_launch(launch, list(own)))
        if splices not in tried:
            tried.add(splices)
            lines = " ".join(dict.fromkeys(line for own in checks.values() for line in own))
            yield Proposal(splices=splices, action=f"add {lines}", changes_the_kernel=False)


def _guards(
    subject: Subject, group: Sequence[tuple[Objection, InputLimit]], trusts_names: bool
) -> Iterator[Guard]:
    """Each refuses no input that launches today, on any target or in any instantiation."""
    fault, limit = min(group, key=lambda pair: pair[1].most or 0)
    assert fault.site
    site, targets = fault.site, {each.target.name for each, _ in group}
    subject.require_own(site.place.file)
    if any(name not in targets for each in fault.kernel.targets if (name := each.name) in site.sizes):
        raise NoSafeEdit(
            f"only some GPUs have the limit on {limit.input}", "compare it with the device's own limit"
        )
    launch = find_launch(site.place, subject.name, subject.documents, subject.scope)
    on_input = guard(site.idiom, limit.input, limit.most)
    variables = set(filter(None, _VARIABLE.findall(limit.input)))
    is_even = all(each == limit and each.is_even for _, each in group)
    is_local = trusts_names and variables <= names_in_scope(launch)
    if is_even and is_local:
        yield launch, on_input
    elif all(each.wraps for each, _ in group):
        callers = [Place(each.file, each.line) for each in fault.related]
        statements = [launch, *(find_launch(each, "", subject.documents, subject.scope) for each in callers)]
        holding = [each for each in statements if variables <= names_in_scope(each)] or [launch]
        subject.require_own((outer := holding[0 if trusts_names else -1]).document.path)
        yield outer, on_input
    else:
        for size in dict.fromkeys(each.size for each, _ in group if not each.wraps):
            ends = {
                each.excess[1] for each, _ in group if each.excess and each.size == size and not each.wraps
            }
            if len(ends) > 1 or not (written := written_size(launch, size)):
                why = (
                    "differs between GPUs or instantiations" if len(ends) > 1 else "has no name at the launch"
                )
                raise NoSafeEdit(f"the limit on {limit.input} {why}", f"write {on_input} where that is right")
            yield launch, guard(site.idiom, written, ends.pop())
