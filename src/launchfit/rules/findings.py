"""Folds objections into findings, one for each fault."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from launchfit.cpp.names import short_name, template_name
from launchfit.facts.kernel import Evidence
from launchfit.place import Place
from launchfit.results.finding import SEVERITIES, Finding, Related
from launchfit.rules import all_rules, observed
from launchfit.rules.rule import Objection

_LONGEST_NAME = 100

Show = Callable[[str], str]
"""A function that formats a path for the user."""


def fold_objections(objections: Sequence[Objection], order: Sequence[str], show: Show = str) -> list[Finding]:
    """Returns the findings, most severe first. `order` is the order of the targets."""
    for rule in all_rules().values():
        if rule.reconsider:
            rule.reconsider(objections)
    found = [_finding(group, order, show) for group in faults(objections)]
    return sorted(
        found,
        key=lambda finding: (
            SEVERITIES.index(finding.severity),
            finding.file or "",
            finding.line or 0,
            finding.rule,
            finding.message,
        ),
    )


def faults(objections: Iterable[Objection]) -> Iterable[list[Objection]]:
    """Groups the objections by fault. Each group becomes one finding."""
    groups: dict[object, list[Objection]] = defaultdict(list)
    for objection in objections:
        place, name = _place(objection), objection.kernel.name
        # Only in source are a template's instantiations known to share the line at fault.
        subject = template_name(name) if Evidence.SOURCE in objection.kernel.provides else name
        fault = objection.subject or (subject, place and (place.file, place.line))
        groups[
            objection.rule,
            objection.severity,
            fault,
            objection.size if objection.size.startswith(("grid.", "block.")) else "",
        ].append(objection)
    return groups.values()


def _place(objection: Objection) -> Place | None:
    return objection.place or (objection.site.place if objection.site else objection.kernel.place)


def brief(name: str) -> str:
    short = short_name(name)
    return short if len(short) <= _LONGEST_NAME else short[: _LONGEST_NAME - 3] + "..."


def _origins(group: list[Objection], targets: Sequence[str]) -> Iterator[str]:
    """Says which code has the fault, unless both the build and its rebuild have it."""
    origins: dict[str, set[str | None]] = defaultdict(set)
    for objection in group:
        if not (objection.is_only_a_limit or objection.subject):
            origins[objection.target.name].add(objection.kernel.origins.get(objection.target.name))
    alike: dict[str, list[str]] = defaultdict(list)
    for name in targets:
        if len(origins[name]) == 1 and (origin := origins[name].pop()):
            alike[origin].append(name)
    return (f"on {', '.join(names)} this is in {origin}" for origin, names in alike.items())


def _finding(group: list[Objection], order: Sequence[str], show: Show) -> Finding:
    gravest = max(group, key=lambda objection: objection.weight)
    assert gravest.severity is not None
    kernel, place = gravest.kernel, _place(gravest)
    by_target = {
        objection.target.name: objection
        for objection in sorted(group, key=lambda objection: objection.weight)
    }
    targets = tuple(name for name in order if name in by_target)
    names = tuple(dict.fromkeys((kernel.name, *sorted(objection.kernel.name for objection in group))))
    subject = gravest.subject or (
        (brief if gravest.site and Evidence.SOURCE not in kernel.provides else short_name)(kernel.name)
        if len(names) == 1
        else f"{template_name(kernel.name)} ({len(names)} instantiations)"
    )
    alike: dict[str, list[str]] = defaultdict(list)
    for name in targets:
        alike[by_target[name].reason].append(name)
    reasons = [
        reason if len(alike) == 1 else f"{', '.join(where)}: {reason}" for reason, where in alike.items()
    ]
    seen = gravest.site and gravest.site.observed
    doubts = dict.fromkeys(objection.doubt for objection in by_target.values() if objection.doubt)
    agreed = all(objection.says == gravest.says for objection in by_target.values())
    says = gravest.says if agreed else gravest.says_of_all or gravest.says
    related = [location for objection in (gravest, *by_target.values()) for location in objection.related]
    related += (
        Related(wrapper.file, wrapper.line, "launched through here")
        for wrapper in (gravest.site.wrappers if gravest.site else ())
    )
    if kernel.place:
        related.append(Related(kernel.place.file, kernel.place.line, "defined here"))
    unique = {(location.file, location.line): location for location in reversed(related)}
    help = gravest.help and kernel.place and gravest.help.replace(kernel.place.file, show(kernel.place.file))
    return Finding(
        rule=gravest.rule,
        severity=gravest.severity,
        kernel=kernel.name or None,
        targets=targets,
        file=show(place.file) if place and place.file else None,
        line=place.line or None if place else None,
        column=place.column or None if place else None,
        message=f"{subject or 'the code'} {says} on {', '.join(targets)}",
        label=gravest.label,
        argument=gravest.argument,
        notes=(
            *(observed.described(seen) if seen else ()),
            *reasons,
            *_origins(group, targets),
            *gravest.notes,
            *doubts,
        ),
        help=help or gravest.help,
        related=tuple(
            replace(location, file=show(location.file))
            for location in dict.fromkeys(related)
            if unique[location.file, location.line] == location
        ),
        is_only_a_limit=all(objection.is_only_a_limit for objection in group),
        instantiations=names
        if kernel.name and Evidence.SOURCE in kernel.provides and not gravest.subject
        else (),
    )
