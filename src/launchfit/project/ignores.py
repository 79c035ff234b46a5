"""Applies the comment `// launchfit: ignore[rule]`, on a finding's line or alone on the line above it."""

import difflib
import re
from collections.abc import Collection, Iterable
from functools import cache

from launchfit.cpp.source import source_lines
from launchfit.results.finding import Finding

_COMMENT = re.compile(r"(?://|/\*).*?launchfit\s*:\s*ignore\s*\[([^\]]*)\]", re.IGNORECASE)


def without_ignored(findings: Iterable[Finding], rules: Collection[str]) -> tuple[list[Finding], list[str]]:
    """Returns the findings that are not ignored, and a notice for each unknown rule in their comments."""
    read = cache(source_lines)
    kept, notices = [], []
    for finding in findings:
        named = _ignored_rules(read(finding.file), finding.line) if finding.file and finding.line else []
        for name in (name for name in named if name not in rules):
            close = difflib.get_close_matches(name, rules, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            notices.append(f"{finding.file}:{finding.line}: ignore[{name}] names no rule{hint}")
        if finding.rule not in named:
            kept.append(finding)
    return kept, notices


def _ignored_rules(lines: list[str], line: int) -> list[str]:
    above = [text for text in lines[max(line - 2, 0) : line - 1] if text.lstrip().startswith(("//", "/*"))]
    lists = _COMMENT.findall("\n".join((*above, *lines[line - 1 : line])))
    return [name.lower().replace("_", "-") for names in lists for name in re.findall(r"[\w-]+", names)]
