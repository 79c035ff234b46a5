"""Linux's system calls that name a file, and the seccomp filter that stops them."""

import errno
import struct
from typing import Literal, NamedTuple

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000

Kind = Literal[
    "open", "creat", "look", "access", "enter", "readlink", "execute", "getcwd", "change", "truncate",
    "make", "remove", "rename", "link", "bind", "connect", "fchmod", "change open file", "kill",
]  # fmt: skip


class Syscall(NamedTuple):
    kind: Kind
    paths: tuple[tuple[int | None, int], ...] = ()
    """The argument indexes of each path's starting folder, if any, and of the path itself."""
    flags: int | None = None
    """The index of the argument that holds the `O_` or the `AT_` flags."""
    follows: bool = True
    """True if a link at the path's end is followed, unless a flag says otherwise."""


_PLAIN, _AT = ((None, 0),), ((0, 1),)

# Each call has its number on x86-64 and on AArch64, which lacks the older calls.
CALLS: dict[str, tuple[int, int | None, Syscall]] = {
    "open": (2, None, Syscall("open", _PLAIN, 1)),
    "openat": (257, 56, Syscall("open", _AT, 2)),
    "creat": (85, None, Syscall("creat", _PLAIN)),
    "stat": (4, None, Syscall("look", _PLAIN)),
    "lstat": (6, None, Syscall("look", _PLAIN, follows=False)),
    "newfstatat": (262, 79, Syscall("look", _AT, 3)),
    "statx": (332, 291, Syscall("look", _AT, 2)),
    "statfs": (137, 43, Syscall("look", _PLAIN)),
    "getxattr": (191, 8, Syscall("look", _PLAIN)),
    "lgetxattr": (192, 9, Syscall("look", _PLAIN, follows=False)),
    "listxattr": (194, 11, Syscall("look", _PLAIN)),
    "llistxattr": (195, 12, Syscall("look", _PLAIN, follows=False)),
    "inotify_add_watch": (254, 27, Syscall("look", ((None, 1),))),
    "access": (21, None, Syscall("access", _PLAIN)),
    "faccessat": (269, 48, Syscall("access", _AT)),
    "faccessat2": (439, 439, Syscall("access", _AT, 3)),
    "chdir": (80, 49, Syscall("enter", _PLAIN)),
    "getcwd": (79, 17, Syscall("getcwd")),
    "readlink": (89, None, Syscall("readlink", _PLAIN, follows=False)),
    "readlinkat": (267, 78, Syscall("readlink", _AT, follows=False)),
    "execve": (59, 221, Syscall("execute", _PLAIN)),
    "execveat": (322, 281, Syscall("execute", _AT, 4)),
    "truncate": (76, 45, Syscall("truncate", _PLAIN)),
    "chmod": (90, None, Syscall("change", _PLAIN)),
    "fchmodat": (268, 53, Syscall("change", _AT)),
    "fchmodat2": (452, 452, Syscall("change", _AT, 3)),
    "chown": (92, None, Syscall("change", _PLAIN)),
    "lchown": (94, None, Syscall("change", _PLAIN, follows=False)),
    "fchownat": (260, 54, Syscall("change", _AT, 4)),
    "utime": (132, None, Syscall("change", _PLAIN)),
    "utimes": (235, None, Syscall("change", _PLAIN)),
    "futimesat": (261, None, Syscall("change", _AT)),
    "utimensat": (280, 88, Syscall("change", _AT, 3)),
    "setxattr": (188, 5, Syscall("change", _PLAIN)),
    "lsetxattr": (189, 6, Syscall("change", _PLAIN, follows=False)),
    "removexattr": (197, 14, Syscall("change", _PLAIN)),
    "lremovexattr": (198, 15, Syscall("change", _PLAIN, follows=False)),
    "fchmod": (91, 52, Syscall("fchmod")),
    "fchown": (93, 55, Syscall("change open file")),
    "fsetxattr": (190, 7, Syscall("change open file")),
    "fremovexattr": (199, 16, Syscall("change open file")),
    "ioctl": (16, 29, Syscall("change open file")),
    "mkdir": (83, None, Syscall("make", _PLAIN, follows=False)),
    "mkdirat": (258, 34, Syscall("make", _AT, follows=False)),
    "mknod": (133, None, Syscall("make", _PLAIN, follows=False)),
    "mknodat": (259, 33, Syscall("make", _AT, follows=False)),
    "symlink": (88, None, Syscall("make", ((None, 1),), follows=False)),
    "symlinkat": (266, 36, Syscall("make", ((1, 2),), follows=False)),
    "unlink": (87, None, Syscall("remove", _PLAIN, follows=False)),
    "unlinkat": (263, 35, Syscall("remove", _AT, follows=False)),
    "rmdir": (84, None, Syscall("remove", _PLAIN, follows=False)),
    "rename": (82, None, Syscall("rename", ((None, 0), (None, 1)), follows=False)),
    "renameat": (264, 38, Syscall("rename", ((0, 1), (2, 3)), follows=False)),
    "renameat2": (316, 276, Syscall("rename", ((0, 1), (2, 3)), 4, follows=False)),
    "link": (86, None, Syscall("link", ((None, 0), (None, 1)), follows=False)),
    "linkat": (265, 37, Syscall("link", ((0, 1), (2, 3)), 4, follows=False)),
    "bind": (49, 200, Syscall("bind", follows=False)),
    "connect": (42, 203, Syscall("connect")),
    "kill": (62, 129, Syscall("kill")),
}
# These reach files by other ways, or change what a path means. Libraries do without those that they try.
REFUSED = {
    "io_uring_setup": (425, 425),
    "openat2": (437, 437),
    "open_by_handle_at": (304, 265),
    "acct": (163, 89),
    "swapon": (167, 224),
    "quotactl": (179, 60),
    "chroot": (161, 51),
    "pivot_root": (155, 41),
    "setns": (308, 268),
    "mount": (165, 40),
    "umount2": (166, 39),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "quotactl_fd": (443, 443),
}
_LAST_KNOWN = 462
"""The number of `mseal`. Later calls are refused, since some of them change files."""
_SETS_FILE_FLAGS = (0x40086602, 0x401C5820)
"""The requests of `ioctl` that `chattr` makes, which need no right to write."""


