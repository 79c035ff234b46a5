"""Compiles one file with one vendor's compiler, giving its text, device code and figures on demand."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Lock

from msgspec import Struct, structs

from launchfit.cpp.checks import idioms
from launchfit.cpp.declarations import declarations
from launchfit.cpp.guards import Guards, mentions_gpu_macro
from launchfit.cpp.names import demangle
from launchfit.cpp.outline import Outline
from launchfit.cpp.records import Declaration
from launchfit.cpp.source import SourceFile
from launchfit.evidence.binary import amdgpu, cubin
from launchfit.evidence.compilers.cuda import libraries
from launchfit.evidence.compilers.flags import Flags
from launchfit.evidence.compilers.toolchain import Recipe, Toolchain
from launchfit.evidence.source.compile import diagnostics
from launchfit.evidence.source.compile.images import Variant
from launchfit.evidence.source.compile.preprocess import Preprocessor
from launchfit.evidence.source.device.amd_ir import AmdIr
from launchfit.evidence.source.device.ptx import Ptx
from launchfit.evidence.source.shortcuts.lookups import Preprocessed
from launchfit.facts.build import Bound, DeviceCode, Refused, Usage
from launchfit.jobs.runner import Runner
from launchfit.jobs.steps import Step
from launchfit.targets import Target
from launchfit.targets.products import NamedProducts

_PROBE = "launchfit_probe"


class Failure(Struct, frozen=True):
    messages: str
    errors: tuple[Refused, ...]


@dataclass(frozen=True)
class Emitted:
    """The PTX or IR that a compile emitted."""

    key: str
    kernels: dict[str, DeviceCode]
    """Maps a kernel's symbol to its code."""

    @cached_property
    def named(self) -> dict[str, DeviceCode]:
        return {demangle(symbol): code for symbol, code in self.kernels.items()}


