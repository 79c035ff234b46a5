"""Looks for each outside tool in the way that the commands do, and tries them together on a known fault."""

import os
from collections.abc import Callable
from functools import partial
from importlib.resources import files

from msgspec import Struct

from launchfit.commands.check.run import check
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.clang import find_hip
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.compilers.reader import find_readers
from launchfit.evidence.run.needs import recording_needs
from launchfit.jobs.process import run, scratch_folder
from launchfit.targets import known_targets

_TRIAL = "trial"


class Requirement(Struct, frozen=True):
    name: str
    found: str | None
    cost: str
    """What the user loses if it is missing."""
    advice: str

    @property
    def is_broken(self) -> bool:
        """Returns whether compilers were found that cannot do the work."""
        return self.name.endswith(_TRIAL) and not self.found


def examine_machine() -> list[Requirement]:
    nvcc = _requirement(
        "nvcc", _nvcc, "`check` and `fix` cannot judge NVIDIA targets, and `inspect --jit` is off"
    )
    hip = _requirement("HIP", _hip, "`check` and `fix` cannot judge AMD targets")
    trials = [
        _requirement(
            f"{language} {_TRIAL}", partial(_trial, vendor), f"`check` cannot judge {language} launches"
        )
        for language, vendor, compiler in (("CUDA", "nvidia", nvcc), ("HIP", "amd", hip))
        if compiler.found
    ]
    return [
        nvcc,
        _requirement("clang", _clang, "`check` cannot read launches, and runs only with --kernels-only"),
        hip,
        *trials,
        *(
            Requirement(name, found, "`record` and `tune` cannot run", "" if found else advice)
            for name, found, advice in recording_needs()
        ),
    ]


def _requirement(name: str, find: Callable[[], str], cost: str) -> Requirement:
    try:
        return Requirement(name, find(), cost, "")
    except LaunchfitError as error:
        return Requirement(name, None, cost, str(error))


def _nvcc() -> str:
    nvcc = find_nvcc()
    trial = run([str(nvcc.path), "-E", "-x", "cu", os.devnull])
    if trial.status:
        raise LaunchfitError(
            f"{nvcc.path} cannot compile an empty file:\n{trial.errors.strip()}\n"
            "It needs a host C++ compiler that it supports:\n  sudo apt-get install g++"
        )
    built = [gpu.name for gpu in known_targets() if gpu.name in nvcc.architectures]
    return f"{nvcc.version}, {nvcc.path}; builds for {', '.join(built)}"


def _clang() -> str:
    return "; then ".join(f"{reader.version}, {reader.command[0]}" for reader in find_readers())


def _trial(vendor: str) -> str:
    built = find_nvcc().architectures if vendor == "nvidia" else {"gfx90a"}
    target = next(gpu.name for gpu in reversed(known_targets()) if gpu.name in built)
    with scratch_folder() as folder:
        source = folder / "trial.cu"
        source.write_bytes((files("launchfit.evidence.compilers") / source.name).read_bytes())
        report = check([source], [target])
    if report.problems:
        raise LaunchfitError(report.problems[0].message)
    compilers = " and ".join(f"{compiler.name} {compiler.version}" for compiler in report.compilers)
    if [(finding.rule, finding.severity) for finding in report.findings] != [("exceeds-bound", "error")]:
        raise LaunchfitError(f"with {compilers}, a known fault was not found; report this as a bug")
    return f"a known fault was found on {target}, with {compilers}"


def _hip() -> str:
    hip = find_hip()
    return f"{hip.version}, {hip.root}, with clang {hip.clang.version}"
