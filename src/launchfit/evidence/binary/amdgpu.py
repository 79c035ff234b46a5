"""AMD's code object: an ELF file whose note describes each kernel. See LLVM's AMDGPU guide."""

import re
from collections.abc import Iterator
from struct import Struct
from typing import Annotated, Literal, TypeVar

import msgspec

from launchfit.evidence.binary import elf
from launchfit.evidence.binary.limits import MAX_METADATA, Damaged, check_size
from launchfit.evidence.binary.packing import Buffer
from launchfit.evidence.binary.window import Window
from launchfit.model.code import Code, Contents, Figures, Stub
from launchfit.model.kernel import Kernel

_NOTE = Struct("<III")
_METADATA_NOTE = 32
_DESCRIPTOR = Struct("<16xq24xI12x")
_FIRST_WITH_MODES = 2
"""The ABI version of code object v4, from which a feature can be on, off or either."""
_STUBS_TO_GFX10: dict[bytes, Stub] = {b"\0\0\x81\xbf": "empty", b"\2\0\x92\xbf": "trap"}
_STUBS_FROM_GFX11: dict[bytes, Stub] = {b"\0\0\xb0\xbf": "empty", b"\2\0\x90\xbf": "trap"}
_GFX1250_PROLOGUE = b"\x41\x06\x80\xb9\1\0\0\0"
"""The `s_setreg` instruction that every gfx1250 kernel starts with."""
_NO_SUCH_WAVES = {32: "gfx[6-9]", 64: "gfx12-?5"}

# EF_AMDGPU_MACH from 0x20 up; a dash is a reserved value.
_PROCESSORS = """
    600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950
    - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - 1154 1153 12-generic 1251 12-5-generic
    1172 1170 1171 9-4-generic
""".split()  # noqa: SIM905

_Note = TypeVar("_Note")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
_Extent = Annotated[int, msgspec.Meta(ge=1, lt=1 << 32)]


class _KernelNote(msgspec.Struct, rename=lambda name: f".{name}"):
    name: str
    symbol: str
    vgpr_count: _Count
    sgpr_count: _Count
    group_segment_fixed_size: _Count
    private_segment_fixed_size: _Count
    wavefront_size: Literal[32, 64]
    max_flat_workgroup_size: _Extent = 1024
    vgpr_spill_count: _Count = 0
    reqd_workgroup_size: tuple[_Count, _Count, _Count] | None = None


class _Argument(msgspec.Struct, rename=lambda name: f".{name}"):
    offset: _Count
    size: _Count
    value_kind: str
    actual_access: str = ""


class _KernelArguments(msgspec.Struct, rename=lambda name: f".{name}"):
    name: str
    args: list[_Argument] = []


class _ArgumentsNote(msgspec.Struct, rename=lambda name: f"amdhsa.{name}"):
    kernels: list[_KernelArguments] = []


class _CodeObjectNote(msgspec.Struct, rename=lambda name: f"amdhsa.{name}"):
    kernels: list[_KernelNote] = []
    target: str = ""


def identify(window: Window) -> Code:
    """Returns the architecture of a bare code object. In a bundle, the index says it."""
    header = elf.read_header(window)
    name = _processor(header)
    if name is None:
        notes = _metadata(window, elf.read_sections(window, header), _CodeObjectNote)
        named = re.search(r"gfx[0-9a-z-]{1,20}", notes[0].target) if notes else None
        name = named[0] if named else f"gfx-{header.flags & 0xFF:#x}"
    if header.abi_version >= _FIRST_WITH_MODES:
        for feature, mode in (("sramecc", header.flags >> 10 & 3), ("xnack", header.flags >> 8 & 3)):
            name += {2: f":{feature}-", 3: f":{feature}+"}.get(mode, "")
    return Code(name)


def read(data: Buffer, size: int, architecture: str) -> Contents | None:
    """Returns the kernels of an AMD code object.

    The result is None if it has no metadata note, as with LLVM bitcode and code objects before version 3.
    """
    if data[: min(4, size)] == b"BC\xc0\xde":
        return None
    window = Window.of_buffer(data, size)
    header = elf.read_header(window)
    if header.machine != elf.AMDGPU:
        raise Damaged("not an AMD code object")
    sections = elf.read_sections(window, header)
    notes = _metadata(window, sections, _CodeObjectNote)
    if not notes:
        return None
    linked = header.type != elf.RELOCATABLE
    processor = _processor(header) or ""
    stubs = _STUBS_FROM_GFX11 if re.match(r"gfx1[1-9]", processor) else _STUBS_TO_GFX10
    descriptors = _descriptor_places(window, sections)
    code = next((section for section in sections if section.flags & elf.EXECUTABLE), None)
    kernels = {}
    for note in (kernel for metadata in notes for kernel in metadata.kernels):
        if re.match(_NO_SUCH_WAVES[note.wavefront_size], architecture):
            raise Damaged(f"{architecture} has no waves of {note.wavefront_size}")
        allocated, stub = 0, None
        if place := descriptors.get(note.symbol.encode()):
            entry, resources = window.unpack(_DESCRIPTOR, place[0], "a kernel descriptor")
            allocated = ((resources & 63) + 1) * _register_granule(processor, note.wavefront_size)
            if linked and code and 0 <= (within := place[1] + entry - code.address) < code.size:
                start = window.peek(code.offset + within, 12)
                stub = stubs.get(start[8:] if start.startswith(_GFX1250_PROLOGUE) else start[:4])
        kernels[note.name] = _figures(note, allocated, stub)
    return Contents(kernels, linked=linked)


