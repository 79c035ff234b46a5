"""Judges whether each package runs, and whether the whole input does, from their libraries."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from launchfit.commands.inspect.coverage import Covered, find_alternatives, judge_library, overall
from launchfit.commands.inspect.purpose import is_for_other_gpus
from launchfit.evidence.binary.library import Package
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.facts.shortfall import Shortfall
from launchfit.model.drivers import Driver, parse_release
from launchfit.model.loading import ARM, Coverage, Gpu, comes_with_arm
from launchfit.results.inspection import LibraryRecord, PackageRecord, Runs
from launchfit.rules.steps import steps, together

Groups = list[list[Covered]]
"""Libraries that are all needed, each with its alternatives."""

_COMPILES_FOR_ANY_VENDOR = re.compile(r"(pytorch[-_])?triton([-_]\w+)?|tilelang", re.IGNORECASE)
_SLOW_START = "expect a slow first start, while the driver compiles it"


class Verdicts(Struct):
    libraries: tuple[LibraryRecord, ...]
    packages: tuple[PackageRecord, ...]
    coverage: dict[str, Coverage]
    oldest_driver: dict[str, Driver]
    runs: dict[str, Runs]
    steps: dict[str, tuple[str, ...]]
    shortfalls: list[tuple[Shortfall, Gpu]]


class _PackageStatus(NamedTuple):
    """How one package fares on one GPU."""

    runs: Runs
    lacks: list[Shortfall]


def judge_coverage(plans: Sequence[LoadPlan], gpus: Sequence[Gpu], first_input: str) -> Verdicts:
    judged = [judge_library(plan) for plan in plans]
    groups = find_alternatives(plans, judged)
    _mark_separate_libraries_harmless(plans, judged)
    # A cache is filled again on another GPU, so what it lacks is no fault.
    shipped = [group for group in groups if not all(entry.record.cache for entry in group)]
    owned = _by_package(shipped)
    foreign = {
        (package, gpu.name): (_other_vendors(package, owned, gpu, first_input), gpu)
        for package, own in owned.items()
        for gpu in gpus
        if not (_serves(own, gpu) or _compiles(package))
    }
    shortfalls = [
        (entry.shortfalls[gpu.name], gpu)
        for entry in judged
        for gpu in gpus
        if gpu.name in entry.shortfalls and not entry.record.cache
    ]
    lacking = {gpu.name for shortfall, gpu in foreign.values() if not shortfall.covered_by}
    verdicts = {
        gpu.name: overall(shipped or groups, gpu.name, lacking=gpu.name in lacking) for gpu in gpus if plans
    }
    statuses = {
        gpu.name: {
            package: _PackageStatus("no", [absent[0]])
            if (absent := foreign.get((package, gpu.name)))
            else _package_status(own, gpu)
            for package, own in owned.items()
        }
        for gpu in (gpus if plans else ())
    }
    packages = [_record(package, own, gpus, statuses) for package, own in owned.items() if package]
    return Verdicts(
        libraries=tuple(entry.record for entry in judged),
        packages=tuple(sorted(packages, key=lambda record: (record.name.lower(), record.version))),
        coverage={name: kind for name, (kind, _) in verdicts.items()},
        oldest_driver={name: driver for name, (_, driver) in verdicts.items() if driver},
        runs={name: _whole_input_runs(own) for name, own in statuses.items()},
        steps={
            gpu.name: found for gpu in gpus if (found := steps(_by_choice(statuses.get(gpu.name, {})), gpu))
        },
        shortfalls=[*shortfalls, *foreign.values()],
    )


def _compiles(package: Package | None) -> bool:
    return bool(package and _COMPILES_FOR_ANY_VENDOR.fullmatch(package.name))


def _mark_separate_libraries_harmless(plans: Sequence[LoadPlan], judged: Sequence[Covered]) -> None:
    siblings = defaultdict(list)
    for plan in plans:
        siblings[plan.library.package].append(plan)
    for plan, entry in zip(plans, judged, strict=True):
        # Of alternatives, one must load.
        for gpu in () if entry.record.alternative_of else plan.gpus:
            shortfall = entry.shortfalls.get(gpu.name)
            if not shortfall or shortfall.coverage != "none" or shortfall.host or shortfall.driver_needed:
                continue
            if is_for_other_gpus(plan, siblings[entry.package], gpu.target):
                harmless_because = (
                    "it is a separate library for other GPUs; what only it does is missing there"
                )
                entry.shortfalls[gpu.name] = replace(shortfall, harmless_because=harmless_because)


def _by_package(groups: Groups) -> dict[Package | None, Groups]:
    """Splits the groups by package. Libraries in no package are listed under None."""
    owned: dict[Package | None, Groups] = defaultdict(list)
    for group in groups:
        parts = defaultdict(list)
        for entry in group:
            parts[entry.package].append(entry)
        for package, part in parts.items():
            owned[package].append(part)
    return owned


def _entries(groups: Groups) -> list[Covered]:
    return [entry for group in groups for entry in group]


def _serves(groups: Groups, gpu: Gpu) -> bool:
    return any(gpu.name in entry.record.coverage for entry in _entries(groups))


def _other_vendors(
    package: Package | None, owned: dict[Package | None, Groups], gpu: Gpu, first_input: str
) -> Shortfall:
    """Returns the shortfall of a package that has no code at all for a GPU's vendor.

    No single library is at fault, so it names the package or the input.
    """
    entries = _entries(owned[package])
    builds = (other for other in owned if package and other and other.name == package.name)
    file = (
        entries[0].record.file if package and package.installed else package.root if package else first_input
    )
    return Shortfall(
        file=file,
        package=package.name if package else None,
        coverage="none",
        architectures=tuple(dict.fromkeys(name for entry in entries for name in entry.record.architectures)),
        other_vendor=True,
        doubt="a part of it could not be read" if any(entry.damaged for entry in entries) else None,
        covered_by=next((other.root for other in builds if _serves(owned[other], gpu)), None),
    )


def _package_status(groups: Groups, gpu: Gpu) -> _PackageStatus:
    """Returns how a package fares on a GPU. Of each group's alternatives, the easiest to mend counts."""
    lacks: list[Shortfall] = []
    parts: list[Runs] = []
    for group in groups:
        own = [_lack(entry, gpu) for entry in group if gpu.name in entry.record.coverage]
        if lack := min(own, key=_trouble, default=None):
            lacks.append(lack)
            parts.append(
                "no" if lack.coverage == "none" and not (lack.doubt or lack.needs_xnack) else "partly"
            )
        elif any(entry.record.coverage.get(gpu.name, "none") != "none" for entry in group):
            parts.append("yes")
    return _PackageStatus(together(parts), lacks)


