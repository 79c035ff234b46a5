"""Resolves the name of an architecture, a product, a family or a vendor to rows."""

import re
from functools import cache

from launchfit.errors import LaunchfitError
from launchfit.targets.rows import GENERIC_PROCESSORS, Row, plain_rows, variant

MAX_NAME_LENGTH = 200

# The patterns stay strings, so that `re` compiles one only when a look-up needs it.
_COMPUTE_CAPABILITY = r"(?:(?:sm|compute|cc)[ _-]?)?([0-9]{1,2})[._]?([0-9])([af]?)(?:\+ptx|-real|-virtual)?"
_VGPU_PROFILE = r"(?:nvidia |grid )?([a-z0-9 ]+?[0-9]s?)(?:d|dx|x|l|xm)?-([0-9]{1,2})[abcq]"
"""The name of a vGPU profile, such as `A10-24Q`, which gives its GPU and its gigabytes."""
_GFX = r"(?:amdgcn-amd-amdhsa--)?(gfx[0-9a-f]+)(?::(?:xnack|sramecc)[+-]?)*"
_BRANDS = r"nvidia|geforce|tesla|amd|instinct|radeon(?!\W*(?:pro\W*)?vii)|jetson|sff|/.*|\((?:tm|r)\)"
# A GeForce 820M is no Radeon 820M.
_OTHER_BRANDS = {"amd": "nvidia|geforce|tesla", "nvidia": "amd|instinct|radeon"}
# People leave the series off the front of a name: "5090", "A6000", "7900 XTX", "Orin".
_SERIES = r"^(?:[rg]tx|rx|pro|agx)(?=.{4})"
# These words tell the boards of one chip apart by memory, form factor or edition.
_TRIM_WORD = (
    r"[0-9]{1,3}gb?|hbm[23]e?|sxm[0-9]?|pcie|nvl16|nvl|oam|vf|ti|super|d|v2|xt|laptop|mobile|gpu|graphics"
    r"|with|maxq|design|generation|workstation|server|edition|tensorcore|superchip|developerkit|oc"
    r"|embedded|oem|active|lc|ac|hf|pg509[0-9]{3}|dualslot|50thanniversary|mig[0-9]g[0-9]{1,2}gb"
)
_TRIM = rf"(?:{_TRIM_WORD}){{0,8}}"


def find_group(name: str) -> list[Row] | None:
    return _groups().get(_alphanumeric(name))


def find_row(name: str) -> Row:
    """Returns the one known architecture that a name stands for."""
    if len(name) > MAX_NAME_LENGTH:
        raise LaunchfitError(f"a target's name has at most {MAX_NAME_LENGTH} characters: {name[:40]!r}...")
    text = name.strip().lower()
    rows = plain_rows()
    if text in rows:
        return rows[text]
    if (numbered := re.fullmatch(_COMPUTE_CAPABILITY, text)) and (
        row := rows.get(f"sm_{numbered[1]}{numbered[2]}")
    ):
        return _with_suffix(row, numbered[3])
    if (gfx := re.fullmatch(_GFX, text)) and gfx[1] in rows:
        return rows[gfx[1]]
    if (found := _product(_board(text))) and not re.search(_OTHER_BRANDS[found[0]["vendor"]], text):
        return found[0]
    raise LaunchfitError(f"unknown target {name!r}; {_suggestion(text)}")


def find_product(name: str) -> tuple[str, list[str]] | None:
    """Returns the listed product that a name starts with, and the words after it, such as `laptop`."""
    found = _product(_board(name.strip().lower()))
    return found and (found[1], re.findall(rf"(?:{_TRIM_WORD})(?={_TRIM}$)", found[2]))


def _board(text: str) -> str:
    """Returns the product that a Jetson's driver or a vGPU's profile stands for."""
    if virtual := re.fullmatch(_VGPU_PROFILE, text):
        return f"{virtual[1]} {virtual[2]}gb"
    return (
        re.sub(r"^(?:nvidia |tegra )*orin(?: \(nvgpu\))?$", "jetson agx orin", text)
        if "nvgpu" in text
        else text
    )


def _with_suffix(row: Row, suffix: str) -> Row:
    if not suffix:
        return row
    if suffix not in row["variants"]:
        choices = " or ".join(row["name"] + known for known in ("", *row["variants"]))
        raise LaunchfitError(f"{row['name']} has no '{suffix}' variant; did you mean {choices}?")
    return variant(row, suffix)


def _alphanumeric(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def product_key(text: str) -> str:
    return _alphanumeric(re.sub(_BRANDS, "", text.lower()))


@cache
def _groups() -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in plain_rows().values():
        family = row["family"].lower()
        # RDNA3.5 is also in `rdna3` and `rdna`.
        spellings = {row["vendor"], family, family.partition(".")[0], family.rstrip(".0123456789")}
        spellings |= {"adalovelace", "lovelace"} if family == "ada" else set()
        for key in {_alphanumeric(spelling) for spelling in spellings}:
            # A family known only by its number would pass for a mistyped architecture.
            if not key.startswith("gfx"):
                groups.setdefault(key, []).append(row)
    for generic, members in GENERIC_PROCESSORS.items():
        groups[_alphanumeric(generic)] = [plain_rows()[name] for name in members if name in plain_rows()]
    return groups


@cache
def _products() -> dict[str, tuple[Row, str]]:
    products = {}
    for row in plain_rows().values():
        for product in row["products"]:
            key = product_key(product)
            # "RTX PRO 6000" needs no "Blackwell", but "RTX 6000" without "Ada" could be a Turing card.
            for spelling in (key, key.removesuffix("blackwell"), re.sub(_SERIES, "", key)):
                products[spelling] = row, product
    return products


def _product(text: str) -> tuple[Row, str, str] | None:
    """Returns the row of a named product, its name as listed there, and the rest of the given name."""
    key = product_key(text)
    products = _products()
    if key in products:
        return *products[key], ""
    # "A10" and "0 80GB" must not make an A100, so what follows a name starts no new number inside a word.
    words = re.findall(r"[a-z0-9]+", re.sub(_BRANDS, "", text))
    word_ends = {len("".join(words[:count])) for count in range(len(words))}
    for end in range(len(key) - 1, 1, -1):
        splits_number = key[end - 1].isdigit() and key[end].isdigit() and end not in word_ends
        if key[:end] in products and not splits_number and re.fullmatch(_TRIM, key[end:]):
            return *products[key[:end]], key[end:]
    return None


def _suggestion(text: str) -> str:
    from difflib import get_close_matches

    rows = plain_rows().values()
    key = product_key(text)
    spellings = {group: group for group in _groups()} | {
        _alphanumeric(row["name"]): row["name"] for row in rows
    }
    spellings |= {
        product_key(product): f"{product} ({row['name']})" for row in rows for product in row["products"]
    }
    key = f"sm{key}" if key.isdigit() and len(key) < 4 else key.replace("compute", "sm")
    containing = [spelling for spelling in spellings if len(key) > 3 and key in spelling]
    close = containing[:3] or get_close_matches(key, spellings, n=3, cutoff=0.65)
    listing = "`launchfit targets` lists the known ones, and a target file adds others"
    return f"did you mean {' or '.join(spellings[match] for match in close)}? {listing}" if close else listing
