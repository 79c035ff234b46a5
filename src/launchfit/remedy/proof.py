"""Compiles a patch for every target, checks it again, and says which of its parts did not hold."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from launchfit.commands.check.request import CheckRequest, Listener
from launchfit.commands.check.run import Checked, run_check
from launchfit.commands.check.sources import Source
from launchfit.cpp.edits import applied
from launchfit.cpp.names import short_name
from launchfit.evidence.source.compile import diagnostics
from launchfit.jobs.runner import Runner
from launchfit.remedy.compiler import CompiledFile, compile_each
from launchfit.remedy.mirror import Mirror, mirrored
from launchfit.remedy.patch import Contents
from launchfit.remedy.proposal import Proposal, Task
from launchfit.remedy.subjects import Subject
from launchfit.results.finding import SEVERITIES
from launchfit.rules.rule import Objection

CompiledFiles = dict[tuple[str, str], list[CompiledFile]]
"""Maps the user's source file and a target's name to their compiles."""
_Key = tuple[str, str, str, str, tuple[object, ...]]

_NOTE = SEVERITIES.index("note")


@dataclass
class Proof:
    """The result of compiling a patch and checking it again."""

    checked: Checked
    before: CompiledFiles
    after: CompiledFiles
    objections: dict[_Key, Objection]
    failed: dict[Task, str] = field(default_factory=dict)
    unattributed: str | None = None
    """A fault that no one part of the patch is known to cause."""

    def pairs(self, subject: Subject) -> Iterator[tuple[str, CompiledFile, CompiledFile]]:
        """Yields the name of each instantiation on each target, with its compiles before and after."""
        for key, olds in self.before.items():
            if key[0] in subject.files:
                for old, new in zip(olds, self.after.get(key, ()), strict=False):
                    yield from ((name, old, new) for name in sorted(subject.names & new.codes.keys()))

    def still_has(self, fault: Objection) -> bool:
        return any(_rank(self.objections.get(key)) <= _rank(fault) for key in _keyed([fault], None))

    def objections_to(self, subject: Subject) -> list[Objection]:
        file = os.path.realpath(subject.place.file)
        return [
            objection
            for key, objection in self.objections.items()
            if key[1] in subject.names and key[3] == file
        ]


class Prover:
    def __init__(
        self, request: CheckRequest, checked: Checked, runner: Runner, names: Collection[str]
    ) -> None:
        """Prepares to prove patches that may change the kernels in `names`."""
        self._request, self._checked, self._runner, self._names = request, checked, runner, names
        self._known = _keyed(checked.objections, None)
        self._before: dict[Source, list[CompiledFile]] = {}

    def compile_unpatched(self, sources: Sequence[Source]) -> CompiledFiles:
        fresh = [source for source in sources if source not in self._before]
        compiled = compile_each(
            replace(self._request.inputs, sources=fresh), self._runner, self._names.__contains__
        )
        for source in fresh:
            self._before[source] = [build for build in compiled if build.unit.file == source.path]
        every = {id(build): build for source in sources for build in self._before[source]}
        return _by_file(every.values(), None)

    def prove(self, patch: Mapping[Task, Proposal]) -> Proof:
        contents = applied(splice for proposal in patch.values() for splice in proposal.splices)
        holders = {file for task in patch for file in task.subject.files}
        proof = self.compile(contents, holders)
        if proof.unattributed:
            return proof
        for task, proposal in patch.items():
            if reason := next(self._unmet_goals(task, proposal, proof), None):
                proof.failed[task] = reason
        if not proof.failed:
            proof.unattributed = next(self.new_faults(proof, proof.objections.values()), None)
        return proof

    def compile(self, contents: Contents, holders: Collection[str]) -> Proof:
        """Compiles and checks the changed contents in a mirror.

        Only the files that read a changed file, or hold a kernel of interest, are compiled again.
        """
        changed = {document.path for document in contents}
        units = [
            compilation.unit
            for compilation in self._checked.compilations
            if compilation.unit.file in holders
            or not changed.isdisjoint(map(os.path.realpath, compilation.unit.own_files))
        ]
        paths = {unit.file for unit in units}
        sources = [source for source in self._request.inputs.sources if source.path in paths]
        before = self.compile_unpatched(sources)
        with mirrored(contents, {file for unit in units for file in unit.own_files}, sources) as mirror:
            inputs = mirror.inputs(self._request.inputs)
            request = replace(self._request, inputs=inputs, listener=Listener())
            own = [
                new
                for new, old in zip(inputs.sources, self._request.inputs.sources, strict=True)
                if new != old
            ]
            after = compile_each(replace(inputs, sources=own), self._runner, self._names.__contains__)
            proof = Proof(self._checked, before, _by_file(after, mirror), {})
            proof.unattributed = _new_failure(proof)
            if not proof.unattributed:
                proof.checked = run_check(request)
                proof.objections = _keyed(proof.checked.objections, mirror)
                proof.unattributed = _new_problem(self._checked, proof.checked)
            proof.unattributed = proof.unattributed and mirror.real(proof.unattributed)
        return proof

    def new_faults(
        self, proof: Proof, objections: Iterable[Objection], *, but: Collection[str] = ("spills",)
    ) -> Iterator[str]:
        """Yields a message for each of the objections that the patch caused or made worse, except for notes.

        The rules in `but` are skipped. Spills may be the price of a launch, and the report shows them.
        """
        wanted = set(objections)
        for key, objection in proof.objections.items():
            known = self._known.get(key)
            if (
                objection in wanted
                and objection.rule not in but
                and _rank(objection) < min(_rank(known), _NOTE)
            ):
                yield _described(objection)

    def _unmet_goals(self, task: Task, proposal: Proposal, proof: Proof) -> Iterator[str]:
        subject, need = task.subject, task.subject.need
        others = _keyed((fault for fault in subject.faults if fault not in task.faults), None)
        for key, fault in _keyed(task.faults, None).items():
            left = proof.objections.get(key)
            if left and key not in others and (_rank(left) < _NOTE or _rank(fault) == _NOTE):
                yield _described(left)
        yield from self.new_faults(proof, proof.objections_to(subject))
        for kernel, target in proposal.must_launch:
            launches = [
                launch
                for launch in proof.checked.report.launches
                if launch.kernel == kernel and target in launch.verdicts
            ]
            if not launches or not all(
                launch.verdicts[target] == "safe" or launch.is_conditional for launch in launches
            ):
                yield f"{short_name(kernel or 'a kernel')} is not proved to launch on {target}"
        for name, old, new in proof.pairs(subject):
            bound, where = new.codes[name].launch_bound, f"{short_name(name)} on {new.target.name}"
            was = old.codes[name].launch_bound if name in old.codes else None
            runs = any(
                kernel.name == name and any(kernel.launches_on(new.target)) for kernel in subject.kernels
            )
            if proposal.sizes_bound and runs and bound != was and (bound or 0) > need.most:
                yield f"{where} got a bound of {bound}, not {need.most}"
            if runs and bound != was and (bound or need.most) < need.on.get((name, new.target.name), 0):
                yield f"{where} got a bound of only {bound}"
            known = name in old.usage and name in new.usage
            if (
                proposal.must_not_spill
                and known
                and new.usage[name].spill_bytes > old.usage[name].spill_bytes
            ):
                yield f"{where} would spill"


def _new_failure(proof: Proof) -> str | None:
    for key, builds in proof.after.items():
        if not any(build.failure for build in proof.before.get(key, ())):
            for failure in filter(None, (build.failure for build in builds)):
                first = diagnostics.excerpt(failure.messages).partition("\n")[0]
                return f"it did not compile for {key[1]}: {first}"
    return None


def _new_problem(before: Checked, after: Checked) -> str | None:
    if len(after.report.problems) > len(before.report.problems):
        return next(
            problem.message for problem in after.report.problems if problem not in before.report.problems
        )
    old, new = (
        [compilation.host.unread for compilation in side.compilations if compilation.host.unread]
        for side in (before, after)
    )
    return next((reason for reason in new if reason not in old), None) if len(new) > len(old) else None


def _by_file(compiled: Iterable[CompiledFile], mirror: Mirror | None) -> CompiledFiles:
    found: CompiledFiles = {}
    for build in compiled:
        file = mirror.real(build.unit.file) if mirror else build.unit.file
        found.setdefault((file, build.target.name), []).append(build)
    return found


def _keyed(objections: Iterable[Objection], mirror: Mirror | None) -> dict[_Key, Objection]:
    """Indexes objections by a key that survives the moving of lines.

    The most severe one of each key stays.
    """
    found = {}
    for objection in sorted(objections, key=_rank, reverse=True):
        file = objection.kernel.place.file if objection.kernel.place else ""
        real = os.path.realpath(mirror.real(file) if mirror else file)
        limits = tuple(
            (limit.input, limit.least is None) for limit in objection.limits if objection.is_only_a_limit
        )
        # Other launches may have a limit of the same name, and lines move, so a launch is keyed by its order.
        order = (
            (sorted(site.place for site in objection.kernel.sites).index(objection.site.place),)
            if limits and objection.site
            else ()
        )
        found[objection.rule, objection.kernel.name, objection.target.name, real, (*limits, *order)] = (
            objection
        )
    return found


def _rank(objection: Objection | None) -> int:
    return SEVERITIES.index(objection.severity) if objection and objection.severity else len(SEVERITIES)


def _described(objection: Objection) -> str:
    name = short_name(objection.kernel.name) or "the code"
    return f"{name} {objection.says} on {objection.target.name}: {objection.reason}"
