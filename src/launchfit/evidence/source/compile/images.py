"""Which code a GPU runs: one of the images that the build's flags make, or that of a rebuild for it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from launchfit.evidence.compilers.toolchain import Image
from launchfit.facts.kernel import NoImage
from launchfit.model.code import Code
from launchfit.model.loading import Gpu, base_name, choose
from launchfit.targets import Selection, Target, target


class Loaded(NamedTuple):
    """An image of the build, as one GPU gets it."""

    source: Target
    """The architecture that the text is compiled for, which `__CUDA_ARCH__` tells."""
    machine: Target
    """The one that its PTX is assembled for, by the build or by the driver."""
    origin: str | None
    """What to call the image, unless it is the GPU's own."""


@dataclass(frozen=True)
class Variant:
    """One way to build a file for some GPUs: as its flags stand, or again for those that they leave out."""

    is_rebuild: bool
    judged: Sequence[Target]
    """The GPUs that it speaks for. The rest are compiled only to compare with."""
    architectures: Sequence[Target]
    """Those that `__CUDA_ARCH_LIST__` tells of, in host code and in a rebuilt GPU's device code."""
    built: Sequence[Target] = ()
    """Those that it tells of in the build's own images."""
    loaded: Mapping[Target, Loaded] = field(default_factory=dict)
    """A GPU that is not here is compiled as a rebuild for it."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """By target name, what to call code that is not simply the build's own for that GPU."""
    no_image: Mapping[str, NoImage] = field(default_factory=dict)


def variants(
    asked: Sequence[Selection], images: Sequence[Image], others: Collection[str], release: tuple[int, int]
) -> tuple[Variant, Variant]:
    """The build as it stands, and its rebuild. `others` are the architectures of the build's other files.

    A build for one architecture is taken to be a local one, which others will repeat for their own GPU. So
    a GPU that loads its code is judged on a rebuild too. One for several is what is shipped.
    """
    targets = [each.target for each in asked]
    if not images:
        return Variant(False, (), targets), Variant(True, targets, targets)
    codes = [Code(image.code) for image in images]
    names = tuple(dict.fromkeys(image.code for image in images))
    is_shipped = len({base_name(name.replace("compute_", "sm_")) for name in (*names, *others)}) > 1
    chosen = {gpu: images[at] for gpu in targets for at in choose(codes, Gpu(gpu.name, gpu), release)[:1]}
    no_image = {
        each.target.name: NoImage(names, is_meant_to_run=is_shipped and each.named)
        for each in asked
        if each.target not in chosen
    }
    if targets[0].vendor == "amd":
        # Generic and portable code has no figures of its own, so every AMD GPU is compiled for itself.
        return Variant(False, (), targets), Variant(True, targets, targets, no_image=no_image)
    loaded = {gpu: _loaded(image, gpu) for gpu, image in chosen.items()}
    built = list(dict.fromkeys(target(image.source) for image in images))
    origins = {gpu.name: each.origin for gpu, each in loaded.items() if each.origin}
    # A variant that was asked for, such as sm_90a, may be more than the build has.
    own = [gpu for gpu, each in loaded.items() if gpu.name in (each.source.name, each.source.base)]
    rebuilt = [gpu for gpu in targets if gpu not in (loaded if is_shipped else own)]
    as_it_stands = Variant(False, list(loaded), built, built, loaded, origins)
    kept = {gpu: each for gpu, each in loaded.items() if gpu not in rebuilt}
    told = dict.fromkeys((gpu.name for gpu in rebuilt), "a rebuild for that GPU")
    return as_it_stands, Variant(True, rebuilt, [*built, *rebuilt], built, kept, told, no_image)


def _loaded(image: Image, gpu: Target) -> Loaded:
    source = target(image.source)
    if image.machine is None:
        machine = target(gpu.base + source.suffix) if source.suffix else gpu
        return Loaded(source, machine, f"PTX for {image.code}, which the driver compiles")
    if base_name(image.code) != gpu.base:
        return Loaded(source, target(image.machine), f"the code for {image.code}, which that GPU loads")
    crossed = f"the code that the build makes from {image.source.replace('sm_', 'compute_')}"
    return Loaded(source, target(image.machine), None if source.base == gpu.base else crossed)