def _lack(entry: Covered, gpu: Gpu) -> Shortfall | None:
    record = entry.record
    if comes_with_arm(gpu.target) and record.host not in (None, ARM):
        return Shortfall(
            file=record.file, coverage="none", architectures=record.architectures, host=record.host
        )
    shortfall = entry.shortfalls.get(gpu.name)
    return None if shortfall is None or shortfall.harmless_because else shortfall


def _trouble(lack: Shortfall | None) -> tuple[int, tuple[int, int]]:
    if lack is None:
        return 0, (0, 0)
    if lack.driver_needed:
        return 2, parse_release(lack.driver_needed.cuda)
    return 1 if lack.doubt or lack.needs_xnack else 3 if lack.coverage == "partial" else 4, (0, 0)


def _choice(package: Package | None) -> str:
    return package.chosen_as or package.name if package and package.installed else ""


def _by_choice(statuses: dict[Package | None, _PackageStatus]) -> dict[str, list[Shortfall]]:
    lacking: dict[str, list[Shortfall]] = defaultdict(list)
    for package, status in statuses.items():
        lacking[_choice(package)] += (
            lack for lack in status.lacks if not (lack.other_vendor and lack.covered_by)
        )
    return lacking


def _whole_input_runs(statuses: dict[Package | None, _PackageStatus]) -> Runs:
    """Returns whether the whole input runs.

    A package that does not run takes with it those that came with it.
    """
    choices: dict[str, list[Runs]] = defaultdict(list)
    broken = set()
    for package, status in statuses.items():
        if not any(lack.other_vendor and lack.covered_by for lack in status.lacks):
            choices[_choice(package)].append(status.runs)
            broken |= {package.name} if package and status.runs == "no" else set()
    return together("no" if name in broken else together(own) for name, own in choices.items())


def _record(
    package: Package,
    groups: Groups,
    gpus: Sequence[Gpu],
    statuses: dict[str, dict[Package | None, _PackageStatus]],
) -> PackageRecord:
    verdicts = {gpu.name: overall(groups, gpu.name) for gpu in gpus}
    coverage: dict[str, Coverage] = {
        gpu.name: "jit" if _compiles(package) and not _serves(groups, gpu) else verdicts[gpu.name][0]
        for gpu in gpus
    }
    advice = {}
    for gpu in (gpu for gpu in gpus if gpu.named and not package.chosen_as):
        lacks = (
            _by_choice(statuses[gpu.name])[package.name]
            if package.installed
            else statuses[gpu.name][package].lacks
        )
        is_slow = verdicts[gpu.name][0] == "jit"
        if words := "; ".join(steps({"": lacks}, gpu)) or (_SLOW_START if is_slow else None):
            advice[gpu.name] = words
    return PackageRecord(
        name=package.name,
        version=package.version,
        coverage=coverage,
        runs={gpu.name: statuses[gpu.name][package].runs for gpu in gpus},
        oldest_driver={name: driver for name, (_, driver) in verdicts.items() if driver},
        advice=advice,
        installed=package.installed,
        required_by=package.chosen_as,
        files=tuple(sorted(entry.record.file for entry in _entries(groups))),
    )
