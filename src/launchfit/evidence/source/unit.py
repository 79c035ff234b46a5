"""One file as one vendor's compiler sees it: its text, its device code and its figures, each on demand."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from threading import Lock

from msgspec import Struct

from launchfit.cpp.declarations import declarations
from launchfit.cpp.guards import Guards
from launchfit.cpp.names import demangle, is_of_tuned_library
from launchfit.cpp.outline import Outline, outline_of
from launchfit.cpp.records import Declaration
from launchfit.cpp.signature import device_signature, host_signature, unrolled_loops, used_pieces
from launchfit.cpp.source import SourceFile
from launchfit.evidence.binary import amdgpu, cubin
from launchfit.evidence.compilers import cudafe
from launchfit.evidence.compilers.flags import Flags
from launchfit.evidence.compilers.toolchain import Recipe, Toolchain
from launchfit.evidence.source import diagnostics
from launchfit.evidence.source.device.amd_ir import AmdIr
from launchfit.evidence.source.device.ptx import Ptx
from launchfit.evidence.source.freshness import BuildOutput
from launchfit.evidence.source.preprocess import Preprocessed, Preprocessor
from launchfit.facts.build import Bound, DeviceCode, Refused, Usage
from launchfit.jobs.runner import Runner
from launchfit.jobs.steps import Step
from launchfit.targets import Target

_PROBE = "launchfit_probe"
# nvcc makes other PTX from the same text from each of these on.
_PTX_GENERATIONS = ((9, 0), (10, 0))


class Digest(Struct, frozen=True):
    device_signature: str
    host_signature: str
    declarations: tuple[Declaration, ...]
    unrolled_loops: int = 0


class Failure(Struct, frozen=True):
    messages: str
    errors: tuple[Refused, ...]


@dataclass
class Text:
    """A target's preprocessed source."""

    key: str
    digest: Digest


@dataclass
class Emitted:
    """PTX or IR, and the target that it was made for."""

    key: str
    target: Target
    kernels: dict[str, DeviceCode]
    sketch_of: Text | None = None
    """Set where it was not optimised, or its loops were left rolled, so that it says nothing of registers."""
    is_optimised: bool = True
    excerpt: "Emitted | None" = None
    """Set on a sketch that was made from one, which can serve again."""

    @cached_property
    def named(self) -> dict[str, DeviceCode]:
        return {demangle(symbol): code for symbol, code in self.kernels.items()}


