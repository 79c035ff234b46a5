"""Builds a dry run's report from the events of its runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

from launchfit.commands.dry_run.problems import Transcripts, is_a_finding, problems_of
from launchfit.evidence.python.facts import dry_launches, place_of
from launchfit.evidence.python.guest.protocol import (
    AskedVersion,
    Compiled,
    Ended,
    Gap,
    GuestSettings,
    Idle,
    Launched,
    LibraryCall,
    Line,
    Loaded,
    OutOfMemory,
    Unsupported,
    Waived,
)
from launchfit.evidence.python.session import Transcript
from launchfit.evidence.python.version_tests import detours
from launchfit.facts.dry_launch import DryLaunch, FailedAllocation
from launchfit.facts.kernel import KernelFacts
from launchfit.facts.provenance import Compiler, Problem
from launchfit.facts.site import SKETCHED
from launchfit.model.judge import max_threads
from launchfit.results.dry_run import DryRun, DryRunLaunch, ExactSizes
from launchfit.results.finding import SEVERITIES
from launchfit.results.report import KernelRecord, Outcome, Summary, Threads, worst
from launchfit.rules.circumstances import Weighed, judge_dry_launches
from launchfit.rules.differences import fold, of_dry_run
from launchfit.rules.engine import judge_allocations, judge_kernel
from launchfit.rules.findings import fold_objections
from launchfit.targets import Selection, Target
from launchfit.targets.products import Product

_MOST_PATHS = 3
_STOPPED = "the program stops at this fault, so its later launches were not seen"


class Run(NamedTuple):
    """One run of the command, as if on one product."""

    product: Product
    settings: GuestSettings
    transcript: Transcript
    peak_memory: int


def make_report(
    selections: Sequence[Selection],
    by_architecture: Mapping[str, list[Run]],
    owned: str | None,
    *,
    full: bool,
) -> DryRun:
    """Builds the report. A target from a group is skipped if the program's compiler cannot build for it."""
    notices, runs = [], list[tuple[Target, Run]]()
    for selection in selections:
        own = by_architecture[selection.target.base]
        if not selection.named and (unsupported := own[0].transcript.of(Unsupported)):
            notices.append(f"{selection.target.name} was skipped: {unsupported[0].message}")
        else:
            runs += ((selection.target, run) for run in own)
    names = list(dict.fromkeys(target.name for target, _ in runs))
    transcripts = [(target.name, run.transcript) for target, run in runs]
    launched = ((target, run.product, run.transcript.of(Launched)) for target, run in runs)
    judged = judge_dry_launches(dry_launches(launched, spills=full), names)
    launches = [*map(_record, judged), *_library_calls(transcripts), *_gaps(transcripts)]
    loaded = (event for _, transcript in transcripts for event in transcript.of(Loaded))
    objections = [objection for weighed in judged for objection in weighed.objections if objection.severity]
    for target, run in runs:
        tested = KernelFacts(
            name="", place=None, targets=[target], detours=[*detours(target, run.transcript.of(AskedVersion))]
        )
        objections += judge_kernel(tested).objections
    every_launch = [weighed.launch for weighed in judged]
    rows = (row for name in names if owned and name != owned for row in of_dry_run(every_launch, name, owned))
    findings = [*fold_objections(objections, names), *judge_allocations(list(_failed_allocations(runs)))]
    peaks = {target.name: max(run.peak_memory for run in by_architecture[target.base]) for target, _ in runs}
    every_run = [run for own in by_architecture.values() for run in own]
    writes = _users_paths(path for run in every_run for path in run.transcript.writes)
    return DryRun(
        targets=tuple(names),
        findings=tuple(sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))),
        kernels=tuple(dict.fromkeys(record for weighed in judged for record in _kernels(weighed.launch))),
        launches=tuple(launches),
        summary=Summary.of(launch for launch in launches if launch.verdicts),
        compilers=tuple(dict.fromkeys(Compiler(event.library, event.version) for event in loaded)),
        problems=tuple(problems_of(transcripts) if runs else [Problem(None, "every target was skipped")]),
        notices=(
            *notices,
            *_waived(transcripts),
            *_idle(transcripts),
            *_guessed_figures(run for _, run in runs),
            *_file_notices(writes, every_run),
        ),
        devices={
            target.name: ", ".join(run.settings.product for run in by_architecture[target.base])
            for target, _ in runs
        },
        peak_memory={name: peak for name, peak in peaks.items() if peak},
        compiled=sum(len(run.transcript.of(Compiled)) for run in every_run),
        compared_with=owned,
        differences=fold(rows, names),
        discarded_writes=len(writes),
    )


def _users_paths(paths: Iterable[str]) -> list[str]:
    """Returns the paths without Python's bytecode, with those in the working folder first."""
    shown = {place_of(Line(path, 0)).file for path in paths if "__pycache__" not in Path(path).parts}
    return sorted(shown, key=lambda path: (path.startswith("/"), path))


def _file_notices(writes: Sequence[str], runs: Sequence[Run]) -> Iterator[str]:
    if writes:
        more = f" and {len(writes) - _MOST_PATHS:,} more" if len(writes) > _MOST_PATHS else ""
        yield (
            f"writes that were thrown away: {len(writes):,} ({', '.join(writes[:_MOST_PATHS])}{more}); "
            "--allow-writes PATH lets some through"
        )
    if kept := sum(len(run.transcript.downloads) for run in runs):
        yield f"downloaded files that were kept in your caches of models: {kept:,}"


def _guessed_figures(runs: Iterable[Run]) -> Iterator[str]:
    for product, settings, *_ in runs:
        if product.sms is None:
            yield (
                f"the SMs and the memory of the {product.name} are not known. The program was told "
                f"{settings.sms} and {settings.memory >> 30} GiB, so sizes that follow from them may differ"
            )


