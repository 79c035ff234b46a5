"""The data on each GPU architecture, and the look-up of targets by name.

`rows.py` loads `data/` as plain dictionaries, and `user_file.py` loads a user's target file in the same form.
`names.py` resolves one name to a row, and `selection.py` resolves the `-t` arguments. `known.py` converts
rows to the types in `facts.py`. `products.py` has what varies within an architecture.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from launchfit.targets.facts import Feature, MmaOperation, Selection, Target
    from launchfit.targets.known import (
        current_targets,
        known_features,
        known_targets,
        select,
        target,
        targets_with,
    )

__all__ = [
    "Feature",
    "MmaOperation",
    "Selection",
    "Target",
    "current_targets",
    "known_features",
    "known_targets",
    "select",
    "target",
    "targets_with",
]


def __getattr__(name: str) -> object:
    # msgspec takes longer to import than `launchfit targets` takes to run, so that command uses plain rows.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'facts' if name[0].isupper() else 'known'}"), name)
