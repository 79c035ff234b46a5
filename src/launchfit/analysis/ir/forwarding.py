"""Finds functions that only return an argument. Unoptimised, a smart pointer's `get` calls five of them."""

from typing import NamedTuple

from launchfit.analysis.ir.module import IrFunction
from launchfit.analysis.ir.syntax import IrError, Operand

_LONGEST = 24
"""The length, in lines of IR, of the longest function that is examined."""
_DEEPEST = 8


class Forwarding(NamedTuple):
    position: int
    """The position of the argument that is returned."""
    steps: int
    """The number of instructions that a call would have run."""


def forwarding(function: IrFunction, depth: int = 0) -> Forwarding | None:
    """Returns which argument a function returns, or None if it may do anything else."""
    if not 0 < function.text.count("\n") <= _LONGEST or depth > _DEEPEST:
        return None
    if function.is_replaceable or " byval(" in function.signature:
        return None
    try:
        return _traced(function, depth)
    except IrError:
        return None


def _traced(function: IrFunction, depth: int) -> Forwarding | None:
    block = next(iter(function.module.blocks(function).values()))
    positions: dict[Operand, int] = {parameter.name: at for at, parameter in enumerate(function.parameters)}
    slots: dict[Operand, tuple[int, int] | None] = {}
    steps = len(block)
    for step, _ in block:
        op, operands = step.op, step.operands
        if op == "alloca":
            slots[step.result] = None
        elif op == "store" and operands[0] in positions and operands[1] in slots:
            slots[operands[1]] = positions[operands[0]], step.type.size
        elif op == "load" and (held := slots.get(operands[0])) and held[1] == step.type.size:
            positions[step.result] = held[0]
        elif op == "getelementptr" and step.numbers == (0,) and operands[0] in positions:
            positions[step.result] = positions[operands[0]]
        elif op == "call" and (callee := function.module.functions.get(step.callee or "")):
            inner = forwarding(callee, depth + 1)
            if not (inner and len(operands) == len(callee.parameters) + 1):
                return None
            if (position := positions.get(operands[1 + inner.position])) is None:
                return None
            positions[step.result], steps = position, steps + inner.steps
        elif op == "ret" and operands and operands[0] in positions:
            return Forwarding(positions[operands[0]], steps)
        else:
            return None
    return None
