"""Finds the code in a function's IR that assumes another wave size than it is built for."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal

from launchfit.facts.build import DeviceCode, Frames
from launchfit.facts.listing import Listing
from launchfit.graph import reachable

LaneFault = Literal["ballot", "mask", "reduction", "broadcast", "wide-lane", "wide-shuffle"]

_FIRST_HALF = re.compile(r"icmp \w* ?(?:[us]lt i32 (%[\w.]+), 32|[us]gt i32 (%[\w.]+), 31)\b")
_VALUE = r"(%[\w.]+|-?\d+|true|false)"
_SHUFFLE = re.compile(rf"@llvm\.amdgcn\.ds\.bpermute\(i32 (?:noundef )?{_VALUE}")
_FLAGS = r"(?: (?:nuw|nsw|disjoint|exact|samesign|nneg))*"
_BINARY = re.compile(rf"(?:icmp{_FLAGS} [us]?)?(\w+){_FLAGS} i\d+ {_VALUE}, {_VALUE}")
_SELECT = re.compile(rf"select i1 {_VALUE}, i32 {_VALUE}, i32 {_VALUE}")
_EXTEND = re.compile(rf"(z|s)ext{_FLAGS} i1 {_VALUE} to i32")
_GROUPING = re.compile(
    rf"(?:and{_FLAGS} i\d+ (%[\w.]+), (31|-32|992)"
    rf"|[la]shr{_FLAGS} i\d+ (%[\w.]+), 5|s(?:rem|div) i\d+ (%[\w.]+), 32)\b"
)
_WHOLE_WAVES = re.compile(rf"(?:and{_FLAGS} i\d+ (%[\w.]+), 63|[la]shr{_FLAGS} i\d+ (%[\w.]+), 6)\b")
_TOWARD_LANE = re.compile(
    rf"(?:xor|add){_FLAGS} i64 (%[\w.]+), -1\b|shl{_FLAGS} i64 -?1, (%[\w.]+)|zext{_FLAGS} i32 (%[\w.]+)"
)
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "xor", "eq", "ne", "lt", "le", "gt", "ge")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda value, by: value << by % 32,
}
_NAME = re.compile(r"%[\w.]+")
_MODULO_64 = re.compile(r"(?=and .*, 63\b|srem .*, 64\b)\w+ i\d+ (%[\w.]+)")
_SHIFT = re.compile(rf"(?:shl|lshr){_FLAGS} i64 [^,]+, (%[\w.]+)")
_EQUALITY = re.compile(rf"icmp{_FLAGS} (?:eq|ne) ")
_CAST = re.compile(r"[zs]ext |trunc ")
_COPY = re.compile(r"[zs]ext |trunc |add |xor ")
_ANY_BUT_MEMORY = re.compile(r"(?!load|getelementptr|atomic|cmpxchg)")
_LOW_HALF = "4294967295"
_HALF_WAVE_STEPS = {1, 2, 4, 8, 16}
_DEEPEST = 12


def lane_faults(function: Listing, code: DeviceCode) -> list[tuple[LaneFault, Frames]]:
    find = _taken_for_32 if code.cross_lane_width == 64 else _taken_for_64
    return [(fault, function.instructions[at].frames) for fault, at in find(_Function(function))]


class _Function:
    def __init__(self, listing: Listing) -> None:
        self.instructions = listing.instructions
        self.definitions = {
            instruction.result: instruction.text for instruction in listing.instructions if instruction.result
        }
        self.index = {instruction.result: at for at, instruction in enumerate(listing.instructions)}

    def results_of(self, intrinsic: str) -> list[str]:
        return [name for name, text in self.definitions.items() if f"@llvm.amdgcn.{intrinsic}" in text]

    def operands_of(self, pattern: re.Pattern[str]) -> set[str]:
        matches = filter(None, map(pattern.match, self.definitions.values()))
        return {name for found in matches for name in found.groups() if name and name.startswith("%")}

    def shuffles(self, wave_size: int) -> dict[int, list[int] | None]:
        """Returns, by each shuffle's index, the lane that each lane reads."""
        found = ((at, _SHUFFLE.search(instruction.text)) for at, instruction in enumerate(self.instructions))
        return {at: _source_lanes(match[1], self.definitions, wave_size) for at, match in found if match}


def _taken_for_32(function: _Function) -> Iterator[tuple[LaneFault, int]]:
    """Yields each fault of code for waves of 64, with the index of its instruction."""
    # Past a test of `threadIdx.x < 32`, the upper lanes may well be off.
    threads = function.results_of("workitem.id.x(")
    tests = (
        (at, _FIRST_HALF.match(instruction.text)) for at, instruction in enumerate(function.instructions)
    )
    end = next(
        (at for at, test in tests if test and (test[1] or test[2]) in threads), len(function.instructions)
    )
    yield from (fault for fault in (*_ballots(function), *_shuffles(function)) if fault[1] < end)


