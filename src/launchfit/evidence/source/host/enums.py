"""Adds each enum's values to the IR, since clang leaves them out."""

import re

from launchfit.analysis.ir.module import ENUM_MARK

_ENUM = re.compile(rb"enum\s+(?:class\s+|struct\s+)?(\w*)\s*(?::[\w\s:]+)?\{([^{}]*)\}\s*(\w*)")
_IGNORED = re.compile(rb"//.*|/\*(?s:.*?)\*/|^\s*#\s*(?:line|[0-9]).*", re.MULTILINE)
_ENUMERATOR = re.compile(rb"\s*\w+\s*(?:=(.*))?", re.DOTALL)
_NUMBER = re.compile(rb"[\s(]*(-?(?:0|[1-9][0-9]*|0[xX][0-9a-fA-F]+))[uUlL]*\s*(?:<<\s*([0-9]{1,2}))?[\s)]*")


def with_enumerators(text: bytes) -> bytes:
    """Returns the text with a line of assembly for each enum. Enums of one name give their common values."""
    found: dict[bytes, set[int]] = {}
    for tag, body, alias in _ENUM.findall(text):
        values = _values(_IGNORED.sub(b"", body))
        for name in filter(None, (tag, alias)):
            found[name] = found.get(name, values) & values
    rows = (" ".join((ENUM_MARK, name.decode(), *map(str, sorted(own)))) for name, own in found.items())
    return text + "".join(f'\n__asm__("{row}");' for row in rows).encode() + b"\n"


def _values(body: bytes) -> set[int]:
    """Returns the enumerators' values that are plain numbers or follow one, up to the first directive."""
    found: set[int] = set()
    value: int | None = -1
    for item in filter(bytes.strip, body.partition(b"#")[0].split(b",")):
        if not (enumerator := _ENUMERATOR.fullmatch(item)):
            break
        if enumerator[1] is None:
            value = None if value is None else value + 1
        else:
            number = _NUMBER.fullmatch(enumerator[1])
            value = number and int(number[1], 0) << int(number[2] or 0)
        if value is not None:
            found.add(value)
    return found
