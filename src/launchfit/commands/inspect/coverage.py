"""Judges whether every module of a library has code that a GPU loads, and what follows for a whole wheel."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from launchfit.commands.inspect.purpose import Lack, is_never_launched_from, lack_of
from launchfit.evidence.binary.library import Image, Library, Module, Package
from launchfit.evidence.binary.load import load
from launchfit.evidence.binary.plan import LoadPlan, oldest_release
from launchfit.facts.shortfall import Shortfall
from launchfit.model.code import Version
from launchfit.model.drivers import Driver, branch, parse_release
from launchfit.model.loading import Coverage, Gpu, needs_xnack
from launchfit.model.vendors import vendor_of
from launchfit.results.inspection import COVERAGE_ORDER, LibraryRecord

_BUILD_TAG = re.compile(r"(?<![a-z])(?:cuda|cu|rocm|hip|sm|compute|gfx)[-_.]?v?[0-9][0-9a-f]*(?:[._][0-9]+)*")
_NUMBER = re.compile(r"\d+")


class Covered(Struct):
    record: LibraryRecord
    shortfalls: dict[str, Shortfall]
    package: Package | None
    damaged: bool


def judge_library(plan: LoadPlan) -> Covered:
    coverage, shortfalls, drivers = {}, {}, {}
    for gpu in plan.gpus:
        coverage[gpu.name], shortfall = _judge(plan, gpu)
        if shortfall:
            shortfalls[gpu.name] = shortfall
        driver = _oldest_driver(plan, gpu, (module for module, _ in plan.on(gpu)))
        if driver and plan.fits_host(gpu) and not is_never_launched_from(plan.library):
            drivers[gpu.name] = driver
    library = plan.library
    record = LibraryRecord(
        file=library.file,
        member=plan.member,
        modules=len(library.modules),
        architectures=_architectures(library.modules),
        coverage=coverage,
        oldest_driver=drivers,
        toolkit="{}.{}".format(*plan.toolkit) if plan.toolkit else None,
        host=library.host,
        # What a package ships is not built again, whatever lies beside it.
        cache=None if library.package else library.cache,
    )
    return Covered(record, shortfalls, library.package, bool(library.problems))


def _judge(plan: LoadPlan, gpu: Gpu) -> tuple[Coverage, Shortfall | None]:
    library = plan.library
    if not plan.fits_host(gpu):
        built = _architectures(library.modules)
        return "none", Shortfall(file=library.file, coverage="none", architectures=built, host=library.host)
    present = [(module, images[0]) for module, images in plan.on(gpu) if images]
    missing = [module for module, images in plan.on(gpu) if not images]
    is_bystander = is_never_launched_from(library)
    # Linkers add fatbins with no kernel, which neither help nor harm.
    if missing and present and not any(_has_kernels(library, module) for module in missing):
        missing = []
    elif missing and not any(_has_kernels(library, module) for module, _ in present):
        present = []
    only_xnack = [module for module, image in present if needs_xnack(image.code, gpu)]
    if not missing and not only_xnack:
        compiled = any(image.code.portable and _has_kernels(library, module) for module, image in present)
        return "jit" if compiled else "native", None
    coverage: Coverage = "partial" if present else "none"
    lack, needed = _gravest(plan, gpu, missing) if present else ("fault", missing)
    harmless_because = None
    if is_bystander:
        harmless_because = "a program that merely runs launches none of its kernels"
    elif missing and lack == "for others":
        harmless_because = "these are meant for other GPUs"
    elif missing and not present and not any(_has_kernels(library, module) for module in missing):
        harmless_because = "it has no kernels"
    symbols = (symbol for module in needed for symbol in _symbols(library, module) or ())
    return coverage, Shortfall(
        file=library.file,
        coverage=coverage,
        architectures=_architectures(needed or only_xnack),
        missing_modules=len(needed),
        modules=len(library.modules),
        missing_symbols=tuple(dict.fromkeys(symbols)) if present and not harmless_because else (),
        driver_needed=_oldest_driver(plan, gpu, needed),
        needs_xnack=not missing,
        toolkit=plan.toolkit,
        doubt=_doubt(plan, lack),
        harmless_because=harmless_because,
    )


def _gravest(plan: LoadPlan, gpu: Gpu, missing: Sequence[Module]) -> tuple[Lack, Sequence[Module]]:
    """Returns the gravest lack among the modules that have kernels, and those modules."""
    lacks = lack_of(plan, gpu, missing)
    for lack in ("fault", "unsettled"):
        if found := [
            module for module in missing if lacks[module] == lack and _has_kernels(plan.library, module)
        ]:
            return lack, found
    return "for others", missing


def _has_kernels(library: Library, module: Module) -> bool:
    return _symbols(library, module) != ()


def _symbols(library: Library, module: Module) -> tuple[str, ...] | None:
    """Returns a module's kernels from its newest readable image, or None if they cannot be read."""
    readable = [image for image in module.images if image.payload and not image.unreadable]
    if not readable:
        return None
    image = max(readable, key=_newest_machine_code)
    load(library, module, [image])
    return tuple(image.contents.kernels) if image.contents else None


