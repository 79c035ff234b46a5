"""Finds each kernel of a run as it was compiled for each target."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from msgspec import Struct

from launchfit.cpp.names import demangle
from launchfit.errors import LaunchfitError
from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.load import load
from launchfit.evidence.binary.plan import LoadPlan, make_plan
from launchfit.evidence.binary.scan import Scanner
from launchfit.evidence.run.run import RunKernel
from launchfit.facts.build import Refused
from launchfit.facts.kernel import Build
from launchfit.facts.names import SAME, closeness, identifier
from launchfit.facts.provenance import Compiler, Problem, Remarks
from launchfit.jobs.threads import default_jobs, thread_map
from launchfit.model.code import Figures
from launchfit.model.loading import Gpu, choose
from launchfit.targets.known import known_target

QUICK_PTX = 1 << 20
"""The size above which shipped PTX is compiled only on request, since each target can take minutes."""


class FoundKernel(Struct, frozen=True):
    """One kernel of one code object. Its figures have no `kernel` where it is still PTX."""

    symbol: str
    file: str
    architecture: str
    figures: Figures
    jit: bool = False
    has_working_instantiation: bool = False
    """True if it is a stub, and another instantiation of its template has a body there."""


class Recompiled(Struct, kw_only=True):
    """A kernel as compiled for one GPU from the source that a recording kept."""

    builds: list[Build] = []
    absence: str
    """The reason that it has no builds."""
    refused: Refused | None = None
    threads: int | None = None
    dynamic_smem: int | None = None
    """The dynamic shared memory. It and `threads` are set only where the compiler decides them."""


class FoundCode(Struct):
    """The builds that were found for one kernel of a run.

    One GPU may have several: templates recur across files, and traces shorten names.
    """

    by_gpu: dict[str, list[FoundKernel]] = {}
    on_recorded_gpu: list[FoundKernel] = []
    """Machine code for the GPU of the run."""
    file: str | None = None
    absence: str = "no code for it was found; name its library with --binary"
    """The reason that a GPU has no build."""
    recompiled: dict[tuple[str, int, int], Recompiled] = {}
    """Maps a GPU, and the threads and dynamic shared memory of the recorded launch, to its recompile."""


class CodeSearchResult(Struct):
    builds: dict[RunKernel, FoundCode]
    compilers: tuple[Compiler, ...] = ()
    problems: list[Problem] = []
    notices: list[str] = []


class _Match(Struct, frozen=True):
    library: Library
    module: Module
    symbol: str


def find_code(
    kernels: Sequence[RunKernel], binaries: Sequence[str], gpus: Sequence[Gpu], *, jit: bool, jobs: int | None
) -> CodeSearchResult:
    """Finds each kernel's builds for each GPU.

    `binaries` come before the libraries that a recording names, so that a new build can be tried.
    """
    with closing(Scanner()) as scanner, tempfile.TemporaryDirectory(prefix="launchfit-") as folder:
        search = _CodeSearch(kernels, scanner, jobs or default_jobs(share=2))
        search.in_binaries(binaries)
        search.in_recorded_libraries()
        search.in_loaded_code(Path(folder))
        return search.finish(gpus, jit=jit, jobs=jobs)


class _CodeSearch:
    def __init__(self, kernels: Sequence[RunKernel], scanner: Scanner, jobs: int) -> None:
        self._found = CodeSearchResult({kernel: FoundCode(file=kernel.library) for kernel in kernels})
        self._scanner = scanner
        self._jobs = jobs
        self._has_binaries = False
        self._matches: dict[RunKernel, list[_Match]] = {}
        self._libraries: list[Library] = []
        self._loaded_at_run_time: set[Module] = set()
        homes = {kernel.gpu: known_target(kernel.gpu) for kernel in kernels}
        self._homes = {name: Gpu(target.name, target) for name, target in homes.items() if target}
        self._demangle = cache(demangle)

    def _missing(self) -> list[RunKernel]:
        return [kernel for kernel in self._found.builds if kernel not in self._matches]

    def in_binaries(self, paths: Sequence[str]) -> None:
        libraries = []
        for path in dict.fromkeys(paths):
            batch = self._scanner.scan(path)
            libraries += batch
            if not any(library.modules or library.problems for library in batch):
                self._found.problems.append(Problem(path, "no GPU code was found"))
        self._join(self._missing(), libraries)
        for builds in self._found.builds.values() if paths else ():
            builds.absence = "it was not found in the files given with --binary"
        self._has_binaries = bool(paths)

    def in_recorded_libraries(self) -> None:
        by_file = defaultdict(list)
        for kernel in self._missing():
            if kernel.library and not kernel.run_time:
                by_file[kernel.library].append(kernel)
        for path, kernels in by_file.items():
            name = Path(path).name
            if os.path.isfile(path):  # noqa: PTH113 (pathlib raises where a folder cannot be entered)
                absence = f"it was not found in {name}; name its library with --binary"
                self._join(kernels, self._scanner.scan(path))
            elif self._has_binaries:
                absence = f"it was not found with --binary, and {name} is not where it was recorded"
            else:
                absence = f"{name} is not where it was recorded; name a copy with --binary"
            for kernel in kernels:
                self._found.builds[kernel].absence = absence

    def in_loaded_code(self, folder: Path) -> None:
        by_code = defaultdict(list)
        for kernel in self._missing():
            if kernel.run_time:
                by_code[kernel.code].append(kernel)
                self._found.builds[kernel].absence = "it was loaded at run time as machine code for one GPU"
        for index, (codes, kernels) in enumerate(by_code.items()):
            libraries = []
            for part, code in enumerate(codes):
                path = folder / f"{index}-{part}"
                path.write_bytes(code.data)
                for library in self._scanner.scan(str(path)):
                    library.file = f"code that {Path(kernels[0].library or 'it').name} loaded at run time"
                    libraries.append(library)
                    self._loaded_at_run_time.update(library.modules)
                    for module in library.modules:
                        module.file = library.file
                        for image in module.images if code.max_registers else ():
                            image.options += (f"--maxrregcount={code.max_registers}",)
            self._join(kernels, libraries)

    def _join(self, kernels: Sequence[RunKernel], libraries: Sequence[Library]) -> None:
        """Matches kernels to the libraries' symbols.

        A module's images share their kernels, so one is read.
        """
        self._libraries += libraries
        by_identifier = defaultdict(list)
        for kernel in kernels:
            by_identifier[identifier(kernel.name)].append(kernel)
        if not by_identifier:
            return
        hint = re.compile("|".join(map(re.escape, by_identifier)))
        places = [(library, module) for library in libraries for module in library.modules if module.images]
        scored: dict[RunKernel, dict[int, list[_Match]]] = defaultdict(lambda: defaultdict(list))
        for place, symbols in zip(places, thread_map(self._symbols, places, self._jobs), strict=True):
            for symbol in filter(hint.search, symbols):
                name = self._demangle(symbol)
                for kernel in by_identifier.get(identifier(name), ()):
                    if score := _score(kernel, symbol, name):
                        scored[kernel][score].append(_Match(*place, symbol))
        for kernel, by_score in scored.items():
            self._matches[kernel] = self._likeliest(kernel, by_score[max(by_score)])

    def _symbols(self, place: tuple[Library, Module]) -> list[str]:
        library, module = place
        on_recorded_gpu = (image for gpu in self._homes.values() if (image := _machine_code(module, gpu)))
        image = next(on_recorded_gpu, None) or min(
            module.images, key=lambda image: (not image.payload, image.code.portable, image.size)
        )
        load(library, module, [image])
        return list(image.contents.kernels) if image.contents else []

    def _on_recorded_gpu(self, kernel: RunKernel, match: _Match) -> FoundKernel | None:
        home = self._homes.get(kernel.gpu)
        return _build(match, _machine_code(match.module, home)) if home else None

    def _likeliest(self, kernel: RunKernel, matches: list[_Match]) -> list[_Match]:
        """Drops the matches whose registers differ from those measured, if any match agrees with them."""
        builds = [self._on_recorded_gpu(kernel, match) for match in matches]
        agree = [kernel.agrees_with(build.figures.registers) if build else None for build in builds]
        return [
            match for match, same in zip(matches, agree, strict=True) if same is not False or not any(agree)
        ]

    def finish(self, gpus: Sequence[Gpu], *, jit: bool, jobs: int | None) -> CodeSearchResult:
        owners = {match.module: match.library for matches in self._matches.values() for match in matches}
        plans = {
            module: make_plan(Library(library.file, [module]), "", gpus, None)
            for module, library in owners.items()
        }
        quick = [
            plan
            for module, plan in plans.items()
            if jit
            or module in self._loaded_at_run_time
            or all(image.size <= QUICK_PTX for image in module.images if image.code.portable)
        ]
        self._compile(quick, required=jit, jobs=jobs)

        def read(module: Module) -> None:
            load(owners[module], module, {images[0] for [images] in plans[module].loaded.values() if images})

        thread_map(read, list(plans), self._jobs)
        for kernel, matches in self._matches.items():
            builds = self._found.builds[kernel]
            builds.file = builds.file if kernel.run_time else matches[0].module.file
            builds.absence = f"{matches[0].module.file.rpartition('/')[2]} has no code for that GPU"
            builds.on_recorded_gpu = [
                build for match in matches if (build := self._on_recorded_gpu(kernel, match))
            ]
            for match in matches:
                for gpu, [images] in plans[match.module].loaded.items():
                    if build := _build(match, images[0] if images else None):
                        builds.by_gpu.setdefault(gpu, []).append(build)
        self._found.problems += dict.fromkeys(
            problem for library in self._libraries for problem in library.problems
        )
        return self._found

    def _compile(self, plans: Sequence[LoadPlan], *, required: bool, jobs: int | None) -> None:
        from launchfit.evidence.binary.jit import compile_ptx

        symbols = {match.symbol for matches in self._matches.values() for match in matches}
        remarks = Remarks()
        try:
            self._found.compilers = compile_ptx(plans, symbols.__contains__, jobs, remarks)
        except LaunchfitError as error:
            remarks.problems.append(Problem(None, f"PTX was not compiled: {error}"))
        self._found.notices += remarks.notices
        if required:
            self._found.problems += remarks.problems
        else:
            self._found.notices += map(str, remarks.problems)


def _score(kernel: RunKernel, symbol: str, name: str) -> int:
    """Returns how well a symbol matches a kernel, or 0.

    The name is enough, since an internal kernel's symbol holds a hash that changes from build to build.
    """
    return SAME + 1 if symbol == kernel.symbol else closeness(kernel.name, name, kernel.speller)


def _machine_code(module: Module, gpu: Gpu) -> Image | None:
    best = choose([image.code for image in module.images], gpu)
    return module.images[best[0]] if best and not module.images[best[0]].code.portable else None


def _build(match: _Match, image: Image | None) -> FoundKernel | None:
    if image is None:
        return None
    load(match.library, match.module, [image])
    if not image.contents or match.symbol not in image.contents.kernels:
        return None
    figures = image.contents.kernels[match.symbol]
    if not image.contents.linked:
        figures = Figures(launch_bound=figures.launch_bound)
    name = identifier(demangle(match.symbol))
    twin = figures.stub is not None and any(
        name in symbol and not other.stub and identifier(demangle(symbol)) == name
        for symbol, other in image.contents.kernels.items()
    )
    return FoundKernel(
        match.symbol, match.module.file, image.code.architecture, figures, image.payload is None, twin
    )
