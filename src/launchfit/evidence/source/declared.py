"""Joins a compiled kernel to its declarations, and a compiler's errors to the kernels that they are in."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from launchfit.cpp.constants import template_arguments, value_of
from launchfit.cpp.declarations import parameter_type
from launchfit.cpp.lexer import split_arguments
from launchfit.cpp.names import demangle, short_name, template_name
from launchfit.cpp.outline import Outline
from launchfit.cpp.records import Declaration
from launchfit.facts.build import Refused
from launchfit.place import Place


class Declared:
    """One target's declarations, indexed by name."""

    def __init__(self, declarations: Sequence[Declaration]) -> None:
        self._named: dict[str, list[Declaration]] = defaultdict(list)
        for declaration in declarations:
            self._named[declaration.name].append(declaration)
            if "::" in declaration.name:  # An `extern "C"` symbol has no scope.
                self._named["::" + declaration.name.rpartition("::")[2]].append(declaration)

    def of(self, kernel: str, defined_at: Place | None) -> tuple[Declaration, ...]:
        """Returns a kernel's declarations, or none if its overloads cannot be told apart.

        `defined_at` is where host code saw its name.
        """
        named = self._named.get(template_name(kernel)) or self._named.get(f"::{kernel}", [])
        signatures = {declaration.signature for declaration in named if declaration.is_definition}
        if len(signatures) > 1 and defined_at:
            signatures = {
                declaration.signature
                for declaration in named
                if declaration.place.file == defined_at.file
                and declaration.first_line <= defined_at.line <= declaration.last_line
            }
        elif len(signatures) > 1:
            signatures = _closest(signatures, kernel)
        if len(signatures) != 1:
            return ()
        own = [declaration for declaration in named if declaration.signature in signatures]
        return tuple(
            evaluated(declaration, template_arguments(kernel)) if declaration.written else declaration
            for declaration in own
        )


def _closest(signatures: set[str], kernel: str) -> set[str]:
    """Returns the signatures that best match a kernel.

    It compares the number of parameters, then explicit specialisation, then the parameters' types.
    """
    parameters = split_arguments(kernel[len(short_name(kernel)) + 1 :])
    specialised = "0" + "".join(short_name(kernel)[len(template_name(kernel)) :].split()) + "("
    types = f"({','.join(parameter_type(parameter, {}) for parameter in parameters)})"
    tests: list[Callable[[str], bool]] = [
        lambda signature: len(split_arguments(signature.partition("(")[2])) == len(parameters),
        lambda signature: signature.startswith(specialised),
        lambda signature: not signature.startswith("0"),
        lambda signature: signature.endswith(types),
    ]
    for test in tests:
        signatures = set(filter(test, signatures)) or signatures
    return signatures


def evaluated(declaration: Declaration, arguments: Sequence[str]) -> Declaration:
    written = (
        replace(attribute, values=tuple(value_of(text, arguments) for text in attribute.expanded))
        for attribute in declaration.written
    )
    return replace(declaration, written=tuple(written))


def definition_of(declarations: Sequence[Declaration]) -> Place | None:
    return next((declaration.place for declaration in declarations if declaration.is_definition), None)


def blamed_kernels(
    refused: Refused, kernels: Collection[str], declarations: Sequence[Declaration], outline: Outline | None
) -> list[str]:
    """Returns the kernels that an error belongs to.

    If the compiler names none, they are those whose text holds the error or names the function that does.
    """
    if refused.symbols:
        return [demangle(symbol).removeprefix("void ") for symbol in refused.symbols]
    if not refused.frames:
        return []
    place = refused.frames[0]
    names = {
        declaration.name
        for declaration in declarations
        if declaration.is_kernel
        and declaration.place.file == place.file
        and declaration.first_line <= place.line <= declaration.last_line
    }
    if not names and outline:
        names = _callers(outline, place)
    return [
        name
        for wanted in sorted(names)
        for name in [kernel for kernel in kernels if template_name(kernel) == wanted] or [wanted]
    ]


def _callers(outline: Outline, place: Place) -> set[str]:
    ends = ((piece, outline.place(piece.start + len(piece.text) - 1)) for piece in outline.pieces)
    holder = next((piece for piece, end in ends if end.file == place.file and end.line >= place.line), None)
    kernels = (piece for piece in outline.pieces if piece.shape.is_kernel and not piece.system)
    return {
        piece.scope + name
        for piece in kernels
        if holder in outline.used_by([piece], lambda other: not other.shape.is_kernel)
        for name in piece.shape.names
    }
