"""Renders the launches that a check did not decide, and the one that `--why` names."""

from collections import Counter, defaultdict

from launchfit.cpp.names import short_name
from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import and_more, counted, location, target_list
from launchfit.results.report import Condition, Obstacle, Report

_MOST_ROWS = 10
_MOST_PLACES = 3
_MOST_EXPLAINED = 3
_WIDEST_ALIGNED = 60


def render_conditions(report: Report, *, everything: bool = False) -> str:
    """Renders one row for each line and input, the lowest limit first. Lower bounds come last."""
    groups: defaultdict[tuple[str, str, bool], list[Condition]] = defaultdict(list)
    for launch in report.launches:
        for condition in (condition for condition in launch.conditions if not condition.accepted):
            groups[location(launch.file, launch.line), condition.input, condition.most is None].append(
                condition
            )
    ranked = sorted(groups.items(), key=lambda group: min(map(_tightness, group[1])))
    if not ranked:
        return ""
    shown = ranked if everything or len(ranked) <= _MOST_ROWS + 1 else ranked[:_MOST_ROWS]
    rows, guards = [], []
    for (place, *_), conditions in shown:
        lowest = min(conditions, key=_tightness)
        targets = {
            name for condition in conditions if condition.text == lowest.text for name in condition.targets
        }
        rows.append((place, lowest.text, lowest.beyond + _where(targets, report)))
        guards.append(lowest.guard)
    # One long formula must not push every other row's reason off the screen.
    width = max((len(text) for _, text, _ in rows if len(text) <= _WIDEST_ALIGNED), default=0)
    table = columns([[place, f"{text:{width}}  {beyond}"] for place, text, beyond in rows], "<<")
    lines = []
    for row, guard in zip(table, guards, strict=True):
        lines += [f"  {row}", f"    {guard}"] if guard else [f"  {row}"]
    return as_text(("limits on inputs:", *lines, *_rest(len(ranked) - len(shown)), ""))


def _tightness(condition: Condition) -> tuple[bool, int]:
    return condition.most is None, condition.most or -(condition.least or 0)


def _where(names: set[str], report: Report) -> str:
    if names == set(report.targets):
        return ""
    return f" on {target_list([name for name in report.targets if name in names], report.targets)}"


def render_unknown(report: Report, *, everything: bool = False) -> str:
    """Renders the launches that are neither proved nor limited, by cause, the commonest first."""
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
    for launch in (launch for launch in report.launches if launch.explanation):
        alike[launch.explanation, launch.assumptions].append(launch)
    lines = []
    for (explanation, assumptions), (first, *others) in list(alike.items())[:_MOST_EXPLAINED]:
        name = short_name(first.kernel or "a kernel") + and_more(len(others))
        lines += [
            f"why {name} at {location(first.file, first.line)}:",
            *(f"  {line}" for line in explanation),
        ]
        lines += [f"  assumed: {', '.join(assumptions)}", ""] if assumptions else [""]
    return as_text([*lines, *_rest(max(len(alike) - _MOST_EXPLAINED, 0))]) if lines else ""
