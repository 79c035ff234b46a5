"""Decides from its functions' basic blocks whether a kernel can do any work, for PTX and AMD's IR alike."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Protocol

from launchfit.facts.build import Body, BodyKind, Frames, Use
from launchfit.graph import reachable


@dataclass
class Block:
    successors: list[str] = field(default_factory=list)
    returns: bool = False
    writes: bool = False
    """True if the block writes to memory that outlasts the kernel."""
    trap: Frames | None = None
    """The place where the block traps or fails an assertion, if it does."""
    calls: list[tuple[str, Frames]] = field(default_factory=list)


class DeviceFunction(Protocol):
    def blocks(self) -> dict[str, Block]:
        """Returns the basic blocks by label, with the entry block first."""

    def uses(self) -> Iterable[Use]: ...

    @property
    def callees(self) -> Iterable[str]: ...

    def plainly_works(self) -> bool:
        """Returns whether the function writes and has no trap. This spares most kernels the full analysis."""


class _Effects(NamedTuple):
    kind: BodyKind
    returns: bool = True
    traps: tuple[Frames, ...] = ()


class Bodies:
    def __init__(self, find: Callable[[str], DeviceFunction | None]) -> None:
        self._find = find
        self._known: dict[str, _Effects] = {}

    def reachable(self, name: str) -> list[str]:
        """Returns a function and all that it calls, directly or not."""
        return list(reachable([name], lambda caller: found.callees if (found := self._find(caller)) else ()))

    def body(self, kernel: str) -> Body:
        summary = self._effects(kernel)
        uses: dict[str, Use] = {}
        for function in filter(None, map(self._find, self.reachable(kernel))):
            for use in function.uses():
                uses.setdefault(use.feature, use)
        return Body(summary.kind, summary.traps, tuple(uses.values()))

    def _effects(self, name: str) -> _Effects:
        if name not in self._known:
            self._known[name] = _Effects("works")  # Recursive and external calls are assumed to work.
            if function := self._find(name):
                callees_trap = any(self._effects(callee).traps for callee in function.callees)
                if callees_trap or not function.plainly_works():
                    self._known[name] = self._walk(function.blocks())
        return self._known[name]

    def _walk(self, blocks: dict[str, Block]) -> _Effects:
        def traps_in(block: Block) -> Iterator[Frames]:
            yield from () if block.trap is None else (block.trap,)
            for callee, frames in block.calls:
                yield from (inner + frames for inner in self._effects(callee).traps)

        def is_fatal(block: Block) -> bool:
            return block.trap is not None or not all(self._effects(name).returns for name, _ in block.calls)

        def writes(block: Block) -> bool:
            return block.writes or any(self._effects(name).kind == "works" for name, _ in block.calls)

        after = {
            label: [successor for successor in block.successors if successor in blocks]
            for label, block in blocks.items()
        }
        fatal = {label for label, block in blocks.items() if is_fatal(block)}
        reached = reachable([next(iter(blocks))], lambda label: () if label in fatal else after[label])
        before: dict[str, list[str]] = {label: [] for label in blocks}
        for label in reached - fatal:
            for successor in after[label]:
                before[successor].append(label)
        alive = reachable([label for label in reached - fatal if blocks[label].returns], before.__getitem__)
        traps = tuple(
            dict.fromkeys(
                trap for label, block in blocks.items() if label in reached for trap in traps_in(block)
            )
        )
        if not traps:
            # A kernel that never returns may still work.
            return _Effects("works" if any(writes(blocks[label]) for label in reached) else "empty")
        # Where every loop traps, only a launch with nothing to do gets through.
        loops_trap = _has_loop(after, set(blocks)) and not _has_loop(after, set(alive))
        in_loop = loops_trap and any(
            label in reachable(after[label], after.__getitem__) for label in fatal & reached
        )
        works = any(writes(blocks[label]) for label in alive) and not in_loop
        return _Effects("works" if works else "trap", bool(alive), traps)


def _has_loop(after: dict[str, list[str]], among: set[str]) -> bool:
    try:
        TopologicalSorter({label: among.intersection(after[label]) for label in among}).prepare()
    except CycleError:
        return True
    return False
