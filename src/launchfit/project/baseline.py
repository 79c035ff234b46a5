"""The findings that a project has accepted, so that only new ones fail. Line numbers play no part."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from launchfit.cpp.names import short_name, template_name
from launchfit.cpp.source import source_lines
from launchfit.errors import LaunchfitError
from launchfit.project.files import decoded, read_text
from launchfit.results.finding import SEVERITIES, Finding, Severity
from launchfit.results.report import Condition, LaunchRecord, Report

BASELINE_FORMAT = 1

_UNKNOWN = "unknown"
"""The rule name of an entry for a launch that is not proved either way."""
_LARGEST = 64 << 20
_LONGEST_CODE = 200
_LAYOUT = re.compile(r"//.*|/\*.*?(\*/|$)|\s+")
# Compilers number lambdas by their order in a file, or name their line.
_LAMBDA_NUMBER = re.compile(r"(?<='lambda)\d+|(?<=\$_)\d+|(?<=#)\d+")


class AcceptedLimit(Struct, frozen=True, order=True, array_like=True):
    input: str
    relation: Literal["<=", ">="]
    end: int

    @classmethod
    def of(cls, condition: Condition) -> "AcceptedLimit":
        if condition.most is None:
            return cls(condition.input, ">=", condition.least or 0)
        return cls(condition.input, "<=", condition.most)

    def covers(self, other: "AcceptedLimit") -> bool:
        is_looser = other.end >= self.end if self.relation == "<=" else other.end <= self.end
        return (self.input, self.relation) == (other.input, other.relation) and is_looser


class AcceptedFinding(Struct, frozen=True, order=True, omit_defaults=True):
    file: str
    rule: str
    kernel: str
    code: str
    """The line that it points at, without spaces and comments."""
    severity: Severity
    targets: tuple[str, ...]
    instantiations: tuple[str, ...] = ()
    limits: tuple[AcceptedLimit, ...] = ()
    """The tightest limits on each input. An entry with none accepts any."""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.file, self.rule, self.kernel, self.code

    def covers(self, other: "AcceptedFinding") -> bool:
        """Says whether this entry accepts another.

        A fault that got worse, or spread to another GPU or instantiation, is new. So is a tighter limit.
        """
        return (
            SEVERITIES.index(self.severity) <= SEVERITIES.index(other.severity)
            and set(self.targets) >= set(other.targets)
            and set(self.instantiations) >= set(other.instantiations)
            and all(map(self.accepts, other.limits))
        )

    def accepts(self, limit: AcceptedLimit) -> bool:
        return not self.limits or any(accepted.covers(limit) for accepted in self.limits)


def _tightest(conditions: Iterable[Condition]) -> tuple[AcceptedLimit, ...]:
    limits = {AcceptedLimit.of(condition) for condition in conditions}
    return tuple(
        sorted(limit for limit in limits if not any(other.covers(limit) for other in limits - {limit}))
    )


class _BaselineHeader(Struct):
    format: int


class _BaselineFile(_BaselineHeader):
    accepted: list[AcceptedFinding]


class Compared(NamedTuple):
    findings: list[Finding]
    """The findings that the baseline does not accept."""
    launches: list[LaunchRecord]
    """The launches, with their accepted limits marked."""
    new_unknown: int
    gone: int
    """The number of entries for the files of this run that nothing matched."""


class Baseline:
    def __init__(self, path: Path, entries: Sequence[AcceptedFinding]) -> None:
        self.path, self._entries = path, entries
        self._lines = cache(source_lines)
        self._stored_name = cache(self._name_to_store)

    @classmethod
    def read(cls, path: Path, *, may_be_new: bool = False) -> "Baseline":
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            if may_be_new:
                return cls(path, [])
            raise LaunchfitError(f"the baseline {path} does not exist; --update-baseline writes it")
        text = read_text(path, _LARGEST)
        version = decoded(path, "a baseline", text, _BaselineHeader, msgspec.json.decode).format
        if version != BASELINE_FORMAT:
            raise LaunchfitError(f"{path} has format {version}, and this launchfit reads {BASELINE_FORMAT}")
        return cls(path, decoded(path, "a baseline", text, _BaselineFile, msgspec.json.decode).accepted)

    def compare(self, report: Report) -> Compared:
        unused: dict[object, list[AcceptedFinding]] = defaultdict(list)
        for entry in sorted(self._entries, key=lambda entry: len(entry.targets) + len(entry.instantiations)):
            unused[entry.key].append(entry)

        def is_new(entry: AcceptedFinding) -> bool:
            match = next((candidate for candidate in unused[entry.key] if candidate.covers(entry)), None)
            if match:
                unused[entry.key].remove(match)
            return match is None

        accepted = {key: list(entries) for key, entries in unused.items()}

        def marked(launch: LaunchRecord) -> LaunchRecord:
            entries = (
                accepted.get(self._entries_for_unknown([launch])[0].key, [])
                if launch.conditions and launch.outcome == "unknown"
                else []
            )
            conditions = (
                replace(
                    condition,
                    accepted=any(
                        entry.accepts(AcceptedLimit.of(condition))
                        and {*condition.targets} <= {*entry.targets}
                        for entry in entries
                    ),
                )
                for condition in launch.conditions
            )
            return replace(launch, conditions=tuple(conditions))

        findings = [finding for finding, entry in self._entries_for_findings(report) if is_new(entry)]
        unknown = sum(map(is_new, self._entries_for_unknown(report.launches)))
        seen = self._files_of(report)
        gone = sum(
            entry.file in seen and entry.rule != _UNKNOWN for left in unused.values() for entry in left
        )
        return Compared(findings, list(map(marked, report.launches)), unknown, gone)

    def updated(self, report: Report) -> "Baseline":
        """Returns a baseline that accepts the report, and keeps the entries of files outside this run."""
        seen = self._files_of(report)
        kept = [
            entry
            for entry in self._entries
            if entry.file not in seen and (self.path.parent / entry.file).is_file()
        ]
        fresh = [
            *(entry for _, entry in self._entries_for_findings(report)),
            *self._entries_for_unknown(report.launches),
        ]
        return Baseline(self.path, sorted(kept + fresh))

    def text(self) -> str:
        """Returns the file's text, with one entry on each line for small diffs and easy merges."""
        lines = ",\n".join(msgspec.json.encode(entry).decode() for entry in self._entries)
        return f'{{"format": {BASELINE_FORMAT}, "accepted": [\n{lines}\n]}}\n'

    def _files_of(self, report: Report) -> set[str]:
        places = {(finding.file, bool(finding.line)) for finding in report.findings}
        places |= {(launch.file, bool(launch.line)) for launch in report.launches}
        places |= {(kernel.file, bool(kernel.line)) for kernel in report.kernels}
        return {self._stored_name(*place) for place in places}

    def _entries_for_findings(self, report: Report) -> Iterator[tuple[Finding, AcceptedFinding]]:
        conditions = defaultdict(list)
        for launch in report.launches:
            for condition in launch.conditions:
                conditions[launch.file, launch.line, condition.rule].append(condition)
        for finding in report.findings:
            names = finding.instantiations or [finding.kernel or ""]
            own = conditions[finding.file, finding.line, finding.rule] if finding.is_only_a_limit else []
            yield (
                finding,
                self._entry(
                    finding.rule, finding.severity, finding.file, finding.line, finding.targets, names, own
                ),
            )

    def _entries_for_unknown(self, launches: Iterable[LaunchRecord]) -> list[AcceptedFinding]:
        groups = defaultdict(list)
        for launch in launches:
            if launch.outcome == "unknown":
                groups[launch.file, launch.line, template_name(launch.kernel or "")].append(launch)
        return [
            self._entry(
                _UNKNOWN,
                "note",
                file,
                line,
                (
                    name
                    for launch in group
                    for name, verdict in launch.verdicts.items()
                    if verdict == "unknown"
                ),
                [template],
                [condition for launch in group for condition in launch.conditions],
            )
            for (file, line, template), group in groups.items()
        ]

    def _entry(
        self,
        rule: str,
        severity: Severity,
        file: str | None,
        line: int | None,
        targets: Iterable[str],
        names: Sequence[str],
        conditions: Sequence[Condition],
    ) -> AcceptedFinding:
        template = template_name(names[0])
        text = "".join(self._lines(file)[line - 1 : line]) if file and line else ""
        return AcceptedFinding(
            self._stored_name(file, bool(line)),
            rule,
            template,
            _LAYOUT.sub("", text[: 10 * _LONGEST_CODE])[:_LONGEST_CODE],
            severity,
            tuple(sorted(set(targets))),
            tuple(sorted({_LAMBDA_NUMBER.sub("", short_name(name)) for name in names} - {template})),
            _tightest(conditions),
        )

    def _name_to_store(self, file: str | None, is_source: bool) -> str:
        """Returns a file's name as the baseline stores it.

        A source file is relative to the baseline. A binary has its base name, since a wheel's name changes
        with each release.
        """
        if not (file and is_source):
            return Path(file or "").name
        return Path(os.path.relpath(Path(file).resolve(), self.path.resolve().parent)).as_posix()
