"""The objects that memory is made of, and pointers into them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import gcd
from typing import Literal, NamedTuple

from launchfit.analysis.ir.module import IrFunction, Location
from launchfit.analysis.symbolic import cells, terms
from launchfit.analysis.symbolic.cells import ENDLESS, Cells
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value

ENTRIES, ENTRY = "the entries of a map", "an entry of a container"
_ADDRESSES = (1, (1 << 62) - 1)


@dataclass(eq=False, slots=True)
class Epoch:
    """A stretch of a run during which no unread code has written to memory."""

    kind: Literal["start", "entry", "later"]
    """The way it began: `start` is the beginning of `main`, and `entry` that of another entry point."""
    cause: str = ""
    location: Location | None = None


@dataclass(eq=False, slots=True)
class MemoryObject:
    """A variable, a function, a heap block, or whatever an unknown pointer points to."""

    name: str = ""
    """The name as the source would spell it."""
    size: int = ENDLESS
    initial: Cells = field(default_factory=dict)
    function: IrFunction | None = None
    is_constant: bool = False
    is_global: bool = False
    is_exposed: bool = False
    """True if unread code may write to it without being passed its address."""
    is_wild: bool = False
    """True if it may alias any exposed object, or be memory that the GPU writes."""
    origin: Origin = Origin.UNREAD
    """The origin of the unknowns that it holds while it is exposed."""
    is_touched: bool = False
    """True if some code may have written to it, so that it is no longer just the caller's data."""
    pointer: Symbol | None = None
    """The unknown pointer that leads to it."""
    fill: Callable[[Epoch], Cells] | None = None
    """A function that gives its content in an epoch, if that is not simply unknown."""
    symbol: str = ""
    """A global variable's name in the IR."""
    text: str | Term | None = None
    """The characters of a string literal, or the number that they spell."""
    serial: int = field(default_factory=terms.serial)
    _contents: dict[Epoch, Cells] = field(default_factory=dict)
    _pointers: dict[int, Term] = field(default_factory=dict)
    """The pointers into it, by offset. They are not interned with other terms, so they go with a local."""
    _address: Symbol | None = None

    @property
    def is_distinct(self) -> bool:
        """True if it is a known allocation, and not whatever an unknown pointer points to."""
        return self.pointer is None

    @property
    def address(self) -> Symbol:
        """The object's address as a number."""
        if self._address is None:
            self._address = self.pointer or Symbol(Origin.OPAQUE, _ADDRESSES, cause="it is an address")
            self._address.pointee = self
            self._address.points = self.pointer is None
        return self._address

    def content_in(self, epoch: Epoch) -> Cells:
        """Returns what an exposed object holds in an epoch, until the run itself writes to it."""
        if epoch not in self._contents:
            self._contents[epoch] = self.fill(epoch) if self.fill else self.unknown_in(epoch)
        return self._contents[epoch]

    def unknown_in(self, epoch: Epoch) -> Cells:
        source = self.pointer if self.pointer and self.pointer.cause else epoch
        is_changed = epoch.kind == "later" and self.is_touched
        origin = max(self.origin, Origin.UNREAD) if is_changed else self.origin
        content = Symbol(origin, cause=source.cause or self._default_cause, location=source.location)
        content.settled = epoch.kind != "later" and not self.is_wild
        return cells.filled(content)

    @property
    def _default_cause(self) -> str:
        return "a file that was not read sets it" if self.is_global else ""

    def at(self, offset: int = 0) -> Term:
        if (address := self._pointers.get(offset)) is None:
            address = self._pointers[offset] = Term("pointer", (self, offset))
        return address


class PointerTarget(NamedTuple):
    """An object and an offset. An unknown offset is one of `first`, `first + stride` ... `last`."""

    target: MemoryObject
    offset: Integer
    first: int = 0
    last: int = 0
    stride: int = 0


def dereference(address: Value) -> PointerTarget:
    """Returns where an address points, making an object for an unknown pointer. It must not be a choice."""
    if isinstance(address, Term) and address.op == "pointer":
        return PointerTarget(*address.args)
    if not isinstance(address, Symbol):
        address = terms.opaque("it is read through a pointer that was computed as a number")
    if address.pointee is None:
        address.pointee = MemoryObject(
            f"(*{address.name})" if address.name else "",
            is_exposed=True,
            is_wild=not address.settled,
            origin=max(address.origin, Origin.INPUT),
            pointer=address,
        )
    return PointerTarget(address.pointee, 0)


def private_slot(address: Value) -> tuple[MemoryObject, int] | None:
    """Returns the object and offset of an address in a local that no other code can reach.

    Most accesses are to such locals.
    """
    if isinstance(address, Term) and address.op == "pointer":
        target, offset = address.args[:2]
        if isinstance(offset, int) and not (target.is_exposed or target.is_global or target.is_constant):
            return target, offset
    return None


def dereference_arms(address: Value) -> list[tuple[Integer, PointerTarget]] | None:
    """Returns every place that an address may point to, with its condition, or None if they are too many."""
    choices = terms.arms(address)
    return (
        None if choices is None else [(condition, dereference(arm)) for condition, arm in choices if arm != 0]
    )


def targets_of(address: Value) -> list[MemoryObject]:
    return [place.target for _, place in dereference_arms(address) or ()]


def function_at(address: Value) -> IrFunction | None:
    if not (isinstance(address, Term) and address.op == "pointer"):
        return None
    target: MemoryObject = address.args[0]
    return target.function


def advance(address: Value, distance: int) -> Value:
    if isinstance(address, Term) and address.op == "pointer" and isinstance(address.args[1], int):
        base: MemoryObject = address.args[0]
        return base.at(address.args[1] + distance)

    def moved(arm: Value) -> Value:
        if arm == 0:
            return None
        target, offset, first, last, stride = dereference(arm)
        if isinstance(offset, int):
            return target.at(offset + distance)
        # One past an array's end is no place to read, but a step back from there is.
        last += stride if distance < 0 else 0
        total = terms.arithmetic("add", offset, distance)
        return terms.make("pointer", target, total, first + distance, last + distance, stride)

    return terms.on_arms(address, moved) if distance else address


def index(address: Value, position: Integer, size: int, length: int) -> Value:
    """Returns the address of an element of `size` bytes. `length` is that of the array's type, or 0."""
    if terms.all_known(position):
        return terms.on_arms(position, lambda arm: advance(address, size * terms.bounds(arm)[0]))
    low, high = terms.bounds(position)
    if length > 1:
        low, high = max(low, 0), min(high, length - 1)

    def element(arm: Value) -> Value:
        target, offset, first, last, stride = dereference(arm)
        if isinstance(offset, int):
            first = last = offset
        total = terms.arithmetic("add", terms.arithmetic("mul", position, size), offset)
        return terms.make("pointer", target, total, first + low * size, last + high * size, gcd(stride, size))

    return terms.on_arms(address, element) if size else address
