"""The one walk of a graph that calls, includes, macros and blocks all need."""

from collections.abc import Callable, Iterable, KeysView
from typing import TypeVar

T = TypeVar("T")


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> KeysView[T]:
    """The starts and all that they lead to, as a set in the order in which they are found."""
    found = dict.fromkeys(starts)
    queue = list(found)
    while queue:
        for each in neighbours(queue.pop()):
            if each not in found:
                found[each] = None
                queue.append(each)
    return found.keys()
