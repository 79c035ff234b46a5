"""What runs inside the user's interpreter, which may be Python 3.10 and need not have launchfit.

It imports only the standard library, itself and the packages that the program has imported.
"""

import os

from . import imports
from .protocol import SETTINGS_VARIABLE

# By the import that calls for it, the function that is to follow.
_STAND_INS = {
    "torch": "pytorch:install",
    "triton": "triton:install",
    "cupy": "cupy:install",
    "numba.cuda": "numba:install",
    "warp": "warp:install",
    "unittest": "assertions:install",
    "_pytest.config": "pytest_hooks:install",
}
_RECORDERS = {"triton": "recorder:watch_triton", "cupy": "recorder:watch_cupy"}


def install() -> None:
    """For a dry run, or else for `launchfit record`."""
    if SETTINGS_VARIABLE in os.environ:
        from . import stops

        stops.install()
        imports.after_import(_STAND_INS)
    else:
        imports.after_import(_RECORDERS)
