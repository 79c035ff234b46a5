"""Turns the stand-in GPU's log into a dry run's events."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from launchfit.cpp.names import demangle, template_name
from launchfit.evidence.python.facts import CompiledLaunch
from launchfit.evidence.python.guest.libraries import HOOKED_PACKAGES, KNOWN_PACKAGES, LIBRARIES
from launchfit.evidence.python.guest.protocol import (
    CallSite,
    Ended,
    Event,
    Gap,
    Idle,
    LibraryCall,
    Line,
    OutOfMemory,
    Recovery,
    Unseen,
)
from launchfit.evidence.run.libraries import library_of_file
from launchfit.evidence.standin import messages
from launchfit.evidence.standin.frames import SourceLines
from launchfit.evidence.standin.gpu import Entry, Process, StandInGpu

_READS = "the program reads a kernel's output here, which a dry run does not compute"
_NEVER_LAUNCH = re.compile(
    r"lib(cupti|nvrtc|nvJitLink|nvvm|nvptx|cufile|nvperf|nvshmem|ffi)|^_ctypes|^ptxas$"
)
"""Matches the files that ask the driver for private tables or a GPU, but launch no user kernel."""


def events_of(gpu: StandInGpu, statuses: Mapping[int, int], *, has_failed: bool) -> list[Event]:
    """Returns the events of every process's log.

    `has_failed` is about the first process, and `statuses` has the others that ended badly.
    """
    lines = SourceLines(entry.stack for process in gpu.processes for entry in process.log)
    events: list[Event] = []
    for process in gpu.processes:
        own = list(_Reader(gpu, lines, process, has_failed or process.pid in statuses).events())
        is_compiled = any(isinstance(entry.message, messages.Made) and entry.stack for entry in process.log)
        # A Python process has a journal, which tells how it ended.
        if (
            is_compiled
            and process.pid in statuses
            and not has_failed
            and not any(isinstance(event, Ended) for event in own)
        ):
            own.append(Unseen("a process of the command ended badly, so its later launches were not seen"))
        events += own
    return [*events, *_unseen(gpu)]


class _Reader:
    """Turns one process's log into events, in order."""

    def __init__(self, gpu: StandInGpu, lines: SourceLines, process: Process, ended_badly: bool) -> None:
        self._gpu, self._lines, self._log, self._ended_badly = gpu, lines, process.log, ended_badly
        self._doubted_since: Line | None = None
        launches = (at for at, entry in enumerate(self._log) if isinstance(entry.message, messages.Made))
        self._last_launch = max(launches, default=-1)

    def events(self) -> Iterator[Event]:
        for at, entry in enumerate(self._log):
            match message := entry.message:
                case messages.Made():
                    yield from self._launch(at, entry, message)
                case messages.Refused() if not message.python and self._stops_at(at):
                    yield from self._refusal(entry, message)
                case messages.Exhausted():
                    yield from self._out_of_memory(at, entry, message)
                case messages.LibraryWork():
                    yield LibraryCall(message.library, message.function, self._site(entry, message))
                case messages.Read():
                    line = _first(self._site(entry, message))
                    self._doubted_since = self._doubted_since or line
                    yield Gap(line, _READS)

    def _site(self, entry: Entry, message: messages.Located, kernel: str = "") -> CallSite:
        if message.python:
            return message.python
        calls, definition = self._lines.calls(entry.stack, kernel)
        return CallSite(calls, definition=definition, doubted_since=self._doubted_since)

    def _stops_at(self, at: int) -> bool:
        return self._ended_badly and at >= self._last_launch

    def _stop(self, site: CallSite) -> Ended:
        return Ended("the program", _first(site), "", None, is_finding=True, ends_process=True)

    def _launch(self, at: int, entry: Entry, made: messages.Made) -> Iterator[Event]:
        kernel = self._gpu.kernels[made.kernel].kernel
        name = demangle(kernel.symbol)
        site = self._site(entry, made, name)
        if library := library_of_file(kernel.file):
            yield LibraryCall(library, template_name(name), site)
            return
        recovery = site.recovery if entry.has_failed else None
        if entry.has_failed and not made.python and self._is_retried(at, name):
            recovery = "handler"
        yield self._event(made, replace(site, recovery=recovery))
        if entry.has_failed and not made.python and self._stops_at(at):
            yield self._stop(site)

    def _is_retried(self, at: int, name: str) -> bool:
        """Returns whether the program fetches the error, and tries the kernel again until it works."""
        for later in self._log[at + 1 :]:
            if isinstance(made := later.message, messages.Made):
                retried = demangle(self._gpu.kernels[made.kernel].kernel.symbol)
                if not made.follows_a_handled_error or template_name(retried) != template_name(name):
                    return False
                if not later.has_failed:
                    return not self._ended_badly
        return False

    def _refusal(self, entry: Entry, refused: messages.Refused) -> Iterator[Event]:
        """Yields the launch that a refusal prevented, as far as it is known, and the program's stop."""
        site, smem = self._site(entry, refused), refused.smem_opt_in
        sizes = messages.Made(
            kernel=refused.kernel, grid=(1, 1, 1), block=(1, 1, 1), dynamic_smem=smem or 0, smem_opt_in=smem
        )
        yield replace(self._event(sizes, site), is_foretold=True)
        yield self._stop(site)

    def _event(self, made: messages.Made, site: CallSite) -> CompiledLaunch:
        kernel = self._gpu.kernels[made.kernel].kernel
        owners = (
            library.name
            for library in LIBRARIES
            if not set(library.packages).isdisjoint(PurePath(kernel.file).parts)
        )
        return CompiledLaunch(
            library=site.library or next(owners, "HIP" if self._gpu.settings.is_amd else "CUDA"),
            kernel=demangle(kernel.symbol),
            definition=site.definition,
            calls=site.calls,
            configuration=site.configuration,
            arguments=site.arguments,
            operator=site.operator,
            block=made.block,
            grid=made.grid,
            dynamic_smem=made.dynamic_smem,
            smem_opt_in=made.smem_opt_in,
            cluster=made.cluster,
            large_clusters=made.large_clusters,
            cooperative=made.cooperative,
            preferred_cluster=made.preferred_cluster,
            carve_out=made.carve_out,
            symbol=kernel.symbol,
            recovery=site.recovery,
            doubted_since=site.doubted_since,
            code=kernel,
        )

    def _out_of_memory(self, at: int, entry: Entry, message: messages.Exhausted) -> Iterator[Event]:
        site = self._site(entry, message)
        refusal = next(
            earlier for earlier in reversed(self._log[:at]) if isinstance(earlier.message, messages.Allocate)
        )
        assert isinstance(refusal.message, messages.Allocate)
        recovery: Recovery | None = site.recovery
        is_later_served = any(
            isinstance(later.message, messages.Allocate) and not later.has_failed for later in self._log[at:]
        )
        if not message.python and is_later_served and not self._ended_badly:
            # It may have made do with less, or may only have missed the error.
            recovery = "catch-all"
        yield OutOfMemory(replace(site, recovery=recovery), refusal.message.size, refusal.in_use)
        if not message.python and self._stops_at(at):
            yield self._stop(site)


