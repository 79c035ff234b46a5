"""Runs every rule on a kernel's facts, whatever evidence gave them, and gives each launch its verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from launchfit.facts.dry_launch import FailedAllocation
from launchfit.facts.kernel import Attempt, KernelFacts
from launchfit.facts.risks import Survey
from launchfit.results.finding import Finding
from launchfit.results.report import LaunchRecord, worst
from launchfit.rules import all_rules, conditions, excess, observed
from launchfit.rules.records import launch_record
from launchfit.rules.rule import Objection, Rule


class JudgedLaunch(NamedTuple):
    record: LaunchRecord
    objections: list[Objection]
    """The objections to this launch, without those against the kernel."""


class Judgement(NamedTuple):
    objections: list[Objection]
    """The objections that become findings."""
    launches: list[JudgedLaunch]


def judge_kernel(kernel: KernelFacts) -> Judgement:
    rules = [rule for rule in all_rules().values() if rule.needs in kernel.provides]
    general = [
        objection for rule in rules if rule.against_kernel for objection in rule.against_kernel(kernel)
    ]
    judged = {target.name for target in kernel.targets}
    general = [objection for objection in general if objection.target.name in judged]
    launches = []
    for site in kernel.sites:
        own = [
            objection
            for target in kernel.targets
            if (sizes := site.sizes.get(target.name))
            for objection in _against(
                Attempt(kernel, site, sizes, target, kernel.builds.get(target.name)), rules
            )
        ]
        conditions.raise_uneven(own := conditions.without_needless_wraps(own))
        launches.append(JudgedLaunch(launch_record(kernel, site, [*general, *own]), own))
    every = [*general, *(objection for launch in launches for objection in launch.objections)]
    return Judgement([objection for objection in every if objection.severity], launches)


def judge_survey(survey: Survey) -> list[Finding]:
    rules = all_rules().values()
    return [finding for rule in rules if rule.against_survey for finding in rule.against_survey(survey)]


def judge_allocations(failed: Sequence[FailedAllocation]) -> list[Finding]:
    rules = all_rules().values()
    return [
        finding for rule in rules if rule.against_allocations for finding in rule.against_allocations(failed)
    ]


def _against(attempt: Attempt, rules: Sequence[Rule]) -> list[Objection]:
    name, seen = attempt.target.name, attempt.site.observed
    if seen and name in seen.decided_targets:
        return observed.as_it_ran(attempt, seen, lambda: _tested(attempt, rules))
    found = _on_build(attempt, rules)
    if same_name_builds := attempt.kernel.same_name_builds.get(name):
        return _agreed(
            [found, *(_on_build(replace(attempt, build=build), rules) for build in same_name_builds)]
        )
    return found


def _tested(attempt: Attempt, rules: Sequence[Rule]) -> list[Objection]:
    return [objection for rule in rules if rule.against_launch for objection in rule.against_launch(attempt)]


def _on_build(attempt: Attempt, rules: Sequence[Rule]) -> list[Objection]:
    site, build, found = attempt.site, attempt.build, _tested(attempt, rules)
    if site.unread:
        return [
            excess.unknown("", attempt, site.unread),
            *(objection for objection in found if objection.severity),
        ]
    if build is None:
        return [excess.unknown("", attempt, attempt.kernel.why_absent(attempt.target)), *found]
    if lacking := build.lacking or site.lacking.get(attempt.target.name):
        return [
            *(objection for objection in found if objection.severity),
            excess.unknown("", attempt, lacking),
        ]
    if cause := attempt.sizes.not_modelled:
        found.append(excess.unknown("", attempt, cause.text))
        found[-1].cause = cause
    return found


def _agreed(alternatives: list[list[Objection]]) -> list[Objection]:
    """Merges the objections to kernels of one name.

    The launch runs only one of them, so nothing is sure unless it holds for them all.
    """
    if len({worst(objection.outcome for objection in found) for found in alternatives}) == 1:
        return alternatives[0]
    gravest = max(
        alternatives, key=lambda found: (any(objection.severity for objection in found), bool(found))
    )
    for objection in gravest:
        objection.add_doubt("several compiled kernels have this name, and only some of them are affected")
    return gravest
