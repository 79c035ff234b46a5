"""Maps an instruction to its feature, which is a group of target-specific instructions."""

import re
from functools import cache

from launchfit.targets import known_features


@cache
def feature_of(instruction: str) -> str | None:
    """Returns the feature that a PTX instruction's dotted name or an AMD mnemonic belongs to, if any."""
    return next(
        (feature.name for feature in known_features() if re.fullmatch(feature.pattern, instruction)), None
    )
