"""Builds variants in the user's own tree, and switches between those that were built without a rebuild."""

import filecmp
import shutil
from collections.abc import Collection, Mapping
from itertools import count
from math import prod
from pathlib import Path

from launchfit.cpp.edits import applied
from launchfit.cpp.names import short_name
from launchfit.cpp.source import SourceFile, shown
from launchfit.errors import LaunchfitError
from launchfit.evidence.run.timing import Timing
from launchfit.remedy.atomic import copy_over
from launchfit.remedy.patch import Contents
from launchfit.remedy.tuning.candidates import Tunable
from launchfit.remedy.tuning.journal import Journal
from launchfit.remedy.tuning.program import Program
from launchfit.remedy.tuning.race import ORIGINAL, Times, Variant, VariantFailed
from launchfit.remedy.tuning.search import BoundSearch
from launchfit.remedy.tuning.statistics import time_of_a_launch


class TreeBench:
    def __init__(
        self,
        tunables: Mapping[BoundSearch, Tunable],
        program: Program,
        journal: Journal,
        first: Timing,
    ) -> None:
        """Starts from a tree in which the original is built. `first` is a run of that build."""
        self._tunables, self._program, self._journal, self._first = tunables, program, journal, first
        self._names = {name for tunable in tunables.values() for name in tunable.subject.names}
        self._documents: dict[SourceFile, None] = {}
        self._in_place: Variant | None = ORIGINAL
        self._figures = {ORIGINAL: self._figures_in(first)}
        holders = {kernel.library or "" for kernel in first.kernels if kernel.name in self._names}
        self._holders = (
            [Path(holder) for holder in sorted(holders)]
            if all(Path(holder).is_file() for holder in holders)
            else []
        )
        self._copies: dict[Variant, Path] = {}
        self._numbers = count()
        self._is_protected = self._was_rebuilt = False
        self._copy(ORIGINAL)

    def contents(self, variant: Variant) -> Contents:
        return applied(
            splice
            for search, candidate in variant
            for splice in self._tunables[search].splices(candidate.bound or "")
        )

    def build(self, variant: Variant) -> Times:
        self._rebuild(variant)
        self._program.verify()
        timing = self._program.run()
        times = self._times(timing)
        self._figures[variant] = self._figures_in(timing)
        for search, candidate in variant:
            tunable = self._tunables[search]
            before, now = (self._figures[build].get(tunable.main) for build in (ORIGINAL, variant))
            if candidate.registers != search.original.registers and before == now and tunable.is_as_predicted:
                name, file = tunable.subject.name, shown(tunable.subject.place.file)
                raise LaunchfitError(
                    f"{file} was changed and built, but the program still runs the old {name}: "
                    f"does --build rebuild that file, for {tunable.target.name}?"
                )
        self._copy(variant)
        return times

    def run(self, variant: Variant) -> Times:
        if variant != self._in_place and variant in self._copies:
            self._write(variant)
            for index, holder in enumerate(self._holders):
                copy_over(self._copies[variant] / str(index), holder)
            self._in_place = variant
            timing = self._program.run()
            if self._figures_in(timing) == self._figures[variant]:
                return self._times(timing)
            self._stop_copying()
            self._in_place = None
        if variant != self._in_place:
            self._rebuild(variant)
        return self._times(self._program.run())

    def keep_only(self, variants: Collection[Variant]) -> None:
        for variant in self._copies.keys() - {ORIGINAL, *variants}:
            shutil.rmtree(self._copies.pop(variant))

    def finish(self, variant: Variant) -> None:
        """Leaves the source as this variant, with a build that was made from it."""
        if self._was_rebuilt:
            self._rebuild(variant)

    def _write(self, variant: Variant) -> None:
        contents = self.contents(variant)
        self._documents |= dict.fromkeys(contents)
        for document in self._documents:
            self._journal.write(Path(document.path), contents.get(document, document.data), document.data)

    def _rebuild(self, variant: Variant) -> None:
        if not self._is_protected:
            self._is_protected = True
            for holder in self._holders:
                self._journal.protect(holder)
        self._in_place, self._was_rebuilt = None, True
        self._write(variant)
        self._program.build()
        self._in_place = variant

    def _copy(self, variant: Variant) -> None:
        """Saves the binaries that hold the kernels, so that the variant can run again without a rebuild.

        If a build leaves them as they were, the code is elsewhere, and copying stops.
        """
        if not self._holders:
            return
        if variant and all(
            filecmp.cmp(self._copies[ORIGINAL] / str(index), holder, shallow=False)
            for index, holder in enumerate(self._holders)
        ):
            self._stop_copying()
            return
        folder = self._copies[variant] = self._journal.folder / f"build-{next(self._numbers)}"
        folder.mkdir()
        for index, holder in enumerate(self._holders):
            shutil.copy2(holder, folder / str(index))

    def _stop_copying(self) -> None:
        self._holders = []
        self._copies.clear()

    def _figures_in(self, timing: Timing) -> dict[str, object]:
        """Maps each tuned kernel to the figures that the driver reports, which tell most builds apart."""
        return {
            kernel.name: (kernel.registers, kernel.max_threads, kernel.stack)
            for kernel in timing.kernels
            if kernel.name in self._names
        }

    def _times(self, timing: Timing) -> Times:
        known = {(launch.kernel.name, launch.sizes.block) for launch in self._first.failed}
        for launch in (
            launch for launch in timing.failed if (launch.kernel.name, launch.sizes.block) not in known
        ):
            raise VariantFailed(
                f"a launch of {short_name(launch.kernel.name)} with {prod(launch.sizes.block)} threads failed"
            )
        times = {}
        for search, tunable in self._tunables.items():
            own = [
                (launch.name, launch.nanoseconds)
                for launch in timing.times
                if launch.name in tunable.subject.names
            ]
            if not own:
                raise VariantFailed(f"{tunable.subject.name} did not run")
            times[search] = time_of_a_launch(own)
        return times
