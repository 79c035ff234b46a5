"""Terms as plain data, which can be compared across runs and kept between processes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import Range
from launchfit.analysis.symbolic.terms import Origin, Role, Symbol, Term, Value
from launchfit.place import Place

T = TypeVar("T")
Argument = int | str | tuple[int] | None
"""An operand: a constant, or a tuple that holds the number of a term. The symbols are numbered first."""


class Memo(Protocol):
    """A cache that the analyses of all files share. An entry must depend on its key alone."""

    def get(self, key: object, kind: type[T]) -> T | None: ...

    def put(self, key: object, value: object) -> None: ...


class FlatSymbol(NamedTuple):
    origin: Origin
    bounds: Range
    name: str
    cause: str
    place: Place | None
    is_address: bool
    role: Role


class FlatTerms(Struct, frozen=True, cache_hash=True, array_like=True):
    """Some terms as plain data. Values that differ only in the identity of their unknowns are equal here."""

    symbols: tuple[FlatSymbol, ...]
    operations: tuple[tuple[str, tuple[Argument, ...]], ...]
    values: tuple[Argument, ...]

    @property
    def is_plain(self) -> bool:
        """True unless a term refers to a memory object or a function of this process."""
        return all(op not in ("pointer", "deferred") for op, _ in self.operations)


class Flattening:
    """The flat form of some values, which further values over the same `symbols` can extend."""

    def __init__(self, symbols: frozenset[Symbol], values: Sequence[Value]) -> None:
        ordered = sorted(symbols, key=lambda symbol: symbol.serial)
        self._numbers: dict[Term, tuple[int]] = {symbol: (at,) for at, symbol in enumerate(ordered)}
        flat = (
            FlatSymbol(
                symbol.origin,
                symbol.bounds,
                symbol.name,
                symbol.cause,
                symbol.place,
                bool(symbol.pointee),
                symbol.role,
            )
            for symbol in ordered
        )
        self.flat = _numbered(values, self._numbers, tuple(flat))

    def more(self, value: Value) -> FlatTerms:
        """Returns the flat form of one more value: only its new terms, numbered after the existing ones."""
        return _numbered([value], dict(self._numbers), ())


def flattened(values: Sequence[Value]) -> FlatTerms:
    return Flattening(terms.symbols_of(*values), values).flat


def _numbered(
    values: Sequence[Value], numbers: dict[Term, tuple[int]], symbols: tuple[FlatSymbol, ...]
) -> FlatTerms:
    operations = []

    def visit(value: Any) -> Any:
        if not isinstance(value, Term):
            return value
        if value not in numbers:
            operations.append((value.op, tuple([visit(arg) for arg in value.args])))
            numbers[value] = (len(numbers),)
        return numbers[value]

    roots = tuple(map(visit, values))
    return FlatTerms(symbols, tuple(operations), roots)


def restored(flat: FlatTerms) -> list[Value]:
    """Rebuilds the values from their flat form, with fresh unknowns."""
    made: list[Term] = [
        Symbol(
            symbol.origin,
            symbol.bounds,
            name=symbol.name,
            cause=symbol.cause,
            location=symbol,
            role=symbol.role,
        )
        for symbol in flat.symbols
    ]

    def value(argument: Argument) -> Any:
        return made[argument[0]] if isinstance(argument, tuple) else argument

    for op, arguments in flat.operations:
        made.append(terms.make(op, *map(value, arguments)))
    return list(map(value, flat.values))
