"""One product's answers to the library, and a log of what each process asked of it."""

import hashlib
import struct
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from math import prod
from pathlib import Path, PurePath
from typing import NamedTuple, assert_never

from launchfit.evidence.python.guest.libraries import HOOKED_PACKAGES
from launchfit.evidence.python.guest.protocol import GuestSettings
from launchfit.evidence.standin import device, messages
from launchfit.evidence.standin.code import Found, LoadedModule
from launchfit.evidence.standin.collectives import Collectives
from launchfit.evidence.standin.frames import AddressSpace, Frame
from launchfit.model import drivers, judge
from launchfit.model.kernel import Kernel
from launchfit.model.limits import smem_room
from launchfit.model.nvidia import MOST_STACK
from launchfit.targets import Target

_INVALID_VALUE, _INVALID_CONFIGURATION, _INVALID_FUNCTION, _NO_IMAGE, _NOT_FOUND = 1, 9, 98, 209, 500
_COOPERATIVE_TOO_LARGE = 720
_ERRORS = {"invalid-value": _INVALID_VALUE, "out-of-resources": 701, "invalid-cluster-size": 912}
_HIP_VERSION = 60_400_000
_UNKNOWN_KERNEL = Kernel(registers=32)
"""The figures told to a program for a kernel whose code cannot be read. Its launches stay unknown."""


class Entry(NamedTuple):
    """One thing that a process did."""

    message: messages.Request
    stack: tuple[Frame, ...] = ()
    has_failed: bool = False
    in_use: int = 0
    """The device memory that was in use before an allocation."""


@dataclass(eq=False)
class Process:
    pid: int
    addresses: AddressSpace
    log: list[Entry] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    """The names of the machine's devices that the process sees, in its own order."""
    memory: dict[int, tuple[str, int]] = field(default_factory=dict)
    """Maps each allocation's ticket to its device and size."""
    was_refused_memory: bool = False


