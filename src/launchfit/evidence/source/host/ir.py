"""Compiles a file's host code to unoptimised IR, with the first clang that accepts it."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers import cudafe
from launchfit.evidence.compilers.toolchain import HostRecipe
from launchfit.evidence.source.compile import diagnostics
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host import macro_lines
from launchfit.evidence.source.host.enums import with_enumerators
from launchfit.facts.provenance import Compiler
from launchfit.jobs.runner import StepResult
from launchfit.place import Place

Macros = Mapping[str, str | None]
"""Maps a macro to the value that it is to have in the user's files alone. None means undefined."""

_RENAMED = "LAUNCHFIT"
_RESERVED_NAME = re.compile(rb"_(?<!\w_)[A-Z_]\w*")
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_MOST_ROUNDS = 4
_CURE = "If the build compiles this, name another clang in LAUNCHFIT_CLANG, and report it as a bug."


class HostIr(NamedTuple):
    key: str
    reader: Compiler
    caveats: tuple[str, ...]


class _Unparsed(Exception):
    """An error from a step that rejected the text. It holds the step's messages."""

    @property
    def first_line(self) -> str:
        return diagnostics.excerpt(str(self)).partition("\n")[0]


def host_ir(unit: Unit, macros: Macros) -> HostIr:
    """Returns the IR of a file's host code. `macros` are added to the first recipe that reads it."""
    first_error = ""
    for recipe, as_built in _attempts(unit):
        usual = recipe.build_macros if as_built else {}
        try:
            key = _compiled(unit, recipe, usual, ())
        except _Unparsed as error:
            first_error = first_error or error.first_line
            continue
        if macros:
            key = _sparing_device_code(unit, recipe, {**usual, **macros})
        caveat = f"host code was read with clang's predefined macros, since with the build's: {first_error}"
        return HostIr(key, recipe.reader, () if as_built else (caveat,))
    raise LaunchfitError(f"the host code could not be parsed: {first_error}\n{_CURE}")


def contents(files: Iterable[str]) -> dict[str, bytes]:
    """Maps each readable file to its contents. A `#line` may name a file that does not exist."""
    found = {}
    for file in files:
        with suppress(OSError):
            found[file] = Path(file).read_bytes()
    return found


def _attempts(unit: Unit) -> Iterator[tuple[HostRecipe, bool]]:
    """Yields each recipe to try, and whether to define the build's macros.

    They are dropped as a last resort, since a branch that was written for gcc may use what clang lacks.
    """
    recipes = []
    for recipe in unit.toolchain.host(unit.variant.architectures):
        recipes.append(recipe)
        yield recipe, True
    yield from ((recipe, False) for recipe in recipes if recipe.build_macros)


def _sparing_device_code(unit: Unit, recipe: HostRecipe, macros: Macros) -> str:
    """Compiles with the macros, but hides them from any guard whose branch the host cannot compile.

    Such a guard separates device code from host code.
    """
    spared: set[Place] = set()
    rounds = 0
    while True:
        try:
            return _compiled(unit, recipe, macros, spared)
        except _Unparsed as error:
            places = (
                at for refused in diagnostics.source_errors(str(error), unit.folder) for at in refused.frames
            )
            guards = {guard.place for place in places for guard in unit.guards.deciding(place)}
            if guards <= spared or rounds == _MOST_ROUNDS:
                raise LaunchfitError(f"the host code could not be parsed: {error.first_line}") from error
            spared, rounds = spared | guards, rounds + 1


