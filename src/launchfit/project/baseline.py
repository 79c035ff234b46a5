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
"""In place of a rule's name, for a launch that is not proved either way."""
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
    """The tightest on each input. An entry with none accepts any."""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.file, self.rule, self.kernel, self.code

    def covers(self, other: "AcceptedFinding") -> bool:
        """A fault that got worse, or spread to another GPU or instantiation, is new. So is a lower limit."""
        return (
            SEVERITIES.index(self.severity) <= SEVERITIES.index(other.severity)
            and set(self.targets) >= set(other.targets)
            and set(self.instantiations) >= set(other.instantiations)
            and all(map(self.accepts, other.limits))
        )

    def accepts(self, limit: AcceptedLimit) -> bool:
        return not self.limits or any(each.covers(limit) for each in self.limits)


def _tightest(conditions: Iterable[Condition]) -> tuple[AcceptedLimit, ...]:
    limits = {AcceptedLimit.of(each) for each in conditions}
    return tuple(sorted(each for each in limits if not any(other.covers(each) for other in limits - {each})))


class _BaselineHeader(Struct):
    format: int


class _BaselineFile(_BaselineHeader):
    accepted: list[AcceptedFinding]


class Compared(NamedTuple):
    findings: list[Finding]
    """The new ones."""
    launches: list[LaunchRecord]
    """With their accepted limits marked."""
    new_unknown: int
    gone: int
    """Entries for the files of this run that nothing matched."""


class Baseline:
    def __init__(self, path: Path, entries: Sequence[AcceptedFinding]) -> None:
        self.path, self._entries = path, entries
        self._lines = cache(source_lines)
        self._spelt = cache(self._spell)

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
        for entry in sorted(self._entries, key=lambda each: len(each.targets) + len(each.instantiations)):
            unused[entry.key].append(entry)

        def is_new(entry: AcceptedFinding) -> bool:
            match = next((each for each in unused[entry.key] if each.covers(entry)), None)
            if match:
                unused[entry.key].remove(match)
            return match is None

        accepted = {key: list(entries) for key, entries in unused.items()}

        def marked(launch: LaunchRecord) -> LaunchRecord:
            entries = (
                accepted.get(self._of_unknown([launch])[0].key, [])
                if launch.conditions and launch.outcome == "unknown"
                else []
            )
            conditions = (
                replace(
                    each,
                    accepted=any(
                        entry.accepts(AcceptedLimit.of(each)) and {*each.targets} <= {*entry.targets}
                        for entry in entries
                    ),
                )
                for each in launch.conditions
            )
            return replace(launch, conditions=tuple(conditions))

        findings = [finding for finding, entry in self._of_findings(report) if is_new(entry)]
        unknown = sum(map(is_new, self._of_unknown(report.launches)))
        seen = self._files_of(report)
        gone = sum(each.file in seen and each.rule != _UNKNOWN for left in unused.values() for each in left)
        return Compared(findings, list(map(marked, report.launches)), unknown, gone)

    def updated(self, report: Report) -> "Baseline":
        """What it holds for source files that were not in this run stays."""
        seen = self._files_of(report)
        kept = [e for e in self._entries if e.file not in seen and (self.path.parent / e.file).is_file()]
        fresh = [*(entry for _, entry in self._of_findings(report)), *self._of_unknown(report.launches)]
        return Baseline(self.path, sorted(kept + fresh))

    def text(self) -> str:
        """One entry a line, for small diffs and easy merges."""
        lines = ",\n".join(msgspec.json.encode(entry).decode() for entry in self._entries)
        return f'{{"format": {BASELINE_FORMAT}, "accepted": [\n{lines}\n]}}\n'

    def _files_of(self, report: Report) -> set[str]:
        places = {(each.file, bool(each.line)) for each in report.findings}
        places |= {(each.file, bool(each.line)) for each in report.launches}
        places |= {(each.file, bool(each.line)) for each in report.kernels}
        return {self._spelt(*place) for place in places}

    def _of_findings(self, report: Report) -> Iterator[tuple[Finding, AcceptedFinding]]:
        conditions = defaultdict(list)
        for launch in report.launches:
            for condition in launch.conditions:
                conditions[launch.file, launch.line, condition.rule].append(condition)
        for each in report.findings:
            names = each.instantiations or [each.kernel or ""]
            own = conditions[each.file, each.line, each.rule] if each.is_only_a_limit else []
            yield each, self._entry(each.rule, each.severity, each.file, each.line, each.targets, names, own)

    def _of_unknown(self, launches: Iterable[LaunchRecord]) -> list[AcceptedFinding]:
        groups = defaultdict(list)
        for each in launches:
            if each.outcome == "unknown":
                groups[each.file, each.line, template_name(each.kernel or "")].append(each)
        return [
            self._entry(
                _UNKNOWN,
                "note",
                file,
                line,
                (name for each in group for name, verdict in each.verdicts.items() if verdict == "unknown"),
                [template],
                [condition for each in group for condition in each.conditions],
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
            self._spelt(file, bool(line)),
            rule,
            template,
            _LAYOUT.sub("", text[: 10 * _LONGEST_CODE])[:_LONGEST_CODE],
            severity,
            tuple(sorted(set(targets))),
            tuple(sorted({_LAMBDA_NUMBER.sub("", short_name(name)) for name in names} - {template})),
            _tightest(conditions),
        )

    def _spell(self, file: str | None, is_source: bool) -> str:
        """A binary is known by its own name, since a wheel's changes with each release."""
        if not (file and is_source):
            return Path(file or "").name
        return Path(os.path.relpath(Path(file).resolve(), self.path.resolve().parent)).as_posix()
