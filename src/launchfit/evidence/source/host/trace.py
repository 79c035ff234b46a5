"""Runs a file's entry points, and then their callers, and collects the launches and settings that they meet.

The lowest functions that other files can call are run first, on unknown arguments. Where the program shows
all who call one, the runs of those callers replace its own, as long as they tell no less.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from launchfit.analysis.ir.module import IrFunction
from launchfit.analysis.models.events import LaunchEvent, LibraryEvent, SettingEvent
from launchfit.analysis.models.execution import EntryRun, Executor
from launchfit.analysis.models.once import apply_earlier_settings
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.paths import join_paths
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term
from launchfit.graph import reachable

MOST_STEPS = 1_000_000
"""For a file's own entry points. Past it, the launchers still to be called are read on their own."""
LEAST_STEPS = 30_000
"""For each entry point, however many the others took."""
_MOST_CALLER_STEPS = 400_000
_MOST_STEPS_OF_ONE_CALLER = 100_000
_MOST_LEVELS = 10
_LONGEST_CALLER = 2_500
"""In lines of IR."""
_MOST_CALLERS = 32
_MOST_OPEN_CONTEXTS = 8
_HEAVIEST_EXTRA = 500
_STATIC_CONSTRUCTOR = "_GLOBAL__sub_I_"

Event = LaunchEvent | LibraryEvent | SettingEvent


class Context(NamedTuple):
    """One way to reach a launch or a setting."""

    event: Event
    entry: IrFunction
    has_unread_callers: bool
    """Whether the program calls the entry point from places that were not followed."""


class _Callers(NamedTuple):
    functions: list[IrFunction]
    relays: Collection[IrFunction] = ()
    """Those between them and the function that they lead to."""


@dataclass
class Trace:
    contexts: list[Context] = field(default_factory=list)
    written: list[Context] = field(default_factory=list)
    """The launches of the lowest entry points, though their callers may never get there."""
    unread: list[EntryRun] = field(default_factory=list)
    escaped: set[str] = field(default_factory=set)
    """The kernels that unread code may launch."""
    told_of: set[str] = field(default_factory=set)
    """Those whose largest block some function hands to the rest of the program."""


