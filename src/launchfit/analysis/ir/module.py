"""A module's functions, variables and line table. Bodies are parsed only when asked for."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from launchfit.analysis.ir.instructions import Instruction, parse_instruction
from launchfit.analysis.ir.syntax import Cursor, IrError, Operand, Type, Types, global_name
from launchfit.place import Place, normal_path

Located = tuple[Instruction, int]
"""An instruction and the number of its debug location, or -1."""

GLOBAL = r'@(?:"[^"]*"|[-\w.$]+)'
_GLOBALS = re.compile(GLOBAL)
_NOT_CALLED = re.compile(rf"((?>{GLOBAL}))(?!\()")
_TYPE = re.compile(r'\n(%(?:"[^"]*"|\S+)) = type (.*)')
ENUM_MARK = "# launchfit enum"
_ENUM = re.compile(rf'\nmodule asm "{ENUM_MARK} (\w+)([- 0-9]*)"')
_VARIABLE = re.compile(rf"\n({GLOBAL}) = (.*)")
_FUNCTION = re.compile(rf"\n(define|declare) ([^@\n]*)({GLOBAL})(\(.*)")
_NEVER_THROWS = re.compile(r"\nattributes (#\d+) = [^\n]*nounwind")
_BY_VALUE = re.compile(r'byval\((%"[^"]*"|[^)]*)\)[^,%]* (%[-\w.$]+)')
_DEREFERENCEABLE = re.compile(r"dereferenceable\((\d+)\)")
_GROUP = re.compile(r"#\d+")
_DEBUG = re.compile(r"!dbg !(\d+)")
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_CONTINUATION = re.compile(r"\n(?:    +|  (?=\]))")
_PRIVATE = ("internal ", "private ")
_COPIED = ("linkonce", "available_externally")
_ANONYMOUS = "_GLOBAL__N_"
"""The mark of an anonymous namespace, to whose members nvcc's front end gives external linkage."""


class Parameter(NamedTuple):
    name: str
    type: Type


@dataclass(eq=False)
class IrFunction:
    module: "IrModule" = field(repr=False)
    name: str
    linkage: str
    """The text before the name, from the linkage to the result's type."""
    signature: str = field(repr=False)
    text: str = field(repr=False)
    """The body; empty for a declaration."""

    @property
    def is_private(self) -> bool:
        return self.linkage.startswith(_PRIVATE) or _ANONYMOUS in self.name

    @property
    def exported(self) -> bool:
        """True if this file holds the definition that other files call."""
        return bool(self.text) and not self.is_private and not self.linkage.startswith(_COPIED)

    @property
    def is_replaceable(self) -> bool:
        """True if the linker prefers any other definition."""
        return self.linkage.startswith("weak ")

    @cached_property
    def may_throw(self) -> bool:
        return self.module.nounwind_groups.isdisjoint(_GROUP.findall(self.signature))

    @cached_property
    def parameters(self) -> list[Parameter]:
        cursor, found = Cursor(self.signature[1:], self.module.types), []
        while cursor.peek() not in (")", "..."):
            kind, name = cursor.typed_value()
            found.append(Parameter(str(name), kind))
            cursor.accept(",")
        return found

    @cached_property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def by_value(self) -> dict[str, Type]:
        """The types of the `byval` parameters, by name. Each is a pointer to the callee's own copy."""
        found = _BY_VALUE.findall(self.signature)
        return {name: Cursor(kind, self.module.types).type() for kind, name in found}

    @cached_property
    def dereferenceable(self) -> dict[int, int]:
        """Maps the position of each reference parameter to the size of what it refers to."""
        found = map(_DEREFERENCEABLE.search, re.sub(r'"[^"]*"', "", self.signature).split(", "))
        return {at: int(size[1]) for at, size in enumerate(found) if size}

    @cached_property
    def mentions(self) -> frozenset[str]:
        """Every global that the body names."""
        return mentioned(self.text)

    @cached_property
    def takes_address_of(self) -> frozenset[str]:
        return frozenset(map(global_name, set(_NOT_CALLED.findall(self.text))))

    def takes_address(self, name: str) -> bool:
        """Says whether the body uses a global other than by calling it. It is quick for a mere callee."""
        is_only_called = 0 < self.text.count(f"@{name}(") == self.text.count(name)
        return not is_only_called and name in self.takes_address_of

    @cached_property
    def lines(self) -> list[str]:
        """The body, with one line for each label and instruction."""
        return _CONTINUATION.sub(" ", self.text).split("\n")

    @property
    def location(self) -> "Location":
        found = _DEBUG.search(self.signature)
        return Location(self.module, int(found[1]) if found else -1)


class Location(NamedTuple):
    """A node of a module's line table."""

    module: "IrModule"
    node: int

    @property
    def place(self) -> Place | None:
        return self.module.place(self.node)


@dataclass
class IrVariable:
    name: str
    type: Type
    value: Operand
    constant: bool
    is_private: bool
    defined: bool
    """True if this file gives the variable its initial value."""


def mentioned(text: str) -> frozenset[str]:
    return frozenset(map(global_name, set(_GLOBALS.findall(text))))


