"""Reads a recording or a trace, and tells which kind it is by its content."""

import csv
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from launchfit.errors import LaunchfitError
from launchfit.evidence.run.lines import HEADER_TAG
from launchfit.evidence.run.recording import read_recording
from launchfit.evidence.run.run import CUT_OFF, Run
from launchfit.evidence.run.traces import ncu, nsys_csv, pytorch, rocprof
from launchfit.evidence.run.traces.table import find_table

LONGEST_LINE = 48 << 20
_SNIFF = 8192

_KINDS = (
    "replay reads launchfit recordings, PyTorch profiler JSON, Nsight Compute CSV (details or raw), "
    "Nsight Systems' cuda_gpu_trace CSV and SQLite export, and rocprofv3's kernel trace CSV"
)
_EXPORTS = {
    ".nsys-rep": "nsys export --type sqlite FILE",
    ".qdrep": "nsys export --type sqlite FILE",
    ".ncu-rep": "ncu --import FILE --csv --page raw",
}
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{)')


def read_run(path: str | os.PathLike[str]) -> Run:
    """Returns the run in a recording or a trace, which is streamed.

    All but SQLite may be packed with gzip.
    """
    try:
        run = _read(Path(path))
    except OSError as error:
        raise LaunchfitError(f"cannot read {path}: {error.strerror or error}") from error
    except (LaunchfitError, csv.Error, zlib.error, UnicodeError) as error:
        raise LaunchfitError(f"{path}: {error}") from error
    if run.unsized:
        run.warn(f"it gives no sizes for {run.unsized:,} of its launches, as where a launch failed")
    return run


def _read(path: Path) -> Run:
    with path.open("rb") as file:
        if file.peek(16).startswith(b"SQLite format 3\0"):
            from launchfit.evidence.run.traces import nsys_sqlite

            return nsys_sqlite.read(path)
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return _read_text(file, path)
        unpacked = _Unpacked(gzip.GzipFile(fileobj=file))
        run = _read_text(io.BufferedReader(unpacked), path)
    if unpacked.cut_off:
        run.warn(CUT_OFF)
    return run


def _read_text(file: "io.BufferedReader[Any]", path: Path) -> Run:
    start = file.peek(_SNIFF)[:_SNIFF]
    encoding = json.detect_encoding(start)
    opening = start.decode(encoding, "replace")
    if not start.strip():
        raise LaunchfitError("the file is empty")
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        if f'"{HEADER_TAG}"' in opening:
            return read_recording(_lines(text))
        if _JSON_START.match(opening):
            if run := pytorch.read(text):
                return run
        elif table := find_table(_lines(text), [ncu.COLUMNS, nsys_csv.COLUMNS, rocprof.COLUMNS]):
            if table.has(rocprof.COLUMNS):
                run = rocprof.read(table, path)
            else:
                run = ncu.read(table) if table.has(ncu.COLUMNS) else nsys_csv.read(table)
            if table.cut_off:
                run.warn(CUT_OFF)
            return run
    export = _EXPORTS.get(path.suffix.lower())
    advice = f"; export it first with: {export}" if export else ""
    raise LaunchfitError(f"not a known kind of file{advice}\n{_KINDS}")


def _lines(text: io.TextIOBase) -> Iterator[str]:
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise LaunchfitError(f"a line is longer than {LONGEST_LINE >> 20} MiB")
        yield line


class _Unpacked(io.RawIOBase):
    """A gzip stream that ends quietly where its file is cut off, as a plain file would."""

    def __init__(self, packed: gzip.GzipFile) -> None:
        self._packed = packed
        self.cut_off = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            return self._packed.readinto1(buffer)
        except EOFError:
            self.cut_off = True
            return 0