def _compiled(unit: Unit, recipe: HostRecipe, macros: Macros, spared: Collection[Place]) -> str:
    runner = unit.runner
    text, defines = _gathered(unit, recipe, macros, spared)
    if not (recipe.cudafe and recipe.runtime_header):
        return _output(
            runner.make(recipe.emit.plus(*defines), runner.rewrite(with_enumerators, text), unit.folder)
        )
    include = runner.store.files({"runtime.h": cudafe.RUNTIME_HEADER}) / "runtime.h"
    header = unit.tools.preprocess(recipe.runtime_header, str(include), unit.folder)
    if header.text is None:
        raise _Unparsed(header.messages)
    plain = _output(runner.make(recipe.cudafe, runner.rewrite(_for_the_front_end, text), unit.folder))
    whole = runner.rewrite(_for_clang, plain, runner.store.load(header.text))
    return _output(runner.make(recipe.emit, whole, unit.folder))


def _for_the_front_end(preprocessed: bytes) -> bytes:
    return cudafe.prepared(macro_lines.with_line_markers(preprocessed))


def _for_clang(plain: bytes, runtime_header: bytes) -> bytes:
    return with_enumerators(cudafe.self_contained(plain, runtime_header))


def _output(made: StepResult) -> str:
    if made.output is None:
        raise _Unparsed(made.messages)
    return made.output


def _gathered(
    unit: Unit, recipe: HostRecipe, macros: Macros, spared: Collection[Place]
) -> tuple[str, list[str]]:
    """Returns the text and the flags that define the macros in it.

    The `spared` directives do not see them.
    """
    seen, renamed, used = set[str](), dict[str, bytes](), set[str]()

    def has_more(files: Iterable[str]) -> bool:
        """Renames the macros in the user's files not yet seen, and returns whether any file changed.

        System headers are left alone, since they must see clang's own values.
        """
        before = len(renamed)
        own = [file for file in files if file not in seen and not file.startswith(unit.system)]
        seen.update(own)
        for file, data in contents(own).items():
            changed, names = _with_renamed(data, frozenset(macros))
            used.update(names)
            if lines := {place.line for place in spared if place.file == file}:
                changed = _restored(changed, lines)
            if recipe.cudafe:
                changed = _marked(changed)
            if changed != data:
                renamed[file] = changed
        return len(renamed) > before

    has_more(unit.own_files)
    while True:
        defines = [f"-D{_RENAMED}{name}={macros[name]}" for name in sorted(used) if macros[name] is not None]
        overlay = ["-ivfsoverlay", _overlay(unit, renamed)] if renamed else []
        gathered = unit.tools.preprocess(recipe.gather.plus(*overlay, *defines), unit.file, unit.folder)
        if gathered.text is None:
            raise _Unparsed(gathered.messages)
        if not has_more(gathered.files):
            return gathered.text, defines


_marked = lru_cache(maxsize=4096)(macro_lines.marked)


@lru_cache(maxsize=4096)
def _with_renamed(text: bytes, macros: frozenset[str]) -> tuple[bytes, frozenset[str]]:
    """Returns the text with the macros renamed, and the macros that it names."""
    used = set()

    def rename(found: re.Match[bytes]) -> bytes:
        if (name := found[0].decode()) not in macros:
            return found[0]
        used.add(name)
        return _RENAMED.encode() + found[0]

    return _RESERVED_NAME.sub(rename, text), frozenset(used)


def _restored(text: bytes, lines: set[int]) -> bytes:
    def original(directive: re.Match[bytes]) -> bytes:
        if text.count(b"\n", 0, directive.start()) + 1 in lines:
            return directive[0].replace(_RENAMED.encode() + b"_", b"_")
        return directive[0]

    return _DIRECTIVE.sub(original, text)


def _overlay(unit: Unit, files: Mapping[str, bytes]) -> str:
    folder = unit.runner.store.files({str(at): data for at, data in enumerate(files.values())})
    roots = [
        {"type": "file", "name": file, "external-contents": str(folder / str(at))}
        for at, file in enumerate(files)
    ]
    overlay = json.dumps({"version": 0, "use-external-names": False, "roots": roots}, ensure_ascii=False)
    return str(unit.runner.store.files({"overlay.json": overlay.encode()}) / "overlay.json")