def _record(judged: Weighed) -> DryRunLaunch:
    launch, kernel = judged.launch, judged.launch.kernel
    outcomes: dict[str, list[Outcome]] = {target.name: [] for target in kernel.targets}
    doubts = (
        objection
        for objection in judged.objections
        if objection.outcome == "unknown" and objection.target.name not in kernel.no_image
    )
    reasons = [objection.doubt or objection.reason for objection in doubts]
    for objection in judged.objections:
        outcomes[objection.target.name].append(objection.outcome)
    # A launch that is refused, and that the program does without, was never made there.
    verdicts = {
        name: found
        for name, found in outcomes.items()
        if not launch.on[name].recovery or worst(found) != "safe"
    }
    sizes = {}
    for name, there in launch.on.items():
        if since := there.doubted_since:
            outcomes[name].append("unknown")
            reasons.append(f"its sizes may rest on a kernel's output, read at {since.text}")
        if there.launch:
            smem = there.launch.dynamic_smem + (
                kernel.builds[name].static_smem if name in kernel.builds else 0
            )
            sizes[name] = ExactSizes(prod(there.launch.block), there.launch.grid, smem)
    threads = [size.threads for size in sizes.values()] or [0]
    is_sketched = any(
        build.is_sketch and worst(verdicts.get(name, ["fails"])) == "safe"
        for name, build in kernel.builds.items()
    )
    return DryRunLaunch(
        kernel=kernel.name,
        file=launch.place.file or None,
        line=launch.place.line or None,
        threads=Threads(min(threads), max(threads)),
        verdicts={name: worst(found) for name, found in verdicts.items()},
        assumptions=(SKETCHED,) if is_sketched else (),
        unknown=tuple(dict.fromkeys(reasons)),
        sizes=sizes,
        operator=launch.operator,
        configuration=launch.configuration,
        arguments=launch.arguments,
        recovered_on=tuple(name for name, there in launch.on.items() if there.recovery),
        cures={name: there.cure for name, there in launch.on.items() if there.cure},
    )


def _failed_allocations(runs: Iterable[tuple[Target, Run]]) -> Iterator[FailedAllocation]:
    for target, run in runs:
        for event in run.transcript.of(OutOfMemory):
            since = event.site.doubted_since
            yield FailedAllocation(
                target=target.name,
                product=run.product.name,
                capacity=run.product.memory,
                in_use=event.in_use,
                size=event.size,
                calls=tuple(map(place_of, event.site.calls)),
                recovery=event.site.recovery,
                doubted_since=place_of(since) if since else None,
            )


def _library_calls(transcripts: Transcripts) -> Iterator[DryRunLaunch]:
    targets: dict[tuple[str, str, Line, str, str], dict[str, Outcome]] = defaultdict(dict)
    for name, transcript in transcripts:
        for call in transcript.of(LibraryCall):
            line = next(iter(call.site.calls), Line("", 0))
            targets[call.library, call.function, line, call.site.operator, call.site.arguments][name] = (
                "unknown"
            )
    for (library, function, line, operator, arguments), verdicts in targets.items():
        place = place_of(line)
        yield DryRunLaunch(
            kernel=function,
            file=place.file or None,
            line=place.line or None,
            threads=Threads(0, None),
            verdicts=verdicts,
            unknown=(f"{library} picks its own kernels for each GPU, and they are not judged",),
            library=True,
            operator=operator,
            arguments=arguments,
        )


def _idle(transcripts: Transcripts) -> Iterator[str]:
    for library in dict.fromkeys(
        event.library for _, transcript in transcripts for event in transcript.of(Idle)
    ):
        yield f"{library} asked for a GPU and launched nothing on it, so it may have fallen back to the CPU"
    calls = (call.library for _, transcript in transcripts for call in transcript.of(LibraryCall))
    if libraries := ", ".join(dict.fromkeys(calls)):
        yield f"not judged, since they pick their own kernels for each GPU: {libraries}"


def _gaps(transcripts: Transcripts) -> Iterator[DryRunLaunch]:
    targets: dict[Gap, list[str]] = defaultdict(list)
    for name, transcript in transcripts:
        stops = (stop for stop in transcript.of(Ended) if is_a_finding(stop, transcript))
        for gap in dict.fromkeys(
            (*transcript.of(Gap), *(Gap(stop.line or Line("", 0), _STOPPED) for stop in stops))
        ):
            targets[gap].append(name)
    for gap, names in targets.items():
        place = place_of(gap.line)
        yield DryRunLaunch(
            kernel=None,
            file=place.file or None,
            line=place.line or None,
            threads=Threads(0, None),
            verdicts=dict.fromkeys(names, "unknown"),
            unknown=(gap.reason,),
        )


def _waived(transcripts: Transcripts) -> Iterator[str]:
    places = sorted(
        {place_of(event.line) for _, transcript in transcripts for event in transcript.of(Waived)}
    )
    if places:
        more = f" and {len(places) - 1:,} more" if len(places) > 1 else ""
        yield f"assertions on kernels' outputs were not evaluated: {places[0].file}:{places[0].line}{more}"


def _kernels(launch: DryLaunch) -> Iterator[KernelRecord]:
    place = launch.kernel.place or launch.place
    for name, build in launch.kernel.builds.items():
        usage = build.usage
        yield KernelRecord(
            name=launch.kernel.name,
            symbol=build.code.symbol,
            target=name,
            file=place.file,
            line=place.line or None,
            registers=usage.registers if usage else None,
            static_smem=build.static_smem,
            stack=usage.stack if usage else None,
            spill_bytes=usage.spill_bytes if usage else None,
            launch_bound=build.launch_bound,
            max_threads=max_threads(usage.kernel, build.target) if usage else None,
        )
