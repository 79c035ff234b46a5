"""Objects to a size below the least that any GPU takes: a side of 0, or a negative number."""

from collections.abc import Iterator

from msgspec.structs import replace

from launchfit.facts.kernel import Attempt
from launchfit.facts.site import Size, Size3, Span
from launchfit.model.verdict import Limit
from launchfit.rules import conditions, excess
from launchfit.rules.rule import RULE_OF, Argument, Objection


def against_zero(limit: Limit, attempt: Attempt, argument: Argument, sides: Size3) -> Iterator[Objection]:
    for axis, size in zip("xyz", sides, strict=True):
        yield from against_less(limit, attempt, argument, f"{argument}.{axis}", size, 1)


def against_less(
    limit: Limit, attempt: Attempt, argument: Argument, what: str, size: Size, least: int
) -> Iterator[Objection]:
    if not (short := [span for span in size if span.low < least]):
        return
    always = all(not span.may_exceed(least - 1) for span in size)
    found = min((excess.Excess(_level(span, always), span) for span in short), key=excess.doubtfulness)
    seen = found.span.low if found.span.reached_below is None else found.span.reached_below
    if found.level in ("run-time", "unclear"):
        reason = f"{what} may be {'0' if least else 'negative'}"
        result = excess.unknown(RULE_OF[limit], attempt, reason, argument)
        result.cause = found.span.unknown or found.span.unproved
    else:
        help = "round the size up, or skip a launch with nothing to do"
        found = found._replace(span=replace(found.span, witness=found.span.empty_witness))
        result = excess.objection(
            limit, attempt, found, argument, what, "", f"{what} is at least {least}", help
        )
        result.label, result.weight = f"{what} is {seen:,}", 0
    result.witness = found.span.empty_witness
    yield conditions.attach(
        result, conditions.from_below(short, least), f"below that {what} is under {least}"
    )


def _level(span: Span, always: bool) -> excess.Level:
    is_seen = span.reached_below is not None or (span.basis == "constant" and span.reached is not None)
    is_doubted = span.dispatch or span.unproved
    if not is_seen or span.basis in ("run-time", "unclear") or (is_doubted and not always):
        return "run-time" if span.basis == "run-time" else "unclear"
    if is_doubted:
        return "by dispatch" if span.dispatch and span.dispatch.likely else "in part"
    if always or span.given or span.basis == "constant":
        return "proved"
    # A clamp of `n / 4` is 0 for a small `n`, as `n / 4` is. No check allowed that, so it is only a limit.
    return "run-time" if span.growth and span.growth.stages and not span.checked_at else "in part"
