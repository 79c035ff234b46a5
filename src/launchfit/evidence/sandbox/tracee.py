"""One thread under ptrace: its registers and its memory."""

import ctypes
import errno
import os
import platform
from collections.abc import Mapping

from launchfit.evidence.sandbox.syscalls import MACHINES

CONTINUE, UNTIL_SYSCALL, GET_EVENT, SEIZE, LISTEN = 7, 24, 0x4201, 0x4206, 0x4208
_GET_REGISTERS, _SET_REGISTERS = 0x4204, 0x4205
_GENERAL, _ARM_SYSCALL = 1, 0x404
_LONGEST_PATH = 4096
_WORD = 1 << 64

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def ptrace(request: int, thread: int, address: int = 0, data: object = 0) -> None:
    if libc.ptrace(request, thread, address, data) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Tracee:
    def __init__(self, thread: int) -> None:
        self.thread, self._machine = thread, MACHINES[platform.machine()]
        self._registers = (ctypes.c_uint64 * self._machine.registers)()
        self._vector = _vector(self._registers)
        self._memory: int | None = None
        self._at_entry: list[int] = []
        self.scratch = 0
        """The address of memory that is mapped into it for the paths that it is given."""

    def close(self) -> None:
        if self._memory is not None:
            os.close(self._memory)

    def call(self) -> tuple[int, list[int]]:
        """Returns the number and the arguments of the system call that it is stopped at."""
        ptrace(_GET_REGISTERS, self.thread, _GENERAL, self._vector)
        self._at_entry = registers = self._registers[:]
        return registers[self._machine.number], [registers[at] for at in self._machine.arguments]

    def change(self, arguments: Mapping[int, int], number: int | None = None) -> None:
        for at, value in arguments.items():
            self._registers[self._machine.arguments[at]] = value % _WORD
        self._store(number)

    def skip(self, result: int) -> None:
        self._registers[self._machine.result] = result % _WORD
        self._store(-1)

    def finish(self, *, again: bool = False) -> int:
        """Restores the arguments of a changed call, as the caller expects, and returns its result.

        With `again`, the thread goes on to make the call that it was first stopped at.
        """
        machine = self._machine
        ptrace(_GET_REGISTERS, self.thread, _GENERAL, self._vector)
        result = ctypes.c_int64(self._registers[machine.result]).value
        for at in machine.arguments:
            if again or at != machine.result:
                self._registers[at] = self._at_entry[at]
        if again:
            self._registers[machine.counter] -= machine.instruction_bytes
            # x86-64 takes the number in the register that holds the result.
            is_apart = machine.result in machine.arguments
            self._registers[machine.number if is_apart else machine.result] = self._at_entry[machine.number]
        self._store(None)
        return result

    def read(self, address: int, size: int) -> bytes:
        """Returns bytes of the thread's memory, which may be cut short where the memory ends."""
        try:
            return os.pread(self._open_memory(), size, address)
        except (OSError, OverflowError) as error:
            raise OSError(errno.EFAULT, "") from error

    def text(self, address: int) -> str:
        for size in (256, _LONGEST_PATH):
            data, end, _ = self.read(address, size).partition(b"\0")
            if end:
                return os.fsdecode(data)
        raise OSError(errno.ENAMETOOLONG, "")

    def write(self, address: int, data: bytes) -> None:
        try:
            os.pwrite(self._open_memory(), data, address)
        except (OSError, OverflowError) as error:
            raise OSError(errno.EFAULT, "") from error

    def _open_memory(self) -> int:
        if self._memory is None:
            self._memory = os.open(f"/proc/{self.thread}/mem", os.O_RDWR)
        return self._memory

    def _store(self, number: int | None) -> None:
        is_arm = self._machine is MACHINES["aarch64"]
        if number is not None and not is_arm:
            self._registers[self._machine.number] = number % _WORD
        ptrace(_SET_REGISTERS, self.thread, _GENERAL, self._vector)
        if number is not None and is_arm:
            wanted = (ctypes.c_int * 1)(number)
            ptrace(_SET_REGISTERS, self.thread, _ARM_SYSCALL, _vector(wanted))


def _vector(buffer: "ctypes.Array[ctypes.c_uint64] | ctypes.Array[ctypes.c_int]") -> object:
    """Returns a `struct iovec`."""
    return (ctypes.c_uint64 * 2)(ctypes.addressof(buffer), ctypes.sizeof(buffer))
