"""Reads one side of a comparison: a binary, or a report that was saved from one."""

import json
import os
from collections.abc import Sequence

import msgspec

from launchfit.commands.inspect.run import inspect
from launchfit.errors import LaunchfitError
from launchfit.results.inspection import Inspection
from launchfit.results.report import REPORT_FORMAT

MAX_REPORT_BYTES = 2 << 30

_SNIFF = 256


class _ReportHeader(msgspec.Struct):
    format: int
    kernels: msgspec.Raw


def read_side(path: str, targets: Sequence[str], jobs: int | None) -> Inspection:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            start = file.read(_SNIFF)
            encoding = json.detect_encoding(start)
            if start.decode(encoding, "replace").lstrip().startswith("{"):
                if os.fstat(file.fileno()).st_size > MAX_REPORT_BYTES:
                    raise LaunchfitError(f"{path}: a saved report has at most {MAX_REPORT_BYTES >> 30} GiB")
                return _saved_report(path, start + file.read(), encoding)
    except (OSError, ValueError):
        pass  # A folder, or a file that inspect will say is unreadable.
    return inspect(path, targets=targets, jobs=jobs)


def _saved_report(path: str, content: bytes, encoding: str) -> Inspection:
    try:
        # PowerShell's `>` writes UTF-16.
        text = content if encoding == "utf-8" else content.decode(encoding)
        version = msgspec.json.decode(text, type=_ReportHeader).format
        if version != REPORT_FORMAT:
            raise LaunchfitError(
                f"{path}: this launchfit reads reports of format {REPORT_FORMAT}, not {version}"
            )
        return msgspec.json.decode(text, type=Inspection)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise LaunchfitError(
            f"{path}: not a report from `launchfit inspect --format json`: {error}"
        ) from error
