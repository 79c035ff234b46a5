"""Tokens, types and constants of LLVM's textual IR."""

import re
import struct
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple


class IrError(Exception):
    """The text is not IR that this reader understands."""


@dataclass(frozen=True, slots=True)
class Type:
    """A type's layout on a 64-bit host."""

    size: int
    align: int = 1
    bits: int = 0
    """The width of an integer; 0 for every other type."""
    fields: tuple[tuple[int, "Type"], ...] = ()
    element: "Type | None" = None
    name: str = ""

    def member(self, index: int) -> tuple[int, "Type"]:
        """Returns the offset and type of a field or an element."""
        if self.element is not None:
            return index * self.element.size, self.element
        if not 0 <= index < len(self.fields):
            raise IrError(f"no field {index} in {self.name or 'a type'}")
        return self.fields[index]


class Address(NamedTuple):
    """A global's address."""

    name: str
    offset: int = 0


class Aggregate(NamedTuple):
    """A constant struct or array, as (offset, size, scalar) cells."""

    cells: tuple[tuple[int, int, "Operand"], ...]


# A str is a local's name; None is a value that is undefined or not understood.
Operand = str | int | float | Address | Aggregate | None

POINTER = Type(8, 8, name="ptr")
VOID = Type(0, name="void")
_FLOAT_SIZES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16, "ppc_fp128": 16}
_SIMPLE = {"ptr": POINTER, "void": VOID, "metadata": VOID, "opaque": VOID, "token": VOID, "label": VOID}
_SIMPLE |= {name: Type(size, size, name=name) for name, size in _FLOAT_SIZES.items()}
_KEYWORD_VALUES: dict[str, Operand] = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}
_UNDEFINED = {"undef", "poison", "none"}
_CASTS = {"bitcast", "addrspacecast", "ptrtoint", "inttoptr"}
_TOKEN = re.compile(r'[%@$!c]?"[^"]*"|[-%@$!#\w.][-\w.$+]*|\S')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_LONGEST_TABLE = 4096


def wrap(value: int, bits: int) -> int:
    """Returns an integer as this reader holds it: signed, but 0 or 1 for an `i1`."""
    if bits == 1:
        return value & 1
    half = 1 << (bits - 1)
    return (value + half) % (1 << bits) - half


def global_name(token: str) -> str:
    return token[1:].strip('"')


