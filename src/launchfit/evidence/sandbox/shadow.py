"""A copy-on-write view of the whole file system, kept in one folder.

A path as the program sees it is *virtual*, and the one that the kernel is given is its *host*. The shadow
folder mirrors the virtual tree, but only where the program has changed it:

- A *mirror* is a folder there that stands for a real one. Names that it has not taken are looked up
  in that one.
- A *stub* is an empty file or folder there that stands for a real one, so that the kernel can list, rename
  and remove it with all its usual checks.
- Anything else there is the program's own.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

# This runs for every file that a program looks at, and pathlib would take most of the time.
# ruff: noqa: PTH101, PTH102, PTH108, PTH115, PTH116, PTH120, PTH121, PTH123, PTH208, PTH211

_MOST_LINKS = 40
_MOST_FOLDERS_KEPT = 10_000
_OWN_PROCESS = ("/proc/self", "/proc/thread-self")


class Entry(NamedTuple):
    virtual: str
    """The path as the program sees it. It has no link, except one at its end that was not followed."""
    host: str
    status: os.stat_result | None
    """The file's status, or None if nothing is there."""
    is_plain: bool
    """True if the kernel would come to the same place by the path as it was written."""

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)


@dataclass
class _Mirror:
    real: str
    taken: set[str] = field(default_factory=set)
    is_changed: bool = False


