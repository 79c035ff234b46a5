"""Carries out NCCL's small collectives among the ranks of a dry run."""

import struct
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from math import prod
from typing import Any

from launchfit.evidence.standin.messages import Post

_LONGEST_WAIT_SECONDS = 120
"""The longest wait for a rank. NCCL does not block the host, so an unlimited wait could hang a program."""
_ELEMENTS = "bBiIqQefd"
"""The `struct` format of each `ncclDataType_t`. The later types have none."""
_REDUCTIONS: Sequence[Callable[[Sequence[Any]], Any]] = (
    sum,
    prod,
    max,
    min,
    lambda values: sum(values) / len(values),
)
_WAITING, _UNCOMPUTED, _DONE = (struct.pack("<q", state) for state in range(3))


class Collectives:
    def __init__(self) -> None:
        self._numbers = count(1)
        self._posted: Counter[object] = Counter()
        self._parts: dict[object, dict[int, bytes]] = defaultdict(dict)
        self._tickets: dict[int, tuple[object, Post, float]] = {}
        self._groups: dict[object, int] = defaultdict(self.new_group)

    def new_group(self) -> int:
        return next(self._numbers)

    def post(self, post: Post, data: bytes) -> int:
        """Takes one rank's part of a collective, and returns a ticket for the result.

        Each rank's nth call in a group belongs with the others' nth, as NCCL requires.
        """
        pair = {"send": (post.rank, post.peer), "receive": (post.peer, post.rank)}.get(post.operation)
        caller = post.group, pair, post.operation if pair else post.rank
        self._posted[caller] += 1
        meeting = post.group, pair, self._posted[caller]
        if post.operation != "receive":
            self._parts[meeting][post.rank] = data
        ticket = next(self._numbers)
        self._tickets[ticket] = meeting, post, time.monotonic()
        return ticket

    def collect(self, ticket: int) -> bytes:
        meeting, post, since = self._tickets[ticket]
        has_one_source = post.operation in ("receive", "broadcast", "scatter")
        parts = [
            self._parts[meeting].get(rank) for rank in ([post.peer] if has_one_source else range(post.ranks))
        ]
        if None in parts and time.monotonic() - since < _LONGEST_WAIT_SECONDS:
            return _WAITING
        del self._tickets[ticket]
        given = [part for part in parts if part]
        result = self._result(meeting, post, given) if len(given) == len(parts) else None
        return _UNCOMPUTED if result is None else _DONE + result

    def _result(self, meeting: object, post: Post, parts: list[bytes]) -> bytes | None:
        def own_share(data: bytes) -> bytes:
            size = len(data) // post.ranks
            return data[post.rank * size : (post.rank + 1) * size]

        match post.operation:
            case "split":
                return self._split(meeting, post.rank, parts)
            case "reduce":
                return _reduced(post, parts)
            case "reduce-scatter":
                return _reduced(post, list(map(own_share, parts)))
            case "scatter" | "all-to-all":
                return b"".join(map(own_share, parts))
            case _:
                return b"".join(parts)

    def _split(self, meeting: object, own: int, parts: list[bytes]) -> bytes:
        """Returns the new group, its size and the rank in it."""
        asked = [(*struct.unpack("<ii", part), rank) for rank, part in enumerate(parts)]
        members = sorted(request for request in asked if request[0] == asked[own][0])
        return struct.pack(
            "<3q", self._groups[meeting, asked[own][0]], len(members), members.index(asked[own])
        )


def _reduced(post: Post, parts: list[bytes]) -> bytes | None:
    if post.element >= len(_ELEMENTS) or post.reduction >= len(_REDUCTIONS):
        return None
    element = struct.Struct("<" + _ELEMENTS[post.element])
    columns = zip(*([value for (value,) in element.iter_unpack(part)] for part in parts), strict=False)
    try:
        return b"".join(element.pack(_REDUCTIONS[post.reduction](column)) for column in columns)
    except (struct.error, OverflowError):
        return None
