"""Loads and stores, with what they may do to other objects, and what unread code may do to all of them."""

from collections.abc import Callable, Iterable

from launchfit.analysis.ir.module import IrFunction, Location
from launchfit.analysis.ir.syntax import IrError
from launchfit.analysis.symbolic import cells, terms
from launchfit.analysis.symbolic.cells import ENDLESS, Cells
from launchfit.analysis.symbolic.objects import (
    ENTRY,
    Epoch,
    MemoryObject,
    PointerTarget,
    dereference,
    dereference_arms,
)
from launchfit.analysis.symbolic.paths import State
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

_LONGEST_TABLE = 64
_ALIASED = "a store through another pointer may have changed it"
INDEXED = "it is an element at an index that is not known"


class Memory:
    def __init__(self, *, no_alias: bool) -> None:
        self.no_alias = no_alias
        self.escaped: set[IrFunction] = set()
        """The functions and kernels whose address unread code may have."""
        self.held_in_containers: set[IrFunction] = set()
        """The kernels that a container of the standard library holds."""
        self._exposed: list[int] = []
        """The serials of the objects that became exposed, in order."""
        self.on_write: Callable[[State, MemoryObject, int, int, Value], None] | None = None
        """A hook that is called on each write to a global."""
        self.location: Location | None = None
        """The debug location that the run has reached."""
        self._elements: dict[tuple[object, ...], tuple[Cells, Symbol]] = {}

    @property
    def exposures(self) -> int:
        return len(self._exposed)

    def exposed_since(self, exposures: int, *, older_than: int) -> bool:
        return any(serial < older_than for serial in self._exposed[exposures:])

    def load(self, state: State, address: Value, size: int) -> Value:
        if terms.is_op(address, "if"):
            return terms.on_arms(address, lambda arm: None if arm == 0 else self.load(state, arm, size))
        place = dereference(address)
        content = state.cells(place.target)
        if isinstance(place.offset, int):
            return cells.read(content, place.offset, size)
        if offsets := _few_offsets(place, size):
            values = [cells.read(content, offset, size) for offset in offsets]
            if place.target.is_global and (fact := _per_device_fact(values)):
                return fact
            if len(content) > 1 or not place.target.is_exposed:
                chosen = None
                for offset, value in zip(offsets[::-1], values[::-1], strict=True):
                    chosen = terms.choose(terms.compare("eq", place.offset, offset), value, chosen)
                return chosen
        return self._element(state, place, content, size)

    def _element(self, state: State, place: PointerTarget, content: Cells, size: int) -> Value:
        """Returns an unknown for the element at an unknown index.

        It is the same unknown for as long as the object's content and the index stay the same.
        """
        if (key := (id(content), place.offset, size)) not in self._elements:
            values = [
                value
                for at, (length, value) in content.items()
                if at < place.last + size and place.first < at + length
            ]
            if len(values) == 1 and isinstance(values[0], Symbol):
                element = cells.unknown_part(values[0], size)
                element.whole = ((values[0].whole or values)[0], 0)  # type: ignore[assignment]
            else:
                self.expose(state, values)
                element = terms.opaque(INDEXED, 8 * min(size, 16))
            self._elements[key] = content, element
        return self._elements[key][1]

    def store(self, state: State, address: Value, size: int, value: Value) -> None:
        places = dereference_arms(address) if terms.is_op(address, "if") else [(1, dereference(address))]
        if places is None or (not isinstance(address, Symbol) and _is_computed(address)):
            self.expose(state, [address, value])
            self.havoc(state, _ALIASED)
            return
        for condition, place in places:
            if isinstance(place.offset, int):
                self._write(state, place.target, place.offset, size, value, condition)
            elif offsets := _few_offsets(place, size):
                for offset in offsets:
                    here = terms.all_of((condition, terms.compare("eq", place.offset, offset)))
                    self._write(state, place.target, offset, size, value, here)
            else:
                first, end = max(place.first, -ENDLESS), min(place.last + size, ENDLESS)
                self.expose(state, [value])
                self.overwrite(state, place.target, first, end - first, terms.opaque(INDEXED))

    def overwrite(self, state: State, target: MemoryObject, offset: int, size: int, unknown: Symbol) -> None:
        """Replaces bytes that may have been written with an unknown. What they pointed to becomes exposed."""
        self.expose(state, [cells.read(state.cells(target), offset, size)])
        unknown.location = unknown.location or self.location
        self._write(state, target, offset, size, unknown, 1)

    def _write(
        self, state: State, target: MemoryObject, offset: int, size: int, value: Value, condition: Integer
    ) -> None:
        if target.is_constant and target.name == ENTRY and condition != 0:
            raise IrError("it writes to an element of a `const` container")
        if target.is_constant or condition == 0:
            return
        before = state.cells(target)
        after = cells.written(before, offset, size, value)
        if target.is_exposed:
            self.expose(state, [value])
            if target.is_wild or not (self.no_alias or (target.is_distinct and not target.is_global)):
                self.havoc(state, _ALIASED)
            else:
                self.havoc_wild(state, _ALIASED)
            target.is_touched = True
        if self.on_write and target.is_global:
            self.on_write(state, target, offset, size, value)
        state.memory[target] = after if condition == 1 else cells.blend(condition, after, before)

    def reachable(self, state: State, values: Iterable[Value]) -> list[MemoryObject]:
        """Returns the objects that these values lead to, without looking inside those already exposed."""
        found: dict[MemoryObject, None] = {}
        queue = list(values)
        while queue:
            for target in pointees(queue.pop()):
                if target not in found:
                    found[target] = None
                    if not target.is_exposed:
                        queue += [value for _, value in state.cells(target).values()]
        return list(found)

    def expose(self, state: State, values: Iterable[Value]) -> None:
        """Marks the objects that these values lead to as ones that unread code may reach from now on."""
        pointing = [value for value in values if isinstance(value, Term) and value.points]
        for target in self.reachable(state, pointing) if pointing else ():
            if target.function:
                self.escaped.add(target.function)
            elif not (target.is_exposed or target.is_constant):
                state.memory[target] = state.cells(target)
                target.is_exposed = True
                self._exposed.append(target.serial)

    def havoc(self, state: State, cause: str) -> None:
        """Forgets the content of every object that unread code can write."""
        state.epoch = state.wild_epoch = Epoch("later", cause, self.location)
        # An object that one path exposed may have been given pointers on another.
        self.expose(
            state,
            [
                value
                for target, held in state.memory.items()
                if target.is_exposed
                for _, value in held.values()
            ],
        )
        for target in [target for target in state.memory if target.is_exposed]:
            del state.memory[target]

    def havoc_wild(self, state: State, cause: str) -> None:
        """Forgets the content of the wild objects, which `MemoryObject.is_wild` marks."""
        state.wild_epoch = Epoch("later", cause, self.location)
        for target in [target for target in state.memory if target.is_wild]:
            del state.memory[target]


