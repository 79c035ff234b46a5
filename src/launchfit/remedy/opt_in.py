"""Proposes the call that lets a launch have more than 48 KiB of shared memory."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.cpp.edits import Splice
from launchfit.cpp.launches import WrittenLaunch, before_launch, find_launch
from launchfit.cpp.names import short_name
from launchfit.cpp.source import NoSafeEdit, shown
from launchfit.facts.site import Span, highest, only_value
from launchfit.model.vendors import vendor_of
from launchfit.place import Place
from launchfit.remedy.min_blocks import ON_AMD
from launchfit.remedy.proposal import Proposal
from launchfit.remedy.subjects import Subject
from launchfit.rules.rule import Objection

_SIDE_EFFECT = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)|(?<!sizeof)(?<!min)(?<!max)(?<=\w)\(")
_LONGEST_LINE = 120


def is_mendable(fault: Objection) -> bool:
    """Says whether the target has the memory, and only the opt-in is lacking."""
    build = fault.kernel.builds.get(fault.target.name)
    if fault.rule != "shared-memory" or fault.severity == "note" or not (fault.site and build):
        return False
    if fault.is_only_a_limit or any(span.low < 0 for span in _sizes(fault)):
        return False
    target = fault.target
    room = target.max_smem_per_block - build.static_smem
    return (
        vendor_of(target).has_smem_opt_in
        and all(span.low <= room for span in _sizes(fault))
        and fault.weight <= room
    )


def proposals(subject: Subject, faults: Sequence[Objection]) -> Iterator[Proposal]:
    by_place: dict[Place, list[Objection]] = defaultdict(list)
    for fault in faults:
        assert fault.site
        by_place[fault.site.place].append(fault)
    lines = ", ".join(f"{shown(place.file)}:{place.line}" for place in by_place)
    tried = set()
    # A launch that deduces its template arguments does not name one function.
    for by_instantiation in (False, True):
        splices = tuple(
            splice
            for place, own in by_place.items()
            for splice in _opt_in(subject, place, own, by_instantiation)
        )
        if splices not in tried:
            tried.add(splices)
            yield Proposal(
                splices=splices, action=f"opt in to its shared memory before the launch at {lines}"
            )


def _opt_in(
    subject: Subject, place: Place, faults: Sequence[Objection], by_instantiation: bool
) -> list[Splice]:
    subject.require_own(place.file)
    launch = find_launch(place, subject.name, subject.documents, subject.scope)
    names = list(dict.fromkeys(short_name(fault.kernel.name) for fault in faults))
    deduced = (
        "<" in names[0]
        and launch.kernel
        and launch.kernel.rpartition("::")[2] == subject.name.rpartition("::")[2]
    )
    if launch.kernel and not (by_instantiation or deduced):
        names = [launch.kernel]
    indent, lines = launch.document.indent(launch.at), []
    for name in names:
        call = f"cudaFuncSetAttribute({name.replace('(anonymous namespace)::', '')},"
        rest = f"cudaFuncAttributeMaxDynamicSharedMemorySize, {_bytes(launch, faults)});"
        fits = len(indent + call + rest) < _LONGEST_LINE
        lines += [f"{call} {rest}"] if fits else [call, f"    {rest}"]
    if any(vendor_of(build.target).language == "HIP" for _, build in subject.builds()):
        lines = [f"#if !{ON_AMD}", *lines, "#endif"]
    return before_launch(launch, lines)


def _bytes(launch: WrittenLaunch, faults: Sequence[Objection]) -> str:
    """Returns the expression for the bytes to opt in to.

    An opt-in lasts and is also a limit, so a small one could make another launch fail.
    """
    spans = [span for fault in faults for span in _sizes(fault)]
    default = max(fault.target.default_smem_per_block for fault in faults)
    always_large = only_value(tuple(spans)) or all(span.low > default for span in spans)
    if always_large and launch.smem and not _SIDE_EFFECT.search(launch.smem):
        return launch.smem
    if (most := highest(tuple(spans))) is None:
        raise NoSafeEdit("nothing limits the shared memory that the launch asks for")
    return str(most)


def _sizes(fault: Objection) -> tuple[Span, ...]:
    return fault.site.sizes[fault.target.name].smem if fault.site else ()
