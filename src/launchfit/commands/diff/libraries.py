"""Pairs the libraries of two builds, and compares the GPUs and drivers that they load on."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from launchfit.model.code import Code
from launchfit.model.drivers import parse_release
from launchfit.model.loading import Coverage, Gpu, choose
from launchfit.results.comparison import Change
from launchfit.results.inspection import COVERAGE_ORDER, Inspection, LibraryRecord

_VERSION_OR_HASH = re.compile(r"-[0-9a-f]{8}\b|\d+")

Pair = tuple[LibraryRecord, LibraryRecord]


def pair_libraries(old: Sequence[LibraryRecord], new: Sequence[LibraryRecord]) -> list[Pair]:
    """Pairs libraries by path within the input, then by ever looser names, so long as the match is unique."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    keys: list[Callable[[LibraryRecord], object]] = [
        lambda library: library.member,
        lambda library: library.file.rpartition("/")[2],
        lambda library: (library.file.rpartition("/")[2], library.architectures),
        # Among alternatives, the number is what tells one from another.
        lambda library: library.file if library.alternative_of else _VERSION_OR_HASH.sub("", library.member),
    ]
    pairs: list[Pair] = []
    for key in keys:
        sides: dict[object, tuple[list[LibraryRecord], list[LibraryRecord]]] = defaultdict(lambda: ([], []))
        for index, libraries in enumerate((old, new)):
            taken = {pair[index].file for pair in pairs}
            for library in libraries:
                if library.file not in taken:
                    sides[key(library)][index].append(library)
        pairs += [(first[0], second[0]) for first, second in sides.values() if len(first) == len(second) == 1]
    return pairs


def library_coverage(library: LibraryRecord, gpu: Gpu) -> Coverage | None:
    """Returns a library's coverage of a GPU, or None if that is unknown.

    For a GPU that the report did not judge, it follows from the library's architectures.
    """
    if library.damaged or not library.architectures:
        return None
    if gpu.name in library.coverage:
        return library.coverage[gpu.name]
    codes = [Code(name) for name in library.architectures]
    chosen = choose(codes, gpu)
    if not chosen:
        return "none"
    if codes[chosen[0]].portable:
        return "jit"
    return "native" if library.modules == 1 else None


def _whole(report: Inspection, gpu: Gpu) -> Coverage | None:
    if report.problems:
        return None
    if gpu.name in report.coverage:
        return report.coverage[gpu.name]
    return "none" if all(library_coverage(library, gpu) == "none" for library in report.libraries) else None


def coverage_changes(
    old: Inspection, new: Inspection, pairs: Sequence[Pair], gpus: Sequence[Gpu]
) -> Iterator[Change]:
    for gpu in gpus:
        steps: list[tuple[str | None, Coverage | None, Coverage | None]] = [
            (second.file, library_coverage(first, gpu), library_coverage(second, gpu))
            for first, second in pairs
        ]
        # Removing a library can lose a GPU though no other library changed.
        if all(before == after for _, before, after in steps):
            steps.append((None, _whole(old, gpu), _whole(new, gpu)))
        for file, before, after in steps:
            if before and after and before != after:
                yield Change(
                    kind="coverage",
                    regression=COVERAGE_ORDER.index(after) < COVERAGE_ORDER.index(before),
                    file=file,
                    targets=(gpu.name,),
                    old=before,
                    new=after,
                    message=f"coverage {before} -> {after}",
                )
        first, second = old.oldest_driver.get(gpu.name), new.oldest_driver.get(gpu.name)
        if first and second and parse_release(first.cuda) != parse_release(second.cuda):
            message = f"needs {second}, not {first}"
            yield Change(
                kind="driver",
                regression=False,
                file=None,
                targets=(gpu.name,),
                old=first.cuda,
                new=second.cuda,
                message=message,
            )
