"""Renders targets as text: a table of many, or all that is known of one."""

from launchfit.report.columns import columns
from launchfit.report.escape import as_text
from launchfit.targets.rows import Row

_WIDTH = 110
_LABEL_WIDTH = 18
_PRODUCTS_WIDTH = 34
_EVIDENCE = {"hardware": "read from hardware", "documents": "from documents and compilers, not from hardware"}


def render_overview(rows: list[Row]) -> str:
    table = [["target", "family", "warp", "threads/SM", "smem/block", "CUDA", "evidence", "products"]]
    for row in rows:
        products = _lines(row["products"], _PRODUCTS_WIDTH)
        table.append(
            [
                row["name"]
                + (f" [{','.join(row['variants'])}]" if row["variants"] and not row["suffix"] else ""),
                row["family"],
                str(row["warp_size"]),
                str(row["max_threads_per_sm"]),
                _bytes(row["max_smem_per_block"]),
                f"{row['first_cuda']}-{row['last_cuda'] or ''}" if row["first_cuda"] else "",
                row["evidence"],
                products[0] + (" ..." if len(products) > 1 else ""),
            ]
        )
    return "\n".join(columns(table, "<<>>><<<")) + "\n"


def render_details(row: Row) -> str:
    facts = {"products": row["products"]} | (
        {"nvidia": _nvidia_limits, "amd": _amd_limits}[row["vendor"]](row)
    )
    facts |= {
        "matrix": _operations(row, "native"),
        "emulated matrix": _operations(row, "emulated"),
        "features": [name for name, support in row["features"].items() if support == "native"],
        "emulated": [name for name, support in row["features"].items() if support == "emulated"],
        "evidence": [_EVIDENCE[row["evidence"]]],
        "sources": row["sources"],
    }
    lines = [f"{row['name']}: {row['vendor'].upper()} {row['family']}"]
    for label, items in facts.items():
        for index, text in enumerate(_lines(items, _WIDTH - _LABEL_WIDTH) if items else ()):
            lines.append(f"  {'' if index else label:{_LABEL_WIDTH - 2}}{text}")
    lines += [f"  {'note':{_LABEL_WIDTH - 2}}{note}" for note in row["notes"]]
    return as_text(lines)


def _nvidia_limits(row: Row) -> dict[str, list[str]]:
    clusters = [f"{row['max_cluster_size']} blocks", f"{row['max_large_cluster_size']} if non-portable"]
    last = f"to {row['last_cuda']}" if row["last_cuda"] else "and later"
    return {
        "warp": [f"{row['warp_size']} threads"],
        "block": _block(row),
        "grid": [_dims(row["max_grid_dims"])],
        "cluster": clusters if row["max_cluster_size"] else [],
        "an SM holds": [f"{row['max_threads_per_sm']} threads", f"{row['max_blocks_per_sm']} blocks"],
        "registers": [
            f"{row['max_registers_per_thread']} a thread",
            f"{row['registers_per_block']} a block",
            f"{row['registers_per_sm']} an SM",
        ],
        "shared memory": [
            f"{_bytes(row['default_smem_per_block'])} a block",
            f"{_bytes(row['max_smem_per_block'])} with the opt-in",
            f"{_bytes(row['smem_per_sm'])} an SM",
        ],
        "CUDA": [f"{row['first_cuda']} {last}"] if row["first_cuda"] else [],
        "PTX": [f"{row['min_ptx']} and later"] if row["min_ptx"] else [],
        "variants": [
            f"{row['base']}{suffix} (PTX {changes['min_ptx']})" for suffix, changes in row["variants"].items()
        ],
    }


def _amd_limits(row: Row) -> dict[str, list[str]]:
    simds, lanes, scratch = row["sub_partitions"], row["warp_size"], row["max_scratch_per_wave"]
    return {
        "wave": [f"{lanes} threads", *(f"or {size}" for size in row["wave_sizes"] if size != lanes)],
        "block": _block(row),
        "grid": [_dims(row["max_grid_dims"])],
        "a SIMD holds": [f"{row['max_threads_per_sm'] // lanes // simds} waves"],
        "VGPRs": [
            f"{row['max_registers_per_thread']} a thread",
            f"{row['registers_per_sm'] // lanes // simds} a SIMD lane",
            f"in steps of {row['register_granule'] // lanes}",
        ],
        "AGPRs": [row["agprs"]],
        "scratch": [f"{scratch // lanes} bytes a thread"] if scratch else [],
        "LDS": [
            f"{_bytes(row['max_smem_per_block'])} a block",
            f"{_bytes(row['smem_per_sm'])} for {simds} SIMDs",
        ],
    }


def _block(row: Row) -> list[str]:
    return [f"{row['max_threads_per_block']} threads", f"within {_dims(row['max_block_dims'])}"]


def _operations(row: Row, support: str) -> list[str]:
    shapes: dict[tuple[str, str], dict[str, None]] = {}
    for operation in row["mma"]:
        if operation["support"] == support:
            shapes.setdefault((operation["instruction"], operation["input"]), {})[operation["shape"]] = None
    return [f"{instruction} {element} {'/'.join(sizes)}" for (instruction, element), sizes in shapes.items()]


def _dims(dims: list[int]) -> str:
    return " x ".join(map(str, dims))


def _bytes(count: int) -> str:
    return f"{count} B" if count % 1024 else f"{count // 1024} KiB"


def _lines(items: list[str], width: int) -> list[str]:
    """Joins items with commas, in lines that break only between them."""
    lines = items[:1] or [""]
    for item in items[1:]:
        if len(lines[-1]) + len(item) + 3 > width:
            lines[-1] += ","
            lines.append(item)
        else:
            lines[-1] += f", {item}"
    return lines
