"""The lines of a recording. inject/ writes most of them, and docs/record.md describes them."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from launchfit.errors import LaunchfitError

RECORDING_FORMAT = 1
HEADER_TAG = "launchfit-recording"

Size = Annotated[int, Meta(ge=0, lt=2**32)]
Sizes = tuple[Size, Size, Size]
Positive = Annotated[int, Meta(ge=1, lt=2**32)]


class HeaderLine(Struct, tag=HEADER_TAG):
    format: int
    program: str = ""


class ProcessLine(Struct, tag="process"):
    process: str
    pid: int


class CodeLine(Struct, tag="code"):
    process: str
    id: int
    data: bytes
    max_registers: Positive | None = None


class SourceLine(Struct, tag="source"):
    """The source that a JIT compiled: Triton's IR, or CuPy's source for NVRTC."""

    compiler: Literal["Triton", "CuPy"]
    version: str
    text: str
    settings: dict[str, int] = {}
    options: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """NVRTC's name expressions."""
    symbol: str | None = None
    dynamic_smem: Size | None = None


class KernelLine(Struct, tag="kernel"):
    process: str
    id: int
    symbol: str
    library: str = ""
    run_time: bool = False
    code: tuple[int, ...] = ()
    gpu: str | None = None
    gpu_name: str | None = None
    registers: Size | None = None
    static_smem: Size | None = None
    stack: Size | None = None
    max_threads: Size | None = None
    required_cluster: tuple[Positive, Positive, Positive] | None = None


class LaunchLine(Struct, tag="launch"):
    process: str
    id: int
    kernel: int
    block: Sizes
    grid: Sizes
    dynamic_smem: Size = 0
    smem_opt_in: Size | None = None
    cluster: Sizes | None = None
    large_clusters: bool = False
    cooperative: bool = False
    asked_limit: bool = False
    error: str | None = None


class CountsLine(Struct, tag="counts"):
    process: str
    counts: list[Annotated[int, Meta(ge=0)]]


class NoticeLine(Struct, tag="notice"):
    message: str


class EndLine(Struct, tag="end"):
    status: int


Line = (
    HeaderLine
    | ProcessLine
    | CodeLine
    | SourceLine
    | KernelLine
    | LaunchLine
    | CountsLine
    | NoticeLine
    | EndLine
)

_decoder = msgspec.json.Decoder(Line)


def decode_line(text: str) -> Line | None:
    """Returns a recording's line, or None if it is damaged."""
    try:
        line: Line = _decoder.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    if isinstance(line, HeaderLine) and line.format != RECORDING_FORMAT:
        raise LaunchfitError(
            f"this launchfit reads recordings of format {RECORDING_FORMAT}, not {line.format}; upgrade it"
        )
    return line


def encode_line(line: Line) -> bytes:
    return msgspec.json.encode(line) + b"\n"
