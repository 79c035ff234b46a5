"""Provides small pieces of wording for tables."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby

from launchfit.model.drivers import Driver
from launchfit.targets import Target

_SHORTEST_RANGE = 3
_LONGEST_LABEL = 44
FAMILIAR = (
    "GTX 1080", "V100", "T4", "A100", "RTX 3090", "RTX 4090", "H100", "B200", "RTX 5090",
    "MI100", "MI250X", "MI300X", "MI355X", "RX 6800", "RX 7900 XTX", "RX 9070",
)  # fmt: skip


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "es" if noun.endswith("ch") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def file_labels(files: Collection[str]) -> dict[str, str]:
    """Maps each file to its name, or to the end of its path if another file has the same name."""
    names = Counter(file.rpartition("/")[2] for file in files)
    labels = {file: file if names[name := file.rpartition("/")[2]] > 1 else name for file in files}
    return {
        file: label if len(label) <= _LONGEST_LABEL else "..." + label[3 - _LONGEST_LABEL :]
        for file, label in labels.items()
    }


def target_list(targets: Collection[str], order: Sequence[str]) -> str:
    """Lists targets as in `sm_75..sm_89, sm_120`. A range is every GPU of the report between its ends."""
    parts = []
    for included, group in groupby(order, key=targets.__contains__):
        run = list(group)
        if included:
            parts += [f"{run[0]}..{run[-1]}"] if len(run) >= _SHORTEST_RANGE else run
    return ", ".join(parts + [name for name in targets if name not in order])


def familiar_products(target: Target) -> list[str]:
    """Returns a target's products, the best known first."""
    return sorted(target.products, key=lambda name: name not in FAMILIAR)


def driver_label(driver: Driver | None) -> str:
    return "-" if driver is None else str(driver.branch or f"cu{driver.cuda}")


def and_more(count: int) -> str:
    return f" and {count:,} more" if count > 0 else ""


def location(*parts: str | int | None) -> str:
    """Returns `file:line:column`, with only the parts that are known."""
    return ":".join(str(part) for part in parts if part)
