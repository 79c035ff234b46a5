"""All that the rules may know of a kernel."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from launchfit.cpp.records import BoundAttribute, Declaration, Guard
from launchfit.facts.build import Body, Bound, DeviceCode, Refused, Usage
from launchfit.facts.listing import Listing
from launchfit.facts.site import Detour, KernelSetting, LaunchSite, Sizes
from launchfit.model.code import Figures
from launchfit.model.vendors import vendor_of
from launchfit.place import Place
from launchfit.targets import Target
from launchfit.targets.products import NamedProducts, Product, products_of

R = TypeVar("R")


class Evidence(Flag):
    """What a kind of evidence gives, and a rule needs."""

    LAUNCHES = auto()
    """A kernel's figures on each target, and the sizes that it is launched with."""
    SOURCE = auto()
    """Its declarations, guards and instructions, and compiles with other bounds."""
    JIT = auto()
    """The build that a program compiles for the very launch, where its spills are asked for."""


class NoImage(NamedTuple):
    """A build has no code that a GPU loads."""

    images: tuple[str, ...]
    """Those that it has."""
    is_meant_to_run: bool
    """Whether the GPU was named, and the build lists several architectures, as one that is shipped does."""
    file: str | None = None
    """The binary, where a program was seen to launch from it."""


@dataclass(kw_only=True)
class Build:
    """A kernel on one target."""

    target: Target
    code: DeviceCode
    usage: Usage | None = None
    """None for a sketch, and where it is known only after linking."""
    declarations: tuple[Declaration, ...] = ()
    """In the order of the source."""
    trials: dict[Bound, Usage] = field(default_factory=dict)
    is_sketch: bool = False
    """Whether it was compiled without the optimiser, so that it is only taken to work."""
    lacking: str | None = None
    """Why a binary has no figures for it."""
    has_working_twin: bool = False
    """For a stub in a binary: whether another instantiation of its template has a body there."""
    works_on: tuple[str, ...] = ()
    """For a stub that a program was seen to launch: the architectures on which it has a body."""
    unmet_scratch: int = 0
    """The global memory that each block needs from an allocator, where the program has set none."""

    @classmethod
    def shipped(cls, symbol: str, figures: Figures, architecture: str, target: Target) -> "Build":
        """A kernel of a code object that the target loads."""
        kernel, stub = figures.kernel, figures.stub
        if vendor_of(target).has_suffixes and architecture.endswith("a"):
            # Such code may have more static shared memory.
            target = replace(target, suffix="a")
        code = DeviceCode(
            symbol=symbol,
            launch_bound=figures.launch_bound,
            required_block=kernel.required_block if kernel else None,
            required_cluster=kernel.required_cluster if kernel else None,
            max_cluster_size=kernel.max_cluster_size if kernel else None,
            body=Body("trap" if stub == "assert" else stub or "works"),
        )
        if kernel is None:
            compiled = (
                "the driver compiles it there, so its registers are not known; --jit works them out from PTX"
            )
            unlinked = architecture.startswith(("sm_", "gfx"))
            return cls(target=target, code=code, lacking="it is not linked yet" if unlinked else compiled)
        registers, spills = figures.registers or kernel.registers, figures.spill_bytes or 0
        usage = Usage(kernel=kernel, registers=registers, stack=figures.stack, spill_bytes=spills)
        return cls(target=target, code=code, usage=usage)

    @property
    def launch_bound(self) -> int | None:
        return self.usage.kernel.launch_bound if self.usage else self.code.launch_bound

    @property
    def static_smem(self) -> int:
        return self.usage.kernel.static_smem if self.usage else self.code.smem_at_most

    @property
    def written(self) -> BoundAttribute | None:
        """The `__launch_bounds__` that should hold: the last."""
        return next((each.bounds for each in reversed(self.declarations) if each.bounds), None)


