"""Prints changed files as a patch for `git apply`, or writes them in place."""

import difflib
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from launchfit.cpp.source import SourceFile, shown
from launchfit.errors import LaunchfitError
from launchfit.remedy.atomic import replace_files

Contents = Mapping[SourceFile, bytes]

_UNSAFE = re.compile(rb'[\x00-\x1f\x7f"\\]')
_NO_LINE_END = b"\n\\ No newline at end of file\n"


def patch_folder(contents: Contents) -> Path:
    """Returns the folder in which the patch applies, since `git apply` takes no path that leaves it."""
    return Path(os.path.commonpath([Path.cwd(), *(document.path for document in contents)]))


def where_to_apply(contents: Contents) -> list[str]:
    folder = patch_folder(contents)
    return [] if folder == Path.cwd() else [f"the patch has files above this folder; apply it in {folder}"]


def unified_diff(contents: Contents) -> bytes:
    folder, lines = patch_folder(contents), list[bytes]()
    for document in sorted(contents, key=lambda document: document.path):
        name = os.fsencode(Path(document.path).relative_to(folder))
        old, new = (io.BytesIO(data).readlines() for data in (document.data, contents[document]))
        lines += difflib.diff_bytes(
            difflib.unified_diff, old, new, _label(b"a/" + name), _label(b"b/" + name)
        )
    return b"".join(line if line.endswith(b"\n") else line + _NO_LINE_END for line in lines)


def write_all(contents: Contents, read_since: int | None = None) -> None:
    """Writes all the files or none, since a mend may span files.

    It refuses if a file changed after it was read, or after `read_since`, which is in nanoseconds.
    """
    try:
        require_writable(contents)
        for document in contents:
            path = Path(document.path)
            if path.read_bytes() != document.data or (read_since and path.stat().st_ctime_ns > read_since):
                raise LaunchfitError(f"{shown(document.path)} changed since it was read; nothing was written")
        replace_files({Path(document.path): data for document, data in contents.items()})
    except OSError as error:
        raise LaunchfitError(f"cannot write {shown(str(error.filename))}: {error.strerror}") from error


def require_writable(documents: Iterable[SourceFile]) -> None:
    for document in documents:
        path = Path(document.path)
        if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            raise LaunchfitError(f"{shown(document.path)} is read-only; nothing was written")


def _label(name: bytes) -> bytes:
    if _UNSAFE.search(name):
        return b'"' + _UNSAFE.sub(lambda found: b"\\%03o" % found[0][0], name) + b'"'
    return name + b"\t" if b" " in name else name
