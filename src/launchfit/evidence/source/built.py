"""The PTX and the figures that a finished build has already paid for."""

import re
from collections.abc import Collection
from contextlib import closing
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from launchfit.evidence.binary import cubin, sass
from launchfit.evidence.binary.limits import Damaged, OverLimit
from launchfit.evidence.binary.scan import Scanner
from launchfit.evidence.source.freshness import is_fresh, shadowing_folders
from launchfit.evidence.source.preprocess import search_folders
from launchfit.evidence.source.unit import Emitted, Failure, Text, Unit, usage_in
from launchfit.facts.build import Body, DeviceCode, Usage
from launchfit.model.judge import most_resident
from launchfit.targets import Target, known_targets, target

_VERSION = re.compile(rb"Cuda compilation tools, release [\d.]+, V([\d.]+)")


class BuiltCode:
    """Of one unit. It gives nothing wherever there is doubt, and the file is then compiled."""

    def __init__(self, unit: Unit, texts: dict[Target, Text]) -> None:
        self._unit, self._texts = unit, texts
        self._holds = cache(self._is_current)
        self.was_used = self.gave_bodies = False

    def ptx(self, on: Target) -> Emitted | None:
        if not (data := self._image(on, on.name.replace("sm_", "compute_"))):
            return None
        self.was_used = True
        key = self._unit.runner.store.store(data.rstrip(b"\0"))
        return Emitted(key, on, self._unit.kernels_in(key, on))

    def outline(self, on: Target) -> Emitted | None:
        """In place of a sketch, where the machine code is plain. It does not list the instructions."""
        unit = self._unit
        if not (data := self._image(on, on.name)) or unit.is_relocatable:
            return None
        # A path that is kept for one NVIDIA target is found by its instructions.
        if any(name.startswith("sm_") for name in unit.guards.exact_matches()):
            return None
        bodies = {symbol: _body(code) for symbol, code in cubin.machine_code(data).items()}
        usage = usage_in(data, "", amd_target=False)
        if not all(map(bodies.get, usage)) or not (heads := unit.heads(on, self._texts[on], usage)):
            return None
        for symbol, own in usage.items():
            heads.kernels[symbol] = replace(
                heads.kernels[symbol],
                body=bodies[symbol],
                smem_at_most=own.kernel.static_smem,
                frame_at_most=own.stack or 0,
            )
        self.was_used = self.gave_bodies = True
        return heads

    def usage(self, on: Target, wanted: Collection[DeviceCode]) -> dict[str, Usage] | None:
        """None unless the machine code tells all that ptxas would of each of these kernels."""
        if not (data := self._image(on, on.name)):
            return None
        every = usage_in(data, "", amd_target=False)
        if not all(_tells_all(every.get(code.symbol), code, on) for code in wanted):
            return None
        self.was_used = True
        return {code.symbol: every[code.symbol] for code in wanted}

    def _image(self, on: Target, architecture: str) -> bytes | None:
        flags = self._unit.flags
        if self._unit.output and on.name in (*flags.native, *flags.portable) and self._holds(on):
            return self._images.get(architecture)
        return None

    def _is_current(self, on: Target) -> bool:
        unit, output = self._unit, self._unit.output
        names = (*unit.flags.native, *unit.flags.portable)
        known = {each.name for each in known_targets()}
        if not (output and Path(output.file).is_file() and all(name.rstrip("af") in known for name in names)):
            return False
        # Code can see which architectures are built, and those need not be the ones that are checked.
        recipe = unit.toolchain.device(on, list(map(target, names)))
        as_built = unit.text(recipe.expand)
        if isinstance(as_built, Failure) or (
            as_built.digest.device_signature != self._texts[on].digest.device_signature
        ):
            return False
        files = unit.preprocess(recipe.expand).files
        tools = [str(step.program()) for step in (recipe.expand, recipe.emit, recipe.assemble)]
        own = [each for each in files if not each.startswith(unit.system)]
        build = str(Path(output.described_by[0]).parent)
        return is_fresh(
            output,
            (*files, *tools),
            shadowing_folders(own, search_folders(recipe.expand, unit.folder), build),
        )

    @cached_property
    def _images(self) -> dict[str, bytes]:
        """By architecture. None of them unless this very compiler made them."""
        assert self._unit.output
        try:
            with closing(Scanner()) as scanner:
                modules = [each for found in scanner.scan(self._unit.output.file) for each in found.modules]
                images = {
                    image.code.architecture: data[: image.size]
                    for image in (modules[0].images if len(modules) == 1 else ())
                    if image.payload
                    for data in image.payload.unpack([(image.start, image.size)])
                }
            cubins = [data for name, data in images.items() if name.startswith("sm_")]
            version = self._unit.toolchain.compilers[0].version
            return images if cubins and all(_is_made_by(each, version) for each in cubins) else {}
        except (Damaged, OverLimit):
            return {}


def _body(code: bytes) -> Body | None:
    """None where it takes PTX to tell."""
    stub = sass.stub_kind(code) if len(code) <= sass.LONGEST_STUB else None
    if stub == "trap":
        return Body("trap", traps=((),))
    if stub == "empty":
        return Body("empty")
    return Body() if sass.plainly_works(code) else None


def _is_made_by(data: bytes, version: str) -> bool:
    """Older cubins state only the release."""
    release = cubin.read(data, len(data)).toolkit
    if stated := _VERSION.search(data):
        return stated[1].decode() == version
    return release is not None and version.startswith("{}.{}.".format(*release))


def _tells_all(usage: Usage | None, code: DeviceCode, on: Target) -> bool:
    """Only ptxas's messages tell spills from the rest of a stack, and say that it discarded a bound."""
    if usage is None or usage.stack != 0 or usage.kernel.launch_bound != code.launch_bound:
        return False
    return (code.second or 1) <= most_resident(code.launch_bound or 1, on)