class StandInGpu:
    def __init__(self, target: Target, settings: GuestSettings, count_asked: int | None) -> None:
        self.target, self.settings, self._count = target, settings, count_asked
        self.processes: list[Process] = []
        self.kernels: list[Found] = []
        self.peak = 0
        """The most memory that was in use on one device."""
        self._modules: list[LoadedModule] = []
        self._module_numbers: dict[tuple[str, bytes], int] = {}
        self._kernel_numbers: dict[tuple[int, str], int] = {}
        self._in_use: Counter[str] = Counter()
        self._tickets, self._collectives = count(1), Collectives()

    def connect(self, pid: int) -> Process:
        self.processes.append(process := Process(pid, AddressSpace(pid)))
        return process

    def disconnect(self, process: Process) -> None:
        for ticket in list(process.memory):
            self._free(process, ticket)

    def answer(self, process: Process, request: messages.Request, attachment: bytes) -> bytes:
        match request:
            case messages.Machine():
                return _packed(*self._machine(process, request))
            case messages.Attribute(number, ordinal):
                return _packed(device.attribute(self.target, self.settings, ordinal, number))
            case messages.Properties(layout, ordinal):
                return device.properties_struct(self.target, self.settings, ordinal, layout)
            case messages.Allocate():
                return _packed(self._allocate(process, request))
            case messages.Free(ticket):
                self._free(process, ticket)
            case messages.Memory(ordinal):
                return _packed(
                    self.settings.memory - self._in_use[_device(process, ordinal)], self.settings.memory
                )
            case messages.Module(file):
                return _packed(self._module(file, attachment))
            case messages.KernelWanted(module, symbol):
                return _packed(*self._figures(module, symbol))
            case messages.Variable(module, symbol):
                size, initial = self._modules[module - 1].variable(symbol) or (0, b"")
                return _packed(size) + initial
            case messages.Judge():
                return _packed(self._error(request))
            case messages.Blocks():
                return _packed(self._blocks(request))
            case messages.Clusters():
                size = prod(request.cluster or self._kernel(request).required_cluster or (1,))
                return _packed(self._blocks(request) * self.settings.sms // size)
            case messages.LargestCluster():
                target = self.target
                return _packed(
                    target.max_large_cluster_size if request.large_clusters else target.max_cluster_size
                )
            case messages.NewGroup():
                return _packed(self._collectives.new_group())
            case messages.Post():
                return _packed(self._collectives.post(request, attachment))
            case messages.Collect(ticket):
                return self._collectives.collect(ticket)
            case messages.Made():
                stack = process.addresses.frames(request.frames)
                process.log.append(Entry(request, stack, bool(self._error(request))))
            case messages.Exhausted() | messages.Refused() | messages.Read() | messages.LibraryWork():
                process.log.append(Entry(request, process.addresses.frames(request.frames)))
            case messages.Asked(file):
                process.log.append(Entry(request))
                return _packed(HOOKED_PACKAGES.isdisjoint(PurePath(file).parts))
            case messages.Lacking() | messages.Foreign() | messages.Private():
                process.log.append(Entry(request))
            case _:
                assert_never(request)
        return b""

    def _machine(self, process: Process, request: messages.Machine) -> tuple[int, ...]:
        visible = [name.strip() for name in (request.visible or "").split(",")]
        visible = [name for name in visible if name and not name.startswith("-")]
        ranks = int(request.ranks) if request.ranks.isdecimal() else 1
        process.devices = list(map(str, range(self._count or ranks))) if request.visible is None else visible
        major, minor = drivers.NEWEST_KNOWN
        version = _HIP_VERSION if self.settings.is_amd else 1000 * major + 10 * minor
        branch = drivers.branch(drivers.NEWEST_KNOWN) or 0
        return (
            self.settings.is_amd,
            len(process.devices),
            version,
            branch,
            self.settings.sms,
            self.target.warp_size,
        )

    def _allocate(self, process: Process, request: messages.Allocate) -> int:
        # A process's end may not have reached its thread yet, and its forks keep its connection open.
        for other in self.processes:
            if other.memory and other is not process and _has_ended(other.pid):
                self.disconnect(other)
        name = _device(process, request.device)
        in_use = self._in_use[name]
        has_failed = in_use + request.size > self.settings.memory
        # What follows a refusal tells whether the program got over it.
        if has_failed or process.was_refused_memory:
            process.log.append(Entry(request, (), has_failed, in_use))
        process.was_refused_memory = has_failed
        if has_failed:
            return 0
        self._in_use[name] += request.size
        self.peak = max(self.peak, self._in_use[name])
        process.memory[ticket := next(self._tickets)] = name, request.size
        return ticket

    def _free(self, process: Process, ticket: int) -> None:
        """Frees an allocation.

        A fork may free what its parent allocated, which frees nothing on the device.
        """
        name, size = process.memory.pop(ticket, ("", 0))
        self._in_use[name] -= size

    def _module(self, file: str, data: bytes) -> int:
        key = file, hashlib.blake2b(data).digest()
        if key not in self._module_numbers:
            self._modules.append(LoadedModule(file, data, self.target))
            self._module_numbers[key] = len(self._modules)
        return self._module_numbers[key]

    def _figures(self, module: int, symbol: str) -> list[int]:
        if (module, symbol) not in self._kernel_numbers:
            self._kernel_numbers[module, symbol] = len(self.kernels)
            self.kernels.append(self._modules[module - 1].find(symbol))
        number = self._kernel_numbers[module, symbol]
        found = self.kernels[number]
        kernel, room = _reported_kernel(found), smem_room(_reported_kernel(found).static_smem, self.target)
        return [
            self._load_error(found),
            number,
            judge.max_threads(kernel, self.target),
            kernel.static_smem,
            found.figures.stack or 0 if found.figures else 0,
            kernel.registers,
            found.ptx_version,
            found.binary_version,
            room.default,
            room.most,
            *(kernel.required_cluster or (0, 0, 0)),
            -1 if found.parameters is None else len(found.parameters),
            *(value for parameter in found.parameters or () for value in parameter),
        ]

    def _load_error(self, found: Found) -> int:
        if found.kernel.images:
            return _INVALID_FUNCTION if self.settings.is_amd else _NO_IMAGE
        return 0 if found.exists else _NOT_FOUND

    def _kernel(self, request: messages.Sized) -> Kernel:
        return _reported_kernel(self.kernels[request.kernel])

    def _blocks(self, request: messages.Sized) -> int:
        """Returns the blocks that fit on one SM, which is 0 if they need an opt-in that was not made."""
        kernel, threads = self._kernel(request), prod(request.block)
        allowed = (
            smem_room(kernel.static_smem, self.target).default
            if request.smem_opt_in is None
            else request.smem_opt_in
        )
        if not threads or (request.dynamic_smem > allowed and not self.settings.is_amd):
            return 0
        carve_out = -1 if request.carve_out is None else request.carve_out
        return judge.admitted_blocks(kernel, threads, request.dynamic_smem, self.target, carve_out)

    def _error(self, request: messages.Sized) -> int:
        """Returns the driver's answer, which decides only how the program goes on."""
        found = self.kernels[request.kernel]
        if error := self._load_error(found):
            return error
        verdict = judge.judge(_reported_kernel(found), request.launch, self.target)
        if verdict.error:
            is_shape = verdict.broken in ("block-dims", "grid-dims")
            return _INVALID_CONFIGURATION if is_shape and self.settings.is_amd else _ERRORS[verdict.error]
        if request.cooperative and prod(request.grid) > self._blocks(request) * self.settings.sms:
            return _COOPERATIVE_TOO_LARGE
        stack = found.figures.stack or 0 if found.figures else 0
        return _INVALID_VALUE if stack > MOST_STACK and not self.settings.is_amd else 0


def _has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] in (b"Z", b"X")
    except OSError:
        return True


def _reported_kernel(found: Found) -> Kernel:
    return (found.figures and found.figures.kernel) or _UNKNOWN_KERNEL


def _device(process: Process, ordinal: int) -> str:
    return process.devices[ordinal] if ordinal < len(process.devices) else str(ordinal)


def _packed(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *values)
