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
    """Where its fatbin or bundle starts in `file`. One name may recur in several."""
    section: str | None = None
    """Set where that fatbin lies outside the usual section."""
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
    """Fatbins and bundles."""
    architectures: tuple[str, ...]
    coverage: dict[str, Coverage]
    """For the GPUs of its own vendor."""
    oldest_driver: dict[str, Driver] = {}
    alternative_of: str | None = None
    """Shared by libraries that are builds of one thing, of which one is loaded."""
    unread: dict[str, int] = {}
    damaged: bool = False
    toolkit: str | None = None
    """The newest CUDA release that built any of its machine code."""
    host: str | None = None
    """The CPU that its host code is for: `x86-64`, `aarch64` or `ppc64le`."""
    cache: str | None = None
    """`Triton`, `CuPy` or `Warp`, for an entry of its cache. Another GPU gets its own."""


class PackageRecord(Struct, frozen=True, kw_only=True):
    """A wheel, a conda package or an installed package that holds GPU code."""

    name: str
    version: str
    coverage: dict[str, Coverage]
    runs: dict[str, Runs] = {}
    """Whether its GPU features work. Code that is meant for other GPUs does not count against that."""
    oldest_driver: dict[str, Driver] = {}
    advice: dict[str, str] = {}
    """What to do, for the GPUs that were named."""
    installed: bool = False
    required_by: str | None = None
    """For a part of a vendor's runtime, the package that brought it, which has its advice."""
    files: tuple[str, ...] = ()
    """Its entries of `libraries`."""


class LocalGpu(Struct, frozen=True, kw_only=True):
    """How the input fares on a GPU of the machine that ran launchfit, with that machine's driver."""

    product: str
    target: str
    driver: Driver | None
    coverage: Coverage
    runs: Runs = "yes"
    advice: str | None = None
    packages: tuple[PackageRecord, ...] = ()


class Inspection(Report, frozen=True, kw_only=True):
    """What `inspect` returns."""

    kernels: tuple[BinaryKernel, ...] = ()
    libraries: tuple[LibraryRecord, ...] = ()
    oldest_driver: dict[str, Driver] = field(default_factory=dict)
    runs: dict[str, Runs] = field(default_factory=dict)
    steps: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each GPU, the fewest steps after which it runs."""
    packages: tuple[PackageRecord, ...] = ()
    machine: tuple[LocalGpu, ...] = ()
