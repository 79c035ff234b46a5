"""The launches that are known for a binary's kernels: from `--block`, or from a compiler's cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod

from launchfit.evidence.binary.library import Image, Module
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.evidence.binary.symbols import Symbols
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.facts.site import LaunchSite, exact_sizes, largest_blocks
from launchfit.model.code import Figures
from launchfit.model.launch import Launch
from launchfit.model.loading import Gpu, base_name
from launchfit.place import Place

_USUAL_THREADS = 256
_NO_BLOCK_SIZE = "the cache does not record the block size; give it with --block KERNEL=N"


class KnownLaunches:
    def __init__(self, blocks: Mapping[str, int], symbols: Symbols) -> None:
        self._symbols = symbols
        self._blocks = [(glob, symbols.matcher([glob]), threads) for glob, threads in blocks.items()]
        self.unused = dict.fromkeys(blocks)
        """The patterns that no kernel so far has matched."""

    def kernels(
        self, plans: Sequence[LoadPlan], wanted: Callable[[str], bool] | None
    ) -> Iterator[KernelFacts]:
        """Yields the facts of each kernel whose launch is known, once for each module that holds it."""
        for plan in plans:
            for index, module in enumerate(plan.library.modules):
                if self._blocks or module.launch:
                    yield from self._of_module(module, list(_in_use(plan, index)), wanted)

    def _of_module(
        self, module: Module, loaded: Sequence[tuple[Gpu, Image]], wanted: Callable[[str], bool] | None
    ) -> Iterator[KernelFacts]:
        tables = [(gpu, image, image.contents.kernels) for gpu, image in loaded if image.contents]
        for symbol in filter(wanted, dict.fromkeys(symbol for *_, table in tables for symbol in table)):
            threads = self._threads(module, symbol)
            if not (threads or module.launch):
                continue
            builds, sizes = {}, {}
            for gpu, image, table in tables:
                if figures := table.get(symbol):
                    build = Build.shipped(symbol, figures, image.code.architecture, gpu.as_target())
                    builds[gpu.name] = build
                    launch = _launch(module, symbol, figures, threads)
                    sizes[gpu.name] = exact_sizes(launch, given=not module.launch)
            name, place = self._symbols.name_of(symbol), Place(module.file)
            lacking = {} if threads else dict.fromkeys(sizes, _NO_BLOCK_SIZE)
            sites = [LaunchSite(kernel=name, place=place, sizes=sizes, lacking=lacking)]
            targets = [build.target for build in builds.values()]
            yield KernelFacts(
                name=name,
                place=None,
                targets=targets,
                builds=builds,
                products={gpu.target.base: gpu.products for gpu, _ in loaded},
                sites=sites,
                largest_block=largest_blocks(sites),
            )

    def _threads(self, module: Module, symbol: str) -> int | None:
        """Returns the kernel's block size, if known. The last matching `--block` pattern wins."""
        threads = module.launch.threads if module.launch else None
        for glob, fits, given in self._blocks:
            if fits(symbol):
                self.unused.pop(glob, None)
                threads = given
        return threads


def _in_use(plan: LoadPlan, index: int) -> Iterator[tuple[Gpu, Image]]:
    for gpu in plan.gpus:
        for image in plan.loaded[gpu.name][index][:1]:
            # Each GPU fills its own cache, so another GPU counts as loading this code only if it was named.
            is_own = image.code.portable or base_name(image.code.architecture) == gpu.target.base
            if is_own or gpu.named or not plan.library.modules[index].launch:
                yield gpu, image


def _launch(module: Module, symbol: str, figures: Figures, threads: int | None) -> Launch:
    """Returns a launch in the shapes that the kernel requires, since at most its thread count is known."""
    kernel, known = figures.kernel, module.launch
    shape = kernel.required_block if kernel else None
    # With no size known, one that always fits leaves shared memory to be judged.
    threads = threads or (
        prod(shape) if shape else min(_USUAL_THREADS, figures.launch_bound or _USUAL_THREADS)
    )
    smem = known.smem_by_kernel.get(symbol, known.smem) if known else None
    return Launch(
        block=shape if shape and prod(shape) == threads else (threads, 1, 1),
        grid=(kernel.required_cluster if kernel else None) or (1, 1, 1),
        dynamic_smem=smem or 0,
        smem_opt_in=smem,
        large_clusters=True,
    )
