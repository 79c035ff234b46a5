"""Lays out plain tables, for commands that must start faster than rich can be imported."""

from launchfit.report.escape import printable


def columns(rows: list[list[str]], align: str, gap: int = 2) -> list[str]:
    """Returns the rows as aligned lines. `align` has `<` or `>` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        (" " * gap)
        .join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True))
        .rstrip()
        for row in cells
    ]


def bands(rows: list[list[str]], width: int, fixed: int = 1) -> list[str]:
    """Returns a table's lines, split into equal bands if it is too wide.

    Each band starts with a blank line and repeats the fixed columns.
    """
    others = len(rows[0]) - fixed
    for count in range(1, others + 1):
        step = -(-others // count)
        parts = [
            [row[:fixed] + row[at : at + step] for row in rows] for at in range(fixed, len(rows[0]), step)
        ]
        gap = 2 if others < 8 else 1
        lines = [line for part in parts for line in ("", *columns(part, "<" * len(part[0]), gap))]
        if max(map(len, lines)) <= width:
            break
    return lines
