"""Says why a run did not see all that the program launches."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit import debug
from launchfit.evidence.python.facts import place_of
from launchfit.evidence.python.guest.protocol import (
    Ended,
    Exited,
    Idle,
    Launched,
    LibraryCall,
    Line,
    Loaded,
    OutOfMemory,
    Unseen,
    Unsupported,
)
from launchfit.evidence.python.memory import MemoryExcess
from launchfit.evidence.python.session import Process, Transcript
from launchfit.facts.provenance import Problem
from launchfit.results.sizes import binary_size

_AFTER_AN_EXCEPTION = 1
"""The exit status of Python after an exception, and of pytest after a failed test."""
_NO_LAUNCH = "the command launched no kernel"
_NOT_REACHED = ": it asked for no GPU, or its environment was cleared on the way, as a container's is"
_OUT_OF_MEMORY = re.compile("out.?of.?memory", re.IGNORECASE)


Transcripts = Sequence[tuple[str, Transcript]]
"""Transcripts, each with its target's name. A target has one for each of its products."""


def problems_of(transcripts: Transcripts) -> list[Problem]:
    """Returns one problem for each cause, with all its targets."""
    alike: dict[tuple[str | None, str], dict[str, None]] = defaultdict(dict)
    for target, transcript in transcripts:
        for cause in _causes(transcript):
            alike[cause][target] = None
    return [Problem(file, f"on {', '.join(targets)}, {text}") for (file, text), targets in alike.items()]


def _causes(transcript: Transcript) -> Iterator[tuple[str | None, str]]:
    if unsupported := transcript.of(Unsupported):
        yield None, unsupported[0].message
        return
    if excess := transcript.excess:
        yield _over_the_limit(excess)
        return
    unseen, stops, status = transcript.of(Unseen), transcript.of(Ended), transcript.status
    for message, line in {event.message: event.line for event in reversed(unseen)}.items():
        yield (place_of(line).file, f"at line {line.number}, {message}") if line else (None, message)
    yield from _stops([stop for stop in stops if not is_a_finding(stop, transcript)])
    output = f" Its last output:\n{transcript.output_tail}" if transcript.output_tail else ""
    is_accounted_for = any(stop.ends_process for stop in stops) or (
        stops and status == _AFTER_AN_EXCEPTION and transcript.is_orderly
    )
    idle = [event.library for event in transcript.of(Idle)]
    if status and not is_accounted_for:
        yield None, f"the command {_ending(status)}, so later launches were not seen.{output}"
    elif died := [process.status for process in transcript.failed if _was_cut_short(process)]:
        yield (
            None,
            f"a process of the command {_ending(died[0])}, so its later launches were not seen.{output}",
        )
    elif not (
        stops or unseen or transcript.of(Launched) or transcript.of(LibraryCall) or transcript.of(OutOfMemory)
    ):
        asked = f": {', '.join(idle)} asked for a GPU, and may have fallen back to the CPU" if idle else ""
        yield None, _NO_LAUNCH + (asked or ("" if transcript.of(Loaded) else _NOT_REACHED))


def is_a_finding(stop: Ended, transcript: Transcript) -> bool:
    """Says whether the program stopped as it would on that GPU, for a fault that the report has."""
    is_exhausted = any(not event.site.recovery for event in transcript.of(OutOfMemory))
    return stop.is_finding or (is_exhausted and bool(_OUT_OF_MEMORY.search(stop.traceback)))


def _over_the_limit(excess: MemoryExcess) -> tuple[str | None, str]:
    where = f" at line {excess.line.number}" if excess.line else ""
    return (
        place_of(excess.line).file if excess.line else None,
        f"{excess.test or 'the program'} was stopped{where}, since it took over "
        f"{binary_size(excess.limit)} of the host's memory; --memory-limit raises that",
    )


def _was_cut_short(process: Process) -> bool:
    """Returns whether a process that ended badly may have lost launches, with no stop to explain that."""
    kinds = set(map(type, process.events))
    if Exited not in kinds:
        return True
    return Launched in kinds and not (Ended in kinds and process.status == _AFTER_AN_EXCEPTION)


def _stops(stops: list[Ended]) -> Iterator[tuple[str | None, str]]:
    """Yields one message for each line at which the program stopped, since many tests may stop at one."""
    by_line: dict[Line | None, list[Ended]] = defaultdict(list)
    for stop in stops:
        by_line[stop.line].append(stop)
    for line, (first, *others) in by_line.items():
        who = f"{first.what} and {len(others):,} more" if others else first.what
        text = f"{who} stopped at line {line.number}" if line else f"{who} stopped"
        text += ", so later launches were not seen"
        if first.doubted_since:
            since = place_of(first.doubted_since)
            text += f"; it had read a kernel's uncomputed output at {since.file}:{since.line}"
        shown = (debug.is_on() and first.whole_traceback.rstrip()) or first.traceback
        yield place_of(line).file if line else None, f"{text}:\n{shown}"


def _ending(status: int) -> str:
    return (
        f"ended with status {status}"
        if status > 0
        else f"was ended by a signal ({signal.strsignal(-status)})"
    )
