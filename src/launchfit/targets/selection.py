"""Resolves the `-t` arguments (names, groups and target files) to rows."""

from __future__ import annotations

from os.path import isfile

from launchfit.errors import LaunchfitError
from launchfit.targets.names import find_group, find_row
from launchfit.targets.rows import Row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# pathlib is slow to import.
# ruff: noqa: PTH113


def select_rows(names: Iterable[str]) -> list[tuple[Row, bool]]:
    """Returns each selected row once, with whether it was named itself rather than through a group."""
    chosen: dict[str, tuple[Row, bool]] = {}
    own: dict[str, Row] = {}
    for name in split_names(names):
        if _is_file(name):
            from launchfit.targets.user_file import read_target_file

            rows = read_target_file(name)
            own |= {row["name"]: row for row in rows}
            chosen |= {row["name"]: (row, True) for row in rows}
        elif group := find_group(name):
            for row in group:
                chosen.setdefault(row["name"], (row, False))
        else:
            row = find_row(name)
            chosen[row["name"]] = (row, True)
    return [(own.get(name, row), named) for name, (row, named) in chosen.items()]


def split_names(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in _split(text)]


def _split(text: str) -> list[str]:
    if not isinstance(text, str):
        raise LaunchfitError(f"a target's name is a string, such as 'sm_120', not {text!r}")
    if text.lower().count(".json") == 1 and isfile(text):
        return [text]
    # Semicolons are how CMake and PyTorch list architectures.
    parts = [part.strip() for part in text.replace(";", ",").split(",") if part.strip()]
    if not parts:
        raise LaunchfitError("a target's name is empty; `launchfit targets` lists the known ones")
    return parts


def _is_file(name: str) -> bool:
    if name.lower().endswith(".json") or name.startswith(("/", "./", "../", "~")) or "\\" in name:
        return True
    return any(mark in name for mark in "./") and isfile(name)
