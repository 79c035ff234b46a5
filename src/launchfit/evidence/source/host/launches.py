"""Completes each file's launches with what other files and the user say, and joins them to their kernels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from launchfit.analysis.models.events import UNCERTAIN
from launchfit.cpp.names import matches
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host.program import HostPrograms
from launchfit.facts.observation import SeenSizes
from launchfit.facts.site import (
    Cause,
    Dispatch,
    HostCode,
    KernelSetting,
    LaunchSite,
    Size,
    Sizes,
    Span,
    highest,
    only_value,
    without_witness,
)

_DEFAULT_SMEM = 48 << 10
_WHICH = Dispatch("which of the kernel's instantiations this is")


class Launches:
    """The launches in the files of one program."""

    def __init__(
        self,
        programs: HostPrograms,
        hosts: Mapping[Unit, HostCode],
        blocks: Mapping[str, int],
        recorded: Mapping[str, Sequence[SeenSizes]],
    ) -> None:
        """Takes `blocks` keyed by glob, and `recorded` keyed by kernel name."""
        self._hosts, self._blocks, self._recorded = hosts, blocks, recorded
        self._settings: dict[str | None, list[KernelSetting]] = defaultdict(list)
        self._definers: dict[str, Unit] = {}
        self._sites: dict[str | None, list[tuple[Unit, LaunchSite]]] = defaultdict(list)
        self.programs = programs
        self.are_incomplete = any(host.unread for host in hosts.values())
        for unit, host in hosts.items():
            self._definers |= {kernel.name: unit for kernel in host.kernels if kernel.exported}
            for setting in host.settings:
                self._settings[setting.kernel].append(setting)
            for site in host.sites:
                self._sites[site.kernel].append((unit, site))

    def of(self, unit: Unit, host: HostCode) -> list[LaunchSite]:
        """Returns all launches of the kernels that a file defines, and its own of undefined kernels."""
        defined = {kernel.name for kernel in host.kernels if kernel.defined}
        own = [site for site in host.sites if site.kernel in defined or site.kernel not in self._definers]
        foreign = [
            site
            for name in sorted(defined)
            if self._definers.get(name) == unit
            for other, site in self._sites[name]
            if other != unit
            and not any(kernel.name == name and kernel.defined for kernel in self._hosts[other].kernels)
        ]
        return [self.completed(site) for site in (*own, *foreign)]

    def elsewhere(self, name: str, unit: Unit) -> list[LaunchSite]:
        """Returns a kernel's launches in other files.

        A kernel in a header is compiled in each file that launches it, but has one bound.
        """
        return [self.completed(site) for other, site in self._sites.get(name, ()) if other != unit]

    def completed(self, site: LaunchSite) -> LaunchSite:
        name = site.kernel or ""
        blocks = [threads for pattern, threads in self._blocks.items() if matches(pattern, name)][-1:]
        recorded = self._recorded.get(name, ())
        # The analysis has already placed the settings that the launch's own entry point makes.
        made = (*self._settings.get(site.kernel, ()), *self._settings.get(None, ()))
        settings = [
            setting
            for setting in made
            if site.entries != (setting.entry,) or not (setting.kernel and site.kernel)
        ]
        if not (blocks or recorded or made):
            return site
        sizes = {
            target: _unless_changed(
                _with_settings(_with_given(sizes, blocks, recorded), target, settings), target, made
            )
            for target, sizes in site.sizes.items()
        }
        return replace(site, sizes=sizes)


def in_doubt(site: LaunchSite) -> LaunchSite:
    """Marks a launch as uncertain, because it is judged against several kernels and runs only one."""

    def doubted(size: Size) -> Size:
        return tuple(replace(span, dispatch=_WHICH) for span in size)

    return replace(
        site,
        sizes={
            target: replace(
                sizes,
                threads=doubted(sizes.threads),
                smem=doubted(sizes.smem),
                smem_without_opt_in=doubted(sizes.smem_without_opt_in),
                dispatch=_WHICH,
            )
            for target, sizes in site.sizes.items()
        },
    )


def _with_given(sizes: Sizes, blocks: Sequence[int], recorded: Sequence[SeenSizes]) -> Sizes:
    threads = blocks or [x * y * z for x, y, z in (launch.block for launch in recorded)]
    if threads and (filled := _filled(sizes.threads, threads)) != sizes.threads:
        x, y, z = (
            _filled(side, [launch.block[at] for launch in recorded]) if recorded else _positive(side)
            for at, side in enumerate(sizes.block)
        )
        sizes = replace(sizes, threads=filled, block=(x, y, z))
    if not recorded:
        return sizes
    x, y, z = (
        _filled(side, [max(launch.grid[at] for launch in recorded)]) for at, side in enumerate(sizes.grid)
    )
    smem = [launch.dynamic_smem for launch in recorded if launch.dynamic_smem is not None]
    if len(smem) < len(recorded):
        return replace(sizes, grid=(x, y, z))
    plain = [size for size, launch in zip(smem, recorded, strict=True) if launch.smem_opt_in is None]
    opt_ins = [launch.smem_opt_in for launch in recorded if launch.smem_opt_in is not None]
    return replace(
        sizes,
        grid=(x, y, z),
        smem=_filled(sizes.smem, smem),
        smem_without_opt_in=_filled(sizes.smem_without_opt_in, plain or [0]),
        opt_in=_filled(sizes.opt_in, opt_ins),
        smem_over_opt_in=tuple(span for span in sizes.smem_over_opt_in if span.basis == "constant"),
    )


def _positive(side: Size) -> Size:
    """Raises the lower end of a block's side to 1, since the user has given its number of threads."""
    return tuple(replace(span, low=max(span.low, 1)) if span.may_exceed(0) else span for span in side)


