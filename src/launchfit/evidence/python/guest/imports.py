"""Installs a stand-in as soon as its library has been imported, and no sooner."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(stand_ins: dict[str, str]) -> None:
    """Arranges for each library's import to be followed by its `module:function` of this package."""
    sys.meta_path.insert(0, _Finder(stand_ins))
    for library in stand_ins.keys() & sys.modules.keys():
        _call(stand_ins[library])


def wrap(holder: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
    """Hooks a function if the library's release has it. Without the hook, a program stops or is slow."""
    if hasattr(holder, name):
        setattr(holder, name, wrapper(getattr(holder, name)))


def _call(path: str) -> None:
    module, function = path.split(":")
    getattr(import_module(f".{module}", __package__), function)()


class _Finder:
    def __init__(self, stand_ins: dict[str, str]) -> None:
        self._stand_ins = stand_ins

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._stand_ins:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader, self._stand_ins[name])
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any, stand_in: str) -> None:
        self._loader = loader
        self._stand_in = stand_in

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _call(self._stand_in)
