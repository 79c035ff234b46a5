"""Decides how sure it is that a size breaks a limit, and so at what severity a launch rule reports it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from launchfit.facts.kernel import Attempt
from launchfit.facts.site import Size, Span
from launchfit.model.judge import kernel_refusals
from launchfit.model.vendors import vendor_of
from launchfit.model.verdict import Limit
from launchfit.results.finding import Related, Severity
from launchfit.results.report import Outcome
from launchfit.rules import conditions, observed
from launchfit.rules.rule import RULE_OF, Argument, InputLimit, Objection

Level = Literal["proved", "in part", "by dispatch", "run-time", "unclear"]

_SUREST_FIRST: tuple[Level, ...] = ("proved", "in part", "by dispatch", "run-time", "unclear")
_REPORTED_AS: dict[Level, tuple[Severity | None, str, Outcome]] = {
    "proved": ("error", "cannot launch", "fails"),
    "in part": ("warning", "may fail to launch", "unknown"),
    "by dispatch": ("note", "would fail, unless the host never picks it,", "unknown"),
    "run-time": (None, "", "unknown"),
    "unclear": (None, "", "unknown"),
}


class Excess(NamedTuple):
    level: Level
    span: Span
    limit: int = 0
    limits: tuple[InputLimit, ...] = ()
    """The limits on the inputs that keep the size within `limit`."""

    @property
    def value(self) -> int:
        """Returns the size to report: the one that an input reaches, or else the span's lower end."""
        return self.span.low if self.span.reached is None else self.span.reached


def over(size: Size, limit: int, *, on_every_gpu: bool = False) -> Excess | None:
    """Returns the surest way in which a size exceeds a limit, if any does.

    With `on_every_gpu`, the limit holds on all GPUs, so a choice by GPU cannot avoid it.
    """
    always = all(span.low > limit for span in size)

    def level(span: Span) -> Level:
        is_seen = (span.reached or 0) > limit and span.basis in ("constant", "checked")
        if not (is_seen or always) or (span.basis == "unclear" and span.unknown):
            return "run-time" if span.basis == "run-time" else "unclear"
        if span.dispatch and (span.dispatch.likely or not on_every_gpu):
            return "by dispatch"
        if span.dispatch or span.unproved:
            return "in part"
        return "proved" if always or span.given or span.basis == "constant" else "in part"

    found = [Excess(level(span), span, limit) for span in size if span.may_exceed(limit)]
    surest = min(found, key=lambda excess: (doubtfulness(excess), -excess.value), default=None)
    return surest and surest._replace(limits=conditions.from_above(size, limit))


def doubtfulness(found: Excess) -> int:
    return _SUREST_FIRST.index(found.level)


def within(size: Size, limit: int) -> Size:
    """Returns the spans that an earlier rule, with this limit, does not refuse outright."""
    return tuple(span for span in size if span.low <= limit)


