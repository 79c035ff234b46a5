"""The facts about one kernel that the rules can read."""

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
    """The kinds of information that evidence can provide and a rule can need."""

    LAUNCHES = auto()
    """A kernel's figures on each target, and the sizes that it is launched with."""
    SOURCE = auto()
    """Its declarations, guards and instructions, and compiles with other bounds."""
    JIT = auto()
    """The build that a program compiles for the very launch, where its spills are asked for."""


class NoImage(NamedTuple):
    """The lack of any code in a build that a given GPU can load."""

    images: tuple[str, ...]
    """The architectures that the build does have."""
    is_meant_to_run: bool
    """True if the GPU was named, and the build lists several architectures, as one that is shipped does."""
    file: str | None = None
    """The binary, where a program was seen to launch from it."""


@dataclass(kw_only=True)
class Build:
    """A kernel on one target."""

    target: Target
    code: DeviceCode
    usage: Usage | None = None
    """The resources used. None for a sketch, and where they are known only after linking."""
    declarations: tuple[Declaration, ...] = ()
    """The kernel's declarations, in source order."""
    trials: dict[Bound, Usage] = field(default_factory=dict)
    is_sketch: bool = False
    """True if it was compiled without the optimiser, so that it is only assumed to work."""
    lacking: str | None = None
    """The reason that a binary has no figures for it."""
    has_working_instantiation: bool = False
    """True for a stub in a binary if another instantiation of its template has a body there."""
    works_on: tuple[str, ...] = ()
    """The architectures on which it has a body, for a stub that a program was seen to launch."""
    unmet_scratch: int = 0
    """The global memory that each block needs from an allocator, where the program has set none."""

    @classmethod
    def shipped(cls, symbol: str, figures: Figures, architecture: str, target: Target) -> "Build":
        """Returns the build of a kernel in a code object that the target loads."""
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
        """The last `__launch_bounds__` in the source, which is the one that should apply."""
        return next(
            (declaration.bounds for declaration in reversed(self.declarations) if declaration.bounds), None
        )


class LazyFacts:
    """Facts that cost a compile or a read of the source, so that a rule asks for them only at need.

    This base class gives the answers for evidence that has no source.
    """

    def located(self, kernel: "KernelFacts", target: Target) -> Body:
        """Returns the kernel's body with source lines."""
        return Body()

    def machine_code(self, kernel: "KernelFacts", build: Build) -> Listing:
        return Listing()

    def read_ir(self, build: Build, kind: type[R], read: Callable[[Listing, DeviceCode], list[R]]) -> list[R]:
        """Returns what `read` finds in the IR of an AMD kernel that exchanges lanes. The result is cached."""
        return []

    def builds_as_other_gpus(self, kernel: "KernelFacts", target: Target) -> Iterator[tuple[Target, Build]]:
        """Yields the build that the target would get if the guards treated it as each GPU that they name."""
        return iter(())

    def working_builds_elsewhere(self, kernel: "KernelFacts") -> list[Build]:
        """Returns the kernel's build for a target that was not asked for and on which it works, if any."""
        return []

    def on_exact_matches(self, kernel: "KernelFacts") -> list[Build]:
        """Returns the kernel's builds for the unrequested targets that an exact-match guard names."""
        return []

    def has_exact_guards(self) -> bool:
        return False

    def guards(self, place: Place, last_line: int = 0) -> list[Guard]:
        """Returns the guards that decide what these lines mean."""
        return []

    def guarded_bound(self, kernel: "KernelFacts") -> Guard | None:
        """Returns a guard that encloses some `__launch_bounds__` of the kernel, if there is one."""
        return None


@dataclass(kw_only=True, eq=False)
class KernelFacts:
    name: str
    place: Place | None
    targets: Sequence[Target]
    """The targets that it is judged for. It may have builds for others, to compare with."""
    provides: Evidence = Evidence.LAUNCHES
    lazy: LazyFacts = field(default_factory=LazyFacts)
    cuda_release: int | None = None
    """The major version of the toolkit, which decides how the runtime words an error."""
    builds: dict[str, Build] = field(default_factory=dict)
    """Maps a target's name to its build. A target that refused the file, or lacks the kernel, has none."""
    same_name_builds: dict[str, list[Build]] = field(default_factory=dict)
    """Other builds that a trace's name may stand for."""
    absence: str = "the kernel is not in the device code of the files given"
    """The default reason that a target has no build."""
    absences: dict[str, str] = field(default_factory=dict)
    """Maps a target's name to its own reason for having no build."""
    failed_on: Collection[Target] = ()
    """The targets for which its file does not compile."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Maps a target's name to a description of its code, where that is not simply the build's own."""
    no_image: Mapping[str, NoImage] = field(default_factory=dict)
    """The targets, by name, for which the build's flags give no code. Their builds come from a rebuild."""
    products: NamedProducts = field(default_factory=dict)
    refused: dict[str, Refused] = field(default_factory=dict)
    sites: list[LaunchSite] = field(default_factory=list)
    is_named: bool = False
    """True if host code that was read refers to it. With no launch, it is then known not to run."""
    max_threads_is_queried: bool = False
    """True if host code stores or passes on the largest block that the runtime reports for it."""
    settings: Sequence[KernelSetting] = ()
    detours: list[Detour] = field(default_factory=list)
    """The detours whose first launch is of this kernel."""
    largest_block: dict[str, int | None] = field(default_factory=dict)
    """Maps a target's name to the largest block launched in any file, or None if one has no known limit."""

    def why_absent(self, target: Target) -> str:
        if target.name in self.absences:
            return self.absences[target.name]
        if target in self.failed_on:
            return "the file does not compile for every target"
        return self.absence if self.name else "the kernel is a pointer that could not be followed"

    def products_on(self, target: Target) -> tuple[Product, ...]:
        """Returns the products that were named, or else all of the architecture whose figures are known."""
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
