"""Lists the CUDA, HIP and plain files of a build, each with its own compiler and flags."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.environment import with_environment
from launchfit.evidence.compilers.flags import (
    expanded,
    language_option,
    without_inputs,
)
from launchfit.evidence.source.host.plain import HostFile
from launchfit.facts.provenance import Problem
from launchfit.place import normal_path
from launchfit.project import kokkos
from launchfit.project.commands import Command, Entry, compile_command, read_build

_DEVICE_SUFFIXES = {".cu": "nvidia", ".hip": "amd"}
_CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".C")
_PLAIN_SUFFIXES = (*_CPP_SUFFIXES, ".c")
_LARGEST_PLAIN = 64 << 20
_DEVICE_CODE = re.compile(rb"__global__|__device__|<<<|Launch\w*Kernel|\0|\.cuh?\b")
MOST_HOST_FILES = 1_000
_UNDECODED = re.compile("[\ud800-\udfff]")
_HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
_BY_SETUPTOOLS = re.compile(r"/temp\.[^/]+/(.*/)?build\.ninja$")
_LANGUAGES = {"cu": "nvidia", "cuda": "nvidia", "hip": "amd"}
# Splitting every command of a large C++ project into words would take longer than a warm check.
_MAY_BE_DEVICE = re.compile(r"nvcc|hipcc|-x[ =]*(cu|hip)|@|\.(cu|hip)\b|-arch=sm_|-gencode")
_DEVICE_FLAG = re.compile(r"(?<!\S)(-x[ =]*(cu|cuda|hip)(?!\S)|-arch=sm_|-gencode)")


@dataclass(frozen=True)
class Source:
    """A file and how the user's build compiles it."""

    file: str
    folder: str
    """The compiler's working folder, which relative paths start from."""
    flags: tuple[str, ...] = ()
    compiler: str | None = None
    built_for: str | None = None
    """The vendor that the build compiles the file for, if it comes from a build."""
    module: str = ""
    """The Python extension that the file is linked into."""
    only_for: tuple[str, ...] = ()
    """The targets on which a package is built in this way, if it is built in others too."""

    @property
    def path(self) -> str:
        return normal_path(self.folder, self.file)


@dataclass
class Sources:
    found: list[Source] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    host: list[HostFile] = field(default_factory=list)
    """The plain C and C++ files."""
    notices: list[str] = field(default_factory=list)
    is_whole: bool = True
    """False if some of a build's files are left out."""
    described_by: set[str] = field(default_factory=set)
    """The files that the build's commands were read from."""
    left_out: list[str] = field(default_factory=list)
    """The build's files that were not asked for."""


def gather_sources(names: Sequence[str], build: str | Sources | None, flags: tuple[str, ...]) -> Sources:
    """Returns the named files, or those of a build, which the names then narrow.

    `flags` are added after the build's own.
    """
    for text in (*names, *flags, build if isinstance(build, str) else "", str(Path.cwd())):
        if _UNDECODED.search(text):
            raise LaunchfitError(f"{text!a} is not UTF-8, which paths and flags must be")
    if build is None:
        named = [Source(name, str(Path.cwd()), flags) for name in dict.fromkeys(names)]
        has_device_file = any(Path(name).suffix in _DEVICE_SUFFIXES for name in names)
        plain = [
            source
            for source in named
            if has_device_file and not language_option(flags) and _is_plain(source.path)
        ]
        host = [HostFile(source.path, source.folder, flags) for source in plain]
        return Sources([source for source in named if source not in plain], host=host)
    sources = _build_sources(build) if isinstance(build, str) else build
    sources = _narrowed(sources, names) if names else sources
    more = tuple(anchored(flags, Path.cwd()))
    sources.found = [replace(source, flags=(*source.flags, *more)) for source in sources.found]
    sources.host = [file._replace(flags=(*file.flags, *more)) for file in sources.host]
    return sources


def _is_plain(file: str) -> bool:
    """Returns whether a file that was named beside CUDA or HIP files is C or C++ with no device code."""
    try:
        is_small = file.endswith(_PLAIN_SUFFIXES) and Path(file).stat().st_size <= _LARGEST_PLAIN
        return is_small and not _DEVICE_CODE.search(Path(file).read_bytes())
    except OSError:
        return False


def _host_files(entries: Sequence[Entry], into: Sources) -> None:
    plain = list({entry.file: entry for entry in entries if entry.file.endswith(_PLAIN_SUFFIXES)}.values())
    if len(plain) > MOST_HOST_FILES:
        into.is_whole = False
        into.notices.append(
            f"the build's {len(plain):,} plain files were not read: the limit is {MOST_HOST_FILES:,}"
        )
        return
    for entry in plain:
        try:
            if command := compile_command(entry):
                words = tuple(expanded(command.words, command.folder, into.described_by))
                into.host.append(HostFile(entry.file, command.folder, words, command.compiler))
        except LaunchfitError as error:
            into.problems.append(Problem(entry.file, str(error)))


