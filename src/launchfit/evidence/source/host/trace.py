"""Runs a file's entry points, and then their callers, and collects the launches and settings that they meet.

The lowest functions that other files can call are run first, on unknown arguments. Where the program shows
all callers of one, the runs of those callers replace its own, as long as they are no less precise.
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
"""The budget for a file's own entry points.

Past it, the launchers still to be called are read on their own.
"""
LEAST_STEPS = 30_000
"""The budget that each entry point gets, however many steps the others took."""
_STEPS_FOR_A_KERNEL = 5_000
_MOST_CALLER_STEPS = 400_000
_MOST_STEPS_OF_ONE_CALLER = 100_000
_MOST_LEVELS = 10
_LONGEST_CALLER = 2_500
"""The size of the longest caller that is run, in lines of IR."""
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
    """True if the program calls the entry point from places that were not followed."""


class _Callers(NamedTuple):
    functions: list[IrFunction]
    relays: Collection[IrFunction] = ()
    """The functions between these callers and the function that they lead to."""


@dataclass
class Trace:
    contexts: list[Context] = field(default_factory=list)
    written: list[Context] = field(default_factory=list)
    """The launches of the lowest entry points, though their callers may never get there."""
    unread: list[EntryRun] = field(default_factory=list)
    escaped: set[str] = field(default_factory=set)
    """The kernels that unread code may launch."""
    with_exposed_limit: set[str] = field(default_factory=set)
    """The kernels whose largest block size some function hands to the rest of the program."""


class Tracer:
    def __init__(self, executor: Executor) -> None:
        program = executor.machine.program
        self._program, self._graph = program, program.graph(program.home)
        self._executor = executor
        self._runs: dict[IrFunction, EntryRun] = {}
        self._by_kernel: dict[IrFunction, dict[str | None, list[Event]]] = {}
        self._callers: dict[IrFunction, list[IrFunction]] = {}
        """Maps a function to its callers, if they were all run."""
        self._above: set[IrFunction] = set()
        """The functions of other files that lead to this one's launchers."""
        self._too_long: set[IrFunction] = set()
        """The entry points that no caller's run could finish.

        Such a run can still show one is never called.
        """

    def trace(self) -> Trace:
        result = Trace()
        lowest = self._run_lowest(result)
        self._run_callers(list(lowest))
        result.with_exposed_limit = {
            kernel for run in self._runs.values() for kernel in run.kernels_with_exposed_limit
        }
        # A caller that was cut short has made its settings from values that it had lost.
        used = dict.fromkeys((*lowest, *(caller for callers in self._callers.values() for caller in callers)))
        apply_earlier_settings(
            [event for function in used for event in self._runs[function].events], self._executor.variables
        )
        self._by_kernel = {function: self._own_events(run) for function, run in self._runs.items()}
        kernels = dict.fromkeys(kernel for events in self._by_kernel.values() for kernel in events)
        open_entries = {function for function in lowest if self._program.is_open(function)}
        for kernel in kernels:
            contexts = (
                context
                for function in lowest
                for context in self._contexts(function, kernel, ())
                if not (context.entry is function and self._is_covered_below(context, lowest))
            )
            result.contexts += _thinned(
                {context.event: context for context in contexts}.values(), open_entries
            )
        own = (
            Context(event, function, self._is_called(function))
            for function in lowest
            for kernel, events in self._by_kernel[function].items()
            for event in events
            if kernel and isinstance(event, LaunchEvent)
        )
        written = defaultdict(list)
        for context in own:
            if not self._is_covered_below(context, lowest):
                written[context.event.kernel].append(context)
        result.written = [context for group in written.values() for context in _thinned(group, open_entries)]
        if any(
            isinstance(context.event, LaunchEvent) and context.event.kernel is None
            for context in result.contexts
        ):
            taken = {
                self._graph.kernels[name] for name in self._graph.address_taken & self._graph.kernels.keys()
            }
            shelved = (held.name for held in self._executor.machine.memory.held_in_containers)
            result.escaped |= (taken - kernels.keys()) | {
                self._graph.kernels.get(name, "") for name in shelved
            }
        return result

    def _is_covered_below(self, context: Context, lowest: Collection[IrFunction]) -> bool:
        """Returns whether a costly context passes through a lower entry point.

        That entry point decides how far its callers count.
        """
        between = (call.frame.function for call in context.event.stack[:-1])
        is_covered = any(
            function in lowest and function.exported and not self._program.is_open(function)
            for function in between
        )
        return is_covered and _symbolic_count([context]) > 0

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
        # A file that instantiates hundreds of kernels runs its helpers again for each.
        most_steps = MOST_STEPS + _STEPS_FOR_A_KERNEL * len(graph.kernels)
        direct = [
            *graph.kernels,
            *(name for name in graph.launching if name in home.functions and not home.functions[name].text),
        ]
        nearest = self._nearest_exported(direct)
        queue = [launcher for launcher in launchers if launcher.name.startswith(_STATIC_CONSTRUCTOR)]
        queue += (
            launcher for launcher in launchers if launcher in nearest or self._program.is_open(launcher)
        )
        queue += graph.launchers(in_tables)
        origin, lowest = Origin.INPUT, dict[IrFunction, None]()
        while queue:
            for function in queue:
                lowest[function] = None
                steps = max(most_steps - machine.steps, LEAST_STEPS)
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
                callee.name for run in self._runs.values() for callee in run.skipped if callee.module is home
            }
            missed |= {escaped.name for escaped in machine.memory.escaped if escaped.module is home}
            entered = {callee.name for run in self._runs.values() for callee in run.entered}
            queue = [
                launcher
                for launcher in graph.launchers(missed | (graph.address_taken - entered))
                if launcher not in lowest
            ]
            origin = Origin.UNREAD
            result.escaped = {graph.kernels[name] for name in missed & graph.kernels.keys()}
        result.escaped |= {graph.kernels[name] for name in in_tables & graph.kernels.keys()}
        return lowest

    def _in_open_tables(self) -> set[str]:
        """Returns the names that other code can reach through a virtual table or a non-constant variable."""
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
        """Returns the nearest callers of these names, within this file, that other files can call."""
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
        """Returns whether a function is called by name from the program itself, not from outside it."""
        if function.exported or self._program.is_bound(function):
            return function.name != "main" and not self._program.is_open(function)
        graph = self._program.graph(function.module)
        return bool(graph.users(function.name)) and not graph.is_passed_around(function)

    def _callers_of(self, function: IrFunction) -> list[IrFunction] | None:
        """Returns a function's callers, or None if some are hidden, or they are too many or too long."""
        elsewhere = self._program.users_elsewhere(function) if function.exported else []
        if elsewhere is None or not self._is_called(function):
            return None
        found: dict[IrFunction, None] = {}
        for module, name in ((function.module, function.name), *elsewhere):
            graph = self._program.graph(module)
            if graph.is_passed_around(module.functions[name]):
                return None
            found |= dict.fromkeys(module.functions[user] for user in sorted(graph.users(name)))
        is_small = self._program.has_main or all(
            caller.text.count("\n") <= _LONGEST_CALLER for caller in found
        )
        return list(found) if is_small and 0 < len(found) <= _MOST_CALLERS else None

    def _run_callers(self, functions: list[IrFunction]) -> None:
        machine = self._executor.machine
        last_step = machine.steps + (
            _MOST_CALLER_STEPS if self._program.has_main else _MOST_STEPS_OF_ONE_CALLER
        )
        runs = (self._runs[function] for function in functions)
        self._too_long = {
            run.function for run in runs if run.steps > _MOST_STEPS_OF_ONE_CALLER and not run.numbers
        }

        def runs_cover(function: IrFunction, callers: _Callers) -> bool:
            for caller in callers.functions:
                if (steps := min(last_step - machine.steps, _MOST_STEPS_OF_ONE_CALLER)) > 0:
                    self._run(caller, Origin.INPUT, steps, is_caller=True)
            runs = [self._runs.get(caller) for caller in callers.functions]
            return all(
                run and not (run.failure or self._was_cut(run, function, callers.relays)) for run in runs
            )

        for level in range(_MOST_LEVELS):
            wanted = (
                function
                for function in functions
                if function not in self._callers and self._may_learn(function, level)
            )
            callers = {function: found for function in wanted if (found := self._callers_of(function))}
            outermost = {function: self._past_relays(found) for function, found in callers.items()}
            for function, found in callers.items():
                for choice in (outermost[function], _Callers(found)):
                    if runs_cover(function, choice):
                        self._callers[function] = choice.functions
                        break
            functions = list(
                dict.fromkeys(caller for low in callers for caller in self._callers.get(low, ()))
            )

    def _past_relays(self, callers: list[IrFunction]) -> _Callers:
        """Replaces each relay among the callers with its own callers.

        A relay is a lambda, or a private function that takes numbers. It tells little when run alone.
        """

        def beyond(function: IrFunction) -> list[IrFunction]:
            takes_numbers = function.is_private and any(
                parameter.type.bits for parameter in function.parameters
            )
            is_relay = takes_numbers or function.name.startswith("_ZZ")
            return (is_relay and self._callers_of(function)) or []

        every = reachable(callers, beyond)
        self._above.update(every)
        ends = sorted(
            (function for function in every if not beyond(function)), key=lambda function: function.name
        )
        return _Callers(ends, every - {*ends}) if 0 < len(ends) <= _MOST_CALLERS else _Callers(callers)

    def _was_cut(self, run: EntryRun, function: IrFunction, relays: Collection[IrFunction]) -> bool:
        """Returns whether a caller's run skipped a call on the way to a launch.

        That is a call of a relay, of this function, or from this function onward.
        """
        above = {caller.name: caller for caller in self._above if caller.exported}

        def body(callee: IrFunction) -> IrFunction:
            """Returns a function's definition. One skipped before its file was loaded has only a name."""
            if callee.text:
                return callee
            return above.get(callee.name) or self._program.home.functions.get(callee.name, callee)

        def callees(caller: IrFunction) -> Iterable[IrFunction]:
            known = caller.module.functions
            return filter(self._is_wanted, (body(known[name]) for name in caller.mentions if name in known))

        skipped = [callee for callee in map(body, run.skipped) if callee.text and self._is_wanted(callee)]
        on_the_way = {*relays, *reachable([function], callees)} if skipped else ()
        return any(
            callee in on_the_way or self._program.graph(callee.module).is_passed_around(callee)
            for callee in skipped
        )

    def _may_learn(self, function: IrFunction, level: int) -> bool:
        """Returns whether a function's callers are worth running.

        Its direct callers are, since they may pick a launch by GPU.
        """
        run = self._runs[function]
        launches = [event for event in run.events if isinstance(event, LaunchEvent)]
        if level == 0 or not launches:
            return level == 0 and not run.failure
        sized_by = terms.symbols_of(*(value for launch in launches for value in launch.shape.values()))
        tested = terms.symbols_of(*(fact.condition for launch in launches for fact in launch.path.guards))
        return self._program.has_main or bool(run.numbers & (sized_by | tested))

    def _own_events(self, run: EntryRun) -> dict[str | None, list[Event]]:
        found = defaultdict(list)
        events = [event for event in run.events if isinstance(event, Event)]
        for event in self._merged(
            [event for event in events if event.stack[0].location.module is self._program.home]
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
        above = [
            context for caller in callers for context in self._contexts(caller, kernel, (function, *below))
        ]
        above = list({context.event: context for context in above}.values())
        is_too_many = _symbolic_count(above) > max(_MOST_OPEN_CONTEXTS, 2 * _symbolic_count(own))
        return own if own and (is_too_many or _vagueness(above) > _vagueness(own)) else above

    def _merged(self, events: list[Event]) -> list[Event]:
        """Merges the launches that a wrapper makes with the same sizes by either of two calls."""
        groups: defaultdict[object, list[LaunchEvent]] = defaultdict(list)
        for event in events:
            if isinstance(event, LaunchEvent):
                naming = (self._graph.names_kernel(call.frame.function, event.kernel) for call in event.stack)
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
    """Keeps only a few of the costly contexts that pass through an open entry point.

    Such an entry point is run on any arguments, so the paths through it can only add witnesses.
    """
    kept, extra = [], 0
    for context in contexts:
        between = (call.frame.function for call in context.event.stack[:-1])
        if not (_symbolic_count([context]) and any(function in entries for function in between)):
            kept.append(context)
        elif extra < _MOST_OPEN_CONTEXTS and _weight(context.event) <= _HEAVIEST_EXTRA:
            kept.append(context)
            extra += 1
    return kept


def _weight(event: Event) -> int:
    sizes = event.shape.values() if isinstance(event, LaunchEvent) else ()
    return sum(size.weight for size in sizes if isinstance(size, Term))


def _symbolic_count(contexts: list[Context]) -> int:
    """Counts the launches whose sizes hold unknowns, and so need the solver."""
    events = (context.event for context in contexts)
    return sum(
        isinstance(event, LaunchEvent) and bool(terms.symbols_of(*event.shape.values())) for event in events
    )


def _vagueness(contexts: list[Context]) -> int:
    """Returns 2 if a size holds what is not modelled, 1 if it holds an unknown with no name, and else 0."""
    launches = (context.event for context in contexts if isinstance(context.event, LaunchEvent))
    values = (
        value for launch in launches for value in (*launch.shape.grid, *launch.shape.block, launch.shape.smem)
    )
    symbols = [term for term in terms.subterms(*values, through_conditions=False) if isinstance(term, Symbol)]
    return max(
        (2 if symbol.origin == Origin.OPAQUE else int(not symbol.name) for symbol in symbols), default=0
    )