class Tools:
    """What the files of one run share. It reads each file's state only once."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.preprocess = Preprocessor(runner.store)
        self.source_file = cache(SourceFile)


class Unit:
    def __init__(
        self,
        file: str,
        folder: str,
        flags: Flags,
        targets: Sequence[Target],
        toolchain: Toolchain,
        tools: Tools,
        *,
        optional: bool,
    ) -> None:
        self.file, self.folder, self.flags, self.targets = file, folder, flags, targets
        self.toolchain, self.tools, self.runner = toolchain, tools, tools.runner
        self.optional = optional
        """Whether the file may be meant only for the other vendor, whose targets are asked for too."""
        self.vendor = targets[0].vendor
        self.system = tuple(each for each in toolchain.system if not file.startswith(each))
        """The folders whose headers are not the user's."""
        self.output: BuildOutput | None = None
        """The object file that the build makes with these very flags."""
        self.signatures_read: set[str] = set()
        """Of the host code as it was analysed, where the reader expanded its macros."""
        self._files: dict[str, None] = {}
        self._recipes: dict[Target, Recipe] = {}
        self._lock = Lock()

    def recipe(self, target: Target) -> Recipe:
        if target not in self._recipes:
            self._recipes[target] = self.toolchain.device(
                target, list(dict.fromkeys((*self.targets, target)))
            )
        return self._recipes[target]

    @cached_property
    def is_relocatable(self) -> bool:
        words = self.recipe(self.targets[0]).assemble.command
        return self.vendor == "nvidia" and bool({"-c", "--compile-only"} & {*words})

    @property
    def can_be_sketched(self) -> bool:
        """Only nvcc is given text that can be cut, and a linker would need all of it."""
        return not (self.recipe(self.targets[0]).gather or self.is_relocatable)

    def awaits_linking(self, code: DeviceCode) -> bool:
        return self.flags.link_time or (code.calls_out and (self.is_relocatable or self.vendor == "amd"))

    def preprocess(self, step: Step) -> Preprocessed:
        expanded = self.tools.preprocess(step, self.file, self.folder)
        with self._lock:
            self._files |= dict.fromkeys(expanded.files)
        return expanded

    def text(self, step: Step) -> Text | Failure:
        expanded = self.preprocess(step)
        if expanded.text is None:
            return self._failure(expanded.messages)
        arguments = self.file, self.folder, self.system, self.vendor == "amd"
        return Text(expanded.text, self.runner.derive(Digest, _digest, expanded.text, *arguments))

    def host_signature(self) -> str | None:
        """Of the text that the host's compile sees."""
        text = self.preprocess(self.toolchain.host_text(self.targets)).text
        return text and self.signature_of(text)

    def signature_of(self, host_text: str) -> str:
        return self.runner.derive(str, _host_signature, host_text, self.file, self.folder, self.system)

    def outline(self, text: Text) -> Outline:
        return Outline(self.runner.store.load(text.key), self.folder, self.system)

    @property
    def own_files(self) -> list[str]:
        """The user's files that any text so far was made from."""
        return sorted(file for file in self._files if not file.startswith(self.system))

    @cached_property
    def guards(self) -> Guards:
        return Guards(map(self.tools.source_file, self.own_files))

    def sharing_class(self, target: Target, text: Text) -> object:
        """Equal for targets of which the lowest one's PTX may stand for all."""
        if self.vendor == "amd" or target.suffix:
            return target
        generation = sum(target.compute_capability >= each for each in _PTX_GENERATIONS)
        return text.digest.device_signature, generation

    def shows_code_of(self, lower: Target, its_text: Text, target: Target, text: Text) -> bool:
        """Whether PTX for `lower` has the bounds, paths and instructions of `target`'s own."""
        is_later = _PTX_GENERATIONS[0] <= lower.compute_capability <= target.compute_capability
        is_same = its_text.digest.device_signature == text.digest.device_signature
        return self.vendor == "nvidia" and is_later and is_same and not (lower.suffix or self.is_relocatable)

    def emit(
        self, target: Target, text: Text, *, lines: bool = False, whole: bool = False
    ) -> Emitted | Failure:
        """Unless it is asked for `whole`, nvcc is spared the parts of system headers that nothing uses."""
        recipe, source = self.recipe(target), text.key
        if recipe.gather:
            gathered = self.tools.preprocess(recipe.gather, self.file, self.folder)
            if gathered.text is None:
                return self._failure(gathered.messages)
            source = gathered.text
        step, made = recipe.emit.plus(*recipe.line_flags) if lines else recipe.emit, None
        if not (whole or recipe.gather or self.runner.has_made(step, source, self.folder)):
            used = self.runner.rewrite(cudafe.device_part, source, self.folder, self.system)
            made = self.runner.make(step, used, self.folder)
        # What was left out is told by names alone, so only the whole text can be blamed.
        if made is None or made.output is None:
            made = self.runner.make(step, source, self.folder)
        if made.output is None:
            return self._failure(made.messages)
        return Emitted(made.output, target, self.kernels_in(made.output, target))

    def sketch(self, target: Target, text: Text) -> Emitted | Failure:
        """A cheaper `emit`, for kernels whose figures may never be wanted."""
        recipe, runner = self.recipe(target), self.runner
        if not self.can_be_sketched or runner.has_made(recipe.emit, text.key, self.folder):
            return self.emit(target, text)
        used = runner.rewrite(cudafe.device_part, text.key, self.folder, self.system)
        if runner.has_made(recipe.emit, used, self.folder):
            return self.emit(target, text)
        # Only the real code can be blamed.
        return self._sketch_from(used, target, text) or self.emit(target, text)

    def sketch_of_named(self, target: Target, text: Text, symbols: Collection[str]) -> Emitted | None:
        """Cheaper again, where the kernels that the host code makes are known."""
        names = sorted(map(demangle, symbols))
        some = self.runner.rewrite(cudafe.named_kernels, text.key, self.folder, self.system, names)
        made = self._sketch_from(some, target, text)
        return made if made and made.named.keys() >= {*names} else None

    def _sketch_from(self, source: str, target: Target, text: Text) -> Emitted | None:
        recipe, runner = self.recipe(target), self.runner
        rolled = runner.rewrite(cudafe.with_loops_rolled, source)
        for flags in dict.fromkeys((recipe.sketch_flags, ())):
            if (code := runner.make(recipe.emit.plus(*flags), rolled, self.folder).output) is None:
                continue
            kernels = self.kernels_in(code, target)
            own = (each for symbol, each in kernels.items() if not is_of_tuned_library(symbol))
            if not (flags and any(each.asks_a_constant for each in own)):
                return Emitted(code, target, kernels, sketch_of=text, is_optimised=not flags)
        return None

    def heads(self, target: Target, text: Text, symbols: Collection[str]) -> Emitted | None:
        """Cheaper still: the bounds of exactly these kernels, and nothing of what they do."""
        if not _can_be_named(symbols):
            return None
        for names in (sorted(map(demangle, symbols)), None):
            heads = self.runner.rewrite(cudafe.kernel_heads, text.key, self.folder, self.system, names)
            code = self.runner.make(self.recipe(target).emit, heads, self.folder).output
            if code and (kernels := self.kernels_in(code, target)).keys() == {*symbols}:
                return Emitted(code, target, kernels, sketch_of=text)
        return None

    def excerpt(self, target: Target, text: Text, symbols: Collection[str]) -> Emitted | None:
        """Optimised code of these kernels, and few others. What is inlined may differ from the build's."""
        names = sorted(map(demangle, symbols))
        cuts = (cudafe.named_kernels, cudafe.some_kernels)
        for cut in cuts if _can_be_named(symbols) else cuts[1:]:
            some = self.runner.rewrite(cut, text.key, self.folder, self.system, names)
            code = self.runner.make(self.recipe(target).emit, some, self.folder).output
            if code and (kernels := self.kernels_in(code, target)).keys() >= {*symbols}:
                return Emitted(code, target, kernels)
        return None

    def fingerprints(self, emitted: Emitted, symbols: Collection[str]) -> list[str]:
        return self.runner.derive(list[str], _fingerprints, emitted.key, sorted(symbols))

    def kernels_in(self, code: str, target: Target) -> dict[str, DeviceCode]:
        waves = target.warp_size if self.vendor == "amd" else None
        return self.runner.derive(dict[str, DeviceCode], _kernels, code, self.folder, waves)

    def assemble(
        self,
        emitted: Emitted,
        target: Target,
        symbols: Collection[str],
        bounds: Mapping[str, Bound] | None = None,
    ) -> dict[str, Usage] | Failure:
        """The figures of at least these kernels. With none, ptxas still checks every instruction."""
        if emitted.sketch_of:
            # A sketch can show that the target takes every instruction. All else is the real code's to say.
            if not symbols and isinstance(self.assemble(replace(emitted, sketch_of=None), target, ()), dict):
                return {}
            real = self.emit(emitted.target, emitted.sketch_of)
            return real if isinstance(real, Failure) else self.assemble(real, target, symbols, bounds)
        step = self.recipe(target).assemble
        on_amd, probe = self.vendor == "amd", not symbols
        if not on_amd:
            some = len(symbols) < len(emitted.kernels) or probe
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
            return self._failure(made.messages)
        errors = self.runner.derive(
            tuple[Refused, ...], _ptxas_errors, emitted.key, made.messages, self.folder
        )
        return Failure(made.messages, errors or (Refused(message=diagnostics.excerpt(made.messages)),))

    def relocatable_object(self, emitted: Emitted, target: Target) -> str | None:
        """Its key in the cache."""
        step = self.recipe(target).assemble
        return self.runner.make(step.plus("-v"), emitted.key, self.folder).output

    def _failure(self, messages: str) -> Failure:
        return Failure(messages, tuple(diagnostics.source_errors(messages, self.folder)))


def _can_be_named(symbols: Collection[str]) -> bool:
    """nvcc makes a part of some names from the text that it is given."""
    return not any("_INTERNAL_" in each for each in symbols)


def _fingerprints(ptx: bytes, symbols: list[str]) -> list[str]:
    return list(map(Ptx(ptx).fingerprint, symbols))


def _digest(data: bytes, file: str, folder: str, system: tuple[str, ...], hip: bool) -> Digest:
    outline = outline_of(data, folder, system)
    used = [] if hip else used_pieces(outline)
    return Digest(
        "" if hip else device_signature(outline, used, file),
        host_signature(outline, file),
        tuple(declarations(outline, hip=hip)),
        unrolled_loops(used),
    )


def _host_signature(data: bytes, file: str, folder: str, system: tuple[str, ...]) -> str:
    return host_signature(outline_of(data, folder, system), file)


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
