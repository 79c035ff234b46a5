"""The IR reader, memory and the solver, against plain evaluation."""

from contextlib import suppress
from itertools import product

from hypothesis import example, given, settings
from hypothesis import strategies as st

from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.ir.syntax import IrError
from launchfit.analysis.solve.evaluation import Evaluation
from launchfit.analysis.solve.pieces import SizeLimits
from launchfit.analysis.solve.ranges import Constraint
from launchfit.analysis.solve.relevance import groups_of
from launchfit.analysis.solve.simplification import Simplification
from launchfit.analysis.solve.solver import Solver
from launchfit.analysis.symbolic import cells, intervals, terms

INPUTS = range(-2, 11)
OPERATIONS = ("add", "sub", "mul", "div", "rem", "and", "or", "min", "max")
leaves = st.sampled_from("xy") | st.integers(0, 12)
expressions = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(st.sampled_from(OPERATIONS), inner, inner)
        | st.tuples(st.just("if"), inner, inner, inner, inner)
    ),
    max_leaves=8,
)


def evaluated(expression, values):
    if not isinstance(expression, tuple):
        return values.get(expression, expression)
    op, *operands = expression
    left, right, *arms = (evaluated(each, values) for each in operands)
    if op == "if":
        return arms[left > right]
    return {**intervals.FOLDS, "min": min, "max": max}[op](left, right)


def symbolic(expression, symbols):
    if not isinstance(expression, tuple):
        return symbols.get(expression, expression)
    op, *operands = expression
    left, right, *arms = (symbolic(each, symbols) for each in operands)
    if op in intervals.FOLDS:
        return terms.arithmetic(op, left, right)
    choices = {"if": arms, "min": (left, right), "max": (right, left)}[op]
    return terms.choose(terms.compare("le", left, right), *choices)


@settings(max_examples=150)
@given(expressions, expressions, expressions)
@example(("mul", "x", ("min", "y", ("div", 12, "x"))), 1, "x")
def test_spans_hold_every_value_and_a_proved_value_is_really_reached(size, small, large):
    symbols = {name: terms.Symbol(terms.Origin.INPUT, (INPUTS[0], INPUTS[-1]), name=name) for name in "xy"}
    if (condition := terms.compare("le", symbolic(small, symbols), symbolic(large, symbols))) == 0:
        return
    taken, undefined = set(), False
    for x, y in product(INPUTS, INPUTS):
        values = {"x": x, "y": y}
        try:
            if evaluated(small, values) <= evaluated(large, values):
                taken.add(evaluated(size, values))
        except ZeroDivisionError:
            undefined = True
    facts = () if condition == 1 else (Constraint(condition),)
    solver, term = Solver(frozenset()), symbolic(size, symbols)
    pieces = solver.size(term, facts, SizeLimits(1, 0, 1024)).pieces
    assert all(any(each.low <= value <= each.high for each in pieces) for value in taken)
    if (ways := solver.solve_independent(facts, term)) is not None and not any(way.guess for way in ways):
        seen = {one.value for each in pieces for one in (each.top, each.bottom) if one and not one.guess}
        assert seen <= taken or undefined


tests = st.tuples(st.sampled_from(("le", "eq")), leaves, leaves, st.booleans())


@settings(max_examples=200)
@given(st.lists(st.lists(tests, min_size=1, max_size=2), max_size=4), st.lists(tests, max_size=3), st.data())
def test_simplified_facts_admit_the_same_inputs_and_give_the_same_size(groups, choices, data):
    symbols = {name: terms.Symbol(terms.Origin.INPUT, (INPUTS[0], INPUTS[-1])) for name in "xy"}

    def condition(op, left, right, holds):
        test = terms.compare(op, symbolic(left, symbols), symbolic(right, symbols))
        return test if holds else terms.negate(test)

    # The size and one fact are made of the facts' own tests, or there would be little to simplify.
    size = symbols["x"]
    for at, test in enumerate([*choices, *(each for group in groups for each in group)]):
        size = terms.choose(condition(*test), terms.arithmetic("add", size, at), symbols["y"])
    joins = st.sampled_from((terms.all_of, terms.any_of))
    conditions = [data.draw(joins)(condition(*each) for each in group) for group in groups]
    conditions.append(terms.compare("le", size, data.draw(st.integers(0, 12))))
    facts = [
        Constraint(each, is_guard=data.draw(st.booleans()))
        for each in conditions
        if not isinstance(each, int)
    ]
    simpler = Simplification(facts)
    short, short_size = simpler.facts(), simpler.of(size)
    for numbers in product(INPUTS, INPUTS):
        value_of = Evaluation(dict(zip(symbols.values(), numbers, strict=True)))
        is_admitted = all(value_of(each.term) for each in facts)
        assert is_admitted == (short is not None and all(value_of(each.term) for each in short))
        assert not is_admitted or value_of(short_size) == value_of(size)


def test_a_test_that_has_passed_ties_no_facts_together():
    pointer, rows, width = (terms.Symbol(terms.Origin.INPUT) for _ in range(3))
    is_set = terms.truth(pointer)
    limits = (terms.compare("le", terms.choose(is_set, each, 0), 64) for each in (rows, width))
    facts = tuple(map(Constraint, (is_set, *limits)))
    assert (len(groups_of(facts)), len(groups_of(Simplification(facts).facts()))) == (1, 3)


writes = st.lists(st.tuples(st.integers(0, 24), st.sampled_from((1, 2, 4, 8)), st.integers(0, 2**64 - 1)))


def written(steps):
    content, plain = {0: (32, 0)}, bytearray(32)
    for offset, size, value in steps:
        plain[offset : offset + size] = value.to_bytes(8, "little")[:size]
        signed = int.from_bytes(plain[offset : offset + size], "little", signed=True)
        content = cells.written(content, offset, size, signed)
    return content, plain


@given(writes, writes, st.booleans(), st.integers(0, 24), st.sampled_from((1, 2, 4, 8)))
def test_memory_reads_as_bytes_do_also_after_paths_join(one, other, first, offset, size):
    (yes, yes_bytes), (no, no_bytes) = written(one), written(other)
    chosen = (yes_bytes if first else no_bytes)[offset : offset + size]
    joined = cells.blend(int(first), yes, no)
    assert cells.read(joined, offset, size) == int.from_bytes(chosen, "little", signed=True)


FUNCTION = """\
%pair = type { i32, [2 x i64] }
define void @f(ptr noundef %p) {
entry:
  %a = getelementptr inbounds %pair, ptr %p, i32 0, i32 1, i64 1
  %v = load i64, ptr %a, align 8
  %c = icmp ult i64 %v, 512
  call void @g(ptr noundef %p, i64 %v)
  br i1 %c, label %entry, label %entry
}
"""


@given(st.integers(FUNCTION.index("entry:"), len(FUNCTION)), st.integers(1, 12))
def test_ir_with_a_piece_cut_out_is_read_or_refused(start, length):
    whole = IrModule(FUNCTION)
    assert whole.blocks(whole.functions["f"])["%entry"][0][0].numbers[0] == 16
    module = IrModule(FUNCTION[:start] + FUNCTION[start + length :])
    with suppress(IrError):
        assert module.blocks(module.functions["f"])