class Tracer:
    def __init__(self, executor: Executor) -> None:
        program = executor.machine.program
        self._program, self._graph = program, program.graph(program.home)
        self._executor = executor
        self._runs: dict[IrFunction, EntryRun] = {}
        self._by_kernel: dict[IrFunction, dict[str | None, list[Event]]] = {}
        self._callers: dict[IrFunction, list[IrFunction]] = {}
        """Of each function whose callers were all run."""
        self._above: set[IrFunction] = set()
        """The functions of other files that lead to this one's launchers."""
        self._too_long: set[IrFunction] = set()
        """Entry points that no caller's run could finish. It can still show that they are never called."""

    def trace(self) -> Trace:
        result = Trace()
        lowest = self._run_lowest(result)
        self._run_callers(list(lowest))
        result.told_of = {kernel for run in self._runs.values() for kernel in run.kernels_with_exposed_limit}
        # A caller that was cut short has made its settings from values that it had lost.
        used = dict.fromkeys((*lowest, *(each for callers in self._callers.values() for each in callers)))
        apply_earlier_settings(
            [each for one in used for each in self._runs[one].events], self._executor.variables
        )
        self._by_kernel = {function: self._own_events(run) for function, run in self._runs.items()}
        kernels = dict.fromkeys(kernel for events in self._by_kernel.values() for kernel in events)
        open_entries = {each for each in lowest if self._program.is_open(each)}
        for kernel in kernels:
            contexts = (
                each
                for function in lowest
                for each in self._contexts(function, kernel, ())
                if not (each.entry is function and self._is_told_below(each, lowest))
            )
            result.contexts += _thinned({each.event: each for each in contexts}.values(), open_entries)
        own = (
            Context(event, function, self._is_called(function))
            for function in lowest
            for kernel, events in self._by_kernel[function].items()
            for event in events
            if kernel and isinstance(event, LaunchEvent)
        )
        written = defaultdict(list)
        for each in own:
            if not self._is_told_below(each, lowest):
                written[each.event.kernel].append(each)
        result.written = [each for group in written.values() for each in _thinned(group, open_entries)]
        if any(isinstance(each.event, LaunchEvent) and each.event.kernel is None for each in result.contexts):
            taken = {
                self._graph.kernels[name] for name in self._graph.address_taken & self._graph.kernels.keys()
            }
            shelved = (each.name for each in self._executor.machine.memory.held_in_containers)
            result.escaped |= (taken - kernels.keys()) | {
                self._graph.kernels.get(name, "") for name in shelved
            }
        return result

    def _is_told_below(self, context: Context, lowest: Collection[IrFunction]) -> bool:
        """Whether a costly context passes through an entry point that decides how far its callers count."""
        between = (each.frame.function for each in context.event.stack[:-1])
        is_covered = any(
            each in lowest and each.exported and not self._program.is_open(each) for each in between
        )
        return is_covered and _open_ones([context]) > 0

    def _is_wanted(self, function: IrFunction) -> bool:
        is_own = function.module is self._program.home
        return function.name in self._graph.launching if is_own else function in self._above

    def _run(self, function: IrFunction, origin: Origin, steps: int, *, is_caller: bool = False) -> EntryRun:
        def is_followed(callee: IrFunction) -> bool:
            return self._is_wanted(callee) and callee not in self._too_long

        if function not in self._runs:
            self._runs[function] = self._executor.run(
                function, origin, steps, is_followed, is_caller=is_caller
            )
        return self._runs[function]

    def _run_lowest(self, result: Trace) -> dict[IrFunction, None]:
        graph, machine, home = self._graph, self._executor.machine, self._program.home
        launchers = graph.launchers(graph.launching)
        in_tables = self._in_open_tables()
        direct = [
            *graph.kernels,
            *(name for name in graph.launching if name in home.functions and not home.functions[name].text),
        ]
        nearest = self._nearest_exported(direct)
        queue = [each for each in launchers if each.name.startswith(_STATIC_CONSTRUCTOR)]
        queue += (each for each in launchers if each in nearest or self._program.is_open(each))
        queue += graph.launchers(in_tables)
        origin, lowest = Origin.INPUT, dict[IrFunction, None]()
        while queue:
            for function in queue:
                lowest[function] = None
                steps = max(MOST_STEPS - machine.steps, LEAST_STEPS)
                run = self._run(
                    function, origin, min(steps, _MOST_CALLER_STEPS) if function.name == "main" else steps
                )
                for event in run.events if function.name.startswith(_STATIC_CONSTRUCTOR) else ():
                    if isinstance(event, SettingEvent) and not (
                        event.path.guards or terms.symbols_of(event.value)
                    ):
                        self._executor.set_at_start(event)
            # What is left was handed to other code, or is called from code that could not be run.
            result.unread = [run for run in self._runs.values() if run.failure]
            missed = {name for run in result.unread for name in run.function.mentions}
            missed |= {
                each.name for run in self._runs.values() for each in run.skipped if each.module is home
            }
            missed |= {each.name for each in machine.memory.escaped if each.module is home}
            entered = {each.name for run in self._runs.values() for each in run.entered}
            queue = [
                each
                for each in graph.launchers(missed | (graph.address_taken - entered))
                if each not in lowest
            ]
            origin = Origin.UNREAD
            result.escaped = {graph.kernels[name] for name in missed & graph.kernels.keys()}
        result.escaped |= {graph.kernels[name] for name in in_tables & graph.kernels.keys()}
        return lowest

    def _in_open_tables(self) -> set[str]:
        """What other code can reach through a virtual table, or through a variable that is not a constant."""
        home, found = self._program.home, set[str]()
        for name in (self._graph.launching & home.variables.keys()) - self._graph.kernels.keys():
            table = home.variable(name)
            if name.startswith("llvm."):
                continue
            uses = self._program.uses(home, name) if table.is_private and not table.constant else None
            is_closed = table.is_private and not (uses and (uses.writers or uses.escapes))
            if not is_closed:
                found |= home.mentions(name)
        return found

    def _nearest_exported(self, names: Iterable[str]) -> set[IrFunction]:
        """The first functions of this file above these that other files can call."""
        queue, found = list(names), set()
        seen = set(queue)
        for name in queue:
            for user in self._graph.users(name) - seen:
                seen.add(user)
                if (function := self._program.home.functions.get(user)) and function.exported:
                    found.add(function)
                else:
                    queue.append(user)
        return found

    def _is_called(self, function: IrFunction) -> bool:
        """Whether the program itself is what calls it, by name."""
        if function.exported or self._program.is_bound(function):
            return function.name != "main" and not self._program.is_open(function)
        graph = self._program.graph(function.module)
        return bool(graph.users(function.name)) and not graph.is_passed_around(function)

    def _callers_of(self, function: IrFunction) -> list[IrFunction] | None:
        """None unless the program shows them all, and they are not too many or too long."""
        elsewhere = self._program.users_elsewhere(function) if function.exported else []
        if elsewhere is None or not self._is_called(function):
            return None
        found: dict[IrFunction, None] = {}
        for module, name in ((function.module, function.name), *elsewhere):
            graph = self._program.graph(module)
            if graph.is_passed_around(module.functions[name]):
                return None
            found |= dict.fromkeys(module.functions[user] for user in sorted(graph.users(name)))
        is_small = self._program.has_main or all(each.text.count("\n") <= _LONGEST_CALLER for each in found)
        return list(found) if is_small and 0 < len(found) <= _MOST_CALLERS else None

    def _run_callers(self, functions: list[IrFunction]) -> None:
        machine = self._executor.machine
        last_step = machine.steps + (
            _MOST_CALLER_STEPS if self._program.has_main else _MOST_STEPS_OF_ONE_CALLER
        )
        runs = (self._runs[each] for each in functions)
        self._too_long = {
            run.function for run in runs if run.steps > _MOST_STEPS_OF_ONE_CALLER and not run.numbers
        }

        def tell_of(function: IrFunction, callers: _Callers) -> bool:
            for caller in callers.functions:
                if (steps := min(last_step - machine.steps, _MOST_STEPS_OF_ONE_CALLER)) > 0:
                    self._run(caller, Origin.INPUT, steps, is_caller=True)
            runs = [self._runs.get(caller) for caller in callers.functions]
            return all(
                run and not (run.failure or self._was_cut(run, function, callers.relays)) for run in runs
            )

        for level in range(_MOST_LEVELS):
            wanted = (
                each for each in functions if each not in self._callers and self._may_learn(each, level)
            )
            callers = {function: found for function in wanted if (found := self._callers_of(function))}
            outermost = {function: self._past_relays(found) for function, found in callers.items()}
            for function, found in callers.items():
                for choice in (outermost[function], _Callers(found)):
                    if tell_of(function, choice):
                        self._callers[function] = choice.functions
                        break
            functions = list(dict.fromkeys(each for low in callers for each in self._callers.get(low, ())))

    def _past_relays(self, callers: list[IrFunction]) -> _Callers:
        """A lambda, or a private function that takes numbers, tells little alone. Its callers run it too."""

        def beyond(function: IrFunction) -> list[IrFunction]:
            takes_numbers = function.is_private and any(each.type.bits for each in function.parameters)
            is_relay = takes_numbers or function.name.startswith("_ZZ")
            return (is_relay and self._callers_of(function)) or []

        every = reachable(callers, beyond)
        self._above.update(every)
        ends = sorted((each for each in every if not beyond(each)), key=lambda each: each.name)
        return _Callers(ends, every - {*ends}) if 0 < len(ends) <= _MOST_CALLERS else _Callers(callers)

    def _was_cut(self, run: EntryRun, function: IrFunction, relays: Collection[IrFunction]) -> bool:
        """Whether a caller's run left out a call of a relay, of this function, or from it to a launch."""
        above = {each.name: each for each in self._above if each.exported}

        def body(each: IrFunction) -> IrFunction:
            """One that was skipped before its file was loaded is known by its name alone."""
            if each.text:
                return each
            return above.get(each.name) or self._program.home.functions.get(each.name, each)

        def callees(caller: IrFunction) -> Iterable[IrFunction]:
            known = caller.module.functions
            return filter(self._is_wanted, (body(known[name]) for name in caller.mentions if name in known))

        skipped = [each for each in map(body, run.skipped) if each.text and self._is_wanted(each)]
        on_the_way = {*relays, *reachable([function], callees)} if skipped else ()
        return any(
            each in on_the_way or self._program.graph(each.module).is_passed_around(each) for each in skipped
        )

    def _may_learn(self, function: IrFunction, level: int) -> bool:
        """Whether its callers are worth their time. The first of them may pick a launch by GPU."""
        run = self._runs[function]
        launches = [event for event in run.events if isinstance(event, LaunchEvent)]
        if level == 0 or not launches:
            return level == 0 and not run.failure
        sized_by = terms.symbols_of(*(value for each in launches for value in each.shape.values()))
        tested = terms.symbols_of(*(fact.condition for each in launches for fact in each.path.guards))
        return self._program.has_main or bool(run.numbers & (sized_by | tested))

    def _own_events(self, run: EntryRun) -> dict[str | None, list[Event]]:
        found = defaultdict(list)
        events = [each for each in run.events if isinstance(each, Event)]
        for event in self._merged(
            [each for each in events if each.stack[0].location.module is self._program.home]
        ):
            found[event.kernel].append(event)
        return found

    def _contexts(
        self, function: IrFunction, kernel: str | None, below: tuple[IrFunction, ...]
    ) -> list[Context]:
        events = self._by_kernel[function].get(kernel, [])
        is_called = bool(events) and self._is_called(function)
        own = [Context(event, function, is_called) for event in events]
        callers = self._callers.get(function)
        if not callers or not {function, *below}.isdisjoint(callers):
            return own
        above = [each for caller in callers for each in self._contexts(caller, kernel, (function, *below))]
        above = list({each.event: each for each in above}.values())
        is_too_many = _open_ones(above) > max(_MOST_OPEN_CONTEXTS, 2 * _open_ones(own))
        return own if own and (is_too_many or _vagueness(above) > _vagueness(own)) else above

    def _merged(self, events: list[Event]) -> list[Event]:
        """A wrapper that launches the same sizes by either of two calls makes one launch."""
        groups: defaultdict[object, list[LaunchEvent]] = defaultdict(list)
        for event in events:
            if isinstance(event, LaunchEvent):
                naming = (self._graph.names_kernel(each.frame.function, event.kernel) for each in event.stack)
                namer = next((at for at, names in enumerate(naming) if names), 0)
                # The frame below the one that names the kernel is one call of the wrapper.
                wrapper_call = event.stack[namer - 1].frame if namer else (event.stack, event.path.guards)
                groups[event.kernel, wrapper_call, event.shape].append(event)
        merged: list[Event] = [event for event in events if not isinstance(event, LaunchEvent)]
        for group in groups.values():
            paths = list({event.path.guards: event.path for event in reversed(group)}.values())
            group[0].path = join_paths(paths)[0] if len(paths) > 1 else paths[0]
            merged.append(group[0])
        return merged


