"""Models a function that has no model and is not read. It may write all it can reach, and need not return."""

import re

from launchfit.analysis.models.effects import (
    describe_call,
    give_to_unread_code,
    not_read,
    pointer_arguments,
    result_of,
)
from launchfit.analysis.symbolic import objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.intervals import ANYTHING
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term, Value
from launchfit.cpp.names import demangle, short_name

_CONSTANT_PARAMETER = re.compile(r" const[*&]|CUstream_st\*")
_CONSTRUCTOR_OR_DESTRUCTOR = re.compile(r"_ZN.*[CD][012][EI]")


def call_unread(machine: Machine, call: Call) -> Value:
    only_reads = takes_only_constants(call.name)
    is_accessor = only_reads and describes_input(call) and not (call.callee and call.callee.text)
    name = describe_call(machine, call) if call.instruction.type.size else ""
    give_to_unread_code(machine, call, only_reads=only_reads)
    if not call.instruction.type.size:
        _note_possible_abort(call)
        return None
    return result_of(call, Origin.INPUT if is_accessor else Origin.UNREAD, name)


def takes_only_constants(symbol: str) -> bool:
    """Says whether a C++ signature says that the function does not change its arguments."""
    if not symbol.startswith("_Z") or (symbol.startswith("_ZN") and not symbol.startswith("_ZNK")):
        return False
    return not changes_parameters(symbol)


def changes_parameters(symbol: str) -> bool:
    signature = demangle(symbol).removesuffix(" const")
    parameters = _CONSTANT_PARAMETER.sub("", signature[len(short_name(signature)) :])
    return "*" in parameters or "&" in parameters


def describes_input(call: Call) -> bool:
    """Says whether a call is given only the caller's own data, as `tensor.size(0)` is."""
    places = [objects.dereference_arms(address) for address in pointer_arguments(call)]
    targets = [place.target for choices in places for _, place in choices or ()]
    is_input = (
        target.origin == Origin.INPUT and not (target.is_touched or target.is_global) for target in targets
    )
    return bool(targets) and all(places) and all(is_input)


def _note_possible_abort(call: Call) -> None:
    """Marks the path as passing a call that may abort on a failed check.

    No witness may then rest on the call's arguments or on the way to it.
    """
    path = call.state.path
    typed = zip(call.arguments, call.instruction.argument_types, strict=False)
    numbers: list[Value] = [value for value, kind in typed if kind.bits and isinstance(value, Term)]
    if not _CONSTRUCTOR_OR_DESTRUCTOR.match(call.name):
        for number in numbers or ([0] if path.guards else []):
            least = Symbol(Origin.UNREAD, ANYTHING, cause=not_read(call), location=call.location)
            path = path.checked(terms.compare("le", least, number), call.location)
    call.state.path = path
