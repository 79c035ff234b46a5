"""A file's link summary: what it defines and needs. It is small enough to keep for thousands of files."""

import re

from msgspec import Struct

from launchfit.analysis.ir.module import IrModule
from launchfit.analysis.ir.uses import AddressUses
from launchfit.analysis.symbolic.calls import CallGraph

_STANDARD = re.compile(r"llvm\.|__cxa_|_Z(T[VIS])?N?K?S[tiosad]|_Z(n[wa]|d[la])")


class ModuleIndex(Struct, frozen=True):
    defines: tuple[str, ...] = ()
    """Functions and variables that other files can name."""
    weakly_defines: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    """The shared variables that it may write, and the functions whose result it may write through."""
    launchers: tuple[str, ...] = ()
    """The functions among `defines` that lead to a launch."""
    setters: tuple[str, ...] = ()
    """The functions among `defines` that lead to a kernel's setting."""
    binds: tuple[str, ...] = ()
    """The functions of other files that it hands to Python."""


def index_of(module: IrModule) -> ModuleIndex:
    functions = {name: function for name, function in module.functions.items() if not _STANDARD.match(name)}
    variables = [
        module.variable(name)
        for name, text in module.variables.items()
        if not (_STANDARD.match(name) or text.startswith(("private", "internal")))
    ]
    declared = [name for name, function in functions.items() if not function.text]
    sources = [name for name in declared if functions[name].linkage.endswith("ptr ")]
    sources += [variable.name for variable in variables if not (variable.constant or variable.is_private)]
    uses = AddressUses(module)
    shared = [
        variable
        for variable in variables
        if not variable.is_private and "comdat" not in module.variables[variable.name]
    ]
    exported = [
        name for name, function in functions.items() if function.exported and not function.is_replaceable
    ]
    graph = CallGraph(module)
    return ModuleIndex(
        defines=(*exported, *(variable.name for variable in shared if variable.defined)),
        launchers=tuple(name for name in exported if graph.launches(functions[name])),
        setters=tuple(name for name in exported if functions[name].name in graph.setting),
        binds=tuple(name for name in declared if name in graph.bindings.bound),
        weakly_defines=tuple(name for name, function in functions.items() if function.is_replaceable),
        needs=(*declared, *(variable.name for variable in shared if not variable.defined)),
        changes=tuple(
            name for name in sources if (use := uses.of(name)).writers or use.escapes or use.returned_by
        ),
    )
