"""Formats amounts of memory for findings and reports."""


def binary_size(size: int) -> str:
    if size < 1 << 20:
        return f"{size:,} bytes"
    return f"{size / 2**20:,.0f} MiB" if size < 1 << 30 else f"{size / 2**30:,.1f} GiB"
