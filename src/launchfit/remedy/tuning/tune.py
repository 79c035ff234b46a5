"""Runs `tune`, which turns the user's build and program into a patch that was measured."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from launchfit.commands.check.request import CheckRequest
from launchfit.commands.check.run import Checked, run_check
from launchfit.cpp.names import short_name
from launchfit.cpp.source import SourceFiles, shown
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.driver import CudaDriver
from launchfit.evidence.run.needs import prepare_recorder
from launchfit.facts.provenance import Remarks
from launchfit.jobs.session import open_runner
from launchfit.remedy.outcome import refusals
from launchfit.remedy.patch import Contents, require_writable, unified_diff
from launchfit.remedy.proof import Prover
from launchfit.remedy.tuning.bench import TreeBench
from launchfit.remedy.tuning.candidates import Tunable, compile_candidates
from launchfit.remedy.tuning.journal import Journal, journal, recover
from launchfit.remedy.tuning.program import Commands, Program
from launchfit.remedy.tuning.race import ORIGINAL, Race, Variant, VariantFailed
from launchfit.remedy.tuning.search import BoundSearch
from launchfit.remedy.tuning.selection import chosen_kernels, tunable_kernels
from launchfit.remedy.tuning.survey import architectures, build_and_watch
from launchfit.results.remedy import KernelChange
from launchfit.results.tuning import Trial, TunedKernel, TuneReport


@dataclass(frozen=True, kw_only=True)
class Tuning:
    files: Sequence[str]
    commands: Commands
    patterns: Sequence[str] = ()
    repeats: int = 5
    write: bool = False


def run_tune(tuning: Tuning, request: CheckRequest) -> tuple[TuneReport, Contents]:
    """Tunes the kernels, and returns the report and the changed files.

    `request` says how the files compile where the build is not seen to compile them.
    """
    files = [os.path.realpath(file) for file in tuning.files]
    for path in recover(files):
        request.resources.warn(
            f"{shown(str(path))} was left changed by a `tune` that died, and has been put back"
        )
    documents = SourceFiles()
    require_writable([documents[file] for file in files])
    _require_gpu()
    with journal() as undo:
        try:
            return _tune(tuning, request, documents, undo)
        except VariantFailed as failure:
            message = f"{failure.reason}:\n{failure.output}" if failure.output else failure.reason
            raise LaunchfitError(message.strip()) from failure


def _require_gpu() -> None:
    try:
        CudaDriver()
    except LaunchfitError as error:
        raise LaunchfitError(
            f"tune measures on an NVIDIA GPU, and {error}\n"
            "`launchfit fix` writes the tightest safe bounds with no GPU"
        ) from error
    prepare_recorder()


def _tune(
    tuning: Tuning, request: CheckRequest, documents: SourceFiles, undo: Journal
) -> tuple[TuneReport, Contents]:
    program, notes = Program(tuning.commands, undo.mark), Remarks()

    def tell(stage: str) -> None:
        request.listener.progress(f"{stage} (builds so far: {program.builds})", 0, 0)

    tell("building")
    sources = build_and_watch(tuning.files, request.inputs.sources, program, documents, undo)
    program.verify()
    recording = undo.folder / "run.jsonl"
    first = program.run(recording)
    notes.notices += first.warnings
    gpu, targets = architectures(first, sources, request.inputs.targets)
    inputs = replace(request.inputs, sources=sources, problems=(), targets=targets)
    given = replace(request.given, recordings=[*request.given.recordings, str(recording)])
    request = replace(request, inputs=inputs, given=given)
    checked = run_check(request)
    # Where the launches are not read, the run gives their sizes.
    if problems := [problem for problem in checked.report.problems if not problem.launches_unread]:
        raise LaunchfitError("\n".join(map(str, problems)))
    chosen = chosen_kernels(tuning.files, tuning.patterns, checked, documents, first, notes)
    tunables = tunable_kernels(chosen, gpu, first, inputs, request.resources, notes)
    if not tunables:
        undo.close()
        reasons = [*(problem.message for problem in notes.problems), *notes.notices]
        raise LaunchfitError("\n".join(["there is no kernel to tune", *reasons]))
    compile_candidates(tunables, inputs, request.resources, request.listener.progress)
    searches = {tunable.search(): tunable for tunable in tunables}
    bench = TreeBench(searches, program, undo, first)
    with open_runner(request.resources) as runner:
        prover = Prover(
            request, checked, runner, {name for tunable in tunables for name in tunable.subject.names}
        )

        def vet(winners: Variant) -> dict[BoundSearch, str]:
            own = {search: searches[search].subject for search, _ in winners}
            proof = prover.compile(
                bench.contents(winners), {file for subject in own.values() for file in subject.files}
            )
            but = ("spills", "bound-dropped")
            faults = {
                search: proof.unattributed
                or next(prover.new_faults(proof, proof.objections_to(subject), but=but), "")
                for search, subject in own.items()
            }
            return {search: f"with that bound, {fault}" for search, fault in faults.items() if fault}

        winners = Race(list(searches), bench, tuning.repeats, tell).run(vet)
    tell("building")
    bench.finish(winners if tuning.write else ORIGINAL)
    undo.close()
    contents = bench.contents(winners)
    report = TuneReport(
        gpu=next(
            (device.name for device in CudaDriver().devices() if device.architecture == gpu.base), gpu.base
        ),
        target=gpu.name,
        targets=checked.report.targets,
        kernels=tuple(_result(search, tunable, checked) for search, tunable in searches.items()),
        builds=program.builds,
        runs=program.runs,
        patch=unified_diff(contents).decode(errors="replace"),
        problems=tuple(notes.problems),
        notices=tuple(notes.notices),
    )
    return report, contents


def _result(search: BoundSearch, tunable: Tunable, checked: Checked) -> TunedKernel:
    subject, recommended = tunable.subject, bool(search.best and not search.reason)
    tried = {**search.times, **search.dropped}
    trials = (
        Trial(candidate, tuple(search.times.get(candidate, ())), search.dropped.get(candidate))
        for candidate in tried
    )
    bound = search.best.bound if search.best and recommended else None
    return TunedKernel(
        kernel=subject.name,
        file=shown(subject.place.file),
        line=subject.place.line,
        launches=len(tunable.launches),
        legal=search.legal,
        trials=tuple(trials),
        untried=tuple(candidate for candidate in search.candidates if candidate not in tried),
        best=search.best,
        ratio=search.ratio,
        recommended=recommended,
        reason=search.reason,
        warnings=tuple(_warnings(tunable, bound, checked)),
    )


def _warnings(tunable: Tunable, bound: str | None, checked: Checked) -> Iterator[str]:
    subject = tunable.subject
    if bound is not None:
        old, new, gpu = tunable.unpatched, tunable.outcomes[bound], tunable.target.name
        changes = [
            KernelChange(name, gpu, old[name].figures(name, None, 0), new[name].figures(name, None, 0))
            for name in new
        ]
        yield from refusals(changes, proved=tunable.is_proved)
    idle = [short_name(name) for name in tunable.unpatched if name not in tunable.seen]
    if idle and bound is not None:
        yield f"the bound is also that of {len(idle):,} instantiations that never ran, such as {idle[0]}"
    if limited := [name for name, _ in subject.need.open if name not in tunable.seen]:
        yield f"nothing limits the block of {short_name(limited[0])}, so fewer bounds are legal"
    failing = (
        objection
        for objection in checked.objections
        if objection.severity == "error" and objection.kernel in subject.kernels
    )
    if targets := list(dict.fromkeys(objection.target.name for objection in failing)):
        yield f"as it is, it fails on {', '.join(targets)}; `launchfit fix` may mend that"
