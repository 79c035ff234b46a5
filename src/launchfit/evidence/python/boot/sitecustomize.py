"""Python imports this at start-up, from PYTHONPATH, in every process of a dry run or a recording."""

import sys
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path

_HERE = Path(__file__).parent
_GUEST = "_launchfit_guest"


def _start_guest() -> None:
    """Imports the guest by its path, since launchfit need not be installed in this Python."""
    loader = SourceFileLoader(_GUEST, str(_HERE.parent / "guest" / "__init__.py"))
    spec = spec_from_loader(_GUEST, loader)
    assert spec is not None
    sys.modules[_GUEST] = guest = module_from_spec(spec)
    loader.exec_module(guest)
    guest.install()


def _run_the_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if Path(entry) != _HERE])
    if spec and spec.loader:
        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if sys.version_info >= (3, 10):  # noqa: UP036
    _start_guest()
_run_the_hidden_sitecustomize()
