"""Compares each kernel across its module: where its ceiling drops, and where it is a stub."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

from launchfit.evidence.binary.library import Image, Module
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.facts.risks import Ceiling, Drop, Risks, StubKernel
from launchfit.model.code import Figures, Stub
from launchfit.model.judge import max_threads
from launchfit.model.kernel import Kernel
from launchfit.model.loading import base_name
from launchfit.targets import Target, known_targets

_Risk = TypeVar("_Risk", Drop, StubKernel)
_NAME_PART = re.compile(r"L?(\d{1,4})")
_STUB, _UNKNOWN, _ABSENT = -1, -2, -3
_NO_CEILING = {_STUB, _UNKNOWN, _ABSENT}


class _Ceilings(dict[Figures, int]):
    """Maps a kernel's figures to its largest block on one target. Few kernels differ in what decides it."""

    def __init__(self, target: Target | None) -> None:
        self._target = target
        self._known: dict[tuple[int, int | None], int] = {}

    def largest(self, kernel: Kernel) -> int | None:
        if self._target is None:
            # AMD's compiler always fits the bound, so that holds for generic and unknown targets too.
            return kernel.launch_bound if kernel.wave_size else None
        key = kernel.registers, kernel.wave_size
        if key not in self._known:
            self._known[key] = max_threads(Kernel(kernel.registers, wave_size=kernel.wave_size), self._target)
        return min(self._known[key], kernel.launch_bound or self._known[key])

    def __missing__(self, figures: Figures) -> int:
        threads = self.largest(figures.kernel) if figures.kernel else None
        self[figures] = found = _STUB if figures.stub else _UNKNOWN if threads is None else threads
        return found


@cache
def ceilings(target: Target | None) -> _Ceilings:
    return _Ceilings(target)


def own_target(architecture: str, plan: LoadPlan) -> Target | None:
    """Returns the target that machine code was built for, if it is known. A user's own file comes first."""
    name = base_name(architecture)
    candidates = (*(gpu.target for gpu in plan.gpus), *known_targets())
    return next((target for target in candidates if target.base == name), None)


def running(plan: LoadPlan, index: int) -> Iterator[tuple[str, Target, Image]]:
    """Yields what each GPU runs of one module."""
    for gpu in plan.gpus:
        if images := plan.loaded[gpu.name][index]:
            yield gpu.name, gpu.target, images[0]


def may_hold(image: Image, wanted: Callable[[str], bool] | None) -> bool:
    """Returns whether an image has a wanted kernel, or has not been read."""
    return image.contents is None or any(map(wanted or bool, image.contents.kernels))


def is_worth_comparing(plan: LoadPlan, index: int) -> bool:
    """Returns whether registers limit any of a module's kernels, so that its other code objects could show a
    drop.
    """
    return any(
        _is_limited_by_registers(figures, ceilings(target)[figures], target)
        for _, target, image in running(plan, index)
        if image.contents
        for figures in set(image.contents.kernels.values())
    )


def _is_limited_by_registers(figures: Figures, threads: int, target: Target) -> bool:
    if figures.kernel is None or figures.kernel.required_block:
        return False
    return (
        0 <= threads < min(figures.launch_bound or target.max_threads_per_block, target.max_threads_per_block)
    )


class _CeilingTable:
    """One code object, and the GPUs that run it with the same ceilings."""

    def __init__(self, name: str, target: Target | None, image: Image) -> None:
        self.names = [name]
        self.target = target
        self.kernels = image.contents.kernels if image.contents else {}
        threads = map(ceilings(target).__getitem__, self.kernels.values())
        self.threads = dict(zip(self.kernels, threads, strict=True))


def find_risks(plans: Sequence[LoadPlan], wanted: Callable[[str], bool] | None, kernel_count: int) -> Risks:
    drops: dict[tuple[str, str], Drop] = {}
    stubs: dict[tuple[str, str, str], StubKernel] = {}
    limited: set[str] = set()
    unknown: dict[str, None] = {}
    for plan in plans:
        for index, module in enumerate(plan.library.modules):
            runs = list(running(plan, index))
            unknown |= {
                name: None for name, _, image in runs if image.code.portable and may_hold(image, wanted)
            }
            if not runs:
                continue
            asked = _asked_builds(runs)
            builds = asked + _other_builds(plan, module, [image for _, _, image in runs])
            for symbol in sorted(filter(wanted, _differing_kernels(builds))):
                key = module.file, symbol
                threads = [build.threads.get(symbol, _ABSENT) for build in builds]
                for risk in _stub_kernels(*key, asked, threads) if _STUB in threads else ():
                    stubs[*key, risk.stub] = risk
                if len({*threads} - _NO_CEILING) > 1 and (drop := _drop(*key, asked, builds)):
                    drops[key] = min(drop, drops.get(key, drop), key=_severity)
            if module.launch is None:
                limited.update(filter(wanted, _limited(asked[0])))
    return Risks(
        drops=_by_template(sorted(drops.values(), key=_severity)),
        stubs=tuple(sorted(_by_template(stubs.values()), key=len, reverse=True)),
        kernel_count=kernel_count,
        limited_count=len(limited - {symbol for _, symbol in drops}),
        unknown_on=tuple(unknown),
    )


