"""Reads what a loader needs from a code object besides figures: parameters, variables and versions."""

from functools import cached_property
from struct import Struct
from typing import NamedTuple

from launchfit.evidence.binary import amdgpu, cubin_attributes, elf
from launchfit.evidence.binary.window import Window

_PARAMETER = Struct("<4xHHI")
_SMALL_PARAMETER, _LARGE_PARAMETER = 0x17, 0x45
_VERSION_NOTES = (".note.nv.cuinfo", ".note.nv.cuver")
_VIRTUAL_ARCHITECTURE = Struct("<26xH")


class Parameter(NamedTuple):
    offset: int
    size: int
    is_read_only: bool = False


class Variable(NamedTuple):
    size: int
    initial: bytes
    """The initial bytes, which are empty for a variable that starts as zeros."""


class Interface:
    """The parameters, variables and version of a cubin or an AMD code object."""

    def __init__(self, data: bytes) -> None:
        self._data, self._window = data, Window.of_buffer(data, len(data))
        self._header = elf.read_header(self._window)
        self._sections = elf.read_sections(self._window, self._header)

    def _table(self, index: int) -> bytes:
        return elf.read_table(self._window, elf.section_at(self._sections, index), "a table")

    @cached_property
    def _by_name(self) -> dict[str, int]:
        names = self._table(self._header.names_index)
        return {_name_at(names, section.name_at): index for index, section in enumerate(self._sections)}

    @cached_property
    def _amd_parameters(self) -> dict[str, list[tuple[int, int, bool]]]:
        return amdgpu.parameters(self._data)

    def parameters(self, symbol: str) -> list[Parameter]:
        if self._header.machine == elf.AMDGPU:
            return list(map(Parameter._make, self._amd_parameters.get(symbol, ())))
        index, found = self._by_name.get(f".nv.info.{symbol}"), {}
        for kind, value in cubin_attributes.records(self._table(index) if index else b""):
            if kind in (_SMALL_PARAMETER, _LARGE_PARAMETER) and len(value) == _PARAMETER.size:
                ordinal, offset, word = _PARAMETER.unpack(value)
                found[ordinal] = Parameter(offset, word >> 18 if kind == _SMALL_PARAMETER else word & 0xFFFF)
        return [found[ordinal] for ordinal in sorted(found)]

    def variable(self, symbol: str) -> Variable | None:
        for index, section in enumerate(self._sections):
            if section.type in (elf.SYMTAB, elf.DYNSYM):
                symbols, names = self._table(index), self._table(section.link)
                whole = len(symbols) - len(symbols) % elf.SYMBOL.size
                for name_at, _, _, home, address, size in elf.SYMBOL.iter_unpack(symbols[:whole]):
                    if _name_at(names, name_at) == symbol:
                        return Variable(
                            size, self._contents(elf.section_at(self._sections, home), address, size)
                        )
        return None

    def _contents(self, section: elf.Section, address: int, size: int) -> bytes:
        if section.type != elf.PROGBITS:
            return b""
        return self._window.read(section.offset + address - section.address, size, "a variable")

    @cached_property
    def virtual_architecture(self) -> int:
        """Returns the number of the virtual architecture, such as 80 for a cubin built from `compute_80`."""
        for name in _VERSION_NOTES if self._header.abi_version >= 8 else ():
            if index := self._by_name.get(name):
                offset = self._sections[index].offset
                return int(self._window.unpack(_VIRTUAL_ARCHITECTURE, offset, "a note")[0])
        return self._header.flags >> 16 & 0xFF


def _name_at(names: bytes, start: int) -> str:
    return names[start : names.find(0, start)].decode(errors="replace")
