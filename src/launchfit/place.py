"""Source locations, which every layer uses."""

import os
import re

from msgspec import Struct


class Place(Struct, frozen=True, order=True):
    """A position in a source file. Lines and columns count from 1; 0 is unknown."""

    file: str
    line: int = 0
    column: int = 0

    @property
    def text(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


def normal_path(*parts: str | os.PathLike[str]) -> str:
    """Joins the parts and removes `.` and `..`. A `..` after a link leads out of the link's target."""
    head, *steps = re.split(r"/\.\.(?=/|$)", os.path.join(*parts))  # noqa: PTH118
    for step in steps:
        head = os.path.normpath(head or "/")
        head = f"{os.path.realpath(head) if os.path.islink(head) else head}/..{step}"  # noqa: PTH114
    return os.path.normpath(head)
