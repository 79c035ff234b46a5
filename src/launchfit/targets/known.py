"""The public look-ups, which return `Target` objects instead of plain rows."""

from collections.abc import Iterable, Sequence
from functools import cache

import msgspec

from launchfit.errors import LaunchfitError
from launchfit.targets.facts import Feature, Selection, Target
from launchfit.targets.rows import VENDORS, feature_rows, plain_rows, variant
from launchfit.targets.selection import select_rows


def target(name: str) -> Target:
    """Returns the one target that an architecture, a product or a target file stands for."""
    if isinstance(name, str) and name in plain_rows():
        return _shipped(name, "")
    found = [selection.target for selection in select([name])]
    if len(found) > 1:
        raise LaunchfitError(
            f"{name!r} is several targets; name one of {', '.join(match.name for match in found)}"
        )
    return found[0]


def select(names: Iterable[str]) -> list[Selection]:
    """Returns the targets that `-t` arguments ask for, each once, in the order of first mention."""
    if not isinstance(names, Iterable):
        raise LaunchfitError(f"targets are a list of names, such as ['sm_120'], not {names!r}")
    rows = select_rows([names] if isinstance(names, str) else names)
    return [Selection(msgspec.convert(row, Target), named) for row, named in rows]


@cache
def known_targets() -> tuple[Target, ...]:
    """Returns every shipped architecture, without `a` and `f` variants."""
    return tuple(_shipped(name, "") for name in plain_rows())


def current_targets(vendor: str) -> tuple[Target, ...]:
    """Returns a vendor's default targets: the architectures that current toolkits build for."""
    if vendor not in VENDORS:
        raise LaunchfitError(f"unknown vendor {vendor!r}; expected {' or '.join(VENDORS)}")
    sold = (arch for arch in known_targets() if arch.vendor == vendor and arch.products)
    return tuple(arch for arch in sold if arch.checked_by_default and arch.last_cuda is None)


@cache
def known_features() -> tuple[Feature, ...]:
    """Returns the instruction groups that only some targets have."""
    return tuple(msgspec.convert(row, Feature) for row in feature_rows().values())


def targets_with(feature_name: str) -> tuple[Target, ...]:
    """Returns the targets that have a feature: each plain architecture, or else its variants that do."""
    if not isinstance(feature_name, str) or feature_name not in feature_rows():
        raise LaunchfitError(f"unknown feature {feature_name!r}; choose from {', '.join(feature_rows())}")
    found: list[Target] = []
    for plain in known_targets():
        suffixes = [""] if feature_name in plain.features else list(plain.variants)
        found += [
            arch for suffix in suffixes if feature_name in (arch := _shipped(plain.name, suffix)).features
        ]
    return tuple(found)


@cache
def _shipped(name: str, suffix: str) -> Target:
    row = plain_rows()[name]
    return msgspec.convert(variant(row, suffix) if suffix else row, Target)


def known_target(name: str | None) -> Target | None:
    return next((target for target in known_targets() if target.name == name), None)


def with_reference(names: Sequence[str], reference: str | None) -> tuple[list[str], str | None]:
    """Returns the `-t` arguments with the GPU of `--compare` among them, and that GPU's target."""
    if reference is None:
        return list(names), None
    owned = select([reference])
    if len(owned) != 1:
        raise LaunchfitError(f"--compare takes one GPU, and {reference!r} is {len(owned)}")
    if all(selection.target == owned[0].target for selection in select(names)):
        raise LaunchfitError(f"name with -t a GPU of another architecture to compare with {reference}")
    return [*names, reference], owned[0].target.name
