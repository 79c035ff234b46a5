"""Renders verdicts as a table, and occupancy by block size as a plot."""

from math import ceil, prod

from launchfit.model.occupancy import BLOCK_STEP, Occupancy
from launchfit.report.columns import columns

BARS = " ▁▂▃▄▅▆▇█"
ASCII_BARS = " ..::||##"

_TALL_PLOT_ROWS = 8
_CELL = 2
_TICK_THREADS = 128


def render_occupancy(results: list[Occupancy], bars: str = BARS) -> str:
    sections = [_table(results), _reasons(results), _plot(results, bars)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _table(results: list[Occupancy]) -> list[str]:
    has_waves = any(result.verdict.waves_per_simd is not None for result in results)
    table = [
        [
            "target",
            "verdict",
            "largest block",
            "register cap",
            "blocks/SM",
            "occupancy",
            "waves/SIMD",
            "limited by",
        ]
    ]
    for result in results:
        verdict = result.verdict
        table.append(
            [
                result.target,
                f"fails: {verdict.error}" if verdict.error else "launches",
                str(verdict.max_threads),
                str(verdict.register_cap),
                str(verdict.blocks_per_sm),
                f"{verdict.occupancy:.0%}",
                "" if verdict.waves_per_simd is None else str(verdict.waves_per_simd),
                verdict.broken or ", ".join(verdict.limited_by),
            ]
        )
    if has_waves:
        return columns(table, "<<>>>>><")
    return columns([[*row[:-2], row[-1]] for row in table], "<<>>>><")


def _reasons(results: list[Occupancy]) -> list[str]:
    """Returns each distinct reason once, with its targets."""
    targets: dict[str, list[str]] = {}
    for result in results:
        verdict, opt_in = result.verdict, result.launch.smem_opt_in
        if verdict.reason:
            quote = f"\n  CUDA will say: {verdict.runtime_says}" if verdict.runtime_says else ""
            if verdict.broken == "registers" and verdict.max_threads < prod(result.launch.block):
                quote += _bound_advice(prod(result.launch.block), verdict.register_cap)
            targets.setdefault(verdict.reason + quote, []).append(result.target)
        elif opt_in is not None:
            advice = f"the host must set cudaFuncAttributeMaxDynamicSharedMemorySize to {opt_in:,} or more"
            targets.setdefault(advice, []).append(result.target)
    return [f"{', '.join(names)}: {reason}" for reason, names in targets.items()]


def _bound_advice(threads: int, cap: int) -> str:
    return f"\n  __launch_bounds__({threads}) holds the compiler to {cap} registers, and may spill"


def _plot(results: list[Occupancy], bars: str) -> list[str]:
    if len(results) == 1:
        title = f"occupancy by block size on {results[0].target}"
        labels = [
            f"{row / _TALL_PLOT_ROWS:.0%}" if row % 2 == 0 else "" for row in range(_TALL_PLOT_ROWS, 0, -1)
        ]
        rows = _bars(results[0], _TALL_PLOT_ROWS, bars)
    else:
        title = "occupancy by block size (a full bar is 100%)"
        labels = [result.target for result in results]
        rows = [_bars(result, 1, bars)[0] for result in results]
    margin = max(map(len, labels))
    lines = [f"{label:>{margin}} |{row}" for label, row in zip(labels, rows, strict=True)]
    return [title, *lines, *(" " * (margin + 1) + line for line in _axis(results))]


def _bars(result: Occupancy, height: int, bars: str) -> list[str]:
    steps = len(bars) - 1
    levels = [ceil(share * height * steps) for share in result.by_block_size.values()]
    return [
        "".join(bars[min(max(level - row * steps, 0), steps)] * _CELL for level in levels).rstrip()
        for row in reversed(range(height))
    ]


def _axis(results: list[Occupancy]) -> list[str]:
    largest = max(max(result.by_block_size) for result in results)
    asked = ceil(prod(results[0].launch.block) / BLOCK_STEP) * BLOCK_STEP
    line = "".join(
        ("^" if size == asked else "-") * _CELL for size in range(BLOCK_STEP, largest + 1, BLOCK_STEP)
    )
    spacing = _TICK_THREADS // BLOCK_STEP * _CELL
    ticks = "".join(f"{size:>{spacing}}" for size in range(_TICK_THREADS, largest + 1, _TICK_THREADS))
    return [f"+{line}", f" {ticks} threads"]
