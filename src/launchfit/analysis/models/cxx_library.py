"""Models of the parts of the C++ library that are not read: strings, streams and node-based containers.

A function that may run the program's own code, as a container does an element's constructor, is read.
"""

import re

from launchfit.analysis.models import tables
from launchfit.analysis.models.effects import (
    Model,
    describe_call,
    has_result_slot,
    overwrite_pointee,
    pointer_arguments,
    result_of,
)
from launchfit.analysis.models.text import origin_of_result
from launchfit.analysis.models.unread import changes_parameters, describes_input
from launchfit.analysis.symbolic import objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.terms import Origin, Symbol, Value

_OUTPUT = re.compile(r"_ZNSo|_ZSt(ls|4endl|16__ostream)|_ZNK?5nvtx3")
_TEXT = re.compile(
    r"_ZNK?St(7__cxx11)?\d+(basic_(string(stream)?|[io]?stream|[io]stringstream|[io]?fstream)I|to_string)"
    r"|_ZNK?Si|_ZSt(pl|rs|7getline)Ic"
)
_SELF_CONTAINED = re.compile(
    r"_ZNK?St(8__detail)?\d+(_Hash|unordered_|_Rb_treeI|mapI|setI|_Map_base"
    r"|runtime_error|logic_error|invalid_argument|out_of_range|length_error|overflow_error|chrono3_V2)"
    r"|_ZSt(\d+__throw_|\d+_Rb_tree|11_Hash_bytes)"
)
_RETURNS_ITS_STREAM = re.compile(r"_ZNS[io](rs|ls)|_ZSt(rs|ls|7getline)")
_STEPS_IN_A_TREE = re.compile(r"_ZSt18_Rb_tree_(in|de)crement")
_VECTOR_SIZE = re.compile(r"_ZNKSt6vectorI(?!b).*E(4size|5empty)Ev$")
_LARGEST_SIZE = (1 << 63) - 1


def model_for(name: str) -> Model | None:
    if _VECTOR_SIZE.match(name):
        return _vector_size
    if _OUTPUT.match(name):
        return _output
    if _TEXT.match(name) or _SELF_CONTAINED.match(name):
        return tables.model_for(name, _self_contained) or _self_contained
    return None


def _output(machine: Machine, call: Call) -> Value:
    if has_result_slot(call):
        overwrite_pointee(machine, call, call.arguments[0], None)
    return result_of(call, Origin.UNREAD)


def _self_contained(machine: Machine, call: Call) -> Value:
    """Models a function that writes only to its object, its result and its mutable arguments.

    It may keep what it is given.
    """
    memory, addresses = machine.memory, pointer_arguments(call)
    own = int(has_result_slot(call))
    if call.name.startswith("_ZN") and not call.name.startswith("_ZNK"):
        own += 1
    changes = changes_parameters(call.name) and not _STEPS_IN_A_TREE.match(call.name)
    written = addresses if changes else addresses[:own]
    is_text = bool(_TEXT.match(call.name))
    origin = origin_of_result(machine, call) if is_text else Origin.UNREAD
    is_input = not written and describes_input(call)
    name = describe_call(machine, call) if not written and call.instruction.type.bits else ""
    escaped = set(memory.escaped)
    # A pointer or an iterator that it returns, now or earlier, may lead to whatever it holds.
    for target in (pointee for address in addresses if not is_text for pointee in pointees(address)):
        held = [value for _, value in call.state.cells(target).values()]
        nodes = (inner for inner in memory.reachable(call.state, held) if inner.name == objects.ENTRY)
        for node in (entry for entry in nodes if not entry.is_constant):
            node.is_wild = True
        memory.expose(call.state, held)
    for address in written:
        size = call.callee.dereferenceable.get(call.arguments.index(address)) if call.callee else None
        overwrite_pointee(machine, call, address, size, origin)
    # A container can keep a kernel, but not launch it. Code that takes it out launches an unknown pointer.
    kernels = {
        function
        for function in memory.escaped - escaped
        if function.name in machine.program.graph(function.module).kernels
    }
    memory.escaped -= kernels
    memory.held_in_containers |= kernels
    if written:
        memory.havoc_wild(call.state, "a container has changed")
    if _RETURNS_ITS_STREAM.match(call.name):
        return call.arguments[0]
    return result_of(call, Origin.INPUT if is_input else Origin.UNREAD, name)


def _vector_size(machine: Machine, call: Call) -> Value:
    """Models a vector's `size` and `empty`. The distance between two unknown pointers is a new unknown."""
    vector, state = call.arguments[0], call.state
    start, end = (machine.memory.load(state, objects.advance(vector, at), 8) for at in (0, 8))
    if not (isinstance(start, Symbol) and isinstance(end, Symbol)):
        return machine.run_body(call)
    if start not in end.parts:
        size = end.parts[start] = end.sibling((0, _LARGEST_SIZE))
        size.name = describe_call(machine, call).replace("empty()", "size()")
    return end.parts[start] if call.name.endswith("sizeEv") else terms.compare("eq", end.parts[start], 0)
