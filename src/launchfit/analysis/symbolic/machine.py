"""Executes functions on symbolic values, joining paths wherever they meet."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from launchfit.analysis.ir.flow import Loop
from launchfit.analysis.ir.instructions import BINARY, CASTS, Instruction
from launchfit.analysis.ir.module import IrFunction, Location
from launchfit.analysis.ir.syntax import POINTER, IrError, Operand
from launchfit.analysis.symbolic import cells, loops, objects, reals, scalars, terms
from launchfit.analysis.symbolic.aliasing import AliasWatch
from launchfit.analysis.symbolic.calls import STANDARD
from launchfit.analysis.symbolic.frames import Call, EqualityTest, Frame
from launchfit.analysis.symbolic.globals import Globals
from launchfit.analysis.symbolic.memory import Memory
from launchfit.analysis.symbolic.naming import Namer
from launchfit.analysis.symbolic.null import NullWatch
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.paths import State, join
from launchfit.analysis.symbolic.program import LinkedProgram
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

_DEEPEST_CALL = 48
_LEAST_HELPER_STEPS = 300
"""A helper's allowance once the budget is spent. It is enough for a small constructor or a `min`."""
_DIVISIONS = frozenset(("sdiv", "udiv", "srem", "urem"))
_EXCHANGES = ("add", "sub", "and", "or", "xor")


class Models(Protocol):
    """The hooks through which the machine learns what the functions that it calls do."""

    def known(self, call: Call) -> tuple[Value] | None:
        """Returns a call's result in a tuple if the function has a model, and else None."""

    def unread(self, call: Call) -> Value:
        """Returns the result of a call that has no model and whose body is not run."""

    def loaded(self, address: Value, value: Value, size: int) -> Value:
        """Returns the value to use for a load, which may be more precise than the one in memory."""

    def addressed(self, instruction: Instruction, base: Value) -> None:
        """Observes a getelementptr, which shows the struct that `base` points to."""

    def thrown(self, call: Call, state: State, kind: str = "") -> None:
        """Observes a call that throws, with the state in which it does."""

    def landed(self, pad: Instruction, state: State) -> Value:
        """Returns what a `landingpad` gives."""


class _TooLong(Exception):
    """A call that leads to no launch has used up its steps."""


