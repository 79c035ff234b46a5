"""Caches the report of the last check, for as long as nothing that went into it has changed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from launchfit.commands.check.request import CheckRequest
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.reader import find_readers
from launchfit.evidence.source.compile.machine_code import find_nvdisasm
from launchfit.evidence.source.compile.preprocess import Expansion
from launchfit.evidence.source.compile.unit import Unit
from launchfit.jobs.cache import key_of, own_code
from launchfit.results.report import Report, SourceKernel
from launchfit.rules import all_rules
from launchfit.targets import known_targets


class _Cached(Struct, frozen=True):
    report: Report
    kernels: tuple[SourceKernel, ...]
    """The report's kernels, kept apart because inside it they would be read back as their base class."""
    expansions: list[Expansion]


class LastReport:
    """The cached report of one request.

    Every source is read through the preprocessor, so its record names all the files that matter.
    """

    def __init__(self, request: CheckRequest, units: Sequence[Unit], notices: Sequence[str]) -> None:
        self._request, self._units, self._notices = request, units, tuple(notices)
        self._store, self._preprocess = units[0].runner.store, units[0].tools.preprocess
        self._key: str | None = None

    def get(self) -> Report | None:
        """Returns the cached report if it still holds.

        This may run a preprocessor. If that cannot be run, the check itself will say so.
        """
        if self._request.given.recordings or self._request.depth.changes:
            return None
        with suppress(LaunchfitError):
            self._key = key_of(
                "report", *_question(self._request), self._notices, *map(_built_by, self._units)
            )
            kept = self._store.get(self._key, _Cached)
            if kept and all(map(self._preprocess.repeats, kept.expansions)):
                return structs.replace(kept.report, kernels=kept.kernels)
        return None

    def put(self, report: Report) -> None:
        """Caches a report unless it has a problem, such as a time limit, which may not come again."""
        if self._key and self._preprocess.is_steady and not report.problems:
            kernels = tuple(kernel for kernel in report.kernels if isinstance(kernel, SourceKernel))
            kept = _Cached(structs.replace(report, kernels=()), kernels, self._preprocess.expansions)
            with suppress(OverflowError):  # a limit on a product of inputs may not fit 64 bits
                self._store.put(self._key, kept)


def _question(request: CheckRequest) -> Iterator[object]:
    yield from (own_code(everything=True), list(all_rules()), known_targets(), Path.cwd())
    yield from (
        request.inputs,
        request.given,
        request.depth,
        request.compare,
        request.settings,
        request.settings.folder,
    )
    yield [*request.settings.keys.blocks, *request.given.blocks]  # the last pattern that fits wins
    # A report may lack a detail for want of time or memory, and these are the cures.
    yield request.resources.time_limit, request.resources.jobs
    if request.inputs.host_files:
        yield find_readers()


def _built_by(unit: Unit) -> object:
    recipes = list(map(unit.recipe, unit.targets))
    programs = [step.program() for step in (recipes[0].emit, recipes[0].assemble)]
    compilers = [(program, program.stat().st_size) for program in programs if program]
    tools = (
        list(unit.toolchain.host(unit.variant.architectures)),
        find_nvdisasm(recipes[0].assemble.program()),
    )
    return unit.file, unit.flags, unit.targets, recipes, tools, compilers, repr(unit.variant), unit.products
