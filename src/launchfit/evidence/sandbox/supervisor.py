"""The process that runs a command under ptrace. Its job comes as JSON on standard input."""

import ctypes
import json
import os
import platform
import resource
import signal
import struct
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import c_int32
from pathlib import Path
from typing import NoReturn

from launchfit.evidence.sandbox import syscalls
from launchfit.evidence.sandbox import tracee as traced
from launchfit.evidence.sandbox.redirect import Argument, Call, Decision
from launchfit.evidence.sandbox.shadow import Shadow
from launchfit.evidence.sandbox.tracee import Tracee, libc, ptrace

_SET_DEATH_SIGNAL, _SET_SECCOMP, _NO_NEW_PRIVILEGES, _FILTER = 1, 22, 38, 2
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
"""The options of ptrace.

They mark a call's stops; follow fork, vfork, clone and exec; stop where seccomp says; and kill every tracee
if the supervisor ends.
"""
_AFTER_EXEC, _AT_SECCOMP, _WITHOUT_SIGNAL = 4, 7, 128
_AFTER_CALL = signal.SIGTRAP | 0x80
_ANY_THREAD = 0x40000000
_SCRATCH_BYTES = 4 << 20
"""Room for the longest list of arguments. Only the pages that are written cost memory."""
_MMAP = dict(enumerate((0, _SCRATCH_BYTES, 0x3, 0x4022, -1, 0)))
"""The arguments of an `mmap` of memory that is readable, writable, private, anonymous and not reserved."""
_CANNOT_RUN = 127


class Supervisor:
    def __init__(self, shadow: Shadow) -> None:
        self._shadow, self._machine = shadow, syscalls.MACHINES[platform.machine()]
        self._calls = syscalls.by_number(self._machine)
        self._threads: dict[int, Tracee] = {}
        self._mapping: set[int] = set()
        """The threads that are making an `mmap` for this process, in place of their own call."""
        self._killed_by_another: set[int] = set()
        self._waiting: deque[tuple[int, int]] = deque()
        """The reports of other threads that arrived while the supervisor waited for one thread."""
        self.statuses: dict[int, int] = {}
        """The statuses of the first thread and of each that ended badly. They are negative for a signal."""

    def run(self, first: int) -> None:
        """Serves the threads until the first process ends, and then ends the rest."""
        while first not in self.statuses:
            thread, status = self._waiting.popleft() if self._waiting else os.waitpid(-1, _ANY_THREAD)
            if os.WIFSTOPPED(status):
                with suppress(ProcessLookupError):  # it was killed meanwhile
                    self._stopped(self._threads.get(thread) or self._new(thread), status)
                continue
            self._forget(thread)
            code = os.waitstatus_to_exitcode(status)
            if thread == first or (code and not (code < 0 and thread in self._killed_by_another)):
                self.statuses[thread] = code
        self._end_the_rest()

    def _end_the_rest(self) -> None:
        with suppress(ChildProcessError):
            waiting = [*self._threads, *(thread for thread, status in self._waiting if os.WIFSTOPPED(status))]
            while True:
                for thread in waiting:
                    with suppress(ProcessLookupError):
                        os.kill(thread, signal.SIGKILL)
                thread, status = os.waitpid(-1, _ANY_THREAD)
                waiting = [thread] if os.WIFSTOPPED(status) else []

    def _new(self, thread: int) -> Tracee:
        self._threads[thread] = Tracee(thread)
        return self._threads[thread]

    def _forget(self, thread: int) -> None:
        self._mapping.discard(thread)
        if tracee := self._threads.pop(thread, None):
            tracee.close()

    def _stopped(self, tracee: Tracee, status: int) -> None:
        thread, event, number = tracee.thread, status >> 16, os.WSTOPSIG(status)
        if event == _AT_SECCOMP:
            self._at_call(tracee)
        elif number == _AFTER_CALL:
            is_ours = thread in self._mapping
            self._mapping.discard(thread)
            result = tracee.finish(again=is_ours)
            if is_ours and result < 0:
                os.kill(thread, signal.SIGKILL)
            elif is_ours:
                tracee.scratch = result
            ptrace(traced.CONTINUE, thread)
        elif event == _AFTER_EXEC:
            former = ctypes.c_ulong()
            ptrace(traced.GET_EVENT, thread, 0, ctypes.byref(former))
            for gone in (thread, former.value):
                self._forget(gone)
            self._new(thread)
            ptrace(traced.CONTINUE, thread)
        elif event == _WITHOUT_SIGNAL and number != signal.SIGTRAP:
            ptrace(traced.LISTEN, thread)  # it stays stopped until a SIGCONT
        else:
            ptrace(traced.CONTINUE, thread, 0, 0 if event else number)

    def _at_call(self, tracee: Tracee) -> None:
        number, arguments = tracee.call()
        syscall, decision = self._calls.get(number), Decision()
        try:
            if syscall and syscall.kind == "kill":
                self._note_kill(tracee.thread, c_int32(arguments[0]).value, arguments[1])
            elif syscall:
                decision = Call(self._shadow, tracee, syscall, arguments).decide()
            if decision.result is None and decision.arguments:
                self._change(tracee, decision)
                return
        except OSError as error:
            decision = Decision(result=-(error.errno or 1))
        if decision.result is not None:
            tracee.skip(decision.result)
        if decision.moves_names:
            self._shadow.forget(decision.removes)
        ptrace(traced.CONTINUE, tracee.thread)

    def _change(self, tracee: Tracee, decision: Decision) -> None:
        thread = tracee.thread
        if not tracee.scratch:
            # The paths cannot go on its stack, which may be as small as a goroutine's.
            self._mapping.add(thread)
            tracee.change(_MMAP, self._machine.mmap)
            ptrace(traced.UNTIL_SYSCALL, thread)
            return
        data, numbers = _laid_out(decision.arguments, tracee.scratch)
        tracee.write(tracee.scratch, data)
        tracee.change(numbers)
        ptrace(traced.UNTIL_SYSCALL, thread)
        if decision.moves_names:
            # No other call may be judged until it is known what this one did.
            has_succeeded = self._wait_for_result(tracee) == 0
            self._shadow.forget(decision.removes if has_succeeded else None)

    def _wait_for_result(self, tracee: Tracee) -> int | None:
        """Returns the result of a thread's call, or None if the thread is killed first."""
        while True:
            # A thread that leads others is not reported dead before they are, so all must be listened to.
            thread, status = os.waitpid(-1, _ANY_THREAD)
            if thread == tracee.thread and os.WIFSTOPPED(status) and os.WSTOPSIG(status) == _AFTER_CALL:
                result = tracee.finish()
                ptrace(traced.CONTINUE, thread)
                return result
            self._waiting.append((thread, status))
            if thread == tracee.thread:
                return None

    def _note_kill(self, sender: int, target: int, number: int) -> None:
        """Notes the targets of a `kill`, since a process that the program ends on purpose has not crashed."""
        for thread in self._threads if target <= 0 else (target,):
            with suppress(ProcessLookupError):
                is_meant = target > 0 or os.getpgid(thread) == (-target or os.getpgid(sender))
                if number and is_meant and not Path(f"/proc/{thread}/task/{sender}").exists():
                    self._killed_by_another.add(thread)


