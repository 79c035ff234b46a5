"""Implements `capture`, which runs a build command and writes its `compile_commands.json`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import msgspec

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.environment import with_environment
from launchfit.evidence.compilers.flags import expanded, source_positions
from launchfit.evidence.run.command import require_command, run_command
from launchfit.evidence.source.capture import Invocation, watching
from launchfit.place import normal_path
from launchfit.project.commands import COMPILERS, Entry, compile_command, read_build

_COMPILES_NOTHING = frozenset(
    "-E -M -MM --preprocess --generate-dependencies --generate-nonsystem-dependencies "  # noqa: SIM905
    "-dryrun --dryrun -### -cc1".split()
)


@dataclass
class Captured:
    status: int
    compiled: list[Entry] = field(default_factory=list)
    kept: list[Entry] = field(default_factory=list)
    """The entries kept from an earlier capture, since a build compiles only what is out of date."""
    warnings: list[str] = field(default_factory=list)


def capture(command: Sequence[str], database: Path) -> Captured:
    require_command(command, "launchfit capture -- make -j4")
    try:
        database.open("a").close()
        earlier = read_build(str(database)) if database.stat().st_size else []
        with watching(COMPILERS) as (variables, invocations):
            result = Captured(run_command(command, variables))
        for invocation in invocations:
            try:
                result.compiled += entries_of(invocation)
            except LaunchfitError as error:
                result.warnings.append(f"left out: a run of {invocation[2][0]}, since {error}")
        if gone := sorted({entry.file for entry in result.compiled if not Path(entry.file).exists()}):
            result.warnings.append(f"left out, since the build left no such file: {', '.join(gone)}")
        result.compiled = [entry for entry in dict.fromkeys(result.compiled) if entry.file not in gone]
        rebuilt = {(entry.file, entry.output) for entry in result.compiled}
        result.kept = [
            msgspec.structs.replace(entry, listed_in="")
            for entry in earlier
            if (entry.file, entry.output) not in rebuilt and Path(entry.file).exists()
        ]
        entries = sorted((*result.kept, *result.compiled), key=lambda entry: (entry.file, entry.output))
        text = json.dumps(msgspec.to_builtins(entries), indent=2, ensure_ascii=False)
        database.write_text(text + "\n", "utf-8", "surrogateescape")
    except OSError as error:
        raise LaunchfitError(f"cannot write {database}: {error.strerror}") from error
    return result


def entries_of(invocation: Invocation) -> Iterator[Entry]:
    """Yields an entry for each source of the command, with the other sources removed."""
    folder, variables, arguments = invocation
    command = compile_command(Entry(folder, "", arguments=tuple(arguments)))
    if command is None:
        return
    words = with_environment(command.compiler, command.words, variables)
    try:
        words = tuple(expanded(words, folder))
    except LaunchfitError:
        # Builds delete the response files of their links too, and those name no source.
        if not source_positions(words) and "-c" in words:
            raise
    if _COMPILES_NOTHING.intersection(words):
        return
    output = next((value for flag, value in pairwise(words) if flag in ("-o", "--output-file")), "")
    sources = source_positions(words)
    for source in sources:
        own = [word for at, word in enumerate(words) if at == source or at not in sources]
        file = normal_path(folder, words[source])
        yield Entry(folder, file, arguments=(command.compiler, *own), output=output)
