"""Turns code objects into the report's kernel records."""

from collections.abc import Callable, Iterator, Sequence

from launchfit.evidence.binary.library import Image, Module
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.evidence.binary.risks import ceilings, own_target
from launchfit.evidence.binary.symbols import Symbols
from launchfit.results.inspection import BinaryKernel, Origin

Listed = tuple[LoadPlan, Module, list[Image]]


def listed_images(plan: LoadPlan, index: int, *, narrowed: bool) -> list[Image]:
    """Returns the images of a module to list.

    With targets, they are the ones that those load. Without, they are all machine code, and portable code
    that has none beside it.
    """
    images = plan.library.modules[index].images
    loaded = dict.fromkeys(image for gpu in plan.gpus for image in plan.loaded[gpu.name][index])
    compiled_here = [image for image in loaded if image not in images]
    if narrowed:
        return [image for image in images if image in loaded] + compiled_here
    return [image for image in images if not image.code.portable] + compiled_here or images


def kernel_records(
    listed: Sequence[Listed], symbols: Symbols, wanted: Callable[[str], bool] | None
) -> Iterator[BinaryKernel]:
    for plan, module, images in listed:
        for image in images:
            if image.contents is None:
                continue
            architecture = image.code.architecture
            table = ceilings(own_target(architecture, plan))
            on_amd = image.code.vendor == "amd"
            origin = _origin(image)
            for symbol in filter(wanted, image.contents.kernels):
                figures = image.contents.kernels[symbol]
                kernel = figures.kernel
                yield BinaryKernel(
                    name=symbols.name_of(symbol),
                    symbol=symbol,
                    target=architecture,
                    file=module.file,
                    registers=figures.registers,
                    static_smem=kernel.static_smem if kernel else None,
                    stack=figures.stack,
                    spill_bytes=figures.spill_bytes,
                    launch_bound=figures.launch_bound,
                    max_threads=table.largest(kernel) if kernel else None,
                    offset=module.offset,
                    section=module.section,
                    code=origin,
                    stub=figures.stub,
                    barriers=kernel.barriers if kernel and not on_amd else None,
                    required_block=kernel.required_block if kernel else None,
                    scalar_registers=kernel.scalar_registers if kernel and on_amd else None,
                    allocated_registers=kernel.registers if kernel and on_amd else None,
                    wave_size=kernel.wave_size if kernel else None,
                )


def _origin(image: Image) -> Origin:
    if image.code.portable:
        return "portable"
    if image.payload is None:
        return "jit"
    return "linked" if image.contents and image.contents.linked else "unlinked"
