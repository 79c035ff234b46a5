"""Finds the device code in host files: ELF and PE libraries, programs and objects."""

import re
from collections.abc import Callable, Iterator
from struct import Struct
from typing import NamedTuple

import stringzilla

from launchfit.evidence.binary import amdgpu, bundle, cubin, elf, fatbin
from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.limits import ITEM_COST, MIB, Damaged
from launchfit.evidence.binary.packing import Payload
from launchfit.evidence.binary.window import Window

# PE cuts section names to eight bytes.
_LINKED = (".nv_fatbin", ".nv_fatb")
_UNLINKED = ("__nv_relfatbin", "__nv_rel")
_USUAL = (*_LINKED, *_UNLINKED, ".hip_fatbin", ".hip_fat")
_NO_DEVICE_CODE = (".eh_frame", ".gcc_except_table", ".pdata", ".reloc")
_BITCODE = ("__CLANG_OFFLOAD_BUNDLE__hip", ".llvm.offloading")

_PE_POINTER = Struct("<60xI")
_PE_HEADER = Struct("<4sHH12xH2x")
_PE_SECTION = Struct("<8sI4xII12xI")
_PE_CODE = 0x20

_ELF_HOSTS = {21: "ppc64le", 62: "x86-64", 183: "aarch64"}
_PE_HOSTS = {0x8664: "x86-64", 0xAA64: "aarch64"}

_CHUNK = 4 * MIB
_NOT_ZERO = re.compile(rb"[^\0]")


class _Region(NamedTuple):
    name: str
    offset: int
    size: int
    data: bool
    """True if it is loaded and is not host code, so that device code may hide in it."""


def read_code_object(window: Window, offset: int, limit: int, module: Module, library: Library) -> int:
    """Adds the bare cubin or AMD code object at `offset` to the module, and returns where it ends."""
    header = elf.read_header(window, offset)
    window.require(offset, header.end, "the code object")
    window.allowance.spend(ITEM_COST + header.end)
    # If the whole file is one code object, the bytes after its tables belong to it too.
    size = header.end if offset else limit
    identify = cubin.identify if header.machine == elf.CUDA else amdgpu.identify
    code = identify(window.part(window.path, offset, size))
    module.images.append(Image(code, Payload(window, offset, size, "stored", size), 0, size))
    return offset + max(size, elf.HEADER.size)


def is_code_object(window: Window, offset: int) -> bool:
    start = window.peek(offset, 20)
    return start.startswith(elf.MAGIC) and int.from_bytes(start[18:], "little") in (elf.CUDA, elf.AMDGPU)


def _is_whole_code_object(window: Window, offset: int) -> bool:
    """Returns whether a complete code object starts here.

    Programs that write cubins hold bare headers to start from.
    """
    if not is_code_object(window, offset):
        return False
    try:
        header = elf.read_header(window, offset)
        names_at = offset + header.sections_at + header.names_index * elf.SECTION.size
        names = elf.Section._make(window.unpack(elf.SECTION, names_at, "the section table"))
    except Damaged:
        return False
    return names.type == elf.STRTAB and names.offset + names.size <= header.end


class _Format(NamedTuple):
    magic: bytes
    looks_real: Callable[[Window, int], bool]
    read: Callable[[Window, int, int, Module, Library], int]


_FORMATS = (
    _Format(fatbin.MAGIC, fatbin.looks_real, fatbin.read),
    _Format(bundle.MAGIC, bundle.looks_real, bundle.read),
    _Format(bundle.COMPRESSED_MAGIC, bundle.looks_real, bundle.read_compressed),
    _Format(elf.MAGIC, _is_whole_code_object, read_code_object),
)
_LONGEST_MAGIC = max(len(entry.magic) for entry in _FORMATS)


def read(window: Window, library: Library) -> None:
    """Adds a host file's modules to the library. A file of another kind is searched from end to end."""
    try:
        regions = _regions(window, library)
    except Damaged as error:
        # A truncated ELF file loses its section table first, and its device code is still there.
        library.add_problem(window.path, error)
        regions = []
    if not regions:
        search(window, 0, window.size, None, library)
        return
    # A linked library may keep its unlinked code too. The driver never sees that copy.
    linked = any(region.name in _LINKED for region in regions)
    for name, offset, size, data in regions:
        if name in _USUAL or data:
            window.allowance.spend(min(size, window.size))
        if name not in _USUAL:
            if data:
                search(window, offset, min(offset + size, window.size), name, library)
        elif not (linked and name in _UNLINKED):
            read_run(window, offset, offset + size, library)


