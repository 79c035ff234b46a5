"""Relates a grid to the GPU's number of SMs, which differs between the products of one target."""

from collections.abc import Iterable, Sequence
from functools import cache

from launchfit.analysis.solve.ranges import Constraint
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import WRAPS
from launchfit.analysis.symbolic.terms import Integer, Term, Value


def blocks_for_each_sm(grid: Iterable[Integer], sms: Integer, facts: Sequence[Constraint]) -> int | None:
    """Returns a number such that the grid has at most that many times `sms` blocks, if one is found."""

    @cache
    def share(value: Value) -> int | None:
        if isinstance(value, int) or value is sms:
            return max(value, 0) if isinstance(value, int) else 1
        if not isinstance(value, Term):
            return None
        if value.op in WRAPS:
            return share(value.args[0]) if value.args[1] >= 32 else None
        if value.op == "if":
            arms = [arm for arm in map(share, value.args[1:]) if arm is not None]
            if terms.is_minimum(value):
                return min(arms, default=None)
            return max(arms) if len(arms) == 2 else None
        if value.op in ("mul", "div") and isinstance(number := value.args[1], int) and number > 0:
            inner = share(value.args[0])
            return None if inner is None else inner * number if value.op == "mul" else -(-inner // number)
        return None

    product: Integer = 1
    for side in grid:
        product = terms.arithmetic("mul", product, side)
    tests = (fact.term.args for fact in facts if fact.term.op == "le" and fact.low)
    limits = [limit for tested, limit in tests if terms.uncast(tested) is terms.uncast(product)]
    return min((blocks for blocks in map(share, (product, *limits)) if blocks is not None), default=None)
