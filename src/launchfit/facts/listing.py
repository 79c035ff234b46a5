"""A kernel's instructions, loops and source lines, in one form for both vendors."""

from msgspec import Struct

from launchfit.facts.build import Frames


class Instruction(Struct, frozen=True, array_like=True, gc=False):
    text: str
    """The operation and its operands, as the compiler prints them."""
    frames: Frames = ()
    result: str = ""
    """The value that it defines, in IR."""
    live: int = 0
    """The registers that are live before it, in machine code. On AMD these are VGPRs."""
    stored: int = 0
    """The bytes that it spills."""
    loaded: int = 0
    """The bytes that it reloads."""


class Loop(Struct, frozen=True):
    latch: int
    """The index of the branch that is the loop's back edge."""
    body: tuple[int, ...]


class Listing(Struct, frozen=True):
    """One function, in machine code or in the compiler's IR."""

    instructions: tuple[Instruction, ...] = ()
    loops: tuple[Loop, ...] = ()
    lacking: str | None = None
    """The reason that the listing is empty."""
