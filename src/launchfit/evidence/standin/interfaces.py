"""The vendors' interfaces as data, and the C source that exports each of their functions.

`data/calls.txt` names the functions that the library serves. `scripts/stand_in_tables.py` writes
`data/interfaces.json` from the vendors' headers. It names all functions, so that one that is not served can
say so, and has the numbers of the device's attributes and the layouts of its properties.

A function of cuBLAS and the like has a signature. It starts with `w` if the function works on the GPU, and
with `p` if it only prepares. A letter for each integer or pointer parameter follows:

    -     an input                     h  a new handle
    4, 8  an integer of so many bytes  i  a solver's status
    r     floating-point results       d  other data
    a     pointers to results
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

DATA = Path(__file__).with_name("data")
CALLS, TABLE = DATA / "calls.txt", DATA / "interfaces.json"

_FAMILIES = {
    "(__)?cuda[A-Z]": "RUNTIME",
    "cu[A-Z]": "DRIVER",
    "(__)?hip": "HIP",
    "nvml": "NVML",
    "": "LIBRARY",
}
_USES_A_STREAM = re.compile(r"Stream|Async|Launch|Memcpy|Memset|EventRecord|Graph|EntryPoint")
# Code that is built with a default stream for each thread calls the same functions under these suffixes.
_PER_THREAD = {"RUNTIME": ("_ptsz", "_ptds"), "DRIVER": ("_ptsz", "_ptds"), "HIP": ("_spt",)}


class Field(NamedTuple):
    type: str
    offset: int


class Layout(NamedTuple):
    size: int
    fields: dict[str, Field]


@cache
def _table() -> Any:
    return json.loads(TABLE.read_bytes())


def _words(lines: Iterable[str]) -> list[str]:
    return " ".join(lines).split()


@cache
def attribute_names(vendor: str) -> dict[int, str]:
    pairs = (word.split(":") for word in _words(_table()["attributes"][vendor]))
    return {int(number): name for name, number in pairs}


def properties_layout(name: str) -> Layout:
    layout = _table()["properties"][name]
    fields = (word.split(":") for word in _words(layout["fields"]))
    return Layout(layout["size"], {field: Field(kind, int(offset)) for field, kind, offset in fields})


def declared_functions() -> set[str]:
    """Returns the names of the functions of the runtimes, the driver and NVML."""
    names = {name for lines in _table()["runtimes"].values() for name in _words(lines)}
    # The libraries still export the first version of each function, and some programs look those up.
    return names | {re.sub(r"_v\d$", "", name) for name in names}


def handlers() -> dict[str, str]:
    """Maps each function that the library serves to its handler."""
    found, handler = dict[str, str](), ""
    for word in re.sub("#.*", "", CALLS.read_text("utf-8")).split():
        if word.endswith(":"):
            handler = word.removesuffix(":")
        else:
            found |= {word.replace("~", prefix): handler for prefix in ("cuda", "hip")}
    return found


def _family(name: str) -> str:
    return next(family for prefix, family in _FAMILIES.items() if re.match(prefix, name))


def _served() -> Iterator[tuple[str, str]]:
    for name, handler in handlers().items():
        family = _family(name)
        if handler == "itself":
            yield name, f"int {name}();"
        elif handler.endswith("!"):
            yield name, f"EXPORT Word {name}(WORDS) {{ return {handler[:-1]}(FORWARDED); }}"
        else:
            for suffix in ("", *_PER_THREAD.get(family, ())) if _USES_A_STREAM.search(name) else ("",):
                yield name + suffix, f"SERVE({name}{suffix}, {family}, {handler})"


def _of_libraries() -> Iterator[tuple[str, str]]:
    for library, signatures in _table()["libraries"].items():
        for signature, lines in signatures.items():
            names = [f"a{at}" for at in range(max(len(signature) - 1, 1))]
            parameters = ", ".join(f"void* {name}" for name in names)
            for name in _words(lines):
                call = f'library_call("{library}", "{name}", "{signature}", (void*[]){{{", ".join(names)}}})'
                yield name, f"EXPORT int {name}({parameters}) {{ return {call}; }}"


def exports_source() -> str:
    lacking = {name: f"LACK({name}, {_family(name)})" for name in declared_functions()}
    definitions = {**lacking, **dict(_of_libraries()), **dict(_served())}
    served = {handler.removesuffix("!") for handler in handlers().values()} - {"itself"}
    return "\n".join(
        [
            '#include "exports.h"',
            *(f"Word {handler}(WORDS);" for handler in sorted(served)),
            *definitions.values(),
            "const Export exports[] = {",
            *(f'{{"{name}", (void*){name}}},' for name in sorted(definitions)),
            "};",
            "const size_t export_count = COUNT(exports);\n",
        ]
    )
