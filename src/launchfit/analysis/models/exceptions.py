"""Models of exceptions and `dynamic_cast`, which both go by the classes' type information."""

import re
from zlib import crc32

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.ir.syntax import Address
from launchfit.analysis.models.effects import result_of
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.paths import State
from launchfit.analysis.symbolic.terms import Origin, Term, Value

_STANDARD_BASES = {
    "exception": None,
    **dict.fromkeys(
        ("logic_error", "runtime_error", "bad_alloc", "bad_cast", "bad_function_call"), "exception"
    ),
    **dict.fromkeys(("invalid_argument", "domain_error", "length_error", "out_of_range"), "logic_error"),
    **dict.fromkeys(("range_error", "overflow_error", "underflow_error", "system_error"), "runtime_error"),
    "bad_array_new_length": "bad_alloc",
}
_THROWER = re.compile(r"_ZSt\d+__throw_([a-z_]+?)(_fmt)?(PKcz?|[vi])$")
_TYPE_IN_VTABLE = -8


def _standard(name: str) -> str:
    return f"_ZTISt{len(name)}{name}"


_BASES = {_standard(name): base and _standard(base) for name, base in _STANDARD_BASES.items()}


def _ancestry(module: IrModule, name: str | None) -> list[str] | None:
    """Returns a type and its bases, if each has at most one, so that all share one address."""
    found = []
    while name:
        found.append(name)
        text = module.variables.get(name, "")
        if name in _BASES or re.fullmatch("_ZTI[a-z]", name):
            name = _BASES.get(name)
        elif "__si_class_type_info" in text:
            name = min((used for used in module.mentions(name) if used.startswith("_ZTI")), default=None)
        elif "17__class_type_info" in text or "__enum_type_info" in text:
            name = None
        else:
            return None
    return found


def _selector(name: str) -> int:
    return crc32(name.encode()) >> 1 | 1


class Exceptions:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._in_flight = MemoryObject(size=16, serial=-1).at()
        """The address of an object that holds the current exception's address and its index in `_types`."""
        self._types: list[list[str] | None] = [None]
        self.models = {
            "llvm.eh.typeid.for": self._type_number,
            "llvm.eh.typeid.for.p0": self._type_number,
            "__cxa_begin_catch": self._caught,
            "__cxa_get_exception_ptr": self._caught,
            "__dynamic_cast": self._cast,
        }

    def thrown(self, call: Call, state: State, kind: str = "") -> None:
        """Records the exception that a call throws in this state. `kind` names one that a model throws."""
        module, exception, name = call.location.module, None, None
        if call.name == "__cxa_throw":
            exception, name = call.arguments[0], _named(call, 1)
        elif found := _THROWER.match(call.name):
            name = _standard(found[1])
        elif kind:
            name = _standard(kind)
        ancestry = _ancestry(module, name) if name else None
        if ancestry not in self._types:
            self._types.append(ancestry)
        if exception is None or not ancestry:
            self._machine.memory.expose(state, [exception])
            exception = terms.opaque("it is an exception that is not known")
        state.memory[self._in_flight.args[0]] = {0: (8, exception), 8: (8, self._types.index(ancestry))}

    def landed(self, pad: Instruction, state: State) -> Value:
        """Returns what a `landingpad` gives: the exception, and which of its clauses takes it."""
        exception, kind = (
            self._machine.memory.load(state, objects.advance(self._in_flight, at), 8) for at in (0, 8)
        )
        names = [operand.name if isinstance(operand, Address) else None for operand in pad.operands]

        def selector(number: Value) -> Value:
            if not (isinstance(number, int) and (ancestry := self._types[number])) or pad.word:
                return terms.opaque("the exception's type is not known", 32)
            # `catch (...)` compares no selector.
            return next((_selector(name or "") for name in names if name is None or name in ancestry), 0)

        return cells.pack({0: (8, exception), 8: (4, terms.on_arms(kind, selector))}, 16)

    def _type_number(self, call: Call) -> Value:
        return _selector(_named(call, 0) or "")

    def _caught(self, call: Call) -> Value:
        return call.arguments[0]

    def _cast(self, call: Call) -> Value:
        load, wanted = self._machine.memory.load, _named(call, 2)

        def of_type(address: Value, info: Value) -> Value:
            name = info.args[0].symbol if isinstance(info, Term) and info.op == "pointer" else None
            if not (name and wanted and (ancestry := _ancestry(call.location.module, name))):
                self._machine.memory.expose(call.state, [address])
                return result_of(call, Origin.UNREAD)
            return address if wanted in ancestry else 0

        def cast(address: Value) -> Value:
            if address == 0:
                return 0
            info = load(call.state, objects.advance(load(call.state, address, 8), _TYPE_IN_VTABLE), 8)
            return terms.on_arms(info, lambda arm: of_type(address, arm))

        return terms.on_arms(call.arguments[0], cast)


def _named(call: Call, at: int) -> str | None:
    operand = call.instruction.operands[at + 1]
    return operand.name if isinstance(operand, Address) else None
