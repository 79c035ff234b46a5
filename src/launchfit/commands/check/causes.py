"""Traces what a check could not decide to the files that it did not read."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from launchfit.commands.check.plan import Inputs
from launchfit.cpp.lexer import PARENTHESES
from launchfit.results.report import Obstacle, Report

_UNREAD_FUNCTION = re.compile(r"`(\w+)` (?:was not read|writes it)")
_OTHER_CODE = re.compile(
    r"a file that was not read|unread code|callers were not followed|code that was not read"
)


def with_true_causes(report: Report, inputs: Inputs, show: Callable[[str], str]) -> Report:
    every = (*(source.path for source in inputs.sources), *(host.file for host in inputs.host_files))
    at_fault = {file for problem in report.problems for file in problem.files}
    failed = [file for file in dict.fromkeys(every) if show(file) in at_fault]

    @cache
    def traced(obstacle: Obstacle) -> Obstacle:
        function = _UNREAD_FUNCTION.match(obstacle.cause)
        if function and (file := _defining(function[1], inputs.left_out)):
            cause = f"`{function[1]}` is in {show(file)}, which was left out"
            return replace(obstacle, cause=cause, setting=f"check {show(file)} in the same run")
        if function and (file := _defining(function[1], failed)):
            cause = f"`{function[1]}` is in {show(file)}, which could not be read"
            return replace(obstacle, cause=cause, setting=f"mend {show(file)}")
        if function and function[0].endswith("read") and _defining(function[1], every):
            cause = f"`{function[1]}` could not be followed"
            if failed:
                cause += f" while {show(failed[0])} cannot be read"
            return replace(
                obstacle, cause=cause, setting=f"mend {show(failed[0])}" if failed else obstacle.setting
            )
        if _OTHER_CODE.search(obstacle.cause) and failed:
            cause = f"{obstacle.cause}, since {show(failed[0])} could not be read"
            return replace(obstacle, cause=cause, setting=f"mend {show(failed[0])}")
        if _OTHER_CODE.search(obstacle.cause) and inputs.left_out:
            cause = f"{obstacle.cause}, since some of the build's files were left out"
            return replace(obstacle, cause=cause, setting="check the whole build")
        return obstacle

    launches = (replace(launch, obstacles=tuple(map(traced, launch.obstacles))) for launch in report.launches)
    return replace(report, launches=tuple(launches))


def _defining(function: str, files: Iterable[str]) -> str | None:
    """Returns the first file that seems to define a function. A text search is enough for a hint."""
    definition = re.compile(rf"[\w*&>:]\s*\b{function}\s*{PARENTHESES}[\w\s]*\{{")
    for file in files:
        with suppress(OSError):
            text = Path(file).read_text(errors="replace")
            if function in text and definition.search(text):
                return file
    return None
