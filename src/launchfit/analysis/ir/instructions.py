"""Parses one line of a function body into an `Instruction`."""

from dataclasses import dataclass

from launchfit.analysis.ir.syntax import POINTER, VOID, Address, Cursor, Operand, Type, Types

_ON_INTEGERS = (
    "add",
    "sub",
    "mul",
    "sdiv",
    "udiv",
    "srem",
    "urem",
    "and",
    "or",
    "xor",
    "shl",
    "lshr",
    "ashr",
)
BINARY = frozenset((*_ON_INTEGERS, "fadd", "fsub", "fmul", "fdiv", "frem"))
_ON_REALS = ("fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui")
CASTS = frozenset(("trunc", "zext", "sext", "bitcast", "addrspacecast", "ptrtoint", "inttoptr", *_ON_REALS))
_FLAGS = frozenset(("nuw", "samesign", "fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"))


@dataclass(slots=True)
class Instruction:
    op: str
    result: str | None = None
    type: Type = VOID
    """The result's type; for a store or a comparison, the operand's."""
    operands: tuple[Operand, ...] = ()
    source_type: Type = VOID
    """The type that a cast starts from, or that a getelementptr indexes."""
    labels: tuple[str, ...] = ()
    """Successors; for a phi, predecessors. A switch's default and an invoke's normal exit come first."""
    numbers: tuple[int, ...] = ()
    """A switch's case values, or a constant offset followed by a stride and a length for each index."""
    word: str = ""
    """A comparison's predicate, an atomic operation, `nsw`, or the `filter` of a landing pad."""
    argument_types: tuple[Type, ...] = ()

    @property
    def callee(self) -> str | None:
        """The name of the function that a direct call calls."""
        target = self.operands[0] if self.op in ("call", "invoke") else None
        return target.name if isinstance(target, Address) else None


def parse_instruction(text: str, types: Types) -> Instruction:
    cursor = Cursor(text, types)
    result = None
    op = cursor.take()
    if cursor.accept("="):
        result, op = op, cursor.take()
    if op in ("tail", "musttail", "notail"):
        op = cursor.take()
    instruction = Instruction(op, result)
    if op in BINARY or op in ("icmp", "fcmp"):
        _binary(instruction, cursor)
    elif op in CASTS:
        instruction.source_type, value = cursor.typed_value()
        instruction.operands, instruction.type = (value,), cursor.type()
    elif reader := _READERS.get(op):
        reader(instruction, cursor)
    return instruction


def _binary(instruction: Instruction, cursor: Cursor) -> None:
    while cursor.peek() in _FLAGS:
        cursor.take()
    if instruction.op.endswith("cmp") or cursor.peek() == "nsw":
        instruction.word = cursor.take()
    instruction.type, left = cursor.typed_value()
    cursor.take()
    instruction.operands = (left, cursor.value(instruction.type))


def _values(instruction: Instruction, cursor: Cursor, count: int) -> list[Type]:
    kinds = []
    for _ in range(count):
        kind, value = cursor.typed_value()
        kinds.append(kind)
        instruction.operands += (value,)
        cursor.accept(",")
    return kinds


def _alloca(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type = cursor.type()
    counted = cursor.accept(",") and cursor.peek() != "align"
    instruction.operands = (cursor.typed_value()[1] if counted else 1,)


def _load(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type = cursor.type()
    _values(instruction, cursor, 1)


def _exchange(instruction: Instruction, cursor: Cursor) -> None:
    """Reads an atomicrmw or a cmpxchg, whose type is taken to be that of the value in memory."""
    while cursor.peek() not in ("ptr", ""):
        if (word := cursor.take()) != "volatile":
            instruction.word = word
    instruction.type = _values(instruction, cursor, 3 if instruction.op == "cmpxchg" else 2)[1]


def _landing_pad(instruction: Instruction, cursor: Cursor) -> None:
    """Reads a landingpad, whose operands are the types that it catches."""
    instruction.type = cursor.type()
    while word := cursor.peek() and cursor.take():
        if word == "catch":
            instruction.operands += (cursor.typed_value()[1],)
        elif word == "filter":
            instruction.word = word


def _store(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type = _values(instruction, cursor, 2)[0]


def _one_value(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type = _values(instruction, cursor, 1)[0]


def _select(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type = _values(instruction, cursor, 3)[1]


def _address(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type, instruction.source_type = POINTER, cursor.type()
    _, base = cursor.typed_value()
    offset, scaled = cursor.offsets(instruction.source_type)
    instruction.operands = (base, *(index for index, _, _ in scaled))
    instruction.numbers = (offset, *(number for _, *numbers in scaled for number in numbers))


def _member(instruction: Instruction, cursor: Cursor) -> None:
    kind = instruction.source_type = _values(
        instruction, cursor, 2 if instruction.op == "insertvalue" else 1
    )[0]
    offset = 0
    while cursor.peek().isdecimal():
        step, kind = kind.member(cursor.number())
        offset += step
        cursor.accept(",")
    instruction.type, instruction.numbers = kind, (offset,)


def _phi(instruction: Instruction, cursor: Cursor) -> None:
    instruction.type = cursor.type()
    while cursor.accept("["):
        instruction.operands += (cursor.value(instruction.type),)
        cursor.take()
        instruction.labels += (cursor.take(),)
        cursor.take()
        cursor.accept(",")


def _labels(instruction: Instruction, cursor: Cursor) -> None:
    while cursor.peek():
        if cursor.take() == "label":
            instruction.labels += (cursor.take(),)


def _branch(instruction: Instruction, cursor: Cursor) -> None:
    if cursor.peek() != "label":
        _values(instruction, cursor, 1)
    _labels(instruction, cursor)


def _switch(instruction: Instruction, cursor: Cursor) -> None:
    _one_value(instruction, cursor)
    cursor.take()
    instruction.labels = (cursor.take(),)
    cursor.take()
    while not cursor.accept("]"):
        _, value = cursor.typed_value()
        instruction.numbers += (value if isinstance(value, int) else 0,)
        cursor.take()
        cursor.take()
        instruction.labels += (cursor.take(),)


def _return(instruction: Instruction, cursor: Cursor) -> None:
    if cursor.peek() != "void":
        _one_value(instruction, cursor)


def _call(instruction: Instruction, cursor: Cursor) -> None:
    """Reads a call or an invoke, whose operands are the callee and then the arguments."""
    instruction.type = cursor.type()
    if cursor.peek() == "(":
        cursor.skip()
    if cursor.peek() == "asm":
        instruction.operands = (None,)
        while cursor.peek() != "(":
            cursor.take()
    else:
        instruction.operands = (cursor.value(POINTER),)
    cursor.take()
    while not cursor.accept(")"):
        kind = cursor.type()
        instruction.argument_types += (kind,)
        instruction.operands += (None if kind is VOID else cursor.value(kind),)
        while cursor.peek() != ")" and not cursor.accept(","):
            cursor.skip()
    _labels(instruction, cursor)


_READERS = {
    "alloca": _alloca,
    "load": _load,
    "store": _store,
    "getelementptr": _address,
    "extractvalue": _member,
    "insertvalue": _member,
    "select": _select,
    "freeze": _one_value,
    "fneg": _one_value,
    "atomicrmw": _exchange,
    "cmpxchg": _exchange,
    "landingpad": _landing_pad,
    "phi": _phi,
    "br": _branch,
    "indirectbr": _labels,
    "callbr": _labels,
    "va_arg": _one_value,
    "switch": _switch,
    "ret": _return,
    "call": _call,
    "invoke": _call,
}
