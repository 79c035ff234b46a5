"""PTX text. It names its kernels and their bounds; registers are chosen later, by the driver."""

import re
from math import prod

from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.packing import Buffer
from launchfit.model.code import Code, Contents, Figures, Stub

_GAP = rb"(?>(?:\s|//[^\n]*+|/\*(?s:.*?)\*/)*)"
_START = re.compile(
    rb"(?:\xef\xbb\xbf)?%b\.version\s+(\d{1,3})\.(\d{1,3})%b\.target\s[\w\s,]{0,80}?(?:sm|compute)_(\d{1,4}[af]?)\b"
    % (_GAP, _GAP)
)
_COMMENT_OR_STRING = re.compile(rb'//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|"[^"\n]*"?')
_ENTRY = re.compile(
    rb"\.entry\s++([\w$%]++)\s*+(?:\([^()]*+\))?((?>(?:\s*+\.(?!entry)\w++[\d\s,]*+;?){0,32}))\s*+\{"
    rb"(?:(?>(?:\s*+(?:\.(?:reg|local)\b[^;]{0,200};|\.loc\b[^\n]{0,400}|[\w$]{1,200}:)){0,64})\s*+(ret|exit|trap);)?"
)
_BOUND = re.compile(rb"\.maxntid\s+(\d{1,9})(?:\s*,\s*(\d{1,9}))?(?:\s*,\s*(\d{1,9}))?")
_STUBS: dict[bytes | None, Stub] = {b"ret": "empty", b"exit": "empty", b"trap": "trap"}


def identify(start: bytes) -> Code | None:
    """Returns what a file is built for if its first bytes are PTX, and otherwise None."""
    if b".version" not in start or not (match := _START.match(start)):
        return None
    return Code(f"compute_{match[3].decode()}", (int(match[1]), int(match[2])))


def read(data: Buffer, size: int) -> Contents:
    text = _COMMENT_OR_STRING.sub(b" ", memoryview(data)[:size])
    if b".version" not in text:
        raise Damaged("not PTX")
    if text.count(b"{") != text.count(b"}"):
        raise Damaged("truncated or corrupt: the PTX ends inside a function", size)
    kernels = {}
    for entry in _ENTRY.finditer(text):
        bound = _BOUND.search(entry[2])
        threads = prod(int(extent or 1) for extent in bound.groups()) if bound else None
        kernels[entry[1].decode()] = Figures(launch_bound=threads, stub=_STUBS.get(entry[3]))
    return Contents(kernels)
