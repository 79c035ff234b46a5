"""Finds what changed for the kernels of one library on one GPU."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import prod

from launchfit.model.code import Code
from launchfit.model.drivers import NEWEST_KNOWN
from launchfit.model.judge import blocks_per_sm, max_threads
from launchfit.model.kernel import Kernel
from launchfit.model.loading import Gpu, choose
from launchfit.model.vendors import vendor_of
from launchfit.results.comparison import Change, ChangeKind
from launchfit.results.inspection import BinaryKernel
from launchfit.targets import Target

USUAL_BLOCK = 256
"""The block size at which occupancy is compared, if the kernel has no bound to suggest another."""


class LibraryKernels:
    """A library's kernel records by module and architecture."""

    def __init__(self, kernels: Iterable[BinaryKernel]) -> None:
        self._modules: dict[tuple[str, int], dict[Code, list[BinaryKernel]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for kernel in kernels:
            self._modules[kernel.file, kernel.offset][_code(kernel.target)].append(kernel)

    def on(self, gpu: Gpu, *, native: bool) -> dict[str, list[BinaryKernel]]:
        """Returns the records of the kernels that this GPU runs, by name.

        One name may be in several modules.
        """
        by_name = defaultdict(list)
        # A report does not keep its toolkit, but its coverage says whether that was new enough.
        toolkit = NEWEST_KNOWN if native else None
        for module in self._modules.values():
            codes = list(module)
            for index in choose(codes, gpu, toolkit)[:1]:
                for kernel in module[codes[index]]:
                    if kernel.registers is not None:
                        by_name[kernel.name].append(kernel)
        return by_name


_code = lru_cache(maxsize=256)(Code)


def kernel_changes(
    old: Sequence[BinaryKernel], new: Sequence[BinaryKernel], target: Target
) -> Iterator[Change]:
    """Yields the changes to one kernel. If its name recurs, the worst of its builds is compared."""
    if list(map(_figures, old)) == list(map(_figures, new)):
        return
    was_stub, is_stub = all(kernel.stub for kernel in old), all(kernel.stub for kernel in new)
    if was_stub != is_stub:
        before, after = (side[0].stub if stub else "code" for side, stub in ((old, was_stub), (new, is_stub)))
        message = f"its body became a stub ({after})" if is_stub else "it is no longer a stub"
        yield _change("stub", is_stub, new[0], before or "", after or "", message)
    if was_stub or is_stub:
        return
    old, new = [kernel for kernel in old if not kernel.stub], [kernel for kernel in new if not kernel.stub]
    yield from _ceiling(old, new, target)
    yield from _spills(old, new)
    yield from _occupancy(old, new, target)


def _figures(kernel: BinaryKernel) -> tuple[object, ...]:
    return kernel.as_kernel(), kernel.stack, kernel.spill_bytes, kernel.stub


def _change(
    kind: ChangeKind, worse: bool, of: BinaryKernel, old: int | str, new: int | str, message: str
) -> Change:
    return Change(
        kind=kind, regression=worse, file=of.file, kernel=of.name, old=old, new=new, message=message
    )


def _kernel(record: BinaryKernel) -> Kernel:
    kernel = record.as_kernel()
    assert kernel is not None
    return kernel


def _ceiling(old: Sequence[BinaryKernel], new: Sequence[BinaryKernel], target: Target) -> Iterator[Change]:
    first, second = (
        min(side, key=lambda record: max_threads(_kernel(record), target)) for side in (old, new)
    )
    before, after = max_threads(_kernel(first), target), max_threads(_kernel(second), target)
    if before != after:
        by_bound = (second.launch_bound == after) if after < before else (first.launch_bound == before)
        cause = (
            f"bound {first.launch_bound or 'none'} -> {second.launch_bound or 'none'}"
            if by_bound
            else f"registers {first.registers} -> {second.registers}"
        )
        yield _change(
            "ceiling", after < before, second, before, after, f"largest block {before} -> {after} ({cause})"
        )


def _spills(old: Sequence[BinaryKernel], new: Sequence[BinaryKernel]) -> Iterator[Change]:
    """Yields a change in spills or stack.

    A cubin does not tell spills from local arrays: both are its stack.
    """
    exact = all(kernel.spill_bytes is not None for kernel in (*old, *new))
    for field, words in (("spill_bytes", "spills"), ("stack", "stack (spills or local arrays)"))[not exact :]:
        before, after = ([getattr(kernel, field) for kernel in side] for side in (old, new))
        if None in before or None in after:
            if (None in before) != (None in after):
                first, second = ("unbounded" if None in side else max(side) for side in (before, after))
                yield _change("spills", None in after, new[0], first, second, f"stack {first} -> {second}")
        elif max(before) != max(after):
            message = f"{words} {max(before):,} -> {max(after):,} bytes"
            yield _change("spills", max(after) > max(before), new[0], max(before), max(after), message)
            return


def _occupancy(old: Sequence[BinaryKernel], new: Sequence[BinaryKernel], target: Target) -> Iterator[Change]:
    kernels = [_kernel(record) for record in (*old, *new)]
    # On AMD the GPU's limit is also the bound of a kernel that has none.
    asked = [
        prod(kernel.required_block) if kernel.required_block else kernel.launch_bound for kernel in kernels
    ]
    sizes = [
        size
        for size in asked
        if size and (not vendor_of(target).has_default_bound or size < target.max_threads_per_block)
    ]
    threads = min(min(sizes, default=USUAL_BLOCK), *(max_threads(kernel, target) for kernel in kernels))
    if not threads:
        return

    def blocks(record: BinaryKernel) -> int:
        return blocks_per_sm(_kernel(record), threads, 0, target)

    first, second = min(old, key=blocks), min(new, key=blocks)
    before, after = blocks(first), blocks(second)
    if before != after:
        causes = [
            f"{words} {getattr(first, field)} -> {getattr(second, field)}"
            for field, words in _OCCUPANCY_FIELDS
            if getattr(first, field) != getattr(second, field)
        ]
        message = f"resident blocks of {threads} threads {before} -> {after} ({', '.join(causes)})"
        yield _change("occupancy", after < before, second, before, after, message)


_OCCUPANCY_FIELDS = (
    ("registers", "registers"),
    ("allocated_registers", "allocated"),
    ("scalar_registers", "SGPRs"),
    ("static_smem", "shared memory"),
    ("barriers", "barriers"),
    ("wave_size", "wave size"),
)