class LazyFacts:
    """What costs a compile or a read of the source, so that a rule asks only when it has cause.

    These are the answers of evidence that has no source.
    """

    def located(self, kernel: "KernelFacts", target: Target) -> Body:
        """The kernel's body with source lines."""
        return Body()

    def machine_code(self, kernel: "KernelFacts", build: Build) -> Listing:
        return Listing()

    def read_ir(self, build: Build, kind: type[R], read: Callable[[Listing, DeviceCode], list[R]]) -> list[R]:
        """Returns what `read` finds in the IR of an AMD kernel that exchanges lanes. The result is cached."""
        return []

    def as_if(self, kernel: "KernelFacts", target: Target) -> Iterator[tuple[Target, Build]]:
        """Yields the kernel as a target would get it, if its guards took it for each GPU that they name."""
        return iter(())

    def elsewhere(self, kernel: "KernelFacts") -> list[Build]:
        """The kernel on a target that was not asked for, if there is one on which it works."""
        return []

    def on_exact_matches(self, kernel: "KernelFacts") -> list[Build]:
        """The kernel on the targets, not asked for, that an exact-match guard names."""
        return []

    def has_exact_guards(self) -> bool:
        return False

    def guards(self, place: Place, last_line: int = 0) -> list[Guard]:
        """The guards that decide what these lines mean."""
        return []

    def guarded_bound(self, kernel: "KernelFacts") -> Guard | None:
        """A guard that some `__launch_bounds__` of the kernel stands under."""
        return None


@dataclass(kw_only=True, eq=False)
class KernelFacts:
    name: str
    place: Place | None
    targets: Sequence[Target]
    """Those that it is judged for. It may have builds for others, to compare with."""
    provides: Evidence = Evidence.LAUNCHES
    lazy: LazyFacts = field(default_factory=LazyFacts)
    cuda_release: int | None = None
    """The major version of the toolkit, which decides how the runtime words an error."""
    builds: dict[str, Build] = field(default_factory=dict)
    """By target name. A target that refused the file, or lacks the kernel, has none."""
    namesakes: dict[str, list[Build]] = field(default_factory=dict)
    """Other builds that a trace's name may stand for."""
    absence: str = "the kernel is not in the device code of the files given"
    """Why a target has no build."""
    absences: dict[str, str] = field(default_factory=dict)
    """By target name, where it has a reason of its own."""
    failed_on: Collection[Target] = ()
    """The targets for which its file does not compile."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """By target name, what to call code that is not simply the build's own for that GPU."""
    no_image: Mapping[str, NoImage] = field(default_factory=dict)
    """By target name, where the build's flags leave a GPU nothing. Its build is then that of a rebuild."""
    products: NamedProducts = field(default_factory=dict)
    refused: dict[str, Refused] = field(default_factory=dict)
    sites: list[LaunchSite] = field(default_factory=list)
    is_named: bool = False
    """Whether host code that was read names it, so that with no launch it is known not to run."""
    is_asked_about: bool = False
    """Whether host code keeps or hands on the runtime's answer for its largest block."""
    settings: Sequence[KernelSetting] = ()
    detours: list[Detour] = field(default_factory=list)
    """Those whose first launch is of this kernel."""
    largest_block: dict[str, int | None] = field(default_factory=dict)
    """Over its launches in all files; None where one of them has no known limit."""

    def why_absent(self, target: Target) -> str:
        if target.name in self.absences:
            return self.absences[target.name]
        if target in self.failed_on:
            return "the file does not compile for every target"
        return self.absence if self.name else "the kernel is a pointer that could not be followed"

    def products_on(self, target: Target) -> tuple[Product, ...]:
        """Those that were named, or else all of the architecture whose figures are known."""
        return self.products.get(target.base) or products_of(target)

    def launches_on(self, target: Target) -> Iterator[tuple[LaunchSite, Sizes]]:
        return ((site, site.sizes[target.name]) for site in self.sites if target.name in site.sizes)


@dataclass(frozen=True)
class Attempt:
    """One launch on one target."""

    kernel: KernelFacts
    site: LaunchSite
    sizes: Sizes
    target: Target
    build: Build | None
