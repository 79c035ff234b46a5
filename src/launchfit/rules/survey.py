"""Makes findings by comparing a binary's builds. Its launches are not known, so none is an error."""

from collections.abc import Iterator, Sequence

from launchfit.cpp.names import template_name
from launchfit.facts.risks import Drop, StubKernel, Survey
from launchfit.results.finding import Finding

_STUB_WORDS = {"empty": "does nothing", "trap": "only traps", "assert": "seems only to assert or print"}


def drop_findings(survey: Survey, cause: str) -> Iterator[Finding]:
    for group in (drops for drops in survey.drops if drops[0].cause == cause):
        worst = group[0]
        low, high, name = worst.lowest, worst.highest, survey.name_of(worst.symbol)
        by_registers = cause == "registers"
        notes = [
            f"it takes {low.registers} registers a thread there"
            if by_registers
            else "its bound is lower there"
        ]
        if not worst.like_for_like:
            notes.append("the other build has far less code, so it may not do the same work")
        yield Finding(
            rule="registers" if by_registers else "exceeds-bound",
            severity="warning" if by_registers else "note",
            kernel=name,
            targets=_targets(group, survey),
            file=worst.file,
            message=f"{template_name(name)} launches with at most {low.threads} threads "
            f"on {', '.join(low.targets)}, but {high.threads} on {', '.join(high.targets)}",
            notes=(*notes, "the binary does not say what block size it is launched with"),
            help="judge the block size that you use with --block KERNEL=N",
            instantiations=tuple(survey.name_of(drop.symbol) for drop in group),
        )


def stub_findings(survey: Survey, rule: str, *kinds: str) -> Iterator[Finding]:
    for group in (stubs for stubs in survey.stubs if stubs[0].stub in kinds):
        first, targets = group[0], _targets(group, survey)
        name = survey.name_of(first.symbol)
        contrast = ", but has a body for other GPUs" if first.body_elsewhere else ""
        yield Finding(
            rule=rule,
            severity="note",
            kernel=name,
            targets=targets,
            file=first.file,
            message=f"{template_name(name)} {_STUB_WORDS[first.stub]} on {', '.join(targets)}{contrast}",
            notes=("stubs are often deliberate, and never launched",),
            instantiations=tuple(survey.name_of(stub.symbol) for stub in group),
        )


def _targets(group: Sequence[Drop] | Sequence[StubKernel], survey: Survey) -> tuple[str, ...]:
    found = {name for risk in group for name in risk.targets}
    return tuple(name for name in survey.targets if name in found)
