"""A compiled kernel's figures, for a program that asks. launchfit's own reader gives them."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any

from . import store
from .journal import settings


def figures(binary: str, symbol: str) -> dict[str, Any]:
    """Returns the kernel's entry in the report of `launchfit inspect`."""

    def inspect() -> dict[str, Any]:
        command = [settings.python, "-m", "launchfit", "inspect", binary, "--kernel", "*", "--format", "json"]
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        variables["PYTHONPATH"] = settings.python_path
        done = subprocess.run(command, env=variables, capture_output=True, check=False)
        return {kernel["symbol"]: kernel for kernel in json.loads(done.stdout)["kernels"]}

    found: dict[str, Any] = store.cached(("figures", binary), inspect)[symbol]
    return found
