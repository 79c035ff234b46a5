"""`launchfit targets --probe`: compare the local NVIDIA GPUs with the known targets."""

import json
from pathlib import Path

from launchfit.cli.options import emit
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.driver import CudaDriver
from launchfit.evidence.run.probe import ProbeResult, compare
from launchfit.report.escape import printable
from launchfit.targets.rows import TARGETS_FORMAT


def probe(output_format: str, output: str | None) -> None:
    if output_format not in ("text", "json"):
        raise LaunchfitError("--probe gives text or json")
    gpus = [compare(device) for device in CudaDriver().devices()]
    if output_format == "json":
        emit(_target_file(gpus), output)
        return
    lines = []
    for index, gpu in enumerate(gpus):
        facts = len(gpu.device.facts)
        state = "not a known target" if gpu.is_new else "differs from the known target"
        state = state if gpu.is_new or gpu.differences else f"all {facts} facts agree with the known target"
        lines.append(f"GPU {index}: {gpu.device.name} ({gpu.device.architecture}): {state}")
        lines += [f"  {fact}: {own} ({gpu.like}: {known})" for fact, (own, known) in gpu.differences.items()]
    if unusual := [gpu for gpu in gpus if gpu.is_new or gpu.differences]:
        path, text = output or f"{unusual[0].device.architecture}.json", _target_file(unusual)
        if output is None and Path(path).is_file() and Path(path).read_bytes() != text.encode():
            raise LaunchfitError(f"{path} exists and was left as it is; name the target file with -o")
        emit(text, path)
        lines.append(f"wrote {path}; use it with -t {path}")
    elif output:
        emit(_target_file(gpus), output)
    emit("".join(printable(line) + "\n" for line in lines), None)


def _target_file(gpus: list[ProbeResult]) -> str:
    entries = {gpu.device.architecture: gpu.entry() for gpu in gpus}
    return json.dumps({"format": TARGETS_FORMAT, "targets": list(entries.values())}, indent=2) + "\n"
