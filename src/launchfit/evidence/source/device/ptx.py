"""Reads the PTX that a compiler wrote, and rewrites its bounds for trials."""

import os
import re
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod

from launchfit.evidence.source.device.flow import Block, Bodies
from launchfit.facts.build import Bound, DeviceCode, Frames, Use
from launchfit.model.features import feature_of
from launchfit.model.kernel import Dim3
from launchfit.place import Place, normal_path

_START = re.compile(
    r"\n(?:\.\w+ +)*\.(entry|func)\s+(?:\.attribute\(.*?\)\) *)?(?:\([^)]*\)\s*)?([\w$]+)[^{;]*([{;])"
)
_SHARED = re.compile(r"\.shared +\.align +(\d+) +\.[a-z](\d+) +([\w$]+)(?:\[(\d*)\])?;")
_LOCAL = re.compile(r"\.local +\.align +\d+ +\.b8\s+\w+\[(\d+)\]")
_DIRECTIVE = re.compile(
    r"\.(maxntid|reqntid|minnctapersm|maxclusterrank|maxnreg|reqnctapercluster) +([\d, ]+)"
)
_BOUND_LINE = re.compile(r"^\.(?:maxntid|minnctapersm) .*\n", re.MULTILINE)
_FILE = re.compile(r'\n\s*\.file\s+(\d+) "((?:[^"\\]|\\.)*)"')
_LOCATION = re.compile(r"\.loc\s+(\d+ \d+ \d+)(?:.*inlined_at (\d+ \d+ \d+))?")
_OPCODE = re.compile(r"\s([a-z][a-z0-9]*\.[\w.:]+)[\s;]")
_CALL = re.compile(r"\scall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?([\w$%]+)")
_WRITE = (
    r"st\.(?![\w.:]*(?:param|local|shared|\s+\[%SP\b))|(?:atom|red)\.(?![\w.:]*shared)|sust\.|sured\.|multimem\."
    r"|wmma\.store|cp\.(?:reduce\.)?async\.bulk|tensormap\."
)
_WRITES = re.compile(rf"\s(?:{_WRITE})")
_TRAPS = re.compile(r"[\s{;](?:trap|brkpt)\s*;|__assertfail")
_STEP = re.compile(
    rf"\n[ \t]*(?P<label>[\w$]+):(?!:)|[\s{{;](?P<guard>@!?[%\w]+\s+)?(?:bra(?:\.uni)?\s+(?P<to>[\w$]+)"
    rf"|(?P<table>brx\.idx)|(?P<ret>ret|exit)\s*;|(?P<trap>trap|brkpt)\s*;|(?P<write>{_WRITE})"
    r"|call(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?(?P<callee>[\w$%]+))"
)
_AS_VALUE = re.compile(r"(?:=|mov\.[ub]64\s+%\w+,)([^;]*);")
_NAME = re.compile(r"[A-Za-z_$][\w$]*")
_USUAL_ALIGNMENT = 16
_BUILT_IN = frozenset(("vprintf", "malloc", "free", "__assertfail"))


