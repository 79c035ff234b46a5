"""Reads one JSON value at a time, so that a large array never has to be in memory."""

import io
import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from launchfit.errors import LaunchfitError

LARGEST_VALUE = 8 << 20
_CHUNK = 1 << 20
_NEXT = re.compile(r"[^\s,]")
_TOKEN_END = re.compile(r"[\s,:\]}]")


class CutOff(Exception):
    """The text ends inside a value."""


class JsonStream:
    def __init__(self, text: io.TextIOBase) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._lines = 1
        # Profilers copy control characters from names into their strings.
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def peek(self) -> str:
        """Returns the next character, past spaces and commas: Chrome's trace format allows a trailing one."""
        while not (found := _NEXT.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._fill():
                raise CutOff
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                # An error in the buffer's last token may only mean that its rest is still to come.
                if _TOKEN_END.search(self._buffer, error.pos) and "Unterminated" not in error.msg:
                    raise self._error(f"not valid JSON: {error.msg}", error.pos) from error
                if not self._fill():
                    raise CutOff from error
            except (RecursionError, ValueError) as error:
                raise self._error("a value is nested too deeply or has too many digits", self._at) from error
            else:
                if isinstance(value, dict) or _TOKEN_END.search(self._buffer, end) or not self._fill():
                    self._at = end
                    return value

    def items(self) -> Iterator[Any]:
        self._expect("[")
        while self.peek() != "]":
            yield self.value()
        self._at += 1

    def keys(self) -> Iterator[Any]:
        """Yields an object's keys. The caller reads each key's value before it asks for the next."""
        self._expect("{")
        while self.peek() != "}":
            key = self.value()
            self._expect(":")
            yield key
        self._at += 1

    def skip(self) -> None:
        if self.peek() == "[":
            deque(self.items(), maxlen=0)
        elif self.peek() == "{":
            for _ in self.keys():
                self.value()
        else:
            self.value()

    def _expect(self, char: str) -> None:
        if self.peek() != char:
            raise self._error(f"not valid JSON: expected {char!r}", self._at)
        self._at += 1

    def _fill(self) -> bool:
        if len(self._buffer) - self._at > LARGEST_VALUE:
            raise self._error(f"one value is larger than {LARGEST_VALUE >> 20} MiB", self._at)
        if not (more := self._text.read(_CHUNK)):
            return False
        self._lines += self._buffer.count("\n", 0, self._at)
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return True

    def _error(self, message: str, at: int) -> LaunchfitError:
        line = self._lines + self._buffer.count("\n", 0, at)
        return LaunchfitError(f"line {line}: {message}")
