"""LLVM's arithmetic, comparisons and casts, on symbolic values."""

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.symbolic import idioms, reals, terms
from launchfit.analysis.symbolic.terms import Integer, Term, Value

_UNSIGNED = {"udiv": "div", "urem": "rem", "lshr": "shr"}
_SIGNED = {"sdiv": "div", "srem": "rem", "ashr": "shr"}


def binary(instruction: Instruction, left: Value, right: Value) -> Value:
    op, bits = instruction.op, instruction.type.bits
    if op in reals.OPERATIONS:
        return reals.binary(op, instruction.type.size, left, right)
    if not bits:
        return terms.opaque("it is computed on vectors")
    if op == "sub" and (distance := _distance(left, right)) is not None:
        return distance
    first, second = terms.integer(left), terms.integer(right)
    if terms.are_few_constants(first, second):
        return terms.on_pairs(
            first, second, lambda left_arm, right_arm: binary(instruction, left_arm, right_arm)
        )
    is_signed = op in _SIGNED or instruction.word == "nsw"
    if op in _UNSIGNED:
        first, second = terms.unsigned(first, bits), terms.unsigned(second, bits)
    elif is_signed:
        first, second = terms.signed(first, bits), terms.signed(second, bits)
    if op in ("shl", "lshr", "ashr") and not 0 <= terms.bounds(second)[0] <= terms.bounds(second)[1] < bits:
        # Processors mask the count of a shift.
        second = terms.arithmetic("and", second, bits - 1)
    result = terms.arithmetic(_UNSIGNED.get(op) or _SIGNED.get(op) or op, first, second)
    if isinstance(result, int) or instruction.word == "nsw":
        return terms.signed(result, bits)
    return idioms.recognised(result, bits) if result.op in ("and", "or") and bits >= 32 else result


def is_nonzero(value: Term, bits: int, *, signed: bool) -> Integer:
    return terms.truth(terms.wrap("signed" if signed else "unsigned", terms.integer(value), bits))


def _distance(left: Value, right: Value) -> Integer | None:
    if isinstance(left, Term) and isinstance(right, Term) and left.op == right.op == "pointer":
        same = left.args[0] is right.args[0]
        return terms.arithmetic("sub", left.args[1], right.args[1]) if same else None
    return None


def comparison(instruction: Instruction, left: Value, right: Value) -> Integer:
    predicate, bits = instruction.word, instruction.type.bits
    if instruction.op == "fcmp":
        return reals.comparison(predicate, left, right)
    if bits:
        read = terms.unsigned if predicate[0] == "u" else terms.signed
        if predicate in ("eq", "ne") and min(terms.bounds(left)[0], terms.bounds(right)[0]) >= 0:
            read = terms.unsigned
        left, right = read(terms.integer(left), bits), read(terms.integer(right), bits)
    return related(predicate[-2:], left, right)


def related(relation: str, left: Value, right: Value) -> Integer:
    if relation in ("ge", "lt"):
        left, right = right, left
    result = terms.compare("eq" if relation in ("eq", "ne") else "le", left, right)
    return terms.negate(result) if relation in ("ne", "gt", "lt") else result


def cast(instruction: Instruction, value: Value) -> Value:
    op, bits, source_bits = instruction.op, instruction.type.bits, instruction.source_type.bits
    if op == "zext" and bits:
        return terms.unsigned(terms.integer(value), source_bits)
    if op == "sext" and bits:
        number = terms.signed(terms.integer(value), source_bits)
        return terms.arithmetic("sub", 0, number) if source_bits == 1 else number
    if op == "trunc" and bits:
        if bits == 1:
            # Only a bool is truncated from a byte to a bit, and it holds 0 or 1.
            is_bool = source_bits == 8 and not isinstance(value, int)
            return terms.truth(value if is_bool else terms.arithmetic("and", terms.integer(value), 1))
        return terms.wrap("narrowed", terms.integer(value), bits)
    if op in ("sitofp", "uitofp") and source_bits:
        read = terms.signed if op == "sitofp" else terms.unsigned
        return reals.from_integer(read(terms.integer(value), source_bits), instruction.type.size)
    if op in ("fpext", "fptrunc"):
        return reals.resized(value, instruction.type.size)
    if op in ("fptosi", "fptoui") and bits:
        return terms.wrap("narrowed", terms.integer(reals.to_integer(value)), bits)
    if op in ("ptrtoint", "inttoptr", "addrspacecast") and (bits or source_bits or 64) == 64:
        return value
    return terms.opaque("its bytes are read as another type", bits or 64)
