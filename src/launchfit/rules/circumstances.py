"""Adjusts the objections to a dry run's launch for how the program handles a failure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from launchfit.facts.dry_launch import DryLaunch, LaunchContext
from launchfit.results.finding import Related
from launchfit.rules.engine import judge_kernel
from launchfit.rules.rule import Objection

_MOST_LISTED = 3


class Weighed(NamedTuple):
    launch: DryLaunch
    objections: list[Objection]


def judge_dry_launches(launches: Sequence[DryLaunch], order: Sequence[str]) -> list[Weighed]:
    """Returns each launch with its adjusted objections. `order` is the order of the targets."""
    judged = [Weighed(launch, list(_objections(launch))) for launch in launches]
    lines: dict[object, list[Weighed]] = defaultdict(list)
    for weighed in judged:
        lines[weighed.launch.kernel.name, weighed.launch.place].append(weighed)
    for line in lines.values():
        for target in {name for weighed in line for name in weighed.launch.on}:
            _weigh_on(target, [weighed for weighed in line if target in weighed.launch.on])
        _share_cures(line, order)
    return judged


def _objections(launch: DryLaunch) -> Iterator[Objection]:
    judgement = judge_kernel(launch.kernel)
    for objection in dict.fromkeys((*judgement.objections, *judgement.launches[0].objections)):
        there = launch.on[objection.target.name]
        objection.site = launch.kernel.sites[0]
        objection.related += tuple(
            Related(place.file, place.line, "called from here") for place in launch.callers
        )
        if objection.rule == "shared-memory" and objection.argument and there.launch:
            objection.reason = f"it needs {there.launch.dynamic_smem:,} bytes; {objection.reason}"
        said = [note for note in objection.notes if not (there.raises and note.startswith("CUDA will say"))]
        if there.raises:
            said.append(f"{launch.library} will say: {there.raises}")
        objection.notes = (*_described(launch), *said)
        objection.help = launch.advice.get(objection.rule, objection.help)
        if (since := there.doubted_since) and objection.outcome == "fails":
            objection.add_doubt(f"the program had read a kernel's output by then, at {since.text}")
        yield objection


def _described(launch: DryLaunch) -> Iterator[str]:
    if launch.operator:
        yield f"in {launch.operator}"
    if launch.configuration:
        yield f"with {launch.configuration}"
    if launch.arguments:
        yield f"on {launch.arguments}"


def _weigh_on(target: str, line: Sequence[Weighed]) -> None:
    """Adjusts the objections on one target to all the launches that one line makes of one kernel."""
    against = {
        weighed.launch: [
            objection
            for objection in weighed.objections
            if objection.target.name == target and objection.outcome != "safe"
        ]
        for weighed in line
    }
    tuned = {launch.configuration for launch in against if launch.on[target].tuned}
    lost = list(
        dict.fromkeys(launch.configuration for launch in against if launch.on[target].recovery == "autotuner")
    )
    working = {launch.arguments for launch, objections in against.items() if not objections}
    tuned_on = {launch.arguments for launch in against if launch.on[target].tuned}
    losses = _losses(lost, tuned) if lost else ""
    for launch, objections in against.items():
        there, is_tuned = launch.on[target], launch.arguments in tuned_on
        for objection in objections:
            if there.recovery == "autotuner" and launch.arguments in working:
                _as_lost(objection, losses)
            elif there.recovery == "autotuner":
                # The launch that the autotuner makes next is reported for them all.
                objection.severity = None
            elif there.recovery:
                _as_caught(objection, there, retried=launch.arguments in working)
            elif is_tuned and launch.arguments not in working:
                objection.notes += ("none of the autotuner's configurations fits",)
            elif there.tuned:
                objection.notes += (
                    "the autotuner does not catch this error, so one such configuration is enough",
                )


def _losses(lost: Sequence[str], tried: Collection[str]) -> str:
    common = set.intersection(*(set(configuration.split(", ")) for configuration in tried))
    shown = [
        ", ".join(part for part in configuration.split(", ") if part not in common)
        for configuration in lost[:_MOST_LISTED]
    ]
    listed = "; ".join([*shown, "..."] if len(lost) > _MOST_LISTED else shown)
    return f"{len(lost)} of {len(tried)} cannot launch: {listed}"


def _as_lost(objection: Objection, losses: str) -> None:
    objection.severity, objection.outcome, objection.reason = "note", "safe", losses
    objection.says = objection.says_of_all = "loses autotuning configurations"
    objection.notes, objection.label, objection.help = (), None, None


def _as_caught(objection: Objection, there: LaunchContext, *, retried: bool) -> None:
    if there.recovery == "handler" or retried:
        objection.severity, objection.outcome, objection.help = "note", "safe", None
        objection.says = objection.says_of_all = "falls back after a failed launch"
    else:
        objection.severity = "warning"
        objection.notes += ("the program catches every exception here, and does not try the kernel again",)


def _share_cures(line: Sequence[Weighed], order: Sequence[str]) -> None:
    """Gives all objections of a finding one `help`, with the cure for each target's heaviest launch."""
    pairs = [
        (objection, weighed.launch)
        for weighed in line
        for objection in weighed.objections
        if objection.severity in ("error", "warning")
    ]
    findings: dict[object, list[tuple[Objection, DryLaunch]]] = defaultdict(list)
    for objection, launch in sorted(pairs, key=lambda pair: pair[0].weight):
        findings[objection.rule, objection.severity].append((objection, launch))
    for finding in findings.values():
        cures = {
            objection.target.name: launch.on[objection.target.name].cure for objection, launch in finding
        }
        targets: dict[str, list[str]] = defaultdict(list)
        for target in order:
            if cure := cures.get(target):
                targets[cure].append(target)
        text = "; ".join(f"on {', '.join(names)} use {cure}" for cure, names in targets.items())
        for objection, _ in finding if text else ():
            objection.help = f"{text}; that was compiled, and fits"
