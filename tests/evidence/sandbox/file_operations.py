"""Does seeded things to the folders that it is given, and prints what came of each and what is left."""

import errno
import os
import shutil
import stat
import sys
from pathlib import Path
from random import Random

NAMES = ["a", "b", "d", "e", "link", "way"]


def write(path, flags):
    descriptor = os.open(path, flags)
    try:
        os.write(descriptor, b"new")
    finally:
        os.close(descriptor)


def on_open_file(change):
    def operation(path, _):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            change(descriptor)
        finally:
            os.close(descriptor)

    return operation


def from_folder(folder, name):
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.unlink(Path(name).name, dir_fd=descriptor)
    finally:
        os.close(descriptor)


def visit(path, _):
    home = Path.cwd()
    os.chdir(path)
    try:
        Path("here").write_text("x")
        return os.path.relpath(Path.cwd(), home), sorted(os.listdir())  # noqa: PTH208
    finally:
        os.chdir(home)


OPERATIONS = {
    "create": lambda path, _: write(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC),
    "create anew": lambda path, _: write(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "append": lambda path, _: write(path, os.O_WRONLY | os.O_APPEND),
    "update": lambda path, _: write(path, os.O_RDWR | os.O_NOFOLLOW),
    "read": lambda path, _: Path(path).read_text(),
    "list": lambda path, _: sorted((each.name, each.is_dir()) for each in os.scandir(path)),
    "truncate": lambda path, _: os.truncate(path, 1),
    "chmod": lambda path, _: os.chmod(path, 0o750),  # noqa: PTH101
    "fchmod": on_open_file(lambda descriptor: os.fchmod(descriptor, 0o710)),
    "futimens": on_open_file(lambda descriptor: os.utime(descriptor, (5, 5))),
    "mkdir": lambda path, _: os.mkdir(path),  # noqa: PTH102
    "rmdir": lambda path, _: os.rmdir(path),  # noqa: PTH106
    "unlink": lambda path, _: os.unlink(path),  # noqa: PTH108
    "unlinkat": from_folder,
    "rmtree": lambda path, _: shutil.rmtree(path),
    "rename": os.rename,
    "rename again": os.rename,
    "link": os.link,
    "symlink": lambda path, other: os.symlink(Path(other).name, path),  # noqa: PTH211
    "readlink": lambda path, _: os.readlink(path),  # noqa: PTH115
    "chdir": visit,
}


def contents(folder):
    for path in sorted(Path(folder).iterdir()):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            yield path.name, oct(mode), list(contents(path))
        else:
            yield path.name, oct(mode), str(path.readlink()) if stat.S_ISLNK(mode) else path.read_text()


def play(random):
    def path():
        first, *rest = random.choices(NAMES, k=random.choice([1, 1, 1, 2, 2, 3]))
        return "/".join([first, *rest, *(["..", first] if rest and random.random() < 0.1 else [])])

    for _ in range(40):
        name, arguments = random.choice(list(OPERATIONS)), (path(), path())
        try:
            print(name, arguments, OPERATIONS[name](*arguments))
        except OSError as error:
            print(name, arguments, errno.errorcode.get(error.errno))


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        os.chdir(folder)

        play(Random(Path(folder).name))
        print(list(contents(folder)))