def without_metadata(ir: bytes) -> bytes:
    """Returns IR without its debug information, so that code which has only moved compares equal."""
    return re.sub(rb"!\d+", b"", ir.partition(b"\n!0 = ")[0].partition(b"\ntarget ")[2])


class IrModule:
    def __init__(self, text: str) -> None:
        text, self.size = "\n" + text, len(text)
        code_ends = found.start() if (found := re.search(r"\n!\d+ = ", text)) else len(text)
        head = text[: found.start()] if (found := _FUNCTION.search(text)) else text
        self.types = Types(dict(_TYPE.findall(head)))
        self.variables: dict[str, str] = {global_name(name): rest for name, rest in _VARIABLE.findall(head)}
        self.enumerators = {name: tuple(map(int, values.split())) for name, values in _ENUM.findall(head)}
        """Maps an enum's name to those of its values that the source shows."""
        self.functions: dict[str, IrFunction] = {}
        for found in _FUNCTION.finditer(text, 0, code_ends):
            kind, linkage, name, signature = found.groups()
            body = text[found.end() : text.find("\n}", found.end())] if kind == "define" else ""
            self.functions[global_name(name)] = IrFunction(self, global_name(name), linkage, signature, body)
        self.nounwind_groups = frozenset(_NEVER_THROWS.findall(text, 0, code_ends))
        """The attribute groups of the functions that never throw."""
        self._alias_functions()
        self._metadata = text[code_ends:]
        self._instructions: dict[str, Instruction] = {}
        self._places: dict[int, Place | None] = {}

    def _alias_functions(self) -> None:
        """Enters each alias of a function under its own name too.

        A constructor's complete-object name is often an alias of its base-object name.
        """
        for name, rest in list(self.variables.items()):
            target = global_name(rest.rpartition(" ")[2])
            if "alias " in rest and target in self.functions:
                self.functions[name] = self.functions[target]
                del self.variables[name]

    @cached_property
    def users(self) -> dict[str, set[str]]:
        """Maps each global to the functions and variables that name it. An alias counts as its function."""
        found: dict[str, set[str]] = defaultdict(set)
        for name in (*self.variables, *self.functions):
            for used in self.mentions(name):
                found[self.canonical(used)].add(self.canonical(name))
        return dict(found)

    def canonical(self, name: str) -> str:
        return self.functions[name].name if name in self.functions else name

    def mentions(self, name: str) -> frozenset[str]:
        if name in self.functions:
            return self.functions[name].mentions
        return mentioned(self.variables[name]) if "@" in self.variables.get(name, "") else frozenset()

    def variable(self, name: str) -> IrVariable:
        cursor = Cursor(self.variables[name], self.types)
        words = set()
        while (word := cursor.take()) not in ("global", "constant", "alias", "ifunc"):
            words.add(word)
        kind = cursor.type()
        elsewhere = {"external", "extern_weak", "weak", "externally_initialized"} & words
        defined = word in ("global", "constant") and not elsewhere
        is_private = bool({"internal", "private"} & words) or _ANONYMOUS in name
        return IrVariable(
            name, kind, cursor.value(kind) if defined else None, word == "constant", is_private, defined
        )

    def instruction(self, line: str) -> Located:
        text, _, attachments = line.partition(", !dbg !")
        if text not in self._instructions:
            self._instructions[text] = parse_instruction(text, self.types)
        return self._instructions[text], int(attachments.partition(",")[0] or -1)

    def blocks(self, function: IrFunction) -> dict[str, list[Located]]:
        """Returns a function's basic blocks by label, the entry first."""
        blocks: dict[str, list[Located]] = {}
        steps: list[Located] = []
        for line in function.lines:
            if line.startswith("  "):
                steps.append(self.instruction(line))
            elif line:
                steps = blocks["%" + line.partition(":")[0]] = []
        if not blocks or not all(blocks.values()):
            raise IrError(f"{function.name} has no named entry block, or an empty block")
        return blocks

    def place(self, node: int) -> Place | None:
        """Returns the source position of a debug location or a function."""
        if node not in self._places:
            fields = scope = self._fields(str(node))
            while scope and "file" not in scope:
                scope = self._fields(scope.get("scope", ""))
            file = self._fields(scope.get("file", ""))
            line, column = int(fields.get("line", 0)), int(fields.get("column", 0))
            self._places[node] = Place(_path(file), line, column) if file and line else None
        return self._places[node]

    def frames(self, node: int) -> tuple[Place, ...]:
        """Returns a debug location and those that it was inlined at, innermost first."""
        place, caller = self.place(node), self._fields(str(node)).get("inlinedAt")
        return ((place,) if place else ()) + (self.frames(int(caller[1:])) if caller else ())

    @cached_property
    def _nodes(self) -> dict[str, str]:
        return dict(re.findall(r"\n!(\d+) = (?:distinct )?!DI(.*)", self._metadata))

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._nodes.get(node.removeprefix("!"), "")))


def _path(file: dict[str, str]) -> str:
    directory, name = (
        os.fsdecode(_ESCAPE.sub(_unescape, file.get(key, "").strip('"').encode()))
        for key in ("directory", "filename")
    )
    return normal_path(directory, name)


def _unescape(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())
