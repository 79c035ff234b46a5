"""Finds the package that a file belongs to, from the metadata of Python's and conda's installers."""

import csv
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from launchfit.evidence.binary.inputs import InputFile, read_metadata
from launchfit.evidence.binary.library import Library, Package
from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.requirements import requiring_packages

_PYTHON = (".dist-info/METADATA", ".egg-info/PKG-INFO")
_CONDA_INSTALLED = re.compile(r"/conda-meta/[^/]+\.json\Z")
_CONDA_PACKED = "/info/index.json"
_FIELD = re.compile(r"^(Name|Version): *(\S+)", re.MULTILINE)
_REQUIRES = re.compile(r"^Requires-Dist: *(.*)", re.MULTILINE)
_EDITABLE = re.compile(r'"editable"\s*:\s*true')
_WITH_SYSTEM_PACKAGES = re.compile(r"^include-system-site-packages\s*=\s*true", re.MULTILINE | re.IGNORECASE)


class _CondaRecord(msgspec.Struct):
    name: str
    version: str
    files: list[str] = []
    depends: list[str] = []


class _Claim(NamedTuple):
    """A package, and its files or folders below `root`. An empty name is the whole root."""

    name: str
    version: str
    root: str
    paths: frozenset[str]
    requires: Sequence[str] = ()

    def depth(self, file: str) -> int:
        """Returns how specifically this claim names the file, or -1 if it does not."""
        if not file.startswith(self.root + "/"):
            return -1
        parts = file[len(self.root) + 1 :].split("/")
        named = (count for count in range(len(parts), -1, -1) if "/".join(parts[:count]) in self.paths)
        return next((self.root.count("/") + count for count in named), -1)


def is_metadata(name: str) -> bool:
    return ".dist-info/" in name or ".egg-info/" in name or "conda-meta/" in name or name == _CONDA_PACKED[1:]


def assign_packages(
    libraries: Sequence[Library], entries: Sequence[InputFile], container: Library, *, packed: bool
) -> None:
    """Gives each library of a folder or an archive its package, unless an inner archive already has."""
    files = {entry.path: entry for entry in entries}
    if _WITH_SYSTEM_PACKAGES.search(_text(files, container.file.rstrip("/") + "/pyvenv.cfg", container)):
        container.notices.append("this environment also uses its base Python's packages, which were not read")
    claims = list(_claims(files, container))
    if packed and len(claims) == 1 and claims[0].root == container.file:
        claims = [claims[0]._replace(paths=frozenset([""]))]
    unowned = (library for library in libraries if library.modules and not library.package and claims)
    nearest = {library: max(claims, key=lambda claim: claim.depth(library.file)) for library in unowned}
    owners = {library: claim for library, claim in nearest.items() if claim.depth(library.file) >= 0}
    installed = not packed and len(claims) > 1
    requirements = {claim.name: claim.requires for claim in claims if installed}
    chosen = requiring_packages(requirements, {claim.name for claim in owners.values()})
    for library, claim in owners.items():
        library.package = Package(claim.name, claim.version, claim.root, installed, chosen.get(claim.name))


def _claims(files: Mapping[str, InputFile], container: Library) -> Iterator[_Claim]:
    """Yields each package's claim. Python's come first, since pip may have replaced what conda installed."""
    root = container.file.rstrip("/")
    index = files.get(root + _CONDA_PACKED)
    if index and (record := _conda_record(index, container, strict=False)):
        yield _Claim(record.name, record.version, root, frozenset([""]))
        return
    conda = [path for path in files if _CONDA_INSTALLED.search(path)]
    for path in files:
        if path.endswith(_PYTHON):
            folder = posixpath.dirname(path)
            if not conda or _text(files, f"{folder}/INSTALLER", container).strip() != "conda":
                yield from _python_claim(files, path, container)
    for path in conda:
        if record := _conda_record(files[path], container, strict=True):
            root = posixpath.dirname(posixpath.dirname(path))
            yield _Claim(record.name, record.version, root, frozenset(record.files), record.depends)


def _python_claim(files: Mapping[str, InputFile], metadata: str, container: Library) -> Iterator[_Claim]:
    folder = posixpath.dirname(metadata)
    root, spelt = posixpath.split(folder.rpartition(".")[0])
    text = _text(files, metadata, container)
    fields = dict(reversed(_FIELD.findall(text)))
    name, _, version = spelt.partition("-")
    name, version = fields.get("Name", name), fields.get("Version", version)
    if _EDITABLE.search(_text(files, f"{folder}/direct_url.json", container)):
        container.notices.append(f"{name} is an editable install, whose own folder was not read")
    try:
        paths = [
            row[0] for row in csv.reader(_text(files, f"{folder}/RECORD", container).splitlines()) if row
        ]
    except csv.Error as error:
        container.add_problem(f"{folder}/RECORD", Damaged(f"cannot be read: {error}"))
        return
    paths = paths or _text(files, f"{folder}/top_level.txt", container).split() or [spelt.partition("-")[0]]
    yield _Claim(
        name, version, root, frozenset(path.replace("\\", "/") for path in paths), _REQUIRES.findall(text)
    )


def _conda_record(file: InputFile, container: Library, *, strict: bool) -> _CondaRecord | None:
    """Returns a conda package's record, or None.

    Only with `strict` is a bad record a problem: outside `conda-meta`, a file of that name may be anything.
    """
    try:
        return msgspec.json.decode(read_metadata(file, container), type=_CondaRecord)
    except (Damaged, ValueError, RecursionError, msgspec.DecodeError) as error:
        if strict:
            container.add_problem(file.path, Damaged(f"not a conda package's record: {error}"))
        return None


def _text(files: Mapping[str, InputFile], path: str, container: Library) -> str:
    try:
        return read_metadata(files[path], container).decode("utf-8-sig", "replace") if path in files else ""
    except Damaged as error:
        container.add_problem(path, error)
        return ""