class _PtxFunction:
    def __init__(self, module: "Ptx", is_kernel: bool, start: int, opening: int, end: int) -> None:
        self._module: Ptx = weakref.proxy(module)  # a cycle would keep its text until a full collection
        self.is_kernel = is_kernel
        self.start, self.opening, self.end = start, opening, end

    def _all(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return pattern.finditer(self._module.text, self.opening, self.end)

    def mentions(self, name: str) -> bool:
        return self._module.text.find(name, self.opening, self.end) >= 0

    @cached_property
    def callees(self) -> list[str]:
        calls = self._all(_CALL) if self.mentions("call") else ()
        return [found[1] for found in calls if found[1] not in _BUILT_IN]

    @cached_property
    def frame(self) -> int:
        return sum(int(found[1]) for found in self._all(_LOCAL)) if self.mentions(".local") else 0

    def plainly_works(self) -> bool:
        may_trap = any(map(self.mentions, ("trap", "brkpt", "__assertfail"))) and any(self._all(_TRAPS))
        return not may_trap and any(self._all(_WRITES))

    def uses(self) -> list[Use]:
        return self._uses

    @cached_property
    def _uses(self) -> list[Use]:
        text = self._module.text
        return [
            Use(feature, opcode, self.frames(text.find(opcode, self.opening)))
            for opcode in sorted(set(_OPCODE.findall(text, self.opening, self.end)))
            if (feature := feature_of(opcode))
        ]

    def frames(self, offset: int) -> Frames:
        """Returns the inlining stack at an offset.

        A `.loc` names only its caller, whose own caller is on an earlier `.loc`.
        """
        frames: list[Place] = []
        wanted = None
        offsets, locations = self._locations
        for at in range(bisect_right(offsets, offset) - 1, -1, -1):
            where, caller = locations[at]
            if wanted in (None, where):
                file, line, _ = where.split()
                if line != "0":
                    frames.append(Place(self._module.files.get(file, ""), int(line)))
                if (wanted := caller) is None:
                    break
        return tuple(frames)

    @cached_property
    def _locations(self) -> tuple[list[int], list[tuple[str, str | None]]]:
        found = list(self._all(_LOCATION)) if self._module.files else []
        return [match.start() for match in found], [(match[1], match[2]) for match in found]

    def blocks(self) -> dict[str, Block]:
        blocks = {"": (block := Block())}
        steps = list(self._all(_STEP))
        labels = [step["label"] for step in steps if step["label"]]

        def begin(label: str, *, falls_in: bool) -> Block:
            if falls_in:
                block.successors.append(label)
            # Inline assembly repeats its labels, each in its own scope.
            return blocks.setdefault(label, Block())

        for step in steps:
            fresh, guarded = str(step.end()), bool(step["guard"])
            trapping = step["trap"] or step["callee"] == "__assertfail"
            if step["label"]:
                block = begin(step["label"], falls_in=True)
            elif step["write"]:
                block.writes = True
            elif trapping and guarded:
                blocks[f"{fresh} trap"] = Block(trap=self.frames(step.end()))
                block.successors.append(f"{fresh} trap")
            elif trapping:
                block.trap = self.frames(step.end()) if block.trap is None else block.trap
            elif step["callee"]:
                if step["callee"] not in _BUILT_IN:
                    block.calls.append((step["callee"], self.frames(step.end())))
            else:
                block.returns |= bool(step["ret"])
                block.successors += labels if step["table"] else [step["to"]] if step["to"] else []
                block = begin(fresh, falls_in=guarded)
        block.returns = True
        return blocks


class Ptx:
    def __init__(self, data: bytes, folder: str = "") -> None:
        self.text = text = data.decode("latin-1")
        self.files = {
            number: normal_path(folder, _unquoted(name))
            for number, name in (_FILE.findall(text) if ".file" in text else ())
        }
        starts = list(_START.finditer(text))
        ends = [found.start() for found in starts[1:]] + [len(text)]
        self._functions = {
            found[2]: _PtxFunction(
                self, found[1] == "entry", found.start(), found.start(3), text.rfind("\n}", 0, end)
            )
            for found, end in zip(starts, ends, strict=False)
            if found[3] == "{"
        }
        self._bodies = Bodies(self._functions.get)

    def kernels(self) -> dict[str, DeviceCode]:
        return {
            name: self._code(name, function)
            for name, function in self._functions.items()
            if function.is_kernel
        }

    def at_line(self, line: int) -> tuple[str, tuple[str, ...], Frames]:
        """Returns the text of a line, the kernels that run it, and the source that it came from."""
        rest = self.text.split("\n", line - 1)[-1]
        offset = len(self.text) - len(rest)
        inside = [
            name for name, function in self._functions.items() if function.start <= offset <= function.end
        ]
        if not inside:
            return rest.partition("\n")[0], (), ()
        kernels = (name for name, function in self._functions.items() if function.is_kernel)
        running = tuple(name for name in kernels if inside[0] in self._bodies.reachable(name))
        return rest.partition("\n")[0], running, self._functions[inside[0]].frames(offset)

    def with_bounds(self, bounds: Mapping[str, Bound]) -> bytes:
        parts, at = [], 0
        for name, function in self._functions.items():
            if bound := bounds.get(name):
                head = _BOUND_LINE.sub("", self.text[function.start : function.opening])
                second = f".minnctapersm {bound.second}\n" if bound.second else ""
                parts += [self.text[at : function.start], head, f".maxntid {bound.threads}, 1, 1\n", second]
                at = function.opening
        return "".join([*parts, self.text[at:]]).encode("latin-1")

    @cached_property
    def _shared_by_owner(self) -> dict[str | None, list[tuple[str, int]]]:
        """Maps a function, or None for the module, to its shared variables and their sizes with padding."""
        names, starts = list(self._functions), [function.start for function in self._functions.values()]
        owned: dict[str | None, list[tuple[str, int]]] = {}
        for found in _SHARED.finditer(self.text):
            alignment, bits, variable, length = found.groups("1")
            name = names[bisect_right(starts, found.start()) - 1] if names else ""
            inside = name and self._functions[name].opening < found.start() < self._functions[name].end
            # The dynamic array takes no static bytes, and the usual alignment none either.
            is_free = not length and int(alignment) <= _USUAL_ALIGNMENT
            size = 0 if is_free else int(alignment) + int(bits) // 8 * int(length or 0)
            owned.setdefault(name if inside else None, []).append((variable, size))
        return owned

    @cached_property
    def _behind_pointers(self) -> list[str]:
        """Returns what an indirect call may reach: the address-taken functions and their callees."""
        named = {name for text in _AS_VALUE.findall(self.text) for name in _NAME.findall(text)}
        taken = (
            name for name, function in self._functions.items() if name in named and not function.is_kernel
        )
        return [callee for name in taken for callee in self._bodies.reachable(name)]

    def _code(self, name: str, function: _PtxFunction) -> DeviceCode:
        found = _DIRECTIVE.findall(self.text, function.start, function.opening)
        numbers = {key: [int(number) for number in values.split(",")] for key, values in found}
        reachable = self._bodies.reachable(name)
        indirect = self._behind_pointers if any(callee.startswith("%") for callee in reachable) else ()
        known = [callee for callee in dict.fromkeys((*reachable, *indirect)) if callee in self._functions]
        owned = self._shared_by_owner
        smem = sum(size for callee in known for _, size in owned.get(callee, ()))
        smem += sum(
            size
            for variable, size in owned.get(None, ())
            if any(self._functions[callee].mentions(variable) for callee in known)
        )
        smem += _USUAL_ALIGNMENT if smem else 0

        def total(key: str) -> int | None:
            return prod(numbers[key]) if key in numbers else None

        def shape(key: str) -> Dim3 | None:
            x, y, z, *_ = (*numbers.get(key, []), 1, 1, 1)
            return (x, y, z) if key in numbers else None

        return DeviceCode(
            symbol=name,
            launch_bound=total("maxntid"),
            min_blocks=total("minnctapersm"),
            max_cluster_size=total("maxclusterrank"),
            register_limit=total("maxnreg"),
            required_block=shape("reqntid"),
            required_cluster=shape("reqnctapercluster"),
            needs_cluster=".explicitcluster" in self.text[function.start : function.opening]
            and not shape("reqnctapercluster"),
            frame_at_most=sum(self._functions[callee].frame for callee in known),
            smem_at_most=smem,
            calls_external=len(reachable) > 1,
            launches_kernels=any("LaunchDevice" in callee for callee in reachable),
            body=self._bodies.body(name),
        )


def _unquoted(name: str) -> str:
    return os.fsdecode(name.encode("latin-1").decode("unicode_escape").encode("latin-1"))
