"""Checks whether CUDA and HIP kernels will launch on GPUs that you don't own.

This module exports the public API. `cli/` parses the command line and calls `commands/`, which gathers
`evidence/` into `facts/`, applies `rules/`, and returns `results/` for `report/` to render. `targets/` holds
the data on each GPU, and `model/` judges one launch. The modules beside this one are small helpers that every
layer may import.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing typing would slow every command's start
if TYPE_CHECKING:
    from launchfit.commands.check.run import check
    from launchfit.commands.dry_run.run import dry_run
    from launchfit.commands.inspect.run import inspect
    from launchfit.commands.replay import replay
    from launchfit.errors import LaunchfitError
    from launchfit.model.judge import Verdict, judge
    from launchfit.model.kernel import Kernel
    from launchfit.model.launch import Launch
    from launchfit.results.finding import Finding
    from launchfit.results.report import Report
    from launchfit.targets import Target, target

__version__ = "0.2.0"

__all__ = [
    "Finding",
    "Kernel",
    "Launch",
    "LaunchfitError",
    "Report",
    "Target",
    "Verdict",
    "check",
    "dry_run",
    "inspect",
    "judge",
    "replay",
    "target",
]

# Each name is imported on first use, so that a command pays only for its own part.
_MODULES = {
    "Finding": "results.finding",
    "Kernel": "model.kernel",
    "Launch": "model.launch",
    "LaunchfitError": "errors",
    "Report": "results.report",
    "Target": "targets",
    "Verdict": "model.judge",
    "check": "commands.check.run",
    "dry_run": "commands.dry_run.run",
    "inspect": "commands.inspect.run",
    "judge": "model.judge",
    "replay": "commands.replay",
    "target": "targets",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'launchfit' has no attribute {name!r}")
    return getattr(import_module(f"launchfit.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
