"""Finds the package that the user chose to install, given one that was only its dependency."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

_COMES_WITH_OTHERS = re.compile(
    r"(nvidia|cuda|rocm|libcu|libnv)[\w-]*|cudnn|nccl|(pytorch-)?triton[\w-]*|jax-(cuda|rocm).*|libtorch"
)
"""Matches the parts of a vendor's runtime, which are replaced along with the package that needs them."""
_NAME = re.compile(r"[\w.-]+")


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def requiring_packages(
    requirements: Mapping[str, Sequence[str]], with_code: Collection[str]
) -> dict[str, str]:
    """Maps each runtime package with GPU code to the package that pulled it in.

    `requirements` has each installed package's requirements as its metadata spells them. `with_code` names
    the packages that have GPU code.
    """
    spelt = {_normal(name): name for name in requirements}
    requirers: dict[str, list[tuple[bool, bool, bool, str]]] = defaultdict(list)
    for name, lines in requirements.items():
        for line in lines:
            if (found := _NAME.match(line)) and (needed := _normal(found[0])) != _normal(name):
                version, _, marker = line.partition(";")
                # The likeliest requirer has GPU code itself, needs the package always, and pins it.
                requirers[needed].append(
                    (name not in with_code, "extra" in marker, "==" not in version, _normal(name))
                )

    def chosen(name: str, seen: frozenset[str]) -> str:
        above = [requirer for *_, requirer in sorted(requirers[name]) if requirer not in seen]
        if not (above and _COMES_WITH_OTHERS.fullmatch(name)):
            return name
        tops = [chosen(requirer, seen | {name}) for requirer in above]
        return next((top for top in tops if not _COMES_WITH_OTHERS.fullmatch(top)), tops[0])

    tops = {name: chosen(name, frozenset()) for name in map(_normal, with_code) if name in spelt}
    return {spelt[name]: spelt[top] for name, top in tops.items() if top != name}
