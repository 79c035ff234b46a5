"""Finds the code in a function that takes a wave to have another size than it is built for."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from launchfit.facts.build import LaneFault
from launchfit.graph import reachable

_VALUE = r"(%[\w.]+|-?\d+|true|false)"
_BALLOT = re.compile(r"(%[\w.]+) = [^\n@]*@llvm\.amdgcn\.ballot\.i64\(")
_SHUFFLE = re.compile(rf"@llvm\.amdgcn\.ds\.bpermute\(i32 (?:noundef )?{_VALUE}")
_THREAD = re.compile(r"(%[\w.]+) = [^\n@]*@llvm\.amdgcn\.workitem\.id\.x\(")
_DEFINITION = re.compile(r"\n  (%[\w.]+) = ([^\n!]*)")
_FLAGS = r"(?: (?:nuw|nsw|disjoint|exact|samesign|nneg))*"
_BINARY = re.compile(rf"(?:icmp{_FLAGS} [us]?)?(\w+){_FLAGS} i\d+ {_VALUE}, {_VALUE}")
_SELECT = re.compile(rf"select i1 {_VALUE}, i32 {_VALUE}, i32 {_VALUE}")
_EXTEND = re.compile(rf"(z|s)ext{_FLAGS} i1 {_VALUE} to i32")
_GROUPING = re.compile(
    rf"= (?:and{_FLAGS} i\d+ (%[\w.]+), (31|-32|992)"
    rf"|[la]shr{_FLAGS} i\d+ (%[\w.]+), 5|s(?:rem|div) i\d+ (%[\w.]+), 32)\b"
)
_WHOLE_WAVES = re.compile(rf"= (?:and{_FLAGS} i\d+ (%[\w.]+), 63|[la]shr{_FLAGS} i\d+ (%[\w.]+), 6)\b")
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
_ANY_BALLOT = re.compile(r"(%[\w.]+) = [^\n@]*@llvm\.amdgcn\.ballot\.")
_MODULO_64 = re.compile(r"(?=and .*, 63\b|srem .*, 64\b)\w+ i\d+ (%[\w.]+)")
_SHIFT = re.compile(rf"(?:shl|lshr){_FLAGS} i64 [^,]+, (%[\w.]+)")
_EQUALITY = re.compile(rf"icmp{_FLAGS} (?:eq|ne) ")
_CAST = re.compile(r"[zs]ext |trunc ")
_COPY = re.compile(r"[zs]ext |trunc |add |xor ")
_ANY_BUT_MEMORY = re.compile(r"(?!load|getelementptr|atomic|cmpxchg)")
_LOW_HALF = "4294967295"
_HALF_WAVE_STEPS = {1, 2, 4, 8, 16}
_DEEPEST = 12


def taken_for_32(text: str) -> Iterator[tuple[LaneFault, int]]:
    """Each fault and its offset in the IR of a function for waves of 64."""
    if "llvm.amdgcn.ballot" not in text and "ds.bpermute" not in text:
        return
    # Past a test of `threadIdx.x < 32`, the upper lanes may well be off.
    narrowings = (
        re.search(
            rf"icmp \w* ?(?:[us]lt i32 {re.escape(thread)}, 32|[us]gt i32 {re.escape(thread)}, 31)\b", text
        )
        for thread in _THREAD.findall(text)
    )
    end = min((found.start() for found in narrowings if found), default=len(text))
    yield from (fault for fault in (*_ballots(text), *_shuffles(text)) if fault[1] < end)


def taken_for_64(text: str) -> Iterator[tuple[LaneFault, int]]:
    """The same for waves of 32. A thread's number modulo 64 is a fault only where it is used as its lane."""
    if "llvm.amdgcn.ballot" not in text and "ds.bpermute" not in text:
        return
    definitions: dict[str, str] = dict(_DEFINITION.findall(text))
    threads = _derived(_THREAD.findall(text), definitions, _COPY)
    moduli = [
        name
        for name, line in definitions.items()
        if (found := _MODULO_64.match(line)) and found[1] in threads
    ]
    lanes = sorted(_derived(moduli, definitions, _CAST))
    votes = _derived(_ANY_BALLOT.findall(text), definitions, _ANY_BUT_MEMORY)
    masks = _derived([n for n, line in definitions.items() if _shifts_by(line, lanes)], definitions, _COPY)
    sources = {found.start(): _source_lanes(found[1], definitions, 32) for found in _SHUFFLE.finditer(text)}
    # A shuffle by 32 lanes falls off the wave, and gives each lane its own value.
    idle = [at for at, read in sources.items() if read == list(range(32))]
    steps = {read[0] for read in sources.values() if read}
    in_32s = any(name in threads for found in _GROUPING.findall(text) for name in found)
    if idle and steps >= _HALF_WAVE_STEPS and lanes:
        yield "wide-shuffle", idle[0]
        return
    for found in _DEFINITION.finditer(text):
        line, operands = found[2], set(_NAME.findall(found[2]))
        is_leader = _EQUALITY.match(line) and not operands.isdisjoint(lanes)
        ends_a_reduction = is_leader and line.endswith(", 0, ") and steps >= _HALF_WAVE_STEPS and not in_32s
        meets_a_vote = is_leader or _shifts_by(line, lanes) or (line.startswith("and ") and operands & masks)
        if ends_a_reduction or (meets_a_vote and operands & votes):
            # The line to mend is the one that numbers the lanes.
            used = (name for name in moduli if operands & _derived([name], definitions, _ANY_BUT_MEMORY))
            yield "wide-lane", text.index(f" {next(used, moduli[0])} = ") + 1
            return


