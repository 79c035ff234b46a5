"""The product that a dry run stands in for."""

import os
import re
import sys
from pathlib import Path

from launchfit.evidence.python.guest.protocol import GuestSettings
from launchfit.model.device import is_integrated
from launchfit.targets import Target
from launchfit.targets.products import Product, products_of

_UNKNOWN_SMS, _UNKNOWN_MEMORY = 64, 32 << 30


def largest_product(target: Target) -> Product:
    unknown = Product(next(iter(target.products), target.base), None, None)
    return max(products_of(target), key=lambda product: product.sms or 0, default=unknown)


def settings_for(
    target: Target, product: Product, journals: Path, cache: Path, *, quick: bool = False
) -> GuestSettings:
    return GuestSettings(
        architecture=target.base,
        capability=target.compute_capability,
        product=_as_the_driver_names(product.name, target),
        sms=product.sms or _UNKNOWN_SMS,
        memory=product.memory or _UNKNOWN_MEMORY,
        warp_size=target.warp_size,
        max_threads_per_block=target.max_threads_per_block,
        max_block_dims=target.max_block_dims,
        max_grid_dims=target.max_grid_dims,
        max_threads_per_sm=target.max_threads_per_sm,
        registers_per_sm=target.registers_per_sm,
        smem_per_sm=target.smem_per_sm,
        default_smem_per_block=target.default_smem_per_block,
        max_smem_per_block=target.max_smem_per_block,
        is_integrated=is_integrated(target),
        python=sys.executable,
        python_path=os.pathsep.join(filter(None, sys.path)),
        journals=str(journals),
        cache=str(cache),
        quick=quick,
    )


def _as_the_driver_names(product: str, target: Target) -> str:
    """Returns a product's name as its driver gives it, since programs look for "GeForce" or "AMD" in it."""
    if target.vendor == "amd":
        series = "Instinct " if product.startswith("MI") else "" if "Radeon" in product else "Radeon "
        return f"AMD {series}{product}"
    is_geforce = re.match(r"[RG]TX \d\d[5-9]0\b", product)
    return f"NVIDIA GeForce {product}" if is_geforce else f"NVIDIA {product}"