def _filled(size: Size, values: Sequence[int]) -> Size:
    """Replaces each range with the given values that it admits. A constant in the source stays."""
    spans: list[Span] = []
    for span in size:
        admitted = [
            value for value in sorted(set(values)) if span.low <= value and span.may_exceed(value - 1)
        ]
        if span.basis == "constant" or not admitted:
            spans.append(span)
        else:
            doubt = span.dispatch if span.dispatch and span.dispatch.likely else None
            known = Span(
                0, 0, "constant", dispatch=doubt, callers=span.callers, exported=span.exported, given=True
            )
            spans += (replace(known, low=value, high=value, reached=value) for value in admitted)
    return tuple(spans)


def _with_settings(sizes: Sizes, target: str, settings: Sequence[KernelSetting]) -> Sizes:
    """Applies the settings that other entry points make.

    A setting persists, so it may or may not come before this launch.
    """
    made = [setting for setting in settings if target in setting.values]
    if not sizes.large_clusters and any(setting.attribute == "large-clusters" for setting in made):
        sizes = replace(sizes, large_clusters=None)
    plain = sizes.smem_without_opt_in
    for setting in (setting for setting in made if setting.attribute in ("smem", "smem-mode")):
        most = highest(setting.values[target]) if setting.attribute == "smem" else None
        cause = Cause("nothing shows that the opt-in comes before the launch", setting.place)
        plain = tuple(
            without_witness((span,), cause)[0] if most is None or span.low <= most else span for span in plain
        )
    carve_outs = (only_value(setting.values[target]) for setting in made if setting.attribute == "carve-out")
    every = {*sizes.carve_outs, *(UNCERTAIN if percent is None else percent for percent in carve_outs)}
    return replace(sizes, smem_without_opt_in=plain, carve_outs=tuple(sorted(every)))


def _unless_changed(sizes: Sizes, target: str, settings: Sequence[KernelSetting]) -> Sizes:
    """Notes a setting that some call may make before this launch, and that can make it fail."""
    needed = highest(sizes.smem)
    for setting in (setting for setting in settings if setting.values.get(target) and not sizes.not_modelled):
        values, text = setting.values[target], None
        if setting.attribute == "smem" and setting.kernel:
            # An opt-in below the default lowers that too.
            least = max(min(span.low for span in values), 0)
            is_short = least < _DEFAULT_SMEM and any(
                span.may_exceed(least) for span in sizes.smem_without_opt_in
            )
            is_lowered = sizes.inherits_opt_in and any(least < span.low for span in sizes.opt_in)
            if is_short or (is_lowered and (needed is None or least < needed)):
                text = "another call may lower the opt-in before the launch"
        elif setting.attribute.startswith("cluster-"):
            own = sizes.cluster and only_value(sizes.cluster["xyz".index(setting.attribute[-1])])
            if only_value(values) not in (0, own or 1):
                text = "another call may set a required cluster before the launch"
        elif setting.attribute == "not-modelled":
            text = "another call may set an attribute whose effect is not modelled"
        if text:
            sizes = replace(sizes, not_modelled=Cause(text, setting.place))
    return sizes
