"""Tells code that a GPU lacks from code that is meant for other GPUs, by what each module is built for."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from typing import Literal

from launchfit.evidence.binary.library import Library, Module
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.model.code import Code, Version
from launchfit.model.loading import Gpu, base_name, choose
from launchfit.model.vendors import VENDORS
from launchfit.targets import Target
from launchfit.targets.known import known_target

Lack = Literal["fault", "unsettled", "for others"]
Signature = tuple[Code, ...]

_PROFILER = re.compile(r"lib(cupti|nvperf|checkpoint|pcsampling|proton|rocprof|roctracer)[^/]*$")
_ARCHITECTURE_TAG = re.compile(
    r"(?<![a-z0-9])(?:(?:sm|compute|gfx)_?[0-9][0-9a-f]+|[0-9]{2,3}[af])(?![a-z0-9])"
)


def is_never_launched_from(library: Library) -> bool:
    """Returns whether a program that merely runs never launches a library's kernels.

    A profiler's helper runs only under that profiler, and an environment loads no static library.
    """
    is_archive = library.file.endswith(".a") and library.package is not None and library.package.installed
    return is_archive or (library.package is not None and bool(_PROFILER.search(library.file)))


def lack_of(plan: LoadPlan, gpu: Gpu, missing: Sequence[Module]) -> dict[Module, Lack]:
    """Returns why each module is missing, in a library of which the GPU loads other modules."""
    every = frozenset(plan.signatures.values()) - {()}
    lacks = {
        codes: _lack(codes, every, gpu.target, plan.toolkit)
        for codes in {plan.signatures[module] for module in missing}
    }
    with_any_driver = Gpu(gpu.target.name, gpu.target)
    held_back = {codes for codes in lacks if choose(codes, with_any_driver, plan.toolkit)}

    def lack(module: Module) -> Lack:
        if plan.signatures[module] in held_back:
            return "fault"
        # A library that loads a module by hand has its own way to choose.
        return "for others" if module.section else lacks[plan.signatures[module]]

    return {module: lack(module) for module in missing}


@cache
def _lack(codes: Signature, every: frozenset[Signature], target: Target, toolkit: Version | None) -> Lack:
    def loads(signature: Signature, on: Target) -> bool:
        return bool(choose(signature, Gpu(on.name, on), toolkit))

    # A GPU whose machine code the target runs shares its lack, and is no evidence against it.
    compatible = {
        other for other in _built_for(every) if loads((Code(other.name),), target) and not loads(codes, other)
    }
    others = _built_for(every) - {target} - compatible
    if all(loads(codes, other) for other in others):
        # Where the library has machine code for only one other GPU, that may well be this module's purpose.
        is_general = not any(map(_is_specific, codes)) and all(
            loads(signature, other) for signature in every for other in others
        )
        return "fault" if len(others) > 1 or is_general else "unsettled"
    majors = {gpu.compute_capability[0] for gpu in _built_for([codes])}
    has_its_own = any(
        loads(signature, target) and not all(loads(signature, other) for other in others)
        for signature in every
    )
    # A module for several generations, which leaves out one of these or a later GPU, may have forgotten it.
    newest = max(gpu.compute_capability[0] for gpu in _built_for(every))
    is_passed_over = len(majors) > 1 and min(majors) <= target.compute_capability[0] and newest in majors
    return "unsettled" if is_passed_over and not has_its_own else "for others"


def _is_specific(code: Code) -> bool:
    return (
        code.vendor in VENDORS
        and VENDORS[code.vendor].has_suffixes
        and code.architecture.endswith(("a", "f"))
    )


def _built_for(signatures: Collection[Signature]) -> set[Target]:
    names = {base_name(code.architecture) for codes in signatures for code in codes if not code.portable}
    return set(filter(None, map(known_target, names)))


def is_for_other_gpus(plan: LoadPlan, siblings: Sequence[LoadPlan], target: Target) -> bool:
    """Says whether a package has split off a library for one generation, beside others for the rest."""

    def generations(library_plan: LoadPlan) -> set[int]:
        return {target.compute_capability[0] for target in _built_for(set(library_plan.signatures.values()))}

    own = generations(plan)
    is_tagged = bool(_ARCHITECTURE_TAG.search(plan.library.file.rpartition("/")[2].lower()))
    if len(own) != 1 or not plan.library.package:
        return False
    # Plain code for an older generation is what a build that forgot a new GPU looks like.
    codes = (code for signature in set(plan.signatures.values()) for code in signature)
    needs_more = min(own) > target.compute_capability[0] or all(map(_is_specific, codes))
    return is_tagged or (needs_more and any(generations(sibling) - own for sibling in siblings))
