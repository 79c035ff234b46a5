"""What one file offers to and needs from the rest of its program, small enough to hold for thousands."""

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
    """Those of `defines` that lead to a launch."""
    setters: tuple[str, ...] = ()
    """Those that lead to a kernel's setting."""
    binds: tuple[str, ...] = ()
    """The functions of other files that it hands to Python."""


def index_of(module: IrModule) -> ModuleIndex:
    functions = {name: each for name, each in module.functions.items() if not _STANDARD.match(name)}
    variables = [
        module.variable(name)
        for name, text in module.variables.items()
        if not (_STANDARD.match(name) or text.startswith(("private", "internal")))
    ]
    declared = [name for name, each in functions.items() if not each.text]
    sources = [name for name in declared if functions[name].linkage.endswith("ptr ")]
    sources += [each.name for each in variables if not (each.constant or each.is_private)]
    uses = AddressUses(module)
    shared = [
        each for each in variables if not each.is_private and "comdat" not in module.variables[each.name]
    ]
    exported = [name for name, each in functions.items() if each.exported and not each.is_replaceable]
    graph = CallGraph(module)
    return ModuleIndex(
        defines=(*exported, *(each.name for each in shared if each.defined)),
        launchers=tuple(name for name in exported if graph.launches(functions[name])),
        setters=tuple(name for name in exported if functions[name].name in graph.setting),
        binds=tuple(name for name in declared if name in graph.bindings.bound),
        weakly_defines=tuple(name for name, each in functions.items() if each.is_replaceable),
        needs=(*declared, *(each.name for each in shared if not each.defined)),
        changes=tuple(
            name for name in sources if (use := uses.of(name)).writers or use.escapes or use.returned_by
        ),
    )