def fail(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Shadow:
    def __init__(self, folder: str, allowed: Iterable[str]) -> None:
        """Starts an empty view. At and below the `allowed` paths, the program works on the real files."""
        self.root, self._allowed = folder, tuple(f"{path}/" for path in allowed)
        self._private = f"{os.path.dirname(folder)}/"
        """The folder that holds the shadow. It stays private even inside an allowed folder."""
        self._stubs: dict[int, str] = {}
        self._mirrors = {os.stat(folder).st_ino: _Mirror("")}
        """The mirrors. They and the stubs are keyed by inode, which a rename does not change."""
        self._folders: dict[str, Entry] = {}
        self._moved: dict[str, str] = {}
        """The virtual paths of real files that were opened after they were renamed."""
        self._top = Entry("", folder, os.stat(folder), True)

    def is_allowed(self, virtual: str) -> bool:
        return f"{virtual}/".startswith(self._allowed) and not virtual.startswith(self._private)

    def is_own(self, host: str) -> bool:
        return f"{host}/".startswith(f"{self.root}/")

    def virtual(self, host: str) -> str:
        return host[len(self.root) :] or "/" if self.is_own(host) else host

    def resolve(self, path: str, thread: int, *, follows: bool = True) -> Entry:
        """Walks an absolute path as the kernel would, if the shadow were laid over the real files."""
        head, _, name = path.rpartition("/")
        if (folder := self._folders.get(head)) is None:
            folder, is_same_for_all = self._walk(self._top, head, thread, follows=True)
            if is_same_for_all and folder.is_folder and len(self._folders) < _MOST_FOLDERS_KEPT:
                self._folders[head] = folder
        return self._walk(folder, name or ".", thread, follows=follows)[0]

    def _walk(self, entry: Entry, path: str, thread: int, *, follows: bool) -> tuple[Entry, bool]:
        """Returns the entry that a path leads to, and whether it is the same for every process."""
        names, links, is_same_for_all = path.split("/")[::-1], 0, True
        while names:
            name = names.pop()
            if not entry.is_folder:
                raise fail(errno.ENOTDIR if entry.status else errno.ENOENT)
            if name == "..":
                above = self.resolve(entry.virtual.rpartition("/")[0] + "/", thread)
                entry = above._replace(is_plain=entry.is_plain and above.is_plain)
            elif name not in ("", "."):
                folder, entry = entry, self._child(entry, name)
                is_same_for_all &= entry.virtual != "/proc"
                is_link = entry.status and stat.S_ISLNK(entry.status.st_mode)
                if is_link and (names or follows) and (target := self._target(entry, thread)):
                    if (links := links + 1) > _MOST_LINKS:
                        raise fail(errno.ELOOP)
                    entry = (self._top if target[0] == "/" else folder)._replace(is_plain=entry.is_plain)
                    names += target.split("/")[::-1]
        return entry, is_same_for_all

    def _child(self, folder: Entry, name: str) -> Entry:
        assert folder.status
        virtual, host = f"{folder.virtual}/{name}", f"{folder.host}/{name}"
        if virtual == self.root:
            return self._top._replace(is_plain=False)  # the kernel tells a script its host
        mirror = self._mirror(folder)
        if self.is_allowed(virtual):
            host = virtual
        elif mirror and name not in mirror.taken:
            host = f"{mirror.real}/{name}"
        status, real = _status(host), host
        if status and self.is_own(host):
            if stands_for := self._stubs.get(status.st_ino):
                host = real = stands_for
                status = _status(host)
            elif status.st_ino in self._mirrors:
                real = self._mirrors[status.st_ino].real
        return Entry(virtual, host, status, folder.is_plain and real == virtual)

    def _target(self, link: Entry, thread: int) -> str | None:
        """Returns a link's target, or None for a link in /proc to something with no path, such as a pipe."""
        if link.virtual in _OWN_PROCESS:
            with open(f"/proc/{thread}/status") as lines:
                process = next(line.split()[1] for line in lines if line.startswith("Tgid:"))
            return process if link.virtual == _OWN_PROCESS[0] else f"{process}/task/{thread}"
        target = os.readlink(link.host)
        if link.virtual.startswith("/proc/") and link.virtual.count("/") > 2:
            with suppress(OSError):
                is_path = target[0] == "/" and os.path.samefile(target, link.host)
                return self._moved.get(target, target) if is_path else None
            return None
        return target

    def _mirror(self, entry: Entry) -> _Mirror | None:
        return self._mirrors.get(entry.status.st_ino) if entry.status and self.is_own(entry.host) else None

    def to_read(self, entry: Entry) -> str:
        """Returns the host path for looking at an entry.

        A folder that only leads to a change keeps its own identity, owner and times.
        """
        if entry.is_folder and entry.host != entry.virtual:
            entry = self._mirrored(entry)  # one that was moved must be the same when it is opened later
        mirror = self._mirror(entry)
        is_as_it_was = mirror and not mirror.is_changed and mirror.real == entry.virtual
        return (entry.virtual or "/") if is_as_it_was else entry.host

    def to_open(self, entry: Entry) -> str:
        """Returns the host path for opening an entry to read it.

        The virtual path must follow from the host path, which is all that a descriptor tells.
        """
        if entry.is_folder and self.to_read(entry) != (entry.virtual or "/"):
            self._fill(entry := self._mirrored(entry))
        elif not self.is_own(entry.host) and (entry.host != entry.virtual or entry.host in self._moved):
            self._moved[entry.host] = entry.virtual
        return self.to_read(entry)

    def to_judge_access(self, entry: Entry) -> str:
        mirror = self._mirror(entry)
        return (mirror.real or "/") if mirror else entry.host

    def to_change(self, entry: Entry, *, is_write: bool = False, keeps_content: bool = True) -> str:
        """Returns the host path of the program's own copy of a file, a link or a folder.

        `is_write` asks for the right to write it.
        """
        if (status := entry.status) is None:
            raise fail(errno.ENOENT)
        if self.is_allowed(entry.virtual) or (self.is_own(entry.host) and not entry.is_folder):
            return entry.host
        if entry.virtual.startswith(("/proc/", "/sys/")):
            if entry.virtual.split("/")[2].isdecimal() and entry.virtual.startswith("/proc/"):
                return entry.host  # a process's own settings, or a file that has no name
            raise fail(errno.EROFS)
        if entry.is_folder:
            if mirror := self._mirror(entry := self._mirrored(entry)):
                mirror.is_changed = True
            return entry.host
        if is_write and not os.access(entry.host, os.W_OK):
            raise fail(errno.EACCES)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            raise fail(errno.EPERM)
        copy, draft = self._taken(entry), f"{self.root}.draft"
        with suppress(FileNotFoundError):
            os.unlink(draft)
        if keeps_content:
            shutil.copyfile(entry.host, draft, follow_symlinks=False)
        else:
            os.mknod(draft)
        shutil.copystat(entry.host, draft, follow_symlinks=False)
        if is_write:
            # The right may have come from the file's group, and the copy has another owner.
            os.chmod(draft, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        inode = os.lstat(copy).st_ino
        os.replace(draft, copy)  # noqa: PTH105
        self.forget(inode)
        return copy

    def to_rename(self, entry: Entry) -> str:
        """Returns the host path at which the kernel may make, remove or rename the entry, present or not."""
        folder = self.resolve(entry.virtual.rpartition("/")[0] + "/", 0)
        if self.is_allowed(entry.virtual):
            os.makedirs(os.path.dirname(entry.virtual), exist_ok=True)  # noqa: PTH103
            return entry.virtual
        is_real = self._mirror(folder) or not self.is_own(folder.host)
        if not entry.virtual or (is_real and not os.access(self.to_judge_access(folder), os.W_OK)):
            raise fail(errno.EACCES)
        self.to_change(folder)
        return self._taken(entry)

    def to_remove(self, entry: Entry) -> str:
        """Returns the host path for removing an entry.

        A folder is filled first, since the kernel must see its names to tell whether it is empty.
        """
        host = self.to_rename(entry)
        if entry.is_folder and self.is_own(host):
            self._fill(self._mirrored(entry))
        return host

    def forget(self, inode: int | None = None) -> None:
        """Drops the cached folders after names have changed, and the stub or mirror with this inode."""
        self._folders.clear()
        self._stubs.pop(inode or 0, None)
        self._mirrors.pop(inode or 0, None)

    def _taken(self, entry: Entry) -> str:
        """Returns the entry's place in the shadow, where a stub now stands for it if it is real."""
        head, _, name = entry.virtual.rpartition("/")
        folder = self._mirrored(self.resolve(f"{head}/", 0))
        if (mirror := self._mirror(folder)) and name not in mirror.taken:
            self._take(folder, mirror, name)
        return f"{folder.host}/{name}"

    def _take(self, folder: Entry, mirror: _Mirror, name: str) -> None:
        real, stub = f"{mirror.real}/{name}", f"{folder.host}/{name}"
        if status := _status(real):
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(stub, 0o700)
            elif stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(real), stub)
            else:
                os.mknod(stub)
            self._stubs[os.lstat(stub).st_ino] = real
        mirror.taken.add(name)

    def _mirrored(self, folder: Entry) -> Entry:
        if self.is_own(folder.host) or self.is_allowed(folder.virtual):
            return folder
        assert folder.status
        host = self._taken(folder)
        if (real := self._stubs.get(inode := os.lstat(host).st_ino)) is not None:
            os.chmod(host, stat.S_IMODE(folder.status.st_mode) | stat.S_IRWXU)
            self.forget(inode)
            self._mirrors[inode] = _Mirror(real)
        return folder._replace(host=host, status=os.lstat(host))

    def _fill(self, folder: Entry) -> None:
        if mirror := self._mirror(folder):
            for name in set(os.listdir(mirror.real or "/")) - mirror.taken:
                self._take(folder, mirror, name)

    def changes(self, virtual: str = "", real: str | None = "") -> Iterator[str]:
        """Yields the paths at which the view differs from the real files.

        A removed or moved folder counts once.

        `real` is the folder that would be here if the program had changed nothing below the one above.
        """
        folder = self.root + virtual
        mirror = self._mirrors.get(os.lstat(folder).st_ino)
        os.chmod(folder, stat.S_IRWXU)
        names = set(os.listdir(folder))
        if mirror.real != real if mirror else not names:
            yield virtual
        for name in sorted(names | (mirror.taken if mirror else set())):
            path, was = f"{virtual}/{name}", f"{mirror.real}/{name}" if mirror else None
            status, before = _status(self.root + path), _status(was) if was else None
            if status and status.st_ino in self._stubs:
                yield from [path] if self._stubs[status.st_ino] != was else ()
            elif status and stat.S_ISDIR(status.st_mode):
                yield from self.changes(path, was)
            elif (status and _stamp(status)) != (before and _stamp(before)):
                yield path


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    """Returns a file's size, time and mode, which match the real file's for a copy that was only opened."""
    return status.st_size, status.st_mtime_ns, status.st_mode | stat.S_IWUSR


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
