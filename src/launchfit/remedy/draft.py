"""Writes chosen sizes into a kernel's declarations, however its bounds are spelt there."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from launchfit.cpp.edits import Splice
from launchfit.cpp.heads import BoundSpot, Head, chosen_by, inner_spots, only_a_bound
from launchfit.cpp.scope import FIRST_NAME, substituted
from launchfit.cpp.source import NoSafeEdit
from launchfit.facts.kernel import Build
from launchfit.model.vendors import vendor_of
from launchfit.remedy.guards import fill_gaps
from launchfit.remedy.min_blocks import Override
from launchfit.remedy.subjects import Subject
from launchfit.remedy.threads import BlockSize


@dataclass
class FaultyBuilds:
    """The builds with each kind of fault."""

    unbounded: list[Build] = field(default_factory=list)
    missized: list[Build] = field(default_factory=list)
    discarded: list[Build] = field(default_factory=list)
    misread: list[Build] = field(default_factory=list)
    redeclared: list[Build] = field(default_factory=list)


class Draft:
    """One way to write the kernel's declarations."""

    def __init__(
        self, subject: Subject, broken: FaultyBuilds, threads: BlockSize | None, overrides: list[Override]
    ) -> None:
        self._subject, self._scope, self._broken = subject, subject.scope, broken
        self._threads, self._overrides = threads, overrides
        self.actions: dict[str, None] = {}

    def splices(self, head: Head) -> Iterator[Splice]:
        broken = self._broken
        threads = self._threads.at(head) if self._threads else None
        if broken.redeclared:
            yield from self._same_bound_everywhere(head, threads)
        elif head.spots:
            for spot in head.spots:
                yield from self._rewritten(spot, threads if broken.missized else None)
            if broken.unbounded:
                unguards = not (threads or self._overrides)
                gaps = list(fill_gaps(head, threads, self._scope, may_unguard=unguards))
                self.actions |= {"keep the bound on every target": None} if gaps else {}
                yield from gaps
        elif threads and broken.unbounded and self._needs_bound(head):
            self.actions[f"add __launch_bounds__({threads})"] = None
            yield head.with_bound(f"__launch_bounds__({threads})")

    def _needs_bound(self, head: Head) -> bool:
        """Says whether this declaration needs the bound.

        HIP loses a template's bound unless each declaration has it.
        """
        is_lost = any(vendor_of(build.target).loses_redeclared_bounds for _, build in self._subject.builds())
        return head.declaration.is_definition or (is_lost and bool(head.declaration.template_parameters))

    def _same_bound_everywhere(self, head: Head, threads: str | None) -> Iterator[Splice]:
        """Yields the edit that gives a declaration the bound now in effect, which is the last one."""
        bounded = [other for other in self._subject.heads if other.spots]
        if not bounded or any(len(other.spots) > 1 for other in bounded):
            raise NoSafeEdit("a guard chooses among its bounds")
        last, written = bounded[-1], self._broken.redeclared[0].written
        [model] = last.spots
        pairs = zip(last.declaration.template_parameters, head.declaration.template_parameters, strict=False)
        text = substituted(model.text(), {theirs: ours for theirs, ours in pairs if theirs != ours})
        if threads and written:
            # An earlier declaration may not see the constants of the last, so these are numbers.
            rest = [
                str(value or given) for given, value in zip(written.arguments, written.values, strict=True)
            ][1:]
            rest[:1] = [override.formula for override in self._overrides if not override.condition] or rest[
                :1
            ]
            text = f"__launch_bounds__({', '.join((threads, *filter(None, rest)))})"
        if head is last:
            self.actions[f"write {' '.join(text.split())} on every declaration"] = None
        if not head.spots:
            if self._needs_bound(head):
                yield head.with_bound(text)
        elif text.split() != head.spots[0].text().split():
            yield self._in_place_of(head.spots[0], text)

    def _rewritten(self, spot: BoundSpot, threads: str | None) -> Iterator[Splice]:
        broken = self._broken
        faulty = [*broken.missized, *broken.discarded, *broken.misread]
        faulty = [build for build in faulty if build.written and self._may_give(spot, build)]
        if not faulty or not (written := faulty[0].written):
            return
        positional = self._is_positional(spot)
        own = [*map(spot.document.words, spot.arguments)] if positional else [*written.arguments]
        first, second, third = threads or own[0], "".join(own[1:2] or written.arguments[1:2]), own[2:]

        def bound(override: Override | None) -> str:
            blocks = override.second(first, second) if override else second
            rest = [blocks or "0", *third] if blocks or third else []
            return f"__launch_bounds__({', '.join((first, *rest))})"

        everywhere = next(
            (override for override in self._overrides if not override.condition and second), None
        )
        arms = [
            (override.condition, bound(override))
            for override in self._overrides
            if override.condition and second
        ]
        for override in (override for override in self._overrides if override.condition and second):
            self.actions[f"on {', '.join(override.targets)}, write {bound(override)}"] = None
        text = spot.text()
        if threads or everywhere:
            changed = [threads, everywhere.formula if everywhere else None]
            fits = not everywhere or bool(everywhere.formula)
            self.actions[f"write {bound(everywhere)}"] = None
            if positional and fits and (not everywhere or len(own) > 1):
                text = spot.text(changed)
            elif not arms and fits and self._scope.uses(spot.name) <= len(self._subject.heads):
                inner = [nested for nested in inner_spots(spot, self._scope) if self._is_positional(nested)]
                chosen = (
                    nested for nested in inner if any(self._may_give(nested, build) for build in faulty)
                )
                yield from (nested.replaced(nested.text(changed)) for nested in chosen)
                return
            elif len(self._scope.macros(spot.name)) > 1:
                raise NoSafeEdit(f"other kernels use the macro {spot.name} too", f"in place of {spot.name}")
            else:
                text = self._in_place_of(spot, bound(everywhere)).text
        if arms:
            yield chosen_by(spot, arms, text, self._scope)
        elif text != spot.text():
            yield spot.replaced(text)

    def _in_place_of(self, spot: BoundSpot, text: str) -> Splice:
        if not only_a_bound(spot.name, self._scope):
            raise NoSafeEdit(f"the macro {spot.name} gives more than the bound", f"in place of {spot.name}")
        return spot.replaced(text)

    def _is_positional(self, spot: BoundSpot) -> bool:
        """Says whether its first argument is the block size, as in PyTorch's `C10_LAUNCH_BOUNDS_2`."""
        if spot.name == "__launch_bounds__" or not spot.arguments:
            return bool(spot.arguments)
        names = {
            "__VA_ARGS__" if macro.parameters[0] == "..." else macro.parameters[0]
            for macro in self._scope.macros(spot.name)
            if macro.parameters
        }
        firsts = (inner.argument(0) or "" for inner in inner_spots(spot, self._scope))
        return any(names.intersection(FIRST_NAME.findall(first)) for first in firsts)

    def _may_give(self, spot: BoundSpot, build: Build) -> bool:
        """Says whether this spot may be the source of the build's bound.

        The arm of an `#if` that a target takes is recognised by its numbers.
        """
        if spot.name != "__launch_bounds__":
            return spot.name != "__maxnreg__"
        values = [self._scope.value(spot.document.words(argument)) for argument in spot.arguments]
        emitted = build.written.values if build.written else ()
        same = (None in pair or pair[0] == pair[1] for pair in zip(values, emitted, strict=False))
        return len(values) == len(emitted) and all(same)
