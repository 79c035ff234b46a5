"""The code that runs inside the user's interpreter, which may be Python 3.10 and may lack launchfit.

It imports only the standard library, itself and the packages that the program has imported.

`libraries` lists the module that hooks each library, and `imports` installs it after that library's import.
The hooks write the events of `protocol` to the `journal`. `native` talks to the stand-in GPU, `stack` finds
the user's lines, and `uncomputed` tracks the values that no kernel computed. `builds` serves `check
--package`, and `recorder` and `rebuild` serve recordings.
"""

import os

from . import imports
from .libraries import LIBRARIES
from .protocol import BUILD_VARIABLE, SETTINGS_VARIABLE

_RECORDERS = {"triton": "recorder:watch_triton", "cupy": "recorder:watch_cupy"}


def install() -> None:
    """Installs the hooks for a dry run, for `check --package`, or else for `launchfit record`."""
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
