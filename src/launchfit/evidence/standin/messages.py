"""The messages that the library sends: a line of JSON, then `size` bytes if the message has them.

Each answer is its length in bytes, then that many. Both are 64-bit integers unless a message says otherwise.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from launchfit.evidence.python.guest.protocol import CallSite
from launchfit.model.kernel import Dim3
from launchfit.model.launch import Launch


class Message(Struct, kw_only=True):
    pass


class Located(Message, kw_only=True):
    """A message with its origin: a Python process's call site, or any other's return addresses."""

    python: CallSite | None = None
    frames: tuple[int, ...] = ()


class Machine(Message, tag="machine"):
    """Asks about the machine. The answer is the fields of the library's `Machine`."""

    visible: str | None = None
    ranks: str = ""


class Attribute(Message, tag="attribute"):
    number: int
    device: int


class Properties(Message, tag="properties"):
    """Asks for a device's properties. The answer is the bytes of the struct."""

    layout: str
    device: int


class Asked(Message, tag="asked"):
    """Reports that a library has looked for a GPU. The answer is whether it finds one."""

    file: str


class Lacking(Message, tag="lacking"):
    function: str
    file: str


class Foreign(Message, tag="foreign"):
    """A library has called the runtime of the vendor that the target is not from."""

    function: str
    file: str


class Private(Message, tag="private"):
    """A library has asked the driver for an undocumented table, as a statically linked runtime does."""

    file: str


class Allocate(Message, tag="allocate"):
    """Asks for device memory. The answer is a ticket, or 0 if there is no room."""

    size: int
    device: int


class Exhausted(Located, tag="exhausted"):
    """Reports where the last refused allocation came from."""


class Free(Message, tag="free"):
    ticket: int


class Memory(Message, tag="memory"):
    """Asks about a device's memory. The answer is the free bytes and the total."""

    device: int


class Module(Message, tag="module"):
    file: str
    size: int
    is_made_at_run_time: bool = False


class KernelWanted(Message, tag="kernel"):
    """Asks about a kernel. The answer is the fields of the library's `Figures`."""

    module: int
    symbol: str


class Variable(Message, tag="variable"):
    """Asks about a device variable. The answer is its size, or 0 if there is none, then its initial bytes."""

    module: int
    symbol: str


class Sized(Located, kw_only=True):
    kernel: int
    grid: Dim3
    block: Dim3
    dynamic_smem: int
    smem_opt_in: int | None = None
    cluster: Dim3 | None = None
    large_clusters: bool = False
    cooperative: bool = False
    preferred_cluster: Dim3 | None = None
    carve_out: int | None = None

    @property
    def launch(self) -> Launch:
        return Launch(
            self.block,
            self.grid,
            self.dynamic_smem,
            self.smem_opt_in,
            self.cluster,
            self.large_clusters,
            self.preferred_cluster,
            self.carve_out,
        )


class Judge(Sized, tag="judge"):
    """Asks whether a launch works. The answer is the error that it gets."""


class Made(Sized, tag="launch"):
    follows_a_handled_error: bool = False
    """True if the last launch failed, and the program has fetched its error."""


class Blocks(Sized, tag="blocks"):
    pass


class Clusters(Sized, tag="clusters"):
    pass


class LargestCluster(Sized, tag="largest-cluster"):
    pass


class Refused(Located, tag="refused", kw_only=True):
    """The program was refused an opt-in, or an answer about a kernel that does not load."""

    kernel: int
    smem_opt_in: int | None = None


class Read(Located, tag="read"):
    """The program has read bytes that were not computed."""


class LibraryWork(Located, tag="library", kw_only=True):
    library: str
    function: str


class NewGroup(Message, tag="group"):
    pass


Operation = Literal[
    "reduce", "reduce-scatter", "broadcast", "gather", "scatter", "all-to-all", "send", "receive", "split"
]


class Post(Message, tag="post"):
    """Carries one rank's part of a collective, if that was computed. The answer is a ticket."""

    operation: Operation
    group: int
    ranks: int
    rank: int
    element: int
    reduction: int
    peer: int
    size: int


class Collect(Message, tag="collect"):
    """Asks for a collective's result.

    The answer is 0 while a rank is missing, 1 if there are no values, or 2 and the bytes.
    """

    ticket: int


Request = (
    Machine | Attribute | Properties | Asked | Lacking | Foreign | Private | Allocate | Exhausted | Free
    | Memory | Module | KernelWanted | Variable | Judge | Made | Blocks | Clusters | LargestCluster
    | Refused | Read | LibraryWork | NewGroup | Post | Collect
)  # fmt: skip

_decoder = msgspec.json.Decoder(Request)


def decode(line: bytes) -> Request:
    # A file's name need not be UTF-8.
    request: Request = _decoder.decode(line.decode(errors="replace"))
    return request
