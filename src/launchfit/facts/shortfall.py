"""Describes the device code that a library lacks."""

from msgspec import Struct

from launchfit.model.code import Version
from launchfit.model.drivers import Driver
from launchfit.model.loading import Coverage


class Shortfall(Struct, frozen=True, kw_only=True):
    """The code that one library lacks on one GPU. Equal shortfalls on several GPUs are one fault."""

    file: str
    coverage: Coverage
    architectures: tuple[str, ...]
    """The architectures of the modules that do not load."""
    missing_modules: int = 0
    modules: int = 0
    missing_symbols: tuple[str, ...] = ()
    driver_needed: Driver | None = None
    """The driver that would load them, where that is newer than the one asked about."""
    needs_xnack: bool = False
    package: str | None = None
    """The package, where a whole one lacks the code and `file` only stands for it."""
    other_vendor: bool = False
    host: str | None = None
    """The CPU that the library is built for, where the GPU comes with another."""
    toolkit: Version | None = None
    doubt: str | None = None
    """A reason that the lack may not be real, or may do no harm."""
    harmless_because: str | None = None
    """The reason that it is no fault: the code is meant for other GPUs, or is never launched."""
    covered_by: str | None = None
    """An alternative library that does better there."""