def _thinned(contexts: Iterable[Context], entries: Collection[IrFunction]) -> list[Context]:
    """An open entry point is run on any arguments, so the ways through it can only add witnesses."""
    kept, extra = [], 0
    for context in contexts:
        between = (each.frame.function for each in context.event.stack[:-1])
        if not (_open_ones([context]) and any(each in entries for each in between)):
            kept.append(context)
        elif extra < _MOST_OPEN_CONTEXTS and _weight(context.event) <= _HEAVIEST_EXTRA:
            kept.append(context)
            extra += 1
    return kept


def _weight(event: Event) -> int:
    sizes = event.shape.values() if isinstance(event, LaunchEvent) else ()
    return sum(each.weight for each in sizes if isinstance(each, Term))


def _open_ones(contexts: list[Context]) -> int:
    """How many of them the solver will have work with."""
    events = (each.event for each in contexts)
    return sum(
        isinstance(each, LaunchEvent) and bool(terms.symbols_of(*each.shape.values())) for each in events
    )


def _vagueness(contexts: list[Context]) -> int:
    """2 if a size holds what is not modelled, 1 if it holds an unknown with no name."""
    launches = (each.event for each in contexts if isinstance(each.event, LaunchEvent))
    values = (value for each in launches for value in (*each.shape.grid, *each.shape.block, each.shape.smem))
    symbols = [each for each in terms.subterms(*values, through_conditions=False) if isinstance(each, Symbol)]
    return max((2 if each.origin == Origin.OPAQUE else int(not each.name) for each in symbols), default=0)
