"""Turns the launches of dry runs into facts. The same call on several targets becomes one launch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from math import prod
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from launchfit.errors import LaunchfitError
from launchfit.evidence.binary import amdgpu, cubin
from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.window import Window
from launchfit.evidence.python.guest.libraries import LIBRARIES
from launchfit.evidence.python.guest.protocol import Launched, Line
from launchfit.facts.build import DeviceCode, Refused
from launchfit.facts.dry_launch import DryLaunch, LaunchContext
from launchfit.facts.kernel import Build, Evidence, KernelFacts, NoImage
from launchfit.facts.site import LaunchSite, exact_sizes, largest_blocks
from launchfit.model.code import Contents, Figures
from launchfit.model.launch import Launch
from launchfit.model.loading import base_name
from launchfit.place import Place
from launchfit.targets import Target
from launchfit.targets.products import Product


@dataclass(frozen=True)
class LoadedKernel:
    """A kernel of compiled code, as the target's driver would load it."""

    symbol: str
    file: str
    architecture: str = ""
    figures: Figures | None = None
    lacking: str | None = None
    """The reason that it has no figures, though it loads."""
    images: tuple[str, ...] = ()
    """The architectures that its module is built for, if none of them loads."""
    works_on: tuple[str, ...] = ()
    """The architectures on which it has a body, if it is a stub here."""


@dataclass(frozen=True, kw_only=True)
class CompiledLaunch(Launched):
    """A launch that the stand-in GPU saw."""

    code: LoadedKernel


def place_of(line: Line) -> Place:
    """Returns a line as a place, relative to the current folder if it lies there."""
    path = Path(line.file)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return Place(str(shown) if line.file else "", line.number)


class TargetLaunch(NamedTuple):
    """A launch on one target, and the products of that target that make it."""

    event: Launched
    products: tuple[Product, ...]


def dry_launches(runs: Iterable[tuple[Target, Product, list[Launched]]], *, spills: bool) -> list[DryLaunch]:
    """Returns the launches of all runs, merged across targets.

    With `spills`, the rules may report every kernel that spills.
    """
    made: dict[Target, dict[object, list[TargetLaunch]]] = defaultdict(lambda: defaultdict(list))
    for target, product, events in runs:
        for event in events:
            code = event.code if isinstance(event, CompiledLaunch) else event.binary
            made[target][_call(event), _launch(event), code, event.refusal].append(
                TargetLaunch(event, (product,))
            )
    calls: dict[object, dict[Target, list[TargetLaunch]]] = defaultdict(lambda: defaultdict(list))
    for target, alike in made.items():
        for seen in map(_merge_repeats, alike.values()):
            calls[_call(seen.event)][target].append(seen)
    # Each target's nth launch from one call goes with the others' nth.
    return [
        _dry_launch(
            {target: seen for target, seen in zip(by_target, row, strict=True) if seen}, spills=spills
        )
        for by_target in calls.values()
        for row in zip_longest(*by_target.values())
    ]


def _call(event: Launched) -> object:
    return (
        event.kernel,
        event.definition,
        event.calls[:1],
        event.operator,
        event.configuration,
        event.arguments,
    )


def _merge_repeats(alike: list[TargetLaunch]) -> TargetLaunch:
    """Merges the repeats of a launch, preferring one that is neither caught nor in doubt."""
    events = (seen.event for seen in alike)
    event = min(
        events, key=lambda launch: (bool(launch.recovery), bool(launch.doubted_since), not launch.tuned)
    )
    return TargetLaunch(event, tuple(dict.fromkeys(seen.products[0] for seen in alike)))


def _launch(event: Launched) -> Launch:
    return Launch(
        event.block,
        event.grid,
        event.dynamic_smem,
        event.smem_opt_in,
        event.cluster,
        event.large_clusters,
        event.preferred_cluster,
        event.carve_out,
    )


def _is_skipped(event: Launched, target: Target) -> bool:
    """Returns whether Triton would silently skip the launch.

    It multiplies a grid's sides as `int`, and launches only if the product is positive (for AMD, not 0).
    """
    blocks = prod(event.grid)
    return (
        event.library == "Triton"
        and blocks > 0
        and not 0 < blocks % 2**32 < 2 ** (31 + (target.vendor == "amd"))
    )


