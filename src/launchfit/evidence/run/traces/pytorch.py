"""The PyTorch profiler's `export_chrome_trace`."""

import io
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from launchfit.evidence.run.run import CUT_OFF, Run, RunLaunch
from launchfit.evidence.run.traces.common import architecture_of, dims, traced_kernel
from launchfit.evidence.run.traces.json_stream import CutOff, JsonStream
from launchfit.model.kernel import Dim3
from launchfit.model.launch import Launch

_KIND = "PyTorch profiler trace"


def read(text: io.TextIOBase) -> Run | None:
    """Returns the run in a trace, or None for JSON of another kind."""
    stream, run = JsonStream(text), Run(_KIND)
    devices: list[Any] = []
    is_trace = False
    try:
        for key in stream.keys() if stream.peek() == "{" else ["traceEvents"]:
            if key == "traceEvents":
                is_trace = True
                _read_events(stream.items(), run)
            elif key == "deviceProperties":
                devices = list(stream.items())
            else:
                stream.skip()
    except CutOff:
        run.warn(CUT_OFF)
    if not is_trace:
        return None
    # The devices may be listed after the events, which until now have held a device's number as their GPU.
    listed = [device for device in devices if isinstance(device, dict)]
    gpus = {str(device.get("id")): _architecture(device) for device in listed}
    run.products = dict.fromkeys(str(device["name"]) for device in listed if "name" in device)
    kernels = {kernel: replace(kernel, gpu=gpus.get(kernel.gpu or "")) for kernel in run.kernels()}
    numbered, run.launches = run.launches, Counter()
    for launch, count in numbered.items():
        run.launches[replace(launch, kernel=kernels[launch.kernel])] += count
    return run


def _read_events(events: Iterable[Any], run: Run) -> None:
    for event in events:
        if type(event) is not dict or event.get("cat") not in ("kernel", "Kernel"):
            continue
        name, args = event.get("name"), event.get("args")
        args = args if isinstance(args, dict) else {}
        block, grid = _shape(args.get("block")), _shape(args.get("grid"))
        if isinstance(name, str) and block and grid:
            registers, smem = _count(args.get("registers per thread")), _count(args.get("shared memory"))
            run.add(_launch(name, str(args.get("device")), block, grid, registers, smem))
        else:
            run.unsized += 1


@lru_cache(maxsize=4096)
def _launch(
    name: str, device: str, block: Dim3, grid: Dim3, registers: int | None, smem: int | None
) -> RunLaunch:
    return RunLaunch(
        # JSON can spell half of a surrogate pair, which no output can.
        kernel=traced_kernel(name.encode(errors="replace").decode(), device, registers, None),
        sizes=Launch(block, grid),
        total_smem=smem,
        smem_doubt=None if smem is None else 0,
    )


def _shape(value: object) -> Dim3 | None:
    return dims(*value) if isinstance(value, list) and len(value) == 3 else None


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**32 else None


def _architecture(device: dict[str, Any]) -> str | None:
    """Returns a device's architecture. AMD's goes by name, since ROCm fills in a compute capability too."""
    name, major, minor = str(device.get("name")), device.get("computeMajor"), device.get("computeMinor")
    on_amd = device.get("warpSize") == 64 or any(word in name for word in ("AMD", "Radeon", "Instinct"))
    if on_amd or _count(major) is None or _count(minor) is None:
        return architecture_of(name)
    return f"sm_{major}{minor}"