def _shifts_by(line: str, amounts: Collection[str]) -> bool:
    found = _SHIFT.match(line)
    return bool(found and found[1] in amounts)


def _derived(roots: Iterable[str], definitions: dict[str, str], through: re.Pattern[str]) -> set[str]:
    """The values that follow from these by such instructions."""
    users = defaultdict(list)
    for name, line in definitions.items():
        for operand in _NAME.findall(line) if through.match(line) else ():
            users[operand].append(name)
    return set(reachable(roots, users.__getitem__))


def _ballots(text: str) -> Iterator[tuple[LaneFault, int]]:
    for ballot in _BALLOT.finditer(text):
        name = re.escape(ballot[1])
        uses = re.findall(rf"\n  (?!{name} =)([^\n]*{name}(?![\w.])[^\n]*)", text)
        if any(re.search(rf"icmp (?:eq|ne) i64 {name}, {_LOW_HALF}\b", use) for use in uses):
            yield "mask", ballot.start()
        elif (
            uses
            and all(re.search(rf"trunc i64 {name} to i32|and i64 {name}, {_LOW_HALF}\b", use) for use in uses)
        ) or (uses and all(_masks_32_lanes(use, ballot[1], text) for use in uses)):
            yield "ballot", ballot.start()


def _masks_32_lanes(use: str, ballot: str, text: str) -> bool:
    """Whether an instruction keeps just the bits below a lane number that is taken modulo 32."""
    if not (found := re.search(rf"= and i64 {_VALUE}, {_VALUE}", use)):
        return False
    value, definitions = found[2] if found[1] == ballot else found[1], dict(_DEFINITION.findall(text))
    while step := _TOWARD_LANE.match(definitions.get(value, "")):
        value = step[1] or step[2] or step[3]
    return bool(re.match(r"and i\d+ %[\w.]+, 31\b", definitions.get(value, "")))


def _shuffles(text: str) -> Iterator[tuple[LaneFault, int]]:
    definitions: dict[str, str] = dict(_DEFINITION.findall(text))
    sources = {found.start(): _source_lanes(found[1], definitions) for found in _SHUFFLE.finditer(text)}
    grouped = {name for found in _GROUPING.findall(text) for name in found if name.startswith("%")}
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
    waves = {name for found in _WHOLE_WAVES.findall(text) for name in found if name}
    in_64s = any(_lane_value(name, 0, definitions, 0) is None for name in waves)
    if in_64s and len(known) == len(sources) and steps == _HALF_WAVE_STEPS and not wide:
        yield "reduction", min(sources)


def _source_lanes(index: str, definitions: dict[str, str], wave_size: int = 64) -> list[int] | None:
    """The lane that each lane reads, where that depends on nothing else."""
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
