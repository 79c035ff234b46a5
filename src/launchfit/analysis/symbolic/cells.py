"""The content of one object: cells of values, which may be cut and joined at any byte."""

from itertools import pairwise

from launchfit.analysis.ir.syntax import wrap
from launchfit.analysis.symbolic import intervals, terms
from launchfit.analysis.symbolic.terms import Integer, Symbol, Term, Value

Cells = dict[int, tuple[int, Value]]
"""Maps an offset to (size, value). A dict is never changed once an object holds it."""

ENDLESS = 1 << 40
_WIDEST_INTEGER = 16


def filled(content: Symbol) -> Cells:
    """Returns the cells of an object of unknown extent, all of whose bytes come from `content`."""
    return {-ENDLESS: (2 * ENDLESS, content)}


def part(value: Value, size: int, offset: int, length: int) -> Value:
    """Returns `length` bytes, from `offset`, of a value of `size` bytes."""
    if (offset == 0 and length == size) or value is None:
        return value
    if isinstance(value, int):
        return wrap(value >> 8 * offset, 8 * length) if value and length <= _WIDEST_INTEGER else 0
    if isinstance(value, Symbol) and not value.points:
        whole, start = value.whole or (value, 0)
        if (key := (start + offset, length)) not in whole.parts:
            piece = whole.parts[key] = unknown_part(whole, length)
            piece.whole = (whole, start + offset)
        return whole.parts[key]
    if value.op == "if":
        return terms.on_arms(value, lambda arm: part(arm, size, offset, length))
    if value.op == "pack":
        return read(unpack(value, size), offset, length)
    return terms.opaque("its bytes are read as another type", 8 * min(length, _WIDEST_INTEGER))


def unknown_part(whole: Symbol, length: int) -> Symbol:
    piece = whole.sibling(intervals.window(8 * min(length, _WIDEST_INTEGER), signed=True))
    piece.name, piece.settled = "", whole.settled
    return piece


def pack(cells: Cells, size: int) -> Value:
    """Returns several cells as one value, as when a struct is passed in a register."""
    if len(cells) == 1 and cells.get(0, (0,))[0] == size:
        return cells[0][1]
    if not cells:
        return None
    numbers = [(at, length, value) for at, (length, value) in cells.items() if isinstance(value, int)]
    if size <= 8 and sum(length for _, length, _ in numbers) == size:
        return wrap(sum(value % (1 << 8 * length) << 8 * at for at, length, value in numbers), 8 * size)
    return terms.make("pack", *(item for at in sorted(cells) for item in (at, *cells[at])))


def unpack(value: Value, size: int) -> Cells:
    if isinstance(value, Term) and value.op == "pack":
        items = value.args
        return {items[at]: (items[at + 1], items[at + 2]) for at in range(0, len(items), 3)}
    return {0: (size, value)}


def read(cells: Cells, offset: int, size: int) -> Value:
    if (cell := cells.get(offset)) and cell[0] == size:
        return cell[1]
    found: Cells = {}
    for at, (length, value) in cells.items():
        if at < offset + size and offset < at + length:
            start, end = max(at, offset), min(at + length, offset + size)
            found[start - offset] = (end - start, part(value, length, start - at, end - start))
    return pack(found, size)


def written(cells: Cells, offset: int, size: int, value: Value) -> Cells:
    changed = dict(cells)
    if changed.pop(offset, (0,))[0] != size:
        end = offset + size
        for at, (length, old) in cells.items():
            if at < end and offset < at + length:
                changed.pop(at, None)
                if at < offset:
                    changed[at] = (offset - at, part(old, length, 0, offset - at))
                if end < at + length:
                    changed[end] = (at + length - end, part(old, length, end - at, at + length - end))
    for at, cell in unpack(value, size).items():
        changed[offset + at] = cell
    return changed


def differences(first: Cells, second: Cells) -> list[tuple[int, int, Value, Value]]:
    """Returns (offset, size, first value, second value) for each span in which the two differ."""
    in_first = {at: cell for at, cell in first.items() if second.get(at) != cell}
    in_second = {at: cell for at, cell in second.items() if first.get(at) != cell}
    edges = {
        edge for cells in (in_first, in_second) for at, cell in cells.items() for edge in (at, at + cell[0])
    }
    pairs = (
        (at, end - at, read(in_first, at, end - at), read(in_second, at, end - at))
        for at, end in pairwise(sorted(edges))
    )
    return [pair for pair in pairs if pair[2] is not None or pair[3] is not None]


def blend(condition: Integer, yes: Cells, no: Cells) -> Cells:
    """Returns the cells after two paths join: `yes` where the condition holds, and else `no`."""
    same = {at: cell for at, cell in yes.items() if no.get(at) == cell}
    return same | {at: (size, terms.choose(condition, *pair)) for at, size, *pair in differences(yes, no)}
