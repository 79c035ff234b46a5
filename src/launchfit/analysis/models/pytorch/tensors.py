"""The known facts about a tensor, kept as fields of the object that its handle points to.

The fields lie past the end of the real `TensorImpl`. As memory, they are joined where paths meet, and are
forgotten where unread code may have reshaped the tensor.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce

from launchfit.analysis.ir.syntax import POINTER
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.cells import ENDLESS, Cells
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.intervals import Range
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.naming import member
from launchfit.analysis.symbolic.objects import Epoch, MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Role, Symbol, Term, Value

AXES = range(-4, 8)
"""The axes that have fields. A negative axis has its own, since the rank may not be known."""
WORD = 8
EXTENTS = (0, 2**63 - 1)

_FIRST_FIELD, _FIRST_LINK = 1 << 16, 1 << 17
_MOST_LINKS = 6
_RANGES: dict[str, Range] = {
    "dim()": (0, 64),
    "numel()": EXTENTS,
    **{f"size({axis})": EXTENTS for axis in AXES},
    **{f"stride({axis})": EXTENTS for axis in AXES},
    "scalar_type()": (0, 63),
    "data": (0, 2**62),
    "device": (0, 2**15 - 1),
    "device index": (-1, 127),
    **dict.fromkeys(("is_contiguous", "is_cuda", "defined"), (0, 1)),
}
OFFSETS = {field: _FIRST_FIELD + WORD * at for at, field in enumerate(_RANGES)}
_END = _FIRST_FIELD + WORD * len(_RANGES)
SHAPE = ("dim()", "numel()", *(f"size({axis})" for axis in AXES))

Fields = Mapping[str, Value]


class Record:
    """Makes one tensor's unknowns, and names them as the source names the tensor."""

    def __init__(self, target: MemoryObject) -> None:
        self._target, self.name = target, ""
        self.may_be_any = target.is_wild
        """True if it may be any tensor that unread code can reach."""
        self.links = 0
        self._unknowns: list[tuple[Symbol, str]] = []
        # No kernel and no store to other memory changes a tensor's shape.
        target.fill, target.is_wild = self, False

    def __call__(self, epoch: Epoch) -> Cells:
        [(size, whole)] = self._target.unknown_in(epoch).values()

        def piece(start: int, end: int) -> Symbol:
            found = cells.part(whole, size, start + ENDLESS, end - start)
            assert isinstance(found, Symbol)
            return found

        content: Cells = {
            start: (end - start, piece(start, end))
            for start, end in ((-ENDLESS, _FIRST_FIELD), (_END, ENDLESS))
        }
        for field, offset in OFFSETS.items():
            unknown = piece(offset, offset + WORD)
            unknown.bounds, content[offset] = _RANGES[field], (WORD, unknown)
            unknown.role = Role.EXTENT if unknown.bounds == EXTENTS else Role.PLAIN
            if field.endswith(")"):
                self.adopt(unknown, field)
        return content

    def adopt(self, unknown: Symbol, field: str) -> None:
        self._unknowns.append((unknown, field))
        unknown.name = self.name and member(self.name, field)

    def rename(self, name: str) -> None:
        self.name = name
        for unknown, field in self._unknowns:
            unknown.name = member(name, field)


def record_of(target: MemoryObject) -> Record:
    return target.fill if isinstance(target.fill, Record) else Record(target)


def field_of(symbol: Symbol) -> str | None:
    """Returns the name of the field that a tensor's unknown stands for."""
    at = (symbol.whole[1] - ENDLESS - _FIRST_FIELD) // WORD if symbol.whole else -1
    return list(OFFSETS)[at] if 0 <= at < len(OFFSETS) else None


def sibling_field(symbol: Symbol, field: str) -> Symbol:
    assert symbol.whole
    return symbol.whole[0].parts[OFFSETS[field] + ENDLESS, WORD]


def product(factors: Sequence[Integer]) -> Integer:
    return reduce(partial(terms.arithmetic, "mul"), factors) if factors else 1


