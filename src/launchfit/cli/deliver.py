"""Ends a command that makes a report: applies the baseline, writes each format, and picks the status."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from launchfit.cli import options
from launchfit.errors import LaunchfitError
from launchfit.facts.provenance import Problem
from launchfit.report.escape import printable
from launchfit.results.report import Report

R = TypeVar("R", bound=Report)


class Delivery:
    """The outputs of a command. It is made before the work, so that a wrong path is not found hours later."""

    def __init__(self, args: argparse.Namespace, inputs: Sequence[str]) -> None:
        self._args = args
        self._outputs: list[tuple[str, str | None]] = [(args.format, args.output), *args.also]
        self.formats = {name for name, _ in self._outputs}
        files = [file for _, file in self._outputs if file is not None]
        self._told: set[str] = set()
        self._baseline = None
        if args.baseline:
            from launchfit.project.baseline import Baseline

            self._baseline = Baseline.read(Path(args.baseline), may_be_new=args.update_baseline)
            inputs, files = (
                (inputs, [*files, args.baseline])
                if args.update_baseline
                else ([*inputs, args.baseline], files)
            )
        elif args.update_baseline:
            raise LaunchfitError("--update-baseline needs the file's name: add --baseline FILE")
        _check_outputs(files, inputs)

    def tell(self, problem: Problem) -> None:
        """Prints a problem at once, so that `finish` does not print it again."""
        if problem.message not in self._told:
            self._told.add(problem.message)
            options.print_messages((), [problem])

    def finish(self, report: R, **renderers: Callable[[R], str]) -> int:
        """Writes the report in each format, and returns the exit status.

        `renderers` are the command's own formats: `text`, and any other that it added.
        """
        fail_on = self._args.fail_on
        if self._baseline:
            report, new_unknown = self._without_accepted(report)
            fail_on = "warning" if fail_on == "unknown" and not new_unknown else fail_on
        if self._args.format != "text" and isinstance(sys.stdout, TextIOWrapper):
            # Programs read these formats as UTF-8, whatever the terminal's encoding is.
            sys.stdout.reconfigure(encoding="utf-8")
        # Messages come first, so that the last line on a terminal is the report's own.
        options.print_messages(
            report.notices, (problem for problem in report.problems if problem.message not in self._told)
        )
        for name, file in self._outputs:
            text = renderers[name](report) if name in renderers else render(report, name)
            if name == "text" and file:
                text = (
                    "".join(printable(f"error: {problem}\n\n", lines=True) for problem in report.problems)
                    + text
                )
            options.emit(text, file)
        return options.exit_status(report, fail_on)

    def _without_accepted(self, report: R) -> tuple[R, int]:
        baseline = self._baseline
        assert baseline is not None
        if self._args.update_baseline and report.problems:
            refusal = Problem(str(baseline.path), "it was left as it is, since some input was not analysed")
            report = replace(report, problems=(*report.problems, refusal))
        elif self._args.update_baseline:
            baseline = baseline.updated(report)
            options.emit(baseline.text(), str(baseline.path))
        new, launches, new_unknown, gone = baseline.compare(report)
        notices = list(report.notices)
        if accepted := len(report.findings) - len(new):
            notices.append(f"findings accepted in {baseline.path.name}: {accepted}")
        if gone:
            notices.append(f"findings in {baseline.path.name} that no longer occur as accepted: {gone}")
        return replace(
            report, findings=tuple(new), launches=tuple(launches), notices=tuple(notices)
        ), new_unknown


def render(report: Report, name: str) -> str:
    """Returns the report in a format that every report has: json, sarif, markdown or html."""
    if name == "json":
        from launchfit.report.as_json import render_json

        return render_json(report)
    if name == "sarif":
        from launchfit.report.sarif import render_sarif

        return render_sarif(report, _manuals(report))
    if name == "markdown":
        from launchfit.report.markdown import render_markdown

        return render_markdown(report)
    from launchfit.report.html import render_html

    return render_html(report)


def _manuals(report: Report) -> Mapping[str, str]:
    from launchfit import rules

    fired = {finding.rule for finding in report.findings}
    return {name: rule.manual for name, rule in rules.all_rules().items() if name in fired}


def _check_outputs(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    # Unlike pathlib's, these raise nothing on an overlong name.
    # ruff: noqa: PTH110, PTH112, PTH113, PTH120, PTH121
    real = [os.path.realpath(file) for file in outputs]
    for file, path in zip(outputs, real, strict=True):
        if os.path.isfile(path) and any(
            os.path.exists(source) and os.path.samefile(source, path) for source in inputs
        ):
            raise LaunchfitError(f"writing {file} would overwrite an input")
        if os.path.isdir(path):
            raise LaunchfitError(f"cannot write {file}: it is a folder")
        if not os.path.isdir(os.path.dirname(path)):
            raise LaunchfitError(f"cannot write {file}: its folder does not exist")
        if real.count(path) > 1 and not path.startswith("/dev/"):
            raise LaunchfitError(f"{file} is named for two outputs")
