"""Proposes to add a GPU to a test that names only another: in host code, or in a preprocessor guard."""

import re
from collections.abc import Iterator, Sequence

from launchfit.cpp.edits import Splice
from launchfit.cpp.source import NoSafeEdit, SourceFile, shown
from launchfit.evidence.compilers.cuda import arch_number
from launchfit.model.vendors import vendor_of
from launchfit.place import Place
from launchfit.remedy.proposal import Proposal
from launchfit.remedy.subjects import Subject
from launchfit.rules.rule import Objection
from launchfit.targets import Target

_OPERAND = r"[\w:]+(?:\(\)|\[\w+\]|(?:\.|->)\w+)*"
_COMPARISON = re.compile(
    rf"(?<![\w.>:\])])(?<![-+*/%] )(?<![-+*/%])({_OPERAND})\s*([=!]=)\s*({_OPERAND})(?=\s*[)&|;?,])"
)
_CASE = re.compile(r"\bcase\s+([\w:]+?)\s*:(?!:)")
_LONGEST_SWITCH = 60


def is_mendable(fault: Objection) -> bool:
    return bool((fault.severity == "warning" and fault.widening) or (fault.detour and fault.detour.compared))


def proposals(subject: Subject, faults: Sequence[Objection]) -> Iterator[Proposal]:
    """Yields the edit that widens one test. The faults are all of that test, on one or more GPUs."""
    targets = list(dict.fromkeys(fault.target for fault in faults))
    names = ", ".join(target.name for target in targets)
    if detour := faults[0].detour:
        assert detour.compared
        values = sorted(
            {fault.detour.compared[1] for fault in faults if fault.detour and fault.detour.compared}
        )
        yield Proposal(
            splices=(_in_host_code(subject, detour.test, detour.compared[0], values),),
            action=f"add {names} to the test at {shown(detour.test.file)}:{detour.test.line}",
            changes_the_kernel=False,
            must_launch=tuple((launch.kernel, target.name) for launch in detour.missed for target in targets),
        )
    elif widening := faults[0].widening:
        splices = tuple(
            splice
            for guard in widening.guards
            for splice in _in_a_guard(subject, guard.place, widening.like, targets)
        )
        if not splices:
            raise NoSafeEdit(f"no guard names {widening.like.name} in a form that can be widened")
        yield Proposal(
            splices=splices,
            action=f"let the guard for {widening.like.name} cover {names}",
            must_not_spill=True,
        )


def _in_host_code(subject: Subject, place: Place, named: int, values: Sequence[int]) -> Splice:
    subject.require_own(place.file)
    document, found = subject.documents[place.file], []
    for match in _COMPARISON.finditer(document.plain, *document.line(place.line)):
        left, sign, right = match.groups()
        for tested, constant in ((left, right), (right, left)):
            if subject.scope.value(constant) == named:
                tests = [match[0], *(f"{tested} {sign} {value}" for value in values)]
                text = (" || " if sign == "==" else " && ").join(tests)
                around = document.plain[match.start() - 1] + document.plain[match.end() : match.end() + 1]
                found.append(Splice(document, *match.span(), text if around == "()" else f"({text})"))
    if not found and "switch" in document.lines[place.line - 1]:
        cases = _CASE.finditer(
            document.plain, document.line(place.line).start, document.line(place.line + _LONGEST_SWITCH).end
        )
        ends = [match.end() for match in cases if subject.scope.value(match[1]) == named][:1]
        found = [Splice(document, end, end, "".join(f" case {value}:" for value in values)) for end in ends]
    if len(found) != 1:
        raise NoSafeEdit(f"the line has no single comparison with {named}")
    return found[0]


def _in_a_guard(subject: Subject, place: Place, like: Target, targets: Sequence[Target]) -> Iterator[Splice]:
    subject.require_own(place.file)
    document = subject.documents[place.file]
    if not (directive := _directive_at(document, place.line)):
        return
    for at, atom in enumerate(_atoms(like)):
        if not (added := [test for target in targets if (test := _atoms(target)[at])]) or not atom:
            continue
        if directive[1] == "ifdef" and f"defined({directive[2].strip()})" == atom:
            yield Splice(document, directive.start(1), directive.end(), f"if {' || '.join((atom, *added))}")
        pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|==|\S", atom))) + r"(?!\w)"
        for match in re.compile(pattern).finditer(document.code, *directive.span()):
            yield Splice(document, *match.span(), f"({' || '.join((match[0], *added))})")


def _atoms(target: Target) -> tuple[str | None, ...]:
    """Returns the tests that name a GPU, and None for a kind that it does not have."""
    if not vendor_of(target).has_cuda_arch:
        return (f"defined(__{target.name}__)",)
    variant = f"defined(__CUDA_ARCH_FEAT_SM{arch_number(target) // 10}_ALL)" if target.suffix == "a" else None
    return f"__CUDA_ARCH__ == {arch_number(target)}", variant


def _directive_at(document: SourceFile, line: int) -> re.Match[str] | None:
    every = (directive for chain in document.conditionals for directive in chain)
    return next((directive for directive in every if document.line_at(directive.start()) == line), None)