class Types:
    """A module's named types, laid out on first use."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self._definitions = definitions
        self._known: dict[str, Type] = {}

    def named(self, name: str) -> Type:
        if name not in self._known:
            if name not in self._definitions:
                raise IrError(f"type {name} is not defined")
            body = Cursor(self._definitions.pop(name), self).type()
            self._known[name] = Type(body.size, body.align, fields=body.fields, name=name)
        return self._known[name]


@cache
def _integer_type(bits: int) -> Type:
    size = 1 << max(0, (bits - 1).bit_length() - 3)
    return Type(size, min(size, 16), bits=bits)


class Cursor:
    """Reads one line from left to right."""

    def __init__(self, text: str, types: Types) -> None:
        self._tokens: list[str] = _TOKEN.findall(text)
        self._at = 0
        self._types = types

    def peek(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

    def take(self) -> str:
        if self._at >= len(self._tokens):
            raise IrError(f"a line ends too soon: {' '.join(self._tokens)[:200]}")
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        if found:
            self._at += 1
        return found

    def number(self) -> int:
        token = self.take()
        if not token.removeprefix("-").isdecimal():
            raise IrError(f"expected a number, not {token}")
        return int(token)

    def skip(self) -> None:
        """Skips one token, or one whole bracketed group."""
        if closer := _CLOSERS.get(self.take()):
            while not self.accept(closer):
                self.skip()

    def type(self) -> Type:
        """Returns the next type, after any flags and attributes."""
        while True:
            token = self.take()
            if token in _SIMPLE:
                return _SIMPLE[token]
            if token[0] == "i" and token[1:].isdecimal() and int(token[1:]):
                return _integer_type(int(token[1:]))
            if token[0] == "%":
                return self._types.named(token)
            if token == "{":
                return self._struct(packed=False)
            if token == "<" and self.accept("{"):
                packed = self._struct(packed=True)
                self.take()
                return packed
            if token in "[<":
                return self._sequence(vector=token == "<")
            if self.peek() == "(":
                self.skip()

    def typed_value(self) -> tuple[Type, Operand]:
        kind = self.type()
        return kind, self.value(kind)

    def value(self, kind: Type) -> Operand:
        """Returns the next value, after any attributes."""
        while self.peek() not in (",", ")"):
            token = self.take()
            first = token[0]
            if first == "%":
                return token
            if first == "@":
                return Address(global_name(token))
            if first == "-" or first.isdecimal():
                return _number(token, kind)
            if token in _KEYWORD_VALUES:
                return _KEYWORD_VALUES[token]
            if token in _UNDEFINED or first == "!" or token.startswith('c"'):
                return None
            if token in "{[<":
                return self._aggregate(token, kind)
            if token == "getelementptr":
                return self._constant_address()
            if token in _CASTS and self.accept("("):
                return self._finish_group(self.typed_value()[1])
            if token == "align":
                self.take()
            elif self.peek() == "(":
                self.skip()
        return None

    def offsets(self, base: Type) -> tuple[int, tuple[tuple[Operand, int, int], ...]]:
        """Reads a getelementptr's indices.

        Returns the constant offset, and (index, stride, array length or 0) for each index that is not a
        constant.
        """
        offset, scaled = 0, []
        kind = Type(0, element=base)
        while self.accept(",") and not self.peek().startswith("!"):
            _, index = self.typed_value()
            if isinstance(index, int):
                step, kind = kind.member(index)
                offset += step
            else:
                stride, element = kind.member(1)
                scaled.append((index, stride, kind.size // stride if stride else 0))
                kind = element
        return offset, tuple(scaled)

    def _struct(self, packed: bool) -> Type:
        fields, size, align = [], 0, 1
        while not self.accept("}"):
            field = self.type()
            if not packed:
                size += -size % field.align
                align = max(align, field.align)
            fields.append((size, field))
            size += field.size
            self.accept(",")
        return Type(size + -size % align, align, fields=tuple(fields))

    def _sequence(self, vector: bool) -> Type:
        count = self.number()
        element = self.type()
        self.take()
        size = count * element.size
        align = 1 << max(0, size - 1).bit_length() if vector else element.align
        return Type(size + -size % align, align, element=element)

    def _aggregate(self, opener: str, kind: Type) -> Operand:
        packed = opener == "<" and self.accept("{")
        closer = "}" if packed else _CLOSERS[opener]
        cells: list[tuple[int, int, Operand]] = []
        index = 0
        while not self.accept(closer):
            offset, _ = kind.member(index)
            member, value = self.typed_value()
            if isinstance(value, Aggregate):
                cells += [(offset + at, size, scalar) for at, size, scalar in value.cells]
            elif member.size:
                cells.append((offset, member.size, value))
            self.accept(",")
            index += 1
        if packed:
            self.take()
        return Aggregate(tuple(cells)) if len(cells) <= _LONGEST_TABLE else None

    def _constant_address(self) -> Operand:
        while not self.accept("("):
            if self.take() == "inrange":
                self.skip()
        base = self.type()
        self.take()
        _, start = self.typed_value()
        offset, scaled = self.offsets(base)
        if not isinstance(start, Address) or scaled:
            return self._finish_group(None)
        return self._finish_group(Address(start.name, start.offset + offset))

    def _finish_group(self, value: Operand) -> Operand:
        while not self.accept(")"):
            self.skip()
        return value


def _number(token: str, kind: Type) -> Operand:
    try:
        if kind.bits:
            return wrap(int(token), kind.bits)
        if token.startswith("0x"):
            return float(struct.unpack(">d", bytes.fromhex(token[2:].zfill(16)))[0])
        return float(token)
    except (ValueError, struct.error):
        # Constants of type half or long double never size a launch.
        return None