class Machine(NamedTuple):
    """A processor's convention for system calls.

    Registers are numbered as `PTRACE_GETREGSET` lays them out.
    """

    column: int
    audit: int
    mmap: int
    registers: int
    arguments: tuple[int, ...]
    number: int
    result: int
    counter: int
    instruction_bytes: int


MACHINES = {
    "x86_64": Machine(0, 0xC000003E, 9, 27, (14, 13, 12, 7, 9, 8), 15, 10, 16, 2),
    "aarch64": Machine(1, 0xC00000B7, 222, 34, (0, 1, 2, 3, 4, 5), 8, 0, 32, 4),
}

_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _TRACE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000 | errno.ENOSYS
_NUMBER_AT, _PROCESSOR_AT, _ARGUMENTS_AT = 0, 4, 16


def by_number(machine: Machine) -> dict[int, Syscall]:
    return {
        number: call
        for x86, arm, call in CALLS.values()
        if (number := (x86, arm)[machine.column]) is not None
    }


def seccomp_filter(machine: Machine) -> bytes:
    """Returns the filter in classic BPF: each instruction is an opcode, two jumps and a constant."""

    def answer(action: int) -> tuple[int, int, int, int]:
        return _RETURN, 0, 0, action

    program = [(_LOAD, 0, 0, _PROCESSOR_AT), (_IF_EQUAL, 1, 0, machine.audit), answer(_FAIL)]
    program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_ABOVE, 0, 1, _LAST_KNOWN), answer(_FAIL)]
    for numbers in REFUSED.values():
        program += [(_IF_EQUAL, 0, 1, numbers[machine.column]), answer(_FAIL)]
    for number, call in by_number(machine).items():
        steps = [answer(_TRACE)]
        if number == CALLS["ioctl"][machine.column]:
            tests = [
                (_IF_EQUAL, len(_SETS_FILE_FLAGS) - at, 0, request)
                for at, request in enumerate(_SETS_FILE_FLAGS)
            ]
            steps = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8), *tests, answer(_ALLOW), *steps]
        elif call.kind == "look" and call.flags:
            # This is how glibc asks about an open file, which it does all the time.
            flags = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * call.flags)
            steps = [flags, (_IF_ANY_BIT, 0, 1, AT_EMPTY_PATH), answer(_ALLOW), *steps]
        program += [(_IF_EQUAL, 0, len(steps), number), *steps]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in (*program, answer(_ALLOW)))
