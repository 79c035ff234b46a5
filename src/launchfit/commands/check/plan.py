"""Decides which compiler builds each file for which targets."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from launchfit.commands.check.sources import Source
from launchfit.commands.check.targets import architectures, build_targets
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.clang import find_clang, find_hip
from launchfit.evidence.compilers.cuda import ClangCudaToolchain, NvccToolchain
from launchfit.evidence.compilers.environment import with_environment
from launchfit.evidence.compilers.flags import Flags, read_flags
from launchfit.evidence.compilers.hip import HipToolchain
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.compilers.toolchain import Toolchain
from launchfit.evidence.source.compile.images import variants
from launchfit.evidence.source.compile.unit import Tools, Unit
from launchfit.evidence.source.host.plain import HostFile
from launchfit.facts.provenance import Problem, Remarks
from launchfit.jobs.cache import Cache
from launchfit.jobs.runner import Runner
from launchfit.model.vendors import VENDORS, vendor_named_by
from launchfit.targets import Selection, current_targets, select
from launchfit.targets.products import named_products

LARGEST_SOURCE = 64 << 20

_HIP_INCLUDE = re.compile(rb"^\s*#\s*include\s*[<\"]hip/", re.MULTILINE)
_CUDA_SIGN = re.compile(rb"cuda_runtime|__NVCC__|__CUDACC__|#\s*if\w*[^\n]*(HIP|ROCM)")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The files, and how and for what to compile them."""

    sources: Sequence[Source]
    host_files: Sequence[HostFile] = ()
    is_whole: bool = True
    """False if the build is known to have more files."""
    left_out: Sequence[str] = ()
    """The build's other files that are known by name."""
    problems: Sequence[Problem] = ()
    """The problems met while the sources were listed."""
    notices: Sequence[str] = ()
    targets: Sequence[str] = ()
    compiler: str | None = None
    """A compiler that takes the place of each source's own."""
    cuda_flags: Sequence[str] = ()
    hip_flags: Sequence[str] = ()
    described_by: Sequence[str] = ()
    """The files that all this was read from, and others that bear on the verdict of every source."""

    def only(self, files: Collection[str]) -> "Inputs":
        return replace(self, sources=[source for source in self.sources if source.path in files])


def plan(inputs: Inputs, runner: Runner, remarks: Remarks) -> list[Unit]:
    """Returns a unit for each source and each build variant in which some source has a GPU to judge."""
    asked = select(inputs.targets) if inputs.targets else []
    units, tools = list[Unit](), Tools(runner)
    # A build may compile a file several times, into outputs that differ in nothing else.
    distinct: dict[tuple[str, str, str | None, str, str, Flags], Source] = {}
    for source in inputs.sources:
        try:
            compiler = inputs.compiler or source.compiler
            vendor = _vendor(Path(source.path), source, compiler)
            flags = _flags(source, vendor, compiler, inputs)
            distinct.setdefault(
                (source.path, source.folder, source.compiler, source.module, vendor, flags), source
            )
        except LaunchfitError as error:
            remarks.problems.append(Problem(source.file, str(error)))
    built: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for (*_, flags), source in distinct.items():
        built[source.only_for].update(architectures(flags))
    for (*_, vendor, flags), source in distinct.items():
        whole_build = built[source.only_for]
        try:
            if not source.built_for:
                chosen = asked or [Selection(target, named=False) for target in current_targets(vendor)]
            else:
                chosen = build_targets(vendor, asked, flags, whole_build, remarks.notices)
            chosen = [
                selection
                for selection in chosen
                if not source.only_for or _is_among(selection, source.only_for)
            ]
            units += _units(source, vendor, chosen, whole_build, inputs, tools, remarks)
        except LaunchfitError as error:
            remarks.problems.append(Problem(source.file, str(error)))
    _compare_vendors({source.built_for for source in inputs.sources if source.built_for}, asked, remarks)
    in_use = {(unit.vendor, unit.variant.is_rebuild) for unit in units if unit.variant.judged}
    return [unit for unit in units if (unit.vendor, unit.variant.is_rebuild) in in_use]


def _is_among(selection: Selection, names: Collection[str]) -> bool:
    return selection.target.name in names or selection.target.base in names


def _compare_vendors(built: set[str], asked: Sequence[Selection], remarks: Remarks) -> None:
    """Reports targets and files whose vendors do not match.

    A build's flags suit one compiler, so each of its files is checked for that vendor alone.
    """
    for vendor in sorted(VENDORS):
        language = VENDORS[vendor].language
        names = ", ".join(selection.target.name for selection in asked if selection.target.vendor == vendor)
        if built and names and vendor not in built:
            message = f"the build compiles no {language} file, so nothing was checked for {names}"
            remarks.problems.append(Problem(None, message))
        elif asked and vendor in built and not names:
            remarks.notices.append(f"skipped: the build's {language} files, since no target is for them")


