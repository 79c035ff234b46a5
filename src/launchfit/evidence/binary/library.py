"""The results of a scan: libraries, their modules, and each module's code objects, still packed."""

from collections import Counter

from msgspec import Struct, field

from launchfit.evidence.binary.packing import Payload
from launchfit.facts.provenance import Problem
from launchfit.model.code import Code, Contents


class Image(Struct, eq=False):
    """One code object."""

    code: Code
    payload: Payload | None
    """The packed bytes. None if the code is obfuscated (it loads but cannot be read) or made by `--jit`."""
    start: int = 0
    size: int = 0
    options: tuple[str, ...] = ()
    """The recorded ptxas options that change the figures of PTX."""
    contents: Contents | None = None
    """The kernels, which `load` fills in."""
    unreadable: bool = False


class CachedLaunch(Struct, frozen=True):
    """The launch that a cache records for a module's kernels. Its launcher opts in to large shared memory."""

    threads: int | None
    smem: int = 0
    smem_by_kernel: dict[str, int] = {}


class Package(Struct, frozen=True):
    name: str
    version: str
    root: str
    """The package's archive, or the folder that it was installed into."""
    installed: bool
    """True if it lies among others in an environment."""
    chosen_as: str | None = None
    """The package that pulled this one in, if this one is part of a vendor's runtime."""


class Module(Struct, eq=False):
    """One fatbin or bundle: the same kernels for several GPUs, of which a driver loads one image."""

    file: str
    offset: int
    images: list[Image] = field(default_factory=list)
    section: str | None = None
    """The section's name if it is not a usual one, in which case only the library's own code loads it."""
    opaque: bool = False
    """True if it also holds code of a kind that is not understood, which a driver might load."""
    launch: CachedLaunch | None = None
    """The launch that a file beside the module describes, if any."""


class Library(Struct, eq=False):
    """A file that is loaded or linked as a whole."""

    file: str
    modules: list[Module] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)
    """The number of entries of each kind whose figures cannot be read."""
    problems: list[Problem] = field(default_factory=list)
    loose: bool = False
    """True if the file is a single code object, with no host code around it."""
    host: str | None = None
    """The CPU that its host code is for."""
    cache: str | None = None
    """The run-time compiler whose cache it is an entry of."""
    package: Package | None = None
    notices: list[str] = field(default_factory=list)

    def add_problem(self, file: str, error: Exception) -> None:
        self.problems.append(Problem(file, str(error)))