def _newest_machine_code(image: Image) -> tuple[bool, list[int]]:
    return not image.code.portable, _numbers(image.code.architecture)


def _numbers(architecture: str) -> list[int]:
    return [int(digits) for digits in _NUMBER.findall(architecture)]


def _doubt(plan: LoadPlan, lack: Lack) -> str | None:
    if plan.library.problems:
        return "the file is damaged, and the code may be in the part that was lost"
    if any(module.opaque for module in plan.library.modules):
        return "it also holds code of a kind that launchfit cannot read, which may load there"
    return (
        "the library may pick its kernels by GPU; a dry run shows whether these are launched"
        if lack == "unsettled"
        else None
    )


def _oldest_driver(plan: LoadPlan, gpu: Gpu, modules: Iterable[Module]) -> Driver | None:
    if not vendor_of(gpu.target).has_known_drivers:
        return None
    signatures = {plan.signatures[module] for module in modules}
    releases = [release for codes in signatures if (release := oldest_release(codes, gpu, plan.toolkit))]
    return _driver(max(releases)) if releases else None


def _driver(release: Version) -> Driver:
    return Driver(f"{release[0]}.{release[1]}", branch(release))


def _architectures(modules: Iterable[Module]) -> tuple[str, ...]:
    codes = {image.code for module in modules for image in module.images}
    ordered = sorted(codes, key=lambda code: (code.portable, _numbers(code.architecture), code.architecture))
    return tuple(dict.fromkeys(code.architecture for code in ordered))


def find_alternatives(plans: Sequence[LoadPlan], judged: Sequence[Covered]) -> list[list[Covered]]:
    """Groups libraries whose paths differ only in a tag such as `cuda118`, and notes which covers which."""
    groups = defaultdict(list)
    for plan, entry in zip(plans, judged, strict=True):
        path = entry.record.file
        if plan.library.loose:
            # Caches give each build a folder of its own, and PTX is kept beside its cubin.
            path = path.rpartition("/")[2].rpartition(".")[0] or path
        groups[_BUILD_TAG.sub("*", path.lower())].append(entry)
    for pattern, group in groups.items():
        if len(group) == 1:
            continue
        for entry in group:
            entry.record = replace(entry.record, alternative_of=pattern.rpartition("/")[2])
        for name in {name for entry in group for name in entry.shortfalls}:
            best = _best(group, name)
            assert best is not None
            for entry in group:
                if name in entry.shortfalls and entry.record.coverage[name] != best.coverage[name]:
                    entry.shortfalls[name] = replace(entry.shortfalls[name], covered_by=best.file)
    return list(groups.values())


def _best(group: Sequence[Covered], gpu: str) -> LibraryRecord | None:
    """Returns the alternative that covers a GPU best. Of equals, it is the one for the oldest driver."""

    def badness(record: LibraryRecord) -> tuple[int, bool, Version]:
        driver = record.oldest_driver.get(gpu)
        return (
            -COVERAGE_ORDER.index(record.coverage[gpu]),
            not driver,
            parse_release(driver.cuda if driver else None),
        )

    return min((entry.record for entry in group if gpu in entry.record.coverage), key=badness, default=None)


def overall(
    groups: Sequence[Sequence[Covered]], gpu: str, *, lacking: bool = False
) -> tuple[Coverage, Driver | None]:
    """Returns the coverage and the driver for all groups together, counting the best of each.

    `lacking` adds a part with no code at all.
    """
    needed = [record for group in groups if (record := _best(group, gpu))]
    kinds = {record.coverage[gpu] for record in needed}
    if lacking or not kinds:
        kinds.add("none")
    coverage = "partial" if "none" in kinds and len(kinds) > 1 else min(kinds, key=COVERAGE_ORDER.index)
    drivers = [record.oldest_driver[gpu] for record in needed if gpu in record.oldest_driver]
    return coverage, max(drivers, key=lambda driver: parse_release(driver.cuda), default=None)
