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
    if found := next((known for known in ASSUMPTIONS if known == name), None):
        return found
    raise LaunchfitError(f"there is no assumption {name!r}; they are {', '.join(ASSUMPTIONS)}")


def match_options(
    options: HostOptions,
    from_settings: Collection[str],
    compilations: Sequence[Compilation],
    file: str,
    remarks: Remarks,
) -> None:
    """Reports each named input and `--why` line that matches no launch.

    `from_settings` are the inputs in the settings `file`, which may belong to files outside this run.
    """
    known = sorted({name for compilation in compilations for name in compilation.host.inputs})
    for name in (name for name in dict.fromkeys((*options.inputs, *from_settings)) if name not in known):
        close = get_close_matches(name, known, _MOST_SUGGESTED, cutoff=0)
        message = f"no launch depends on an input {name!r}" + (
            f"; the nearest are {', '.join(close)}" if close else ""
        )
        if name in options.inputs:
            remarks.problems.append(Problem(None, f"--input: {message}"))
        else:
            remarks.notices.append(f"{file}: {message}")
    sites = [site for compilation in compilations for site in compilation.host.sites]
    if (why := options.why) and not any(site.is_at(why) for site in sites):
        lines = sorted(
            {site.place.line for site in sites if site.place.file == why.file},
            key=lambda at: abs(at - why.line),
        )
        near = f"; the nearest is at line {lines[0]}" if lines else ""
        remarks.problems.append(Problem(None, f"--why: there is no launch at {why.file}:{why.line}{near}"))
