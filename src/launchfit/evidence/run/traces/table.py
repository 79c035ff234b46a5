"""CSV as profilers write it and spreadsheets save it: log lines around it, any separator, any locale."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from launchfit.errors import LaunchfitError

MOST_LINES_ABOVE = 100_000

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")
_GROUPED = re.compile(r"[0-9]{1,3}(?:[,.'_\s][0-9]{3})+")
_WHOLE = re.compile(r"([0-9]{1,20})(?:[.,]0{1,2})?")
_DECIMAL = re.compile(r"([0-9]{0,12})(?:[.,]([0-9]{1,20}))?")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]{1,20})?[eE][-+]?0?[0-9]")
_ABSENT = {"", "n/a", "na", "#n/a", "nan", "-", "null", "none"}
_BYTES = {"": 1, "b": 1, "byte": 1, "kb": 10**3, "kbyte": 10**3, "kib": 2**10}
_BYTES |= {"mb": 10**6, "mbyte": 10**6, "mib": 2**20}


@lru_cache(maxsize=4096)
def plain(heading: str) -> str:
    """Returns a heading without its unit, case and punctuation."""
    return "".join(filter(str.isalnum, _UNIT.sub("", heading.strip()).lower()))


class Table:
    """The rows below a header. Columns are named as `plain` spells them."""

    def __init__(self, header: list[str], lines: Iterator[str], separator: str, line: int) -> None:
        self._header = header
        self._columns = {plain(heading): index for index, heading in enumerate(header)}
        self._lines = lines
        self._separator = separator
        self.line = line
        self.cut_off = False

    def has(self, columns: Sequence[str]) -> bool:
        return all(column in self._columns for column in columns)

    def missing(self, columns: Sequence[str]) -> list[str]:
        return [column for column in columns if column not in self._columns]

    def unit(self, column: str) -> str:
        found = _UNIT.search(self._header[self._columns[column]].strip()) if self.has([column]) else None
        return found[1] if found else ""

    def rows(self, columns: Sequence[str], needed: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """Yields these columns' cells, which are empty where there is none.

        Lines too short for `needed` are log lines.
        """
        places = [self._columns.get(column, -1) for column in columns]
        least = max(self._columns[column] for column in needed) + 1
        first, heading = self._columns[needed[0]], self._header[self._columns[needed[0]]]
        for text in self._lines:
            self.line += 1
            # Each line is split alone, so that a stray quote in a log line cannot swallow the rows below.
            cells = _split(text, self._separator)
            if not text.endswith("\n") and (len(cells) < least or text.count('"') % 2):
                self.cut_off = self._separator in text
            elif len(cells) >= least and cells[first] != heading:
                count = len(cells)
                if any(cells[len(self._header) :]):
                    raise self.error(f"it has {count} cells, but the header has {len(self._header)} columns")
                yield tuple([cells[place].strip() if 0 <= place < count else "" for place in places])

    def whole(self, cell: str) -> int | None:
        """Returns a cell's whole number, or None if the profiler had no value."""
        if cell.lower() in _ABSENT:
            return None
        digits = re.sub(r"\D", "", cell) if _GROUPED.fullmatch(cell) else cell
        if not (found := _WHOLE.fullmatch(digits)) or int(found[1]) >> 63:
            raise self.error(f"expected a whole number, not {cell[:40]!r}")
        return int(found[1])

    def size(self, cell: str, unit: str, decimals: int) -> tuple[int, int] | None:
        """Returns a size in bytes, and how far rounding to at least `decimals` places may have moved it."""
        if cell.lower() in _ABSENT:
            return None
        scale = _BYTES.get(unit.lower().partition("/")[0].strip())
        if scale is None:
            raise self.error(f"unknown unit of size {unit[:40]!r}")
        if scale == 1:
            return self.whole(cell) or 0, 0
        if _SCIENTIFIC.fullmatch(cell):
            cell = f"{float(cell.replace(',', '.')):.9f}"
        # No block has a thousand kilobytes, so a separator here can only be the decimal one.
        if not (found := _DECIMAL.fullmatch(cell)):
            raise self.error(f"expected a size in {unit}, not {cell[:40]!r}")
        fraction = (found[2] or "").rstrip("0").ljust(decimals, "0")
        steps = 10 ** len(fraction)
        return round(int(found[1] + fraction) * scale / steps), scale // (2 * steps)

    def error(self, message: str) -> LaunchfitError:
        return LaunchfitError(f"line {self.line}: {message}")

    def header_error(self, missing: Sequence[str]) -> LaunchfitError:
        return self.error(f"the header has no column {' or '.join(missing)}")


def find_table(lines: Iterator[str], layouts: Sequence[Sequence[str]]) -> Table | None:
    """Returns the table under the first line that has all the columns of one layout."""
    nearly = None
    for number, text in enumerate(islice(lines, MOST_LINES_ABOVE), 1):
        if "name" not in text.lower() or len(text) > csv.field_size_limit() * 16:
            continue
        for separator in ",;\t|":
            try:
                table = Table(_split(text, separator), lines, separator, number)
            except csv.Error:
                continue
            for layout in layouts:
                missing = table.missing(layout)
                if not missing:
                    return table
                if len(layout) - len(missing) > max(2, len(missing)):
                    nearly = nearly or table.header_error(missing)
    if nearly:
        raise nearly
    return None


def _split(text: str, separator: str) -> list[str]:
    if '"' not in text:
        return text.rstrip("\n").split(separator)
    return next(csv.reader([text.rstrip("\n")], delimiter=separator, skipinitialspace=True))
