"""Models of the methods that copy a tensor or query it."""

from collections.abc import Callable
from functools import partial

from launchfit.analysis.models.effects import has_result_slot, result_of
from launchfit.analysis.models.pytorch.shapes import rank_on
from launchfit.analysis.models.pytorch.tensors import (
    AXES,
    EXTENTS,
    OFFSETS,
    WORD,
    Tensors,
    record_of,
    shape_of,
)
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.naming import member
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Integer, Origin, Role, Symbol, Term, Value

Getter = Callable[[Call, Value], Value]
"""The model of a getter, which takes the call and the tensor's handle."""

# These are indexed by the values of c10::ScalarType, from Byte to BFloat16.
_ELEMENT_SIZES = (1, 1, 2, 4, 8, 2, 4, 8, 4, 8, 16, 1, 1, 1, 4, 2)
_FIELDS = {
    **dict.fromkeys(("dim", "ndimension"), "dim()"),
    "numel": "numel()",
    **dict.fromkeys(("scalar_type", "dtype"), "scalar_type()"),
    **dict.fromkeys(("get_device", "get_device_index"), "device index"),
}


def array_argument(call: Call, at: int) -> tuple[Value, Integer]:
    """Returns the start and length of an `ArrayRef`: two arguments on x86-64, and one on Arm."""
    first = call.arguments[at]
    if call.instruction.argument_types[at].size == WORD:
        return first, terms.integer(call.arguments[at + 1])
    return cells.part(first, 2 * WORD, 0, WORD), terms.integer(cells.part(first, 2 * WORD, WORD, WORD))


