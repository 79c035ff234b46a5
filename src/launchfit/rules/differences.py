"""Lists what differs on one GPU from another that the user owns. Rows with one cause fold into one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from launchfit.cpp.names import short_name, template_name
from launchfit.facts.difference import FlippedGuard, Profile
from launchfit.facts.dry_launch import DryLaunch
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.facts.site import Sizes
from launchfit.model.judge import blocks_per_sm, max_threads
from launchfit.model.limits import divide_up, shape
from launchfit.place import Place
from launchfit.results.report import Difference, DifferenceKind
from launchfit.rules import blame
from launchfit.rules.findings import Show
from launchfit.rules.size_text import differing_sizes

_ORDER = ("dispatch", "image", "spills", "emulated", "guard", "occupancy", "sizes", "registers")
"""The topics, with the most important first."""
_KINDS: dict[str, DifferenceKind] = {
    "dispatch": "dispatch",
    "sizes": "dispatch",
    "image": "image",
    "guard": "guard",
}
_MOST_NAMED, _LONGEST_NAME, _LONGEST_GUARD = 2, 48, 90
_QUALIFIER = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")
_FEW_REGISTERS, _LITTLE_OCCUPANCY = 8, 0.9
"""The thresholds for a difference. Anything smaller is noise from the compiler's heuristics."""


class Row(NamedTuple):
    target: str
    topic: str
    place: Place | None
    text: str
    weight: float = 0
    subject: str = ""
    """What the row is about. Of rows that fold together, the heaviest is shown and the rest are counted."""
    cause: str = ""
    """A key that replaces the place when folding, so that rows from many places can become one."""


def fold(rows: Iterable[Row], targets: Sequence[str], show: Show = str) -> tuple[Difference, ...]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.target, row.topic, row.cause or (row.place and (row.place.file, row.place.line))].append(
            row
        )
    folded = []
    for group in groups.values():
        first, others = max(group, key=lambda row: row.weight), len({row.subject for row in group}) - 1
        folded.append(first._replace(text=f"{first.text} (and {others:,} more like it)") if others else first)
    folded.sort(
        key=lambda row: (
            targets.index(row.target),
            _ORDER.index(row.topic),
            -row.weight,
            row.place or Place(""),
        )
    )
    return tuple(
        Difference(
            target=row.target,
            kind=_KINDS.get(row.topic, "figures"),
            file=show(row.place.file) if row.place and row.place.file else None,
            line=row.place.line or None if row.place else None,
            text=row.text,
        )
        for row in folded
    )


def _label(name: str, longest: int) -> str:
    """Returns a kernel's name without namespaces, and without template arguments that are too long."""
    label = _QUALIFIER.sub("", short_name(name))
    return label if len(label) <= longest else f"{label.partition('<')[0][:longest]}<...>"


def of_guard(guard: FlippedGuard, target: str, owned: str) -> Row:
    test = guard.text if len(guard.text) <= _LONGEST_GUARD else guard.text[: _LONGEST_GUARD - 3] + "..."
    text = f"{test} is {'true' if guard.holds else 'false'}, unlike on {owned}"
    if guard.followers:
        text += f"; guards that follow from it: {len(guard.followers):,}"
    return Row(
        target, "guard", guard.place, text, guard.lines + sum(follower.lines for follower in guard.followers)
    )


def of_figures(name: str, place: Place | None, new: Profile, old: Profile, cause: str = "") -> Iterator[Row]:
    """Yields the gravest way in which a kernel is worse off."""
    kernel, owned, now, before = (
        _label(name, _LONGEST_NAME),
        old.target.name,
        _occupancy(new),
        _occupancy(old),
    )
    registers = f"{new.registers} registers"
    if new.spill_bytes > old.spill_bytes:
        topic, weight = "spills", float(new.spill_bytes - old.spill_bytes)
        text = f"{kernel} spills {new.spill_bytes:,} bytes, against {old.spill_bytes:,} on {owned}"
    elif now is not None and before and now < before * _LITTLE_OCCUPANCY:
        topic, weight = "occupancy", 1 - now / before
        text = (
            f"{kernel} fills {now:.0%} of an SM with {new.threads:,} threads of {registers}, "
            f"against {before:.0%} with {old.threads:,} of {old.registers} on {owned}"
        )
    elif new.target.vendor == old.target.vendor and new.registers >= old.registers + _FEW_REGISTERS:
        topic, weight = "registers", new.registers / old.registers if old.registers else 0
        text = f"{kernel} takes {registers}, against {old.registers} on {owned}"
    else:
        return
    yield Row(new.target.name, topic, place, text, weight, name, cause)


