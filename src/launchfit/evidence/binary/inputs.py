"""The common interface of a file in a folder or in an archive."""

from typing import Protocol

from msgspec import Struct

from launchfit.evidence.binary.library import Library
from launchfit.evidence.binary.limits import MAX_METADATA, check_size
from launchfit.evidence.binary.window import Window


class InputFile(Protocol):
    """A file on disk or in an archive."""

    @property
    def path(self) -> str: ...
    @property
    def size(self) -> int: ...
    def start(self, size: int) -> bytes: ...
    def open(self, library: Library) -> Window: ...


class PlainFile(Struct, frozen=True):
    """A file that needs no unpacking."""

    window: Window

    @property
    def path(self) -> str:
        return self.window.path

    @property
    def size(self) -> int:
        return self.window.size

    def start(self, size: int) -> bytes:
        return self.window.peek(0, size)

    def open(self, library: Library) -> Window:
        return self.window


def read_metadata(file: InputFile, library: Library) -> bytes:
    check_size("metadata", file.size, MAX_METADATA)
    return file.open(library).peek(0, file.size)
