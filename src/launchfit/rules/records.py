"""What the report says of each launch: its verdicts, and what they rest on."""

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
    relevant = [e for e in objections if e.target.name in site.sizes or e.target.name in kernel.refused]
    for each in relevant:
        outcomes[each.target.name].append(each.outcome)
    verdicts = {each.name: worst(outcomes[each.name]) for each in kernel.targets}
    doubts = [each for each in relevant if each.outcome == verdicts[each.target.name] == "unknown"]
    threads = tuple(span for sizes in site.sizes.values() for span in sizes.threads)
    limited = {each.target.name for each in doubts if each.limits}
    proved = [name for name in site.sizes if verdicts.get(name) == "safe" or name in limited]
    return LaunchRecord(
        kernel=site.kernel,
        file=site.place.file or None,
        line=site.place.line or None,
        threads=Threads(max(min((span.low for span in threads), default=0), 0), highest(threads)),
        verdicts=verdicts,
        unknown=tuple(dict.fromkeys(each.reason for each in doubts)),
        assumptions=tuple(sorted({each for name in proved for each in _assumptions(kernel, site, name)})),
        conditions=_folded(
            Condition(
                each.rule,
                (each.target.name,),
                limit.input,
                limit.most,
                limit.least,
                limit.text,
                each.beyond,
                guard(site.idiom, limit.input, limit.most, limit.least),
            )
            for each in doubts
            for limit in each.limits
        ),
        obstacles=tuple(dict.fromkeys(_obstacle(each) for each in doubts if not each.limits)),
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
    """One for all the targets that have it."""
    targets: dict[Condition, dict[str, None]] = defaultdict(dict)
    for each in conditions:
        targets[replace(each, targets=())] |= dict.fromkeys(each.targets)
    return tuple(replace(each, targets=tuple(names)) for each, names in targets.items())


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
    """What all targets share, and then what each adds."""
    told = {name: sizes.explanation for name, sizes in site.sizes.items() if sizes.explanation}
    if not told:
        return
    shared = [line for line in next(iter(told.values())) if all(line in lines for lines in told.values())]
    yield from shared
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, verdict in verdicts.items():
        own = [line for line in told.get(name, ()) if line not in shared]
        for each in (each for each in objections if each.target.name == name):
            own.append(each.reason)
            if each.witness:
                own.append(f"witness: {each.witness}")
            elif each.cause:
                place = each.cause.place
                own.append(each.cause.text + (f" ({place.file}:{place.line})" if place else ""))
        alike[(verdict if name in site.sizes else "never launched", *dict.fromkeys(own))].append(name)
    for (outcome, *lines), names in alike.items():
        yield f"on {', '.join(names)}: {outcome}"
        yield from (f"  {line}" for line in lines)


def merge_launches(records: Iterable[LaunchRecord], show: Callable[[str], str] = str) -> list[LaunchRecord]:
    """A launch in a header is met once in each file that includes it, and once for each vendor."""
    groups: dict[tuple[str, int, str], list[LaunchRecord]] = defaultdict(list)
    for record in records:
        groups[show(record.file or ""), record.line or 0, record.kernel or ""].append(record)
    return [_merged(groups[key], key[0], show) for key in sorted(groups)]


def _merged(group: list[LaunchRecord], file: str, show: Callable[[str], str]) -> LaunchRecord:
    names = dict.fromkeys(name for each in group for name in each.verdicts)
    reached = [each.threads for each in group if each.threads.max != 0] or [group[-1].threads]
    highs = [each.max for each in reached]
    obstacles = (replace(one, file=one.file and show(one.file)) for each in group for one in each.obstacles)
    return replace(
        group[-1],
        file=file,
        threads=Threads(
            min(each.min for each in reached), None if None in highs else max(h or 0 for h in highs)
        ),
        verdicts={name: worst(each.verdicts.get(name, "safe") for each in group) for name in names},
        unknown=tuple(dict.fromkeys(reason for each in group for reason in each.unknown)),
        assumptions=tuple(sorted({name for each in group for name in each.assumptions})),
        conditions=_folded(condition for each in group for condition in each.conditions),
        obstacles=tuple(dict.fromkeys(obstacles)),
        explanation=tuple(
            line for lines in dict.fromkeys(each.explanation for each in group) for line in lines
        ),
    )