def anchored(flags: Sequence[str], start: Path) -> Iterator[str]:
    """Yields the flags with include paths anchored at `start`, so that they hold where the compiler runs."""
    for before, word in pairwise(("", *expanded(flags, str(start)))):
        if before in ("-I", "-isystem", "-iquote") or (before == "-include" and (start / word).is_file()):
            yield str(start / word)
        else:
            yield f"-I{start / word[2:]}" if word.startswith("-I") and word != "-I" else word


def _build_sources(build: str) -> Sources:
    entries = read_build(build)
    result = sources_of(entries)
    if not (result.found or result.problems):
        raise LaunchfitError(f"{build} compiles no CUDA or HIP file: was it configured with them on?")
    for ninja in filter(_BY_SETUPTOOLS.search, sorted({entry.listed_in for entry in entries})):
        made = {normal_path(entry.directory, entry.output) for entry in entries}
        cure = "setuptools keeps the commands of a package's last extension alone; --package reads them all"
        if other := next((path for path in Path(ninja).parent.rglob("*.o") if str(path) not in made), None):
            result.problems.append(Problem(ninja, f"it has no command for {other.name}: {cure}"))
            result.is_whole = False
        else:
            result.notices.append(cure)
    return result


def sources_of(entries: Sequence[Entry]) -> Sources:
    result = Sources(described_by={entry.listed_in for entry in entries})
    for entry in entries:
        try:
            result.found += _source(entry, result.described_by)
        except LaunchfitError as error:
            result.problems.append(Problem(entry.file, str(error)))
    seen = {source.file for source in result.found} | {problem.file for problem in result.problems}
    result.problems += (
        Problem(entry.file, "the build compiles it with none of nvcc, clang and hipcc")
        for entry in entries
        if entry.file not in seen and _compiles_device_code(entry)
    )
    seen |= {problem.file for problem in result.problems}
    _host_files([entry for entry in entries if entry.file not in seen], result)
    result.is_whole &= not result.problems
    return result


def _compiles_device_code(entry: Entry) -> bool:
    """Returns whether an entry compiles device code, with any compiler.

    Ninja also lists the rules that only name or copy a file.
    """
    line = " ".join((entry.command, *entry.arguments))
    if entry.file.endswith(tuple(_DEVICE_SUFFIXES)):
        return not line or bool({"-c", "-dc", "-o"}.intersection(line.split()))
    # nvcc is often given its architectures for plain C++ files too.
    return entry.file.endswith(_CPP_SUFFIXES) and "nvcc" not in line and bool(_DEVICE_FLAG.search(line))


def _source(entry: Entry, read: set[str]) -> Iterator[Source]:
    if not _MAY_BE_DEVICE.search(" ".join((entry.file, entry.command, *entry.arguments))):
        return
    command = compile_command(entry)
    if command is None or entry.file.endswith((".o", ".a", ".so")) or "-cc1" in command.words:
        return
    if kokkos.is_wrapped(command) and entry.file.endswith((".cu", *_CPP_SUFFIXES)):
        command = kokkos.unwrapped(command)
    folder = command.folder
    words = list(expanded(with_environment(command.compiler, command.words, command.variables), folder, read))
    if vendor := _vendor(command, words, entry.file):
        flags = without_inputs(words, lambda word: normal_path(folder, word) == entry.file)
        yield Source(entry.file, folder, flags, command.compiler, vendor)


def _vendor(command: Command, words: Sequence[str], file: str) -> str | None:
    """Returns the vendor that a command builds device code for, or None if it builds none."""
    name, suffix = Path(command.compiler).name, Path(file).suffix
    if language := language_option(words):
        return _LANGUAGES.get(language)
    if "hipcc" in name:
        return "amd" if suffix in (*_DEVICE_SUFFIXES, *_CPP_SUFFIXES, ".cuh") else None
    return _DEVICE_SUFFIXES.get(suffix) if "nvcc" in name or "clang" in name else None


def _narrowed(sources: Sources, names: Sequence[str]) -> Sources:
    """Returns only the sources that are named, or that lie in a named folder."""
    result = Sources(described_by=sources.described_by, notices=sources.notices)
    files = [source.file for source in sources.found] + [problem.file for problem in sources.problems]
    real = {file: Path(file or "").resolve() for file in files}
    for name in names:
        wanted = Path(name).resolve()
        found = [source for source in sources.found if real[source.file].is_relative_to(wanted)]
        problems = [problem for problem in sources.problems if real[problem.file].is_relative_to(wanted)]
        host = [plain for plain in sources.host if Path(plain.file).resolve().is_relative_to(wanted)]
        if not (found or problems or (host and len(names) > 1)):
            why = "it is not among the build's CUDA and HIP files" if wanted.exists() else "no such file"
            if wanted.suffix in _HEADER_SUFFIXES:
                why += "; name a file that includes it"
            problems = [Problem(name, why)]
        result.found += found
        result.problems += problems
        result.host += host
    kept = {*result.found, *result.host}
    every: list[Source | HostFile] = [*sources.found, *sources.host]
    result.left_out = [source.file for source in every if source not in kept]
    result.is_whole = sources.is_whole and not result.left_out
    return result
