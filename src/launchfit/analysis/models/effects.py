"""The building blocks of models: unknown results, and writes through arguments."""

import re
from collections.abc import Callable

from launchfit.analysis.ir.syntax import POINTER
from launchfit.analysis.symbolic import cells, intervals, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.naming import member
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Origin, Role, Symbol, Value
from launchfit.cpp.names import bare_name, demangle

Model = Callable[[Machine, Call], Value]

_PREFIX = re.compile(r"^__isoc\d+_")


def callee_name(call: Call) -> str:
    name = bare_name(demangle(call.name).removesuffix(" const")).rpartition(" ")[2]
    return _PREFIX.sub("", name) or "a function pointer"


def not_read(call: Call) -> str:
    return f"`{callee_name(call)}` was not read" if call.callee else "a function pointer is not known"


def result_of(call: Call, origin: Origin, name: str = "") -> Value:
    kind = call.instruction.type
    cause = "" if origin == Origin.INPUT else not_read(call)
    result = Symbol(origin, intervals.window(kind.bits or 64, signed=True), name=name, cause=cause)
    return terms.truth(result) if kind.bits == 1 else result


def has_result_slot(call: Call) -> bool:
    """Says whether a call's first argument is the `sret` slot in which it builds its result."""
    return bool(call.callee and " sret(" in call.callee.signature)


def pointer_arguments(call: Call) -> list[Value]:
    typed = zip(call.arguments, call.instruction.argument_types, strict=False)
    return [value for value, kind in typed if kind is POINTER and value != 0]


def describe_call(machine: Machine, call: Call, most_arguments: int = 4) -> str:
    """Returns a call as source text, such as `x.size(0)`, or an empty string if an argument has no name."""
    spellings = []
    for value, kind in list(zip(call.arguments, call.instruction.argument_types, strict=False))[
        :most_arguments
    ]:
        spellings.append(machine.namer.name_at(value) if kind is POINTER else spelt(value, most=6) or "")
    if not (call.callee and all(spellings)):
        return ""
    name = callee_name(call)
    if call.name.startswith("_ZNK") and spellings:
        name = member(spellings.pop(0), name)
    plain = (text[2:-1] if text.startswith("(*") and text.endswith(")") else text for text in spellings)
    return f"{name}({', '.join(plain)})"


def overwrite_pointee(
    machine: Machine,
    call: Call,
    address: Value,
    size: int | None,
    origin: Origin = Origin.UNREAD,
    role: Role = Role.PLAIN,
) -> None:
    """Writes an unknown through a pointer. With no size, it covers the object from there to its end."""
    cause = "" if origin == Origin.INPUT else f"`{callee_name(call)}` writes it"
    if (places := objects.dereference_arms(address)) is None:
        machine.memory.expose(call.state, [address])
        machine.memory.havoc(call.state, cause)
    for _, place in places or ():
        first = place.offset if isinstance(place.offset, int) else max(place.first, -cells.ENDLESS)
        length = size or cells.ENDLESS - first
        # Only as a part of a larger unknown does it get its name and width when it is read.
        unknown = cells.part(Symbol(origin, cause=cause, role=role), length + 1, 0, length)
        assert isinstance(unknown, Symbol)
        unknown.whole[0].location = machine.memory.location  # type: ignore[index]
        if size and not isinstance(place.offset, int):
            # A member of an array's element leaves the other members as they are.
            machine.memory.store(call.state, address, size, unknown)
        else:
            machine.memory.overwrite(call.state, place.target, first, length, unknown)


def give_to_unread_code(machine: Machine, call: Call, *, only_reads: bool = False) -> None:
    machine.memory.expose(call.state, call.arguments)
    for address in () if only_reads else pointer_arguments(call):
        for target in pointees(address) or [
            place.target for _, place in objects.dereference_arms(address) or ()
        ]:
            target.is_touched = True
            if target.is_global:
                overwrite_pointee(machine, call, target.at(), None)
    machine.memory.havoc(call.state, not_read(call))


def written_at_any_time(machine: Machine, call: Call) -> Value:
    """Models a call that keeps its arguments, for the GPU or another thread to write at any time."""
    for target in machine.memory.reachable(call.state, call.arguments[has_result_slot(call) :]):
        target.is_wild |= not target.is_constant
    give_to_unread_code(machine, call)
    return status_code()


def status_code() -> Symbol:
    return Symbol(Origin.STATUS, intervals.window(31, signed=False))
