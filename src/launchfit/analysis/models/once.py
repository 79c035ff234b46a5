"""Settings that are made only on a first call, as in `if (!done) { set(); done = true; }`."""

from collections import defaultdict
from collections.abc import Sequence

from launchfit.analysis.models.events import NOT_SET, Attribute, FlagEvent, LaunchEvent, SettingEvent
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.globals import Globals
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.paths import PathCondition
from launchfit.analysis.symbolic.terms import Integer, Origin, Term, Value


def apply_earlier_settings(events: Sequence[object], variables: Globals) -> None:
    """Completes launches with settings from earlier calls.

    Where a flag is only ever set along with a setting, a set flag means that the setting was made.
    """
    settings: dict[tuple[str | None, Attribute], list[SettingEvent]] = defaultdict(list)
    tests: dict[MemoryObject, set[Term | None]] = defaultdict(set)
    for event in events:
        if isinstance(event, SettingEvent):
            settings[event.kernel, event.attribute].append(event)
        elif isinstance(event, FlagEvent) and event.variable not in variables.multiply_written:
            tests[event.variable].add(_test_of(event, variables))
    flag_tests = {test: group for group in tests.values() for test in group if test}

    def completed(value: Integer, made: list[SettingEvent]) -> Integer:
        guarding = {_last_guard(setting.path) for setting in made}
        first_times = {test for test in guarding if test in flag_tests and flag_tests[test] <= guarding}
        return terms.integer(_with_earlier(value, first_times, _any_of(made), {})) if first_times else value

    for event in events:
        if isinstance(event, LaunchEvent):
            opt_in = completed(event.shape.opt_in, settings[event.kernel, "smem"])
            event.shape = event.shape._replace(
                opt_in=opt_in,
                inherits_opt_in=event.shape.inherits_opt_in or opt_in is not event.shape.opt_in,
                carve_out=completed(event.shape.carve_out, settings[event.kernel, "carve-out"]),
                large_clusters=completed(
                    event.shape.large_clusters, settings[event.kernel, "large-clusters"]
                ),
            )


def _test_of(event: FlagEvent, variables: Globals) -> Term | None:
    for fact in reversed(event.path.guards):
        wholes = ((symbol.whole or (symbol,))[0] for symbol in fact.condition.symbols)
        if any(variables.flags.get(whole) is event.variable for whole in wholes):
            return fact.condition
    return None


def _last_guard(path: PathCondition) -> Term | None:
    real = (fact.condition for fact in reversed(path.guards))
    return next(
        (condition for condition in real if condition.origin > Origin.STATUS or condition.has_question), None
    )


def _any_of(made: list[SettingEvent]) -> Value:
    """Returns the value of one of these settings, as an earlier call made it."""
    chosen = None
    for value in dict.fromkeys(setting.value for setting in made):
        earlier = terms.substituted(value, Globals.renaming(value))
        chosen = terms.choose(
            terms.either(Origin.HISTORY, "an earlier call made the setting"), earlier, chosen
        )
    return chosen


def _with_earlier(value: Value, first_times: set[Term], earlier: Value, done: dict[Term, Value]) -> Value:
    if not (isinstance(value, Term) and value.op == "if"):
        return value
    if value not in done:
        test, *sides = value.args
        for at, taken in enumerate((test, terms.negate(test))):
            if terms.negate(taken) in first_times:
                sides[at] = terms.on_arms(sides[at], lambda arm: earlier if arm == NOT_SET else arm)
        done[value] = terms.choose(test, *(_with_earlier(side, first_times, earlier, done) for side in sides))
    return done[value]
