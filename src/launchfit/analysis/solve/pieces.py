"""The pieces of a size's range, each with its bounds, its witnesses and the input that it grows with."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from launchfit.analysis.solve import growth
from launchfit.analysis.solve.assumptions import is_unlimited
from launchfit.analysis.solve.cases import SizeCase
from launchfit.analysis.solve.evaluation import Evaluation
from launchfit.analysis.solve.growth import Dependence, Stage
from launchfit.analysis.solve.ranges import Ranges
from launchfit.analysis.solve.smt import Smt
from launchfit.analysis.solve.witness import Witness, find_witness
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import Range
from launchfit.analysis.symbolic.spelling import spelt
from launchfit.analysis.symbolic.terms import Origin, Symbol, Term
from launchfit.place import Place

PieceKind = Literal["constant", "checked", "run-time", "unclear"]

NO_REAL_LIMIT = 1 << 24
"""Above every limit that a GPU sets on a block, a grid's y and z, or shared memory."""
_LARGEST_SIDE = 2**32 - 1
_END_OF_INT = 2**31 - 2**16
_MOST_BISECTIONS = 20
_MOST_WITNESSES = 40
_FEW_CONSTANTS, _MOST_EXTREMES = 16, 4
_MOST_SHOWN_INPUTS = 6


class Unknown(NamedTuple):
    """A description of an unknown, which refers to no term and so can be cached across problems."""

    origin: Origin
    name: str
    cause: str
    place: Place | None

    @staticmethod
    def of(symbol: Symbol | None) -> "Unknown | None":
        if symbol is None:
            return None
        return Unknown(symbol.origin, symbol.name, symbol.cause, symbol.place)


class WitnessSummary(NamedTuple):
    """A witness as it is reported: a size's value, the inputs as text, and the unknowns that it rests on."""

    value: int
    inputs: str
    guess: Unknown | None
    veto: Unknown | None

    @staticmethod
    def of(witness: Witness) -> "WitnessSummary":
        named = {
            f"an earlier {symbol.name}" if symbol.origin == Origin.HISTORY else symbol.name: "null"
            if symbol.pointee
            else value
            for symbol, value in witness.inputs.items()
            if symbol.name and symbol.origin and not (symbol.pointee and value)
        }
        nulls = [name for name, value in named.items() if value == "null"]
        behind = tuple(form.format(name) for name in nulls for form in ("*{}", "(*{})", "{}->", "{}["))
        shown = [f"{name} = {value}" for name, value in named.items() if not name.startswith(behind)]
        inputs = ", ".join(shown[:_MOST_SHOWN_INPUTS])
        return WitnessSummary(witness.value, inputs, Unknown.of(witness.guess), Unknown.of(witness.veto))


class Slope(NamedTuple):
    """The way that a size grows with one named input, which lies `within` a range."""

    name: str
    within: Range
    stages: tuple[Stage, ...]


class Piece(NamedTuple):
    """One interval of the values that a size can take, with its evidence."""

    low: int
    high: int
    kind: PieceKind
    top: WitnessSummary | None = None
    """A witness of the highest value that was found, or of one just above the ceiling."""
    bottom: WitnessSummary | None = None
    """A witness of a value below the floor."""
    checked_at: Place | None = None
    slope: Slope | None = None
    gap: Unknown | None = None
    """The unknown that is most to blame for the width of the interval."""
    allowed_at: Place | None = None
    """The place of a test that limits the size, but to a constant that is still too high."""


class SizeLimits(NamedTuple):
    """The thresholds that decide how closely a size must be examined."""

    floor: int
    """The lowest value that does not fail."""
    harmless: int
    """The highest value that needs no detail and no witness."""
    ceiling: int
    """The highest value that may work. Values above it fail, whatever the kernel."""


