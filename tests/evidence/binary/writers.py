"""Builds odd binaries from a few lines of Python, so that the tests hold no blobs."""

import io
import struct
import tarfile
import zipfile
import zlib

import lz4.block
import zstandard

PROGBITS, SYMTAB, STRTAB, NOBITS, NV_INFO = 1, 2, 3, 8, 0x70000000
ALLOC = 2


def elf(sections, *, machine=62, abi=(0, 0), flags=0, version=1, kind=3, extended=False):
    """`sections` are (name, type, flags, data or size, link, info), numbered from 2."""
    names = b"\0.shstrtab\0" + b"".join(section[0].encode() + b"\0" for section in sections)
    rows = [(".shstrtab", STRTAB, 0, names, 0, 0), *sections]
    count = len(rows) + 1
    body, table, name_at = b"", struct.pack("<32xQI20x", count * extended, extended), 1
    for name, section_type, section_flags, data, link, info in rows:
        size = data if isinstance(data, int) else len(data)
        table += struct.pack(
            "<IIQ8xQQII16x", name_at, section_type, section_flags, 64 + len(body), size, link, info
        )
        body += b"" if isinstance(data, int) else data + bytes(-size % 8)
        name_at += len(name.encode()) + 1
    counts = (0, 0xFFFF) if extended else (count, 1)
    fields = (*abi, kind, machine, version, 64 + len(body), flags, 64, 64, *counts)
    return b"\x7fELF\2\1\1" + struct.pack("<BB7xHHI16xQIH4xHHH", *fields) + body + table


def attribute(identifier, *words):
    return struct.pack(f"<BBH{len(words)}I", 4, identifier, 4 * len(words), *words)


def kernel(name, registers=32, *, smem=0, stack=0, bound=None, size=1024, attributes=b""):
    if bound:
        attributes += attribute(0x05, bound, 1, 1)
    return {
        "name": name,
        "registers": registers,
        "smem": smem,
        "stack": stack,
        "size": size,
        "info": attributes,
    }


def cubin(number, *kernels, toolkit=120, old_style=False, extended=False, module_prefix=b""):
    """In CUDA 12's layout. `old_style` keeps the registers only in the code section's header."""
    names, symbols, module, sections = b"\0", bytes(24), module_prefix, []
    for index, k in enumerate(kernels, 1):
        symbols += struct.pack("<IBBH16x", len(names), 0x12, 0x10, 0)
        names += k["name"].encode() + b"\0"
        module += attribute(0x12, index, k["stack"]) + attribute(0x2F, index, k["registers"]) * (
            not old_style
        )
        text = 5 + len(sections)
        info = index | (k["registers"] << 24 if old_style else 0)
        sections.append((f".text.{k['name']}", PROGBITS, 6 | 1 << 20, b"\x11" * k["size"], 3, info))
        sections.append((f".nv.info.{k['name']}", NV_INFO, 0, k["info"], 3, text))
        if k["smem"]:
            raw = k["smem"] + 1024 * (number >= 90)
            sections.append((f".nv.shared.{k['name']}", PROGBITS if old_style else NOBITS, 3, raw, 0, text))
    head = [(".strtab", STRTAB, 0, names, 0, 0), (".symtab", SYMTAB, 0, symbols, 2, 0)]
    head.append((".nv.info", NV_INFO, 0, module, 3, 0))
    return elf(
        head + sections, machine=190, abi=(0x33, 7), flags=number, version=toolkit, kind=2, extended=extended
    )


def ptx(target, *entries, version="8.0"):
    body = "".join(f".visible .entry {name}()\n{{\n  bar.sync 0;\n  ret;\n}}\n" for name in entries)
    return f".version {version}\n.target {target}\n.address_size 64\n{body}".encode()


