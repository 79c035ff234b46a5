"""The parts of the C++ library that are not read: strings, streams, and the containers made of nodes."""

import re

from launchfit.analysis.models.c_library import Model
from launchfit.analysis.models.effects import (
    describe_call,
    has_result_slot,
    overwrite_pointee,
    pointer_arguments,
    result_of,
)
from launchfit.analysis.models.unread import call_unread, changes_parameters, describes_input
from launchfit.analysis.symbolic import objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.terms import Origin, Symbol, Value

_OUTPUT = re.compile(r"_ZNSo|_ZSt(ls|4endl|16__ostream)|_ZNK?5nvtx3")
_SELF_CONTAINED = re.compile(
    r"_ZNK?St(7__cxx11|8__detail)?\d+(_Hash|unordered_|_Rb_tree|mapI|setI|basic_(string|[io]?stream|[io]?fstream)"
    r"|_Node_|_Map_base|to_string|runtime_error|logic_error|invalid_argument|out_of_range|chrono)"
    r"|_ZNK?Si|_ZSt(pl|rs|\d+__throw_|\d+_Rb_tree)"
)
_CALLS_BACK = re.compile(r"Ul|\$_\d|St8function|PF|_ptrI")
"""In a symbol: lambdas, function types and owning pointers, through which a container may run other code."""
_STRING_TO_NUMBER = re.compile(r"_ZNSt7__cxx11\d+sto(i|u?ll?)E")
_VECTOR_SIZE = re.compile(r"_ZNKSt6vectorI(?!b).*E(4size|5empty)Ev$")
_LARGEST_SIZE = (1 << 63) - 1


def model_for(name: str) -> Model | None:
    if _OUTPUT.match(name):
        return _output
    if _STRING_TO_NUMBER.match(name):
        return lambda machine, call: result_of(call, Origin.INPUT, describe_call(machine, call, 1))
    if _VECTOR_SIZE.match(name):
        return _vector_size
    if _SELF_CONTAINED.match(name):
        return call_unread if _CALLS_BACK.search(name) else _self_contained
    return None


def _output(machine: Machine, call: Call) -> Value:
    if has_result_slot(call):
        overwrite_pointee(machine, call, call.arguments[0], None)
    return result_of(call, Origin.UNREAD)


def _self_contained(machine: Machine, call: Call) -> Value:
    """It writes only to its object, its result and its mutable arguments, and keeps what it is given."""
    memory, addresses = machine.memory, pointer_arguments(call)
    own = int(has_result_slot(call))
    if call.name.startswith("_ZN") and not call.name.startswith("_ZNK"):
        own += 1
    written = addresses if changes_parameters(call.name) else addresses[:own]
    is_input = not written and describes_input(call)
    name = describe_call(machine, call) if not written and call.instruction.type.bits else ""
    escaped = set(memory.escaped)
    for target in (each for address in addresses if written for each in pointees(address)):
        memory.expose(call.state, [value for _, value in call.state.cells(target).values()])
    for address in written:
        size = call.callee.dereferenceable.get(call.arguments.index(address)) if call.callee else None
        overwrite_pointee(
            machine, call, address, size, Origin.INPUT if "rs" in call.name[4:7] else Origin.UNREAD
        )
    # A container can keep a kernel, but not launch it. Who takes it out launches an unknown pointer.
    kernels = {
        each for each in memory.escaped - escaped if each.name in machine.program.graph(each.module).kernels
    }
    memory.escaped -= kernels
    memory.shelved |= kernels
    if written:
        memory.havoc_wild(call.state, "a container has changed")
    return result_of(call, Origin.INPUT if is_input else Origin.UNREAD, name)


def _vector_size(machine: Machine, call: Call) -> Value:
    """The distance between two unknown pointers is a count of its own."""
    vector, state = call.arguments[0], call.state
    start, end = (machine.memory.load(state, objects.advance(vector, at), 8) for at in (0, 8))
    if not (isinstance(start, Symbol) and isinstance(end, Symbol)):
        return machine.run_body(call)
    if start not in end.parts:
        size = end.parts[start] = end.sibling((0, _LARGEST_SIZE))
        size.name = describe_call(machine, call).replace("empty()", "size()")
    return end.parts[start] if call.name.endswith("sizeEv") else terms.compare("eq", end.parts[start], 0)
