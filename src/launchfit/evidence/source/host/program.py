"""Links the host code of all the files of a run into programs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from threading import Lock

from msgspec.structs import replace

from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.symbolic.index import ModuleIndex, index_of
from launchfit.cpp import checks
from launchfit.cpp.launch_place import launch_place
from launchfit.cpp.names import bare_name, demangle
from launchfit.errors import LaunchfitError
from launchfit.evidence.source.compile.unit import Unit
from launchfit.evidence.source.host.ir import Macros, host_ir
from launchfit.evidence.source.host.job import Figures, HostOptions, HostQuestion, version
from launchfit.evidence.source.host.linking import SymbolTable, programs, symbol_table
from launchfit.evidence.source.host.worker import analysed
from launchfit.facts.site import HostCode, LaunchSite
from launchfit.place import Place
from launchfit.targets import Target
from launchfit.targets.products import sms_of

_BUNDLES = frozenset(
    (
        "third_party",
        "third-party",
        "thirdparty",
        "3rdparty",
        "extern",
        "external",
        "external_libs",
        "vendor",
        "_deps",
    )
)


def index_of_text(ir: bytes) -> ModuleIndex:
    index = index_of(module := IrModule(ir.decode(errors="replace")))
    module.functions.clear()  # they refer back to it, which would keep megabytes until a full collection
    return index


class HostPrograms:
    """The programs of one vendor and one variant of the build."""

    def __init__(
        self,
        units: Mapping[Unit, str | None],
        plain: Mapping[str, str],
        options: HostOptions,
        *,
        is_whole: bool,
        failed: Sequence[str] = (),
    ) -> None:
        """Takes the key of each unit's IR where it has one, and of each plain file's by its path."""
        self._options, self._is_whole = options, is_whole and not failed and all(units.values())
        self._failed = tuple(sorted({Path(file).name for file in failed}))
        self._names: dict[Unit, str] = {}
        for unit in units:
            # A build may compile one file in several ways.
            repeats = sum(other.file == unit.file for other in self._names)
            self._names[unit] = f"{unit.file} ({repeats})" if repeats else unit.file
        self._files = {name: unit.file for unit, name in self._names.items()}
        self._keys = {self._names[unit]: key for unit, key in units.items() if key} | dict(plain)
        runner, keys = next(iter(units)).runner, self._keys.values()
        indexes = (
            runner.map_jobs(lambda key: runner.derive(ModuleIndex, index_of_text, key), keys)
            if len(keys) > 1
            else []
        )
        self._indexes = dict(zip(self._keys, indexes, strict=False))
        offered = {
            symbol
            for name in self._names.values()
            if name in self._indexes
            for symbol in self._indexes[name].defines
        }
        needed = {symbol for file in plain if file in self._indexes for symbol in self._indexes[file].needs}
        self._used_by_plain_files = set(map(demangle, needed & offered))
        """The symbols that plain files use. Their launches are not read, so such a kernel may have any."""
        self._members = programs(self._indexes)
        self._table, self._lock = cache(self._table_of), Lock()

    def _table_of(self, members: frozenset[str]) -> SymbolTable:
        indexes = {file: self._indexes[file] for file in members}
        return symbol_table(indexes, self._keys, is_whole=self._is_whole)

    def linked_with(self, unit: Unit) -> tuple[Unit, ...]:
        """Returns the units of a unit's program. One whose host code was not read may be in any program."""
        members = self._members.get(self._names[unit])
        return tuple(
            other
            for other, name in self._names.items()
            if not members or name in members or name not in self._keys
        )

    def read(
        self,
        unit: Unit,
        figures: Figures | None = None,
        targets: Sequence[Target] = (),
        macros: Macros | None = None,
    ) -> HostCode:
        """Analyses a unit's host code. `figures` answer its queries to the runtime about its kernels."""
        name = self._names[unit]
        with self._lock:
            table = self._table(self._members.get(name, frozenset()))
        question = HostQuestion(
            targets=list(targets or unit.targets),
            figures=figures or {},
            versions={
                target.name: (version(loaded.source), version(loaded.machine))
                for target, loaded in unit.variant.loaded.items()
                if loaded.origin
            },
            sms={target.name: span for target in unit.targets if (span := sms_of(unit.products, target))},
            system=unit.system,
            failed=self._failed,
            options=self._options,
        )
        try:
            ir = host_ir(unit, macros or {})
            code = analysed(unit.runner, name, ir.key, table, question)
        except LaunchfitError as error:
            return HostCode(unread=str(error))
        idiom = cache(partial(_idiom, unit))
        sites = tuple(
            replace(site, place=_with_column(unit, site), idiom=idiom(site.place.file)) for site in code.sites
        )
        if why := self._options.why:
            sites = tuple(site if site.is_at(why) else _unexplained(site) for site in sites)
        kernels = tuple(
            replace(kernel, escapes=True) if kernel.name in self._used_by_plain_files else kernel
            for kernel in code.kernels
        )
        return replace(
            code,
            sites=sites,
            kernels=kernels,
            reader=ir.reader.version,
            caveats=ir.caveats,
            consulted=tuple(self._files.get(other, other) for other in code.consulted),
            offered=(*code.offered, *self._indexes.get(name, ModuleIndex()).defines),
        )


def _unexplained(site: LaunchSite) -> LaunchSite:
    return replace(site, sizes={name: replace(sizes, explanation=()) for name, sizes in site.sizes.items()})


def _idiom(unit: Unit, file: str) -> str | None:
    """Returns the form in which the code writes a check.

    It prefers that of the launch's own file, then PyTorch's, then that of another of the user's files.
    """
    has_asserts = "NDEBUG" not in " ".join(unit.flags.kept)

    def is_compiled_out(form: str) -> bool:
        return not has_asserts and "assert" in unit.guards.macros_behind(form.partition("(")[0])

    def of(files: Iterable[str]) -> Iterator[str]:
        forms = (form for path in files for form in unit.tools.idioms(path) if form != checks.ASSERT)
        return (form for form in forms if not is_compiled_out(form))

    pytorchs = (form for header, form in checks.PYTORCH_CHECKS.items() if unit.includes(header))
    asserts = has_asserts and checks.ASSERT in unit.tools.idioms(file)
    # A library that the project bundles has checks of its own, which the project does not use.
    bundles = _BUNDLES.difference(Path(file).parts)
    own = (path for path in unit.own_files if bundles.isdisjoint(Path(path).parts))
    return next(chain(of([file]), pytorchs, of(own)), checks.ASSERT if asserts else None)


def _with_column(unit: Unit, site: LaunchSite) -> Place:
    """Returns a launch's exact place. nvcc's front end keeps only the line on which a statement starts."""
    if site.place.column or not site.place.line:
        return site.place
    return launch_place(
        unit.tools.source_file(site.place.file), site.place.line, bare_name(site.kernel or "")
    )
