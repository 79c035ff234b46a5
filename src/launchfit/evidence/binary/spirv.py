"""SPIR-V for AMD GPUs. Only its kernels' names are read: the runtime compiles it."""

from struct import Struct

from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.packing import Buffer
from launchfit.model.code import Contents, Figures

_MAGIC = b"\x03\x02\x23\x07"
_HEADER_SIZE = 20
_INSTRUCTION = Struct("<HH")
_ENTRY_POINT = 15
_PREAMBLE = {10, 11, 14, _ENTRY_POINT, 17}
"""The opcodes that may come before the last entry point."""
_LONGEST_PREAMBLE = 1 << 20


def read(data: Buffer, size: int) -> Contents | None:
    """Returns the kernels' names, or None for the LLVM bitcode that some compilers put under this target."""
    if data[: min(4, size)] != _MAGIC:
        return None
    kernels = {}
    position = _HEADER_SIZE
    for _ in range(_LONGEST_PREAMBLE):
        if position + _INSTRUCTION.size > size:
            break
        opcode, words = _INSTRUCTION.unpack_from(data, position)
        if opcode not in _PREAMBLE:
            break
        end = position + 4 * words
        if not words or end > size:
            raise Damaged("a SPIR-V instruction has an impossible length", position)
        if opcode == _ENTRY_POINT:
            kernels[data[position + 12 : end].partition(b"\0")[0].decode(errors="replace")] = Figures()
        position = end
    return Contents(kernels)
