"""What runs inside the user's interpreter, which may be Python 3.10 and need not have launchfit.

It imports only the standard library, itself and the packages that the program has imported.
"""

import os

from . import imports
from .libraries import LIBRARIES
from .protocol import BUILD_VARIABLE, SETTINGS_VARIABLE

_RECORDERS = {"triton": "recorder:watch_triton", "cupy": "recorder:watch_cupy"}


def install() -> None:
    """For a dry run, for `check --package`, or else for `launchfit record`."""
    if SETTINGS_VARIABLE in os.environ:
        from . import native, stops

        stops.install()
        native.install()
        imports.after_import({name: hook for library in LIBRARIES for name, hook in library.hooks.items()})
    elif BUILD_VARIABLE in os.environ:
        from . import builds

        builds.install()
    else:
        imports.after_import(_RECORDERS)