class Tools:
    """The runner and the caches that all files of one run share, so that each file is read only once."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.preprocess = Preprocessor(runner.store)
        self.source_file = cache(SourceFile)
        self.idioms = cache(lambda file: idioms(self.source_file(file)))


class Unit:
    """One file in one variant of the build.

    A method that takes a target compiles the code that this GPU gets in the variant.
    """

    def __init__(
        self,
        file: str,
        folder: str,
        flags: Flags,
        targets: Sequence[Target],
        variant: Variant,
        toolchain: Toolchain,
        tools: Tools,
        *,
        products: NamedProducts,
        optional: bool,
        module: str = "",
    ) -> None:
        self.file, self.folder, self.flags, self.targets = file, folder, flags, targets
        self.variant, self.products = variant, products
        self.toolchain, self.tools, self.runner = toolchain, tools, tools.runner
        self.optional = optional
        """True if the file may be meant only for the other vendor, whose targets are selected too."""
        self.module = module
        """The Python extension that the file is linked into."""
        self.vendor = targets[0].vendor
        self.system = tuple(prefix for prefix in toolchain.system if not file.startswith(prefix))
        """The folders whose headers are not the user's."""
        self.recipe = cache(self._recipe)
        self._files: dict[str, None] = {}
        self._lock = Lock()

    def _recipe(self, target: Target) -> Recipe:
        if (loaded := self.variant.loaded.get(target)) is None:
            return self.toolchain.device(target, [*self.variant.architectures, target])
        source, machine = (
            self.toolchain.device(architecture, self.variant.built) for architecture in loaded[:2]
        )
        return structs.replace(source, assemble=machine.assemble)

    @cached_property
    def is_relocatable(self) -> bool:
        words = self.recipe(self.targets[0]).assemble.command
        return self.vendor == "nvidia" and bool({"-c", "--compile-only"} & {*words})

    def awaits_linking(self, code: DeviceCode) -> bool:
        return self.flags.link_time or (code.calls_external and (self.is_relocatable or self.vendor == "amd"))

    def preprocess(self, step: Step) -> Preprocessed:
        expanded = self.tools.preprocess(step, self.file, self.folder)
        with self._lock:
            self._files |= dict.fromkeys(expanded.files)
        return expanded

    def text(self, target: Target, *flags: str) -> str | Failure:
        """Returns the cache key of the preprocessed source."""
        expanded = self.preprocess(self.recipe(target).expand.plus(*flags))
        return expanded.text or self.failure(expanded.messages)

    def declarations(self, text: str) -> tuple[Declaration, ...]:
        arguments = self.folder, self.system, self.vendor == "amd"
        return self.runner.derive(tuple[Declaration, ...], _declarations, text, *arguments)

    def outline(self, text: str) -> Outline:
        return Outline(self.runner.store.load(text), self.folder, self.system)

    @property
    def own_files(self) -> list[str]:
        """Returns the user's files that have been preprocessed so far."""
        with self._lock:
            return sorted(file for file in self._files if not file.startswith(self.system))

    def includes(self, header: str) -> bool:
        with self._lock:
            return any(file.endswith(f"/{header}") for file in self._files)

    @cached_property
    def mentions_gpu_macro(self) -> bool:
        """Returns whether any file but the toolkit's and the system's names an architecture or a vendor."""
        theirs = tuple({*self.system} - {*libraries(self.flags.kept, self.folder)})
        with self._lock:
            files = [file for file in self._files if not file.startswith(theirs)]
        return any(mentions_gpu_macro(self.tools.source_file(file)) for file in files)

    @cached_property
    def guards(self) -> Guards:
        return Guards(map(self.tools.source_file, self.own_files))

    def emit(self, target: Target, text: str, *flags: str) -> Emitted | Failure:
        recipe = self.recipe(target)
        if recipe.gather:
            gathered = self.tools.preprocess(recipe.gather, self.file, self.folder)
            if gathered.text is None:
                return self.failure(gathered.messages)
            text = gathered.text
        made = self.runner.make(recipe.emit.plus(*flags), text, self.folder)
        if made.output is None:
            return self.failure(made.messages)
        waves = target.warp_size if self.vendor == "amd" else None
        kernels = self.runner.derive(dict[str, DeviceCode], _kernels, made.output, self.folder, waves)
        return Emitted(made.output, kernels)

    def emit_with_lines(self, target: Target) -> Emitted | Failure:
        """Emits code with a line table.

        The table may change the code, so use this only to locate what the real compile has found.
        """
        text = self.text(target)
        return text if isinstance(text, Failure) else self.emit(target, text, *self.recipe(target).line_flags)

    def assemble(
        self,
        emitted: Emitted,
        target: Target,
        symbols: Collection[str],
        bounds: Mapping[str, Bound] | None = None,
    ) -> dict[str, Usage] | Failure:
        """Returns the figures of at least these kernels. Given none, ptxas still checks every instruction."""
        step = self.recipe(target).assemble
        on_amd, probe = self.vendor == "amd", bool(emitted.kernels) and not symbols
        if not on_amd:
            some = len(symbols) < len(emitted.kernels)
            step = step.plus("-v", *(f"--entry={symbol}" for symbol in (sorted(symbols) or [_PROBE]) if some))
        code = emitted.key
        if bounds:
            code = self.runner.rewrite(_with_bounds, code, bounds, on_amd)
        elif probe and not on_amd:
            code = self.runner.rewrite(_with_probe, code)
        made = self.runner.make(step, code, self.folder)
        if made.output is not None:
            return self.runner.derive(
                dict[str, Usage], usage_in, made.output, made.messages, on_amd and target.name
            )
        if on_amd:
            return self.failure(made.messages)
        errors = self.runner.derive(
            tuple[Refused, ...], _ptxas_errors, emitted.key, made.messages, self.folder
        )
        return Failure(made.messages, errors or (Refused(message=diagnostics.excerpt(made.messages)),))

    def relocatable_object(self, emitted: Emitted, target: Target) -> str | None:
        """Assembles a relocatable object and returns its cache key, or None on a failure."""
        step = self.recipe(target).assemble
        return self.runner.make(step.plus("-v"), emitted.key, self.folder).output

    def failure(self, messages: str) -> Failure:
        return Failure(messages, tuple(diagnostics.source_errors(messages, self.folder)))


def _declarations(data: bytes, folder: str, system: tuple[str, ...], hip: bool) -> tuple[Declaration, ...]:
    return tuple(declarations(Outline(data, folder, system), hip=hip))


def _with_bounds(data: bytes, bounds: Mapping[str, Bound], on_amd: bool) -> bytes:
    return (AmdIr(data) if on_amd else Ptx(data)).with_bounds(bounds)


def _with_probe(ptx: bytes) -> bytes:
    return ptx + f"\n.entry {_PROBE}()\n{{\nret;\n}}\n".encode()


def _kernels(data: bytes, folder: str, wave_size: int | None) -> dict[str, DeviceCode]:
    return AmdIr(data).kernels(wave_size) if wave_size else Ptx(data, folder).kernels()


def _ptxas_errors(data: bytes, messages: str, folder: str) -> tuple[Refused, ...]:
    return tuple(diagnostics.ptxas_errors(messages, Ptx(data, folder)))


def usage_in(data: bytes, messages: str, amd_target: str | bool) -> dict[str, Usage]:
    contents = amdgpu.read(data, len(data), str(amd_target)) if amd_target else cubin.read(data, len(data))
    spills, ignored = diagnostics.spill_bytes(messages), diagnostics.discarded_bounds(messages)
    return {
        symbol: Usage(
            kernel=figures.kernel,
            registers=figures.registers or 0,
            stack=figures.stack,
            spill_bytes=figures.spill_bytes or spills.get(symbol, 0),
            ignored=ignored.get(symbol, ()),
        )
        for symbol, figures in (contents.kernels.items() if contents else ())
        if figures.kernel and symbol != _PROBE
    }
