"""What a scan finds: libraries, their modules, and each module's code objects, still packed."""

from collections import Counter

from msgspec import Struct, field

from launchfit.evidence.binary.packing import Payload
from launchfit.facts.provenance import Problem
from launchfit.model.code import Code, Contents


class Image(Struct, eq=False):
    """One code object."""

    code: Code
    payload: Payload | None
    """None where it is obfuscated, so that it loads but cannot be read, and where `--jit` made it."""
    start: int = 0
    size: int = 0
    options: tuple[str, ...] = ()
    """For PTX, the recorded ptxas options that change its figures."""
    contents: Contents | None = None
    """Filled in by `load`."""
    unreadable: bool = False


class CachedLaunch(Struct, frozen=True):
    """How a cache says that a module's kernels are launched. Its launcher opts in to large shared memory."""

    threads: int | None
    smem: int = 0
    smem_by_kernel: dict[str, int] = {}


class Package(Struct, frozen=True):
    name: str
    version: str
    root: str
    """Its archive, or the folder that it was installed into."""
    installed: bool
    """Whether it lies among others in an environment."""
    chosen_as: str | None = None
    """For a part of a vendor's runtime, the package that needs it."""


class Module(Struct, eq=False):
    """One fatbin or bundle: the same kernels for several GPUs, of which a driver loads one image."""

    file: str
    offset: int
    images: list[Image] = field(default_factory=list)
    section: str | None = None
    """Set where it lies outside the usual sections, so that only the library's own code loads it."""
    opaque: bool = False
    """Whether it also holds code of a kind that is not understood, which a driver might load."""
    launch: CachedLaunch | None = None
    """How it is launched, where a file beside it says so."""


class Library(Struct, eq=False):
    """A file that is loaded or linked as a whole."""

    file: str
    modules: list[Module] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)
    """How many entries of each kind hold no figures that can be read."""
    problems: list[Problem] = field(default_factory=list)
    loose: bool = False
    """Whether the file is a single code object, with no host code around it."""
    host: str | None = None
    """The CPU that its host code is for."""
    cache: str | None = None
    """The run-time compiler whose cache it is an entry of."""
    package: Package | None = None
    notices: list[str] = field(default_factory=list)

    def complain(self, file: str, error: Exception) -> None:
        self.problems.append(Problem(file, str(error)))