def _asked_builds(runs: Sequence[tuple[str, Target, Image]]) -> list[_CeilingTable]:
    builds: dict[tuple[Image, int, int], _CeilingTable] = {}
    for name, target, image in runs:
        key = image, target.registers_per_block, target.registers_per_sm
        if key in builds:
            builds[key].names.append(name)
        else:
            builds[key] = _CeilingTable(name, target, image)
    return list(builds.values())


def _other_builds(plan: LoadPlan, module: Module, in_use: Sequence[Image]) -> list[_CeilingTable]:
    return [
        _CeilingTable(image.code.architecture, own_target(image.code.architecture, plan), image)
        for image in module.images
        if image.contents and image not in in_use and not image.code.portable
    ]


def _differing_kernels(builds: Sequence[_CeilingTable]) -> set[str]:
    """Returns the kernels whose ceilings differ between builds, or the stubs if there is only one build."""
    first, *others = (build.threads for build in builds)
    if not others:
        return {symbol for symbol, threads in first.items() if threads == _STUB}
    return {symbol for other in others if other != first for symbol, _ in other.items() ^ first.items()}


def _limited(build: _CeilingTable) -> list[str]:
    assert build.target is not None
    table = ceilings(build.target)
    held = {
        figures
        for figures in set(build.kernels.values())
        if _is_limited_by_registers(figures, table[figures], build.target)
    }
    return [symbol for symbol, figures in build.kernels.items() if figures in held] if held else []


def _stub_kernels(
    file: str, symbol: str, asked: Sequence[_CeilingTable], threads: Sequence[int]
) -> list[StubKernel]:
    """Returns one record for each kind of stub: a kernel may be empty on old GPUs and trap on others."""
    by_kind: dict[Stub, list[str]] = {}
    for build, ceiling in zip(asked, threads, strict=False):
        if ceiling == _STUB and (kind := build.kernels[symbol].stub):
            by_kind.setdefault(kind, []).extend(build.names)
    elsewhere = bool({*threads} - {_STUB, _ABSENT})
    return [
        StubKernel(file, symbol, kind, tuple(on), body_elsewhere=elsewhere) for kind, on in by_kind.items()
    ]


def _names(builds: Iterable[_CeilingTable]) -> tuple[str, ...]:
    return tuple([name for build in builds for name in build.names])


def _drop(
    file: str, symbol: str, asked: Sequence[_CeilingTable], builds: Sequence[_CeilingTable]
) -> Drop | None:
    asked, builds = (
        [build for build in group if build.threads.get(symbol, _ABSENT) >= 0] for group in (asked, builds)
    )
    if not asked:
        return None
    worst = min(asked, key=lambda build: build.threads[symbol])
    figures, least = worst.kernels[symbol], worst.threads[symbol]
    better = [build for build in builds if build.threads[symbol] > least]
    if not better or (figures.kernel and figures.kernel.required_block):
        return None
    alike = [build for build in better if build.kernels[symbol].code_size_bits >= figures.code_size_bits - 1]
    most = max(build.threads[symbol] for build in alike or better)
    return Drop(
        file,
        symbol,
        "bound" if least == figures.launch_bound else "registers",
        _ceiling(symbol, least, asked),
        _ceiling(symbol, most, alike or better),
        _names(build for build in asked if build.threads[symbol] < most),
        like_for_like=bool(alike),
    )


def _ceiling(symbol: str, threads: int, builds: Sequence[_CeilingTable]) -> Ceiling:
    alike = [build for build in builds if build.threads.get(symbol) == threads]
    registers = max(build.kernels[symbol].registers or 0 for build in alike)
    return Ceiling(threads, registers, tuple(dict.fromkeys(_names(alike))))


def _severity(drop: Drop) -> tuple[bool, bool, float, int]:
    """Returns a sort key that puts the most serious drop first.

    A launch bound is deliberate, and the host usually knows it. A register limit surprises the author.
    """
    return (
        drop.cause == "bound",
        not drop.like_for_like,
        drop.lowest.threads / drop.highest.threads,
        drop.lowest.threads,
    )


def _by_template(risks: Iterable[_Risk]) -> tuple[tuple[_Risk, ...], ...]:
    groups = defaultdict(list)
    for risk in risks:
        kind = risk.cause if isinstance(risk, Drop) else risk.stub
        groups[risk.file, _template_part(risk.symbol), kind].append(risk)
    return tuple(tuple(group) for group in groups.values())


def _template_part(symbol: str) -> str:
    """Returns a mangled name up to its template arguments: much cheaper to find than to demangle."""
    start = symbol.find("_Z")
    if start < 0:
        return symbol
    position = start + 2 + symbol.startswith("N", start + 2)
    while part := _NAME_PART.match(symbol, position):
        position = part.end() + int(part[1])
    return symbol[start:position] if symbol.startswith("I", position) else symbol