def objection(
    limit: Limit,
    attempt: Attempt,
    found: Excess,
    argument: Argument,
    what: str,
    unit: str,
    reason: str,
    help: str | None = None,
) -> Objection:
    """Builds the objection to an excess.

    `what` names the size, as in "the block size", and `unit` is what it counts.
    """
    severity, says, outcome = _REPORTED_AS[found.level]
    span = found.span
    related = [Related(place.file, place.line, "called from here") for place in span.callers]
    if span.checked_at and span.basis == "checked":
        related.insert(0, Related(span.checked_at.file, span.checked_at.line, "the size is limited here"))
    notes = _runtime_says(limit, attempt)
    if found.level == "by dispatch" and span.dispatch:
        notes = [f"the launch depends on {span.dispatch.label}, which may choose by GPU"]
        if place := span.dispatch.place:
            related.insert(0, Related(place.file, place.line, "this test could not be evaluated"))
    elif severity and span.unproved:
        notes.append(f"no input is proved to get there: {span.unproved.text}")
    elif severity and span.witness:
        notes.append(f"it fails with {span.witness}")
    beyond = f"above that {what} passes {found.limit:,}"
    if severity is None:
        reason = (
            f"{what} is known only at run time"
            if found.level == "run-time"
            else f"{what} could not be worked out"
        )
    result = Objection(
        rule=RULE_OF[limit],
        severity=severity,
        kernel=attempt.kernel,
        target=attempt.target,
        site=attempt.site,
        outcome=outcome,
        says=says,
        reason=reason,
        label=_label(found, unit, attempt),
        argument=argument,
        notes=tuple(notes),
        help=help,
        related=tuple(related),
        weight=found.value,
        excess=(span, found.limit),
        size=what,
        witness=span.witness,
        cause=span.unknown or span.unproved,
        input=span.growth.input if span.growth else None,
        is_gated=bool(attempt.sizes.dispatch),
    )
    if severity and (doubt := observed.doubt(attempt, limit)):
        result.add_doubt(doubt)
    conditions.attach(result, found.limits, beyond)
    if result.is_only_a_limit and (check := span.allowed_at) and not (span.dispatch and span.dispatch.likely):
        result.severity = "warning"
        result.related = (Related(check.file, check.line, "this lets larger inputs through"), *result.related)
    return result


def against_wraps(limit: Limit, attempt: Attempt, argument: Argument) -> Iterator[Objection]:
    for wrap in (wrap for wrap in attempt.sizes.wraps if wrap.size.startswith(argument)):
        if limits := conditions.from_above([wrap.number], wrap.most):
            what = "the dynamic shared memory" if argument == "smem" else wrap.size
            found = Excess("run-time", wrap.number, wrap.most)
            result = objection(limit, attempt, found, argument, what, "", "", "work the size out in 64 bits")
            result.wraps = True
            yield conditions.attach(result, limits, f"above that {what} wraps in 32 bits")


def against_kernel_limits(rule: str, attempt: Attempt) -> Iterator[Objection]:
    """Yields an objection for each limit of this rule that the kernel breaks at any launch size."""
    build = attempt.build
    for refusal in kernel_refusals(build.usage.kernel, build.target) if build and build.usage else ():
        if RULE_OF[refusal.limit] == rule:
            yield at_any_size(refusal.limit, attempt, refusal.reason)


def at_any_size(limit: Limit, attempt: Attempt, reason: str, help: str | None = None) -> Objection:
    """Builds the objection to a launch that fails whatever its sizes."""
    found = Excess("proved", Span(0, 0, "constant", dispatch=attempt.sizes.dispatch))
    if attempt.sizes.dispatch:
        found = found._replace(level="by dispatch")
    result = objection(limit, attempt, found, "block", "", "", reason, help)
    result.label = result.argument = None
    return result


def _runtime_says(limit: Limit, attempt: Attempt) -> list[str]:
    vendor = vendor_of(attempt.target)
    if vendor.launch.runtime_says is None or limit == "required-block":
        return []
    return [f"{vendor.language} will say: {vendor.launch.runtime_says(limit, attempt.kernel.cuda_release)}"]


def unknown(rule: str, attempt: Attempt, reason: str, argument: Argument | None = None) -> Objection:
    return Objection(
        rule=rule,
        severity=None,
        kernel=attempt.kernel,
        target=attempt.target,
        site=attempt.site,
        outcome="unknown",
        says="",
        argument=argument,
        reason=reason,
    )


def _label(found: Excess, unit: str, attempt: Attempt) -> str:
    span = found.span
    if span.basis == "constant":
        return f"{span.low:,} {unit}" + (" (as given)" if span.given else "")
    if span.high is None or span.basis != "checked":
        return f"at least {span.low:,} {unit}" if span.low > 1 else "known only at run time"
    place = span.checked_at
    where = f" (checked at line {place.line})" if place and place.file == attempt.site.place.file else ""
    return f"up to {found.value:,} {unit}{where}"
