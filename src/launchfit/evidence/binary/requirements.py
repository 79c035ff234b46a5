"""Finds the package that a user chose, for one that only came with it."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

_COMES_WITH_OTHERS = re.compile(
    r"(nvidia|cuda|rocm|libcu|libnv)[\w-]*|cudnn|nccl|(pytorch-)?triton[\w-]*|jax-(cuda|rocm).*|libtorch"
)
"""These are parts of a vendor's runtime, which are replaced along with what needs them."""
_NAME = re.compile(r"[\w.-]+")


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def choices(requirements: Mapping[str, Sequence[str]], with_code: Collection[str]) -> dict[str, str]:
    """Takes each installed package's requirements as its metadata spells them. `with_code` have GPU code."""
    spelt = {_normal(name): name for name in requirements}
    requirers: dict[str, list[tuple[bool, bool, bool, str]]] = defaultdict(list)
    for name, lines in requirements.items():
        for line in lines:
            if (found := _NAME.match(line)) and (needed := _normal(found[0])) != _normal(name):
                version, _, marker = line.partition(";")
                # One that has GPU code itself, needs it always and pins it is the likeliest to have brought
                # it.
                requirers[needed].append(
                    (name not in with_code, "extra" in marker, "==" not in version, _normal(name))
                )

    def chosen(name: str, seen: frozenset[str]) -> str:
        above = [each for *_, each in sorted(requirers[name]) if each not in seen]
        if not (above and _COMES_WITH_OTHERS.fullmatch(name)):
            return name
        tops = [chosen(each, seen | {name}) for each in above]
        return next((each for each in tops if not _COMES_WITH_OTHERS.fullmatch(each)), tops[0])

    tops = {name: chosen(name, frozenset()) for name in map(_normal, with_code) if name in spelt}
    return {spelt[name]: spelt[top] for name, top in tops.items() if top != name}
