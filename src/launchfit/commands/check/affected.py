"""Finds the files whose verdicts a change can alter."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from launchfit.cpp.names import bare_name, demangle
from launchfit.evidence.source.compile.unit import Unit
from launchfit.facts.provenance import Remarks
from launchfit.facts.site import HostCode
from launchfit.project.changes import ChangeSet

_MOST_LINKS = 40

# A path is followed one name at a time, as the kernel does, which pathlib has no way to do.
# ruff: noqa: PTH109, PTH114, PTH115, PTH118


def affected(
    hosts: Mapping[Unit, HostCode],
    plain_files: Sequence[str],
    described_by: Collection[str],
    changes: ChangeSet,
    remarks: Remarks,
) -> list[Unit]:
    """Returns the units that the changes can affect.

    `described_by` are the files that the flags, the targets and the settings came from.
    """
    passes_a_change = cache(lambda path: not changes.files.isdisjoint(_entries_on_the_way(path)))
    deciding = changes.build_file or next(filter(passes_a_change, sorted(described_by)), None)
    if deciding or not hosts:
        remarks.notices.append(f"--changed: every file is checked, since {deciding} has changed")
        return list(hosts)
    preprocess = next(iter(hosts)).tools.preprocess

    def is_edited(file: str) -> bool:
        paths, has_missing_ones = preprocess.paths_of(file)
        return any(map(passes_a_change, (file, *paths))) or (changes.moves_files and not has_missing_ones)

    def kernels_used(unit: Unit) -> set[str | None]:
        return {
            *(site.kernel for site in hosts[unit].sites),
            *(setting.kernel for setting in hosts[unit].settings),
        }

    edited = set(filter(is_edited, {*(unit.file for unit in hosts), *plain_files}))
    # A call or an opt-in that is gone from the compiled text has left no trace but its name.
    words = changes.words_near(path for file in edited for path in (file, *preprocess.paths_of(file)[0]))
    relinked = any(unit.is_relocatable for unit in hosts if unit.file in edited)
    reached = {
        unit
        for unit, host in hosts.items()
        if not edited.isdisjoint((unit.file, *host.consulted))
        or not words.isdisjoint(_names_offered(host))
        or (relinked and unit.is_relocatable)
        or (host.unread and changes.files)
    }
    used = {kernel for unit in reached for kernel in kernels_used(unit)}
    kept = {
        unit.file
        for unit, host in hosts.items()
        if unit in reached or any(kernel.exported and kernel.name in used for kernel in host.kernels)
    }
    if left_out := len({unit.file for unit in hosts} - kept):
        reason = f"nothing that differs from {changes.since} reaches them"
        remarks.notices.append(f"--changed: files left out, since {reason}: {left_out}")
    return [unit for unit in hosts if unit.file in kept]


def _entries_on_the_way(path: str) -> Iterator[str]:
    """Yields the real path of each folder entry, links included, that opening the path goes through."""
    folder, names, links = "/", os.path.join(os.getcwd(), path).split("/")[::-1], 0
    while names and links < _MOST_LINKS:
        entry = os.path.normpath(os.path.join(folder, names.pop()))
        yield entry
        if os.path.islink(entry):
            leads_to, links = os.readlink(entry), links + 1
            folder = "/" if leads_to.startswith("/") else folder
            names += leads_to.split("/")[::-1]
        else:
            folder = entry


def _names_offered(host: HostCode) -> Iterable[str]:
    kernels = (kernel.name for kernel in host.kernels if kernel.exported)
    return map(_source_name, (*kernels, *map(demangle, host.offered)))


def _source_name(name: str) -> str:
    """Returns the word by which source code uses a symbol.

    For a constructor or an operator, that is its class's name.
    """
    return bare_name(name.partition("::operator")[0]).lstrip("~").partition("[")[0]
