"""Whether a build's object file is what its command would make of the files as they are now."""

import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class BuildOutput(NamedTuple):
    file: str
    described_by: tuple[str, ...]
    """The files that its command was read from."""


def is_fresh(output: BuildOutput, inputs: Iterable[str], folders: Iterable[Path]) -> bool:
    """It must be newer than its command and its `inputs`, and no header may have left the `folders` since.

    The time of an input's last change of status is taken, which no copy or checkout can set back.
    """
    try:
        made = Path(output.file).stat().st_mtime_ns
        changed = max(Path(each).stat().st_ctime_ns for each in (*output.described_by, *inputs))
        listed = max((each.stat().st_ctime_ns for each in folders if each.is_dir()), default=0)
    except OSError:
        return False
    return changed < made <= time.time_ns() and listed <= made


def shadowing_folders(headers: Collection[str], search: Iterable[str], build: str) -> Iterator[Path]:
    """Where a header that has been deleted may have stood in for one of these.

    A build's own folder is left out, unless the sources are in it: it changes with every object.
    """
    beside = {Path(each).parent for each in headers}
    roots = beside.union(Path(each).resolve() for each in search)
    below = {each.relative_to(root) for each in beside for root in roots if each.is_relative_to(root)}
    is_apart = not all(each.is_relative_to(build) for each in beside)
    return (root / rest for root in roots for rest in below if not (is_apart and root.is_relative_to(build)))
