"""Finds out what the user's build compiles, and for which GPUs."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from launchfit.commands.capture import entries_of
from launchfit.commands.check.sources import Source, gather_sources
from launchfit.cpp.source import SourceFiles
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.flags import expanded, language_option, read_flags
from launchfit.evidence.run.timing import Timing
from launchfit.evidence.source.capture import Invocation, watching
from launchfit.remedy.tuning.journal import Journal
from launchfit.remedy.tuning.program import Program
from launchfit.targets import Target, target

_ANY_GPU = re.compile(r"(?:-arch=|--gpu-architecture=)?(?:native|all|all-major)")


def build_and_watch(
    files: Sequence[str], given: Sequence[Source], program: Program, documents: SourceFiles, undo: Journal
) -> Sequence[Source]:
    """Builds the program, and returns the compiler and flags of each of the files.

    For a header, it returns those of the files that a change to it rebuilds.
    """

    def rebuilt() -> list[Source]:
        for document in (documents[file] for file in files):
            undo.write(Path(document.path), document.data, document.data, always=True)
        with watching("nvcc") as (variables, invocations):
            program.build(variables)
        return _sources(invocations, undo.folder)

    wanted, seen = {documents[file].path for file in files}, rebuilt()
    if given and all(source.built_for for source in given):
        return given
    own = [source for source in seen if os.path.realpath(source.path) in wanted]
    if seen and wanted - {os.path.realpath(source.path) for source in own}:
        # That build may have been the first, and made everything.
        own = rebuilt() if len(seen) > 1 else seen
    return own or given


def _sources(invocations: Sequence[Invocation], folder: Path) -> list[Source]:
    every = (
        entry for invocation in invocations for entry in entries_of(invocation) if Path(entry.file).is_file()
    )
    entries = [
        entry for entry in every if entry.file.endswith(".cu") or language_option(entry.arguments) == "cu"
    ]
    (database := folder / "compile_commands.json").write_text(json.dumps(msgspec.to_builtins(entries)))
    return gather_sources([], str(database), ()).found if entries else []


def architectures(first: Timing, sources: Sequence[Source], asked: Sequence[str]) -> tuple[Target, list[str]]:
    """Returns the target that the kernels ran on, and the names of all that they must launch on."""
    gpus = sorted({kernel.gpu for kernel in first.kernels if kernel.gpu})
    if not (gpus and first.times):
        raise LaunchfitError("\n".join(["no kernel ran in the program", *first.warnings]))
    if len(gpus) > 1:
        raise LaunchfitError(
            f"the program runs on {' and '.join(gpus)}; choose one with CUDA_VISIBLE_DEVICES"
        )
    built = [name for source in sources for name in read_flags(source.flags, source.folder).native]
    own = [name for name in built if name.rstrip("af") == gpus[0]]
    known = [
        word
        for source in sources
        if source.built_for
        for word in ("", *expanded(source.flags, source.folder))
    ]
    if known and not own and not any(map(_ANY_GPU.fullmatch, known)):
        raise LaunchfitError(f"the build has no machine code for this GPU to tune; add -arch={gpus[0]} to it")
    gpu = target(own[0] if own else gpus[0])
    return gpu, list(dict.fromkeys((gpu.name, *(asked or built))))
