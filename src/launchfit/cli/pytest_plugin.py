"""`pytest --launchfit=TARGETS`: a dry run of the same pytest command."""

import os
import sys
from typing import Any

# This repeats the dry run's own constant, since importing that would slow every pytest run.
_IN_A_DRY_RUN = "LAUNCHFIT_DRY_RUN"


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("launchfit")
    group.addoption(
        "--launchfit",
        metavar="TARGETS",
        help="check the tests' kernels for these GPUs, with no GPU; numeric assertions do not count",
    )
    group.addoption(
        "--launchfit-options",
        metavar="OPTIONS",
        default="",
        help="for `launchfit dry-run`, such as '--also sarif=gpus.sarif --fail-on warning'",
    )


def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    """Keeps the outer pytest, which only starts the dry runs, from loading any conftest.py.

    A conftest.py may need a GPU. It may also define options, so the other arguments are dropped here.
    """
    known = early_config.known_args_namespace
    if known.launchfit is not None and _IN_A_DRY_RUN not in os.environ:
        known.noconftest = True
        args[:] = [f"--launchfit={known.launchfit}", f"--launchfit-options={known.launchfit_options}"]


def pytest_cmdline_main(config: Any) -> int | None:
    if config.option.launchfit is None or _IN_A_DRY_RUN in os.environ:
        return None
    import shlex

    from launchfit.cli import main

    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()
    command = [sys.executable, "-m", "pytest", *map(str, config.invocation_params.args)]
    options = shlex.split(config.option.launchfit_options)
    return main(["dry-run", "-t", config.option.launchfit, *options, "--", *command])
