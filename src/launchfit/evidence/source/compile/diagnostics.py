"""Parses what compilers print: errors, discarded bounds and spills."""

import re
from collections.abc import Iterator

from launchfit.evidence.source.device.amd_ir import amd_mnemonic
from launchfit.evidence.source.device.ptx import Ptx
from launchfit.facts.build import Refused
from launchfit.place import Place, normal_path

_SOURCE_ERROR = re.compile(
    r"^(?:(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): )?(?:fatal |catastrophic )?[Ee]rror(?: #[\w-]+)?: (.*)",
    re.MULTILINE,
)
_PTXAS_ERROR = re.compile(r"^ptxas (?:.*, line (\d+); )?(?:error|fatal) *: (.*)", re.MULTILINE)
_LINK_ERROR = re.compile(r"^nvlink error *: ([Ee]ntry function '([^']+)'.*)", re.MULTILINE)
_TOO_MUCH_SHARED = re.compile(r"'(.+)' uses too much shared data \(0x([0-9a-f]+) bytes")
_TOO_MUCH_LDS = re.compile(r"local memory \((\d+)\) exceeds limit \(\d+\) in (?:function )?'([^']+)'")
_TOO_MANY_PARAMETERS = re.compile(
    r"space overflowed \((?P<bytes>\d+) bytes required, max (?P<most>\d+) .* function (?P<symbol>\S+)"
)
_TOO_MANY_FOR_PTXAS = re.compile(
    r"'(.+)' uses too much parameter space \(0x([0-9a-f]+) bytes, 0x([0-9a-f]+) max"
)
_AMD_INSTRUCTION = re.compile(r"(?:__builtin_amdgcn_|llvm\.amdgcn\.)([\w.]+)")
_INLINE_ASM = re.compile(r"<inline asm>.*\n\s*\d+ \|\s*(\w+)")
_OPCODE = re.compile(r"[\s{]*(?:@!?[%\w]+\s+)?(\.?[a-z][\w.:]*)")
_ENTRY = re.compile(r"(?:[Ee]ntry(?: function)?|function) '?([\w$]+)")
_IGNORED = re.compile(r"^ptxas warning *: (.*) for entry ([\w$]+)( .*will be ignored)", re.MULTILINE)
_SPILLS = re.compile(r"Function properties for (\S+)\n.* (\d+) bytes spill stores")
_MISSING_HEADER = re.compile(
    r"error: '?([^\s':]+)'?(?:: No such file| file not found)|cannot open source file \"(.*)\""
)
_CHATTER = re.compile(r"ptxas info|\d+ (catastrophic )?errors? detected in the compilation")
_MOST_LINES = 12
_MOST_LOOKED_UP = 200


def source_errors(messages: str, folder: str) -> list[Refused]:
    """Returns the errors of a preprocessor, a front end, or clang's back end."""
    errors = []
    for found in _SOURCE_ERROR.finditer(messages):
        file, message = found[1], found[4]
        frames = (Place(normal_path(folder, file), int(found[2] or found[3])),) if file else ()
        lds, named = _TOO_MUCH_LDS.search(message), _AMD_INSTRUCTION.search(message)
        following = messages[found.start() : found.end() + 1000].split("error: ")[1:2]
        assembly = _INLINE_ASM.search(messages, found.start(), found.end() + len("".join(following)))
        if overflow := _TOO_MANY_PARAMETERS.search(message):
            sizes = int(overflow["bytes"]), int(overflow["most"])
            errors.append(
                Refused(message=message, symbols=(overflow["symbol"],), frames=frames, parameters=sizes)
            )
            continue
        errors.append(
            Refused(
                message=message,
                symbols=(lds[2],) if lds else (),
                frames=() if (file or "<").startswith("<") else frames,
                instruction=amd_mnemonic(named[1]) if named else assembly and assembly[1],
                static_smem=int(lds[1]) if lds else None,
            )
        )
    return errors or [Refused(message=excerpt(messages))]


def ptxas_errors(messages: str, ptx: Ptx) -> Iterator[Refused]:
    seen: set[object] = set()
    for line, message in _PTXAS_ERROR.findall(messages):
        if shared := _TOO_MUCH_SHARED.search(message):
            yield Refused(message=message, symbols=(shared[1],), static_smem=int(shared[2], 16))
        elif overflow := _TOO_MANY_FOR_PTXAS.search(message):
            sizes = int(overflow[2], 16), int(overflow[3], 16)
            yield Refused(message=message, symbols=(overflow[1],), parameters=sizes)
        elif line and line not in seen and len(seen) < _MOST_LOOKED_UP:
            seen.add(line)
            text, symbols, frames = ptx.at_line(int(line))
            opcode = _OPCODE.match(text)
            yield Refused(message=message, symbols=symbols, frames=frames, instruction=opcode and opcode[1])
        elif not line and "aborted due to errors" not in message:
            yield Refused(message=message, symbols=tuple(_ENTRY.findall(message)[:1]))


def link_errors(messages: str) -> Iterator[Refused]:
    """Yields the errors in which a kernel and the functions that it calls exceed a limit together."""
    for found in _LINK_ERROR.finditer(messages):
        shared = _TOO_MUCH_SHARED.search(found[1])
        yield Refused(
            message=found[1], symbols=(found[2],), static_smem=int(shared[2], 16) if shared else None
        )


def discarded_bounds(messages: str) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for before, symbol, after in _IGNORED.findall(messages):
        found[symbol] = (*found.get(symbol, ()), before + after)
    return found


def spill_bytes(messages: str) -> dict[str, int]:
    return {symbol: int(count) for symbol, count in _SPILLS.findall(messages)}


def missing_header(messages: str) -> str | None:
    found = _MISSING_HEADER.search(messages)
    return found and (found[1] or found[2])


def excerpt(messages: str) -> str:
    """Returns a few lines of the compiler's output, from its first error on."""
    lines = [line for line in messages.splitlines() if line.strip() and not _CHATTER.match(line)]
    first = next((at for at, line in enumerate(lines) if re.search(r"\b([Ee]rror|fatal)\b", line)), 0)
    shown = [line[:300] for line in lines[first : first + _MOST_LINES]]
    if len(lines) > first + _MOST_LINES:
        shown.append("...")
    return "\n".join(shown) or "the compiler failed with no message"
