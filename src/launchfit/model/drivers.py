"""Finds the NVIDIA driver that code needs. A driver is identified by its newest CUDA release."""

import re

from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.model.code import Code, Packing, Version

# The toolkit's release notes give each release's own driver branch; Linux and Windows number them alike.
_BRANCHES: dict[Version, int] = {
    (6, 0): 331, (6, 5): 340, (7, 0): 346, (7, 5): 352, (8, 0): 367,
    (9, 0): 384, (9, 1): 390, (9, 2): 396,
    (10, 0): 410, (10, 1): 418, (10, 2): 440,
    (11, 0): 450, (11, 1): 455, (11, 2): 460, (11, 3): 465, (11, 4): 470,
    (11, 5): 495, (11, 6): 510, (11, 7): 515, (11, 8): 520,
    (12, 0): 525, (12, 1): 530, (12, 2): 535, (12, 3): 545, (12, 4): 550,
    (12, 5): 555, (12, 6): 560, (12, 7): 565, (12, 8): 570, (12, 9): 575,
    (13, 0): 580, (13, 1): 590, (13, 2): 595, (13, 3): 610, (13, 4): 615,
}  # fmt: skip
NEWEST_KNOWN = max(_BRANCHES)
NEWER_THAN_KNOWN: Version = (999, 0)

# From 7.0 on, PTX X.Y came with CUDA (X+4).Y, but for these (the PTX manual's release history).
_PTX_RELEASES: dict[Version, Version] = {
    (4, 1): (6, 5), (4, 2): (7, 0), (4, 3): (7, 5), (5, 0): (8, 0),
    (6, 0): (9, 0), (6, 1): (9, 1), (6, 2): (9, 2), (6, 3): (10, 0), (6, 4): (10, 1), (6, 5): (10, 2),
    (8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9),
}  # fmt: skip
_OLDEST = min(_BRANCHES)
_FIRST_WITH_MINOR_COMPATIBILITY = (11, 0)
# nvcc's manual gives the release for zstd. Groups came with nvcc 13.4, and a 13.0 driver refuses them.
_FIRST_WITH: dict[Packing | None, Version] = {None: _OLDEST, "zstd": (12, 4), "group": (13, 4)}
_NEXT_BRANCH_AFTER = 5


class Driver(Struct, frozen=True):
    """An NVIDIA driver: the CUDA version that it supports, and its branch where that is known."""

    cuda: str
    branch: int | None

    def __str__(self) -> str:
        return f"driver {self.branch} (CUDA {self.cuda})" if self.branch else f"a driver for CUDA {self.cuda}"


def parse_driver(text: str) -> Version:
    """Returns the newest CUDA release that a driver supports.

    The text is a driver's version (`570.86.15`, `r570`) or the CUDA version that `nvidia-smi` shows (`12.8`).
    """
    spelt = re.fullmatch(
        r"(?:r|cuda)?\s*([0-9]{1,4})(?:\.([0-9]{1,3}))?(?:\.[0-9]{1,3})?", str(text).strip().lower()
    )
    first = int(spelt[1]) if spelt else 0
    if spelt and _OLDEST[0] <= first < 100:
        return first, int(spelt[2] or 0)
    if first < _BRANCHES[_OLDEST]:
        raise LaunchfitError(
            f"expected an NVIDIA driver's version (570.86.15) or its CUDA version (12.8), not {text!r}"
        )
    if first >= _BRANCHES[NEWEST_KNOWN] + _NEXT_BRANCH_AFTER:
        return NEWER_THAN_KNOWN
    return max(release for release, branch in _BRANCHES.items() if branch <= first)


def branch(release: Version) -> int | None:
    """Returns the first driver branch that supports a CUDA release, or None for one beyond the table."""
    return next((number for known, number in _BRANCHES.items() if known >= release), None)


def release_needed(code: Code, toolkit: Version | None) -> Version:
    """Returns the oldest CUDA release whose driver loads the code.

    Machine code loads on any driver of its toolkit's major version; PTX needs one that knows its ISA.
    """
    if code.ptx_version:
        major, minor = code.ptx_version
        release = _PTX_RELEASES.get(code.ptx_version, (major + 4, minor) if major >= 7 else _OLDEST)
    elif toolkit:
        release = (toolkit[0], 0) if toolkit >= _FIRST_WITH_MINOR_COMPATIBILITY else toolkit
    else:
        release = _OLDEST
    return max(release, _FIRST_WITH[code.packing])


def parse_release(text: str | None) -> Version:
    """Parses a CUDA release from a target or a saved report. Any other text gives the oldest release."""
    major, _, minor = (text or "").partition(".")
    return (int(major), int(minor)) if major.isdecimal() and minor.isdecimal() else _OLDEST
