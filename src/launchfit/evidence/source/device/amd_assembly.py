"""Reads a kernel's machine code from clang's assembly for AMD.

The compiler marks the spills. Live ranges are computed here, as if every lane took each branch.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from launchfit.evidence.source.device.loops import Flow, natural_loops
from launchfit.facts.listing import Instruction, Listing
from launchfit.place import Place

_PLACE = re.compile(r"(?:; |@\[ )(.+?):(\d+)(?::\d+)?(?= @\[| \]|$)")
_SPILL = re.compile(r"(\d+)-byte Folded (Spill|Reload)")
_REGISTERS = re.compile(r"\b([va])(?:(\d+)\b|\[(\d+):(\d+)\])")
_FIRST_AGPR = 256
_WRITES_NONE = re.compile(
    r"\w*_store|ds_(?:write|(?!\w*rtn)(?:add|sub|rsub|inc|dec|min|max|and|or|xor|mskor|cmp|pk_add))|exp\b"
    r"|\w*_atomic(?!.*\b(?:glc|sc0|th:TH_ATOMIC_RET))|\w*_load\w*(?:_lds|.* lds\b)"
)
_KEEPS_PART = re.compile(
    r"v_\w*mac_|v_dot\dc|v_dual_dot2acc|v_writelane|v_swap|v_smfmac|\w*_d16|buffer_atomic"
)
_NO_FALL_THROUGH = ("s_branch", "s_endpgm")


class _Instruction(NamedTuple):
    written: int
    """A bit mask of the registers that the instruction writes."""
    read: int
    jumps_to: str | None
    falls_through: bool
    listed: Instruction


def listing(assembly: str, symbol: str) -> Listing:
    body = assembly.partition(f"\n{symbol}:")[2].partition("\n.Lfunc_end")[0]
    code: list[_Instruction] = []
    labels: dict[str, int] = {}
    frames: tuple[Place, ...] = ()
    for row in map(str.strip, body.splitlines()):
        text = row.partition(";")[0].strip()
        if row.startswith(".loc"):
            places = (Place(file, int(line)) for file, line in _PLACE.findall(row))
            frames = tuple(place for place in places if place.line) or frames
        elif text.endswith(":"):
            labels[text[:-1]] = len(code)
        elif text and not text.startswith("."):
            code.append(_instruction(text, _listed(row, text, frames)))
    lives = zip(code, _live_before(code, labels), strict=False)
    return Listing(
        tuple(replace(instruction.listed, live=live.bit_count()) for instruction, live in lives),
        natural_loops(
            [Flow(instruction.jumps_to, instruction.falls_through) for instruction in code], labels
        ),
    )


def _listed(row: str, text: str, frames: tuple[Place, ...]) -> Instruction:
    size, kind = (int(spill[1]), spill[2]) if (spill := _SPILL.search(row)) else (0, "")
    return Instruction(text, frames, stored=size * (kind == "Spill"), loaded=size * (kind == "Reload"))


def _instruction(text: str, listed: Instruction) -> _Instruction:
    written = read = 0
    # RDNA issues two operations as one.
    for operation in text.split(" :: "):
        first, _, others = operation.partition(" ")[2].partition(",")
        read |= _mask(others)
        if _WRITES_NONE.match(operation) or _KEEPS_PART.match(operation):
            read |= _mask(first)
        else:
            written |= _mask(first)
    opcode, _, operands = text.partition(" ")
    label = operands.strip() if opcode.startswith(("s_branch", "s_cbranch")) else None
    return _Instruction(written, read, label, opcode not in _NO_FALL_THROUGH, listed)


def _mask(operands: str) -> int:
    mask = 0
    for file, single, first, last in _REGISTERS.findall(operands):
        low, high = int(single or first), int(single or last)
        mask |= ((1 << high - low + 1) - 1) << low + (_FIRST_AGPR if file == "a" else 0)
    return mask


def _live_before(code: list[_Instruction], labels: dict[str, int]) -> list[int]:
    live = [0] * (len(code) + 1)
    changed = True
    while changed:
        changed = False
        for at in reversed(range(len(code))):
            instruction = code[at]
            after = live[at + 1] if instruction.falls_through else 0
            if instruction.jumps_to in labels:
                after |= live[labels[instruction.jumps_to]]
            before = after & ~instruction.written | instruction.read
            changed |= before != live[at]
            live[at] = before
    return live
