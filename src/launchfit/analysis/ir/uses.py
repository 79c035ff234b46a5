"""Escape analysis: whether a module's code may, on any path, write through an address or let it escape."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Flag, auto

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrFunction, IrModule
from launchfit.analysis.ir.syntax import Address, Operand

_LOCAL = re.compile(r'%(?:"[^"]*"|[-\w.$]+)')
_DERIVING = ("getelementptr", "phi", "select", "bitcast", "addrspacecast")
_ONLY_READS = re.compile(r"__cxa_(thread_)?atexit|__cxa_guard_abort|(f?printf|puts|strn?cmp|strlen)$")
_CONST_MEMBER = re.compile(r"_ZNKSt(?!8function|\d+_Bind|\d+reference_wrapper|\d+_Mem_fn)")
"""Matches the C++ library's `const` members, except those that call the program's code."""
_CONST_CONTAINER = re.compile(r"_ZNKSt(6vector|3map|13unordered_map)I")
_MAKES_A_CONTAINER = re.compile(r"_ZNSt(6vector|3map|13unordered_map)I.*EC[12]ESt16initializer_list")
_KEEPS_NOTHING = re.compile(r"llvm\.|__cxa_guard|pthread_(once|mutex)|(cuda|hip|cu)[A-Z]|mem(set|cpy)$")


class Effect(Flag):
    NONE = 0
    WRITES = auto()
    ESCAPES = auto()
    RETURNS = auto()
    LOADS = auto()
    """A load from the object, as by a container's member that gives access to its elements."""


@dataclass
class VariableUses:
    writers: set[IrFunction] = field(default_factory=set)
    """The functions that may write to the variable, having named it or got it as a result."""
    initialisers: set[IrFunction] = field(default_factory=set)
    """The functions that write to it only under its guard, as when a function's static is initialised."""
    loaders: set[IrFunction] = field(default_factory=set)
    """The functions that load from it, outside its initialiser and the library's `const` members."""
    escapes: bool = False
    returned_by: set[str] = field(default_factory=set)
    """The functions that return its address to other files."""


def guard_of(variable: str) -> str:
    return "_ZGV" + variable[2:]


