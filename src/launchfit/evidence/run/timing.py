"""Times every kernel of a command, by the GPU's own clock."""

import signal
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from launchfit.cpp.names import demangle
from launchfit.evidence.run.run import RunKernel, RunLaunch
from launchfit.evidence.run.session import run_recorded
from launchfit.model.kernel import Dim3


class KernelTime(Struct, frozen=True, gc=False):
    name: str
    symbol: str
    block: Dim3
    grid: Dim3
    nanoseconds: int


class Timing(Struct, frozen=True):
    status: int
    output: str
    """The command's stdout and stderr."""
    times: tuple[KernelTime, ...]
    """The times of each process in turn, in order of launch."""
    failed: tuple[RunLaunch, ...]
    """Launches that the driver refused, which the program may not have noticed."""
    warnings: tuple[str, ...]
    """The reasons that `times` may be incomplete."""
    kernels: tuple[RunKernel, ...] = ()


class _TimeLine(Struct, gc=False):
    process: str
    call: int
    symbol: str
    block: Dim3
    grid: Dim3
    start: int
    end: int


def time_kernels(
    command: Sequence[str], variables: Mapping[str, str] | None = None, recording: Path | None = None
) -> Timing:
    """Runs the command once and times its kernels.

    Times are handed over at exit, so a process that crashes loses its last ones.
    """
    with tempfile.TemporaryDirectory(prefix="launchfit-") as folder, tempfile.TemporaryFile() as log:
        path = Path(folder, "times")
        path.touch()
        recorded = run_recorded(
            command,
            recording or Path(folder, "run"),
            variables={**(variables or {}), "LAUNCHFIT_TIMES": str(path)},
            log=log,
        )
        if recorded.status == 128 + signal.SIGINT:
            raise KeyboardInterrupt
        whole_lines = path.read_bytes().rpartition(b"\n")[0]
        log.seek(0)
        output = log.read().decode(errors="replace")
    # A kernel that had not ended when its process did has no end.
    found = [line for line in msgspec.json.Decoder(_TimeLine).decode_lines(whole_lines) if line.end]
    order = {process: place for place, process in enumerate(dict.fromkeys(line.process for line in found))}
    found.sort(key=lambda line: (order[line.process], line.call, line.start))
    launches = recorded.run.launches
    made = sum(count for launch, count in launches.items() if not launch.error)
    lost = [f"only {len(found):,} of {made:,} launches were timed"] if len(found) < made else []
    return Timing(
        status=recorded.status,
        output=output,
        times=tuple(
            KernelTime(demangle(line.symbol), line.symbol, line.block, line.grid, line.end - line.start)
            for line in found
        ),
        failed=tuple(launch for launch in launches if launch.error),
        warnings=(*recorded.run.warnings, *lost),
        kernels=tuple(recorded.run.kernels()),
    )
