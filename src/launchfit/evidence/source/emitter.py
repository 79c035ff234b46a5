"""One file's PTX or IR for all its targets, from as few and as cheap compiles as will do."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TypeVar

from launchfit.cpp.names import bare_name, demangle, is_all_of_tuned_library, is_of_tuned_library
from launchfit.evidence.source.built import BuiltCode
from launchfit.evidence.source.unit import Emitted, Failure, Text, Unit
from launchfit.targets import Target

R = TypeVar("R")

_FEW = 0.25
_COSTLY = 300
"""Kernels times loops to unroll. Below it, a compile is mostly parsing, which a sketch does not spare."""


def is_costly(kernels: int, text: Text) -> bool:
    return kernels * text.digest.unrolled_loops >= _COSTLY


def are_few(names: Collection[str], kernels: Collection[str]) -> bool:
    """Whether those with these bare names are so few of the kernels that it pays to compile them apart."""
    return sum(bare_name(each) in names for each in kernels) <= _FEW * len(kernels)


def _make_the_same_kernels(one: Text, other: Text) -> bool:
    names = [{(each.name, each.signature) for each in text.digest.declarations} for text in (one, other)]
    return one.digest.host_signature == other.digest.host_signature and names[0] == names[1]


class Emitter:
    def __init__(self, unit: Unit, *, shares_nothing: bool) -> None:
        self._unit, self._shares_nothing = unit, shares_nothing
        self.texts: dict[Target, Text] = {}
        self.emitted: dict[Target, Emitted] = {}
        self.failures: dict[Target, Failure] = {}
        self.built = BuiltCode(unit, self.texts)
        self._lowest: dict[Target, Target] = {}
        """Of the targets that share real PTX with each."""

    @property
    def is_optimised(self) -> bool:
        return all(each.is_optimised for each in self.emitted.values())

    def keep(
        self, into: dict[Target, R], targets: Iterable[Target], job: Callable[[Target], R | Failure]
    ) -> None:
        """Runs a step for each target, and notes those on which it fails."""
        targets = list(targets)
        for each, result in zip(targets, self._unit.runner.each(job, targets), strict=True):
            if isinstance(result, Failure):
                self.failures[each] = result
                into.pop(each, None)
            else:
                into[each] = result
                self.failures.pop(each, None)

    def preprocess(self) -> None:
        unit = self._unit
        self.keep(self.texts, unit.targets, lambda each: unit.text(unit.recipe(each).expand))

    def emit_for_all(self, *, sketched: bool) -> None:
        """Until figures are wanted, a class of targets may borrow the PTX of an earlier generation."""
        unit, texts, firsts = self._unit, self.texts, dict[object, Target]()
        for each in sorted(texts, key=lambda each: each.compute_capability):
            own = each if self._shares_nothing else unit.sharing_class(each, texts[each])
            self._lowest[each] = firsts.setdefault(own, each)
        lenders: dict[Target, Target] = {}
        for each in firsts.values():
            earlier = () if self._shares_nothing else lenders.values()
            like = (low for low in earlier if unit.shows_code_of(low, texts[low], each, texts[each]))
            lenders[each] = next(like, each)

        def cheapest(on: Target) -> Emitted | Failure:
            if not self._shares_nothing and (built := self.built.ptx(on) or self.built.outline(on)):
                return built
            if not (sketched and unit.can_be_sketched):
                return self._real(on)
            return self._sketch_after_the_first(on) or unit.sketch(on, texts[on])

        waiting = list(dict.fromkeys(lenders.values()))
        for group in (waiting[:1], waiting[1:]) if sketched else (waiting,):
            self.keep(self.emitted, group, cheapest)
        for each, lowest in self._lowest.items():
            if lent := self.emitted.get(lenders[lowest]):
                self.emitted[each] = lent
        self.emit_own(each for each in texts if each not in self.emitted and each not in self.failures)
        self.make_real(self._with_uneven_bodies())

    def _sketch_after_the_first(self, on: Target) -> Emitted | None:
        """Without the host code, or the kernels that are all a library's own, for which it answers."""
        first, text = next(iter(self.emitted.values()), None), self.texts[on]
        if not (first and _make_the_same_kernels(self.texts[first.target], text)):
            return None
        theirs = {symbol: code for symbol, code in first.kernels.items() if is_all_of_tuned_library(symbol)}
        own = first.kernels.keys() - theirs
        if any(map(is_of_tuned_library, own)):
            return None  # their template arguments are seldom valid C++
        excerpt = None if is_costly(len(own), text) else self._unit.excerpt(on, text, own)
        if not (made := excerpt or self._unit.sketch_of_named(on, text, own)):
            return None
        return replace(made, kernels=theirs | made.kernels, sketch_of=text, excerpt=excerpt)

    def emit_own(self, targets: Iterable[Target]) -> None:
        self.keep(self.emitted, targets, self._real)

    def make_real(self, targets: Iterable[Target]) -> list[Target]:
        """Gives their classes PTX from which figures may be taken. Returns all whose PTX that changes."""

        def is_real(on: Target) -> bool:
            emitted = self.emitted[on]
            return not emitted.sketch_of and emitted.target in (on, self._lowest[on])

        lowest = dict.fromkeys(self._lowest[each] for each in targets if not is_real(each))
        waiting = [each for each in self.emitted if self._lowest[each] in lowest and not is_real(each)]
        self.emit_own(each for each in lowest if each not in self.failures)
        for each in waiting:
            if self._lowest[each] not in self.failures:
                self.emitted[each] = self.emitted[self._lowest[each]]
        self.emit_own(each for each in waiting if each not in self.failures and not is_real(each))
        return waiting

    def excerpt(self, on: Target, symbols: Collection[str]) -> Emitted | None:
        """In place of a sketch, where few of its kernels need figures. It is only a screen."""
        sketch, lowest = self.emitted[on], self._lowest[on]
        if sketch.excerpt and sketch.target == lowest and sketch.excerpt.kernels.keys() >= {*symbols}:
            return sketch.excerpt
        names = {bare_name(demangle(each)) for each in symbols}
        if not (sketch.sketch_of and are_few(names, sketch.named)) or self.built.ptx(lowest):
            return None
        return self._unit.excerpt(lowest, self.texts[lowest], symbols)

    def confirms(self, on: Target, symbols: Collection[str]) -> bool:
        """Whether the target's own compile of just these kernels gives the PTX that it shares for them."""
        unit, shared = self._unit, self.emitted[on]
        names = {bare_name(demangle(each)) for each in symbols}
        if shared.sketch_of or not (unit.can_be_sketched and are_few(names, shared.named)):
            return False
        own = unit.excerpt(on, self.texts[on], symbols)
        return own is not None and unit.fingerprints(own, symbols) == unit.fingerprints(shared, symbols)

    def _real(self, on: Target) -> Emitted | Failure:
        if self._shares_nothing:
            return self._unit.emit(on, self.texts[on], whole=True)
        return self.built.ptx(on) or self._unit.emit(on, self.texts[on])

    def _with_uneven_bodies(self) -> list[Target]:
        """A sketch may keep paths that the optimiser rules out, which matters where the targets differ."""
        bodies = defaultdict(set)
        for emitted in self.emitted.values():
            for name, code in emitted.named.items():
                bodies[name].add((code.body.kind, bool(code.body.traps)))
        is_uneven = any(len(kinds) > 1 for kinds in bodies.values())
        return [each for each, emitted in self.emitted.items() if is_uneven and emitted.sketch_of]
