"""The functions that a module hands to Python or to PyTorch's dispatcher, to be called with any input."""

import re

from launchfit.analysis.ir.module import IrModule

_BINDER = re.compile(
    r"_ZZ*N[KRO]*(8pybind11(12cpp_function|7module_|6class_|6detail(15argument_loader|8initimpl))|8nanobind"
    r"|5torch(7Library|11CppFunction|6class_|6detail\d+wrap_pybind|6stable6detail\d+(boxer|StableLibrary))"
    r"|3c10(17RegisterOperators|26CompileTimeFunctionPointer"
    r"|4impl(6detail\d+WrapFunctionInto|\d+(wrap_kernel_functor|make_boxed|call_functor))))"
)


class Bindings:
    def __init__(self, module: IrModule) -> None:
        functions = module.functions
        self._binders = {name for name in functions if _BINDER.match(name)}
        registering = {user for name in self._binders for user in module.users.get(name, ())} - self._binders
        self._only_bound_by = {
            name: {
                module.canonical(used)
                for used in functions[name].takes_address_of
                if used in functions and f"@{used}(" not in functions[name].text
            }
            for name in registering & functions.keys()
        }
        named = {used for name in self._binders for used in functions[name].mentions}
        named.update(used for name in self._only_bound_by for used in functions[name].takes_address_of)
        self.bound = {module.canonical(name) for name in named if name in functions} - self._binders

    def only_binds(self, user: str, name: str) -> bool:
        """Says whether a function that names another is there only to bind it."""
        return user in self._binders or name in self._only_bound_by.get(user, ())
