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
"""Spells a path for the user."""


def fold_objections(objections: Sequence[Objection], order: Sequence[str], show: Show = str) -> list[Finding]:
    """`order` is that of the targets."""
    for rule in all_rules().values():
        if rule.reconsider:
            rule.reconsider(objections)
    found = [_finding(group, order, show) for group in faults(objections)]
    return sorted(
        found,
        key=lambda each: (
            SEVERITIES.index(each.severity),
            each.file or "",
            each.line or 0,
            each.rule,
            each.message,
        ),
    )


def faults(objections: Iterable[Objection]) -> Iterable[list[Objection]]:
    """Those of each list become one finding."""
    groups: dict[object, list[Objection]] = defaultdict(list)
    for each in objections:
        place, name = _place(each), each.kernel.name
        # Only in source are a template's instantiations known to share the line at fault.
        subject = template_name(name) if Evidence.SOURCE in each.kernel.provides else name
        fault = each.subject or (subject, place and (place.file, place.line))
        groups[
            each.rule, each.severity, fault, each.size if each.size.startswith(("grid.", "block.")) else ""
        ].append(each)
    return groups.values()


def _place(objection: Objection) -> Place | None:
    return objection.place or (objection.site.place if objection.site else objection.kernel.place)


def brief(name: str) -> str:
    short = short_name(name)
    return short if len(short) <= _LONGEST_NAME else short[: _LONGEST_NAME - 3] + "..."


def _origins(group: list[Objection], targets: Sequence[str]) -> Iterator[str]:
    """Says which code has the fault. One that both a build and its rebuild have needs no word."""
    origins: dict[str, set[str | None]] = defaultdict(set)
    for each in group:
        if not (each.is_only_a_limit or each.subject):
            origins[each.target.name].add(each.kernel.origins.get(each.target.name))
    alike: dict[str, list[str]] = defaultdict(list)
    for name in targets:
        if len(origins[name]) == 1 and (origin := origins[name].pop()):
            alike[origin].append(name)
    return (f"on {', '.join(names)} this is in {origin}" for origin, names in alike.items())


def _finding(group: list[Objection], order: Sequence[str], show: Show) -> Finding:
    gravest = max(group, key=lambda each: each.weight)
    assert gravest.severity is not None
    kernel, place = gravest.kernel, _place(gravest)
    by_target = {each.target.name: each for each in sorted(group, key=lambda each: each.weight)}
    targets = tuple(name for name in order if name in by_target)
    names = tuple(dict.fromkeys((kernel.name, *sorted(each.kernel.name for each in group))))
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
    doubts = dict.fromkeys(each.doubt for each in by_target.values() if each.doubt)
    agreed = all(each.says == gravest.says for each in by_target.values())
    says = gravest.says if agreed else gravest.says_of_all or gravest.says
    related = [each for objection in (gravest, *by_target.values()) for each in objection.related]
    related += (
        Related(each.file, each.line, "launched through here")
        for each in (gravest.site.wrappers if gravest.site else ())
    )
    if kernel.place:
        related.append(Related(kernel.place.file, kernel.place.line, "defined here"))
    unique = {(each.file, each.line): each for each in reversed(related)}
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
            replace(each, file=show(each.file))
            for each in dict.fromkeys(related)
            if unique[each.file, each.line] == each
        ),
        is_only_a_limit=all(each.is_only_a_limit for each in group),
        instantiations=names
        if kernel.name and Evidence.SOURCE in kernel.provides and not gravest.subject
        else (),
    )
