"""The result of `inspect`. Its JSON form is public: fields may be added, never renamed or removed."""

from typing import Literal

from msgspec import Struct, field

from launchfit.model.code import Stub
from launchfit.model.drivers import Driver
from launchfit.model.kernel import Dim3, Kernel
from launchfit.model.loading import Coverage
from launchfit.results.report import KernelRecord, Report

COVERAGE_ORDER: tuple[Coverage, ...] = ("none", "partial", "jit", "native")

Runs = Literal["yes", "partly", "no"]
Origin = Literal["linked", "unlinked", "portable", "jit"]


class BinaryKernel(KernelRecord, frozen=True, kw_only=True, gc=False):
    """One kernel in one code object of a binary. `target` is what that object was built for."""

    offset: int = 0
    """The offset of its fatbin or bundle in `file`. One name may recur in several."""
    section: str | None = None
    """The section of that fatbin, where it is not the usual one."""
    code: Origin = "linked"
    stub: Stub | None = None
    barriers: int | None = None
    required_block: Dim3 | None = None
    scalar_registers: int | None = None
    allocated_registers: int | None = None
    wave_size: int | None = None

    def as_kernel(self) -> Kernel | None:
        if self.registers is None:
            return None
        return Kernel(
            registers=self.allocated_registers or self.registers,
            static_smem=self.static_smem or 0,
            barriers=1 if self.barriers is None else self.barriers,
            launch_bound=self.launch_bound,
            required_block=self.required_block,
            scalar_registers=self.scalar_registers or 0,
            wave_size=self.wave_size,
        )


class LibraryRecord(Struct, frozen=True, kw_only=True):
    """One file with device code."""

    file: str
    member: str
    """Its path within the wheel or folder; empty if it was named itself."""
    modules: int
    """The number of fatbins and bundles."""
    architectures: tuple[str, ...]
    coverage: dict[str, Coverage]
    """The coverage of each GPU of the library's own vendor."""
    oldest_driver: dict[str, Driver] = {}
    alternative_of: str | None = None
    """A key shared by libraries that are alternative builds, of which only one is loaded."""
    unread: dict[str, int] = {}
    damaged: bool = False
    toolkit: str | None = None
    """The newest CUDA release that built any of its machine code."""
    host: str | None = None
    """The CPU that its host code is for: `x86-64`, `aarch64` or `ppc64le`."""
    cache: str | None = None
    """The owner of the cache that holds it: `Triton`, `CuPy` or `Warp`. Another GPU gets its own entry."""


class PackageRecord(Struct, frozen=True, kw_only=True):
    """A wheel, a conda package or an installed package that holds GPU code."""

    name: str
    version: str
    coverage: dict[str, Coverage]
    runs: dict[str, Runs] = {}
    """Maps a GPU to whether the package works there. Code that is meant for other GPUs does not count."""
    oldest_driver: dict[str, Driver] = {}
    advice: dict[str, str] = {}
    """Maps each GPU that was named to advice."""
    installed: bool = False
    required_by: str | None = None
    """The package that brought in this part of a vendor's runtime. That package has the advice."""
    files: tuple[str, ...] = ()
    """Its entries of `libraries`."""


class LocalGpu(Struct, frozen=True, kw_only=True):
    """The verdict on the input for a GPU of the machine that ran launchfit, with that machine's driver."""

    product: str
    target: str
    driver: Driver | None
    coverage: Coverage
    runs: Runs = "yes"
    advice: str | None = None
    packages: tuple[PackageRecord, ...] = ()


class Inspection(Report, frozen=True, kw_only=True):
    """The report that `inspect` returns."""

    kernels: tuple[BinaryKernel, ...] = ()
    libraries: tuple[LibraryRecord, ...] = ()
    oldest_driver: dict[str, Driver] = field(default_factory=dict)
    runs: dict[str, Runs] = field(default_factory=dict)
    steps: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Maps each GPU to the fewest steps after which the input runs there."""
    packages: tuple[PackageRecord, ...] = ()
    machine: tuple[LocalGpu, ...] = ()