class Measurer:
    """Turns the cases of one size into pieces, with witnesses for the values that may fail."""

    def __init__(self, smt: Smt, value: Term, limits: SizeLimits) -> None:
        self._smt, self.value, self.limits = smt, value, limits
        self._witnesses = iter(range(1, _MOST_WITNESSES + 1))

    def pieces(self, cases: list[SizeCase]) -> list[Piece]:
        ranked = sorted(cases, key=lambda case: -case.ranges.of(self.value)[1])
        # A ladder is a long series of constants, as from a loop that doubles until it passes a run-time
        # value.
        stairs = {low for case in cases for low, high in [case.ranges.of(self.value)] if low == high}
        is_ladder = len(stairs) > 8 and max(stairs) >= NO_REAL_LIMIT
        found: dict[object, Piece] = {}
        for case in ranked:
            bounds = case.ranges.of(self.value)
            known = found.get(bounds)
            if known and not known.slope and known.top and not (known.top.guess or known.top.veto):
                continue
            if piece := self._piece(case, is_ladder=is_ladder):
                # z3 may have narrowed it, and then it does not stand for other cases with these bounds.
                key = (piece.low, piece.high, piece.slope) if piece.slope else (piece.low, piece.high)
                if key not in found or (piece.top and not piece.top.guess):
                    found[key] = piece
        for piece in () if is_ladder else self._extreme_constants(ranked, list(found.values())):
            found[piece.low, piece.high] = piece
        return list(found.values())

    def _extreme_constants(self, cases: list[SizeCase], pieces: list[Piece]) -> Iterator[Piece]:
        """Yields pieces for the outermost constants of a size that has very many.

        Most of those are never split apart or given a witness, but the outermost must be.
        """
        floor, harmless, _ = self.limits
        constants = [piece for piece in pieces if piece.kind == "constant"]
        told = {piece.low for piece in constants if piece.top or piece.bottom}
        seen = {summary.value for piece in pieces for summary in (piece.top, piece.bottom) if summary}
        numbers = sorted(seen.union(leaf for leaf in terms.leaves(self.value) if isinstance(leaf, int)))
        above, below = [n for n in reversed(numbers) if n > harmless], [n for n in numbers if n < floor]
        for candidates in (
            (above, below) if len(numbers) > _FEW_CONSTANTS or len(cases) > _FEW_CONSTANTS else ()
        ):
            for number in takewhile(lambda candidate: candidate not in told, candidates[:_MOST_EXTREMES]):
                if witness := self._constant_witness(cases, number):
                    shown = WitnessSummary.of(witness)
                    yield Piece(number, number, "constant", shown, shown if number < floor else None)
                    break

    def _constant_witness(self, cases: list[SizeCase], number: int) -> Witness | None:
        holding = (
            candidate
            for candidate in cases
            for low, high in [candidate.ranges.of(self.value)]
            if low <= number <= high
        )
        for case in islice(holding, _MOST_EXTREMES):
            witness = self._witness_in(case.ranges, number, number)
            if isinstance(witness, Witness) and _picks_a_constant(self.value, Evaluation(witness.inputs)):
                return witness
        return None

    def _piece(self, case: SizeCase, *, is_ladder: bool) -> Piece | None:
        """Returns the piece for a case, or None if z3 finds that the case cannot happen."""
        ranges, value, (floor, harmless, ceiling) = case.ranges, self.value, self.limits
        low, high = ranges.of(value)
        if floor <= low and high <= harmless:
            return harmless_piece(ranges, value)
        dependence = (
            _ladder_dependence(case, low) if low == high and is_ladder else growth.dependence(ranges, value)
        )
        top = bottom = None
        if next(self._witnesses, 0):
            if low < floor:
                bottom = self._witness_in(ranges, low, min(high, floor - 1))
                low = floor if bottom == "impossible" else low
            if high > harmless and high >= low:
                high, top = self._highest(ranges, max(low, harmless + 1, floor), high)
            if low > high:
                return None
        unlimited = (
            is_unlimited(ranges, value)
            or high >= max(NO_REAL_LIMIT, 2 * ceiling)
            or _is_limited_only_by_type(ranges, dependence)
            # A test against a loosely known fact about the GPU, such as its SMs, sets no real limit.
            or (
                high > ceiling
                and isinstance(top, Witness)
                and bool(top.veto and top.veto.origin == Origin.DEVICE)
            )
        )
        unknowns = sorted(
            growth.active_symbols(ranges, value), key=lambda symbol: (-symbol.origin, symbol.serial)
        )
        kind: PieceKind = "checked"
        if low == high and not is_ladder:
            kind, dependence = "constant", None
        elif (unlimited and low < high) or is_ladder:
            kind = "unclear" if unknowns and unknowns[0].origin >= Origin.DEVICE else "run-time"
        places = (ranges.limited_at.get(term) for term in growth.active_terms(ranges, value))
        return Piece(
            low,
            high,
            kind,
            top=WitnessSummary.of(top) if isinstance(top, Witness) else None,
            bottom=WitnessSummary.of(bottom) if isinstance(bottom, Witness) else None,
            checked_at=next(filter(None, places), None),
            slope=_slope(ranges, dependence),
            gap=Unknown.of(_blamed(unknowns, case)),
            allowed_at=_allowed_at(ranges, dependence.driver, value)
            if dependence and kind == "run-time"
            else None,
        )

    def _witness_in(
        self, ranges: Ranges, low: int, high: int
    ) -> Witness | Literal["impossible", "undecided"]:
        return find_witness(self._smt, ranges, self.value, low, high)

    def _highest(self, ranges: Ranges, least: int, most: int) -> tuple[int, Witness | None]:
        """Returns an upper bound of at most `most`, and a witness near it of a value of at least `least`."""
        ceiling = self.limits.ceiling
        if least <= ceiling < most and (most >= NO_REAL_LIMIT or is_unlimited(ranges, self.value)):
            if (found := self._witness_in(ranges, ceiling + 1, most)) != "impossible":
                # A value that is only just too large is the clearest, and cannot have wrapped into range.
                if isinstance(found, Witness) and found.value > 2 * ceiling + 1:
                    found = self._witness_in(ranges, ceiling + 1, min(most, _LARGEST_SIDE))
                return most, found if isinstance(found, Witness) else None
            most = ceiling
        elif least > ceiling and most >= NO_REAL_LIMIT:
            found = self._witness_in(ranges, least, most)
            is_real = isinstance(found, Witness) and found.value <= _LARGEST_SIDE
            return least - 1 if found == "impossible" else most, found if is_real else None  # type: ignore[return-value]
        best, probe, reach = None, most, most
        for _ in range(_MOST_BISECTIONS):
            found = self._witness_in(ranges, probe, reach)
            if isinstance(found, Witness):
                best, least = found, found.value + 1
            elif found == "impossible" and reach == most:
                most = reach = probe - 1
            elif probe == least or reach < most:
                break
            else:
                reach = probe - 1
            if least > reach:
                break
            # Ask about the whole remaining range first, since a case is often impossible as a whole.
            probe = least if best is None else (least + reach + 1) // 2
        return most, best


