"""From the runs' events to a report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

from launchfit.commands.dry_run.problems import Transcripts, problems_of
from launchfit.evidence.python.facts import dry_launches, place_of
from launchfit.evidence.python.guest.protocol import (
    Compiled,
    Gap,
    GuestSettings,
    Launched,
    Line,
    Loaded,
    Unsupported,
    Waived,
)
from launchfit.evidence.python.session import Transcript
from launchfit.facts.dry_launch import DryLaunch
from launchfit.facts.provenance import Compiler, Problem
from launchfit.facts.site import SKETCHED
from launchfit.model.judge import max_threads
from launchfit.results.dry_run import DryRun, DryRunLaunch, ExactSizes
from launchfit.results.report import KernelRecord, Outcome, Summary, Threads, worst
from launchfit.rules.circumstances import Weighed, judge_dry_launches
from launchfit.rules.findings import fold_objections
from launchfit.targets import Selection, Target
from launchfit.targets.products import Product

_MOST_PATHS = 3


class Run(NamedTuple):
    """The command, run as one product."""

    product: Product
    settings: GuestSettings
    transcript: Transcript


def make_report(
    selections: Sequence[Selection], by_architecture: Mapping[str, list[Run]], *, full: bool
) -> DryRun:
    """A target of a group is skipped if the program's compiler cannot build for it."""
    notices, runs = [], list[tuple[Target, Run]]()
    for each in selections:
        own = by_architecture[each.target.base]
        if not each.named and (unsupported := own[0].transcript.of(Unsupported)):
            notices.append(f"{each.target.name} was skipped: {unsupported[0].message}")
        else:
            runs += ((each.target, run) for run in own)
    names = list(dict.fromkeys(target.name for target, _ in runs))
    transcripts = [(target.name, run.transcript) for target, run in runs]
    launched = ((target, run.product, run.transcript.of(Launched)) for target, run in runs)
    judged = judge_dry_launches(dry_launches(launched, spills=full), names)
    launches = [*map(_record, judged), *_gaps(transcripts)]
    loaded = (each for _, transcript in transcripts for each in transcript.of(Loaded))
    objections = [one for each in judged for one in each.objections if one.severity]
    every_run = [run for own in by_architecture.values() for run in own]
    writes = _users_paths(path for run in every_run for path in run.transcript.writes)
    return DryRun(
        targets=tuple(names),
        findings=tuple(fold_objections(objections, names)),
        kernels=tuple(dict.fromkeys(record for each in judged for record in _kernels(each.launch))),
        launches=tuple(launches),
        summary=Summary.of(each for each in launches if each.verdicts),
        compilers=tuple(dict.fromkeys(Compiler(each.library, each.version) for each in loaded)),
        problems=tuple(problems_of(transcripts) if runs else [Problem(None, "every target was skipped")]),
        notices=(
            *notices,
            *_waived(transcripts),
            *_made_up(run for _, run in runs),
            *_of_files(writes, every_run),
        ),
        devices={
            target.name: ", ".join(run.settings.product for run in by_architecture[target.base])
            for target, _ in runs
        },
        compiled=sum(len(run.transcript.of(Compiled)) for run in every_run),
        discarded_writes=len(writes),
    )


def _users_paths(paths: Iterable[str]) -> list[str]:
    """Without Python's bytecode. Those in the working folder come first."""
    shown = {place_of(Line(path, 0)).file for path in paths if "__pycache__" not in Path(path).parts}
    return sorted(shown, key=lambda path: (path.startswith("/"), path))


def _of_files(writes: Sequence[str], runs: Sequence[Run]) -> Iterator[str]:
    if writes:
        more = f" and {len(writes) - _MOST_PATHS:,} more" if len(writes) > _MOST_PATHS else ""
        yield (
            f"writes that were thrown away: {len(writes):,} ({', '.join(writes[:_MOST_PATHS])}{more}); "
            "--allow-writes PATH lets some through"
        )
    if kept := sum(len(run.transcript.downloads) for run in runs):
        yield f"downloaded files that were kept in your caches of models: {kept:,}"


def _made_up(runs: Iterable[Run]) -> Iterator[str]:
    for product, settings, _ in runs:
        if product.sms is None:
            yield (
                f"the SMs and the memory of the {product.name} are not known. The program was told "
                f"{settings.sms} and {settings.memory >> 30} GiB, so sizes that follow from them may differ"
            )


def _record(judged: Weighed) -> DryRunLaunch:
    launch, kernel = judged.launch, judged.launch.kernel
    outcomes: dict[str, list[Outcome]] = {target.name: [] for target in kernel.targets}
    reasons = [each.doubt or each.reason for each in judged.objections if each.outcome == "unknown"]
    for each in judged.objections:
        outcomes[each.target.name].append(each.outcome)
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
            reasons.append(f"its sizes may rest on a kernel's output, read at {since.file}:{since.line}")
        if there.launch:
            smem = kernel.builds[name].static_smem + there.launch.dynamic_smem
            sizes[name] = ExactSizes(prod(there.launch.block), there.launch.grid, smem)
    threads = [each.threads for each in sizes.values()] or [0]
    is_sketched = any(kernel.builds[name].is_sketch for name in verdicts if worst(verdicts[name]) == "safe")
    return DryRunLaunch(
        kernel=kernel.name,
        file=launch.place.file or None,
        line=launch.place.line or None,
        threads=Threads(min(threads), max(threads)),
        verdicts={name: worst(found) for name, found in verdicts.items()},
        assumptions=(SKETCHED,) if is_sketched else (),
        unknown=tuple(dict.fromkeys(reasons)),
        sizes=sizes,
        configuration=launch.configuration,
        arguments=launch.arguments,
        recovered_on=tuple(name for name, there in launch.on.items() if there.recovery),
        cures={name: there.cure for name, there in launch.on.items() if there.cure},
    )


def _gaps(transcripts: Transcripts) -> Iterator[DryRunLaunch]:
    targets: dict[Gap, list[str]] = defaultdict(list)
    for name, transcript in transcripts:
        for gap in transcript.of(Gap):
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
    places = sorted({place_of(each.line) for _, transcript in transcripts for each in transcript.of(Waived)})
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