def shape_of(sizes: Sequence[Integer]) -> dict[str, Value]:
    """Returns the fields of a shape.

    A size beyond the rank, which no program can read, is 1, so that equal shapes are equal in every field.
    """
    rank = len(sizes)
    every = {f"size({axis})": sizes[axis] if -rank <= axis < rank else 1 for axis in AXES}
    return {"dim()": rank, "numel()": product(sizes), **every}


class Tensors:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._may_alias_any: dict[MemoryObject, None] = {}

    def objects_of(self, handle: Value) -> Iterator[MemoryObject]:
        for arm in terms.leaves(handle):
            if isinstance(arm, Symbol) or terms.is_op(arm, "pointer"):
                target = objects.dereference(arm).target
                if record_of(target).may_be_any:
                    self._may_alias_any[target] = None
                yield target

    def handle(self, call: Call, address: Value) -> Value:
        """Returns the handle in the `Tensor` at an address.

        A tensor keeps the first name that it is given.
        """
        handle = self._machine.memory.load(call.state, address, WORD)
        self.name(handle, self._machine.namer.member_name_at(address))
        return handle

    def name(self, handle: Value, name: str, in_place_of: str = "") -> None:
        for record in map(record_of, self.objects_of(handle)):
            if name and "agg." not in name and record.name in ("", in_place_of):
                record.rename(name)

    def read(self, call: Call, handle: Value, field: str) -> Value:
        for target in self.objects_of(handle):
            self._machine.aliasing.loaded(target.at(), POINTER, as_kind="tensor")
        return self._machine.memory.load(call.state, objects.advance(handle, OFFSETS[field]), WORD)

    def fields(self, call: Call, handle: Value, names: Sequence[str]) -> dict[str, Value]:
        return {field: self.read(call, handle, field) for field in names}

    def new(self, cause: str, known: Fields) -> Term:
        """Returns the handle of a tensor that PyTorch has made."""
        target = MemoryObject()
        target.initial = self._content(target, cause, known)
        return target.at()

    def _content(self, target: MemoryObject, cause: str, known: Fields) -> Cells:
        content = record_of(target)(Epoch("later", cause, self._machine.memory.location))
        return content | {OFFSETS[field]: (WORD, value) for field, value in known.items()}

    def link_aliases(self, call: Call, first: Value, second: Value) -> None:
        """Links two tensors that may be the same, so that reshaping either reshapes both.

        `contiguous` and similar operators may return their argument.
        """
        memory = self._machine.memory
        for holder, other in ((first, second), (second, first)):
            for target in self.objects_of(holder):
                record = record_of(target)
                if target.is_exposed:
                    memory.expose(call.state, [other])
                if record.links == _MOST_LINKS:
                    # A loop would add links without end. An exposed tensor is forgotten along with the
                    # others.
                    memory.expose(call.state, [target.at(), other])
                    record.may_be_any = True
                    self._may_alias_any[target] = None
                    continue
                record.links += 1
                link = _FIRST_LINK + WORD * record.links
                call.state.memory[target] = cells.written(call.state.cells(target), link, WORD, other)

    def reshape(self, call: Call, handle: Value, cause: str, known: Fields) -> None:
        machine, state = self._machine, call.state
        own = list(self.objects_of(handle))
        if not own or any(record_of(target).may_be_any for target in own):
            machine.memory.havoc(state, cause)
        affected = list(own)
        for target in affected:
            links = (value for at, (_, value) in state.cells(target).items() if at > _FIRST_LINK)
            others = [linked for value in links for linked in pointees(value)]
            others += self._may_alias_any if target.is_exposed else ()
            affected += (other for other in dict.fromkeys(others) if other not in affected)
        for target in affected:
            # From here on its sizes are the program's doing, and no longer a witness's to choose.
            target.is_touched = True
            content = self._content(target, cause, known if own == [target] else {})
            fields = {at - _FIRST_FIELD: content[at] for at in OFFSETS.values()}
            size = _END - _FIRST_FIELD
            machine.aliasing.stored(target.at(), POINTER, as_kind="tensor")
            machine.memory.store(state, target.at(_FIRST_FIELD), size, cells.pack(fields, size))
