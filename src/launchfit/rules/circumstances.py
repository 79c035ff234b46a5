"""What the program around a dry run's launch does to the rules' objections."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from launchfit.facts.dry_launch import Circumstances, DryLaunch
from launchfit.results.finding import Related
from launchfit.rules.engine import judge_kernel
from launchfit.rules.rule import Objection

_MOST_LISTED = 3


class Weighed(NamedTuple):
    launch: DryLaunch
    objections: list[Objection]


def judge_dry_launches(launches: Sequence[DryLaunch], order: Sequence[str]) -> list[Weighed]:
    """`order` is that of the targets."""
    judged = [Weighed(launch, list(_objections(launch))) for launch in launches]
    lines: dict[object, list[Weighed]] = defaultdict(list)
    for each in judged:
        lines[each.launch.kernel.name, each.launch.place].append(each)
    for line in lines.values():
        for target in {name for each in line for name in each.launch.on}:
            _weigh_on(target, [each for each in line if target in each.launch.on])
        _share_cures(line, order)
    return judged


def _objections(launch: DryLaunch) -> Iterator[Objection]:
    judgement = judge_kernel(launch.kernel)
    for each in dict.fromkeys((*judgement.objections, *judgement.launches[0].objections)):
        there = launch.on[each.target.name]
        each.site = launch.kernel.sites[0]
        each.related += tuple(Related(place.file, place.line, "called from here") for place in launch.callers)
        if each.rule == "shared-memory" and each.argument and there.launch:
            each.reason = f"it needs {there.launch.dynamic_smem:,} bytes; {each.reason}"
        said = [note for note in each.notes if not (there.raises and note.startswith("CUDA will say"))]
        if there.raises:
            said.append(f"{launch.library} will say: {there.raises}")
        each.notes = (*_described(launch), *said)
        each.help = launch.advice.get(each.rule, each.help)
        if (since := there.doubted_since) and each.outcome == "fails":
            each.doubt_it(f"the program had read a kernel's output by then, at {since.spelt}")
        yield each


def _described(launch: DryLaunch) -> Iterator[str]:
    if launch.operator:
        yield f"in {launch.operator}"
    if launch.configuration:
        yield f"with {launch.configuration}"
    if launch.arguments:
        yield f"on {launch.arguments}"


def _weigh_on(target: str, line: Sequence[Weighed]) -> None:
    """All the launches that one line makes of one kernel there."""
    against = {
        each.launch: [one for one in each.objections if one.target.name == target and one.outcome != "safe"]
        for each in line
    }
    tuned = {each.configuration for each in against if each.on[target].tuned}
    lost = list(
        dict.fromkeys(each.configuration for each in against if each.on[target].recovery == "autotuner")
    )
    working = {launch.arguments for launch, objections in against.items() if not objections}
    tuned_on = {each.arguments for each in against if each.on[target].tuned}
    losses = _losses(lost, tuned) if lost else ""
    for launch, objections in against.items():
        there, is_tuned = launch.on[target], launch.arguments in tuned_on
        for each in objections:
            if there.recovery == "autotuner" and launch.arguments in working:
                _as_lost(each, losses)
            elif there.recovery == "autotuner":
                # The launch that the autotuner then makes speaks for them all.
                each.severity = None
            elif there.recovery:
                _as_caught(each, there, retried=launch.arguments in working)
            elif is_tuned and launch.arguments not in working:
                each.notes += ("none of the autotuner's configurations fits",)
            elif there.tuned:
                each.notes += (
                    "the autotuner does not catch this error, so one such configuration is enough",
                )


def _losses(lost: Sequence[str], tried: Collection[str]) -> str:
    common = set.intersection(*(set(each.split(", ")) for each in tried))
    shown = [
        ", ".join(part for part in each.split(", ") if part not in common) for each in lost[:_MOST_LISTED]
    ]
    listed = "; ".join([*shown, "..."] if len(lost) > _MOST_LISTED else shown)
    return f"{len(lost)} of {len(tried)} cannot launch: {listed}"


def _as_lost(objection: Objection, losses: str) -> None:
    objection.severity, objection.outcome, objection.reason = "note", "safe", losses
    objection.says = objection.says_of_all = "loses autotuning configurations"
    objection.notes, objection.label, objection.help = (), None, None


def _as_caught(objection: Objection, there: Circumstances, *, retried: bool) -> None:
    if there.recovery == "handler" or retried:
        objection.severity, objection.outcome, objection.help = "note", "safe", None
        objection.says = objection.says_of_all = "falls back after a failed launch"
    else:
        objection.severity = "warning"
        objection.notes += ("the program catches every exception here, and does not try the kernel again",)


def _share_cures(line: Sequence[Weighed], order: Sequence[str]) -> None:
    """A finding has one `help` for all its targets, on each of which its heaviest launch speaks."""
    pairs = [
        (one, each.launch) for each in line for one in each.objections if one.severity in ("error", "warning")
    ]
    findings: dict[object, list[tuple[Objection, DryLaunch]]] = defaultdict(list)
    for objection, launch in sorted(pairs, key=lambda pair: pair[0].weight):
        findings[objection.rule, objection.severity].append((objection, launch))
    for finding in findings.values():
        cures = {one.target.name: launch.on[one.target.name].cure for one, launch in finding}
        targets: dict[str, list[str]] = defaultdict(list)
        for target in order:
            if cure := cures.get(target):
                targets[cure].append(target)
        text = "; ".join(f"on {', '.join(names)} use {cure}" for cure, names in targets.items())
        for objection, _ in finding if text else ():
            objection.help = f"{text}; that was compiled, and fits"
