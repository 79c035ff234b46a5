"""What an inspection is asked to do."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

SHORT_LIST = 24
"""So few kernels are listed even where no listing was asked for."""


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
    """Whether to ask the drivers for the GPUs at hand, and judge those too."""
    warnings_count: bool = False
    """Whether the outcome depends on more than errors."""
    listing: bool = True
    """Whether every kernel gets a record. For PyTorch that takes as long as all the rest."""
