"""Detects when a run relies on two pointers from outside not aliasing."""

from collections import defaultdict

from launchfit.analysis.ir.syntax import Type
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.objects import MemoryObject
from launchfit.analysis.symbolic.terms import Value


class AliasWatch:
    def __init__(self) -> None:
        self.relied_on = False
        self._written: defaultdict[tuple[int, str], set[MemoryObject]] = defaultdict(set)
        """The objects written, by the scalar type stored. C++ lets no other type read that value."""

    def stored(self, address: Value, kind: Type, as_kind: str = "") -> None:
        """Records a store.

        `as_kind` stands in for the type of a model's data, which the program never reads.
        """
        self._written[kind.bits, as_kind or kind.name].update(filter(_may_alias, pointees(address)))

    def copied_to(self, address: Value) -> None:
        for kind in ((32, ""), (64, ""), (0, "ptr")):
            self._written[kind].update(filter(_may_alias, pointees(address)))

    def loaded(self, address: Value, kind: Type, as_kind: str = "") -> None:
        if not self.relied_on and (written := self._written.get((kind.bits, as_kind or kind.name))):
            self.relied_on = any(
                other is not target and not (other.is_distinct and target.is_distinct)
                for target in filter(_may_alias, pointees(address))
                for other in written
            )


def _may_alias(target: MemoryObject) -> bool:
    return target.is_exposed and not target.is_wild and (target.is_global or not target.is_distinct)
