"""A module's call graph: its kernels, and the code that leads to their launches."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from launchfit.analysis.ir.module import IrFunction, IrModule
from launchfit.analysis.symbolic.bindings import Bindings
from launchfit.cpp.names import demangle, is_of_tuned_library
from launchfit.graph import reachable

KERNEL_SECTION = "launchfit.kernel"
"""The section that marks kernels in host code from nvcc's front end, where they are plain functions."""
STANDARD = ("_ZSt", "_ZNS", "_ZNKS", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx", "_ZZNS", "_ZZSt", "_ZZN9__gnu_cxx")
"""The prefixes of the C++ library's symbols."""
_SUPPORT = re.compile(
    r"llvm\.|__(cxa|clang|gxx|errno|isoc)_?|_Z(n[wa]|d[la]|N?K?9__gnu)|(mem|str|wc|wmem)[a-z]+$|v?snprintf$"
)
_INDIRECT_CALL = re.compile(r"\b(call|invoke) [^@\n]*%[-\w.]+\(")
_MANIPULATED = re.compile(r"_ZNS[io](ls|rs)EPF")
_STUB = "__device_stub__"
_NVCC_WRAPPER = "__wrapper__device_stub_"
_API = re.compile(r"(?:__)?(?:cuda|hip|cu)([A-Z][A-Za-z]*?)(?:R0\d+|_v\d+)?(?:_ptsz|_ptds|_spt)?$")
_SETTING = re.compile(r"(Func|Kernel)SetAttribute")
_LAUNCHING = re.compile(
    rf"PushCall|Launch.*Kernel|{_SETTING.pattern}|Graph(AddKernelNode|AddNode|.*NodeSetParams)"
)


def api_name(function: str) -> str | None:
    """Returns a runtime function's name without prefix or version: `LaunchKernel` for `cudaLaunchKernel`."""
    found = _API.match(function)
    return found[1] if found else None


class CallGraph:
    def __init__(self, module: IrModule) -> None:
        self.module = module
        self.kernels = {
            name: demangle(name).replace(_STUB, "", 1)
            for name, function in module.functions.items()
            if (KERNEL_SECTION in function.signature or _STUB in name) and _NVCC_WRAPPER not in name
        }
        """Maps the global that host code uses for a kernel to the kernel's demangled name."""
        # HIP refers to a kernel through a variable that holds its stub.
        stubbed = set(self.kernels.values())
        handles = {name: demangle(name) for name, text in module.variables.items() if "ptr" in text[:80]}
        self.kernels |= {
            name: kernel
            for name, kernel in handles.items()
            if kernel in stubbed and module.variable(name).constant
        }

    @cached_property
    def _api(self) -> list[str]:
        """The runtime's functions that launch a kernel or make a setting."""
        return [name for name in self.module.functions if _LAUNCHING.search(api_name(name) or "")]

    @cached_property
    def launching(self) -> set[str]:
        """The globals that lead to a launch or to a kernel's setting."""
        return self.leading_to([*self.kernels, *self._api])

    @cached_property
    def setting(self) -> set[str]:
        """The globals that lead to a call that sets a kernel's attribute."""
        return self.leading_to(name for name in self._api if _SETTING.search(api_name(name) or ""))

    @cached_property
    def only_setting(self) -> set[str]:
        return self.setting - self.leading_to(name for name in self._api if name not in self.setting)

    def launches(self, function: IrFunction) -> bool:
        """Says whether a function leads to a launch, and not only to a kernel's setting."""
        return function.name in self.launching and function.name not in self.only_setting

    def runs_own_code(self, function: IrFunction) -> bool:
        """Says whether a function of the C++ library may call anything that is not the library's."""
        if not function.name.startswith(STANDARD) or "6vector" in function.name[:13]:
            return False
        return (
            function.name in self._calling_out
            if function.text
            else "PF" in function.name and not _MANIPULATED.match(function.name)
        )

    @cached_property
    def _calling_out(self) -> set[str]:
        functions = self.module.functions

        def is_inert(name: str) -> bool:
            return name.startswith(STANDARD) or bool(_SUPPORT.match(name)) or name not in functions

        library = {
            name: function
            for name, function in functions.items()
            if function.text and name.startswith(STANDARD)
        }
        first = (
            name
            for name, function in library.items()
            if not all(map(is_inert, function.mentions)) or _INDIRECT_CALL.search(function.text)
        )
        return set(reachable(first, lambda name: self.module.users.get(name, set()) & library.keys()))

    def leading_to(self, ends: Iterable[str]) -> set[str]:
        return set(reachable(ends, self.users))

    def users(self, name: str) -> set[str]:
        """Returns the globals that name this one, except kernels' stubs and code that binds it for Python."""
        name = self.module.canonical(name)
        users = (user for user in self.module.users.get(name, ()) if not self.bindings.only_binds(user, name))
        return {user for user in users if user not in self.kernels and _NVCC_WRAPPER not in user}

    @cached_property
    def bindings(self) -> Bindings:
        return Bindings(self.module)

    def names_kernel(self, function: IrFunction, kernel: str | None) -> bool:
        return function.module is self.module and not function.mentions.isdisjoint(
            self._spellings.get(kernel or "", ())
        )

    def is_named(self, kernel: str) -> bool:
        """Says whether the user's code names a kernel.

        The compiler's code, which registers all, is ignored.
        """
        users = (user for symbol in self._spellings[kernel] for user in self.users(symbol))
        return any(not user.startswith(("__hip_", "__cuda_", "llvm.")) for user in users)

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name, kernel in self.kernels.items():
            found[kernel].append(name)
        return found

    def launchers(self, names: Iterable[str]) -> list[IrFunction]:
        """Returns the functions among `names` whose body leads to a launch."""
        functions = self.module.functions
        wanted = {self.module.canonical(name) for name in names if name in functions} & self.launching
        found = (functions[name] for name in sorted(wanted - self.kernels.keys()))
        return [function for function in found if function.text and not self.is_tuned(function.name)]

    @cached_property
    def _to_own_kernels(self) -> set[str]:
        return self.leading_to(name for name in self.kernels if not is_of_tuned_library(name))

    def is_tuned(self, name: str) -> bool:
        """Says whether a function belongs to a library such as CUB, and launches only its kernels."""
        return is_of_tuned_library(name) and name in self.launching and name not in self._to_own_kernels

    def kernels_behind(self, name: str) -> list[str]:
        def callees(caller: str) -> Iterable[str]:
            return () if caller in self.kernels else self.launching & self.module.mentions(caller)

        found = reachable([name], callees)
        # CUB has one kernel that it only asks the runtime about.
        return sorted(
            {self.kernels[stub] for stub in found & self.kernels.keys() if "EmptyKernel" not in stub}
        )

    @cached_property
    def address_taken(self) -> set[str]:
        """The globals that launching code uses as values."""
        functions, taken = self.module.functions, set[str]()
        for name in self.launching - self.kernels.keys():
            taken |= functions[name].takes_address_of if name in functions else self.module.mentions(name)
        return taken

    def is_passed_around(self, function: IrFunction) -> bool:
        """Says whether a function's address is used as a value, so that not all its calls can be seen."""
        functions = self.module.functions
        return any(
            user not in functions
            or function.name in map(self.module.canonical, functions[user].takes_address_of)
            for user in self.users(function.name)
        )
