"""Turns facts into findings.

Each rule is a module of `catalog/`, with the interface in `rule.py`. `engine.py` runs them all, `findings.py`
groups their objections, and `records.py` lists the launches. `shortfalls.py` and `survey.py` judge built
libraries. The other modules hold the tests and the wording that several rules share.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from launchfit.rules import catalog

if TYPE_CHECKING:
    from launchfit.rules.rule import Rule


@cache
def all_rules() -> dict[str, Rule]:
    """Returns the rules by name, in the manual's order."""
    from pkgutil import iter_modules

    modules = (
        import_module(f"{catalog.__name__}.{module.name}") for module in iter_modules(catalog.__path__)
    )
    found: list[Rule] = [module.RULE for module in modules]
    return {rule.name: rule for rule in sorted(found, key=lambda rule: rule.rank)}
