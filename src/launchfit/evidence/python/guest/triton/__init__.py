"""Runs Triton as if it had the target GPU: it compiles, and launches nothing.

`driver` names the target, and `launches` replaces launches and benchmarks. `kernel` is one compiled variant,
which `compiler` builds with the help of `ttir`. `cure` searches for a variant that fits.
"""

import re

import triton

from .. import journal
from ..protocol import Loaded

_OLDEST = (3, 2)


def install() -> None:
    version = triton.__version__
    journal.write(Loaded("Triton", version))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        journal.give_up(f"Triton {version} is too old for a dry run, which needs 3.2 or later")
    try:
        from . import compiler, driver, launches

        driver.install()
        compiler.install()
        launches.install()
    except (ImportError, AttributeError) as error:
        journal.give_up(f"Triton {version} is not supported by this launchfit: {error}")
