"""The known vendors, by name."""

from launchfit.errors import LaunchfitError
from launchfit.model.amd import AMD
from launchfit.model.nvidia import NVIDIA
from launchfit.model.vendor import Vendor
from launchfit.targets import Target

VENDORS = {vendor.name: vendor for vendor in (NVIDIA, AMD)}


def vendor_of(target: Target) -> Vendor:
    if target.vendor not in VENDORS:
        raise LaunchfitError(f"unknown vendor {target.vendor!r}; expected {' or '.join(VENDORS)}")
    return VENDORS[target.vendor]


def vendor_named_by(architecture: str) -> Vendor | None:
    """Returns the vendor that a name such as `sm_90a` or `gfx942` belongs to."""
    owners = (vendor for vendor in VENDORS.values() if architecture.startswith(vendor.architecture_prefixes))
    return next(owners, None)
