"""Defines what an inspection is asked to do."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

SHORT_LIST = 24
"""The number of kernels up to which they are listed even if no listing was asked for."""


class InspectRequest(Struct, frozen=True, kw_only=True):
    paths: Sequence[str]
    targets: Sequence[str] = ()
    compare: str | None = None
    kernels: Sequence[str] = ()
    blocks: Mapping[str, int] = {}
    coverage_only: bool = False
    driver: str | None = None
    jit: bool = False
    jobs: int | None = None
    this_machine: bool = False
    """True to ask the drivers for the installed GPUs, and judge those too."""
    warnings_count: bool = False
    """True if warnings affect the outcome as well as errors."""
    listing: bool = True
    """True if every kernel gets a record. For PyTorch that takes as long as all the rest."""