def read_run(window: Window, position: int, limit: int, library: Library) -> None:
    """Reads fatbins or bundles that follow each other, with only zeros between them."""
    try:
        while position < limit:
            start = window.read(position, min(_LONGEST_MAGIC, limit - position), "device code")
            if not start[0]:
                position = _skip_zeros(window, position, limit)
                continue
            entry = next((entry for entry in _FORMATS if start.startswith(entry.magic)), None)
            if entry is None:
                raise Damaged("corrupt: a fatbin or a bundle should start here", position)
            position = _read_module(entry, window, position, limit, None, library)
    except Damaged as error:
        library.add_problem(window.path, error)
        search(window, position + 1, min(limit, window.size), None, library)


def search(window: Window, start: int, limit: int, section: str | None, library: Library) -> None:
    """Reads whatever device code lies between other data."""
    position = start
    while position < limit:
        chunk_at = position
        chunk = window.peek(chunk_at, min(_CHUNK + _LONGEST_MAGIC, limit - chunk_at))
        for offset, entry in sorted(_occurrences(chunk, window)):
            at = chunk_at + offset
            if at < position or not entry.looks_real(window, at):
                continue
            try:
                position = _read_module(entry, window, at, limit, section, library)
            except Damaged as error:
                position = at + 1
                library.add_problem(window.path, error)
        position = max(position, chunk_at + _CHUNK)


def _occurrences(chunk: bytes, window: Window) -> Iterator[tuple[int, _Format]]:
    for entry in _FORMATS:
        found = stringzilla.find(chunk, entry.magic)
        while 0 <= found < _CHUNK:
            window.allowance.spend(ITEM_COST)
            yield found, entry
            found = stringzilla.find(chunk, entry.magic, found + 1)


def _read_module(
    entry: _Format, window: Window, at: int, limit: int, section: str | None, library: Library
) -> int:
    module = Module(window.path, at, section=section)
    window.allowance.spend(ITEM_COST // 8)
    try:
        return entry.read(window, at, min(limit, window.size), module, library)
    finally:
        if module.images or module.opaque:
            library.modules.append(module)


def _skip_zeros(window: Window, position: int, limit: int) -> int:
    step = 4096
    while position < limit:
        chunk = window.read(
            position, min(step, limit - position, max(1, window.size - position)), "device code"
        )
        if found := _NOT_ZERO.search(chunk):
            return position + found.start()
        position += len(chunk)
        step = min(2 * step, _CHUNK)
    return limit


def _regions(window: Window, library: Library) -> list[_Region]:
    start = window.peek(0, len(elf.MAGIC))
    if start == elf.MAGIC:
        return _elf_regions(window, library)
    return _pe_regions(window, library) if start.startswith(b"MZ") else []


def _elf_regions(window: Window, library: Library) -> list[_Region]:
    header = elf.read_header(window)
    library.host = _ELF_HOSTS.get(header.machine)
    sections = elf.read_sections(window, header)
    if not sections:
        return []
    names = elf.read_table(window, elf.section_at(sections, header.names_index), "the section names")
    regions = []
    for section in sections:
        name = elf.section_name(names, section)
        if name.startswith(_BITCODE):
            library.unread["unlinked offload code"] += 1
        elif section.type == elf.NOBITS:
            if name in _USUAL:
                library.unread["code that was moved to another file"] += 1
        else:
            loaded = section.flags & (elf.ALLOCATED | elf.EXECUTABLE) == elf.ALLOCATED
            data = loaded and section.type == elf.PROGBITS and not name.startswith(_NO_DEVICE_CODE)
            regions.append(_Region(name, section.offset, section.size, data))
    return regions


def _pe_regions(window: Window, library: Library) -> list[_Region]:
    at = window.unpack(_PE_POINTER, 0, "the DOS header")[0]
    signature, machine, count, optional_size = window.unpack(_PE_HEADER, at, "the PE header")
    if signature != b"PE\0\0":
        return []
    library.host = _PE_HOSTS.get(machine)
    table = window.read(at + _PE_HEADER.size + optional_size, count * _PE_SECTION.size, "the section table")
    regions = []
    for raw_name, virtual_size, size, offset, flags in _PE_SECTION.iter_unpack(table):
        name = raw_name.rstrip(b"\0").decode(errors="replace")
        data = not flags & _PE_CODE and name not in _NO_DEVICE_CODE
        regions.append(_Region(name, offset, min(virtual_size or size, size), data))
    return regions


def is_host_file(start: bytes) -> bool:
    """Returns whether a file that begins so is ELF, PE or a COFF object for x86-64 or Arm64."""
    if start.startswith(b"MZ"):
        return len(start) >= _PE_POINTER.size and start.startswith(
            b"PE\0\0", _PE_POINTER.unpack_from(start)[0]
        )
    return start.startswith((b"\x7fELF", b"\x64\x86", b"\x64\xaa", b"\0\0\xff\xff\2\0"))
