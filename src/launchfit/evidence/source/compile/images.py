"""Decides which code a GPU runs: one of the images that the build's flags make, or a rebuild for that GPU."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from launchfit.evidence.compilers.toolchain import Image
from launchfit.facts.kernel import NoImage
from launchfit.model.code import Code
from launchfit.model.loading import Gpu, base_name, choose
from launchfit.targets import Selection, Target, target


class Loaded(NamedTuple):
    """An image of the build, as one GPU loads it."""

    source: Target
    """The architecture that the source is compiled for, which sets `__CUDA_ARCH__`."""
    machine: Target
    """The architecture that the PTX is assembled for, by the build or by the driver."""
    origin: str | None
    """A description of the image for messages, or None if it was built for this GPU."""


@dataclass(frozen=True)
class Variant:
    """One way to build a file: with its flags as they are, or rebuilt for the GPUs that they leave out."""

    is_rebuild: bool
    judged: Sequence[Target]
    """The GPUs that are judged on this variant. The rest are compiled only for comparison."""
    architectures: Sequence[Target]
    """The architectures in `__CUDA_ARCH_LIST__`, in host code and in a rebuilt GPU's device code."""
    built: Sequence[Target] = ()
    """The architectures in `__CUDA_ARCH_LIST__` in the build's own images."""
    loaded: Mapping[Target, Loaded] = field(default_factory=dict)
    """Maps a GPU to the image that it loads. A GPU that is absent is compiled as a rebuild."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """Maps a target's name to a description of its code, unless the build made that code for it."""
    no_image: Mapping[str, NoImage] = field(default_factory=dict)


def variants(
    asked: Sequence[Selection], images: Sequence[Image], others: Collection[str], release: tuple[int, int]
) -> tuple[Variant, Variant]:
    """Returns the build as it stands, and its rebuild. `others` are the architectures of its other files.

    A build for one architecture is taken to be a local one, which others will repeat for their own GPU. So
    a GPU that loads its code is judged on a rebuild too. A build for several is taken to be what is shipped.
    """
    targets = [selection.target for selection in asked]
    if not images:
        return Variant(False, (), targets), Variant(True, targets, targets)
    codes = [Code(image.code) for image in images]
    names = tuple(dict.fromkeys(image.code for image in images))
    is_shipped = len({base_name(name.replace("compute_", "sm_")) for name in (*names, *others)}) > 1
    chosen = {gpu: images[at] for gpu in targets for at in choose(codes, Gpu(gpu.name, gpu), release)[:1]}
    no_image = {
        selection.target.name: NoImage(names, is_meant_to_run=is_shipped and selection.named)
        for selection in asked
        if selection.target not in chosen
    }
    if targets[0].vendor == "amd":
        # Generic and portable code has no figures of its own, so every AMD GPU is compiled for itself.
        return Variant(False, (), targets), Variant(True, targets, targets, no_image=no_image)
    loaded = {gpu: _loaded(image, gpu) for gpu, image in chosen.items()}
    built = list(dict.fromkeys(target(image.source) for image in images))
    origins = {gpu.name: image.origin for gpu, image in loaded.items() if image.origin}
    # A requested variant, such as sm_90a, may have features that the build's image lacks.
    own = [gpu for gpu, image in loaded.items() if gpu.name in (image.source.name, image.source.base)]
    rebuilt = [gpu for gpu in targets if gpu not in (loaded if is_shipped else own)]
    as_it_stands = Variant(False, list(loaded), built, built, loaded, origins)
    kept = {gpu: image for gpu, image in loaded.items() if gpu not in rebuilt}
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
