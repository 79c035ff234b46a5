"""A function's control flow: its loops, its live blocks, and the locals that need no memory."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import Located
from launchfit.analysis.ir.syntax import IrError
from launchfit.graph import reachable

_SCALING = frozenset(("mul", "shl", "sdiv", "udiv", "lshr", "ashr"))


@dataclass
class Loop:
    """A natural loop. `order` holds its blocks and inner loops in reverse postorder."""

    header: str
    members: set[str]
    scales: bool = False
    """True if it multiplies or divides a variable in place, which takes at most one iteration a bit."""
    order: list["str | Loop"] = field(default_factory=list)


class ControlFlow:
    """A function's blocks in reverse postorder, with each loop folded into one item."""

    def __init__(
        self, blocks: dict[str, list[Located]], matters: Callable[[Instruction], bool], *, unwinds: bool
    ) -> None:
        """Orders the live blocks.

        `matters` picks the instructions that may lead to a launch. `unwinds` says that a caller catches what
        the function throws, so that all its blocks are live.
        """
        self.blocks = blocks
        self.entry = next(iter(blocks))
        self._before: dict[str, list[str]] = {label: [] for label in blocks}
        for label in blocks:
            for successor in self._after(label):
                if successor not in blocks:
                    raise IrError(f"a branch leads to {successor}, which is no block")
                self._before[successor].append(label)
        launches = [label for label, steps in blocks.items() if any(matters(step) for step, _ in steps)]
        ends = [label for label, steps in blocks.items() if unwinds or steps[-1][0].op == "ret"]
        self.before_launch = self._reaching(launches, stop=None)
        self.live = self.before_launch | self._reaching(ends, stop=None)
        """The blocks from which the function can still return or launch. The rest throw or abort."""
        self.order = self._fold_loops(*self._reverse_postorder())
        self.registers = self._write_once_locals()

    @cached_property
    def dim3_arguments(self) -> frozenset[object]:
        """The operands of the function's calls to a constructor of `dim3`."""
        calls = (step for steps in self.blocks.values() for step, _ in steps)
        return frozenset(
            side for call in calls if (call.callee or "").startswith("_ZN4dim3C") for side in call.operands
        )

    @cached_property
    def dead_callees(self) -> frozenset[str]:
        """The functions that are called from blocks that are not live."""
        return self._callees(self.blocks.keys() - self.live)

    @cached_property
    def callees_after_handlers(self) -> frozenset[str]:
        """The functions that are called after an exception is caught, where no launch is known to follow."""
        calls = (steps[-1][0] for steps in self.blocks.values())
        pads = {call.labels[1] for call in calls if call.op == "invoke"} - self.before_launch
        return self._callees(reachable(pads, self._after))

    def _callees(self, labels: Iterable[str]) -> frozenset[str]:
        return frozenset(step.callee for label in labels for step, _ in self.blocks[label] if step.callee)

    def _after(self, label: str) -> tuple[str, ...]:
        return self.blocks[label][-1][0].labels

    def _reaching(self, starts: list[str], stop: str | None) -> set[str]:
        return set(reachable(starts, lambda label: () if label == stop else self._before[label]))

    def _reverse_postorder(self) -> tuple[list[str], dict[str, list[str]]]:
        """Returns the blocks in reverse postorder, and the latches of each loop header."""
        order: list[str] = []
        latches: dict[str, list[str]] = {}
        is_open = {self.entry: True}
        stack = [(self.entry, reversed(self._after(self.entry)))]
        while stack:
            label, successors = stack[-1]
            successor = next(successors, None)
            if successor is None:
                is_open[label] = False
                order.append(label)
                stack.pop()
            elif successor in self.live and successor not in is_open:
                is_open[successor] = True
                stack.append((successor, reversed(self._after(successor))))
            elif is_open.get(successor):
                latches.setdefault(successor, []).append(label)
        return order[::-1], latches

    def _fold_loops(self, order: list[str], latches: dict[str, list[str]]) -> list[str | Loop]:
        loops = {}
        for header, ends in latches.items():
            members = self._reaching([header, *ends], stop=header) & {*order}
            if self.entry in members and header != self.entry:
                raise IrError("a goto jumps into a loop")
            loops[header] = Loop(header, members, any(self._scales(label) for label in members))

        def fold(labels: list[str], inside: str | None) -> list[str | Loop]:
            folded: list[str | Loop] = []
            taken: set[str] = set()
            for label in labels:
                if label in taken:
                    continue
                if label in loops and label != inside:
                    loop = loops[label]
                    loop.order = fold([member for member in labels if member in loop.members], label)
                    taken |= loop.members
                    folded.append(loop)
                else:
                    folded.append(label)
            return folded

        return fold(order, None)

    def _scales(self, label: str) -> bool:
        made = {instruction.result: instruction for instruction, _ in self.blocks[label]}
        for store, _ in self.blocks[label]:
            if store.op == "store" and (value := made.get(str(store.operands[0]))) and value.op in _SCALING:
                source = made.get(str(value.operands[0]))
                if source and source.op == "load" and source.operands[0] == store.operands[1]:
                    return True
        return False

    def _write_once_locals(self) -> frozenset[str]:
        """Returns the locals that are stored once, outside loops, and otherwise only loaded whole.

        Most parameters are such locals.
        """
        entry = [instruction for instruction, _ in self.blocks[self.entry]]
        sizes = {
            made.result: made.type.size for made in entry if made.op == "alloca" and made.operands == (1,)
        }
        other_uses = Counter(
            operand
            for steps in self.blocks.values()
            for step, _ in steps
            if step.op != "load" or sizes.get(str(step.operands[0])) != step.type.size
            for operand in step.operands
        )
        return frozenset(
            str(store.operands[1])
            for label in self.order
            if isinstance(label, str)
            for store, _ in self.blocks[label]
            if store.op == "store"
            and sizes.get(str(store.operands[1])) == store.type.size
            and other_uses[store.operands[1]] == 1
        )
