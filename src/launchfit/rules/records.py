"""Builds the report's record of each launch: its verdicts, and what they rest on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from launchfit.cpp.checks import guard
from launchfit.cpp.names import bare_name
from launchfit.facts.kernel import KernelFacts
from launchfit.facts.site import REBUILT, SKETCHED, LaunchSite, highest
from launchfit.results.report import Condition, LaunchRecord, Obstacle, Outcome, Threads, worst
from launchfit.rules.rule import Objection


def launch_record(kernel: KernelFacts, site: LaunchSite, objections: list[Objection]) -> LaunchRecord:
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    relevant = [
        objection
        for objection in objections
        if objection.target.name in site.sizes or objection.target.name in kernel.refused
    ]
    for objection in relevant:
        outcomes[objection.target.name].append(objection.outcome)
    verdicts = {target.name: worst(outcomes[target.name]) for target in kernel.targets}
    doubts = [
        objection
        for objection in relevant
        if objection.outcome == verdicts[objection.target.name] == "unknown"
    ]
    threads = tuple(span for sizes in site.sizes.values() for span in sizes.threads)
    limited = {objection.target.name for objection in doubts if objection.limits}
    proved = [name for name in site.sizes if verdicts.get(name) == "safe" or name in limited]
    return LaunchRecord(
        kernel=site.kernel,
        file=site.place.file or None,
        line=site.place.line or None,
        threads=Threads(max(min((span.low for span in threads), default=0), 0), highest(threads)),
        verdicts=verdicts,
        unknown=tuple(dict.fromkeys(objection.reason for objection in doubts)),
        assumptions=tuple(
            sorted({assumption for name in proved for assumption in _assumptions(kernel, site, name)})
        ),
        conditions=_folded(
            Condition(
                objection.rule,
                (objection.target.name,),
                limit.input,
                limit.most,
                limit.least,
                limit.text,
                objection.beyond,
                guard(site.idiom, limit.input, limit.most, limit.least),
            )
            for objection in doubts
            for limit in objection.limits
        ),
        obstacles=tuple(dict.fromkeys(_obstacle(objection) for objection in doubts if not objection.limits)),
        library=site.library,
        explanation=tuple(_explanation(site, verdicts, relevant)),
    )


def _assumptions(kernel: KernelFacts, site: LaunchSite, target: str) -> Iterator[str]:
    yield from site.sizes[target].assumptions
    if target in kernel.no_image:
        yield REBUILT
    if (build := kernel.builds.get(target)) and build.is_sketch:
        yield SKETCHED


def _folded(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Merges equal conditions into one that lists all their targets."""
    targets: dict[Condition, dict[str, None]] = defaultdict(dict)
    for condition in conditions:
        targets[replace(condition, targets=())] |= dict.fromkeys(condition.targets)
    return tuple(replace(condition, targets=tuple(names)) for condition, names in targets.items())


def _obstacle(objection: Objection) -> Obstacle:
    cause, site = objection.cause, objection.site
    setting: str | None
    if objection.input:
        setting = f"--input '{objection.input}=LOW..HIGH'"
    elif objection.argument == "block" and objection.kernel.name:
        setting = f"--block {bare_name(objection.kernel.name)}=N"
    else:
        setting = (
            "launchfit dry-run -- COMMAND"
            if objection.argument or (site and site.unread and site.kernel)
            else None
        )
    place = cause and cause.place
    is_source = site and not site.observed
    text = cause.text if cause and not objection.severity else objection.reason
    return Obstacle(
        text, place.file if place else None, place.line if place else None, setting if is_source else None
    )


def _explanation(
    site: LaunchSite, verdicts: dict[str, Outcome], objections: Sequence[Objection]
) -> Iterator[str]:
    """Yields the lines of explanation that all targets share, and then those that each adds."""
    told = {name: sizes.explanation for name, sizes in site.sizes.items() if sizes.explanation}
    if not told:
        return
    shared = [line for line in next(iter(told.values())) if all(line in lines for lines in told.values())]
    yield from shared
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, verdict in verdicts.items():
        own = [line for line in told.get(name, ()) if line not in shared]
        for objection in (objection for objection in objections if objection.target.name == name):
            own.append(objection.reason)
            if objection.witness:
                own.append(f"witness: {objection.witness}")
            elif objection.cause:
                place = objection.cause.place
                own.append(objection.cause.text + (f" ({place.file}:{place.line})" if place else ""))
        alike[(verdict if name in site.sizes else "never launched", *dict.fromkeys(own))].append(name)
    for (outcome, *lines), names in alike.items():
        yield f"on {', '.join(names)}: {outcome}"
        yield from (f"  {line}" for line in lines)


def merge_launches(records: Iterable[LaunchRecord], show: Callable[[str], str] = str) -> list[LaunchRecord]:
    """Merges the records of each launch.

    A launch in a header is met once in each file that includes it, and once for each vendor.
    """
    groups: dict[tuple[str, int, str], list[LaunchRecord]] = defaultdict(list)
    for record in records:
        groups[show(record.file or ""), record.line or 0, record.kernel or ""].append(record)
    return [_merged(groups[key], key[0], show) for key in sorted(groups)]


def _merged(group: list[LaunchRecord], file: str, show: Callable[[str], str]) -> LaunchRecord:
    names = dict.fromkeys(name for record in group for name in record.verdicts)
    reached = [record.threads for record in group if record.threads.max != 0] or [group[-1].threads]
    highs = [threads.max for threads in reached]
    obstacles = (
        replace(obstacle, file=obstacle.file and show(obstacle.file))
        for record in group
        for obstacle in record.obstacles
    )
    return replace(
        group[-1],
        file=file,
        threads=Threads(
            min(threads.min for threads in reached),
            None if None in highs else max(high or 0 for high in highs),
        ),
        verdicts={name: worst(record.verdicts.get(name, "safe") for record in group) for name in names},
        unknown=tuple(dict.fromkeys(reason for record in group for reason in record.unknown)),
        assumptions=tuple(sorted({name for record in group for name in record.assumptions})),
        conditions=_folded(condition for record in group for condition in record.conditions),
        obstacles=tuple(dict.fromkeys(obstacles)),
        explanation=tuple(
            line for lines in dict.fromkeys(record.explanation for record in group) for line in lines
        ),
    )
