"""Finds the families of errors in a text, and renders their diagnoses."""

import re
import textwrap
from collections.abc import Iterator
from itertools import islice

from launchfit.explain import build_errors, image_errors, launch_errors, library_errors, runtime_errors
from launchfit.explain.diagnosis import Diagnosis, Family
from launchfit.explain.message import Message
from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.report.phrases import clip

_FAMILIES = (
    *launch_errors.FAMILIES,
    *image_errors.FAMILIES,
    *build_errors.FAMILIES,
    *library_errors.FAMILIES,
    *runtime_errors.FAMILIES,
)
_CODE = r"\A%(code)d\Z|\b(?:cuda|hip)(?: \w{1,12})?[ _]?(?:error|failure)\W{0,3}(?:code\W{1,3})?%(code)d\b"
_COMMON_WORDS = "invalid argument"
_MOST_TRIED = 1000
_NEAR = 200
_WIDTH = 110
_LONGEST_NAME = 200


def diagnose(message: Message) -> list[Diagnosis]:
    """Returns a diagnosis for each known error in the message.

    An error's words count before its number, and a precise message before a vague one.
    """
    found = [(family, match) for family in _FAMILIES if (match := _search(family, message))]
    general = ((family, match) for family in library_errors.FALLBACKS if (match := _search(family, message)))
    found = [pair for pair in found if not pair[0].vague] or list(general) or found
    if not found:
        numbered = ((family, _CODE % {"code": family.code}) for family in _FAMILIES if family.code)
        found = [
            (family, match) for family, code in numbered if (match := re.search(code, message.text, re.I))
        ]
    distinct = {family.diagnose: match for family, match in reversed(found)}
    return [explain(match, message) for explain, match in reversed(distinct.items())]


def _search(family: Family, message: Message) -> re.Match[str] | None:
    matches = islice(re.finditer(family.pattern, message.text, re.IGNORECASE), _MOST_TRIED)
    return next((match for match in matches if _is_gpu_error(match)), None)


def _is_gpu_error(match: re.Match[str]) -> bool:
    """Says whether a match is a GPU's error. The C library says "invalid argument" too."""
    if match[0].lower() != _COMMON_WORDS or match.string.lower().strip(" .\"'") == _COMMON_WORDS:
        return True
    near = Message(match.string[max(0, match.start() - _NEAR) : match.end() + _NEAR])
    return near.is_about_a_gpu and not near.has(r"Errno 22|os error 22|EINVAL")


def render(diagnosis: Diagnosis, message: Message) -> str:
    return as_text(_lines(diagnosis, message))


def _lines(diagnosis: Diagnosis, message: Message) -> Iterator[str]:
    yield diagnosis.headline
    if message.kernel:
        yield f"   = the kernel is {clip(message.kernel, _LONGEST_NAME)}"
    if message.own_frames:
        yield "   = the last of your own lines is {}:{}".format(*message.own_frames[-1])
    for fact in diagnosis.facts:
        yield from textwrap.wrap(fact, _WIDTH, initial_indent="   = ", subsequent_indent="     ")
    yield from ("", "Likely causes, in order:" if len(diagnosis.causes) > 1 else "The cause:")
    for number, (rule, text) in enumerate(diagnosis.causes, 1):
        words = f"[{rule}] {text}" if rule else text
        yield from textwrap.wrap(
            words, _WIDTH, initial_indent=f"  {number}. ", subsequent_indent="     ", break_on_hyphens=False
        )
    rule = next((cause.rule for cause in diagnosis.causes if cause.rule), None)
    page = [(f"launchfit explain {rule}", "shows an example and its fix")] if rule else []
    yield from ("", "Next:")
    yield from columns([[f"  {line}", f"# {does}"] for line, does in (*diagnosis.commands, *page)], "<<")
