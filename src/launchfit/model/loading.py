"""Chooses the code object that a GPU loads from a fatbin or a bundle."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from launchfit.model.code import Code, Version
from launchfit.targets import Target
from launchfit.targets.products import Product
from launchfit.targets.rows import GENERIC_PROCESSORS

_NVIDIA = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")

# The programming guide promises binary compatibility only among desktop GPUs.
_TEGRA = {(5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)}
_THOR = {(10, 1), (11, 0)}
"""The two compute capabilities of Thor, which CUDA 13 renumbered."""
_ORIN = (8, 7)
_WITH_ARM_HOST = _TEGRA | {(12, 1)}
_GRACE_PRODUCT = re.compile(r"g[hb] ?[1-9]00", re.IGNORECASE)
_ARCHITECTURE_NAME = re.compile(
    r"\s*(?:(?:sm|compute|cc)[ _-]?)?[0-9]{1,2}[._]?[0-9](?![0-9])", re.IGNORECASE
)
ARM = "aarch64"
_FIRST_WITH_DESKTOP_CODE_ON_ORIN = (13, 2)

XNACK_ON = "xnack+"

Coverage = Literal["native", "jit", "partial", "none"]
Preference = tuple[bool, tuple[int, int], int]
"""The rank of a code object: machine code first, then the nearest version, then the most specific build."""


class Gpu(Struct, frozen=True):
    """A target as it was asked for."""

    name: str
    target: Target
    named: bool = False
    host: str | None = None
    """The CPU architecture, where the named product comes with only one."""
    products: tuple[Product, ...] = ()
    """The products by which the user named it."""

    def as_target(self) -> Target:
        """Returns the target under the requested name, so that two modes of one processor stay apart."""
        return self.target if self.name == self.target.name else replace(self.target, name=self.name)

    @property
    def modes(self) -> list[str]:
        """The modes in an AMD name such as `gfx90a:xnack+`. A mode that is left out may be on or off."""
        return self.name.split(":")[1:]


def comes_with_arm(target: Target) -> bool:
    """Says whether every product of the architecture shares its board with an Arm CPU."""
    return target.vendor == "nvidia" and target.compute_capability in _WITH_ARM_HOST


def host_of(target: Target, name: str) -> str | None:
    """Returns the CPU that a product's name implies. An architecture's name implies none."""
    if _ARCHITECTURE_NAME.match(name) or name.lower().endswith(".json"):
        return None
    return ARM if comes_with_arm(target) or _GRACE_PRODUCT.search(name) else None


def choose(codes: Sequence[Code], gpu: Gpu, toolkit: Version | None = None) -> list[int]:
    """Returns the indexes of the best loadable code. The first runs; the rest differ in suffix or mode."""
    ranked = [(rank, index) for index, code in enumerate(codes) if (rank := _preference(code, gpu, toolkit))]
    ranked.sort(key=lambda pair: pair[0], reverse=True)
    return [index for rank, index in ranked if rank[:2] == ranked[0][0][:2]]


def needs_xnack(code: Code, gpu: Gpu) -> bool:
    """Says whether the code loads only in a mode that is off by default, and that the user did not name."""
    return XNACK_ON in code.architecture and XNACK_ON not in gpu.modes


def base_name(architecture: str) -> str:
    """Returns the name of the target that machine code was built for, without suffix or modes."""
    return architecture.rstrip("af") if architecture.startswith("sm_") else architecture.partition(":")[0]


def _preference(code: Code, gpu: Gpu, toolkit: Version | None) -> Preference | None:
    if code.vendor != gpu.target.vendor:
        return None
    return _LOADERS[code.vendor](code, gpu, toolkit)


def _on_nvidia(code: Code, gpu: Gpu, toolkit: Version | None) -> Preference | None:
    if not (parts := _NVIDIA.fullmatch(code.architecture)):
        return None
    built, device, suffix = (int(parts[2]), int(parts[3])), gpu.target.compute_capability, parts[4]
    if built == device or {built, device} == _THOR:
        built, loads = device, True
    elif built > device or suffix == "a":
        loads = False
    elif code.portable and not suffix:
        loads = True
    else:
        unified = device == _ORIN and toolkit is not None and toolkit >= _FIRST_WITH_DESKTOP_CODE_ON_ORIN
        loads = built[0] == device[0] and built not in _TEGRA and (device not in _TEGRA or unified)
    return (not code.portable, built, ("", "f", "a").index(suffix)) if loads else None


def _on_amd(code: Code, gpu: Gpu, toolkit: Version | None) -> Preference | None:
    if code.portable:
        return False, (0, 0), 0
    processor, *modes = code.architecture.split(":")
    exact = processor == gpu.target.base
    if not exact and gpu.target.base not in GENERIC_PROCESSORS.get(processor, ()):
        return None
    if any(mode[:-1] == asked[:-1] and mode != asked for mode in modes for asked in gpu.modes):
        return None
    return True, (exact, 0), -1 if needs_xnack(code, gpu) else len(modes)


_LOADERS = {"nvidia": _on_nvidia, "amd": _on_amd}
