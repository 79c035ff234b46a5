"""Tracks pointers that have been dereferenced. They are not null, or the program would have ended there."""

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.paths import PathFact, State
from launchfit.analysis.symbolic.terms import Symbol, Term, Value


class NullWatch:
    """Adds to a path that a dereferenced pointer is not null, but only for the few that the code tests."""

    def __init__(self) -> None:
        self._tested: set[Symbol] = set()
        self._read_under: dict[Symbol, tuple[PathFact, ...]] = {}

    def read_through(self, address: Value, state: State) -> None:
        is_inside = isinstance(address, Term) and address.op == "pointer"
        pointer = address.args[0].pointer if is_inside and isinstance(address, Term) else address
        if isinstance(pointer, Symbol) and not self._was_read(pointer, state):
            self._read_under[pointer] = state.path.guards
            if pointer in self._tested:
                state.path = state.path.checked(terms.truth(pointer), None)

    def compared_with_null(self, pointer: Value, state: State) -> None:
        if isinstance(pointer, Symbol):
            self._tested.add(pointer)
            if self._was_read(pointer, state) and state.path.decide(terms.truth(pointer)) != 1:
                state.path = state.path.checked(terms.truth(pointer), None)

    def _was_read(self, pointer: Symbol, state: State) -> bool:
        """Says whether the pointer was dereferenced on the way here, under guards that all still hold."""
        if (then := self._read_under.get(pointer)) is None:
            return False
        now = state.path.guards
        return not then or (len(then) <= len(now) and now[len(then) - 1] is then[-1])
