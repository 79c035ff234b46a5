"""Chooses the targets of a file that comes from a build."""

from collections.abc import Collection, Sequence

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.flags import Flags
from launchfit.model.vendors import vendor_of
from launchfit.targets import Selection, Target, current_targets, known_targets, select, target


def build_targets(
    vendor: str, asked: Sequence[Selection], flags: Flags, whole_build: Collection[str], notices: list[str]
) -> list[Selection]:
    """Returns the `asked` targets, or by default the build's and every newer current GPU.

    A newer GPU may get a rebuild, or code that the driver compiles.
    """
    own = []
    for name in architectures(flags):
        try:
            members = [selection.target for selection in select([name])]
        except LaunchfitError:
            if not asked:
                notices.append(f"skipped: the build's {name}, which is no known target")
            continue
        if name.endswith("-generic"):
            notices.append(f"the build's {name} is checked as a rebuild for each of its GPUs")
        own += members
    own = [gpu for gpu in dict.fromkeys(own) if gpu.vendor == vendor]
    wanted = (
        [selection for selection in asked if selection.target.vendor == vendor]
        if asked
        else _and_newer(vendor, own)
    )
    if own and all(gpu.suffix == "a" for gpu in own) and len(own) < len(whole_build):
        names = ", ".join(gpu.name for gpu in own)
        notices.append(f"files that the build compiles for {names} alone are checked for no other GPU")
        wanted = [selection for selection in wanted if selection.target.base in {built.base for built in own}]
    chosen = {}
    for selection in wanted:
        variant = _as_built(selection.target, own)
        if variant != selection.target:
            notices.append(
                f"{selection.target.name} is checked as {variant.name}, the variant that the build uses"
            )
        chosen[variant.name] = Selection(variant, selection.named)
    return list(chosen.values())


def _and_newer(vendor: str, own: Sequence[Target]) -> list[Selection]:
    oldest, covered = min(map(age_order, own), default=(-1, "")), {gpu.base for gpu in own}
    newer = [gpu for gpu in current_targets(vendor) if age_order(gpu) > oldest and gpu.base not in covered]
    return [Selection(gpu, named=False) for gpu in sorted((*own, *newer), key=age_order)]


def _as_built(gpu: Target, own: Sequence[Target]) -> Target:
    """Returns a GPU with the suffix that the build uses for its family.

    Code that is only ever built for sm_120a may use its instructions under `__CUDA_ARCH__ >= 1200`.
    """
    if not vendor_of(gpu).has_suffixes or gpu not in known_targets():
        return gpu
    version = gpu.compute_capability
    family = [built for built in own if (version[0], 0) <= built.compute_capability <= version]
    nearest = max(family, key=lambda built: (built.compute_capability, not built.suffix), default=gpu)
    return target(gpu.name + nearest.suffix) if nearest.suffix in gpu.variants else gpu


def architectures(flags: Flags) -> list[str]:
    return list(dict.fromkeys((*flags.native, *flags.portable)))


def age_order(gpu: Target) -> tuple[int, str]:
    """Returns a sort key that orders GPUs as `launchfit targets` lists them."""
    return [known.name for known in known_targets()].index(gpu.base), gpu.name
