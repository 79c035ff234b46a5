"""Graph reachability, shared by the walks over calls, includes, macros and basic blocks."""

from collections.abc import Callable, Iterable, KeysView
from typing import TypeVar

T = TypeVar("T")


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> KeysView[T]:
    """Returns the nodes reachable from `starts`, including those, as a set in order of discovery."""
    found = dict.fromkeys(starts)
    queue = list(found)
    while queue:
        for neighbour in neighbours(queue.pop()):
            if neighbour not in found:
                found[neighbour] = None
                queue.append(neighbour)
    return found.keys()