class Machine:
    """The symbolic interpreter.

    It runs a function's blocks in order, and joins the states that reach each.
    """

    def __init__(
        self,
        program: LinkedProgram,
        variables: Globals,
        memory: Memory,
        models: Callable[["Machine"], Models],
        settle: Callable[[Integer], Integer],
        *,
        most_steps: int,
        most_helper_steps: int,
    ) -> None:
        """Sets up a machine. `settle` turns a test into 0 or 1 if all targets agree on it."""
        self.program, self.variables, self.memory = program, variables, memory
        self._settle = settle
        self.frames: list[Frame] = []
        self.steps, self._terms_made = 0, 0
        self.events: list[object] = []
        """The events that the models have recorded. A trial run of a loop removes its own again."""
        self.tests: dict[object, EqualityTest] = {}
        self.entered: set[IrFunction] = set()
        self.skipped: set[IrFunction] = set()
        """The functions with a body that were called, but not run."""
        self.leads_to_launch: Callable[[IrFunction], bool] = lambda _: False
        """Picks the calls that the run is about. Other functions are helpers, and get fewer steps."""
        self.branched_on_target = False
        """True if the run has branched on a fact about the target."""
        self.namer, self.aliasing = Namer(), AliasWatch()
        self.most_steps, self._most_helper_steps = most_steps, most_helper_steps
        self._nulls, self.nest = NullWatch(), loops.Nest()
        self._too_costly: set[IrFunction] = set()
        self._helper_ends: int | None = None
        self._throws_unless: tuple[Integer, str] | None = None
        self.models = models(self)

    @property
    def over_budget(self) -> bool:
        """True once the steps are used up. No more launchers are then followed, and no loops unrolled."""
        return self.steps > self.most_steps

    def start(self, function: IrFunction, arguments: list[Value], state: State) -> State | None:
        self.frames, self.events, self._helper_ends = [], [], None
        self.aliasing, self.branched_on_target = AliasWatch(), False
        self.entered, self.skipped, self._terms_made = set(), set(), terms.serial()
        return self._run_function(function, arguments, state, unwinds=False)[0]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the terms that another machine builds meanwhile out of this one's count of steps."""
        before = terms.serial()
        try:
            yield
        finally:
            self._terms_made += terms.serial() - before

    def call_pointer(self, call: Call, address: Value) -> None:
        """Calls a function pointer with no arguments, for a model of a function that calls back."""
        frame, callee = self.frames[-1], Instruction("call")
        if after := self._call(frame, callee, call.location.node, [address], call.state.fork(), None):
            call.state.become(after)

    def call_if(self, call: Call, condition: Integer, effect: Callable[[Call], object]) -> None:
        """Applies a model's effect only on the paths where the condition holds."""
        state, endings = call.state, []
        for taken in (state.path.decide(condition), terms.negate(state.path.decide(condition))):
            ways = 1 if isinstance(taken, int) else 2
            endings.append(state.fork(state.path.guarded(taken, call.location, ways)) if taken != 0 else None)
        if endings[0]:
            effect(call._replace(state=endings[0]))
        state.become(join([ending for ending in endings if ending]))

    def throw_unless(self, condition: Integer, kind: str) -> None:
        """Makes the call being modelled throw a standard exception of this kind, unless the condition holds.

        The call throws nothing else.
        """
        self._throws_unless = condition, kind

    def run_body(self, call: Call) -> Value:
        """Runs the callee's own body, for a model that turns out not to apply. The body should be short."""
        assert call.callee
        if after := self._run_function(call.callee, call.arguments, call.state.fork(), unwinds=False)[0]:
            call.state.become(after)
        return after.carried[0] if after else None

    def _run_function(
        self, function: IrFunction, arguments: list[Value], state: State, *, unwinds: bool
    ) -> tuple[State | None, list[State]]:
        """Returns the state in which it returns, and those in which it throws."""
        flow = self.program.flow(function, unwinds=unwinds)
        # These callees may reach a launch through several other files, which is found only later.
        if left_out := flow.dead_callees if self.frames else flow.dead_callees | flow.callees_after_handlers:
            self.skipped.update(filter(None, map(function.module.functions.get, left_out)))
        frame = Frame(function, flow, dict(zip(function.parameter_names, arguments, strict=False)), unwinds)
        self.entered.add(function)
        self.frames.append(frame)
        if function.by_value:
            self._copy_by_value(frame, state)
        if flow.entry in flow.live:
            frame.waiting[flow.entry].append(state)
            self.run_blocks(frame, flow.order)
        self.frames.pop()
        returned, thrown = frame.returned, frame.thrown
        for ending in (*returned, *thrown):
            for local in frame.locals:
                ending.memory.pop(local, None)
        # Events keep their frames alive, so drop what they do not need.
        frame.returned, frame.thrown, frame.values, frame.locals, frame.spellings = [], [], {}, [], {}
        return join(returned) if returned else None, thrown

    def _copy_by_value(self, frame: Frame, state: State) -> None:
        for name, kind in frame.function.by_value.items():
            copy = MemoryObject(size=kind.size)
            content = self.memory.load(state, frame.values[name], kind.size)
            self.namer.note_copy(frame.values[name], copy)
            self.memory.store(state, copy.at(), kind.size, content)
            frame.locals.append(copy)
            frame.values[name] = copy.at()

    def run_blocks(self, frame: Frame, order: list[str | Loop]) -> None:
        for item in order:
            if isinstance(item, Loop):
                if item.header in frame.waiting:
                    loops.run_loop(self, frame, item)
            elif states := frame.waiting.pop(item, None):
                self._run_block(frame, item, join(states))

    def _run_block(self, frame: Frame, label: str, state: State) -> None:
        values, registers, module = frame.values, frame.flow.registers, frame.function.module
        steps = frame.flow.blocks[label]
        # Joining states and building terms are work too, and they are what takes memory.
        made, self._terms_made = self._terms_made, terms.serial()
        self.steps += len(steps) + (self._terms_made - made) // 2
        if self._helper_ends is not None and self.steps > self._helper_ends:
            raise _TooLong
        phis = iter(state.carried)

        def get(operand: Operand) -> Value:
            if isinstance(operand, str):
                return values.get(operand)
            return operand if isinstance(operand, int) else self.variables.value(module, operand)

        for instruction, debug in steps:
            op, operands = instruction.op, instruction.operands
            result: Value = None
            if op == "load":
                if operands[0] in registers:
                    result = values.get(operands[0])
                else:
                    result = self._load(instruction, get(operands[0]), state)
            elif op == "store":
                if operands[1] in registers:
                    stored = values[operands[1]] = get(operands[0])
                    if (
                        isinstance(stored, Symbol)
                        and (stored.role or stored.whole)
                        and label != frame.flow.entry
                    ):
                        self.namer.note_register(operands[1], stored)
                else:
                    self._store(instruction, get(operands[1]), get(operands[0]), state)
            elif op == "alloca":
                if instruction.result in registers:
                    continue
                count = get(operands[0])
                size = instruction.type.size * count if isinstance(count, int) else cells.ENDLESS
                frame.locals.append(MemoryObject(size=size))
                self.namer.note_local(frame.locals[-1], instruction)
                result = frame.locals[-1].at()
            elif op in ("call", "invoke"):
                arguments = list(map(get, operands))
                if (after := self._call(frame, instruction, debug, arguments, state, label)) is None:
                    return
                state, (result,) = after, after.carried
            elif op == "phi":
                result = next(phis)
            elif op == "ret":
                state.carried = (get(operands[0]) if operands else None,)
                frame.returned.append(state)
            elif op == "resume":
                frame.thrown.append(state)
            elif op == "br" and not operands:
                self._jump(frame, label, instruction.labels[0], state)
            elif op == "br" and isinstance(test := get(operands[0]), int):
                frame.decided.add(label)
                self._jump(frame, label, instruction.labels[0 if test else 1], state)
            elif op in ("br", "switch", "indirectbr"):
                exits = _exits(instruction, get(operands[0]) if operands else None)
                for case in exits.values() if op == "switch" else ():
                    self._note_test(case, Location(module, debug), state)
                self._branch(frame, label, exits, Location(module, debug), state)
            elif op == "callbr":
                raise IrError("assembly code jumps")
            else:
                result = self._compute(frame, instruction, list(map(get, operands)), state)
                if op == "icmp" and isinstance(result, Term) and result.has_question:
                    self._note_test(result, Location(module, debug), state)
            if instruction.result:
                values[instruction.result] = result
                if isinstance(result, Symbol) and result.location is None and result.cause:
                    result.location = self._user_location(frame, debug)
            if op == "invoke":
                self._jump(frame, label, instruction.labels[0], state)

    def _note_test(self, condition: Integer, location: Location, state: State) -> None:
        if isinstance(condition, Term) and terms.is_device_fact(condition) and condition.op != "le":
            guards = tuple(guard.condition for guard in state.path.guards if guard.condition.has_question)
            self.tests.setdefault(
                (condition, location, guards), EqualityTest(condition, location, state.path)
            )

    def _user_location(self, frame: Frame, debug: int) -> Location:
        if not frame.function.name.startswith(STANDARD):
            return Location(frame.function.module, debug)
        own = (outer for outer in reversed(self.frames) if not outer.function.name.startswith(STANDARD))
        caller = next(own, frame)
        return Location(caller.function.module, caller.calling_at)

    def _load(self, instruction: Instruction, address: Value, state: State) -> Value:
        kind = instruction.type
        if place := objects.private_slot(address):
            value = cells.read(state.cells(place[0]), place[1], kind.size)
        else:
            value = self.memory.load(state, address, kind.size)
            self.aliasing.loaded(address, kind)
            self._nulls.read_through(address, state)
        if isinstance(value, Symbol) and (value.whole or value.role):
            self.namer.note_load(address, value)
        return self.models.loaded(address, value, kind.size) if isinstance(value, Term) else value

    def _store(self, instruction: Instruction, address: Value, value: Value, state: State) -> None:
        if place := objects.private_slot(address):
            target, offset = place
            state.memory[target] = cells.written(state.cells(target), offset, instruction.type.size, value)
        else:
            self.aliasing.stored(address, instruction.type)
            self.memory.store(state, address, instruction.type.size, value)

    def _compute(self, frame: Frame, instruction: Instruction, operands: list[Value], state: State) -> Value:
        op = instruction.op
        if op == "getelementptr":
            numbers = instruction.numbers
            self.models.addressed(instruction, operands[0])
            address = objects.advance(operands[0], numbers[0])
            for at in range(1, len(operands)):
                position = terms.signed(terms.integer(operands[at]), 64)
                address = objects.index(address, position, numbers[2 * at - 1], numbers[2 * at])
            self.namer.note_address(frame, instruction, operands, address)
            return address
        if op == "trunc" and instruction.type.bits == 32 and instruction.result in frame.flow.dim3_arguments:
            # The members of `dim3` are unsigned, so this is no cast to `int`.
            return terms.integer(operands[0])
        if op in CASTS:
            return scalars.cast(instruction, operands[0])
        if op in ("icmp", "fcmp"):
            if instruction.type is POINTER and operands[1] == 0:
                self._nulls.compared_with_null(operands[0], state)
            return scalars.comparison(instruction, *operands)
        if op in BINARY:
            if op in _DIVISIONS and isinstance(operands[1], Term) and instruction.type.bits:
                # Dividing by zero ends the program.
                is_usable = scalars.is_nonzero(operands[1], instruction.type.bits, signed=op[0] == "s")
                state.path = state.path.checked(state.path.decide(is_usable), None)
            return scalars.binary(instruction, *operands)
        if op == "fneg":
            return reals.binary("fsub", instruction.type.size, reals.constant(-0.0), operands[0])
        if op == "select":
            return terms.choose(terms.truth(operands[0]), operands[1], operands[2])
        if op in ("extractvalue", "insertvalue"):
            whole, at, size = instruction.source_type.size, instruction.numbers[0], instruction.type.size
            if op == "extractvalue":
                return cells.part(operands[0], whole, at, size)
            return cells.pack(cells.written(cells.unpack(operands[0], whole), at, size, operands[1]), whole)
        if op in ("atomicrmw", "cmpxchg"):
            size = instruction.type.size
            if instruction.type.bits and objects.private_slot(operands[0]):
                return self._exchange(instruction, operands, state)
            self.memory.expose(state, [self.memory.load(state, operands[0], size), *operands[1:]])
            self.memory.store(state, operands[0], size, terms.opaque("it is changed atomically", 8 * size))
            return terms.opaque("it is changed atomically", 8 * size)
        if op == "landingpad":
            return self.models.landed(instruction, state)
        return operands[0] if op == "freeze" else terms.opaque(f"`{op}` is not modelled")

    def _exchange(self, instruction: Instruction, operands: list[Value], state: State) -> Value:
        """Runs an atomic operation as a plain one, on an object that no other thread can reach."""
        kind, word = instruction.type, instruction.word
        old = terms.integer(self.memory.load(state, operands[0], kind.size))
        result: Value = old
        new: Value = terms.opaque("it is changed atomically", kind.bits)
        if instruction.op == "cmpxchg":
            swaps = scalars.comparison(Instruction("icmp", type=kind, word="eq"), old, operands[1])
            if word == "weak":
                swaps = terms.all_of((swaps, terms.negate(terms.either(Origin.STATUS))))
            new = terms.choose(swaps, operands[2], old)
            result = cells.pack({0: (kind.size, old), kind.size: (1, swaps)}, 2 * kind.size)
        elif word in _EXCHANGES:
            new = scalars.binary(Instruction(word, type=kind), old, operands[1])
        elif word == "xchg":
            new = operands[1]
        self.memory.store(state, operands[0], kind.size, new)
        return result

    def _call(
        self,
        frame: Frame,
        instruction: Instruction,
        debug: int,
        operands: list[Value],
        state: State,
        label: str | None,
    ) -> State | None:
        frame.calling_at = debug
        location = Location(frame.function.module, debug)
        pad = instruction.labels[1] if instruction.op == "invoke" else None
        handled = frame.flow.before_launch if len(self.frames) == 1 else frame.flow.live
        catching = frame.unwinds or pad in handled
        if not catching and (function := objects.function_at(operands[0])):
            return self._call_one(Call(function, operands[1:], instruction, location, state), None)
        if (choices := terms.arms(operands[0])) is None:
            self.memory.expose(state, operands[:1])
        callees = [arm for arm in choices or () if arm.value != 0 and state.path.decide(arm.condition) != 0]
        configuration, endings, thrown = frame.configuration, [], list[State]()
        for condition, callee in callees or [terms.Arm(1, None)]:
            branch = state
            if len(callees) > 1:
                branch = state.fork(state.path.guarded(condition, location, len(callees)))
                frame.configuration = configuration
            call = Call(objects.function_at(callee), operands[1:], instruction, location, branch)
            if ending := self._call_one(call, thrown if catching else None):
                endings.append(ending)
        for unwinding in thrown:
            unwinding.carried = ()
        if thrown and pad and label:
            self._enter(frame, label, pad, join(thrown))
        elif thrown:
            frame.thrown.append(join(thrown))
        return join(endings) if endings else None

    def _call_one(self, call: Call, thrown: list[State] | None) -> State | None:
        state = call.state
        state.carried = ()
        self.memory.location = self._user_location(self.frames[-1], call.location.node)
        if (result := self.models.known(call)) is None:
            if call.callee and call.name.startswith(STANDARD) and self._forward(call.callee, call):
                return state
            if function := self._body_to_run(call.callee):
                try:
                    after, throws = self._follow(function, call, unwinds=thrown is not None)
                except _TooLong:
                    if self._helper_ends is not None:
                        raise
                else:
                    if thrown is not None:
                        thrown += throws
                    return after
            result = (self.models.unread(call),)
        if self._throws_unless:
            (condition, kind), self._throws_unless = self._throws_unless, None
            if (returns := state.path.decide(condition)) != 1 and thrown is not None:
                ways = 1 if returns == 0 else 2
                thrown.append(state.fork(state.path.guarded(terms.negate(returns), call.location, ways)))
                self.models.thrown(call, thrown[-1], kind)
            if returns == 0:
                return None
            if returns != 1:
                path = state.path
                state.path = (
                    path.checked(returns, call.location)
                    if thrown is None
                    else path.guarded(returns, call.location, 2)
                )
        elif thrown is not None and (call.callee is None or call.callee.may_throw):
            if call.name.startswith(("__cxa_throw", "__cxa_rethrow")) or "__throw_" in call.name:
                self.models.thrown(call, state)
                thrown.append(state)
                return None
            if _may_throw(call.name):
                throws_here = terms.either(Origin.STATUS, "whether code that was not read throws")
                thrown.append(state.fork(state.path.guarded(throws_here, call.location, 2)))
                self.models.thrown(call, thrown[-1])
                state.path = state.path.guarded(terms.negate(throws_here), call.location, 2)
        state.carried = result
        return state

    def _forward(self, callee: IrFunction, call: Call) -> bool:
        """Completes a call without running it if the callee only returns an argument. Says whether it did."""
        if (found := self.program.forwarding(callee)) is None or found.position >= len(call.arguments):
            return False
        self.steps += found.steps
        call.state.carried = (call.arguments[found.position],)
        return True

    def _body_to_run(self, callee: IrFunction | None) -> IrFunction | None:
        # Another file reports its own launches, but its opt-ins may be for this file's kernels.
        if callee and self.program.launches_elsewhere(callee):
            self.skipped.add(callee)
            return None
        if (function := callee and self.program.definition(callee)) is None:
            return None
        is_launcher = self.leads_to_launch(function)
        if (
            function in self._too_costly
            or len(self.frames) >= _DEEPEST_CALL
            or [frame.function for frame in self.frames].count(function) >= 2
            or (is_launcher and self.over_budget)
            or (not is_launcher and self.program.graph(function.module).launches(function))
        ):
            self.skipped.add(function)
            return None
        return function

    def _follow(self, function: IrFunction, call: Call, *, unwinds: bool) -> tuple[State | None, list[State]]:
        if self._helper_ends is not None or self.leads_to_launch(function):
            return self._run_function(function, call.arguments, call.state, unwinds=unwinds)
        depth, events = len(self.frames), len(self.events)
        self._helper_ends = self.steps + (
            _LEAST_HELPER_STEPS if self.over_budget else self._most_helper_steps
        )
        try:
            return self._run_function(function, call.arguments, call.state.fork(), unwinds=unwinds)
        except (_TooLong, IrError) as error:
            del self.frames[depth:], self.events[events:]
            self._too_costly.add(function)
            self.skipped.add(function)
            raise _TooLong from error
        finally:
            self._helper_ends = None

    def _branch(
        self, frame: Frame, label: str, exits: dict[str, Integer], location: Location, state: State
    ) -> None:
        path = state.path
        if len(exits) > 1:
            self.branched_on_target |= any(
                isinstance(test, Term) and test.has_question for test in exits.values()
            )
            if not terms.symbols_of(*exits.values()):
                frame.decided.add(label)
            exits = {target: path.decide(self._settled_for_targets(test)) for target, test in exits.items()}
            if 1 in exits.values():
                exits = {target: 1 for target, condition in exits.items() if condition == 1}
        live = {target: when for target, when in exits.items() if when != 0 and target in frame.flow.live}
        if any(when != 0 and target not in live for target, when in exits.items()):
            path = path.checked(terms.any_of(live.values()), location)
        if len(live) == 1:
            state.path = path
            self._enter(frame, label, next(iter(live)), state)
            return
        for target, condition in live.items():
            self._enter(frame, label, target, state.fork(path.guarded(condition, location, len(live))))

    def _jump(self, frame: Frame, source: str, target: str, state: State) -> None:
        if target in frame.flow.live:
            self._enter(frame, source, target, state)

    def _settled_for_targets(self, condition: Integer) -> Integer:
        """Decides a test on which all targets agree, so that code for other targets is not run."""
        return self._settle(condition) if terms.is_device_fact(condition) else condition

    def _enter(self, frame: Frame, source: str, target: str, state: State) -> None:
        carried = []
        for instruction, _ in frame.flow.blocks[target]:
            if instruction.op != "phi":
                break
            operand = instruction.operands[instruction.labels.index(source)]
            is_local = isinstance(operand, str)
            module = frame.function.module
            carried.append(
                frame.values.get(str(operand)) if is_local else self.variables.value(module, operand)
            )
        state.carried = tuple(carried)
        frame.waiting[target].append(state)


def _may_throw(name: str) -> bool:
    """Says whether a function may throw.

    The runtimes are written in C, though their headers do not say so.
    """
    return not name.startswith(("cuda", "__cuda", "hip", "__hip", "__cxa_", "llvm."))


def _exits(instruction: Instruction, value: Value) -> dict[str, Integer]:
    """Returns the condition for going to each successor."""
    first, *others = instruction.labels
    if instruction.op == "br":
        if others == [first]:
            return {first: 1}
        taken = terms.truth(value)
        return {others[0]: terms.negate(taken), first: taken}
    if instruction.op == "indirectbr":
        chooser = terms.opaque("a computed goto picks the way")
        return {target: terms.compare("eq", chooser, at) for at, target in enumerate(instruction.labels)}
    value = terms.signed(terms.integer(value), instruction.type.bits)
    cases = [terms.compare("eq", value, number) for number in instruction.numbers]
    ways: dict[str, list[Integer]] = defaultdict(list)
    for target, case in zip(others, cases, strict=True):
        ways[target].append(case)
    ways[first].append(terms.negate(terms.any_of(cases)))
    return {target: terms.any_of(conditions) for target, conditions in ways.items()}
