"""The relations between the sizes of one tensor."""

from collections.abc import Iterable, Iterator

from launchfit.analysis.models.pytorch.tensors import AXES, EXTENTS, field_of, product, sibling_field
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.paths import PathCondition
from launchfit.analysis.symbolic.terms import Integer, Role, Symbol, Term, Value


def rank_on(path: PathCondition, dim: Value) -> int | None:
    """Returns a tensor's rank if it is a constant, or if a test on the path has fixed it."""
    if not isinstance(dim, Term):
        return dim
    conditions = (fact.condition for fact in (*path.guards, *path.checks))
    tests = (
        test
        for condition in conditions
        for test in (condition.args if condition.op == "all" else (condition,))
    )
    ranks = (test.args[1] for test in tests if test.op == "eq" and test.args[0] is dim)
    return next((rank for rank in ranks if isinstance(rank, int)), None)


def shape_facts(path: PathCondition, unknowns: Iterable[Symbol]) -> Iterator[Term]:
    """Yields what holds between those of the unknowns that are sizes of one tensor."""
    tensors: dict[Symbol, dict[str, Symbol]] = {}
    for unknown in sorted(
        (symbol for symbol in unknowns if symbol.role == Role.EXTENT), key=lambda symbol: symbol.serial
    ):
        if unknown.whole and (field := field_of(unknown)):
            tensors.setdefault(unknown.whole[0], {})[field] = unknown
    for fields in tensors.values():
        yield from (fact for fact in _between(path, fields) if isinstance(fact, Term))


def _between(path: PathCondition, fields: dict[str, Symbol]) -> Iterator[Integer]:
    some = next(iter(fields.values()))
    rank = rank_on(path, sibling_field(some, "dim()"))
    sizes = {axis: fields[f"size({axis})"] for axis in AXES if f"size({axis})" in fields}
    numel = fields.get("numel()") if sizes else None
    if rank is not None and rank <= AXES.stop:
        every = [sibling_field(some, f"size({axis})") for axis in range(rank)]
        yield from (terms.compare("eq", sizes[axis], every[axis]) for axis in sizes if -rank <= axis < 0)
        if numel:
            yield terms.compare("eq", numel, product(every))
    elif numel:
        # An axis that counts from the end may be one of the others, so the two kinds make a product each.
        for from_end in (False, True):
            if factors := [size for axis, size in sizes.items() if (axis < 0) == from_end]:
                yield terms.compare("eq", numel, product([*factors, _rest(numel, tuple(factors))]))


def _rest(numel: Symbol, factors: tuple[Symbol, ...]) -> Symbol:
    """Returns the product of the other sizes."""
    if factors not in numel.parts:
        numel.parts[factors] = Symbol(numel.origin, EXTENTS, cause=numel.cause, role=Role.EXTENT)
    return numel.parts[factors]
