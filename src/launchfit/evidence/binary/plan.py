"""Decides, from headers alone, which code object of each module each GPU loads."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress

from msgspec import Struct

from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.load import load
from launchfit.model.code import Code, Version
from launchfit.model.drivers import parse_release, release_needed
from launchfit.model.loading import Gpu, base_name, choose, host_of
from launchfit.model.vendors import vendor_of
from launchfit.targets import current_targets, known_targets, select
from launchfit.targets.products import named_products
from launchfit.targets.selection import split_names

_WITH_MODES = re.compile(r"(gfx[0-9a-f]+)((?::(?:xnack|sramecc)[+-])+)")
_MOST_SAMPLES = 16


class LoadPlan(Struct):
    """One library, and the GPUs of its vendor."""

    library: Library
    member: str
    toolkit: Version | None
    gpus: list[Gpu]
    loaded: dict[str, list[list[Image]]]
    """Maps a GPU's name to the images that it loads of each module. The image that runs comes first."""
    vendors: list[str]
    """The vendor of each module, which is empty for a module with no image."""
    signatures: dict[Module, tuple[Code, ...]]
    """The architectures that each module is built for. Most modules share theirs."""

    def fits_host(self, gpu: Gpu) -> bool:
        return gpu.host is None or self.library.host in (None, gpu.host)

    def on(self, gpu: Gpu) -> Iterator[tuple[Module, list[Image]]]:
        """Returns the modules of this GPU's vendor. One library may have both vendors'."""
        pairs = zip(self.library.modules, self.loaded[gpu.name], strict=True)
        return compress(pairs, map(gpu.target.vendor.__eq__, self.vendors))


def selected_gpus(names: Sequence[str]) -> list[Gpu]:
    """Returns the GPUs that the names select, with AMD's modes and each product's CPU.

    A target keeps neither of those, since they matter only to loading.
    """
    selections, products = select(names), named_products(names)
    hosts: dict[str, set[str | None]] = {}
    for name in split_names(names):
        for selection in select([name]):
            if selection.named:
                hosts.setdefault(selection.target.name, set()).add(host_of(selection.target, name))
    only_host = {name: candidates.pop() for name, candidates in hosts.items() if len(candidates) == 1}
    modes: dict[str, dict[str, None]] = {}
    for processor, suffix in _WITH_MODES.findall(" ".join(names).lower()):
        modes.setdefault(processor, {})[suffix] = None
    return [
        Gpu(
            selection.target.name + suffix,
            selection.target,
            selection.named,
            only_host.get(selection.target.name),
            products.get(selection.target.base, ()),
        )
        for selection in selections
        for suffix in modes.get(selection.target.name, [""])
    ]


def default_gpus(libraries: Sequence[Library]) -> list[Gpu]:
    """Returns the current GPUs of the vendors found, and any other that the code was built for."""
    codes = {image.code for library in libraries for module in library.modules for image in module.images}
    wanted = {base_name(code.architecture) for code in codes}
    wanted |= {
        target.name for vendor in {code.vendor for code in codes} for target in current_targets(vendor)
    }
    return [Gpu(target.name, target) for target in known_targets() if target.name in wanted]


def make_plan(library: Library, member: str, gpus: Sequence[Gpu], driver: Version | None) -> LoadPlan:
    signatures = {module: tuple(image.code for image in module.images) for module in library.modules}
    distinct = set(signatures.values())
    found = {code.vendor for codes in distinct for code in codes}
    served = [gpu for gpu in gpus if gpu.target.vendor in found]
    vendors = [codes[0].vendor if codes else "" for codes in signatures.values()]
    toolkit = _toolkit(library) if any(vendor_of(gpu.target).has_known_drivers for gpu in served) else None
    plan = LoadPlan(library, member, toolkit, served, {}, vendors, signatures)
    for gpu in served:
        chosen = {codes: _choose(codes, gpu, plan.toolkit, driver) for codes in distinct}
        if not plan.fits_host(gpu):
            chosen = {codes: [] for codes in distinct}
        plan.loaded[gpu.name] = [
            [module.images[index] for index in chosen[codes]] for module, codes in signatures.items()
        ]
    return plan


@lru_cache(maxsize=4096)
def _choose(codes: tuple[Code, ...], gpu: Gpu, toolkit: Version | None, driver: Version | None) -> list[int]:
    if driver is None or not vendor_of(gpu.target).has_known_drivers:
        return choose(codes, gpu, toolkit)
    usable = [index for index, code in enumerate(codes) if _needs(code, gpu, toolkit) <= driver]
    return [usable[index] for index in choose([codes[index] for index in usable], gpu, toolkit)]


@lru_cache(maxsize=4096)
def oldest_release(codes: tuple[Code, ...], gpu: Gpu, toolkit: Version | None) -> Version | None:
    """Returns the oldest driver with which an NVIDIA GPU loads any of a module's code; None if none does."""
    return min((_needs(code, gpu, toolkit) for code in codes if choose([code], gpu, toolkit)), default=None)


def _needs(code: Code, gpu: Gpu, toolkit: Version | None) -> Version:
    return max(release_needed(code, toolkit), parse_release(gpu.target.first_cuda))


def _toolkit(library: Library) -> Version | None:
    """Returns the release of the toolkit that built a library.

    Only a cubin records it, so this reads the smallest cubin of each architecture.
    """
    smallest: dict[Code, tuple[Module, Image]] = {}
    for module in library.modules:
        for image in module.images:
            if image.payload and (image.code not in smallest or image.size < smallest[image.code][1].size):
                smallest[image.code] = module, image
    cubins = [pair for code, pair in smallest.items() if code.vendor == "nvidia" and not code.portable]
    # One toolkit built all of a module.
    samples = dict(sorted(cubins[:_MOST_SAMPLES], key=lambda pair: -pair[1].size))
    for module, image in samples.items():
        load(library, module, [image])
    found = (image.contents.toolkit for image in samples.values() if image.contents)
    return max(filter(None, found), default=None)
