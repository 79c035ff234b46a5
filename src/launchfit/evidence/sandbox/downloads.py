"""Keeps the model files that a sandboxed program downloaded, so that the next run need not.

Only a file whose content has the hash in its name is kept, and only where there is none. So nothing that
the program computed or compiled can get into a cache this way.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_REPOSITORY = r"(?:models|datasets)--[^/]+"
_BLOB = re.compile(rf"{_REPOSITORY}/blobs/([0-9a-f]{{40}}|[0-9a-f]{{64}})")
_SNAPSHOT = re.compile(rf"({_REPOSITORY})/snapshots/[0-9a-f]{{40}}/.+")
_REFERENCE = re.compile(rf"({_REPOSITORY})/refs/.+")
_CHECKPOINT = re.compile(r"[^/]+-([0-9a-f]{8,64})\.[\w.]+")


def keep_downloads(shadow: Path, writes: Iterable[str]) -> list[str]:
    """Moves the downloads among `writes` from the shadow to their real place, and returns their paths."""
    hub, checkpoints = _folders()
    kept = []
    # A blob must be there before the link to it, and that before the name of its commit.
    for path in sorted(map(Path, writes), key=lambda write: "/refs/" in str(write)):
        copy = shadow / path.relative_to("/")
        with suppress(OSError, UnicodeError):
            if not os.path.lexists(path) and any(_checks(path, copy, hub, checkpoints)):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(copy, draft := path.with_name(f"{path.name}.{os.getpid()}.incomplete"))
                draft.replace(path)
                kept.append(str(path))
    return kept


def _folders() -> tuple[Path, Path]:
    """Returns the Hugging Face Hub's cache, and that of `torch.hub`."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    hub = os.environ.get("HF_HUB_CACHE") or f"{os.environ.get('HF_HOME') or f'{cache}/huggingface'}/hub"
    torch = os.environ.get("TORCH_HOME") or f"{cache}/torch"
    return Path(hub).expanduser().resolve(), Path(torch, "hub/checkpoints").expanduser().resolve()


def _checks(path: Path, copy: Path, hub: Path, checkpoints: Path) -> Iterator[bool]:
    inside = str(path.relative_to(hub)) if path.is_relative_to(hub) else ""
    if copy.is_symlink():
        if found := _SNAPSHOT.fullmatch(inside):
            blob = Path(os.path.normpath(path.parent / copy.readlink()))
            yield blob.parent == hub / found[1] / "blobs" and blob.is_file()
    elif found := _BLOB.fullmatch(inside):
        # A small file is named as git names it.
        is_gits = len(found[1]) == 40
        head = f"blob {copy.stat().st_size}\0".encode() if is_gits else b""
        yield _digest(copy, "sha1" if is_gits else "sha256", head) == found[1]
    elif found := _REFERENCE.fullmatch(inside):
        yield copy.stat().st_size == 40 and (hub / found[1] / "snapshots" / copy.read_text()).is_dir()
    elif path.parent == checkpoints and (found := _CHECKPOINT.fullmatch(path.name)):
        yield _digest(copy, "sha256", b"").startswith(found[1])


def _digest(file: Path, algorithm: str, head: bytes) -> str:
    with file.open("rb") as data:
        return hashlib.file_digest(data, lambda: hashlib.new(algorithm, head)).hexdigest()
