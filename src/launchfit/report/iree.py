"""Renders a target as IREE's `#iree_gpu.target` attribute."""

from launchfit.targets.rows import Row

# IREE's parser refuses an operation that it has no name for, so only these are printed.
_NAMED_OPERATIONS = {
    "NV_MMA_SYNC": "F32_16x8x16_F16 F16_16x8x16_F16 F32_16x8x16_BF16 F32_16x8x32_F8E4M3FN F32_16x8x32_F8E5M2",
    "NV_WMMA": "F32_16x16x16_F16 F16_16x16x16_F16",
    "MFMA": """F64_16x16x4_F64 F32_16x16x4_F32 F32_16x16x16_F16 F32_32x32x8_F16 F32_16x16x32_F16
        F32_32x32x16_F16 F32_16x16x8_BF16 F32_32x32x4_BF16 F32_16x16x16_BF16 F32_32x32x8_BF16
        F32_16x16x32_BF16 F32_32x32x16_BF16 I32_16x16x16_I8 I32_32x32x8_I8 I32_16x16x32_I8 I32_32x32x16_I8
        I32_16x16x64_I8 I32_32x32x32_I8""",
    "WMMAR3": "F32_16x16x16_F16 F16_16x16x16_F16 F32_16x16x16_BF16 BF16_16x16x16_BF16 I32_16x16x16_I8",
    "WMMAR4": """F32_16x16x16_F16 F16_16x16x16_F16 F32_16x16x16_BF16 BF16_16x16x16_BF16 I32_16x16x16_I8
        F32_16x16x16_F8E4M3FN F32_16x16x16_F8E5M2""",
    "WMMA": """F32_16x16x4_F32 F32_16x16x32_F16 F16_16x16x32_F16 F32_16x16x32_BF16 BF16_16x16x32_BF16
        I32_16x16x64_I8 F32_16x16x64_F8E4M3FN F32_16x16x64_F8E5M2 F16_16x16x64_F8E4M3FN F16_16x16x64_F8E5M2
        F32_16x16x128_F8E4M3FN F32_16x16x128_F8E5M2 F16_16x16x128_F8E4M3FN F16_16x16x128_F8E5M2""",
}
_TYPES = {"s8": "I8", "s32": "I32", "e4m3": "F8E4M3FN", "fp8": "F8E4M3FN", "e5m2": "F8E5M2", "bf8": "F8E5M2"}
_FP8_MMA_PTX = "8.4"


def render_iree(row: Row) -> str:
    operations = _operations(row)
    has_halves = row["vendor"] == "amd" or "f16" in row["features"]
    fields = {
        "compute": f"fp64|fp32|{'fp16|' if has_halves else ''}int64|int32|int16|int8",
        "storage": "b64|b32|b16|b8",
        "subgroup": "shuffle|arithmetic",
        "dot": "dp4xi8toi32" if row["features"].keys() & {"dp4a", "dot4"} else None,
        "mma": f"[{', '.join(f'<{name}>' for name in operations)}]" if operations else None,
        "subgroup_size_choices": sorted(row["wave_sizes"] or [row["warp_size"]]),
        "max_workgroup_sizes": row["max_block_dims"],
        "max_thread_count_per_workgroup": row["max_threads_per_block"],
        "max_workgroup_memory_bytes": row["max_smem_per_block"],
        "max_workgroup_counts": row["max_grid_dims"],
    }
    limits = ", ".join(f"{name} = {value}" for name, value in fields.items() if value is not None)
    return f'#iree_gpu.target<arch = "{row["name"]}", features = "{_ptx(row, operations)}", wgp = <{limits}>>'


def _ptx(row: Row, operations: list[str]) -> str:
    """Returns the feature for the oldest PTX that has both the target and the printed operations."""
    if not row["min_ptx"]:
        return ""
    needed = [row["min_ptx"], *(_FP8_MMA_PTX for name in operations if "_F8" in name)]
    return "+ptx" + max(needed, key=lambda version: [*map(int, version.split("."))]).replace(".", "")


def _operations(row: Row) -> list[str]:
    native = {
        (_unit(row, operation["instruction"]), _signature(operation))
        for operation in row["mma"]
        if operation["support"] == "native"
    }
    return [
        f"{unit}_{signature}"
        for unit, signatures in _NAMED_OPERATIONS.items()
        for signature in signatures.split()
        if (unit, signature) in native
    ]


def _unit(row: Row, instruction: str) -> str:
    unit = instruction.upper().replace(".", "_")
    if row["vendor"] == "nvidia":
        return f"NV_{unit}"
    generations = (f"R{number}" for number in (4, 3) if f"wmma-rdna{number}" in row["features"])
    return unit + next(generations, "")


def _signature(operation: Row) -> str:
    accumulator, element = (
        _TYPES.get(operation[key], operation[key].upper()) for key in ("accumulator", "input")
    )
    return f"{accumulator}_{operation['shape']}_{element}"
