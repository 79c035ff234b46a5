"""Compares two builds: which GPUs they run on, and how their kernels fare there."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from launchfit.commands.diff.input import read_side
from launchfit.commands.diff.kernels import LibraryKernels, kernel_changes
from launchfit.commands.diff.libraries import coverage_changes, library_coverage, pair_libraries
from launchfit.errors import LaunchfitError
from launchfit.evidence.binary.plan import selected_gpus
from launchfit.evidence.binary.window import shown
from launchfit.facts.provenance import Problem
from launchfit.model.loading import Gpu
from launchfit.model.vendors import VENDORS
from launchfit.results.comparison import CHANGE_KINDS, Change, Comparison
from launchfit.results.inspection import BinaryKernel, Inspection, LibraryRecord

_ARCHIVE_MEMBER = re.compile(r"\([^/()]*\)$")
_FILES_NAMED = 5


class _Side:
    """One build, with its kernels by library."""

    def __init__(self, path: str, targets: Sequence[str], jobs: int | None) -> None:
        self.path = shown(path)
        self.report = _with_libraries(read_side(path, targets, jobs))
        self.builds = _builds(self.report)
        self.names = {kernel.name for kernel in self.report.kernels}
        self._unlisted: dict[str, None] = {}
        self._compiled: dict[str, None] = {}

    def kernels(self, library: LibraryRecord, gpu: Gpu) -> dict[str, list[BinaryKernel]]:
        coverage = library_coverage(library, gpu)
        found = {} if coverage == "none" else self.builds[library.file].on(gpu, native=coverage == "native")
        if coverage == "jit" and not any(
            kernel.code == "jit" for builds in found.values() for kernel in builds
        ):
            self._compiled[gpu.name] = None
        elif coverage == "native" and not found:
            self._unlisted[gpu.name] = None
        return found

    def problems(self) -> tuple[Problem, ...]:
        empty = not self.report.libraries and not self.report.problems
        return (Problem(self.path, "it lists no kernels"),) if empty else self.report.problems

    def notices(self, paired: Collection[str]) -> Iterator[str]:
        """Yields notices of what was not compared."""
        yield from self.report.notices
        if alone := [lib.member or lib.file for lib in self.report.libraries if lib.file not in paired]:
            more = f" and {len(alone) - _FILES_NAMED:,} more" if len(alone) > _FILES_NAMED else ""
            yield f"only in {self.path}, so not compared: {', '.join(alone[:_FILES_NAMED])}{more}"
        if self._unlisted:
            yield f"{self.path} lists no kernels for {', '.join(self._unlisted)}; only coverage was compared"
        if self._compiled:
            yield f"{self.path}: what the driver compiles on {', '.join(self._compiled)} was not compared"


def diff(old_path: str, new_path: str, targets: Sequence[str] = (), jobs: int | None = None) -> Comparison:
    gpus = selected_gpus(targets)
    old, new = _Side(old_path, targets, jobs), _Side(new_path, targets, jobs)
    result = Comparison(old=old.path, new=new.path, problems=(*old.problems(), *new.problems()))
    if not old.report.libraries or not new.report.libraries:
        return result
    notices: list[str] = []
    gpus = gpus or _gpus_of(dict.fromkeys((*old.report.targets, *new.report.targets)), notices)
    pairs = pair_libraries(old.report.libraries, new.report.libraries)
    changes = list(coverage_changes(old.report, new.report, pairs, gpus))
    compared = set()
    for (first, second), gpu in product(pairs, gpus):
        before, after = old.kernels(first, gpu), new.kernels(second, gpu)
        for name in before.keys() & after.keys():
            compared.add((second.file, name))
            found = kernel_changes(before[name], after[name], gpu.target)
            changes += [replace(change, targets=(gpu.name,)) for change in found]
    notices += old.notices({first.file for first, _ in pairs})
    notices += new.notices({second.file for _, second in pairs})
    return replace(
        result,
        targets=tuple(gpu.name for gpu in gpus),
        changes=tuple(sorted(_folded(changes), key=_gravity)),
        compared_kernels=len(compared),
        added_kernels=tuple(sorted(new.names - old.names)) if old.names else (),
        removed_kernels=tuple(sorted(old.names - new.names)) if new.names else (),
        notices=tuple(dict.fromkeys(notices)),
    )


def _with_libraries(report: Inspection) -> Inspection:
    """Makes libraries of the source files, for a report from `check --full`, which has only kernels."""
    if report.libraries:
        return report
    files = dict.fromkeys(kernel.file for kernel in report.kernels)
    libraries = [
        LibraryRecord(file=file, member=file, modules=1, architectures=(), coverage={}) for file in files
    ]
    return replace(report, libraries=tuple(libraries))


def _gpus_of(names: Iterable[str], notices: list[str]) -> list[Gpu]:
    gpus = []
    for name in names:
        try:
            # A saved report must not make us read the file that a name might stand for.
            if not re.fullmatch(r"[\w:+-]+", name):
                raise LaunchfitError(name)
            gpus += selected_gpus([name])
        except LaunchfitError:
            notices.append(f"{name} is not a known target and was not compared; give its file with -t")
    return sorted(gpus, key=lambda gpu: ([*VENDORS].index(gpu.target.vendor), gpu.target.compute_capability))


def _builds(report: Inspection) -> dict[str, LibraryKernels]:
    by_library: dict[str, list[BinaryKernel]] = {library.file: [] for library in report.libraries}
    for kernel in report.kernels:
        file = kernel.file if kernel.file in by_library else _ARCHIVE_MEMBER.sub("", kernel.file)
        by_library.setdefault(file, []).append(kernel)
    return {file: LibraryKernels(kernels) for file, kernels in by_library.items()}


def _folded(changes: Iterable[Change]) -> list[Change]:
    targets: dict[Change, list[str]] = defaultdict(list)
    for change in changes:
        targets[replace(change, targets=())] += change.targets
    return [replace(change, targets=tuple(names)) for change, names in targets.items()]


def _gravity(change: Change) -> tuple[bool, int, float, str, str]:
    size = 0.0
    if isinstance(change.old, int) and isinstance(change.new, int):
        size = abs(change.new - change.old) / (
            1 if change.kind == "spills" else max(change.old, change.new, 1)
        )
    return (
        not change.regression,
        CHANGE_KINDS.index(change.kind),
        -size,
        change.kernel or "",
        change.file or "",
    )
