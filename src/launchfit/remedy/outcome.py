"""Describes a mend's effect on each target, and the cost of each bound where none is chosen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from launchfit.cpp.edits import Splice
from launchfit.cpp.source import encoded, shown
from launchfit.facts.build import Bound
from launchfit.jobs.runner import Runner
from launchfit.model.judge import register_cap
from launchfit.remedy.compiler import CompiledFile
from launchfit.remedy.proof import CompiledFiles, Proof
from launchfit.remedy.proposal import Proposal, Task
from launchfit.remedy.subjects import Subject
from launchfit.results.finding import Edit
from launchfit.results.remedy import Cost, KernelChange, Mend

_CANDIDATES = (256, 384, 512, 768, 1024)
_STEP = 128
_IN_A_HEADER = "it is in a header, and the bound covers only the launches in the files given"


def mend(task: Task, proposal: Proposal, proof: Proof, runner: Runner) -> Mend:
    subject = task.subject
    changes = tuple(dict.fromkeys(_changes(task, proof))) if proposal.changes_the_kernel else ()
    left = (objection for objection in proof.objections_to(subject) if objection.severity != "note")
    rules = tuple(dict.fromkeys(fault.rule for fault in task.faults))
    remaining: dict[str, dict[str, None]] = defaultdict(dict)
    for objection in left:
        if objection.rule in (*rules, "spills"):
            remaining[objection.says][objection.target.name] = None
    narrows_a_header = any(refusals(changes, proved=False)) and subject.place.file not in subject.files
    return Mend(
        kernel=subject.name,
        file=shown(subject.place.file),
        line=subject.place.line,
        rules=rules,
        action=proposal.action,
        notes=(*proposal.notes, _IN_A_HEADER) if narrows_a_header else proposal.notes,
        warnings=(
            *proposal.warnings,
            *refusals(changes, proved=subject.need.is_known and not subject.need.given),
            *(_spills(subject, proof, runner) if proposal.changes_the_kernel else ()),
            *(f"even so, it {says} on {', '.join(targets)}" for says, targets in remaining.items()),
        ),
        changes=changes,
        edits=tuple(map(_as_edit, proposal.splices)),
    )


def _as_edit(splice: Splice) -> Edit:
    start, end = splice.document.place(splice.start), splice.document.place(splice.end)
    text = encoded(splice.written()).decode(errors="replace")
    return Edit(
        file=shown(start.file),
        line=start.line,
        column=start.column,
        end_line=end.line,
        end_column=end.column,
        text=text,
    )


def _changes(task: Task, proof: Proof) -> Iterator[KernelChange]:
    subject = task.subject
    lacking_smem = {
        (fault.kernel.name, fault.target) for fault in task.faults if fault.rule == "shared-memory"
    }
    for name, old, new in proof.pairs(subject):
        threads, smem = subject.need.on.get((name, new.target.name)), subject.smem(name, new.target)
        before, after = old.figures(name, threads, smem), new.figures(name, threads, smem)
        if before and (name, new.target) in lacking_smem:
            before = replace(before, occupancy=0.0)
        if not lacking_smem or any(name == kernel for kernel, _ in lacking_smem):
            yield KernelChange(name, new.target.name, before, after)


def refusals(changes: Sequence[KernelChange], *, proved: bool) -> Iterator[str]:
    """Yields a warning if the change lowers the largest block, unless the source rules out larger ones."""
    lower = [
        (change.target, change.before.max_threads, change.after.max_threads)
        for change in changes
        if change.before and change.after and change.after.max_threads < change.before.max_threads
    ]
    if lower and not proved:
        targets, before, after = zip(*lower, strict=True)
        yield (
            f"blocks of more than {min(after):,} threads will be refused, and are not ruled out; "
            f"today up to {max(before):,} launch on {', '.join(dict.fromkeys(targets))}"
        )


def costs(
    subject: Subject, targets: Sequence[str], builds: CompiledFiles, runner: Runner
) -> tuple[Cost, ...]:
    def cost(work: tuple[int, str]) -> list[Cost]:
        threads, target = work
        compiled = (build for file in subject.files for build in builds.get((file, target), ()))
        usage = [
            figures for build in compiled for figures in build.usage_with_bound(Bound(threads), subject.names)
        ]
        registers, spills = (
            [figures.registers for figures in usage],
            [figures.spill_bytes for figures in usage],
        )
        return [Cost(threads, target, max(registers), max(spills))] if usage else []

    sizes = [threads for threads in _CANDIDATES if threads >= subject.need.most]
    return tuple(
        target
        for found in runner.map_jobs(cost, [(row, threads) for row in sizes for threads in targets])
        for target in found
    )


def _spills(subject: Subject, proof: Proof, runner: Runner) -> Iterator[str]:
    spilling: dict[int, tuple[CompiledFile, list[str]]] = {}
    for name, old, new in proof.pairs(subject):
        usage, was = new.usage.get(name), old.usage.get(name)
        if usage and usage.spill_bytes and not (was and was.kernel == usage.kernel):
            spilling.setdefault(id(new), (new, []))[1].append(name)
    # A kernel in a header is compiled in several files, and each target gets the worst of them.
    worst: dict[str, tuple[int, int]] = {}
    blocks = runner.map_jobs(_block_without_spills, spilling.values())
    for block, (compiled, names) in zip(blocks, spilling.values(), strict=True):
        least, most = worst.get(compiled.target.name, (block, 0))
        spills = (compiled.usage[name].spill_bytes for name in names)
        worst[compiled.target.name] = min(least, block), max(most, *spills)
    for block in dict.fromkeys(least for least, _ in worst.values()):
        group = {name: most for name, (least, most) in worst.items() if least == block}
        most, targets = max(group.values()), ", ".join(group)
        cure = (
            f"a block of {block:,} threads would spill nothing" if block else "no smaller block avoids that"
        )
        yield f"it spills up to {most:,} bytes on {targets}; {cure}"


def _block_without_spills(work: tuple[CompiledFile, list[str]]) -> int:
    """Returns the largest smaller bound, in steps of `_STEP`, that spills nothing, or 0 if there is none."""
    compiled, names = work
    target, code = compiled.target, compiled.codes[names[0]]
    bound = min(compiled.codes[name].launch_bound or target.max_threads_per_block for name in names)
    caps = {register_cap(bound, target)} if (code.min_blocks or 1) == 1 else set()
    for threads in range((bound - 1) // _STEP * _STEP, 0, -_STEP):
        if (cap := register_cap(threads, target)) not in caps or (code.min_blocks or 1) > 1:
            caps.add(cap)
            usage = compiled.usage_with_bound(Bound(threads, code.min_blocks), names)
            if usage and not any(figures.spill_bytes for figures in usage):
                return threads
    return 0
