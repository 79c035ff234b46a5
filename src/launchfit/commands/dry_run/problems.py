"""Why a run did not see all that the program launches."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence

from launchfit.evidence.python.facts import place_of
from launchfit.evidence.python.guest.protocol import Ended, Exited, Launched, Line, Loaded, Unsupported
from launchfit.evidence.python.session import Process, Transcript
from launchfit.facts.provenance import Problem

_AFTER_AN_EXCEPTION = 1
"""The status of Python, and of pytest once a test has failed."""
_NO_LAUNCH = "the command launched no kernel"
_NO_LIBRARY = (
    ": it imported none of Triton, CuPy, Numba and Warp, or PYTHONPATH did not reach it, as with python -I"
)


Transcripts = Sequence[tuple[str, Transcript]]
"""Each with the name of its target, which has one for each of its products."""


def problems_of(transcripts: Transcripts) -> list[Problem]:
    """One cause is one problem, with all its targets."""
    alike: dict[tuple[str | None, str], dict[str, None]] = defaultdict(dict)
    for target, transcript in transcripts:
        for cause in _causes(transcript):
            alike[cause][target] = None
    return [Problem(file, f"on {', '.join(targets)}, {text}") for (file, text), targets in alike.items()]


def _causes(transcript: Transcript) -> Iterator[tuple[str | None, str]]:
    if unsupported := transcript.of(Unsupported):
        yield None, unsupported[0].message
        return
    stops, status = transcript.of(Ended), transcript.status
    yield from _stops(stops)
    output = f" Its last output:\n{transcript.last_words}" if transcript.last_words else ""
    if status and not (stops and status == _AFTER_AN_EXCEPTION and transcript.is_orderly):
        yield None, f"the command {_ending(status)}, so later launches were not seen.{output}"
    elif died := [process.status for process in transcript.failed if _was_cut_short(process)]:
        yield (
            None,
            f"a process of the command {_ending(died[0])}, so its later launches were not seen.{output}",
        )
    elif not stops and not transcript.of(Launched):
        has_library = any(each.library != "PyTorch" for each in transcript.of(Loaded))
        yield None, _NO_LAUNCH if has_library else _NO_LAUNCH + _NO_LIBRARY


def _was_cut_short(process: Process) -> bool:
    """Whether a process that ended badly has launches to lose, and no stop of its own to explain that."""
    kinds = set(map(type, process.events))
    if Exited not in kinds:
        return True
    return Launched in kinds and not (Ended in kinds and process.status == _AFTER_AN_EXCEPTION)


def _stops(stops: list[Ended]) -> Iterator[tuple[str | None, str]]:
    """Many tests may stop at one line."""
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
        yield place_of(line).file if line else None, f"{text}:\n{first.traceback}"


def _ending(status: int) -> str:
    return (
        f"ended with status {status}"
        if status > 0
        else f"was ended by a signal ({signal.strsignal(-status)})"
    )