class TensorMethods:
    def __init__(self, machine: Machine, tensors: Tensors) -> None:
        self._machine, self._tensors = machine, tensors
        self.getters: dict[str, Getter] = {
            **{name: partial(self._field, field) for name, field in _FIELDS.items()},
            **{name: partial(self._flag, name) for name in ("is_cuda", "defined")},
            **{name: partial(self._along, name) for name in ("size", "stride")},
            **{f"{name}s": partial(self._all_along, name) for name in ("size", "stride")},
            **dict.fromkeys(("data_ptr", "mutable_data_ptr", "const_data_ptr"), self._data),
            **dict.fromkeys(("element_size", "itemsize"), self._element_size),
            "is_contiguous": self._is_contiguous,
            "device": self._device,
            "nbytes": self._bytes,
        }

    def get(self, getter: Getter, call: Call) -> Value:
        return getter(call, self._tensors.handle(call, call.arguments[has_result_slot(call)]))

    def copy(self, size: int, call: Call) -> Value:
        """Models a copy, a move or an assignment. Reference counts are left out, as they affect no launch."""
        this, other = call.arguments[:2]
        self._tensors.handle(call, other)
        memory = self._machine.memory
        memory.store(call.state, this, size, memory.load(call.state, other, size))
        self._tensors.handle(call, this)
        return this

    def undefined(self, call: Call) -> Value:
        handle = self._tensors.new("the tensor is not defined", {**shape_of([0]), "defined": 0})
        self._machine.memory.store(call.state, call.arguments[0], WORD, handle)
        return None

    def inside(self, form: str, call: Call) -> Value:
        """Models taking a tensor out of an optional or a list. `form` is the template for its name."""
        machine = self._machine
        whole = machine.namer.member_name_at(call.arguments[0])
        index = spelt(call.arguments[1], most=8) if call.arguments[1:] else ""
        address = machine.run_body(call)
        if whole and index is not None:
            handle = machine.memory.load(call.state, address, WORD)
            self._tensors.name(handle, form.format(whole, index), in_place_of=whole)
        return address

    def name_and_run(self, call: Call) -> Value:
        """Names the tensor and runs the body, for a method that is made of others, such as `accessor`."""
        self._tensors.handle(call, call.arguments[has_result_slot(call)])
        return self._machine.run_body(call)

    def _field(self, field: str, call: Call, handle: Value) -> Value:
        return self._tensors.read(call, handle, field)

    def _flag(self, field: str, call: Call, handle: Value) -> Integer:
        return terms.truth(self._tensors.read(call, handle, field))

    def _is_contiguous(self, call: Call, handle: Value) -> Value:
        is_default_format = call.arguments[1:] in ([], [0])
        return self._flag("is_contiguous", call, handle) if is_default_format else self.property(call, handle)

    def _device(self, call: Call, handle: Value) -> Value:
        kind = terms.choose(self._flag("is_cuda", call, handle), 1, self.property(call, handle, bits=8))
        index = self._tensors.read(call, handle, "device index")
        # The stable interface's is two 32-bit numbers, or a byte and such a number, where c10's is two bytes.
        half = call.instruction.type.size // 2
        return cells.pack({0: (1, kind), half: (half, index)}, 2 * half)

    def property(self, call: Call, handle: Value, bits: int = 0) -> Value:
        """Returns a fresh unknown for a property that affects no size, and so may differ each time."""
        origin = max((target.origin for target in self._tensors.objects_of(handle)), default=Origin.UNREAD)
        return Symbol(origin, (0, (1 << bits - 1) - 1)) if bits else result_of(call, origin)

    def _along(self, name: str, call: Call, handle: Value) -> Value:
        dim = self._tensors.read(call, handle, "dim()")
        rank = rank_on(call.state.path, dim)

        def at(axis: Value) -> Value:
            axis = terms.uncast(axis)
            if isinstance(axis, Term) and axis.op == "add" and axis.args[0] is dim:
                # The axis counts from the end, as in `size(dim() - 1)`.
                axis = axis.args[1]
            if isinstance(axis, int) and rank is not None and axis < 0 and axis not in AXES:
                axis += rank
            if isinstance(axis, int) and axis in AXES:
                return self._tensors.read(call, handle, f"{name}({axis})")
            return terms.on_arms(handle, lambda arm: self._along_any(name, call, arm, terms.integer(axis)))

        return terms.on_arms(terms.signed(terms.integer(call.arguments[-1]), 64), at)

    def _along_any(self, name: str, call: Call, handle: Value, axis: Integer) -> Value:
        """Returns a size or stride along an unknown axis.

        It is opaque if the program has shaped the tensor.
        """
        first = self._tensors.read(call, handle, f"{name}(0)")
        if not (isinstance(first, Symbol) and first.role == Role.EXTENT):
            return terms.opaque("it is a tensor's size along an axis that is not known")
        if (name, axis) not in first.parts:
            size = first.parts[name, axis] = Symbol(
                first.origin, EXTENTS, cause=first.cause, role=Role.EXTENT
            )
            # A check of a named axis may be one of this, so a witness may not choose it.
            size.origin, size.cause = max(size.origin, Origin.UNREAD), size.cause or "its axis is not known"
            if written := spelt(axis, most=8):
                for target in self._tensors.objects_of(handle):
                    record_of(target).adopt(size, f"{name}({written})")
        return first.parts[name, axis]

    def _all_along(self, name: str, call: Call, handle: Value) -> Value:
        start = objects.advance(handle, OFFSETS[f"{name}(0)"])
        return cells.pack({0: (WORD, start), WORD: (WORD, self._field("dim()", call, handle))}, 2 * WORD)

    def _data(self, call: Call, handle: Value) -> Value:
        address = self._tensors.read(call, handle, "data")
        for arm in terms.leaves(address):
            if isinstance(arm, Symbol):
                # The GPU may write a tensor's data.
                objects.dereference(arm).target.is_wild = True
        return address

    def _element_size(self, call: Call, handle: Value) -> Value:
        def of(kind: Value) -> Value:
            if not isinstance(kind, Symbol):
                return terms.opaque("the tensor's type is not known")
            # Few kernels take the later types, so no witness may rest on one.
            size: Value = kind.parts.setdefault(
                "size", Symbol(Origin.OPAQUE, (1, 8), cause="its type is rare")
            )
            for number in sorted(set(_ELEMENT_SIZES)):
                types = (at for at, width in enumerate(_ELEMENT_SIZES) if width == number)
                size = terms.choose(terms.any_of(terms.compare("eq", kind, at) for at in types), number, size)
            return size

        return terms.on_arms(self._tensors.read(call, handle, "scalar_type()"), of)

    def _bytes(self, call: Call, handle: Value) -> Value:
        count, element_size = self._field("numel()", call, handle), self._element_size(call, handle)
        return terms.arithmetic("mul", terms.integer(count), terms.integer(element_size))

    def item(self, call: Call, handle: Value) -> Value:
        """Models `item()`. A number in a tensor is often a count that a kernel has made."""
        result = result_of(call, Origin.UNREAD)
        if isinstance(result, Symbol):
            result.role, result.cause = Role.TALLY, "it is read from a tensor"
            names = {record_of(target).name for target in self._tensors.objects_of(handle)}
            if len(names) == 1 and (name := names.pop()) and (bits := call.instruction.type.bits) in (32, 64):
                result.name = member(name, f"item<{'int' if bits == 32 else 'int64_t'}>()")
        return result

    def equal_sizes(self, call: Call) -> Value:
        """Models `ArrayRef<long>::equals`, which the library implements with `memcmp`."""
        load = partial(self._machine.memory.load, call.state)
        ours, count = (load(objects.advance(call.arguments[0], at), WORD) for at in (0, WORD))
        theirs, other_count = array_argument(call, 1)
        tests = [terms.compare("eq", count, other_count)]
        offsets: list[int]
        if lengths := [length for length in (count, other_count) if isinstance(length, int)]:
            offsets = [WORD * at for at in range(lengths[0])]
        elif all(map(_is_a_tensors_sizes, (ours, theirs))):
            fields = ("numel()", *(f"size({axis})" for axis in AXES))
            offsets = [OFFSETS[field] - OFFSETS["size(0)"] for field in fields]
            # The tensors may differ in axes that have no fields.
            tests.append(terms.either(Origin.INPUT))
        else:
            return self._machine.run_body(call)
        for offset in offsets:
            pair = (terms.integer(load(objects.advance(start, offset), WORD)) for start in (ours, theirs))
            tests.append(terms.compare("eq", *(terms.signed(size, 64) for size in pair)))
        return terms.all_of(tests)


def _is_a_tensors_sizes(start: Value) -> bool:
    return all(
        isinstance(arm, Term) and bool(pointees(arm)) and arm.args[1:] == (OFFSETS["size(0)"],)
        for arm in terms.leaves(start)
    )