def _picks_a_constant(value: Term, at: Evaluation) -> bool:
    """Says whether these inputs only choose among the arms of a size, and are no part of the one chosen."""
    stack, seen = [value], set()
    while stack:
        if (term := stack.pop()) in seen:
            continue
        seen.add(term)
        taken = at(term.args[0]) if term.op == "if" else 0
        if isinstance(term, Symbol) or taken is None:
            return False
        parts = [term.args[1 if taken else 2]] if term.op == "if" else term.args
        stack += (part for part in parts if isinstance(part, Term))
    return True


def harmless_piece(ranges: Ranges, value: Term) -> Piece:
    low, high = ranges.of(value)
    if low == high:
        return Piece(low, high, "constant")
    return Piece(low, high, "checked", slope=_slope(ranges, growth.dependence(ranges, value)))


def _allowed_at(ranges: Ranges, driver: Term, value: Term) -> Place | None:
    """Returns the place of a test that limits the size by a constant.

    A test against the end of a type is ignored, since it says nothing of the sizes that the code is meant
    for.
    """
    own = {term for term in growth.active_terms(ranges, value) if term.symbols >= driver.symbols}
    for fact in (constraint for constraint in ranges.constraints if constraint.place):
        for test in fact.term.args if fact.term.op == "all" else (fact.term,):
            holds, test = (False, test.args[0]) if test.op == "not" else (True, test)
            if test.op == "le":
                small, large = test.args if holds else test.args[::-1]
                if isinstance(large, int) and large < _END_OF_INT and ranges.resolved(small) in own:
                    return fact.place
    return None


def _slope(ranges: Ranges, dependence: Dependence | None) -> Slope | None:
    return Slope(dependence.name, ranges.of(dependence.driver), dependence.stages) if dependence else None


def _is_limited_only_by_type(ranges: Ranges, dependence: Dependence | None) -> bool:
    driver = dependence and dependence.driver
    return isinstance(driver, Symbol) and ranges.of(driver)[1] == driver.bounds[1] > 1


def _ladder_dependence(case: SizeCase, size: int) -> Dependence | None:
    """Returns the dependence of a constant on the one input that all the tests on the way to it compare."""
    sides = {case.ranges.resolved(side) for test in case.choices if test.op == "le" for side in test.args}
    tested = [side for side in sides if isinstance(side, Term) and side.op != "if"]
    if len(tested) == 1 and (name := spelt(tested[0], resolve=case.ranges.resolved)):
        return Dependence(tested[0], name, (("mul", 0), ("add", size)))
    return None


def _blamed(unknowns: list[Symbol], case: SizeCase) -> Symbol | None:
    chosen_by = sorted(terms.symbols_of(*case.choices), key=lambda symbol: (-symbol.origin, symbol.serial))
    return next((symbol for symbol in (*unknowns, *chosen_by) if symbol.origin > Origin.STATUS), None)


def path_witness(smt: Smt, ranges: Ranges) -> WitnessSummary | Literal["impossible"]:
    """Returns a witness that meets the constraints. If none is found, the result rests on a guess."""
    found = find_witness(smt, ranges, 0, 0, 0)
    if found == "undecided":
        place = next((fact.place for fact in ranges.constraints if fact.is_guard), None)
        return WitnessSummary(
            0, "", Unknown(Origin.OPAQUE, "", "no input was found that passes a test", place), None
        )
    return WitnessSummary.of(found) if isinstance(found, Witness) else found
