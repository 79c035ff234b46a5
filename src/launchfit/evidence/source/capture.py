"""Records the compiler commands that a build runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.environment import VARIABLES
from launchfit.evidence.run.build import c_library, preloading

_SOURCE = Path(__file__).with_suffix(".c")
# On a cache hit these start no compiler, so their own command lines are recorded.
_CACHES = "ccache|sccache|buildcache|distcc|icecc"

Invocation = tuple[str, dict[str, str], list[str]]
"""A compiler's working folder, the environment variables that hold flags, and its command line."""


@contextmanager
def watching(compilers: str) -> Iterator[tuple[dict[str, str], list[Invocation]]]:
    """Yields the variables to run a build with, and a list that receives its compiles when the block ends.

    `compilers` is a POSIX regular expression for the compilers' names.
    """
    seen: list[Invocation] = []
    library = _library()
    with TemporaryDirectory(prefix="launchfit-", ignore_cleanup_errors=True) as log:
        variables = {
            **preloading(library, Path(log)),
            "LAUNCHFIT_CAPTURE": log,
            "LAUNCHFIT_CAPTURE_PROGRAMS": f"^({compilers}|{_CACHES})$",
            "LAUNCHFIT_CAPTURE_VARIABLES": f"^({'|'.join(VARIABLES)})=",
        }
        yield variables, seen
        records = sorted(path.read_bytes() for path in Path(log).glob("*.run"))
    # A compiler that was killed at once leaves an empty record.
    seen += [_invocation(record) for record in records if b"\0\0" in record]


def _invocation(record: bytes) -> Invocation:
    folder, *fields, _ = os.fsdecode(record).split("\0")
    gap = fields.index("")
    return folder, dict(assignment.split("=", 1) for assignment in fields[:gap]), fields[gap + 1 :]


def _library() -> Path:
    if sys.platform != "linux":
        raise LaunchfitError("capture works on Linux only; CMake, Meson and Ninja need none")
    return c_library("capture library", _SOURCE)