def _occupancy(profile: Profile) -> float | None:
    if not profile.threads:
        return None
    target = profile.target
    warps = divide_up(profile.threads, profile.kernel.wave_size or target.warp_size)
    blocks = blocks_per_sm(profile.kernel, profile.threads, profile.smem, target)
    return blocks * warps / (target.max_threads_per_sm // target.warp_size)


def _profile(kernel: KernelFacts, build: Build | None) -> Profile | None:
    if not (build and build.usage and build.code.body.kind == "works" and blame.may_run(kernel, build)):
        return None
    launches = [sizes for _, sizes in kernel.launches_on(build.target)]
    # The top of a range may be no block that is ever launched, so only a size with a witness counts.
    reached = (span.reached or 0 for sizes in launches for span in sizes.threads)
    largest = max_threads(build.usage.kernel, build.target)
    threads = max((size for size in reached if size <= largest), default=0)
    smem = max((span.low for sizes in launches for span in sizes.smem), default=0)
    usage = build.usage
    return Profile(build.target, usage.kernel, usage.registers, usage.spill_bytes, threads or None, smem)


def of_kernel(new: KernelFacts, target: str, old: KernelFacts | None, owned: str) -> Iterator[Row]:
    """Yields the differences of one kernel, where `new` and `old` are its facts for the two GPUs."""
    build, was = new.builds.get(target), old.builds.get(owned) if old else None
    place = new.place or next((site.place for site in new.sites), None)
    if missing := new.no_image.get(target):
        text = f"there is no code for it, only for {', '.join(missing.images)}"
        yield Row(target, "image", place, text, 1, new.name, text)
    elif (
        (origin := new.origins.get(target))
        and origin != (old and old.origins.get(owned))
        and "rebuild" not in origin
    ):
        yield Row(target, "image", place, f"{template_name(new.name)} runs {origin}", 0, new.name, origin)
    if not (build and blame.may_run(new, build)):
        return
    if old and (ours := _profile(new, build)) and (theirs := _profile(old, was)):
        yield from of_figures(new.name, place, ours, theirs)
    native = (
        {use.feature for use in was.code.body.uses if was.target.features.get(use.feature) == "native"}
        if was
        else set()
    )
    emulated = {
        use.feature for use in build.code.body.uses if build.target.features.get(use.feature) == "emulated"
    } & native
    for use in new.lazy.located(new, build.target).uses if emulated else ():
        if use.feature in emulated:
            text = f"{use.instruction} is emulated, and native on {owned}"
            yield Row(target, "emulated", next(iter(use.frames), place), text, 0, new.name)


def of_dispatch(
    new: Sequence[KernelFacts], target: str, old: Sequence[KernelFacts], owned: str
) -> Iterator[Row]:
    """Compares the launches of one program's kernels."""

    def made(kernels: Sequence[KernelFacts], gpu: str) -> dict[tuple[str, Place], Sizes]:
        return {
            (kernel.name, site.place): site.sizes[gpu]
            for kernel in kernels
            for site in kernel.sites
            if gpu in site.sizes and not site.unread
        }

    ours, theirs = made(new, target), made(old, owned)
    excluding_branches = {
        (kernel.name, site.place, gpu): fork
        for kernel in (*new, *old)
        for site in kernel.sites
        for gpu, fork in site.excluding_branches.items()
    }
    parted: dict[Place, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (own, other, absent_on) in enumerate(((ours, theirs, owned), (theirs, ours, target))):
        for name, place in (launch for launch in own if launch not in other):
            fork = excluding_branches.get((name, place, absent_on), place)
            parted[Place(fork.file, fork.line)][side].append(name)
    for place, (gained, lost) in parted.items():
        yield _other_kernels(place, gained, target, lost, owned)
    for (name, place), sizes in ours.items():
        if (name, place) in theirs and (found := differing_sizes(sizes, theirs[name, place])):
            text = f"{template_name(name)}: {found.what} is {found.first}, against {found.second} on {owned}"
            yield Row(target, "sizes", place, text, 0, name)


def of_dry_run(launches: Sequence[DryLaunch], target: str, owned: str) -> Iterator[Row]:
    by_line: dict[Place, list[DryLaunch]] = defaultdict(list)
    for launch in launches:
        by_line[launch.place].append(launch)
        if target in launch.on and not launch.on[target].tuned:
            yield from of_kernel(launch.kernel, target, launch.kernel, owned)
    for place, own in by_line.items():
        ours, theirs = (
            dict.fromkeys(
                _described(launch) for launch in own if gpu in launch.on and not launch.on[gpu].recovery
            )
            for gpu in (target, owned)
        )
        gained, lost = (
            [name for name in ours if name not in theirs],
            [name for name in theirs if name not in ours],
        )
        if gained or lost:
            yield _other_kernels(place, gained, target, lost, owned)
        for made in own:
            first, other = (made.on[gpu].launch if gpu in made.on else None for gpu in (target, owned))
            if first and other and (first.block, first.dynamic_smem) != (other.block, other.dynamic_smem):
                sizes = [
                    f"{shape(size.block)} threads and {size.dynamic_smem:,} dynamic bytes"
                    for size in (first, other)
                ]
                text = f"{template_name(made.kernel.name)} gets {sizes[0]}, against {sizes[1]} on {owned}"
                yield Row(target, "sizes", place, text, 0, made.kernel.name)


def _described(launch: DryLaunch) -> str:
    return (
        f"{short_name(launch.kernel.name)} [{launch.configuration}]"
        if launch.configuration
        else launch.kernel.name
    )


def _other_kernels(place: Place, gained: Sequence[str], target: str, lost: Sequence[str], owned: str) -> Row:
    def listed(kernels: Sequence[str]) -> str:
        names = list(dict.fromkeys(_label(kernel, _LONGEST_GUARD) for kernel in kernels))
        more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
        return ", ".join(names[:_MOST_NAMED]) + more

    text = f"it launches {listed(gained)}, where {owned} launches {listed(lost)}"
    if not (gained and lost):
        text = (
            f"it {'also launches' if gained else 'does not launch'} {listed(gained or lost)}, unlike {owned}"
        )
    return Row(target, "dispatch", place, text, len(gained) + len(lost))
