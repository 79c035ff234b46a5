"""Compiles a kernel once more, with a line table, to list its machine code."""

import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from launchfit.errors import LaunchfitError
from launchfit.evidence.source.compile.unit import Failure, Unit
from launchfit.evidence.source.device import amd_assembly, sass
from launchfit.evidence.source.device.ptx import Ptx
from launchfit.facts.build import Frames
from launchfit.facts.kernel import Build
from launchfit.facts.listing import Listing
from launchfit.jobs.process import run, scratch_folder
from launchfit.place import Place, normal_path
from launchfit.targets import Target

_PTX_FILE = re.compile(rb'\n\s*\.file\s+(\d+) "(?:[^"\\]|\\.)*"')
_IR_FILE = re.compile(rb'!DIFile\(filename: "([^"]*)", directory: "([^"]*)"')
_IR_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_NO_LINE_TABLE = "it does not compile with a line table"


def find_nvdisasm(ptxas: Path | None) -> str | None:
    """Returns the path of nvdisasm.

    It prefers the one beside ptxas, which is sure to know the architecture.
    """
    candidates = [str(ptxas.with_name("nvdisasm"))] if ptxas else []
    candidates += [str(path) for folder in sys.path for path in Path(folder).glob("nvidia/cu*/bin/nvdisasm")]
    return next(filter(None, map(shutil.which, [*candidates, "nvdisasm"])), None)


def machine_code(unit: Unit, target: Target, name: str, build: Build) -> Listing:
    """Returns a kernel's machine code with its source lines.

    On a failure the listing is empty and says why.
    """
    try:
        return _read(unit, target, name, build)
    except LaunchfitError as error:
        return Listing(lacking=f"the lines that take its registers are not known: {error}")


def _read(unit: Unit, target: Target, name: str, build: Build) -> Listing:
    step, runner = unit.recipe(target).assemble, unit.runner
    nvdisasm = find_nvdisasm(step.program()) if unit.vendor == "nvidia" else None
    if unit.vendor == "nvidia" and not nvdisasm:
        raise LaunchfitError("they need nvdisasm (pip install nvidia-cuda-nvdisasm)")
    if unit.awaits_linking(build.code):
        raise LaunchfitError("a linker assigns them")
    emitted = unit.emit_with_lines(target)
    if isinstance(emitted, Failure) or name not in emitted.named:
        raise LaunchfitError(_NO_LINE_TABLE)
    symbol = emitted.named[name].symbol
    if nvdisasm:
        step = step.plus("--generate-line-info", f"--entry={symbol}")
        source = runner.rewrite(_with_numbered_files, emitted.key)
    else:
        step = replace(step, command=tuple("-S" if word == "-emit-obj" else word for word in step.command))
        source = emitted.key
    if (code := runner.make(step, source, unit.folder).output) is None:
        raise LaunchfitError(_NO_LINE_TABLE)
    files = runner.derive(dict[str, str], _ptx_files if nvdisasm else _ir_files, emitted.key, unit.folder)
    if nvdisasm:
        spills = bool(build.usage and build.usage.spill_bytes)
        return runner.derive(Listing, _of_cubin, code, nvdisasm, spills, files, unit.system)
    return runner.derive(Listing, _of_assembly, code, symbol, files, unit.system)


def _with_numbered_files(ptx: bytes) -> bytes:
    """Replaces file paths with numbers, so that the cached cubin is valid in another checkout too."""
    return _PTX_FILE.sub(rb'\n.file \1 "/\1"', ptx)


def _ptx_files(ptx: bytes, folder: str) -> dict[str, str]:
    return {f"/{number}": path for number, path in Ptx(ptx, folder).files.items()}


def _ir_files(ir: bytes, folder: str) -> dict[str, str]:
    """Maps file names to full paths. The assembly names a file without the folder that the IR gives it."""
    unescaped = (
        [os.fsdecode(_IR_ESCAPE.sub(lambda digits: bytes.fromhex(digits[1].decode()), text)) for text in pair]
        for pair in _IR_FILE.findall(ir)
    )
    return {name: normal_path(folder, parent, name) for name, parent in unescaped}


def _of_assembly(data: bytes, symbol: str, files: dict[str, str], system: tuple[str, ...]) -> Listing:
    return _in_users_files(amd_assembly.listing(os.fsdecode(data), symbol), files, system)


def _of_cubin(
    data: bytes, nvdisasm: str, spills: bool, files: dict[str, str], system: tuple[str, ...]
) -> Listing:
    listings = []
    with scratch_folder() as scratch:
        (scratch / "kernel.cubin").write_bytes(data)
        for options in (["-gi"], ["-plr", "-lrm", "count"]):
            done = run([nvdisasm, "-c", *options, "kernel.cubin"], scratch)
            if done.status:
                raise LaunchfitError(" ".join(done.errors.split()) or "nvdisasm failed")
            listings.append(os.fsdecode(done.output))
    return _in_users_files(sass.listing(*listings, spills=spills), files, system)


def _in_users_files(listing: Listing, files: dict[str, str], system: tuple[str, ...]) -> Listing:
    """Attributes the code inlined from a system header to the user's line that calls it."""

    @cache
    def own(frames: Frames) -> Frames:
        whole = tuple(Place(files.get(place.file, place.file), place.line) for place in frames)
        return tuple(place for place in whole if not place.file.startswith(system)) or whole

    return replace(
        listing,
        instructions=tuple(
            replace(instruction, frames=own(instruction.frames)) for instruction in listing.instructions
        ),
    )
