"""NVIDIA's cubin: an ELF file with a code section and an attribute section for each function."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import add, rshift
from struct import Struct
from typing import NamedTuple

from launchfit.evidence.binary import cubin_attributes as attributes
from launchfit.evidence.binary import elf, sass
from launchfit.evidence.binary.cubin_names import read_names
from launchfit.evidence.binary.limits import MAX_METADATA, Damaged, check_size
from launchfit.evidence.binary.packing import Buffer
from launchfit.evidence.binary.window import Window
from launchfit.model.code import Code, Contents, Figures, Stub, Version
from launchfit.model.kernel import Kernel

_SYMBOL_SIZE, _OTHER_BYTE = elf.SYMBOL.size, 5

_INFO, _COMPAT = 0x70000000, 0x70000086
_SHARED = b".nv.shared."
_WRITABLE = 1
_IS_KERNEL = 0x10
_UNKNOWN_STACK = 0xFFFFFFFF
_ARCH_SPECIFIC_RECORD = 9
_RESERVED_SMEM = 1024
_FIRST_WITH_RESERVE = 90
_RELEASE = re.compile(rb"release (\d\d?)\.(\d\d?),")
_FAMILY_OPTION = re.compile(rb"-arch sm_\d+f")


def identify(window: Window) -> Code:
    """Returns the architecture of a bare cubin. In a fatbin, the entry says it."""
    header = elf.read_header(window)
    name = f"sm_{_number(header)}"
    if header.flags & (0x8 if header.abi_version >= 8 else 0x800):
        return Code(name + "a")
    sections = elf.read_sections(window, header)
    compat = next((section for section in sections if section.type == _COMPAT), None)
    if compat is not None:
        values = dict(attributes.records(elf.read_table(window, compat, "an attribute section")))
        if values.get(_ARCH_SPECIFIC_RECORD, b"").startswith(b"\1"):
            return Code(name + "a")
    # Only the recorded ptxas command line shows a family build.
    note = next((section for section in sections if section.type == elf.NOTE), None)
    if note is not None and _FAMILY_OPTION.search(elf.read_table(window, note, "a note")):
        return Code(name + "f")
    return Code(name)


def read(data: Buffer, size: int, *, ceilings_only: bool = False) -> Contents:
    """Returns the kernels of the cubin in the first `size` bytes.

    With `ceilings_only`, it skips the figures that do not affect a kernel's largest block.
    """
    window = Window.of_buffer(data, size)
    header = elf.read_header(window)
    if header.machine != elf.CUDA:
        raise Damaged("not a cubin")
    layout = _Layout(data, window, header)
    toolkit = None if ceilings_only else layout.toolkit()
    return Contents(layout.kernels(ceilings_only), toolkit, linked=header.type != elf.RELOCATABLE)


def _number(header: elf.Header) -> int:
    return (header.flags >> 8 if header.abi_version >= 8 else header.flags) & 0xFF


class _View(NamedTuple):
    """Selects one kind of section and some of its fields. One byte of a header rules most sections out."""

    byte: int
    mask: bytes
    fields: Struct


def _view(byte: int, test: Callable[[int], object], fields: str) -> _View:
    return _View(byte, bytes(bool(test(value)) for value in range(256)), Struct(fields))


_TYPE_BYTE, _FLAGS_BYTE = 4, 8
_TABLES = _view(_TYPE_BYTE, lambda byte: byte in (elf.SYMTAB, elf.NOTE), elf.SECTION.format)
_INFOS = _view(_TYPE_BYTE, lambda byte: byte == _INFO & 0xFF, "<4xI16xQQ4xI16x")
_CODE = _view(_FLAGS_BYTE, lambda byte: byte & elf.EXECUTABLE, "<4xI2xH12xQQ4xI16x")
_WRITABLES = _view(_FLAGS_BYTE, lambda byte: byte & _WRITABLE, "<I28xQ4xI16x")


class _Layout:
    """A cubin's sections. PyTorch has 145,000 kernels, so they go through `map` a column at a time."""

    def __init__(self, data: Buffer, window: Window, header: elf.Header) -> None:
        self._data = data
        self._window = window
        self._header = header
        self._table = elf.section_table(window, header)
        self._tables = list(map(elf.Section._make, self._select(_TABLES)[1]))

    def _select(self, view: _View) -> tuple[Iterator[int], Iterator[tuple[int, ...]]]:
        """Returns the indexes and the fields of the sections that a view selects.

        Sections of one kind usually lie together.
        """
        step = elf.SECTION.size
        chosen = self._table[view.byte :: step].translate(view.mask)
        first, end = max(0, chosen.find(1)), chosen.rfind(1) + 1
        rows = view.fields.iter_unpack(memoryview(self._table)[first * step : end * step])
        return compress(range(first, end), chosen[first:end]), compress(rows, chosen[first:end])

    def _section(self, index: int) -> elf.Section:
        if index >= self._header.section_count:
            raise Damaged(f"section {index} is referred to, but there are only {self._header.section_count}")
        return elf.Section._make(elf.SECTION.unpack_from(self._table, index * elf.SECTION.size))

    def toolkit(self) -> Version | None:
        if self._header.abi_version < 8:
            return divmod(self._header.version, 10) if 50 <= self._header.version < 130 else None
        notes = [self._window.peek(table.offset, 256) for table in self._tables[:4] if table.type == elf.NOTE]
        release = _RELEASE.search(b"".join(notes))
        return (int(release[1]), int(release[2])) if release else None

    def _attribute_spans(self, indexes: Sequence[int]) -> tuple[list[int], list[int]]:
        """Returns where the attributes of these code sections start and end.

        Index 0 stands for the module.
        """
        rows = {row[3]: row for row in self._select(_INFOS)[1] if row[0] == _INFO}
        _, starts, sizes, _ = zip(*map(rows.get, indexes, repeat((0, 0, 0, 0))), strict=True)
        ends = list(map(add, starts, sizes))
        if max(ends) > self._window.size:
            raise Damaged("an attribute section lies outside the cubin")
        check_size("attribute sections", sum(sizes), min(MAX_METADATA, self._window.size))
        return list(starts), ends

    def _shared_sizes(self) -> dict[int, int]:
        """Maps a code section's index to its kernel's bytes of static shared memory.

        Shared memory sections come in three types, so only the name identifies one.
        """
        data, names = self._data, self._section(self._header.names_index)
        self._window.require(names.offset, names.size, "the section names")
        first, last = names.offset, names.offset + len(_SHARED)
        linked = self._header.type != elf.RELOCATABLE
        reserved = _RESERVED_SMEM if linked and _number(self._header) >= _FIRST_WITH_RESERVE else 0
        return {
            info: size - reserved
            for name_at, size, info in self._select(_WRITABLES)[1]
            if size > reserved and name_at < names.size and data[first + name_at : last + name_at] == _SHARED
        }

    def _names(self, table: elf.Section, symbol_table: bytes, symbols: Iterable[int]) -> Sequence[str]:
        self._window.require(table.offset, table.size, "the string table")
        places = memoryview(symbol_table)[: len(symbol_table) & ~3].cast("I")[:: _SYMBOL_SIZE // 4]
        starts = list(map(add, map(places.__getitem__, symbols), repeat(table.offset)))
        return read_names(self._data, starts, table.offset + table.size, 2 * table.size)

    def _stubs(self, offsets: Sequence[int], sizes: Sequence[int]) -> list[Stub | None]:
        if max(map(add, offsets, sizes)) > self._window.size:
            raise Damaged("a code section lies outside the cubin")
        data = self._data
        longest = sass.LONGEST_STUB if _number(self._header) >= sass.FIRST_ARCHITECTURE else -1
        return [
            sass.stub_kind(data[offset : offset + size]) if size <= longest else None
            for offset, size in zip(offsets, sizes, strict=True)
        ]

    def kernels(self, ceilings_only: bool) -> dict[str, Figures]:
        sections, chosen = self._select(_CODE)
        if not (rows := list(chosen)):
            return {}
        symbol_table = next((section for section in self._tables if section.type == elf.SYMTAB), None)
        if symbol_table is None:
            raise Damaged("the cubin has code but no symbol table")
        table = elf.read_table(self._window, symbol_table, "the symbol table")
        others = table[_OTHER_BYTE::_SYMBOL_SIZE]
        try:
            wanted = [row[0] == elf.PROGBITS and others[row[4] & 0xFFFFFF] & _IS_KERNEL for row in rows]
        except IndexError:
            raise Damaged("a code section's symbol is not in the symbol table") from None
        if not (indexes := list(compress(sections, wanted))):
            return {}
        _, flags, offsets, sizes, infos = zip(*compress(rows, wanted), strict=True)
        symbols = [info & 0xFFFFFF for info in infos]
        (module_start, *starts), (module_end, *ends) = self._attribute_spans([0, *indexes])
        values = attributes.symbol_records(self._data[module_start:module_end])
        stacks: Iterable[int] = repeat(_UNKNOWN_STACK)
        smem: Iterable[int] = repeat(0)
        if not ceilings_only:
            stacks = map(attributes.by_symbol(values, attributes.STACK).get, symbols, repeat(0))
            smem = map(self._shared_sizes().get, indexes, repeat(0))
        registers = attributes.by_symbol(values, attributes.REGISTERS)
        figures = map(
            _figures,
            map(registers.get, symbols, map(rshift, infos, repeat(24))),
            stacks,
            smem,
            flags,
            attributes.launch_records(self._data, starts, ends),
            self._stubs(offsets, sizes),
            map(int.bit_length, sizes),
        )
        names = self._names(self._section(symbol_table.link), table, symbols)
        return dict(zip(names, figures, strict=True))


@lru_cache(maxsize=1 << 15)
def _figures(
    registers: int,
    stack: int,
    smem: int,
    flags: int,
    records: attributes.Found,
    stub: Stub | None,
    code_size_bits: int,
) -> Figures:
    """Returns a kernel's figures.

    `flags` is the upper half of the code section's flags, where CUDA 12 keeps the barrier count.
    """
    launch = attributes.launch_attributes(records)
    kernel = Kernel(
        registers=registers,
        static_smem=smem,
        barriers=flags >> 4 & 0x7F if launch.barriers is None else launch.barriers,
        launch_bound=launch.launch_bound,
        required_block=launch.required_block,
        required_cluster=launch.required_cluster,
        max_cluster_size=launch.max_cluster_size,
    )
    known_stack = None if stack == _UNKNOWN_STACK else stack
    return Figures(kernel, registers, known_stack, None, launch.launch_bound, stub, code_size_bits)
