"""Users' own target files, and their schema."""

import json
import re
from pathlib import Path
from typing import Any, Literal, get_type_hints

import msgspec

from launchfit.errors import LaunchfitError
from launchfit.targets.facts import Target
from launchfit.targets.names import find_row
from launchfit.targets.rows import TARGETS_FORMAT, VENDORS, Row, complete, feature_rows, variant

MAX_FILE_BYTES = 1 << 20

_NAME = (
    r"sm_(?P<major>[0-9]{1,2})(?P<minor>[0-9])(?P<suffix>[af]?)|gfx(?P<gfx>[0-9]{1,2})(?P<step>[0-9])[0-9a-f]"
)
# `targets --format json` prints these, so they are accepted, but they follow from the other fields.
_DERIVED = ("base", "suffix", "mma")
# These describe the original, so `like` does not copy them.
_NOT_COPIED = ("name", "products", "first_cuda", "last_cuda", "variants", "evidence", "sources", "notes")
_PART_AND_WHOLE = (
    ("max_threads_per_block", "max_threads_per_sm"),
    ("registers_per_block", "registers_per_sm"),
    ("default_smem_per_block", "max_smem_per_block"),
    ("max_smem_per_block", "smem_per_sm"),
    ("max_cluster_size", "max_large_cluster_size"),
)


class _TargetFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    targets: list[dict[str, Any]]
    defaults: dict[str, Any] = {}
    schema: str = msgspec.field(default="", name="$schema")


def read_target_file(path: str) -> list[Row]:
    """Returns the validated, complete rows of a target file."""
    try:
        document = _document(path)
        rows = [_row(document.defaults | entry, index) for index, entry in enumerate(document.targets, 1)]
        _require_distinct([row["name"] for row in rows])
    except OSError as error:
        raise LaunchfitError(f"cannot read the target file {path}: {error.strerror}") from error
    except RecursionError as error:
        raise LaunchfitError(f"{path}: nested too deeply for a target file") from error
    except json.JSONDecodeError as error:
        where = f"{path}:{error.lineno}:{error.colno}"
        raise LaunchfitError(
            f"{where}: a target file is plain JSON, with no comments or trailing commas: {error.msg}"
        ) from error
    except UnicodeError as error:
        raise LaunchfitError(f"{path}: not Unicode text; save it as UTF-8") from error
    except (ValueError, RuntimeError, msgspec.ValidationError, LaunchfitError) as error:
        raise LaunchfitError(f"{path}: {error}") from error
    return rows


def file_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a target file. `data/schema.json` is a copy, for editors."""
    hints = get_type_hints(Target, include_extras=True) | {"vendor": Literal[VENDORS], "like": str}
    fields = [(name, hint, msgspec.UNSET) for name, hint in hints.items()]
    entry = msgspec.defstruct("Entry", fields, forbid_unknown_fields=True)
    [reference], definitions = msgspec.json.schema_components([entry])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "launchfit target file",
        "type": "object",
        "required": ["format", "targets"],
        "additionalProperties": False,
        "properties": {
            "$schema": {"type": "string"},
            "format": {"const": TARGETS_FORMAT},
            "defaults": reference,
            "targets": {"type": "array", "minItems": 1, "items": reference | {"required": ["name"]}},
        },
        "$defs": definitions,
    }


def _document(path: str) -> _TargetFile:
    with Path(path).expanduser().open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"a target file has at most {MAX_FILE_BYTES:,} bytes")
    # Given bytes, `json` deals with byte order marks and UTF-16.
    parsed = json.loads(content, object_pairs_hook=_object)
    if not isinstance(parsed, dict) or "format" not in parsed:
        raise ValueError(f'a target file starts {{"format": {TARGETS_FORMAT}, "targets": [...]}}')
    if parsed["format"] != TARGETS_FORMAT:
        raise ValueError(
            f"this launchfit reads target files of format {TARGETS_FORMAT}, not {parsed['format']!r}"
        )
    document = msgspec.convert(parsed, _TargetFile)
    if not document.targets:
        raise ValueError('"targets" is empty')
    return document


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key.strip().lower() for key, _ in pairs]
    _require_distinct(keys)
    return {key: value for key, (_, value) in zip(keys, pairs, strict=True)}


def _require_distinct(names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name!r} is given twice")
        seen.add(name)


def _row(entry: Row, index: int) -> Row:
    name = str(entry.get("name", "")).strip().lower()
    parts = re.fullmatch(_NAME, name)
    if not parts:
        raise ValueError(
            f'target {index} needs a "name" as compilers spell it, such as sm_130, not {name[:40]!r}'
        )
    try:
        return _checked(_merged(entry, parts), parts["suffix"] or "")
    except (ValueError, msgspec.ValidationError, LaunchfitError) as error:
        raise ValueError(f"{name}: {str(error).replace('`$.', '`')}") from error


def _merged(entry: Row, name: re.Match[str]) -> Row:
    """Returns an entry with its gaps filled from its name, and then from its `like` target."""
    own = {key: value for key, value in entry.items() if key not in ("like", *_DERIVED)}
    own |= {key: own[key].strip().lower() for key in ("vendor", "evidence") if isinstance(own.get(key), str)}
    vendor = "amd" if name["gfx"] else "nvidia"
    original = find_row(str(entry["like"])) if "like" in entry else {}
    if own.get("vendor", vendor) != vendor or original.get("vendor", vendor) != vendor:
        raise ValueError(f'its name is {vendor}\'s, but its "vendor" or "like" is not')
    copied = {key: value for key, value in original.items() if key not in (*_NOT_COPIED, *_DERIVED)}
    if isinstance(own.get("features"), dict):
        own["features"] = copied.get("features", {}) | own["features"]
    capability = [int(name["major"] or name["gfx"]), int(name["minor"] or name["step"])]
    base = name[0].removesuffix(name["suffix"] or "")
    named = {"name": base, "base": base, "suffix": ""}
    return copied | {"vendor": vendor, "compute_capability": capability} | own | named


def _checked(entry: Row, suffix: str) -> Row:
    target = msgspec.convert(entry, Target)
    for features in (target.features, *(changes.features for changes in target.variants.values())):
        if unknown := sorted(features.keys() - feature_rows().keys()):
            raise ValueError(f"unknown feature {unknown[0]!r}; choose from {', '.join(feature_rows())}")
    for part, whole in _PART_AND_WHOLE:
        if entry[part] > entry[whole]:
            raise ValueError(f"{part} ({entry[part]:,}) is more than {whole} ({entry[whole]:,})")
    if target.max_threads_per_sm < target.warp_size * target.sub_partitions:
        raise ValueError("max_threads_per_sm leaves no warp for each of the sub_partitions")
    row = complete(msgspec.json.decode(msgspec.json.encode(target)))
    if not suffix:
        return row
    return variant(row | {"variants": {suffix: {}} | row["variants"]}, suffix) | {"variants": row["variants"]}
