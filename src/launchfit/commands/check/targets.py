"""The targets of a file that comes from a build."""

from collections.abc import Collection, Sequence

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.flags import Flags
from launchfit.model.vendors import vendor_of
from launchfit.targets import Selection, Target, current_targets, known_targets, select, target


def build_targets(
    vendor: str, asked: Sequence[Selection], flags: Flags, whole_build: Collection[str], notices: list[str]
) -> list[Selection]:
    """Those `asked` for; else the build's, and every newer current GPU, which may get a rebuild or JIT."""
    own = []
    for name in architectures(flags):
        try:
            members = [each.target for each in select([name])]
        except LaunchfitError:
            if not asked:
                notices.append(f"skipped: the build's {name}, which is no known target")
            continue
        if name.endswith("-generic"):
            notices.append(f"the build's {name} is checked as a rebuild for each of its GPUs")
        own += members
    own = [each for each in dict.fromkeys(own) if each.vendor == vendor]
    wanted = [each for each in asked if each.target.vendor == vendor] if asked else _and_newer(vendor, own)
    if own and all(each.suffix == "a" for each in own) and len(own) < len(whole_build):
        names = ", ".join(each.name for each in own)
        notices.append(f"files that the build compiles for {names} alone are checked for no other GPU")
        wanted = [each for each in wanted if each.target.base in {built.base for built in own}]
    chosen = {}
    for each in wanted:
        variant = _as_built(each.target, own)
        if variant != each.target:
            notices.append(
                f"{each.target.name} is checked as {variant.name}, the variant that the build uses"
            )
        chosen[variant.name] = Selection(variant, each.named)
    return list(chosen.values())


def _and_newer(vendor: str, own: Sequence[Target]) -> list[Selection]:
    oldest, covered = min(map(age_order, own), default=(-1, "")), {each.base for each in own}
    newer = [
        each for each in current_targets(vendor) if age_order(each) > oldest and each.base not in covered
    ]
    return [Selection(each, named=False) for each in sorted((*own, *newer), key=age_order)]


def _as_built(gpu: Target, own: Sequence[Target]) -> Target:
    """Code that is only ever built for sm_120a may use its instructions under `__CUDA_ARCH__ >= 1200`."""
    if not vendor_of(gpu).has_suffixes or gpu not in known_targets():
        return gpu
    version = gpu.compute_capability
    family = [each for each in own if (version[0], 0) <= each.compute_capability <= version]
    nearest = max(family, key=lambda each: (each.compute_capability, not each.suffix), default=gpu)
    return target(gpu.name + nearest.suffix) if nearest.suffix in gpu.variants else gpu


def architectures(flags: Flags) -> list[str]:
    return list(dict.fromkeys((*flags.native, *flags.portable)))


def age_order(gpu: Target) -> tuple[int, str]:
    """As `launchfit targets` lists them."""
    return [each.name for each in known_targets()].index(gpu.base), gpu.name
