"""What a check says of the launches that it did not decide, and of the one that it was asked about."""

from collections import Counter, defaultdict

from launchfit.cpp.names import short_name
from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import and_more, counted, location, target_list
from launchfit.results.report import Obstacle, Report

_MOST_ROWS = 10
_MOST_PLACES = 3
_MOST_EXPLAINED = 3


def render_conditions(report: Report, *, everything: bool = False) -> str:
    """The limits on inputs, the lowest first. Those from below come last."""
    found = [(condition, launch) for launch in report.launches for condition in launch.conditions]
    found.sort(key=lambda pair: (pair[0].most is None, pair[0].most or -(pair[0].least or 0)))
    # A line's instantiations may have the same limit on different targets.
    targets: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for each, launch in found:
        targets[location(launch.file, launch.line), each.text, each.beyond].update(each.targets)
    rows = [[place, text, beyond + _where(names, report)] for (place, text, beyond), names in targets.items()]
    if not rows:
        return ""
    shown = rows if everything or len(rows) <= _MOST_ROWS + 1 else rows[:_MOST_ROWS]
    lines = [f"  {line}" for line in columns(shown, "<<<")]
    return as_text(("limits on inputs:", *lines, *_rest(len(rows) - len(shown)), ""))


def _where(names: set[str], report: Report) -> str:
    if names == set(report.targets):
        return ""
    return f" on {target_list([each for each in report.targets if each in names], report.targets)}"


def render_unknown(report: Report, *, everything: bool = False) -> str:
    """The launches that are neither proved nor limited, by cause, the commonest first."""
    groups: defaultdict[Obstacle, Counter[str]] = defaultdict(Counter)
    for launch in report.launches:
        if launch.outcome == "unknown" and not (launch.library or launch.is_conditional):
            obstacle = launch.obstacles[0] if launch.obstacles else Obstacle(next(iter(launch.unknown), ""))
            groups[obstacle][location(launch.file, launch.line)] += 1
    if not groups:
        return ""
    ranked = sorted(groups.items(), key=lambda group: -group[1].total())
    shown = ranked if everything or len(ranked) <= _MOST_ROWS + 1 else ranked[:_MOST_ROWS]
    lines = []
    for obstacle, places in shown:
        count = counted(places.total(), "launch")
        origin = f" ({location(obstacle.file, obstacle.line)})" if obstacle.file else ""
        known = [place for place in places if place]
        listed = known[: None if everything else _MOST_PLACES]
        where = f" at {', '.join(listed)}{and_more(len(known) - len(listed))}" if listed else ""
        lines.append(f"  {obstacle.cause}{origin}")
        lines.append(f"    {count}{where}")
        if obstacle.setting:
            lines.append(f"    to decide it: {obstacle.setting}")
    return as_text(("unknown:", *lines, *_rest(len(ranked) - len(shown)), ""))


def _rest(count: int) -> list[str]:
    return [f"  and {count} more; --format json lists them all"] if count else []


def render_explanations(report: Report) -> str:
    alike = defaultdict(list)
    for launch in (each for each in report.launches if each.explanation):
        alike[launch.explanation, launch.assumptions].append(launch)
    lines = []
    for (explanation, assumptions), (first, *others) in list(alike.items())[:_MOST_EXPLAINED]:
        name = short_name(first.kernel or "a kernel") + and_more(len(others))
        lines += [
            f"why {name} at {location(first.file, first.line)}:",
            *(f"  {each}" for each in explanation),
        ]
        lines += [f"  assumed: {', '.join(assumptions)}", ""] if assumptions else [""]
    return as_text([*lines, *_rest(max(len(alike) - _MOST_EXPLAINED, 0))]) if lines else ""
