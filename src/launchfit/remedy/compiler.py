"""Compiles chosen kernels of some files from source, for each target."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from launchfit.commands.check.plan import Inputs, plan
from launchfit.evidence.binary import elf
from launchfit.evidence.binary.window import Window
from launchfit.evidence.source.compile.unit import Emitted, Failure, Unit
from launchfit.facts.build import Bound, DeviceCode, Usage
from launchfit.facts.provenance import Remarks
from launchfit.jobs.cache import key_of
from launchfit.jobs.runner import Runner
from launchfit.model.judge import blocks_per_sm, max_threads
from launchfit.model.limits import divide_up
from launchfit.results.remedy import BoundFigures
from launchfit.targets import Target


@dataclass
class CompiledFile:
    """One file on one target."""

    unit: Unit
    target: Target
    emitted: Emitted | None = None
    failure: Failure | None = None
    codes: dict[str, DeviceCode] = field(default_factory=dict)
    usage: dict[str, Usage] = field(default_factory=dict)
    """Maps a kernel's name to its usage. Kernels whose registers are assigned at link time are absent."""
    digests: dict[str, str] = field(default_factory=dict)
    """Maps a kernel's name to the digest of its machine code, where digests were asked for."""

    def usage_with_bound(self, bound: Bound, names: Collection[str]) -> list[Usage]:
        """Returns the usage that the kernels would have under a bound.

        This is an estimate: the bound is written into the PTX or IR, not the source.
        """
        bounds = {self.codes[name].symbol: bound for name in names if name in self.usage}
        if not (self.emitted and bounds):
            return []
        tried = self.unit.assemble(self.emitted, self.target, bounds, bounds)
        return [] if isinstance(tried, Failure) else [tried[symbol] for symbol in bounds]

    def figures(self, name: str, threads: int | None, smem: int) -> BoundFigures | None:
        if not (usage := self.usage.get(name)):
            return None
        kernel, target, occupancy = usage.kernel, self.target, None
        largest = max_threads(kernel, target)
        if threads:
            blocks = blocks_per_sm(kernel, threads, smem, target) if threads <= largest else 0
            warps = blocks * divide_up(threads, kernel.wave_size or target.warp_size)
            occupancy = warps / (target.max_threads_per_sm // target.warp_size)
        return BoundFigures(usage.registers, usage.spill_bytes, largest, occupancy)


def compile_each(inputs: Inputs, runner: Runner, wanted: Callable[[str], bool]) -> list[CompiledFile]:
    work = [(unit, target) for unit in plan(inputs, runner, Remarks()) for target in unit.variant.judged]
    return runner.map_jobs(lambda job: compile_one(*job, wanted), work)


def compile_one(
    unit: Unit, target: Target, wanted: Callable[[str], bool], *flags: str, digests: bool = False
) -> CompiledFile:
    """Compiles the wanted kernels of one file for one target. `flags` go to the preprocessor."""
    text = unit.text(target, *flags)
    emitted = text if isinstance(text, Failure) else unit.emit(target, text)
    if isinstance(emitted, Failure):
        return CompiledFile(unit, target, failure=emitted)
    codes = {name: code for name, code in emitted.named.items() if wanted(name)}
    symbols = {name: code.symbol for name, code in codes.items()}
    usage = unit.assemble(emitted, target, symbols.values())
    if isinstance(usage, Failure):
        return CompiledFile(unit, target, failure=usage)
    linked = (name for name, code in codes.items() if not unit.awaits_linking(code))
    known = {name: usage[symbols[name]] for name in linked if symbols[name] in usage}
    compiled = CompiledFile(unit, target, emitted, None, codes, known)
    if digests and known:
        sections = _sections(unit, emitted, target, sorted(symbols.values()))
        compiled.digests = {
            name: key_of(sections[f".text.{symbols[name]}"], known[name].registers) for name in known
        }
    return compiled


def _sections(unit: Unit, emitted: Emitted, target: Target, symbols: Sequence[str]) -> dict[str, bytes]:
    """Returns the sections, by name, of the cubin that `Unit.assemble` has just left in the cache."""
    step = unit.recipe(target).assemble
    entries = [f"--entry={symbol}" for symbol in symbols] if len(symbols) < len(emitted.kernels) else []
    data = unit.runner.store.load(
        unit.runner.make(step.plus("-v", *entries), emitted.key, unit.folder).output or ""
    )
    window = Window.of_buffer(data, len(data))
    header = elf.read_header(window)
    sections = elf.read_sections(window, header)
    names = elf.read_table(window, sections[header.names_index], "the section names")
    return {
        names[section.name_at : names.index(0, section.name_at)].decode(): window.peek(
            section.offset, section.size
        )
        for section in sections
    }
