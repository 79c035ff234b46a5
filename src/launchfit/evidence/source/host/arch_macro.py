"""Finds what a file's launches would be if its host code saw the macros that device code sees."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from launchfit.analysis.ir.module import without_metadata
from launchfit.cpp.names import template_name
from launchfit.cpp.outline import Outline
from launchfit.cpp.signature import host_signature
from launchfit.errors import LaunchfitError
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host.ir import Macros, contents, host_ir
from launchfit.evidence.source.host.job import Figures
from launchfit.evidence.source.host.program import HostPrograms
from launchfit.facts.site import HostCode, LaunchSite, Size, Sizes
from launchfit.model.vendors import vendor_of
from launchfit.targets import Target

_DEVICE_MACRO = re.compile(rb"\b(__CUDA_ARCH__|__HIP_DEVICE_COMPILE__|__gfx[\da-f]+__|__GFX\d+__)\b")


def with_arch_macro(
    programs: HostPrograms, unit: Unit, host: HostCode, texts: Mapping[Target, str], figures: Figures
) -> HostCode:
    """Adds the sizes that each launch would have if host code saw the macros that device code sees."""
    tested = any(_DEVICE_MACRO.search(data) for data in contents(unit.own_files).values())
    every_block = (sizes.threads for site in host.sites for sizes in site.sizes.values())
    if not tested or all(span.basis == "unclear" for block in every_block for span in block):
        return host

    def signature(text: str | None) -> str | None:
        return text and unit.runner.derive(str, _host_signature, text, unit.folder, unit.system)

    [expanded] = unit.runner.map_jobs(unit.preprocess, [unit.toolchain.host_text(unit.variant.architectures)])
    own, *theirs = unit.runner.map_jobs(signature, [expanded.text, *texts.values()])
    differing: dict[str | None, list[Target]] = defaultdict(list)
    for target, its_own in zip(texts, theirs, strict=True):
        if own and its_own != own and target in unit.variant.judged:
            differing[its_own].append(target)

    def as_on(targets: list[Target]) -> HostCode:
        loaded = unit.variant.loaded.get(targets[0])
        built_for = loaded.source if loaded else targets[0]
        macros = vendor_of(built_for).device_macros(built_for)
        return HostCode() if _changes_nothing(unit, macros) else programs.read(unit, figures, targets, macros)

    codes = unit.runner.map_jobs(as_on, differing.values())
    others = [site for code in codes for site in code.sites]
    sites = tuple(replace(site, with_arch_macro=_differences(site, others)) for site in host.sites)
    skipped = [f"host-arch-macro was not checked: {code.unread}" for code in codes if code.unread][:1]
    return replace(host, sites=sites, caveats=(*host.caveats, *skipped))


def _host_signature(data: bytes, folder: str, system: tuple[str, ...]) -> str:
    return host_signature(Outline(data, folder, system))


def _changes_nothing(unit: Unit, macros: Macros) -> bool:
    """Returns whether the macros leave the host IR the same.

    This is common, since the text that differs is mostly in functions that the host never calls.
    """
    try:
        own, other = (
            unit.runner.rewrite(without_metadata, host_ir(unit, defined).key) for defined in ({}, macros)
        )
    except LaunchfitError:
        return False
    return own == other


def _differences(site: LaunchSite, others: Sequence[LaunchSite]) -> dict[str, Sizes]:
    def values(sizes: Sizes) -> list[set[object]]:
        every: tuple[Size, ...] = (*sizes.block, *sizes.grid, sizes.smem)
        return [
            {(span.low, span.high, span.growth and span.growth.stages) for span in size} for size in every
        ]

    there = [
        other
        for other in others
        if (other.place.file, other.place.line) == (site.place.file, site.place.line)
    ]
    # The macro may be a template argument of the kernel too.
    twins = [other for other in there if other.kernel == site.kernel] or [
        other for other in there if template_name(other.kernel or "") == template_name(site.kernel or "")
    ]
    differences = {}
    for name, own in site.sizes.items():
        seen = [twin.sizes[name] for twin in twins if name in twin.sizes]
        if seen and values(own) not in map(values, seen):
            differences[name] = seen[0]
    return differences