def _dry_launch(made: Mapping[Target, TargetLaunch], *, spills: bool) -> DryLaunch:
    events = {target: seen.event for target, seen in made.items()}
    first = next(iter(events.values()))
    place, *callers = map(place_of, first.calls or (Line("", 0),))
    kernel = KernelFacts(
        name=first.kernel,
        place=place_of(first.definition) if first.definition else None,
        targets=list(made),
        provides=Evidence.LAUNCHES | Evidence.JIT if spills else Evidence.LAUNCHES,
        products={target.base: seen.products for target, seen in made.items()},
    )
    sizes = {}
    for target, event in events.items():
        if refusal := event.refusal:
            frames = (place_of(refusal.line),) if refusal.line else ()
            kernel.refused[target.name] = Refused(
                message=refusal.message, frames=frames, static_smem=refusal.static_smem
            )
        else:
            _add_build(kernel, event, target)
            sizes[target.name] = replace(
                exact_sizes(_launch(event)),
                cooperative=event.cooperative,
                is_skipped=_is_skipped(event, target),
            )
    kernel.sites = [LaunchSite(kernel=kernel.name, place=place, sizes=sizes)]
    kernel.largest_block = largest_blocks(kernel.sites)
    return DryLaunch(
        kernel=kernel,
        library=first.library,
        advice=next((library.advice for library in LIBRARIES if library.name == first.library), {}),
        operator=first.operator,
        configuration=first.configuration,
        arguments=first.arguments,
        callers=tuple(callers),
        on={target.name: _circumstances(event) for target, event in events.items()},
    )


def _circumstances(event: Launched) -> LaunchContext:
    return LaunchContext(
        launch=None if event.refusal or event.is_foretold else _launch(event),
        tuned=event.tuned,
        recovery=event.recovery,
        raises=event.raises,
        cure=event.cure,
        doubted_since=place_of(event.doubted_since) if event.doubted_since else None,
    )


def _add_build(kernel: KernelFacts, event: Launched, target: Target) -> None:
    if not isinstance(event, CompiledLaunch):
        kernel.builds[target.name] = _build(event, target)
        kernel.builds[target.name].unmet_scratch = event.unmet_scratch
    elif event.code.images:
        kernel.no_image = {**kernel.no_image, target.name: NoImage(event.code.images, True, event.code.file)}
    elif event.code.figures:
        build = Build.shipped(event.symbol, event.code.figures, event.code.architecture, target)
        if base_name(event.code.architecture) != target.base:
            kernel.origins = {
                **kernel.origins,
                target.name: f"the code for {event.code.architecture}, which that GPU loads",
            }
        build.works_on, kernel.builds[target.name] = event.code.works_on, build
    else:
        kernel.builds[target.name] = Build(
            target=target, code=DeviceCode(symbol=event.symbol), lacking=event.code.lacking
        )


def _build(event: Launched, target: Target) -> Build:
    build = build_of(event.symbol, event.binary, prod(event.block), target)
    if event.library == "Triton" and build.usage and not build.usage.spill_bytes:
        # A cubin does not count spills, but Triton has nothing else to put on the stack.
        build.usage = replace(build.usage, spill_bytes=build.usage.stack or 0)
    return build


def build_of(symbol: str, binary: str | None, threads: int, target: Target) -> Build:
    """Returns a kernel's build from its binary.

    A kernel with no machine code was compiled for a block of `threads`.
    """
    if binary is None:
        return Build(target=target, code=DeviceCode(symbol=symbol, launch_bound=threads), is_sketch=True)
    architecture, contents = _machine_code(binary, target.vendor)
    if contents is None or symbol not in contents.kernels:
        return Build(target=target, code=DeviceCode(symbol=symbol), lacking="its module has no such kernel")
    return Build.shipped(symbol, contents.kernels[symbol], architecture, target)


@lru_cache(maxsize=256)
def _machine_code(path: str, vendor: str) -> tuple[str, Contents | None]:
    try:
        data = Path(path).read_bytes()
        window = Window.of_buffer(data, len(data))
        if vendor == "nvidia":
            return cubin.identify(window).architecture, cubin.read(data, len(data))
        architecture = amdgpu.identify(window).architecture
        return architecture, amdgpu.read(data, len(data), architecture)
    except (OSError, Damaged) as error:
        raise LaunchfitError(f"cannot read {path} ({error}); `launchfit cache clear` removes it") from error