def pointees(value: Value) -> list[MemoryObject]:
    """Returns the objects that a value is known to point into."""
    if not isinstance(value, Term):
        return []
    if isinstance(value, Symbol):
        return [value.pointee] if value.pointee else []
    if value.op == "pointer":
        return [value.args[0]]
    if not value.points and value.op not in ("if", "pack"):
        return []
    inner = terms.subterms(value, through_conditions=False)
    return [target for term in inner if term.op in ("pointer", "symbol") for target in pointees(term)]


def _is_computed(address: Value) -> bool:
    """Says whether an address was computed by integer arithmetic on the address of an object."""
    return isinstance(address, Term) and address.points and address.op not in ("pointer", "if")


def _few_offsets(place: PointerTarget, size: int) -> range | None:
    target, _, first, last, stride = place
    if target.size < ENDLESS:
        first, last = max(first, first % stride), min(last, target.size - size)
    return range(first, last + 1, stride) if 0 <= last - first < _LONGEST_TABLE * stride else None


def _per_device_fact(elements: list[Value]) -> Value:
    """Returns the one device fact that every filled element of a global array holds, if there is one.

    Such an array is a cache with an entry for each device.
    """
    first = [leaf for leaf in terms.leaves(elements[0]) if leaf != 0]
    if len(first) != 1 or not terms.is_device_fact(first[0]):
        return None
    others = (leaf for element in elements[1:] for leaf in terms.leaves(element))
    unfilled = (
        leaf == 0 or (isinstance(leaf, Symbol) and leaf.origin == Origin.OPAQUE) or leaf is first[0]
        for leaf in others
    )
    return first[0] if all(unfilled) else None
