"""Renders a replay as text."""

from collections import defaultdict

from launchfit.cpp.names import bare_name
from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import clip, counted, target_list
from launchfit.report.text import outcome_counts, render_findings, render_summary
from launchfit.results.replay import Replay

_MOST_NAMED = 3
_LONGEST_NAME = 48


def render_replay(replay: Replay) -> str:
    measured = [kernel for kernel in replay.kernels if kernel.figures == "measured"]
    where = f" on {', '.join(replay.recorded_on)}" if replay.recorded_on else ""
    made = counted(sum(kernel.count for kernel in measured), "launch")
    heading = f"{replay.source}: {made} of {counted(len(measured), 'kernel')}{where}"
    sections = _block(_by_target(replay)) + _block(_unknown(replay)) + _block(_libraries(replay))
    return _block([heading]) + render_findings(replay.findings) + sections + render_summary(replay)


def _block(lines: list[str]) -> str:
    return as_text([*lines, ""]) if lines else ""


def _by_target(replay: Replay) -> list[str]:
    alike = defaultdict(list)
    for target in replay.targets:
        alike[outcome_counts(replay, target)].append(target)
    rows = [[target_list(gpus, replay.targets), *counts] for counts, gpus in alike.items()]
    title = ["distinct launches on", "safe", "fail", "unknown"]
    return columns([title, *rows], "<>>>") if replay.launches else []


def _unknown(replay: Replay) -> list[str]:
    kernels: dict[str, dict[str, None]] = defaultdict(dict)
    gpus: dict[str, set[str]] = defaultdict(set)
    for launch in replay.launches:
        for targets, _, reason in (text.partition(": ") for text in launch.unknown):
            kernels[reason][launch.kernel or ""] = None
            gpus[reason].update(targets.split(", "))
    lines = []
    for reason, names in kernels.items():
        lines += [f"  {target_list(gpus[reason], replay.targets)}: {reason}", f"    {_some(list(names))}"]
    return ["unknown:", *lines] if lines else []


def _libraries(replay: Replay) -> list[str]:
    kernels = defaultdict(list)
    for kernel in replay.kernels:
        if kernel.vendor:
            kernels[kernel.vendor].append(kernel.name)
    lines = [f"  {library}: {_some(names)}" for library, names in kernels.items()]
    return ["not judged, as their libraries choose kernels by GPU:", *lines] if lines else []


def _some(names: list[str]) -> str:
    short = list(dict.fromkeys(clip(bare_name(name), _LONGEST_NAME) for name in names))
    shown = ", ".join([*short[:_MOST_NAMED], "..."] if len(short) > _MOST_NAMED else short)
    return f"{counted(len(names), 'kernel')} ({shown})"
