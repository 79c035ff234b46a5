"""Finds how a file checks its inputs, so that a new check can be written in the same way."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from launchfit.cpp.source import SourceFile

PYTORCH_CHECKS = {
    "c10/util/Exception.h": "TORCH_CHECK({holds});",
    "torch/headeronly/util/Exception.h": "STD_TORCH_CHECK({holds});",
}
"""Maps each of PyTorch's headers to the form of the check that it defines."""
ASSERT = "assert({holds});"

_PLAIN = "if ({fails}) abort();"
_MACRO = re.compile(
    r"\b((?:[A-Z][A-Z0-9_]*_)?(?:ASSERTM?|CHECK(?:_INPUT|_ARG)?|ENFORCE|REQUIRE|EXPECTS)|assert)\s*\("
)
_NOT_FOR_INPUTS = re.compile(r"DEBUG|STATIC|KERNEL|DEVICE|INTERNAL")
_COMPARISON = re.compile(r"[<>=!]=| [<>] ")
_THROW = re.compile(r"\bthrow\s+(std::(?:\w+_error|invalid_argument|out_of_range))\s*\(")
_OPERAND = r"[A-Za-z_](?:[\w.]|->|\[[^\[\]]*\]|\([^()]*\))*"
_FIRST_OPERAND = re.compile(rf"(?<![\w.>])(?<!\* )(?>({_OPERAND}))(?= [*+] | << )")
_IS_WIDE = re.compile(r"(size|stride|numel)\([^()]*\)$")


def idioms(file: SourceFile) -> list[str]:
    """Returns the forms of a file's checks: PyTorch's first, then the commonest, and `assert` last."""
    forms = Counter(_forms(file))
    return sorted(forms, key=lambda form: (form == ASSERT, "TORCH" not in form, -forms[form]))


def _forms(file: SourceFile) -> Iterator[str]:
    for call in _MACRO.finditer(file.plain):
        arguments = [file.words(item) for item in file.list_after(call.end())[0]]
        if _NOT_FOR_INPUTS.search(call[1]) or not arguments:
            continue
        if call[1].endswith("TORCH_CHECK"):
            yield f"{call[1]}({{holds}});"
        elif _COMPARISON.search(arguments[0]) and "Success" not in arguments[0]:
            if len(arguments) == 1:
                yield f"{call[1]}({{holds}});"
            elif len(arguments) == 2 and arguments[1].startswith('"'):
                yield f"{call[1]}({{holds}}, {{message}});"
    yield from (f"if ({{fails}}) throw {throw[1]}({{message}});" for throw in _THROW.finditer(file.plain))


def guard(idiom: str | None, name: str, most: int | None, least: int | None = None) -> str:
    """Returns a statement that refuses a value beyond one of these ends."""
    # A product of `int`s would wrap in the very test that is to refuse it.
    wide = _FIRST_OPERAND.sub(
        lambda found: found[0] if _IS_WIDE.search(found[0]) else f"1LL * {found[0]}", name
    )
    wide = f"({wide})" if re.search(r" [?&|^] ", name) else wide
    holds, fails, end = ("<=", ">", most) if most is not None else (">=", "<", least)
    message = json.dumps(f"{name} must be at {'least' if most is None else 'most'} {end}", ensure_ascii=False)
    return (idiom or _PLAIN).format(
        holds=f"{wide} {holds} {end}", fails=f"{wide} {fails} {end}", message=message
    )
