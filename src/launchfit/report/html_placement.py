"""Works out which GPUs run each kernel record. In a binary, the loader chooses for each fatbin."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from launchfit.model.code import Code
from launchfit.model.drivers import parse_release
from launchfit.model.loading import Gpu, choose
from launchfit.results.inspection import BinaryKernel, Inspection, LibraryRecord
from launchfit.results.report import KernelRecord, Report
from launchfit.targets import Target

Placed = tuple[KernelRecord, Sequence[int]]
"""A record, and the indexes of its GPUs."""


def placed(report: Report, names: Sequence[str], targets: Sequence[Target | None]) -> Iterator[Placed]:
    own = {name: [at] for at, name in enumerate(names)}
    if not isinstance(report, Inspection):
        yield from ((kernel, own.get(kernel.target, ())) for kernel in report.kernels)
        return
    libraries = {library.file: library for library in report.libraries}
    modules: dict[tuple[str, int], list[BinaryKernel]] = defaultdict(list)
    for kernel in report.kernels:
        modules[kernel.file, kernel.offset].append(kernel)

    @cache
    def loaders(file: str, architectures: tuple[str, ...]) -> dict[str | None, list[int]]:
        # A static library's member is spelt `library(member)`.
        library = libraries.get(file) or next(
            archive for key, archive in libraries.items() if file.startswith(key + "(")
        )
        return _loaders(library, architectures, names, targets)

    for (file, _), kernels in modules.items():
        loaded = loaders(
            file, tuple(dict.fromkeys(kernel.target for kernel in kernels if kernel.code != "jit"))
        )
        worked_out = {at for kernel in kernels if kernel.code == "jit" for at in own.get(kernel.target, ())}
        for kernel in kernels:
            yield (
                kernel,
                own.get(kernel.target, ()) if kernel.code == "jit" else loaded.get(kernel.target, ()),
            )
        if compiling := [at for at in loaded.get(None, ()) if at not in worked_out]:
            yield from (
                (_as_portable(kernel), compiling)
                for kernel in {kernel.name: kernel for kernel in kernels}.values()
            )


def _loaders(
    library: LibraryRecord,
    architectures: Sequence[str],
    names: Sequence[str],
    targets: Sequence[Target | None],
) -> dict[str | None, list[int]]:
    """Maps each architecture to the GPUs that load it.

    Under None are the GPUs that compile portable code which the report does not list.
    """
    codes = [Code(name) for name in architectures]
    toolkit = parse_release(library.toolkit) if library.toolkit else None
    found: dict[str | None, list[int]] = defaultdict(list)
    for at, (name, target) in enumerate(zip(names, targets, strict=True)):
        coverage = library.coverage.get(name, "none")
        if coverage == "none":
            continue
        if target is None:
            found[name].append(at)
        elif best := choose(codes, Gpu(name, target), toolkit):
            found[architectures[best[0]]].append(at)
        elif coverage == "jit":
            found[None].append(at)
    return found


def _as_portable(kernel: BinaryKernel) -> BinaryKernel:
    return BinaryKernel(
        name=kernel.name,
        symbol=kernel.symbol,
        target="portable code",
        file=kernel.file,
        registers=None,
        static_smem=None,
        stack=None,
        launch_bound=None,
        max_threads=None,
        code="portable",
    )
