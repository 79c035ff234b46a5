"""The real NVIDIA tools from PyPI, as oracles."""

import re
import subprocess
from functools import cache
from pathlib import Path

import nvidia

from launchfit.targets import known_targets, target

CUDA = next(path for root in nvidia.__path__ if (path := Path(root, "cu13")).is_dir())
HEADER_LINES = 3


# clang 22, the oracle of AMD's facts, does not know these yet.
NEWER_THAN_CLANG = ("gfx1170", "gfx1171", "gfx1172", "gfx1310")


def run(*command, stdin=None):
    return subprocess.run([*map(str, command)], input=stdin, capture_output=True, text=True, check=False)


@cache
def buildable():
    """Every known target and variant that this ptxas builds for."""
    names = set(re.findall(r"'(sm_\w+)'", run(CUDA / "bin/ptxas", "--help").stdout))
    spelt = [plain.name + suffix for plain in known_targets() for suffix in ("", *plain.variants)]
    return [target(name) for name in spelt if name in names]


@cache
def newest_ptx():
    return max(run(CUDA / "bin/ptxas", "--list-version").stdout.split(), key=version)


def version(text):
    return tuple(map(int, text.split(".")))


def ptxas(folder, gpu, lines, *, ptx=None, flags=()):
    """Assemble to `folder/out.cubin`. PTX for a retired target is still checked against that target."""
    header = [f".version {ptx or newest_ptx()}", f".target {gpu.name}", ".address_size 64"]
    (folder / "in.ptx").write_text("\n".join([*header, *lines, ""]))
    arch = "sm_75" if gpu.compute_capability < (7, 5) else gpu.name
    return run(CUDA / "bin/ptxas", "-arch", arch, *flags, folder / "in.ptx", "-o", folder / "out.cubin")


def retired():
    return [gpu for gpu in known_targets() if gpu.vendor == "nvidia" and gpu.compute_capability < (7, 5)]


def name_of(gpu):
    return gpu.name