def entry(architecture, data, *, codec=None, kind=None, flags=0, ptx_version=(8, 0), unpacked_size=None):
    """`architecture` is such as `sm_90a` or `compute_80`."""
    portable = architecture.startswith("compute")
    flags |= {"a": 0x100000, "f": 0x200000}.get(architecture[-1], 0) | {"lz4": 0x2000, "zstd": 0x8000}.get(
        codec, 0
    )
    packed = {
        "lz4": lambda: lz4.block.compress(data, store_size=False),
        "zstd": lambda: zstandard.compress(data),
    }.get(codec, lambda: data)()
    padded = packed + bytes(-len(packed) % 8)
    major, minor = ptx_version if portable else (1, 7)
    sizes = (len(packed), unpacked_size or len(data)) if codec else (0, 0)
    number = int(architecture.partition("_")[2].rstrip("af"))
    fields = (
        kind or 2 - portable,
        0x101,
        64,
        len(padded),
        sizes[0],
        0,
        minor,
        major,
        number,
        flags | 0x11,
        sizes[1],
    )
    return struct.pack("<HHIQIIHHI8xQ8xQ", *fields) + padded


def fatbin(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def module(architectures, *kernels, toolkit=120, **options):
    """One fatbin with the same kernels for each of some architectures, given as one string."""
    entries = []
    for name in architectures.split():
        if name.startswith("compute"):
            data = ptx(name.replace("compute", "sm"), *(k["name"] for k in kernels))
        else:
            data = cubin(int(name[3:].rstrip("af")), *kernels, toolkit=toolkit)
        entries.append(entry(name, data, **options))
    return fatbin(*entries)


def library(*fatbins, **other_sections):
    """Other sections are named without their leading dot."""
    sections = {".nv_fatbin": b"".join(fatbins)} if fatbins else {}
    sections |= {name if name.startswith("__") else f".{name}": data for name, data in other_sections.items()}
    return elf([(name, PROGBITS, ALLOC, data, 0, 0) for name, data in sections.items()])


def dll(name, data):
    """The section's raw size is padded with bytes that are not part of it."""
    header = b"MZ" + bytes(58) + struct.pack("<I4sHH12xHH", 64, b"PE\0\0", 0x8664, 1, 0, 0)
    row = struct.pack("<8sI4xII12xI", name.encode(), len(data), len(data) + 64, len(header) + 40, 0x40000040)
    return header + row + data + b"\xcc" * 64


def bundle(items):
    position = 32 + sum(24 + len(name) for name in items)
    index, body = b"", b""
    for name, data in items.items():
        index += struct.pack("<QQQ", position + len(body), len(data), len(name)) + name.encode()
        body += data
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(items)) + index + body


def compressed_bundle(plain, version, method, *, unpacked_size=None):
    packed = zstandard.compress(plain) if method else zlib.compress(plain)
    size = unpacked_size or len(plain)
    sizes = {
        1: lambda: struct.pack("<I", size),
        2: lambda: struct.pack("<II", 24 + len(packed), size),
        3: lambda: struct.pack("<QQ", 32 + len(packed), size),
    }[version]()
    return b"CCOB" + struct.pack("<HH", version, method) + sizes + bytes(8) + packed


def spirv(*names):
    words = b"\x03\x02\x23\x07" + bytes(16) + struct.pack("<HHI", 17, 2, 6)
    for name in names:
        text = name.encode() + bytes(4 - len(name) % 4)
        words += struct.pack("<HHII", 15, 3 + len(text) // 4, 6, 1) + text
    return words


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method, 1)
    return buffer.getvalue()


def tarred(members, packing=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{'' if packing == 'zst' else packing}") as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return zstandard.compress(buffer.getvalue()) if packing == "zst" else buffer.getvalue()


def distribution(name, version, members, requires=()):
    """A wheel's files, or those that installing it leaves."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = f"\ufeffMetadata-Version: 2.1\r\nName: {name}\r\nVersion: {version}\r\n"
    metadata += "".join(f"Requires-Dist: {other}\r\n" for other in requires) + "\r\nName: not this\r\n"
    record = "".join(f'"{path}",,\r\n' for path in members)
    return members | {f"{info}/METADATA": metadata.encode(), f"{info}/RECORD": record.encode()}