class AddressUses:
    def __init__(self, module: IrModule) -> None:
        self._module = module
        self._of_parameters: dict[tuple[IrFunction, int], Effect] = {}
        self._indexes: dict[int, tuple[list[str], dict[str, list[str]]]] = {}

    def of(self, name: str) -> VariableUses:
        """Returns the uses of a variable's address, or of the result of a function defined elsewhere."""
        module, uses = self._module, VariableUses()
        queue = [name]
        for source in queue:
            for user in sorted(module.users.get(source, ())):
                if (function := module.functions.get(user)) is None:
                    uses.escapes = True
                    continue
                effect = later = self._in_user(function, source, function.lines)
                if Effect.WRITES in effect and guard_of(name) in function.mentions:
                    later = self._in_user(function, source, split_by_guard(function, guard_of(name))[0])
                    (uses.writers if Effect.WRITES in later else uses.initialisers).add(function)
                elif Effect.WRITES in effect:
                    uses.writers.add(function)
                if Effect.LOADS in later:
                    uses.loaders.add(function)
                uses.escapes |= Effect.ESCAPES in effect
                if Effect.RETURNS in effect and user not in queue:
                    queue.append(user)
                    if not function.is_private:
                        uses.returned_by.add(user)
        return uses

    def _in_user(self, function: IrFunction, source: str, lines: list[str]) -> Effect:
        if source not in self._module.functions:
            return self._follow(lines, [Address(source)])
        if function.takes_address(source):
            return Effect.ESCAPES
        calls = (use for use in self._using(lines, Address(source)) if use.result)
        return self._follow(lines, [call.result for call in calls])

    def _using(self, lines: list[str], value: Operand) -> Iterator[Instruction]:
        spelt = value.name if isinstance(value, Address) else str(value)
        found = self._lines_by_local(lines).get(spelt, ()) if spelt[0] == "%" else lines
        for line in [line for line in found if spelt in line]:
            if line.startswith("  "):
                instruction = self._module.instruction(line)[0]
                if any(_is(operand, value) for operand in instruction.operands):
                    yield instruction

    def _lines_by_local(self, lines: list[str]) -> dict[str, list[str]]:
        """Maps each local to the lines that name it.

        The cache is keyed by `id(lines)`, so it keeps the list alive to stop that id from being reused.
        """
        if id(lines) not in self._indexes:
            index = defaultdict(list)
            for line in lines:
                for local in dict.fromkeys(_LOCAL.findall(line)):
                    index[local].append(line)
            self._indexes[id(lines)] = lines, index
        return self._indexes[id(lines)][1]

    def _follow(self, lines: list[str], addresses: list[Operand]) -> Effect:
        effect = Effect.NONE
        for address in addresses:
            for use in self._using(lines, address):
                found, derived = self._of_use(lines, use, address)
                effect |= found
                addresses += [alias for alias in derived if alias not in addresses]
        return effect

    def _of_use(self, lines: list[str], use: Instruction, address: Operand) -> tuple[Effect, list[Operand]]:
        """Returns the effect of one use of an address, and the values that it derives from the address."""
        if use.op in ("load", "icmp"):
            return Effect.LOADS if use.op == "load" else Effect.NONE, []
        if use.op in _DERIVING:
            return Effect.NONE, [use.result]
        if use.op == "ret":
            return Effect.RETURNS, []
        if use.op in ("store", "atomicrmw", "cmpxchg"):
            if not _is(use.operands[0 if use.op == "store" else -1], address):
                return Effect.WRITES, []
            copies = self._copies(lines, use.operands[1]) if use.op == "store" else None
            return (Effect.ESCAPES, []) if copies is None else (Effect.NONE, copies)
        if use.op not in ("call", "invoke"):
            return Effect.ESCAPES, []
        effect = Effect.NONE
        for position, argument in enumerate(use.operands[1:]):
            if _is(argument, address):
                effect |= self._of_argument(use.callee or "", position)
        return effect & ~Effect.RETURNS, [use.result] if Effect.RETURNS in effect and use.result else []

    def _copies(self, lines: list[str], slot: Operand) -> list[Operand] | None:
        """Returns the loads of a local pointer variable, or None if `slot` is anything else."""
        if not isinstance(slot, str) or not any(
            line.startswith(f"  {slot} = alloca") for line in self._lines_by_local(lines).get(slot, ())
        ):
            return None
        uses = list(self._using(lines, slot))
        if all(use.op == "load" or (use.op == "store" and use.operands[0] != slot) for use in uses):
            return [use.result for use in uses if use.op == "load"]
        return None

    def _of_argument(self, callee: str, position: int) -> Effect:
        if callee.startswith(("llvm.memcpy", "llvm.memmove")) and position == 1:
            return Effect.LOADS
        if callee.startswith("llvm.threadlocal") or _ONLY_READS.match(callee):
            return Effect.RETURNS
        function = self._module.functions.get(callee)
        if position == 0 and _MAKES_A_CONTAINER.match(callee):
            # A container keeps its own address only in itself.
            return Effect.WRITES
        if function and _CONST_MEMBER.match(callee) and position == ("sret(" in function.signature):
            return Effect.NONE if _CONST_CONTAINER.match(callee) else Effect.RETURNS
        if (
            not (function and function.text and position < len(function.parameters))
            or function.is_replaceable
        ):
            return Effect.WRITES if _KEEPS_NOTHING.match(callee) else Effect.WRITES | Effect.ESCAPES
        if (key := (function, position)) not in self._of_parameters:
            # A recursive call sees this worst case.
            self._of_parameters[key] = Effect.WRITES | Effect.ESCAPES
            self._of_parameters[key] = self._follow(function.lines, [function.parameters[position].name])
        return self._of_parameters[key]


def _is(operand: Operand, value: Operand) -> bool:
    if isinstance(value, Address):
        return isinstance(operand, Address) and operand.name == value.name
    return operand == value


def split_by_guard(function: IrFunction, guard: str) -> tuple[list[str], list[str]]:
    """Returns a function's lines outside a static's initialiser, and those in it."""
    parts: tuple[list[str], list[str]] = ([], [])
    inside = False
    for line in function.lines:
        if guard in line and "@__cxa_guard_" in line:
            inside = "@__cxa_guard_acquire" in line
        parts[inside].append(line)
    return parts
