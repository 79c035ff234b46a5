"""A model of a map that is made from a list of entries, for as long as nothing is put in or taken out.

Its nodes are laid out as the library's are, so that iterators need no model. The map's first word points to a
list of them, and every other change to the map overwrites that word.
"""

import re
from collections.abc import Callable

from launchfit.analysis.models.effects import Model, overwrite_pointee
from launchfit.analysis.symbolic import cells, objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.objects import ENTRIES, ENTRY, MemoryObject
from launchfit.analysis.symbolic.terms import Integer, Origin, Term, Value

_MAP = re.compile(r"_ZNK?St(?P<kind>3map|13unordered_map)I(?P<key>.)")
_MEMBER = re.compile(
    r"E(C[12]ESt16initializer_list|(?P<name>4find|2at|ix|5count|8contains|11lower_bound|11upper_bound|c?3end|4cend|4size)E(RK|RS|O|v))"
)
_PLAIN_ORDER = re.compile(r"St4less|St8equal_to")
_SIGNED, _UNSIGNED = "asilx", "bhtjmy"
_ALIGNMENT = re.compile(r"align (\d+) dereferenceable\((\d+)\)")
_IN_A_TREE, _IN_A_BUCKET = 32, 8
"""The offsets of an entry in its node."""
_TREE_HEADER = 8
_MOST_ENTRIES = 32


def model_for(name: str, otherwise: Model) -> Model | None:
    if not ((kind := _MAP.match(name)) and (member := _MEMBER.search(name))):
        return None
    key = (
        kind["key"]
        if _PLAIN_ORDER.search(name[: member.start()]) and not re.search(r"St7greater", name)
        else ""
    )

    def model(machine: Machine, call: Call) -> Value:
        table = _Table(machine, call, is_tree=kind["kind"] == "3map", key=key)
        found = table.look_up(member["name"].lstrip("0123456789")) if member["name"] else table.make()
        return otherwise(machine, call) if found is None else found

    return model


class _Table:
    def __init__(self, machine: Machine, call: Call, *, is_tree: bool, key: str) -> None:
        self._machine, self._call, self._is_tree, self._key = machine, call, is_tree, key
        self._map, self._inside = call.arguments[0], _IN_A_TREE if is_tree else _IN_A_BUCKET

    def _load(self, address: Value, offset: int, size: int) -> Value:
        return self._machine.memory.load(self._call.state, objects.advance(address, offset), size)

    def make(self) -> Value:
        call = self._call
        if call.instruction.argument_types[1].size == 8:
            start, count = call.arguments[1:3]
        else:
            start, count = (cells.part(call.arguments[1], 16, at, 8) for at in (0, 8))
        if not (isinstance(start, Term) and start.op == "pointer" and start.args[1] == 0):
            return None
        if not (isinstance(count, int) and 0 < count <= _MOST_ENTRIES and start.args[0].size < cells.ENDLESS):
            return None
        size, nodes = start.args[0].size // count, []
        for at in range(count):
            entry = cells.written({}, self._inside, size, self._load(start, at * size, size))
            nodes.append(MemoryObject(ENTRY, self._inside + size, entry))
        listed = MemoryObject(ENTRIES, 8 * count, {8 * at: (8, node.at()) for at, node in enumerate(nodes)})
        assert call.callee
        overwrite_pointee(self._machine, call, self._map, call.callee.dereferenceable.get(0))
        self._machine.memory.store(call.state, self._map, 8, listed.at())
        return self._map

    def look_up(self, name: str) -> Value:
        listed = self._load(self._map, 0, 8)
        if not (isinstance(listed, Term) and listed.op == "pointer" and listed.args[0].name == ENTRIES):
            return None
        nodes = [self._load(listed, at, 8) for at in range(0, listed.args[0].size, 8)]
        end = objects.advance(self._map, _TREE_HEADER) if self._is_tree else 0
        if name in ("end", "cend"):
            return end
        assert self._call.callee
        if not (width := self._call.callee.dereferenceable.get(1)):
            return None
        found = self._first(name, nodes, width)
        if name in ("count", "contains"):
            return terms.any_of(test for test, _ in found)
        if name not in ("at", "ix"):
            return _chosen(found, end, lambda node: node)
        if not (result := _ALIGNMENT.search(self._call.callee.linkage)):
            return None
        offset, is_there = (
            self._inside + width + -width % int(result[1]),
            terms.any_of(test for test, _ in found),
        )
        missing = None
        if name == "ix" and is_there != 1:
            # Only a number or a pointer is known to start as 0.
            if int(result[2]) > 8 or not re.match(r"_ZNSt\d+\w*?mapI[a-z]([a-z]|P)", self._call.name):
                return None
            missing = MemoryObject(size=int(result[2]), initial={0: (int(result[2]), 0)}).at()
            self._lose_track(listed, is_there, missing)
        elif name == "at":
            self._machine.throw_unless(is_there, "out_of_range")
        return _chosen(found, missing, lambda node: objects.advance(node, offset))

    def _lose_track(self, listed: Term, is_there: Integer, added: Term) -> None:
        """Stops tracking a map that may have gained an entry. Its pointers may then lead to any entry."""
        memory, state = self._machine.memory, self._call.state
        unknown = terms.opaque("an entry may have been added to the map")
        memory.store(state, self._map, 8, terms.choose(is_there, listed, unknown))
        memory.expose(state, [listed, added])

    def _first(self, name: str, nodes: list[Value], width: int) -> list[tuple[Integer, Value]]:
        """Returns each node with the test that picks it, unless an earlier node is picked."""
        # An enum is compared as a number, but a class in its own way.
        is_number = self._key in _SIGNED + _UNSIGNED and bool(self._key)
        is_enum = bool(self._key) and self._key not in "PSfde" and width <= 8 and self._is_plainly_compared()
        if is_number or (is_enum and "bound" not in name):
            read = terms.unsigned if self._key in _UNSIGNED else terms.signed
            wanted = read(terms.integer(self._load(self._call.arguments[1], 0, width)), 8 * width)
            keys = [read(terms.integer(self._load(node, self._inside, width)), 8 * width) for node in nodes]
            if "bound" not in name:
                return [
                    (terms.compare("eq", key, wanted), node) for key, node in zip(keys, nodes, strict=True)
                ]
            if all(isinstance(key, int) for key in keys):
                ordered = sorted(zip(keys, nodes, strict=True), key=lambda pair: terms.bounds(pair[0]))
                above = (
                    terms.less if name == "upper_bound" else lambda low, high: terms.compare("le", low, high)
                )
                return [(above(wanted, key), node) for key, node in ordered]
        return [
            (terms.either(Origin.UNREAD, "it depends on which key of a map this is"), node) for node in nodes
        ]

    def _is_plainly_compared(self) -> bool:
        """Says whether the key is an enum. A class would need the program's code, and so get no model."""
        return self._key.isdecimal() or (self._key == "N" and "mapINSt" not in self._call.name)


def _chosen(found: list[tuple[Integer, Value]], otherwise: Value, part: Callable[[Value], Value]) -> Value:
    for test, node in reversed(found):
        otherwise = terms.choose(test, part(node), otherwise)
    return otherwise