def _first(site: CallSite) -> Line:
    return next(iter(site.calls), Line("", 0))


def _owner(file: str) -> str:
    """Returns the Python package that a file is installed in, or else the file's name."""
    parts = PurePath(file).parts
    inside = next((parts[at + 1 :] for at, part in enumerate(parts) if part.endswith("-packages")), ())
    return inside[0] if len(inside) > 1 and inside[0] != "nvidia" else PurePath(file).name


def _unseen(gpu: StandInGpu) -> Iterator[Event]:
    log: Sequence[messages.Request] = [entry.message for process in gpu.processes for entry in process.log]
    for message in log:
        match message:
            case messages.Lacking(function, file):
                yield Unseen(
                    f"{_owner(file)} called {function}, which the stand-in GPU lacks, so it got an error"
                )
            case messages.Private(file) if _may_launch(file, HOOKED_PACKAGES):
                yield Unseen(_static_runtime(file))
            case messages.Foreign(function, file) if "Launch" in function or _may_launch(
                file, KNOWN_PACKAGES
            ):
                vendor = "NVIDIA" if gpu.settings.is_amd else "AMD"
                yield Unseen(
                    f"{_owner(file)} is built for {vendor}'s GPUs, so it found none; -t names others"
                )
    at_work = {_owner(loaded.kernel.file) for loaded in gpu.kernels}
    at_work |= {_owner(message.file) for message in log if isinstance(message, messages.Private)}
    askers = (message.file for message in log if isinstance(message, messages.Asked))
    owners = (
        _owner(file) for file in askers if _may_launch(file, KNOWN_PACKAGES) and not library_of_file(file)
    )
    yield from (Idle(owner) for owner in owners if owner not in at_work)


def _may_launch(file: str, exempt: Collection[str]) -> bool:
    path = PurePath(file)
    return not _NEVER_LAUNCH.search(path.name) and set(exempt).isdisjoint(path.parts)


def _static_runtime(file: str) -> str:
    name, owner = PurePath(file).name, _owner(file)
    if name.startswith("libcudart") or library_of_file(name):
        return f"the program called a function of {name} that the stand-in GPU lacks, so it got an error"
    who = name if owner == name else f"{name}, of {owner},"
    return f"{who} has CUDA's runtime linked in, which hides its launches; build it with nvcc -cudart shared"
