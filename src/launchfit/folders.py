"""Finds the folder in which launchfit keeps its own files."""

import os
import stat
from pathlib import Path

from launchfit.errors import LaunchfitError
from launchfit.ownership import require_own


def cache_folder() -> Path:
    """Returns `LAUNCHFIT_CACHE` or the user's cache folder, and creates it if need be.

    The cache holds code that is run, so it must belong to the user.
    """
    if chosen := os.environ.get("LAUNCHFIT_CACHE"):
        folder = Path(chosen).absolute()
    else:
        from platformdirs import user_cache_path

        folder = user_cache_path("launchfit", appauthor=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_closed = not folder.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)
        for path in (folder, *(() if is_closed else folder.iterdir())):
            require_own(path, "set LAUNCHFIT_CACHE to a folder of your own")
    except OSError as error:
        raise LaunchfitError(
            f"cannot write the cache in {folder}: {error.strerror}; set LAUNCHFIT_CACHE to move it"
        ) from error
    return folder
