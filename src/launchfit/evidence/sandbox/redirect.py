"""Decides what becomes of one system call that names a file."""

import errno
import os
import shutil
import socket
import stat
import struct
from ctypes import c_int32
from dataclasses import dataclass, field
from functools import cache
from itertools import count, takewhile

from launchfit.evidence.sandbox import syscalls
from launchfit.evidence.sandbox.shadow import Entry, Shadow, fail
from launchfit.evidence.sandbox.syscalls import Syscall
from launchfit.evidence.sandbox.tracee import Tracee

# ruff: noqa: PTH101, PTH115, PTH123

_EXCHANGE = 2
_LONGEST_FIRST_LINE = 256
_LONGEST_SOCKET_ADDRESS = 110
_FAMILY = struct.pack("H", socket.AF_UNIX)
_POINTER = struct.Struct("Q")

Argument = int | bytes | list[int | bytes]
"""A number, or data to point at, or an array of addresses and of data to point at."""

_GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "/dev/nvhost", "/dev/nvmap", "/dev/nvgpu")
"""The real GPUs' device files, which not even code that the stand-in does not serve may open."""


@dataclass
class Decision:
    """What to do with a call. With neither `arguments` nor `result`, it goes ahead as it is."""

    arguments: dict[int, Argument] = field(default_factory=dict)
    result: int | None = None
    """The result to return in place of making the call, if any."""
    moves_names: bool = False
    removes: int | None = None
    """The inode of a file in the shadow that is gone if the call succeeds."""


