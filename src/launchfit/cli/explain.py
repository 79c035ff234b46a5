"""`launchfit explain`: a rule's page, or the likely causes of a pasted error."""

import argparse
import json
import re
import select
import sys
from difflib import get_close_matches

from launchfit import rules
from launchfit.cli.options import emit
from launchfit.errors import LaunchfitError
from launchfit.report.columns import columns

_LONGEST_TEXT = 1 << 20
_STDIN_WAIT_SECONDS = 0.3
_LONGEST_RULE_NAME = 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="RULE",
        help="a rule, an error's words, or - to read them from stdin (default: list the rules)",
    )
    parser.set_defaults(rest=[])


def run(args: argparse.Namespace) -> int:
    words = [*args.words, *args.rest]
    text = _piped() if words == ["-"] or (not words and _stdin_has_text()) else " ".join(words)
    if not words and not text.strip():
        rows = [[name, rule.summary] for name, rule in rules.all_rules().items()]
        emit("".join(f"{line}\n" for line in columns(rows, "<<")), None)
    else:
        emit(_rule_page(text) or _causes(text), None)
    return 0


def _stdin_has_text() -> bool:
    """Says whether stdin is ready to read, after a short wait.

    A script may ask for the list of rules with a pipe open that nobody writes to.
    """
    try:
        return not sys.stdin.isatty() and bool(select.select([sys.stdin], [], [], _STDIN_WAIT_SECONDS)[0])
    except (AttributeError, OSError, ValueError):
        return False


def _piped() -> str:
    data = sys.stdin.buffer.read(_LONGEST_TEXT + 1)
    if len(data) > _LONGEST_TEXT:
        raise LaunchfitError(f"the text is above the limit of {_LONGEST_TEXT >> 20} MiB; give the log's end")
    # PowerShell's `>` writes UTF-16.
    return data.decode(json.detect_encoding(data), "replace")


def _rule_name(text: str) -> str:
    """Returns the text as a rule's name. People paste `error[registers]:` whole."""
    labelled = re.match(r"\s*(?:error|warning|note)?\[([\w-]+)\]", text, re.IGNORECASE)
    return (labelled[1] if labelled else text.strip(" \r\n]:")).lower().replace("_", "-")


def _rule_page(text: str) -> str | None:
    rule = rules.all_rules().get(_rule_name(text))
    return rule.page if rule else None


def _causes(text: str) -> str:
    from launchfit.explain.diagnose import diagnose, render
    from launchfit.explain.message import Message

    message = Message(text)
    if found := diagnose(message):
        return "\n".join(render(diagnosis, message) for diagnosis in found)
    name = _rule_name(text)
    close = get_close_matches(name, rules.all_rules(), 1) if len(name) < _LONGEST_RULE_NAME else []
    hint = f"did you mean {close[0]}?" if close else "`launchfit explain` lists the rules"
    raise LaunchfitError(
        f"not known: this is no rule's name, and holds no error that launchfit knows; {hint}"
    )
