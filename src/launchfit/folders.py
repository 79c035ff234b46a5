"""Where launchfit keeps its own files."""

import os
from pathlib import Path

from launchfit.errors import LaunchfitError
from launchfit.ownership import require_own


def cache_folder() -> Path:
    """`LAUNCHFIT_CACHE`, or the user's cache folder. It holds code to run, so it must be theirs."""
    if chosen := os.environ.get("LAUNCHFIT_CACHE"):
        folder = Path(chosen).absolute()
    else:
        from platformdirs import user_cache_path

        folder = user_cache_path("launchfit", appauthor=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_own(folder, "set LAUNCHFIT_CACHE to a folder of your own")
    except OSError as error:
        raise LaunchfitError(
            f"cannot write the cache in {folder}: {error.strerror}; set LAUNCHFIT_CACHE to move it"
        ) from error
    return folder
