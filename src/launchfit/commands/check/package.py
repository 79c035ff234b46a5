"""Lists the files of a Python package's extensions, each with its own compiler and flags."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from launchfit.commands.check.sources import Sources, sources_of
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.flags import expanded, source_positions
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.source.package.build import BUILD_FILES, Package, PackageBuild
from launchfit.folders import cache_folder
from launchfit.jobs.cache import Cache
from launchfit.place import normal_path
from launchfit.project.commands import Entry, compile_command
from launchfit.targets import Target, current_targets, select

Extensions = tuple[tuple[str, tuple[Entry, ...]], ...]
"""The name and the compile commands of each extension."""


def package_sources(folder: str, python: str | None, names: Sequence[str]) -> Sources:
    """Returns a package's sources for the targets `names`.

    A build that asks which GPU is at hand is run as if on each.
    """
    package, store = Package(folder, python), Cache(cache_folder())
    gpus, result = _nvidia_targets(names), Sources()
    alike: dict[Extensions, list[str]] = {}
    for gpu in gpus:
        with package.built(gpu, gpus, store) as build:
            extensions = _extensions(build, package.folder)
        alike.setdefault(extensions, []).append(gpu.name)
        compiled = {entry.file for _, entries in extensions for entry in entries}
        result.notices += (
            f"the build rewrites {path}, and a file beside it that includes it is read with the old text"
            for path in build.generated.rewritten
            if build.generated.file(str(path)) not in compiled
        )
        if not any(note.asks_which_gpu for note in build.notes):
            break
    for extensions, on in alike.items():
        only_for = tuple(on) if len(alike) > 1 else ()
        for name, entries in extensions:
            own, module = sources_of(entries), " ".join((name, *only_for))
            # An extension with no device code is a library of its own, and has no launch to tell of.
            if own.found or own.problems:
                result.found += (replace(source, module=module, only_for=only_for) for source in own.found)
                result.host += (host._replace(module=module) for host in own.host)
                result.problems += own.problems
                result.notices += own.notices
                result.is_whole &= own.is_whole
    if not (result.found or result.problems):
        raise LaunchfitError(
            f"{folder} builds no CUDA or HIP file. If a variable such as FORCE_CUDA turns them on, set it"
        )
    result.described_by = {str(package.folder / name) for name in BUILD_FILES}
    return result


def _nvidia_targets(names: Sequence[str]) -> list[Target]:
    every = [selection.target for selection in select(names) if selection.target.vendor == "nvidia"]
    every = every or list(current_targets("nvidia"))
    with suppress(LaunchfitError):
        known = find_nvcc(None).architectures
        return [gpu for gpu in every if gpu.name in known] or every
    return every


def _extensions(build: PackageBuild, package: Path) -> Extensions:
    headers = [
        word for note in build.notes for folder in sorted(note.headers) for word in ("-isystem", folder)
    ]
    found: dict[str, dict[Entry, None]] = {}
    for note in build.notes:
        for listed in msgspec.convert(note.entries or [], list[Entry]):
            own = found.setdefault(note.extension, {})
            own |= dict.fromkeys(_outside_the_sandbox(listed, build, package, headers))
    return tuple((name, tuple(entries)) for name, entries in found.items())


def _outside_the_sandbox(
    entry: Entry, build: PackageBuild, package: Path, headers: Sequence[str]
) -> Iterator[Entry]:
    if (command := compile_command(entry)) is None:
        return
    folder, is_real = command.folder, os.path.isdir(command.folder)  # noqa: PTH112
    words = list(expanded(command.words, folder if is_real else f"{build.shadow}{folder}"))
    sources = source_positions(words)
    flags = [word for at, word in enumerate(words) if at not in sources]
    for source in (normal_path(folder, words[at]) for at in sources):
        file = build.generated.file(source)
        arguments = (command.compiler, *build.generated.flags(flags, folder, source), *headers, file)
        yield Entry(folder if is_real else str(package), file, arguments=arguments)
