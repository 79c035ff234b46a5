"""Reads facts about a kernel from the text of its Triton IR."""

from __future__ import annotations

import re

_VALUE = re.compile(r"%[\w.$-]+")
_ENTRY = re.compile(r"tt\.func public [^\n]*")
_POINTER_PARAMETER = re.compile(r"(%[\w.$-]+): !tt\.ptr")
_WRITE = re.compile(
    r'(?:tt\.store|tt\.atomic_\w+|tt\.\w*descriptor_(?:store|reduce|scatter))"?[^%]*(%[\w.$-]+)'
)
_CARRIED = re.compile(r"(%[\w.$-]+) = (%[\w.$-]+)")
_OPAQUE = re.compile(r"tt\.call|tt\.int_to_ptr|elementwise_inline_asm[^\n]*!tt\.ptr")
_LOWERED_BY_TARGET = re.compile(
    r"inline_asm|f8E\d|dot_scaled|tensordesc|descriptor_|warp_specialize|atomic_\w+[^\n]*bf16"
)


def may_be_refused_later(ir: str, *, is_amd: bool, few_registers: bool) -> bool:
    """Returns whether the IR uses something that a target's back end or assembler may lack."""
    foreign = '"__nv_' if is_amd else '"__oc'
    # A matrix instruction needs all its operands in registers at once, so ptxas cannot always spill.
    return bool(_LOWERED_BY_TARGET.search(ir)) or foreign in ir or (few_registers and "tt.dot" in ir)


def written_pointers(ir: str) -> list[bool] | None:
    """Returns whether the kernel may store through each pointer parameter, or None if that is unclear."""
    entry = _ENTRY.search(ir)
    if entry is None or _OPAQUE.search(ir):
        return None
    parameters = _POINTER_PARAMETER.findall(entry[0])
    origins = {name: {name} for name in parameters}
    written: set[str] = set()
    regions: list[str] = []
    for line in ir[entry.end() :].splitlines():
        text = line.strip()
        if store := _WRITE.search(text):
            if not origins.get(store[1]):
                return None
            written |= origins[store[1]]
        values = _VALUE.findall(text)
        result = values.pop(0) if text.startswith("%") else ""
        sources = set().union(*(origins.get(value, ()) for value in values))
        if text.startswith("scf.yield") and regions:
            origins.setdefault(regions[-1], set()).update(sources)
        elif result:
            origins[result] = sources if "!tt." in text and "tt.load" not in text else set()
        if "scf.for" in text or "scf.while" in text:
            origins |= {name: set(origins.get(start, ())) for name, start in _CARRIED.findall(text)}
        if text.endswith("{") and not text.startswith("}"):
            regions.append(result)
        elif text.startswith("}") and not text.endswith("{") and regions:
            regions.pop()
    return [name in written for name in parameters]
