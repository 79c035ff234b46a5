"""Tells NVIDIA kernels that do nothing, or that plainly work, by the opcodes of sm_70 and later."""

from functools import lru_cache

from launchfit.model.code import Stub

FIRST_ARCHITECTURE = 70
LONGEST_STUB = 768

_INSTRUCTION_SIZE = 16
_ALWAYS, _NEVER = 7, 15
_NOP, _BRANCH, _EXIT, _BREAKPOINT, _CALL_EXTERNAL = 0x918, 0x947, 0x94D, 0x95C, 0x343
_LOAD_STACK_POINTER = (0xA02, 0xB82)
_GLOBAL_WRITES = frozenset((0x386, 0x986, 0x98E, 0x9A6))
"""Of STG and RED."""
_MAY_STOP = frozenset((_BREAKPOINT, _CALL_EXTERNAL, 0x943))
_OPCODE_BITS = bytes(byte & 15 for byte in range(256))


def stub_kind(code: bytes) -> Stub | None:
    """Judge a short kernel by the first two bytes of each instruction: its opcode and its predicate."""
    return _by_opcodes(code[::_INSTRUCTION_SIZE], code[1::_INSTRUCTION_SIZE])


def plainly_works(code: bytes) -> bool:
    """Whether it writes to global memory, and neither traps nor calls out, as a failed assertion does."""
    halves = zip(code[::_INSTRUCTION_SIZE], code[1::_INSTRUCTION_SIZE].translate(_OPCODE_BITS), strict=False)
    opcodes = {high << 8 | low for low, high in set(halves)}
    return opcodes.isdisjoint(_MAY_STOP) and not opcodes.isdisjoint(_GLOBAL_WRITES)


@lru_cache(maxsize=4096)
def _by_opcodes(low_bytes: bytes, high_bytes: bytes) -> Stub | None:
    words = [(high >> 4, (high & 15) << 8 | low) for low, high in zip(low_bytes, high_bytes, strict=False)]
    run = [(predicate, opcode) for predicate, opcode in words if opcode != _NOP and predicate != _NEVER]
    if any(predicate != _ALWAYS for predicate, _ in run):
        return None
    opcodes = [opcode for _, opcode in run]
    if opcodes and opcodes[0] in _LOAD_STACK_POINTER:
        del opcodes[0]
    if opcodes and opcodes[-1] == _BRANCH:
        del opcodes[-1]
    if opcodes == [_EXIT]:
        return "empty"
    if _BRANCH in opcodes:
        return None
    return "trap" if _BREAKPOINT in opcodes else "assert" if _CALL_EXTERNAL in opcodes else None