def _laid_out(arguments: Mapping[int, Argument], start: int) -> tuple[bytes, dict[int, int]]:
    """Returns the data to write at `start`, and each argument as a number."""
    data = bytearray()

    def placed(value: Argument) -> int:
        if isinstance(value, int):
            return value
        if isinstance(value, list):
            value = struct.pack(f"{len(value) + 1}Q", *map(placed, value), 0)
        address = start + len(data)
        data.extend(value + bytes(8 - len(value) % 8))
        return address

    numbers = {at: placed(value) for at, value in arguments.items()}
    return bytes(data), numbers


def _exec_filtered(
    command: Sequence[str], variables: Mapping[str, str], go: int, tell: int, probe: Path
) -> NoReturn:
    """Installs the filter in the child and executes the command. An early failure is written to `tell`."""
    try:
        if not os.read(go, 1):
            os._exit(_CANNOT_RUN)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)  # Python ignores them
        code = syscalls.seccomp_filter(syscalls.MACHINES[platform.machine()])
        buffer = ctypes.create_string_buffer(code)
        program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
        if libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0) or libc.prctl(_SET_SECCOMP, _FILTER, program, 0, 0):
            raise OSError(f"seccomp is refused: {os.strerror(ctypes.get_errno())}")
        # A kernel that only imitates Linux may accept all of that, and still not do it.
        with probe.open("rb") as real:
            probe.write_bytes(b"changed")
            if real.read() or probe.read_bytes() != b"changed":
                raise OSError("a trial write was not kept apart")
    except OSError as error:
        os.write(tell, json.dumps({"unguarded": str(error)}).encode())
        os._exit(_CANNOT_RUN)
    try:
        os.execvpe(command[0], list(command), variables)
    except OSError as error:
        os.write(tell, json.dumps({"unstarted": error.strerror}).encode())
    os._exit(_CANNOT_RUN)


def supervise(
    command: Sequence[str], variables: Mapping[str, str], folder: Path, allowed: Sequence[str]
) -> object:
    """Returns the fields of `command.Outcome`."""
    if platform.machine() not in syscalls.MACHINES:
        return {"unguarded": f"its system calls are not known for {platform.machine()}"}
    (root := folder / "shadow").mkdir()
    shadow, probe = Shadow(str(root), allowed), folder / "probe"
    probe.touch()
    (go, start), (told, tell) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        # A program that signals its own group must not reach the supervisor.
        os.setsid()
        os.close(start)
        _exec_filtered(command, variables, go, tell, probe)
    os.close(tell)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # one for each thread
    try:
        ptrace(traced.SEIZE, child, 0, _OPTIONS)
    except OSError as error:
        return {"unguarded": f"ptrace is refused: {error.strerror}"}
    os.write(start, b"!")
    supervisor = Supervisor(shadow)
    supervisor.run(child)
    if failure := os.read(told, 1 << 16):
        return json.loads(failure)
    return {
        "status": supervisor.statuses.pop(child),
        "others": supervisor.statuses,
        "writes": [path for path in shadow.changes() if path != str(probe)],
    }


if __name__ == "__main__":
    libc.prctl(_SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
    job = json.load(sys.stdin)
    outcome = supervise(job["command"], job["variables"], Path(job["folder"]), job["allowed"])
    Path(job["folder"], "outcome.json").write_text(json.dumps(outcome))