class Call:
    """A system call that a thread is stopped at."""

    def __init__(self, shadow: Shadow, tracee: Tracee, syscall: Syscall, arguments: list[int]) -> None:
        self._shadow, self._tracee, self._syscall, self._arguments = shadow, tracee, syscall, arguments
        self._flags = 0 if syscall.flags is None else arguments[syscall.flags]
        self._written = [tracee.text(arguments[at]) if arguments[at] else "" for _, at in syscall.paths]
        self._decision = Decision()

    def decide(self) -> Decision:
        """Returns what to do with the call. An `OSError` raised here is the call's own failure."""
        getattr(self, "_" + self._syscall.kind.replace(" ", "_"))()
        return self._decision

    def _resolve(self, path: str, start: int = syscalls.AT_FDCWD, *, follows: bool = True) -> Entry:
        shadow, thread = self._shadow, self._tracee.thread
        if path.startswith("/"):
            return shadow.resolve(path, thread, follows=follows)
        link = f"/proc/{thread}/cwd" if start == syscalls.AT_FDCWD else f"/proc/{thread}/fd/{start}"
        if not path:
            return shadow.resolve(link, thread)
        try:
            folder = os.readlink(link)
        except FileNotFoundError:
            raise fail(errno.EBADF) from None
        if not folder.startswith("/"):
            raise fail(errno.ENOTDIR)
        return shadow.resolve(f"{folder}/{path}", thread, follows=follows)

    def _entry(self, which: int = 0, *, follows: bool | None = None) -> Entry:
        (start, at), path = self._syscall.paths[which], self._written[which]
        # An empty path may stand for the open file itself.
        if not path and (start is None or (self._arguments[at] and not self._flags & syscalls.AT_EMPTY_PATH)):
            raise fail(errno.ENOENT)
        if follows is None:
            follows = self._syscall.follows and not self._flags & syscalls.AT_SYMLINK_NOFOLLOW
        if not self._syscall.follows and self._syscall.kind in ("make", "remove", "rename", "link"):
            path = path.rstrip("/") or path
        descriptor = syscalls.AT_FDCWD if start is None else c_int32(self._arguments[start]).value
        return self._resolve(path, descriptor, follows=follows)

    def _use(self, entry: Entry, host: str, which: int = 0) -> None:
        if not (entry.is_plain and host == (entry.virtual or "/")):
            slash = "/" * self._written[which].endswith("/")
            self._decision.arguments[self._syscall.paths[which][1]] = os.fsencode(host + slash)

    def _look(self) -> None:
        entry = self._entry()
        self._use(entry, self._shadow.to_read(entry))

    def _access(self) -> None:
        entry = self._entry()
        self._use(entry, self._shadow.to_judge_access(entry))

    def _enter(self) -> None:
        entry = self._entry()
        self._use(entry, self._shadow.to_open(entry))

    def _creat(self) -> None:
        self._flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        self._open()

    def _open(self) -> None:
        shadow, flags = self._shadow, self._flags
        if not self._written[0]:
            raise fail(errno.ENOENT)
        is_new = flags & os.O_CREAT and flags & os.O_EXCL
        entry = self._entry(follows=not (is_new or flags & os.O_NOFOLLOW))
        if entry.virtual.startswith(_GPU_DEVICES):
            raise fail(errno.EACCES)
        writes = bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC))
        if flags & os.O_PATH or not (writes or flags & os.O_CREAT):
            host = shadow.to_open(entry)
        elif entry.status is None:
            if not flags & os.O_CREAT:
                raise fail(errno.ENOENT)
            host = shadow.to_rename(entry)
        elif is_new or stat.S_ISBLK(mode := entry.status.st_mode):
            raise fail(errno.EEXIST if is_new else errno.EACCES)
        elif flags & os.O_TMPFILE == os.O_TMPFILE and entry.is_folder:
            host = entry.host if shadow.is_allowed(entry.virtual) else shadow.root
        elif stat.S_ISREG(mode):
            host = shadow.to_change(entry, is_write=writes, keeps_content=not flags & os.O_TRUNC)
        else:
            host = entry.host  # a terminal or a pipe holds no data, and the kernel refuses the rest
        self._use(entry, host)

    def _use_instead_of_descriptor(self, entry: Entry, host: str) -> None:
        """Redirects a call whose path may be empty, and then means an open file that may be the real one."""
        if self._written[0] or not entry.virtual.startswith("/proc/"):
            self._use(entry._replace(is_plain=entry.is_plain and bool(self._written[0])), host)

    def _change(self) -> None:
        entry = self._entry()
        is_write = self._syscall.kind == "truncate"
        self._use_instead_of_descriptor(entry, self._shadow.to_change(entry, is_write=is_write))

    _truncate = _change

    def _change_open_file(self) -> str | None:
        """Returns the shadow's copy of a descriptor's file, or None if the call may go ahead.

        A file that was opened only for reading is still the real one.
        """
        link = f"/proc/{self._tracee.thread}/fd/{c_int32(self._arguments[0]).value}"
        entry = self._shadow.resolve(link, self._tracee.thread)
        is_own = self._shadow.is_own(os.readlink(link)) or entry.virtual.startswith("/proc/")
        if is_own or self._shadow.is_allowed(entry.virtual):
            return None
        self._decision.result = 0
        return self._shadow.to_change(entry)

    def _fchmod(self) -> None:
        if copy := self._change_open_file():
            os.chmod(copy, stat.S_IMODE(self._arguments[1] & 0xFFFF))

    def _make(self, which: int = 0) -> None:
        entry = self._entry(which, follows=False)
        if entry.status:
            raise fail(errno.EEXIST)
        self._use(entry, self._shadow.to_rename(entry), which)

    def _named(self, which: int) -> Entry:
        """Returns the entry that a call is to remove or to rename."""
        if self._written[which].rstrip("/").rpartition("/")[2] in (".", ".."):
            raise fail(errno.EINVAL)
        return self._entry(which, follows=False)

    def _replace(self, entry: Entry, which: int) -> str:
        host = self._shadow.to_remove(entry)
        self._use(entry, host, which)
        self._decision.moves_names = True
        if entry.status and self._shadow.is_own(host):
            self._decision.removes = os.lstat(host).st_ino
        return host

    def _remove(self) -> None:
        if (entry := self._named(0)).status is None:
            raise fail(errno.ENOENT)
        self._replace(entry, 0)

    def _rename(self) -> None:
        shadow, old, new = self._shadow, self._named(0), self._named(1)
        if old.status is None:
            raise fail(errno.ENOENT)
        if shadow.is_allowed(old.virtual) != shadow.is_allowed(new.virtual):
            self._move_across(old, new)
            return
        self._use(old, shadow.to_rename(old))
        self._replace(new, 1)
        if self._flags & _EXCHANGE or old.virtual == new.virtual:
            self._decision.removes = None

    def _move_across(self, old: Entry, new: Entry) -> None:
        """Renames a file into or out of an allowed folder.

        Programs save by renaming a draft, which may be the only one of the two paths that is not allowed.
        """
        shadow = self._shadow
        if old.is_folder or new.is_folder or self._flags:
            raise fail(errno.EXDEV)  # as between two file systems, so `mv` and shutil copy it
        shadow.to_rename(old)
        source, target = shadow.to_change(self._named(0)), self._replace(new, 1)
        shutil.move(source, target)
        self._decision.result = 0

    def _link(self) -> None:
        old = self._entry(0, follows=bool(self._flags & syscalls.AT_SYMLINK_FOLLOW))
        if old.status is None:
            raise fail(errno.ENOENT)
        new = self._entry(1, follows=False)
        if new.status or old.is_folder:
            raise fail(errno.EEXIST if new.status else errno.EPERM)
        # A second name for a real file would let the program write to it.
        host = self._shadow.to_change(old)
        if self._shadow.is_allowed(old.virtual) and not self._shadow.is_allowed(new.virtual):
            raise fail(errno.EXDEV)
        self._use_instead_of_descriptor(old, host)
        self._make(1)

    def _readlink(self) -> None:
        if not self._written[0]:
            return
        entry, at = self._entry(), self._syscall.paths[0][1]
        is_of_process = entry.virtual.startswith("/proc/") and entry.virtual.count("/") > 2
        if is_of_process and self._shadow.is_own(target := os.readlink(entry.host)):
            data = os.fsencode(self._shadow.virtual(target))[: self._arguments[at + 2]]
            self._tracee.write(self._arguments[at + 1], data)
            self._decision.result = len(data)
        else:
            self._use(entry, self._shadow.to_read(entry))

    def _getcwd(self) -> None:
        if self._shadow.is_own(folder := os.readlink(f"/proc/{self._tracee.thread}/cwd")):
            data = os.fsencode(self._shadow.virtual(folder)) + b"\0"
            if len(data) > self._arguments[1]:
                raise fail(errno.ERANGE)
            self._tracee.write(self._arguments[0], data)
            self._decision.result = len(data)

    def _execute(self) -> None:
        """Redirects an `exec` and its script's interpreter. The kernel would look among the real files."""
        if not self._written[0]:
            return
        entry, at = self._entry(), self._syscall.paths[0][1]
        self._use(entry, self._shadow.to_read(entry))
        if not (words := _interpreter_line(entry)):
            return
        interpreter = self._resolve(os.fsdecode(words[0]))
        if not (entry.is_plain and interpreter.is_plain):
            array = self._arguments[at + 1]
            addresses = (_POINTER.unpack(self._tracee.read(array + 8 * place, 8))[0] for place in count())
            given = list(takewhile(bool, addresses)) if array else []
            script = self._written[0] if at == 0 else entry.virtual
            self._decision.arguments[at] = os.fsencode(interpreter.host)
            self._decision.arguments[at + 1] = [*words, os.fsencode(script), *given[1:]]

    def _connect(self) -> None:
        address = self._tracee.read(
            self._arguments[1], min(self._arguments[2] & 0xFFFF, _LONGEST_SOCKET_ADDRESS)
        )
        path = os.fsdecode(address[len(_FAMILY) :].partition(b"\0")[0])
        if not (address.startswith(_FAMILY) and path):
            return
        entry = self._resolve(path, follows=self._syscall.follows)
        if self._syscall.kind == "bind" and entry.status:
            raise fail(errno.EADDRINUSE)
        host = self._shadow.to_rename(entry) if self._syscall.kind == "bind" else entry.host
        if not (entry.is_plain and host == entry.virtual):
            folder, _, name = host.rpartition("/")
            short = _FAMILY + os.fsencode(f"{_short_name(folder, os.lstat(folder).st_ino)}/{name}")
            self._decision.arguments |= {1: short, 2: len(short) + 1}

    _bind = _connect


@cache
def _short_name(folder: str, inode: int) -> str:
    """Returns a short path to a folder, since a socket's address has only 108 bytes.

    The path stays valid, since a program may pass it on.
    """
    return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}"


def _interpreter_line(entry: Entry) -> list[bytes]:
    """Returns a script's interpreter and its one argument, if any."""
    if not (entry.status and stat.S_ISREG(entry.status.st_mode) and os.access(entry.host, os.R_OK | os.X_OK)):
        return []
    with open(entry.host, "rb") as file:
        line = file.readline(_LONGEST_FIRST_LINE)
    return line[2:].strip().split(maxsplit=1) if line.startswith(b"#!") else []
