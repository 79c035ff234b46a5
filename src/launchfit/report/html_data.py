"""Builds the HTML page's data: a row for each kernel, a column for each GPU. Equal cells are stored once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from launchfit.cpp.source import source_lines
from launchfit.errors import LaunchfitError
from launchfit.facts.site import EVERY_ASSUMPTION
from launchfit.model.judge import blocks_per_sm
from launchfit.model.kernel import Kernel
from launchfit.model.limits import blocks_by_smem
from launchfit.model.loading import base_name
from launchfit.model.occupancy import BLOCK_STEP
from launchfit.report.html_answer import Answer, answer
from launchfit.report.html_placement import placed
from launchfit.report.phrases import familiar_products, file_labels
from launchfit.results.dry_run import DryRunLaunch
from launchfit.results.finding import Finding, Related
from launchfit.results.inspection import BinaryKernel, Inspection
from launchfit.results.replay import ReplayKernel, ReplayLaunch
from launchfit.results.report import Difference, KernelRecord, LaunchRecord, Report
from launchfit.targets import Target, known_targets
from launchfit.targets.known import known_target

T = TypeVar("T", bound=Hashable)

_BEFORE, _AFTER_DEFINITION, _AFTER_LAUNCH = 2, 16, 2
_LONGEST_LINE = 240


class Column(Struct):
    name: str
    base: str
    product: str = ""
    """The best-known product of the architecture."""
    products: str = ""
    warps: int = 0
    """The number of warps that an SM holds."""


class Cell(Struct, frozen=True, omit_defaults=True):
    """One kernel as one GPU runs it."""

    built_for: str
    registers: int | None
    static_smem: int | None
    stack: int | None
    spill_bytes: int | None
    launch_bound: int | None
    max_threads: int | None
    remark: str | None = None
    vendor: str | None = None
    curve: int | None = None
    """An index of `curves`: the blocks per SM at each block size, with shared memory left out."""
    lanes: int = 0
    by_smem: int | None = None
    """The blocks whose static shared memory fits an SM."""


class Load(Struct, frozen=True):
    """What one launch asks of one GPU, as far as the report knows."""

    threads: int | None
    """The largest number of threads in a block."""
    smem: int | None = None
    """The static and dynamic shared memory, or None if the dynamic part is not known at all."""
    by_smem: int | None = None
    """The number of blocks that fit an SM with that much shared memory."""
    exact: bool = False


class Row(Struct, array_like=True):
    name: str
    file: int
    line: int | None
    cells: list[int | None]
    findings: list[int]
    launches: list[int]


class Page(Struct):
    answer: Answer
    report: Report
    """The report without its kernels, which are in `rows`."""
    columns: list[Column]
    rows: list[Row]
    cells: list[Cell]
    loads: list[list[int]]
    """Indexes of `load_pool`, by launch and then by column."""
    load_pool: list[Load]
    curves: list[tuple[int, ...]]
    block_step: int
    files: list[str]
    file_labels: list[str]
    file_packages: list[str]
    source: dict[str, dict[int, str]]
    products: dict[str, tuple[str, ...]]
    assumptions: dict[str, str]


class _Pool(Generic[T]):
    def __init__(self) -> None:
        self.values: list[T] = []
        self._index: dict[T, int] = {}

    def __call__(self, value: T) -> int:
        if value not in self._index:
            self._index[value] = len(self.values)
            self.values.append(value)
        return self._index[value]


def page_data(report: Report) -> Page:
    return _Builder(report).page()


class _Builder:
    def __init__(self, report: Report) -> None:
        self._report = report
        measured = (
            kernel.target
            for kernel in report.kernels
            if isinstance(kernel, ReplayKernel) and kernel.figures == "measured"
        )
        self._names = list(dict.fromkeys((*report.targets, *measured)))
        self._targets = [known_target(base_name(name)) for name in self._names]
        """Each column's target, or None if it is from a user's file, since a report keeps only the name."""
        self._loads = _Pool[Load]()
        self._cells, self._files, self._curves = _Pool[Cell](), _Pool[str](), _Pool[tuple[int, ...]]()
        self._curve = cache(self._new_curve)
        self._known_cells: dict[object, int] = {}
        self._rows: dict[tuple[str, str], Row] = {}
        self._by_name: dict[str, list[Row]] = defaultdict(list)

    def page(self) -> Page:
        report, row = self._report, None
        for kernel, columns in placed(report, self._names, self._targets):
            # A replay lists a kernel as it ran, and after that as other files hold it.
            if row is None or not isinstance(kernel, ReplayKernel) or kernel.figures == "measured":
                row = self._row(kernel.name, kernel.file, kernel.line)
            self._add_kernel(row, kernel, columns)
        loads = []
        for at, launch in enumerate(report.launches):
            rows = self._rows_for(launch.kernel or "(a kernel that is not known)", launch.file)
            loads.append([self._loads(self._load(launch, rows[0], on)) for on in range(len(self._names))])
            for row in rows:
                row.launches.append(at)
        for at, finding in enumerate(report.findings):
            for name in filter(None, finding.instantiations or (finding.kernel,)):
                for row in self._rows_for(name, finding.file):
                    row.findings.append(at)
        findings = tuple(replace(finding, instantiations=()) for finding in report.findings)
        packages = report.packages if isinstance(report, Inspection) else ()
        owners = {file: package.name for package in packages for file in package.files}
        labels = file_labels(self._files.values)
        return Page(
            answer=answer(report, self._names),
            report=replace(report, kernels=(), findings=findings),
            columns=[_column(name, gpu) for name, gpu in zip(self._names, self._targets, strict=True)],
            rows=list(self._rows.values()),
            cells=self._cells.values,
            loads=loads,
            load_pool=self._loads.values,
            curves=self._curves.values,
            block_step=BLOCK_STEP,
            files=self._files.values,
            file_labels=[labels[file] for file in self._files.values],
            file_packages=[owners.get(file.partition("(")[0], "") for file in self._files.values],
            source=_source(report),
            products={gpu.name: gpu.products for gpu in known_targets()},
            assumptions=EVERY_ASSUMPTION,
        )

    def _row(self, name: str, file: str, line: int | None) -> Row:
        if (name, file) not in self._rows:
            self._rows[name, file] = Row(name, self._files(file), line, [None] * len(self._names), [], [])
            self._by_name[name].append(self._rows[name, file])
        return self._rows[name, file]

    def _rows_for(self, name: str, file: str | None) -> list[Row]:
        """Returns the rows of a kernel.

        Source may launch a kernel of another file, but what is said of a binary is about its own.
        """
        if (row := self._rows.get((name, file or ""))) is not None:
            return [row]
        rows = self._by_name.get(name, [])
        if isinstance(self._report, Inspection):
            rows = [other for other in rows if self._files.values[other.file].startswith(f"{file}(")]
        return rows or [self._row(name, file or "", None)]

    def _add_kernel(self, row: Row, kernel: KernelRecord, columns: Iterable[int]) -> None:
        model = kernel.as_kernel() if isinstance(kernel, BinaryKernel) else _model(kernel)
        figures = model, kernel.target, kernel.stack, kernel.spill_bytes, kernel.max_threads, _remark(kernel)
        for at in columns:
            key = at, figures, kernel.registers, kernel.static_smem, kernel.launch_bound, _library(kernel)
            if key not in self._known_cells:
                self._known_cells[key] = self._cells(self._cell(kernel, model, at))
            old, new = row.cells[at], self._known_cells[key]
            row.cells[at] = new if old is None or self._tightness(new) < self._tightness(old) else old

    def _tightness(self, cell: int) -> int:
        """Returns a cell's sort key.

        Of a kernel's builds for a GPU, the one with the lowest ceiling is shown.
        """
        return self._cells.values[cell].max_threads or 1 << 32

    def _cell(self, kernel: KernelRecord, model: Kernel | None, at: int) -> Cell:
        cell = Cell(
            kernel.target,
            kernel.registers,
            kernel.static_smem,
            kernel.stack,
            kernel.spill_bytes,
            kernel.launch_bound,
            kernel.max_threads,
            _remark(kernel),
            _library(kernel),
        )
        if not (model and (gpu := self._targets[at])):
            return cell
        return replace(
            cell,
            curve=self._curve(replace(model, static_smem=0, launch_bound=None, required_block=None), gpu),
            lanes=model.wave_size or gpu.warp_size,
            by_smem=blocks_by_smem(model.static_smem, gpu),
        )

    def _new_curve(self, model: Kernel, gpu: Target) -> int | None:
        sizes = range(BLOCK_STEP, gpu.max_threads_per_block + 1, BLOCK_STEP)
        try:
            return self._curves(tuple(blocks_per_sm(model, size, 0, gpu) for size in sizes))
        except LaunchfitError:
            return None

    def _load(self, launch: LaunchRecord, row: Row, at: int) -> Load:
        gpu, cell = self._targets[at], row.cells[at]
        if isinstance(launch, DryRunLaunch):
            sizes = launch.sizes.get(self._names[at])
            load = Load(sizes.threads, sizes.smem, exact=True) if sizes else Load(None)
        elif isinstance(launch, ReplayLaunch):
            load = _recorded_load(launch, None if cell is None else self._cells.values[cell].static_smem)
        else:
            load = Load(launch.threads.max)
        return replace(load, by_smem=blocks_by_smem(load.smem, gpu)) if gpu and load.smem else load


def _recorded_load(launch: ReplayLaunch, static: int | None) -> Load:
    """Returns a recorded launch's load.

    A trace may give only the total shared memory on the GPU of the run, or leave a part out.
    """
    least = (static or 0) + launch.dynamic_smem
    exact = static is not None and launch.dynamic_smem == launch.dynamic_smem_at_most
    if launch.total_smem is not None and not exact:
        return Load(launch.threads.max, max(least, launch.total_smem), exact=static is None)
    return Load(launch.threads.max, None if launch.dynamic_smem_at_most is None else least, exact=exact)


def _column(name: str, gpu: Target | None) -> Column:
    if gpu is None:
        return Column(name, name)
    products = familiar_products(gpu)[:3] or [gpu.family]
    return Column(name, gpu.name, products[0], ", ".join(products), gpu.max_threads_per_sm // gpu.warp_size)


def _model(kernel: KernelRecord) -> Kernel | None:
    return None if kernel.registers is None else Kernel(kernel.registers, kernel.static_smem or 0)


def _remark(kernel: KernelRecord) -> str | None:
    if isinstance(kernel, BinaryKernel):
        return kernel.stub or (kernel.code if kernel.code != "linked" else None)
    if isinstance(kernel, ReplayKernel) and kernel.figures != "binary":
        return kernel.figures
    return None


def _library(kernel: KernelRecord) -> str | None:
    return kernel.vendor if isinstance(kernel, ReplayKernel) else None


def _source(report: Report) -> dict[str, dict[int, str]]:
    """Returns the lines around each definition, launch, finding and related line, and no others."""
    wanted: dict[str, set[int]] = defaultdict(set)
    places: list[tuple[KernelRecord | LaunchRecord | Finding | Related | Difference, int]] = [
        *((kernel, _AFTER_DEFINITION) for kernel in report.kernels if kernel.line),
        *((launch, _AFTER_LAUNCH) for launch in report.launches),
        *((finding, _AFTER_LAUNCH) for finding in report.findings),
        *((difference, 0) for difference in report.differences),
        *((related, 0) for finding in report.findings for related in finding.related),
    ]
    for place, after in places:
        if place.file and place.line:
            wanted[place.file].update(range(place.line - _BEFORE, place.line + after + 1))
    return {file: dict(_lines(file, numbers)) for file, numbers in wanted.items()}


def _lines(file: str, numbers: set[int]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source_lines(file), 1):
        if number in numbers:
            yield number, line.rstrip().expandtabs(4)[:_LONGEST_LINE]
