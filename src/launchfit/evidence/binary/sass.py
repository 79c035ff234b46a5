"""Recognises NVIDIA kernels that only trap or do nothing, by the opcodes of sm_70 and later."""

from functools import lru_cache

from launchfit.model.code import Stub

FIRST_ARCHITECTURE = 70
LONGEST_STUB = 768

_INSTRUCTION_SIZE = 16
_ALWAYS, _NEVER = 7, 15
_NOP, _BRANCH, _EXIT, _BREAKPOINT, _CALL_EXTERNAL = 0x918, 0x947, 0x94D, 0x95C, 0x343
_LOAD_STACK_POINTER = (0xA02, 0xB82)


def stub_kind(code: bytes) -> Stub | None:
    """Classifies a short kernel by the first two bytes of each instruction: its opcode and its predicate."""
    return _by_opcodes(code[::_INSTRUCTION_SIZE], code[1::_INSTRUCTION_SIZE])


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