def parameters(data: bytes) -> dict[str, list[tuple[int, int, bool]]]:
    """Returns each kernel's own parameters: the offset, the size, and whether it is only read through."""
    window = Window.of_buffer(data, len(data))
    notes = _metadata(window, elf.read_sections(window, elf.read_header(window)), _ArgumentsNote)
    return {
        kernel.name: [
            (argument.offset, argument.size, argument.actual_access == "read_only")
            for argument in kernel.args
            if not argument.value_kind.startswith("hidden")
        ]
        for note in notes
        for kernel in note.kernels
    }


def _figures(note: _KernelNote, allocated: int, stub: Stub | None) -> Figures:
    required = note.reqd_workgroup_size
    kernel = Kernel(
        # A limit on waves makes the compiler allocate more registers than it uses.
        registers=max(note.vgpr_count, allocated),
        static_smem=note.group_segment_fixed_size,
        launch_bound=note.max_flat_workgroup_size,
        required_block=required if required and all(required) else None,
        scalar_registers=note.sgpr_count,
        wave_size=note.wavefront_size,
    )
    spill_bytes = 4 * note.vgpr_spill_count
    return Figures(
        kernel, note.vgpr_count, note.private_segment_fixed_size, spill_bytes, kernel.launch_bound, stub
    )


def _processor(header: elf.Header) -> str | None:
    index = (header.flags & 0xFF) - 0x20
    return f"gfx{_PROCESSORS[index]}" if 0 <= index < len(_PROCESSORS) and _PROCESSORS[index] != "-" else None


def _register_granule(processor: str, wave_size: int) -> int:
    """Returns how many VGPRs one unit of the descriptor's count stands for."""
    if processor.startswith(("gfx125", "gfx12-5")):
        return 16
    return 8 if wave_size == 32 or processor.startswith(("gfx90a", "gfx94", "gfx95", "gfx9-4")) else 4


def _metadata(window: Window, sections: list[elf.Section], kind: type[_Note]) -> list[_Note]:
    """Returns the decoded metadata notes.

    Code objects that were linked from assembly have a note for each kernel.
    """
    notes = [section for section in sections if section.type == elf.NOTE]
    check_size("notes", sum(section.size for section in notes), MAX_METADATA)
    found = []
    for section in notes:
        for description in _descriptions(elf.read_table(window, section, "a note")):
            try:
                found.append(msgspec.msgpack.decode(description, type=kind))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise Damaged(f"corrupt kernel metadata ({error})", section.offset) from error
    return found


def _descriptions(notes: bytes) -> Iterator[bytes]:
    position = 0
    while position + _NOTE.size <= len(notes):
        name_size, size, kind = _NOTE.unpack_from(notes, position)
        if not name_size:
            return
        start = position + _NOTE.size + name_size + -name_size % 4
        if kind == _METADATA_NOTE and notes.startswith(b"AMDGPU\0", position + _NOTE.size):
            yield notes[start : start + size]
        position = start + size + -size % 4


def _descriptor_places(window: Window, sections: list[elf.Section]) -> dict[bytes, tuple[int, int]]:
    """Returns the file offset and the address of each kernel descriptor, by symbol."""
    table = next((section for section in sections if section.type in (elf.DYNSYM, elf.SYMTAB)), None)
    if table is None:
        return {}
    symbols = elf.read_table(window, table, "the symbol table")
    names = elf.read_table(window, elf.section_at(sections, table.link), "the string table")
    name_bytes_left = 2 * len(names)
    places = {}
    whole = len(symbols) - len(symbols) % elf.SYMBOL.size
    for name_at, _, _, index, address, size in elf.SYMBOL.iter_unpack(symbols[:whole]):
        if size == _DESCRIPTOR.size and 0 < index < len(sections):
            name = names[name_at : names.find(0, name_at)]
            name_bytes_left -= len(name)
            if name_bytes_left < 0:
                raise Damaged("the symbols' names overlap", table.offset)
            places[name] = sections[index].offset + address - sections[index].address, address
    return places
