"""The shipped data as plain dictionaries, whose keys are `Target`'s fields."""

import json
import os
from functools import cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Row = dict[str, Any]
else:
    Row = dict

VENDORS = ("nvidia", "amd")
TARGETS_FORMAT = 1

# LLVM's AMDGPU guide, "Generic processors".
GENERIC_PROCESSORS = {
    "gfx9-generic": ("gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"),
    "gfx9-4-generic": ("gfx940", "gfx941", "gfx942", "gfx950"),
    "gfx10-1-generic": ("gfx1010", "gfx1011", "gfx1012", "gfx1013"),
    "gfx10-3-generic": ("gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"),
    "gfx11-generic": ("gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"),
    "gfx12-generic": ("gfx1200", "gfx1201"),
    "gfx12-5-generic": ("gfx1250", "gfx1251"),
}

_OPTIONAL: Row = {
    "products": [],
    "checked_by_default": True,
    "wave_sizes": [],
    "agprs": "none",
    "waves_by_sgprs": [],
    "max_scratch_per_wave": None,
    "smem_carveouts_kib": [],
    "cooperative_launch": True,
    "min_ptx": None,
    "first_cuda": None,
    "last_cuda": None,
    "variants": {},
    "features": {},
    "evidence": "documents",
    "sources": [],
    "notes": [],
}


def read_data(name: str) -> str:
    """Returns the text of a shipped data file."""
    # pathlib and importlib.resources are slow to import.
    with open(os.path.join(os.path.dirname(__file__), "data", name), encoding="utf-8") as file:  # noqa: PTH118, PTH120, PTH123
        return file.read()


@cache
def feature_rows() -> dict[str, Row]:
    return {feature["name"]: feature for feature in json.loads(read_data("features.json"))["features"]}


@cache
def plain_rows() -> dict[str, Row]:
    """Maps each known architecture's name to its row, oldest first within a vendor, without variants."""
    documents = [json.loads(read_data(f"{vendor}.json")) for vendor in VENDORS]
    return {
        entry["name"]: complete(document["defaults"] | entry)
        for document in documents
        for entry in document["targets"]
    }


def complete(entry: Row) -> Row:
    """Returns a file's entry as a full row, with the defaults and the derived fields added."""
    name = entry["name"]
    row = {"name": name, "base": name, "suffix": ""} | entry
    row |= {key: value for key, value in _OPTIONAL.items() if key not in row}
    inherited = {
        feature["name"]: "native"
        for feature in feature_rows().values()
        if row["vendor"] == "nvidia"
        and "since" in feature
        and feature["since"] <= [*row["compute_capability"]]
    }
    return _with_features(row, inherited | row["features"])


def variant(row: Row, suffix: str) -> Row:
    """Returns the row of an architecture's `a` or `f` variant."""
    changes = row["variants"][suffix]
    renamed = row | changes | {"name": row["name"] + suffix, "suffix": suffix}
    return _with_features(renamed, row["features"] | changes.get("features", {}))


def _with_features(row: Row, features: dict[str, str]) -> Row:
    mma = [
        operation | {"support": support}
        for name, support in features.items()
        for operation in _operations(name)
    ]
    return row | {"features": features, "mma": mma}


@cache
def _operations(feature: str) -> list[Row]:
    keys = ("instruction", "shape", "input", "accumulator")
    return [dict(zip(keys, words.split(), strict=True)) for words in feature_rows()[feature].get("mma", ())]
