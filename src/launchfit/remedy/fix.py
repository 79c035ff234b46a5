"""Runs `fix`, which turns findings into a patch of which every part is proved."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict, replace

from launchfit.commands.check.plan import Inputs
from launchfit.commands.check.request import CheckRequest, Progress
from launchfit.commands.check.run import Checked, run_check
from launchfit.cpp.edits import applied
from launchfit.cpp.source import NoSafeEdit, SourceFiles
from launchfit.facts.kernel import KernelFacts
from launchfit.jobs.session import open_runner
from launchfit.remedy import bounds, input_guard, opt_in, outcome, tight_guard, wider_test
from launchfit.remedy.patch import Contents, unified_diff, write_all
from launchfit.remedy.proof import Proof, Prover
from launchfit.remedy.proposal import Proposal, Task
from launchfit.remedy.subjects import Subject, subjects
from launchfit.results.finding import Finding
from launchfit.results.remedy import Advice, Cost, FixReport
from launchfit.results.report import Report
from launchfit.rules.rule import Objection


@dataclass
class Fixed:
    report: FixReport
    left: Report
    """The report with the findings that the patch leaves, and the count of launches once it is applied."""
    contents: Contents
    started: int

    def write(self) -> None:
        write_all(self.contents, self.started)


def run_fix(request: CheckRequest) -> Fixed:
    started = time.time_ns()
    checked = run_check(request)
    of_kernel = subjects(checked.compilations, SourceFiles())
    objections_by_finding = {
        finding: _objections_of(finding, checked.objections) for finding in checked.report.findings
    }
    tasks = list(
        _tasks(
            [fault for faults in objections_by_finding.values() for fault in faults],
            of_kernel,
            _unread(request.inputs, checked),
        )
    )
    with open_runner(request.resources) as runner:
        prover = Prover(request, checked, runner, {name for task in tasks for name in task.subject.names})
        patch = _Patch(prover, request.listener.progress, len(tasks))
        patch.settle(tasks)
        proof = patch.proof
        mends = {
            task: outcome.mend(task, proposal, proof, runner)
            for task, proposal in patch.accepted.items()
            if proof
        }
        costs: dict[Task, tuple[Cost, ...]] = {}
        for task, error in patch.refused.items():
            if isinstance(error, bounds.NoEvidence):
                builds = prover.compile_unpatched(
                    [source for source in request.inputs.sources if source.path in task.subject.files]
                )
                targets = list(dict.fromkeys(fault.target.name for fault in task.faults))
                costs[task] = outcome.costs(task.subject, targets, builds, runner)
    task_of = {fault: task for task in tasks for fault in task.faults}
    findings, advice = [], []
    for finding, faults in objections_by_finding.items():
        own = list(dict.fromkeys(task_of[fault] for fault in faults if fault in task_of))
        edits = dict.fromkeys(edit for task in own if task in mends for edit in mends[task].edits)
        findings.append(replace(finding, edits=tuple(edits)))
        if refused := next((task for task in own if task not in mends), None):
            error = patch.refused[refused]
            notes = (*finding.notes, f"not mended: {error.reason}")
            advised = replace(finding, notes=notes, help=error.help or finding.help)
            advice.append(Advice(advised, costs.pop(refused, ())))
        elif finding.severity != "note" and not (proof and faults and not any(map(proof.still_has, faults))):
            advice.append(Advice(finding))
    contents = applied(splice for proposal in patch.accepted.values() for splice in proposal.splices)
    report = FixReport(
        **asdict(replace(checked.report, findings=tuple(findings))),
        mends=tuple(sorted(mends.values(), key=lambda mend: (mend.file, mend.line))),
        advice=tuple(advice),
        patch=unified_diff(contents).decode(errors="replace"),
    )
    summary = (proof.checked if proof else checked).report.summary
    left = replace(checked.report, findings=tuple(item.finding for item in advice), summary=summary)
    return Fixed(report, left, contents, started)


class _Patch:
    """A patch under construction, to which each proposal is added once it is proved."""

    def __init__(self, prover: Prover, progress: Progress, total: int) -> None:
        self._prover, self._progress, self._total = prover, progress, total
        self._current: dict[Task, Proposal] = {}
        self.accepted: dict[Task, Proposal] = {}
        self.refused: dict[Task, NoSafeEdit] = {}
        self.proof: Proof | None = None

    def settle(self, tasks: Sequence[Task]) -> None:
        """Accepts a proposal for each task, or refuses the task.

        The proposals are compiled together. If that fails and no one task is the cause, each half is tried in
        turn.
        """
        for task in tasks:
            if task not in self._current:
                self._advance(task, "no edit could be made")
        while trying := {task: self._current[task] for task in tasks if task not in self.refused}:
            settled = len(self.accepted) + len(self.refused)
            self._progress(f"proving the patch ({settled} of {self._total} edits settled)", 0, 0)
            patch = self.accepted | trying
            proof = None if _clashes(patch) else self._prover.prove(patch)
            blamed = proof.failed if proof else {}
            failed = {task: reason for task, reason in blamed.items() if task in trying}
            overlap = None if proof else "it overlaps another edit"
            reason = (proof and proof.unattributed) or next(iter(blamed.values()), overlap)
            if not reason:
                self.accepted, self.proof = patch, proof
                return
            if not failed and len(trying) > 1:
                half = len(trying) // 2
                self.settle(list(trying)[:half])
                self.settle(list(trying)[half:])
                return
            for task, why in (failed or dict.fromkeys(trying, reason)).items():
                self._advance(task, f"tried to {trying[task].action}, but {why}")

    def _advance(self, task: Task, reason: str) -> None:
        try:
            self._current[task] = next(task.proposals)
        except StopIteration:
            self.refused[task] = NoSafeEdit(reason)
        except NoSafeEdit as error:
            self.refused[task] = error


def _clashes(patch: dict[Task, Proposal]) -> bool:
    splices = [splice for proposal in patch.values() for splice in proposal.splices]
    return any(splice.clashes_with(other) for at, splice in enumerate(splices) for other in splices[:at])


def _objections_of(finding: Finding, objections: Sequence[Objection]) -> list[Objection]:
    """Returns the objections that a finding was made from.

    A finding that a comment or a setting silences is not in the report, so it is left alone.
    """

    def line(objection: Objection) -> int | None:
        place = objection.place or (objection.site.place if objection.site else objection.kernel.place)
        return place.line if place else None

    return [
        objection
        for objection in objections
        if objection.rule == finding.rule
        and (objection.kernel.name in finding.instantiations or objection.detour)
        and line(objection) == finding.line
        and objection.target.name in finding.targets
        and (objection.severity == "note") == (finding.severity == "note")
    ]


def _tasks(
    faults: Sequence[Objection], of_kernel: dict[KernelFacts, Subject], unread: Sequence[str]
) -> Iterator[Task]:
    for fault in dict.fromkeys(faults):
        if subject := of_kernel.get(fault.kernel):
            subject.faults.append(fault)
    for subject in dict.fromkeys(of_kernel.values()):
        if own := [fault for fault in subject.faults if bounds.is_mendable(fault)]:
            yield Task(subject, own, bounds.proposals(subject, own, unread))
        if own := [fault for fault in subject.faults if opt_in.is_mendable(fault)]:
            yield Task(subject, own, opt_in.proposals(subject, own))
        if own := [fault for fault in subject.faults if tight_guard.is_mendable(fault)]:
            yield Task(subject, own, tight_guard.proposals(subject, own))
        tests = defaultdict(list)
        for fault in filter(wider_test.is_mendable, subject.faults):
            tests[fault.place, fault.widening].append(fault)
        yield from (Task(subject, own, wider_test.proposals(subject, own)) for own in tests.values())
        lines = defaultdict(list)
        for fault in filter(input_guard.is_mendable, subject.faults):
            lines[fault.site and fault.site.place].append(fault)
        yield from (Task(subject, own, input_guard.proposals(subject, own)) for own in lines.values())


def _unread(inputs: Inputs, checked: Checked) -> list[str]:
    read = {compilation.unit.file for compilation in checked.compilations if not compilation.host.unread}
    return [
        source.path for source in inputs.sources if source.path not in read and Path(source.path).is_file()
    ]
