"""Triton's and Warp's caches, where a file beside each code object says how its kernels are launched."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from launchfit.evidence.binary.inputs import InputFile, read_metadata
from launchfit.evidence.binary.library import CachedLaunch, Library
from launchfit.evidence.binary.limits import MIB, Damaged

SUFFIXES = (".json", ".meta", ".cu")

_LARGEST_JSON = MIB
_WARP_ARCHITECTURE = re.compile(r"\.sm\d+[af]?\Z")
_WARP_SMEM = "_smem_bytes"
_WARP_BLOCK = re.compile(rb"^#define WP_TILE_BLOCK_DIM ([1-9]\d{0,5})\b", re.MULTILINE)
_WARP_HEAD = 4096

_Positive = Annotated[int, msgspec.Meta(ge=1, le=1 << 20)]
_Bytes = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class _TritonMetadata(msgspec.Struct):
    num_warps: _Positive
    shared: _Bytes
    warp_size: _Positive | None = None


def stem(path: str) -> str:
    """Returns the path prefix that the files of one cache entry share."""
    return _WARP_ARCHITECTURE.sub("", posixpath.splitext(path)[0])


def add_launches(libraries: Sequence[Library], entries: Sequence[InputFile]) -> list[Library]:
    """Gives cached kernels their launches, and drops the PTX that Triton keeps but never loads."""
    files = {entry.path: entry for entry in entries}
    for library in libraries:
        if library.loose and not library.cache:
            _add_triton_launch(library, files)
            _add_warp_launch(library, files)
    compiled = {
        stem(library.file) for library in libraries if library.cache == "Triton" and not _is_portable(library)
    }
    return [
        library for library in libraries if not (_is_portable(library) and stem(library.file) in compiled)
    ]


def _is_portable(library: Library) -> bool:
    return library.loose and library.modules[0].images[0].code.portable


def _add_triton_launch(library: Library, files: Mapping[str, InputFile]) -> None:
    beside = files.get(posixpath.splitext(library.file)[0] + ".json")
    if beside is None or beside.size > _LARGEST_JSON:
        return
    [module] = library.modules
    try:
        # A file that is cut short may have lost the very key that marks it, so parse before looking.
        fields = _parsed(beside, library)
        if "num_warps" not in fields:
            return
        metadata = msgspec.convert(fields, _TritonMetadata)
    except (Damaged, ValueError, RecursionError) as error:
        if not _is_portable(library):
            _add_metadata_problem(library, beside, error)
        return
    # Early versions leave the warp size out.
    lanes = metadata.warp_size or (64 if module.images[0].code.architecture.startswith("gfx9") else 32)
    library.cache, module.launch = "Triton", CachedLaunch(metadata.num_warps * lanes, metadata.shared)


def _add_warp_launch(library: Library, files: Mapping[str, InputFile]) -> None:
    beside = files.get(stem(library.file) + ".meta")
    if beside is None or not posixpath.basename(library.file).startswith("wp_"):
        return
    library.cache = "Warp"
    try:
        sizes = {key: size for key, size in _parsed(beside, library).items() if key.endswith(_WARP_SMEM)}
        smem = msgspec.convert(sizes, dict[str, _Bytes])
        # Warp compiles a module for one block size, which only the source that it keeps records.
        source = files.get(stem(library.file) + ".cu")
        block = _WARP_BLOCK.search(source.start(_WARP_HEAD)) if source else None
    except (Damaged, ValueError, RecursionError) as error:
        _add_metadata_problem(library, beside, error)
        return
    by_kernel = {key.removesuffix(_WARP_SMEM): size for key, size in smem.items()}
    library.modules[0].launch = CachedLaunch(int(block[1]) if block else None, smem_by_kernel=by_kernel)


def _parsed(file: InputFile, library: Library) -> dict[str, Any]:
    fields = json.loads(read_metadata(file, library))
    return fields if isinstance(fields, dict) else {}


def _add_metadata_problem(library: Library, file: InputFile, error: Exception) -> None:
    library.add_problem(file.path, Damaged(f"the metadata beside this kernel cannot be read: {error}"))
