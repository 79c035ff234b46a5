"""A program as its files, each of which is read when the analysis first needs it."""

from collections.abc import Sequence
from functools import cache
from typing import Protocol

from launchfit.analysis.ir.flow import ControlFlow
from launchfit.analysis.ir.forwarding import forwarding
from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrFunction, IrModule
from launchfit.analysis.ir.uses import AddressUses, VariableUses
from launchfit.analysis.symbolic.calls import CallGraph

_MOST_WRITING_FILES = 4


class Linkage(Protocol):
    """The link table of a program's other files. Files go by any names that `load` takes."""

    is_whole: bool
    """True unless the program is known to have files that were not read."""

    is_alone: bool
    """True if the program has no other file that was read."""

    def definer(self, symbol: str) -> str | None: ...

    def users(self, symbol: str) -> Sequence[str]:
        """Returns the files that use a symbol without defining it."""

    def changers(self, symbol: str) -> Sequence[str]:
        """Returns the files that list a symbol in their `ModuleIndex.changes`."""

    def is_launcher(self, symbol: str) -> bool:
        """Says whether a symbol's definition leads to a launch in its own file."""

    def is_loaded(self, file: str) -> bool: ...

    def is_setter(self, symbol: str) -> bool:
        """Says whether a symbol's definition leads to a kernel's setting."""

    def is_bound(self, symbol: str) -> bool:
        """Says whether another file binds a function for Python."""

    def load(self, file: str) -> IrModule | None:
        """Returns a file's module, the same one each time, or None if too much is loaded already."""


class LinkedProgram:
    def __init__(self, home: IrModule, linkage: Linkage) -> None:
        """Links `home`, the file whose launches are wanted, with the rest of its program."""
        self.home, self._linkage = home, linkage
        self.graph = cache(CallGraph)
        self.flow = cache(self._flow)
        self._launching = cache(self._launching_in)
        self._address_uses = cache(AddressUses)
        self.uses, self.forwarding = cache(self._uses), cache(forwarding)
        self.has_main = linkage.is_whole and ("main" in home.functions or linkage.definer("main") is not None)
        """True if it is an executable, all of whose own code is at hand."""

    def _flow(self, function: IrFunction, *, unwinds: bool) -> ControlFlow:
        module, launching = function.module, self._launching(function.module)

        def may_launch(instruction: Instruction) -> bool:
            return module.canonical(instruction.callee or "") in launching

        return ControlFlow(module.blocks(function), may_launch, unwinds=unwinds)

    def _launching_in(self, module: IrModule) -> set[str]:
        """Returns the globals that lead to a launch or a setting, here or in the file that they call."""
        graph = self.graph(module)
        declared = (
            name
            for name, function in module.functions.items()
            if not function.text and module.users.get(name)
        )
        return graph.launching | graph.leading_to(filter(self._linkage.is_launcher, declared))

    def _definer(self, symbol: str) -> IrModule | None:
        file = self._linkage.definer(symbol)
        return None if file is None else self._linkage.load(file)

    def is_defined(self, symbol: str) -> bool:
        return self._linkage.definer(symbol) is not None

    def launches_elsewhere(self, function: IrFunction) -> bool:
        """Says whether a function is a launcher in a file that is not loaded.

        This saves loading a file that has no callers of this file's launchers.
        """
        if function.text or not self._linkage.is_launcher(function.name):
            return False
        file = self._linkage.definer(function.name)
        return file is not None and not self._linkage.is_loaded(file)

    def makes_setting(self, function: IrFunction) -> bool:
        if self.launches_elsewhere(function):
            return self._linkage.is_setter(function.name)
        body = self.definition(function)
        return body is not None and body.name in self.graph(body.module).setting

    def definition(self, function: IrFunction) -> IrFunction | None:
        """Returns the body that a call of the function runs, if that is known."""
        if function.text and not function.is_replaceable:
            return function
        module = self._definer(function.name)
        found = module.functions.get(function.name) if module else None
        found = found or (function if function.text else None)
        return found if found and (self.has_main or not found.is_replaceable) else None

    def home_of_variable(self, module: IrModule, name: str) -> IrModule:
        return module if module.variable(name).defined else self._definer(name) or module

    def users_elsewhere(self, function: IrFunction) -> list[tuple[IrModule, str]] | None:
        """Returns the other files that name a function, and by which alias.

        None if they could not all be loaded.
        """
        found = [
            (self._linkage.load(file), name)
            for name in self._names(function)
            for file in self._linkage.users(name)
        ]
        loaded = [(module, name) for module, name in found if module]
        return loaded if len(loaded) == len(found) else None

    def is_open(self, function: IrFunction) -> bool:
        """Says whether code outside the given files is taken to call a function.

        An exported function counts if nothing else explains its export.
        """
        if self.is_bound(function):
            return True
        if not function.exported:
            return False
        if not self._linkage.is_whole:
            return True
        if self.has_callers_elsewhere(function):
            return False
        return not (self.has_main and self.graph(function.module).users(function.name) - {function.name})

    def has_callers_elsewhere(self, function: IrFunction) -> bool:
        is_needed = function.exported and any(self._linkage.users(name) for name in self._names(function))
        return is_needed and not self.is_bound(function)

    def is_bound(self, function: IrFunction) -> bool:
        is_bound_here = function.name in self.graph(function.module).bindings.bound
        return is_bound_here or (function.exported and self._linkage.is_bound(function.name))

    def _serves_unread_code(self, function: IrFunction) -> bool:
        """Says whether unread code may call a function.

        An inline one is in every file that includes its header.
        """
        if function.exported:
            return self.is_open(function)
        return not self.has_main and (self._linkage.is_alone or not self._linkage.is_whole)

    @staticmethod
    def _names(function: IrFunction) -> list[str]:
        """Returns a function's names. A constructor or a destructor may have two."""
        if not any(mark in function.name for mark in ("C2", "D2")):
            return [function.name]
        return [name for name, candidate in function.module.functions.items() if candidate is function]

    def _uses(self, module: IrModule, name: str) -> VariableUses:
        """Returns what all the files may do to a variable that `module` defines."""
        uses = self._address_uses(module).of(name)
        shared = [] if module.variable(name).is_private else [name]
        is_in_a_function = name.startswith("_ZZ")
        uses.escapes |= bool(shared) and not (self.has_main or is_in_a_function)
        queue = [(symbol, module) for symbol in (*shared, *sorted(uses.returned_by))]
        for symbol, source in queue:
            files = self._linkage.changers(symbol)
            is_open = symbol in source.functions and self._serves_unread_code(source.functions[symbol])
            if is_open or len(files) > _MOST_WRITING_FILES:
                uses.escapes = True
            for other in () if uses.escapes else map(self._linkage.load, files):
                if other and other is not source:
                    more = self._address_uses(other).of(symbol)
                    uses.writers |= more.writers
                    uses.loaders |= more.loaders
                    uses.escapes |= more.escapes
                    queue += [(getter, other) for getter in sorted(more.returned_by - uses.returned_by)]
                    uses.returned_by |= more.returned_by
                uses.escapes |= other is None
        return uses
