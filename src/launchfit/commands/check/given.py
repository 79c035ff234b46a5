"""Checks what the user tells the analysis of host code against what it found."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from launchfit.errors import LaunchfitError
from launchfit.evidence.source.host.job import HostOptions
from launchfit.evidence.source.kernel_facts import Compilation
from launchfit.facts.provenance import Problem, Remarks
from launchfit.facts.site import ASSUMPTIONS, Assumption

_MOST_SUGGESTED = 3


def assumption(name: str) -> Assumption:
    if found := next((each for each in ASSUMPTIONS if each == name), None):
        return found
    raise LaunchfitError(f"there is no assumption {name!r}; they are {', '.join(ASSUMPTIONS)}")


def match_options(
    options: HostOptions,
    standing: Collection[str],
    compilations: Sequence[Compilation],
    file: str,
    remarks: Remarks,
) -> None:
    """`standing` are the inputs of the settings in `file`, which may be of files that are not in the run."""
    known = sorted({name for each in compilations for name in each.host.inputs})
    for name in (each for each in dict.fromkeys((*options.inputs, *standing)) if each not in known):
        close = get_close_matches(name, known, _MOST_SUGGESTED, cutoff=0)
        message = f"no launch depends on an input {name!r}" + (
            f"; the nearest are {', '.join(close)}" if close else ""
        )
        if name in options.inputs:
            remarks.problems.append(Problem(None, f"--input: {message}"))
        else:
            remarks.notices.append(f"{file}: {message}")
    sites = [site for each in compilations for site in each.host.sites]
    if (why := options.why) and not any(site.is_at(why) for site in sites):
        lines = sorted(
            {site.place.line for site in sites if site.place.file == why.file},
            key=lambda at: abs(at - why.line),
        )
        near = f"; the nearest is at line {lines[0]}" if lines else ""
        remarks.problems.append(Problem(None, f"--why: there is no launch at {why.file}:{why.line}{near}"))
