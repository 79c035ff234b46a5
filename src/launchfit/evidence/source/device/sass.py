"""Reads a kernel's machine code from what nvdisasm prints."""

import re

from launchfit.evidence.source.device.loops import Flow, natural_loops
from launchfit.facts.listing import Instruction, Listing
from launchfit.place import Place

_INSTRUCTION = re.compile(
    r"\s*/\*[0-9a-f]{4,}\*/\s+\{?\s*(?P<guard>@!?\w+\s+)?(?P<opcode>[\w.]+)(?P<operands>[^;]*)"
)
_LABEL = re.compile(r"([\w.$]+):")
_DESTINATION = re.compile(r"`\(([\w.$]+)\)")
_LOCATION = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_LIVE = re.compile(r"// \|\s*(\d*)\s*\|")
_WIDTHS = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
_MARKED = re.compile("SpillRefill")
_AT_A_FIXED_PLACE = re.compile(r"\[R1[]+]")


def listing(with_lines: str, with_life_ranges: str, *, spills: bool) -> Listing:
    """Joins two listings of one cubin, since nvdisasm prints either source lines or live ranges."""
    counts = (_LIVE.search(row) for row in with_life_ranges.splitlines() if _INSTRUCTION.match(row))
    # Older releases of ptxas do not mark spills, so every access at a fixed stack offset counts as one.
    mark = _MARKED if _MARKED.search(with_lines) else _AT_A_FIXED_PLACE
    frames: tuple[Place, ...] = ()
    pending, instructions, flows, labels = list[Place](), list[Instruction](), [], {}
    for row in with_lines.splitlines():
        if location := _LOCATION.match(row):
            pending.append(Place(location[1], int(location[2])))
        elif label := _LABEL.match(row):
            labels[label[1]] = len(instructions)
        elif found := _INSTRUCTION.match(row):
            frames, pending = tuple(pending) or frames, []
            opcode, *modifiers = found["opcode"].split(".")
            size = next((_WIDTHS[modifier] for modifier in modifiers if modifier in _WIDTHS), 4)
            spilt = size if spills and mark.search(row) else 0
            live = next(counts, None)
            instructions.append(
                Instruction(
                    " ".join((found["opcode"], *found["operands"].split())),
                    frames,
                    live=int(live[1] or 0) if live else 0,
                    stored=spilt if opcode == "STL" else 0,
                    loaded=spilt if opcode == "LDL" else 0,
                )
            )
            destination = _DESTINATION.search(row) if opcode == "BRA" else None
            is_conditional = bool(found["guard"]) or "," in found["operands"]
            flows.append(
                Flow(destination and destination[1], is_conditional or opcode not in ("BRA", "EXIT", "RET"))
            )
    return Listing(tuple(instructions), natural_loops(flows, labels))