def _units(
    source: Source,
    own_vendor: str,
    asked: Sequence[Selection],
    whole_build: Collection[str],
    inputs: Inputs,
    tools: Tools,
    remarks: Remarks,
) -> Iterator[Unit]:
    vendors = dict.fromkeys(selection.target.vendor for selection in asked)
    for vendor in vendors:
        compiler = (inputs.compiler or source.compiler) if vendor == own_vendor else None
        flags = _flags(source, vendor, compiler, inputs)
        try:
            missing = bool(source.built_for and not inputs.compiler and not shutil.which(compiler or ""))
            toolchain = _toolchain(vendor, compiler, missing, flags.kept, source.folder, tools.runner.store)
        except LaunchfitError as error:
            remarks.problems.append(Problem(None, f"{error}\n`launchfit doctor` shows all that is missing."))
            continue
        if missing:
            name, version = toolchain.compilers[0].name, toolchain.compilers[0].version
            remarks.notices.append(
                f"the build's {compiler} is not here, so {name} {version} stands in for it"
            )
        if not (
            own := _buildable(
                [selection for selection in asked if selection.target.vendor == vendor], toolchain, remarks
            )
        ):
            continue
        images = toolchain.images(flags)
        if flags.chosen and not images and vendor == "nvidia":
            remarks.notices.append(
                f"the code that {' '.join(flags.chosen)} makes could not be worked out with this compiler, "
                "so each GPU is judged as a rebuild for it"
            )
        others = [name for name in whole_build if vendor_named_by(name) is VENDORS[vendor]]
        for variant in variants(own, images, others, _release(toolchain)):
            yield Unit(
                source.path,
                source.folder,
                flags,
                [selection.target for selection in own],
                variant,
                toolchain,
                tools,
                products=named_products(inputs.targets),
                optional=len(vendors) > 1,
                module=source.module,
            )


def _release(toolchain: Toolchain) -> tuple[int, int]:
    """Returns the CUDA toolkit's release, which is the version of the last of its compilers."""
    major, minor, *_ = map(int, re.findall("[0-9]+", f"{toolchain.compilers[-1].version}.0.0"))
    return major, minor


def _flags(source: Source, vendor: str, compiler: str | None, inputs: Inputs) -> Flags:
    """Returns a source's flags with the environment's added, since launchfit's compilers do not see those."""
    if vendor == "amd":
        driver, extra = compiler or "hipcc", inputs.hip_flags
    else:
        driver, extra = "clang" if _is_clang(compiler) else "nvcc", inputs.cuda_flags
    return read_flags(with_environment(driver, (*source.flags, *extra), os.environ), source.folder)


def _is_clang(compiler: str | None) -> bool:
    return bool(re.search(r"clang|\bc(c|\+\+)$", Path(compiler or "").name))


def _vendor(path: Path, source: Source, compiler: str | None) -> str:
    """Returns the vendor whose GPUs the file is written for."""
    try:
        if not path.is_file():
            raise LaunchfitError("it is a folder; name the files in it" if path.is_dir() else "no such file")
        if path.stat().st_size > LARGEST_SOURCE:
            raise LaunchfitError(f"it is over the limit of {LARGEST_SOURCE >> 20} MiB for a source file")
        text = path.read_bytes()
    except OSError as error:
        raise LaunchfitError(f"cannot read it: {error.strerror}") from error
    if b"\0" in text:
        is_wide = text.startswith((b"\xff\xfe", b"\xfe\xff"))
        advice = "it is UTF-16, which compilers do not read; save it as UTF-8"
        raise LaunchfitError(
            advice if is_wide else "it is not source code; `launchfit inspect` reads binaries"
        )
    if source.built_for:
        return source.built_for
    by_build = read_flags(source.flags, source.folder).is_hip or "hipcc" in Path(compiler or "").name
    by_text = not compiler and _HIP_INCLUDE.search(text) and not _CUDA_SIGN.search(text)
    return "amd" if by_build or by_text or path.suffix.lower() == ".hip" else "nvidia"


def _toolchain(
    vendor: str, compiler: str | None, missing: bool, flags: Sequence[str], folder: str, store: Cache
) -> Toolchain:
    """Returns a vendor's toolchain.

    If the compiler is `missing`, an installed one of the same kind is used.
    """
    is_clang = _is_clang(compiler)
    compiler = None if missing else compiler
    if vendor == "amd":
        return HipToolchain(find_hip(compiler), flags, folder, store)
    if vendor != "nvidia":
        raise LaunchfitError(f"no compiler is known for {VENDORS[vendor].language}")
    if is_clang:
        roots = [flag.partition("=")[2] for flag in flags if flag.startswith("--cuda-path=")]
        nvcc = find_nvcc(str(Path(folder, roots[-1], "bin/nvcc")) if roots and not missing else None)
        return ClangCudaToolchain(find_clang(compiler), nvcc, flags, folder, store)
    return NvccToolchain(find_nvcc(compiler), flags, folder, store)


def _buildable(asked: Sequence[Selection], toolchain: Toolchain, remarks: Remarks) -> list[Selection]:
    compiler = f"{toolchain.compilers[0].name} {toolchain.compilers[0].version}"
    lacking = [selection for selection in asked if not toolchain.builds_for(selection.target)]
    for target in (selection.target for selection in lacking if selection.named):
        span = f"CUDA {target.first_cuda} " + (f"to {target.last_cuda}" if target.last_cuda else "or later")
        needs = f", which needs {span}" if target.first_cuda else ""
        remarks.problems.append(Problem(None, f"{compiler} cannot build for {target.name}{needs}"))
    if skipped := [selection.target.name for selection in lacking if not selection.named]:
        message = f"{compiler} cannot build for {', '.join(skipped)}"
        if len(skipped) == len(asked):
            remarks.problems.append(Problem(None, message))
        else:
            remarks.notices.append(f"skipped: {message}")
    return [selection for selection in asked if selection not in lacking]
