"""Renders a report as SARIF 2.1.0, for code scanning."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from launchfit.cpp.names import short_name
from launchfit.report.as_json import render_json
from launchfit.results.finding import Edit, Finding
from launchfit.results.report import Report

Json = dict[str, object]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_MOST_RELATED = 100


def render_sarif(report: Report, manuals: Mapping[str, str] | None = None) -> str:
    """Returns the SARIF log. `manuals` maps each rule's name to its page, in Markdown."""
    rules = sorted({finding.rule for finding in report.findings})
    run = {
        "tool": {
            "driver": {
                "name": "launchfit",
                "version": version("launchfit"),
                "rules": [_rule(name, (manuals or {}).get(name, name)) for name in rules],
            }
        },
        "invocations": [
            {
                "executionSuccessful": not report.problems,
                "toolExecutionNotifications": list(_notifications(report)),
            }
        ],
        "originalUriBaseIds": {_ROOT: {"uri": _root().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, rules.index(finding.rule)) for finding in report.findings],
        "properties": {"targets": report.targets, "launches": report.summary, "compilers": report.compilers},
    }
    return render_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(name: str, manual: str) -> Json:
    summary, *paragraphs = (" ".join(paragraph.split()) for paragraph in manual.split("\n\n"))
    return {
        "id": name,
        "shortDescription": _message(summary),
        "fullDescription": _message(" ".join((summary, *paragraphs[:1]))),
        "help": {"text": manual, "markdown": manual},
    }


def _result(finding: Finding, rule_index: int) -> Json:
    lines = (finding.message, finding.label, *finding.notes, finding.help and f"help: {finding.help}")
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message("\n".join(filter(None, lines))),
        "properties": {"targets": finding.targets, "kernel": finding.kernel},
    }
    # GitHub refuses a whole file over one result with no physical location.
    location = _location(finding.file or ".", finding.line, finding.column)
    if kernel := finding.kernel:
        logical = {"name": short_name(kernel), "fullyQualifiedName": kernel, "kind": "function"}
        location["logicalLocations"] = [logical]
    result["locations"] = [location]
    if finding.related:
        result["relatedLocations"] = [
            {"id": at, **_location(related.file, related.line), "message": _message(related.message)}
            for at, related in enumerate(finding.related[:_MOST_RELATED])
        ]
    if finding.edits:
        description = _message(finding.help or "the change that `launchfit fix --write` makes")
        result["fixes"] = [{"description": description, "artifactChanges": _changes(finding.edits)}]
    return result


def _changes(edits: tuple[Edit, ...]) -> list[Json]:
    by_file = defaultdict(list)
    for edit in dict.fromkeys(edits):
        region = {
            "startLine": edit.line,
            "startColumn": edit.column,
            "endLine": edit.end_line,
            "endColumn": edit.end_column,
        }
        by_file[edit.file].append({"deletedRegion": region, "insertedContent": {"text": edit.text}})
    return [
        {"artifactLocation": _artifact(file), "replacements": replacements}
        for file, replacements in by_file.items()
    ]


def _notifications(report: Report) -> Iterator[Json]:
    for problem in report.problems:
        where = {"locations": list(map(_location, problem.files))} if problem.file else {}
        yield {"level": "error", "message": _message(problem.message), **where}
    for notice in report.notices:
        yield {"level": "note", "message": _message(notice)}
    unknown = (launch for launch in report.launches if launch.outcome == "unknown")
    for file, line, reasons in dict.fromkeys(
        (launch.file, launch.line, launch.unknown) for launch in unknown
    ):
        where = {"locations": [_location(file, line)]} if file else {}
        yield {"level": "note", "message": _message(f"a launch is unknown: {'; '.join(reasons)}"), **where}


def _location(file: str, line: int | None = None, column: int | None = None) -> Json:
    physical: Json = {"artifactLocation": _artifact(file)}
    if line:
        physical["region"] = {"startLine": line, **({"startColumn": column} if column else {})}
    return {"physicalLocation": physical}


def _artifact(file: str) -> Json:
    path = Path(os.path.abspath(file))  # noqa: PTH100 (this also takes out `..`)
    if not path.is_relative_to(root := _root()):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.relative_to(root).as_posix())), "uriBaseId": _ROOT}


def _root() -> Path:
    """Returns the top of the repository, where code scanning starts its paths.

    A runner without git has no `.git`, so its workspace counts too.
    """
    here, workspace = Path.cwd(), os.environ.get("GITHUB_WORKSPACE")
    tops = (
        folder for folder in (here, *here.parents) if (folder / ".git").exists() or str(folder) == workspace
    )
    return next(tops, here)


def _message(text: str) -> Json:
    """Returns an escaped message. In SARIF, braces mark a placeholder, and `[a](b)` is always a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
