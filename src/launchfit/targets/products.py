"""The SM count and memory size, which differ between the products of one architecture."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from launchfit.targets.facts import Target
from launchfit.targets.names import find_product, product_key
from launchfit.targets.rows import read_data
from launchfit.targets.selection import select_rows, split_names

_MEMORY = re.compile(r"([0-9]{1,3})gb?")
_SAME_CHIP = re.compile(
    r"hbm[23]e?|sxm[0-9]?|oam|gpu|graphics|with|design|generation|workstation|server|edition|tensorcore"
    r"|superchip|developerkit|oc|active|lc|ac|dualslot|50thanniversary|pg509[0-9]{3}"
)
"""Words in a board's name that change neither its SMs nor its memory."""
_LAPTOP = ("laptop", "mobile", "maxq")


class Product(NamedTuple):
    name: str
    sms: int | None
    memory: int | None
    """The memory in bytes. Both figures are None for a named product that the table lacks."""


NamedProducts = Mapping[str, tuple[Product, ...]]
"""Maps an architecture to its named products, if it was asked for only by the names of products."""


def products_of(target: Target) -> tuple[Product, ...]:
    """Returns the target's common products whose figures are known. There may be none."""
    return _table("products").get(target.base, ())


def named_products(names: Iterable[str]) -> NamedProducts:
    """Returns the products that `-t` arguments name, by architecture."""
    found: dict[str, dict[Product, None]] = {}
    whole = set[str]()
    for name in split_names(names):
        rows = select_rows([name])
        base, is_named = rows[0][0]["base"], rows[0][1]
        if is_named and not name.lower().endswith(".json") and (product := product_named(name, base)):
            found.setdefault(base, {})[product] = None
        else:
            whole.update(row["base"] for row, _ in rows)
    return {base: tuple(products) for base, products in found.items() if base not in whole}


def sms_of(named: NamedProducts, target: Target) -> tuple[int, int] | None:
    """Returns the fewest and the most SMs of a target's named products, if all are known."""
    counts = [product.sms or 0 for product in named.get(target.base, ())]
    return (min(counts), max(counts)) if counts and all(counts) else None


def product_named(name: str, base: str) -> Product | None:
    """Returns the product of architecture `base` that a name stands for, or None if it names no product."""
    if not (found := find_product(name)):
        return None
    listed, words = found
    known = {
        _identity(entry.name): entry
        for part in ("products", "boards")
        for entry in _table(part).get(base, ())
    }
    chip, form, memory = _identity(name)
    # Few chips have fewer SMs on a PCIe board, or with less memory, and the table lists those.
    for near in ((form, memory), (form, None), (form - {"pcie"}, memory), (form - {"pcie"}, None)):
        if product := known.get((chip, *near)):
            if memory is None or memory << 30 == product.memory:
                return product
            return Product(f"{_without_memory(product.name)} {memory} GB", product.sms, memory << 30)
    return Product(" ".join((listed, *map(str.upper, words))), None, None)


def _without_memory(name: str) -> str:
    return re.sub(r" [0-9]+ GB$", "", name)


def _identity(name: str) -> tuple[str, frozenset[str], int | None]:
    """Returns a name's listed product, the words that may make it another chip, and its gigabytes."""
    listed, words = find_product(name) or (name, [])
    sizes = [int(size[1]) for word in words if (size := _MEMORY.fullmatch(word))]
    others = (word for word in words if not (_MEMORY.fullmatch(word) or _SAME_CHIP.fullmatch(word)))
    form = frozenset("laptop" if word in _LAPTOP else word for word in others)
    return product_key(listed), form, sizes[0] if sizes else None


@cache
def _table(part: str) -> dict[str, tuple[Product, ...]]:
    return {
        target: tuple(Product(name, sms, gigabytes << 30) for name, (sms, gigabytes) in products.items())
        for target, products in json.loads(read_data("products.json"))[part].items()
    }
