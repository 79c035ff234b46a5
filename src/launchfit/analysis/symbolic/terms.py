"""Symbolic values. Equal expressions are one object, so `is` compares them.

An integer term is a mathematical integer that agrees with the machine's value in its low bits. Whatever
depends on the other bits, as a comparison or a division does, first reads it through `signed` or `unsigned`.
A condition is an integer that is 0 or 1.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple, Protocol

from launchfit.analysis.symbolic import intervals
from launchfit.analysis.symbolic.intervals import ANYTHING, FOLDS, WRAPS, Range
from launchfit.place import Place


class Origin(IntEnum):
    """The source of an unknown, in falling order of what a witness may do with it."""

    STATUS = 0  # whether a call fails or throws: a witness takes it not to
    INPUT = 1  # an argument, the caller's data, the command line: a witness chooses it
    ITERATION = 2  # which iteration of a counting loop this is: a witness chooses that too
    UNREAD = 3  # what code that was not read returned or wrote
    HISTORY = 4  # what earlier calls left in a static variable, or earlier iterations of a loop in a local
    DEVICE = 5  # a fact about the GPU that the target's data does not give
    OPAQUE = 6  # a value that the analysis does not model


class Role(IntEnum):
    """The kind of count that an unknown is, which decides what a proof may assume of it."""

    PLAIN = 0
    EXTENT = 1  # a tensor's size, which is not taken to fit 32 bits
    TALLY = 2  # a count that the GPU has made, which may be 0


# An enum's members are slow to look up.
_OPAQUE, _STATUS = Origin.OPAQUE, Origin.STATUS
_serials = itertools.count()
_symbol_sets: "dict[frozenset[Symbol], frozenset[Symbol]]" = {}
"""The interned sets of unknowns. Many terms have the same set, and a copy for each would fill most memory."""
_NO_SYMBOLS: "frozenset[Symbol]" = frozenset()
CONDITIONS = frozenset(("le", "eq", "not", "all"))
NOT_INTEGERS = frozenset(("pointer", "pack", "float", "ratio", "real"))
_UNBOUNDED = NOT_INTEGERS | {"symbol"}
_COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor", "eq"))
_HEAVIEST = 1 << 30
_MOST_RESULTS = 64
_WORD = intervals.window(64, signed=True)
_LARGEST_ANSWER = 2**31 - 1


class Placed(Protocol):
    @property
    def place(self) -> Place | None: ...


class Term:
    """An operation and its operands. `has_question` is true if it contains a question made by `ask`."""

    __slots__ = (
        "_symbols",
        "args",
        "bounds",
        "has_question",
        "op",
        "origin",
        "points",
        "serial",
        "users",
        "weight",
    )

    def __init__(self, op: str, args: tuple[Any, ...]) -> None:
        self.op, self.args, self.serial = op, args, next(_serials)
        self.origin = _OPAQUE if op in NOT_INTEGERS else _STATUS
        """The origin of its least certain unknown, at the time that the term was made."""
        self.has_question: bool = op == "ask"
        self.points: bool = op == "pointer"
        """True if an address may be derived from it."""
        self.bounds: Range = ANYTHING if op in _UNBOUNDED else combined(op, args, bounds)
        """The range that holds on every path."""
        self._symbols: frozenset[Symbol] | None = None
        self.users: list[Term] = []
        self.weight = 1
        """The number of nodes that it would have as a tree."""
        for arg in args:
            if isinstance(arg, Term):
                arg.users.append(self)
                self.weight += arg.weight
                if arg.origin > self.origin:
                    self.origin = arg.origin
                if arg.has_question:
                    self.has_question = True
                if arg.points and op not in CONDITIONS:
                    self.points = True
        if self.weight > _HEAVIEST:
            self.weight = _HEAVIEST

    @property
    def symbols(self) -> "frozenset[Symbol]":
        if self._symbols is None:
            found = _NO_SYMBOLS
            for arg in self.args:
                if isinstance(arg, Term) and not (own := arg.symbols) <= found:
                    found = found | own if found else own
            self._symbols = _symbol_sets.setdefault(found, found)
        return self._symbols


class Symbol(Term):
    """An unknown."""

    __slots__ = ("cause", "enumerators", "location", "name", "parts", "pointee", "role", "settled", "whole")

    def __init__(
        self,
        origin: Origin,
        within: Range = _WORD,
        *,
        name: str = "",
        cause: str = "",
        location: Placed | None = None,
        role: Role = Role.PLAIN,
    ) -> None:
        super().__init__("symbol", ())
        self.origin, self.bounds, self.location, self.role = origin, within, location, role
        self.name = name
        """The name as the source would spell it, for a value that comes from outside the code that was read.
        """
        self.cause = cause
        """The reason that it is not known, unless it is an input."""
        self.enumerators: tuple[int, ...] | None = None
        """The values that a witness may give it, if it is an enum."""
        self.settled = False
        """True if it was set before the entry point was called, and so points to nothing made since."""
        self.parts: dict[object, Symbol] = {}
        self.whole: tuple[Symbol, int] | None = None
        """The unknown that this is some bytes of, and their offset."""
        self.pointee: Any = None
        """The memory object that it is the address of."""

    @property
    def symbols(self) -> "frozenset[Symbol]":
        return frozenset((self,))

    @property
    def place(self) -> Place | None:
        location = self.location or (self.whole and self.whole[0].location)
        return location.place if location else None

    def sibling(self, within: Range | None = None) -> "Symbol":
        """Returns a fresh unknown with the same origin, name and role."""
        return Symbol(
            self.origin,
            within or self.bounds,
            name=self.name,
            cause=self.cause,
            location=self.location,
            role=self.role,
        )


Value = int | Term | None
"""A symbolic value. None stands for memory that was never written."""
Integer = int | Term

_made: defaultdict[str, dict[tuple[object, ...], Term]] = defaultdict(dict)


def bounds(value: Value) -> Range:
    if isinstance(value, int):
        return value, value
    return ANYTHING if value is None else value.bounds


def combined(op: str, args: tuple[Any, ...], of: Callable[[Value], Range]) -> Range:
    """Returns the range of an operation, given those of its operands."""
    if op in FOLDS:
        return intervals.binary(op, of(args[0]), of(args[1]))
    if op in WRAPS:
        return intervals.wrapped(of(args[0]), intervals.window(args[1], signed=op != "unsigned"))
    if op in ("le", "eq"):
        return intervals.compared(op, of(args[0]), of(args[1]))
    if op == "not":
        low, high = of(args[0])
        return 1 - high, 1 - low
    if op == "all":
        lows, highs = zip(*map(of, args), strict=True)
        return min(lows), min(highs)
    if op == "if":
        low, high = of(args[0])
        if low == high:
            return of(args[1 if low else 2])
        (low, high), (least, most) = of(args[1]), of(args[2])
        pick = _picks(*args)
        return (pick or min)((low, least)), (pick or max)((high, most))
    return (0, _LARGEST_ANSWER) if op == "ask" else ANYTHING


def _picks(condition: Term, yes: Value, no: Value) -> Callable[[Iterable[int]], int] | None:
    if condition.op != "le":
        return None
    return min if condition.args == (yes, no) else max if condition.args == (no, yes) else None


def is_minimum(term: Term) -> bool:
    return term.op == "if" and _picks(*term.args) is min


def serial() -> int:
    """Returns a number above that of every term so far."""
    return next(_serials)


def make(op: str, *args: object) -> Term:
    if (term := _made[op].get(args)) is None:
        term = _made[op][args] = Term(op, args)
    return term


def _folded(op: str, *args: object) -> Integer:
    term = make(op, *args)
    low, high = term.bounds
    return low if low == high else term


def opaque(cause: str, bits: int = 64) -> Symbol:
    return Symbol(Origin.OPAQUE, intervals.window(bits, signed=True), cause=cause)


def either(origin: Origin, cause: str = "") -> Integer:
    """Returns a fresh condition that may or may not hold."""
    return truth(Symbol(origin, (0, 1), cause=cause))


def integer(value: Value) -> Integer:
    if isinstance(value, int):
        return value
    if value is None:
        return opaque("it is read before it is set")
    if value.op == "pointer":
        return arithmetic("add", value.args[0].address, value.args[1])
    if value.op == "if" and value.points:
        return on_arms(value, integer) or 0
    return opaque("its bytes are read as another type") if value.op in NOT_INTEGERS else value


def is_op(value: object, op: str) -> bool:
    return isinstance(value, Term) and value.op == op


def is_condition(value: Value) -> bool:
    return value.op in CONDITIONS if isinstance(value, Term) else value in (0, 1)


def negate(condition: Integer) -> Integer:
    if isinstance(condition, int):
        return int(not condition)
    return condition.args[0] if condition.op == "not" else make("not", condition)


def all_of(conditions: Iterable[Integer]) -> Integer:
    parts: dict[Term, None] = {}
    for condition in conditions:
        if isinstance(condition, Term):
            parts.update(dict.fromkeys(condition.args if condition.op == "all" else (condition,)))
        elif not condition:
            return 0
    if any(part.op == "not" and part.args[0] in parts for part in parts):
        return 0
    return make("all", *parts) if len(parts) > 1 else next(iter(parts), 1)


def any_of(conditions: Iterable[Integer]) -> Integer:
    return negate(all_of(map(negate, conditions)))


def truth(value: Value) -> Integer:
    return integer(value) if is_condition(value) else negate(compare("eq", value, 0))


def choose(condition: Integer, yes: Value, no: Value) -> Value:
    if isinstance(condition, int):
        return yes if condition else no
    if yes is None or no is None or yes == no:
        return no if yes is None else yes
    if condition.op == "not":
        return choose(condition.args[0], no, yes)
    if isinstance(yes, Term) and yes.op == "if" and yes.args[0] is condition:
        return choose(condition, yes.args[1], no)
    if isinstance(no, Term) and no.op == "if" and no.args[0] is condition:
        return choose(condition, yes, no.args[2])
    if is_condition(yes) and is_condition(no):
        if no == 0 or yes == 1:
            return all_of((condition, yes)) if no == 0 else any_of((condition, no))
        return any_of((all_of((condition, yes)), all_of((negate(condition), no))))
    return _folded("if", condition, yes, no)


def choose_integer(condition: Integer, yes: Integer, no: Integer) -> Integer:
    return integer(choose(condition, yes, no))


class Arm(NamedTuple):
    condition: Integer
    value: Value


def arms(value: Value, most: int = 256) -> list[Arm] | None:
    """Returns each leaf of a tree of choices with its condition, or None if there are over `most`."""
    found: list[Arm] = []
    stack = [Arm(1, value)]
    while stack:
        path, node = stack.pop()
        if isinstance(node, Term) and node.op == "if":
            condition, yes, no = node.args
            branches = (Arm(all_of((path, negate(condition))), no), Arm(all_of((path, condition)), yes))
            stack += [branch for branch in branches if branch.condition != 0]
        else:
            found.append(Arm(path, node))
        if len(found) + len(stack) > most:
            return None
    return found


def leaves(value: Value) -> list[Value]:
    """Returns the distinct arms of a tree of choices."""
    seen: dict[Value, None] = {}
    stack = [value]
    while stack:
        if (node := stack.pop()) not in seen:
            seen[node] = None
            if isinstance(node, Term) and node.op == "if":
                stack += node.args[:0:-1]
    return [node for node in seen if not is_op(node, "if")]


def on_arms(value: Value, change: Callable[[Value], Value]) -> Value:
    """Applies `change` to each arm of a tree of choices."""
    if not is_op(value, "if"):
        return change(value)
    done: dict[Value, Value] = {}

    def visit(node: Value) -> Value:
        if node not in done:
            if isinstance(node, Term) and node.op == "if":
                done[node] = choose(node.args[0], visit(node.args[1]), visit(node.args[2]))
            else:
                done[node] = change(node)
        return done[node]

    return visit(value)


def on_pairs(left: Value, right: Value, change: Callable[[Value, Value], Value]) -> Value:
    """Applies `change` to pairs of arms of two trees, except pairs on opposite sides of one choice."""

    @cache
    def visit(first: Value, second: Value) -> Value:
        choice = first if is_op(first, "if") else second
        if not (isinstance(choice, Term) and choice.op == "if"):
            return change(first, second)

        def side(node: Value, at: int) -> Value:
            is_same = isinstance(node, Term) and node.op == "if" and node.args[0] is choice.args[0]
            return node.args[at] if is_same and isinstance(node, Term) else node

        return choose(choice.args[0], *(visit(side(first, at), side(second, at)) for at in (1, 2)))

    return visit(left, right)


@cache
def all_known(value: Value, depth: int = 40) -> bool:
    """Says whether a value is a constant or an address, or a short chain of choices among them."""
    if not isinstance(value, Term):
        return value is not None
    if value.op == "if":
        return depth > 0 and all_known(value.args[1], depth // 2) and all_known(value.args[2], depth - 1)
    return value.op in ("pointer", "float")


def are_few_constants(left: Value, right: Value) -> bool:
    """Says whether two values are choices among constants, with few enough pairs to work out each result."""
    if not (all_known(left) and all_known(right)):
        return False
    return 1 < len(leaves(left)) * len(leaves(right)) <= _MOST_RESULTS


def compare(op: str, left: Value, right: Value) -> Integer:
    """Returns the condition that compares two values. `op` is `le` or `eq`."""
    if isinstance(left, int) and isinstance(right, int):
        return int(left <= right if op == "le" else left == right)
    if left is right and left is not None:
        return 1
    if is_op(left, "if") and are_few_constants(left, right):
        return integer(on_arms(left, lambda arm: compare(op, arm, right)))
    if is_op(right, "if") and are_few_constants(left, right):
        return integer(on_arms(right, lambda arm: compare(op, left, arm)))
    if op == "eq" and isinstance(left, int):
        return compare(op, right, left)
    if isinstance(left, Term) and left.op == "pointer":
        other = right.args[0] if isinstance(right, Term) and right.op == "pointer" else None
        if isinstance(right, Term) and other is left.args[0]:
            return compare(op, left.args[1], right.args[1])
        if op == "eq" and (right == 0 or (other and left.args[0].is_distinct and other.is_distinct)):
            return 0
    if op == "eq" and isinstance(right, int) and is_condition(left):
        return {1: integer(left), 0: negate(integer(left))}.get(right, 0)
    return _folded(op, *_ordered(op, integer(left), integer(right)))


def less(left: Value, right: Value) -> Integer:
    return negate(compare("le", right, left))


def _ordered(op: str, left: Integer, right: Integer) -> tuple[Integer, Integer]:
    swap = isinstance(left, int) or (isinstance(right, Term) and right.serial < left.serial)
    return (right, left) if swap and op in _COMMUTATIVE else (left, right)


_NEUTRAL = {"add": 0, "or": 0, "xor": 0, "mul": 1, "div": 1, "and": -1, "shr": 0}


def arithmetic(op: str, left: Integer, right: Integer) -> Integer:
    if op in ("div", "rem") and right == 0:
        return opaque("it divides by zero")
    if isinstance(left, int) and isinstance(right, int):
        return FOLDS[op](left, right)
    left, right = _ordered(op, left, right)
    if op in ("and", "or", "xor") and is_condition(left) and is_condition(right):
        if op == "xor":
            return negate(compare("eq", left, right))
        return all_of((left, right)) if op == "and" else any_of((left, right))
    if isinstance(right, int) and isinstance(left, Term):
        if op == "sub":
            return arithmetic("add", left, -right)
        if op == "shl":
            return arithmetic("mul", left, 1 << (right & 63))
        if _NEUTRAL.get(op) == right:
            return left
        if op in ("add", "mul") and left.op == op and isinstance(left.args[1], int):
            return arithmetic(op, left.args[0], FOLDS[op](left.args[1], right))
    return 0 if op == "sub" and left is right else _folded(op, left, right)


def wrap(op: str, value: Integer, bits: int) -> Integer:
    """Returns a value's low bits as a number.

    `narrowed` reads them as `signed` does, and marks a truncation.
    """
    least, most = intervals.window(bits, signed=op != "unsigned")
    if isinstance(value, int):
        return (value - least) % (1 << bits) + least
    if least <= value.bounds[0] and value.bounds[1] <= most:
        return value
    if value.op == "if" and all_known(value):
        return integer(on_arms(value, lambda arm: wrap(op, integer(arm), bits)))
    return wrapped_extreme(op, value, bits) or _folded(op, value, bits)


@cache
def wrapped_extreme(op: str, value: Integer, bits: int) -> Integer | None:
    """Moves a cast inside a `min` or `max` that compares its operands under that cast, or returns None.

    An unsigned `min`, for example, compares its operands wrapped but returns them as they came.
    """
    if not (isinstance(value, Term) and value.op == "if" and value.args[0].op == "le"):
        return None
    yes, no = (wrap(op, integer(arm), bits) for arm in value.args[1:])
    return choose_integer(value.args[0], yes, no) if {yes, no} == set(value.args[0].args) else None


def uncast(value: Value) -> Value:
    """Returns a value without the casts around it that keep 32 bits or more."""
    while isinstance(value, Term) and value.op in WRAPS and value.args[1] >= 32:
        value = value.args[0]
    return value


def signed(value: Integer, bits: int) -> Integer:
    return wrap("signed", value, bits)


def unsigned(value: Integer, bits: int) -> Integer:
    return wrap("unsigned", value, bits)


def ask(question: str, kernel: str | None = None, *arguments: Integer) -> Term:
    """Returns a question about the device, or a kernel on it, that each target answers for itself."""
    return make("ask", question, kernel, *arguments)


def is_device_fact(value: Value) -> bool:
    """Says whether a value will be a constant once a target answers the questions in it."""
    return isinstance(value, Term) and value.has_question and not value.symbols


def deferred(work: Callable[..., Value], *operands: Value) -> Term:
    """Returns a term for `work(*operands)`, which is computed once the operands' questions are answered."""
    return make("deferred", work, *operands)


