"""A kernel as its author wrote it: all its instantiations, in all files, and the blocks that they need."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from launchfit.cpp.heads import Head, find_head
from launchfit.cpp.names import template_name
from launchfit.cpp.scope import Scope
from launchfit.cpp.source import NoSafeEdit, SourceFiles, shown
from launchfit.evidence.source.kernel_facts import Compilation
from launchfit.facts.kernel import Build, KernelFacts
from launchfit.facts.site import LaunchSite, Span
from launchfit.place import Place
from launchfit.rules.rule import Objection
from launchfit.targets import Target

_INSTALLED = ("/site-packages/", "/dist-packages/")


@dataclass
class BlockNeeds:
    """The largest block of each instantiation, over its launches on all targets."""

    threads: dict[str, int] = field(default_factory=dict)
    on: dict[tuple[str, str], int] = field(default_factory=dict)
    """Maps a kernel's name and a target's name to the largest block."""
    open: list[tuple[str, LaunchSite]] = field(default_factory=list)
    """The launches whose size nothing limits, with their kernel's name."""
    given: bool = False
    """True if some size is only what the user or a recording says."""
    largest_at: dict[tuple[str, Place], tuple[int, Span]] = field(default_factory=dict)
    """Maps a kernel's name and a launch's place to the largest block, and the span that gives it."""

    @property
    def most(self) -> int:
        return max(self.threads.values(), default=0)

    @property
    def is_known(self) -> bool:
        return bool(self.threads) and not self.open


@dataclass(eq=False)
class Subject:
    name: str
    place: Place
    documents: SourceFiles
    kernels: list[KernelFacts] = field(default_factory=list)
    compilations: list[Compilation] = field(default_factory=list)
    faults: list[Objection] = field(default_factory=list)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(kernel.name for kernel in self.kernels)

    @cached_property
    def files(self) -> frozenset[str]:
        """The source files that hold it."""
        return frozenset(compilation.unit.file for compilation in self.compilations)

    @cached_property
    def scope(self) -> Scope:
        files = dict.fromkeys(
            file for compilation in self.compilations for file in compilation.unit.own_files
        )
        return Scope(self.documents, files)

    @cached_property
    def heads(self) -> list[Head]:
        """The head of each declaration.

        One that cannot be edited is left out, or raises `NoSafeEdit` if it defines or bounds the kernel.
        """
        found: dict[tuple[str, int], Head] = {}
        every = (declared for _, build in self.builds() for declared in build.declarations)
        for declaration in {(declared.place, declared.name_line): declared for declared in every}.values():
            try:
                self.require_own(declaration.place.file)
                head = find_head(declaration, self.documents, self.scope)
                found.setdefault((head.document.path, head.name), head)
            except NoSafeEdit:
                if declaration.is_definition or declaration.written:
                    raise
        if not any(head.declaration.is_definition for head in found.values()):
            raise NoSafeEdit("its definition could not be found in the source")
        return list(found.values())

    @cached_property
    def need(self) -> BlockNeeds:
        need = BlockNeeds()
        launches = [
            (kernel.name, site, target)
            for kernel in self.kernels
            for target in kernel.targets
            for site, _ in kernel.launches_on(target)
        ]
        # A run shows only some instantiations. The others on the same line take the same argument.
        given: dict[Place, list[Span]] = defaultdict(list)
        for _, site, target in launches:
            given[site.place] += (span for span in site.sizes[target.name].threads if span.given)
        for name, site, target in launches:
            for own in site.sizes[target.name].threads:
                borrows = _largest(own, target) is None and not site.unread
                for span in (borrows and dict.fromkeys(given[site.place])) or [own]:
                    _count(need, name, site, span, target)
        return need

    def builds(self) -> Iterator[tuple[str, Build]]:
        return ((kernel.name, build) for kernel in self.kernels for build in kernel.builds.values())

    def smem(self, name: str, target: Target) -> int:
        """Returns the most dynamic shared memory that is known to be asked for."""
        launches = (
            launch for kernel in self.kernels if kernel.name == name for launch in kernel.launches_on(target)
        )
        return max((span.low for _, sizes in launches for span in sizes.smem), default=0)

    def require_own(self, file: str) -> None:
        folders = tuple(
            folder for compilation in self.compilations for folder in compilation.unit.toolchain.system
        )
        if file not in self.files and (file.startswith(folders) or any(part in file for part in _INSTALLED)):
            raise NoSafeEdit(f"{file} is a system header", "in a copy of that header, or ask its authors to")
        if not Path(file).is_file():
            raise NoSafeEdit(f"a #line directive names {shown(file)}, which is not here", "in that file")


def subjects(compilations: Sequence[Compilation], documents: SourceFiles) -> dict[KernelFacts, Subject]:
    found: dict[object, Subject] = {}
    of_kernel = {}
    for compilation in compilations:
        for kernel in compilation.kernels.values():
            if not (kernel.place and kernel.name):
                continue
            written = (declaration for build in kernel.builds.values() for declaration in build.declarations)
            lines = (declaration.last_line for declaration in written if declaration.is_definition)
            name = template_name(kernel.name)
            # The guards and macros in a head move its other lines from target to target.
            key = os.path.realpath(kernel.place.file), next(lines, kernel.place.line), name
            subject = of_kernel[kernel] = found.setdefault(key, Subject(name, kernel.place, documents))
            subject.kernels.append(kernel)
            if compilation not in subject.compilations:
                subject.compilations.append(compilation)
    return of_kernel


def _count(need: BlockNeeds, name: str, site: LaunchSite, span: Span, target: Target) -> None:
    if (threads := _largest(span, target)) is None:
        need.open.append((name, site))
    elif threads:
        need.threads[name] = max(need.threads.get(name, 0), threads)
        need.on[name, target.name] = max(need.on.get((name, target.name), 0), threads)
        need.given |= span.given
        if threads > need.largest_at.get((name, site.place), (0, span))[0]:
            need.largest_at[name, site.place] = threads, span


def _largest(span: Span, target: Target) -> int | None:
    """Returns a span's largest block: None if nothing limits it, and 0 if no bound can make it launch."""
    limit = target.max_threads_per_block
    if span.low > limit:
        return 0
    if span.high is None or (span.high > limit and span.basis in ("run-time", "unclear")):
        return None
    return min(span.high, limit)
