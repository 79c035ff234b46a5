"""Replaces a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Replaces the contents of files. All are written before any is renamed, so a full disk changes none.

    Each keeps its permissions, and its owner where that is allowed. An error names the file that was meant.
    """
    with ExitStack() as drafts:
        for path, data in contents.items():
            try:
                _write(drafts.enter_context(_draft_of(path)), data, like=path)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from error


def _write(draft: Path, data: bytes, like: Path) -> None:
    with draft.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    status = like.stat()
    with suppress(PermissionError):
        os.chown(draft, status.st_uid, status.st_gid)
    shutil.copymode(like, draft)


def copy_over(source: Path, path: Path) -> None:
    """Replaces `path` with a copy of `source` that keeps the source's permissions and modification time."""
    with _draft_of(path) as draft:
        shutil.copy2(source, draft)


def draft_path(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.launchfit")


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = draft_path(path)
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
