"""The 64-bit little-endian ELF layout that host files, cubins and AMD code objects share."""

from struct import Struct
from typing import NamedTuple

from launchfit.evidence.binary.limits import MAX_METADATA, MAX_SECTIONS, Damaged, check_size
from launchfit.evidence.binary.window import Window

MAGIC = b"\x7fELF\x02\x01\x01"
CUDA, AMDGPU = 190, 224
RELOCATABLE = 1
PROGBITS, SYMTAB, STRTAB, NOTE, NOBITS, DYNSYM = 1, 2, 3, 7, 8, 11
ALLOCATED, EXECUTABLE = 2, 4

HEADER = Struct("<7xBB7xHHI8xQQI2xHH2xHH")
SECTION = Struct("<IIQQQQII16x")
SYMBOL = Struct("<IBBHQQ")

_EXTENDED_INDEX = 0xFFFF
_LONGEST_SECTION_NAME = 128


class Header(NamedTuple):
    os_abi: int
    abi_version: int
    type: int
    machine: int
    version: int
    segments_at: int
    sections_at: int
    flags: int
    segment_size: int
    segment_count: int
    section_count: int
    names_index: int

    @property
    def end(self) -> int:
        """Returns where a device ELF file ends: one of its two tables comes last."""
        sections_end = self.sections_at + self.section_count * SECTION.size
        return max(sections_end, self.segments_at + self.segment_count * self.segment_size)


class Section(NamedTuple):
    name_at: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


def read_header(window: Window, offset: int = 0) -> Header:
    """Returns the header, with the counts that do not fit in it fetched from section 0."""
    data = window.read(offset, HEADER.size, "the ELF header")
    if not data.startswith(MAGIC):
        raise Damaged("not a 64-bit little-endian ELF file", offset)
    header = Header._make(HEADER.unpack(data))
    if header.sections_at and (not header.section_count or header.names_index == _EXTENDED_INDEX):
        first = Section._make(window.unpack(SECTION, offset + header.sections_at, "the section table"))
        header = header._replace(
            section_count=header.section_count or first.size,
            names_index=first.link if header.names_index == _EXTENDED_INDEX else header.names_index,
        )
    if header.section_count > MAX_SECTIONS:
        raise Damaged(f"{header.section_count:,} sections are over the limit of {MAX_SECTIONS:,}", offset)
    return header


def section_table(window: Window, header: Header) -> bytes:
    return window.read(header.sections_at, header.section_count * SECTION.size, "the section table")


def read_sections(window: Window, header: Header) -> list[Section]:
    return [Section._make(fields) for fields in SECTION.iter_unpack(section_table(window, header))]


def read_table(window: Window, section: Section, what: str) -> bytes:
    """Returns the bytes of a section of names, symbols or notes."""
    check_size(what, section.size, MAX_METADATA, section.offset)
    return window.read(section.offset, section.size, what)


def section_at(sections: list[Section], index: int) -> Section:
    if index >= len(sections):
        raise Damaged(f"section {index} is referred to, but there are only {len(sections)}")
    return sections[index]


def section_name(names: bytes, section: Section) -> str:
    name = names[section.name_at : section.name_at + _LONGEST_SECTION_NAME]
    return name.partition(b"\0")[0].decode(errors="replace")
