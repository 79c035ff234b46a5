"""A kernel's instructions, loops and source lines, in one form for both vendors."""

from msgspec import Struct

from launchfit.facts.build import Frames


class Instruction(Struct, frozen=True, array_like=True, gc=False):
    text: str
    """The operation and its operands, as the compiler prints them."""
    frames: Frames = ()
    result: str = ""
    """In IR, the value that it defines."""
    live: int = 0
    """In machine code, the registers that hold a value before it. On AMD these are VGPRs."""
    stored: int = 0
    """The bytes that it spills."""
    loaded: int = 0
    """The bytes that it reloads."""


class Loop(Struct, frozen=True):
    latch: int
    """The index of the branch that goes round again."""
    body: tuple[int, ...]


class Listing(Struct, frozen=True):
    """It is one function, in machine code or in the compiler's IR."""

    instructions: tuple[Instruction, ...] = ()
    loops: tuple[Loop, ...] = ()
    lacking: str | None = None
    """Why it is empty."""