def _taken_for_64(function: _Function) -> Iterator[tuple[LaneFault, int]]:
    """Yields each fault of code for waves of 32, with the index of its instruction.

    A thread's number modulo 64 is a fault only where it is used as its lane.
    """
    definitions = function.definitions
    threads = _derived(function.results_of("workitem.id.x("), definitions, _COPY)
    moduli = [
        name
        for name, line in definitions.items()
        if (found := _MODULO_64.match(line)) and found[1] in threads
    ]
    lanes = sorted(_derived(moduli, definitions, _CAST))
    votes = _derived(function.results_of("ballot."), definitions, _ANY_BUT_MEMORY)
    shifts = [name for name, line in definitions.items() if _shifts_by(line, lanes)]
    masks, sources = _derived(shifts, definitions, _COPY), function.shuffles(32)
    # A shuffle by 32 lanes falls off the wave, and gives each lane its own value.
    idle = [at for at, read in sources.items() if read == list(range(32))]
    steps = {read[0] for read in sources.values() if read}
    in_32s = not threads.isdisjoint(function.operands_of(_GROUPING))
    if idle and steps >= _HALF_WAVE_STEPS and lanes:
        yield "wide-shuffle", idle[0]
        return
    for line in definitions.values():
        operands = set(_NAME.findall(line))
        is_leader = _EQUALITY.match(line) and not operands.isdisjoint(lanes)
        ends_a_reduction = is_leader and line.endswith(", 0") and steps >= _HALF_WAVE_STEPS and not in_32s
        meets_a_vote = is_leader or _shifts_by(line, lanes) or (line.startswith("and ") and operands & masks)
        if ends_a_reduction or (meets_a_vote and operands & votes):
            # The line to mend is the one that numbers the lanes.
            used = (name for name in moduli if operands & _derived([name], definitions, _ANY_BUT_MEMORY))
            yield "wide-lane", function.index[next(used, moduli[0])]
            return


def _shifts_by(line: str, amounts: Collection[str]) -> bool:
    found = _SHIFT.match(line)
    return bool(found and found[1] in amounts)


def _derived(roots: Iterable[str], definitions: dict[str, str], through: re.Pattern[str]) -> set[str]:
    """Returns the values computed from `roots` by instructions that match `through`."""
    users = defaultdict(list)
    for name, line in definitions.items():
        for operand in _NAME.findall(line) if through.match(line) else ():
            users[operand].append(name)
    return set(reachable(roots, users.__getitem__))


def _ballots(function: _Function) -> Iterator[tuple[LaneFault, int]]:
    for ballot in function.results_of("ballot.i64("):
        name = re.escape(ballot)
        uses = [
            instruction.text
            for instruction in function.instructions
            if ballot in instruction.text and ballot in _NAME.findall(instruction.text)
        ]
        keeps_low_half = (
            re.search(rf"trunc i64 {name} to i32|and i64 {name}, {_LOW_HALF}\b", use) for use in uses
        )
        if any(re.search(rf"icmp (?:eq|ne) i64 {name}, {_LOW_HALF}\b", use) for use in uses):
            yield "mask", function.index[ballot]
        elif uses and (
            all(keeps_low_half) or all(_masks_32_lanes(use, ballot, function.definitions) for use in uses)
        ):
            yield "ballot", function.index[ballot]


def _masks_32_lanes(use: str, ballot: str, definitions: dict[str, str]) -> bool:
    """Says whether an instruction keeps just the bits below a lane number that is taken modulo 32."""
    if not (found := re.match(rf"and i64 {_VALUE}, {_VALUE}", use)):
        return False
    value = found[2] if found[1] == ballot else found[1]
    while step := _TOWARD_LANE.match(definitions.get(value, "")):
        value = step[1] or step[2] or step[3]
    return bool(re.match(r"and i\d+ %[\w.]+, 31\b", definitions.get(value, "")))


def _shuffles(function: _Function) -> Iterator[tuple[LaneFault, int]]:
    definitions, sources, grouped = (
        function.definitions,
        function.shuffles(64),
        function.operands_of(_GROUPING),
    )
    # The shuffle functions mask the lane number themselves; that is not the user's grouping.
    in_32s = any(_lane_value(name, 0, definitions, 0) is None for name in grouped)
    if in_32s:
        yield from (("broadcast", at) for at, lanes in sources.items() if lanes and len(set(lanes)) == 1)
        return
    known = [lanes for lanes in sources.values() if lanes]
    # Lane 31 reads past its half only where no width of 32 was given.
    wide = {
        at: lanes[0] for at, lanes in sources.items() if lanes and lanes[0] and lanes[31] == 31 + lanes[0]
    }
    if (
        len(known) == len(sources)
        and set(wide.values()) == _HALF_WAVE_STEPS
        and all(lanes[0] < 32 for lanes in known)
    ):
        yield "reduction", min(wide)
    # Any steps that stop at 16 fall short where the code goes on to treat a whole wave as one group.
    steps = {abs(lanes[lane] - lane) for lanes in known for lane in (0, 31)} - {0}
    waves = function.operands_of(_WHOLE_WAVES)
    in_64s = any(_lane_value(name, 0, definitions, 0) is None for name in waves)
    if in_64s and len(known) == len(sources) and steps == _HALF_WAVE_STEPS and not wide:
        yield "reduction", min(sources)


def _source_lanes(index: str, definitions: dict[str, str], wave_size: int) -> list[int] | None:
    """Returns the lane that each lane reads, or None if that depends on more than the lane number."""
    lanes = []
    for lane in range(wave_size):
        if (address := _lane_value(index, lane, definitions, 0)) is None:
            return None
        lanes.append((address >> 2) % wave_size)
    return lanes


def _lane_value(operand: str, lane: int, definitions: dict[str, str], depth: int) -> int | None:
    if not operand.startswith("%"):
        return int(operand == "true") if operand.isalpha() else int(operand)
    text = definitions.get(operand, "")
    if "@llvm.amdgcn.mbcnt.hi(i32 -1," in text or "@llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)" in text:
        return lane
    found = _SELECT.match(text) or _EXTEND.match(text) or _BINARY.match(text)
    if not found or depth > _DEEPEST:
        return None
    values = []
    for inner in found.groups()[found.re is not _SELECT :]:
        if (value := _lane_value(inner, lane, definitions, depth + 1)) is None:
            return None
        values.append(value)
    if found.re is _SELECT:
        return values[1] if values[0] else values[2]
    if found.re is _EXTEND:
        return values[0] if found[1] == "z" else -values[0]
    return int(_OPERATORS[found[1]](*values)) if found[1] in _OPERATORS else None