def answered(value: Value, answer: Callable[[Term], Value], done: dict[Term, Value]) -> Value:
    """Returns a value with each question replaced by its answer. `done` is the memo for one target."""
    if not isinstance(value, Term) or not value.has_question:
        return value
    if value not in done:
        if value.op == "if" and isinstance(test := answered(value.args[0], answer, done), int):
            done[value] = answered(value.args[1 if test else 2], answer, done)
        else:
            args = [answered(arg, answer, done) if isinstance(arg, Term) else arg for arg in value.args]
            done[value] = answer(make("ask", *args)) if value.op == "ask" else rebuilt(value.op, args)
    return done[value]


def substituted(value: Value, replacements: dict[Term, Value]) -> Value:
    """Returns a value with some of its terms replaced. `replacements` also serves as the memo."""
    if not isinstance(value, Term):
        return value
    if value not in replacements:
        args = [substituted(arg, replacements) if isinstance(arg, Term) else arg for arg in value.args]
        replacements[value] = value if tuple(args) == value.args else rebuilt(value.op, args)
    return replacements[value]


def rebuilt(op: str, args: list[Any]) -> Value:
    if op in FOLDS:
        return arithmetic(op, integer(args[0]), integer(args[1]))
    if op in WRAPS:
        return wrap(op, integer(args[0]), args[1])
    if op in ("le", "eq"):
        return compare(op, *args)
    if op == "all":
        return all_of(map(truth, args))
    if op == "not":
        return negate(truth(args[0]))
    if op == "if":
        return choose(truth(args[0]), args[1], args[2])
    if op == "deferred":
        work: Callable[..., Value] = args[0]
        return work(*args[1:])
    return make(op, *args)


def subterms(*roots: Value, through_conditions: bool = True) -> Iterator[Term]:
    """Yields every term in the roots once, outermost first."""
    seen: set[Term] = set()
    stack = list(roots)[::-1]
    while stack:
        if isinstance(term := stack.pop(), Term) and term not in seen:
            seen.add(term)
            if through_conditions or term.op not in CONDITIONS:
                yield term
                stack += term.args[::-1]


def symbols_of(*values: Value) -> frozenset[Symbol]:
    return frozenset().union(*[value.symbols for value in values if isinstance(value, Term)])
