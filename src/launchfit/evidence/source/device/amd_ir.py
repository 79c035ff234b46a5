"""Reads the optimised IR that clang wrote for an AMD target, and rewrites its bounds for trials."""

import re
from collections.abc import Iterator, Mapping

from launchfit.analysis.ir.module import GLOBAL, IrFunction, IrModule
from launchfit.analysis.ir.syntax import global_name
from launchfit.evidence.source.device.flow import Block, Bodies
from launchfit.facts.build import Bound, DeviceCode, Frames, Use
from launchfit.facts.listing import Instruction, Listing
from launchfit.model.features import feature_of

_GROUP = re.compile(r"\nattributes #(\d+) = \{(.*)\}")
_GROUP_NUMBER = re.compile(r" #(\d+)")
_FLAT = re.compile(r' "amdgpu-flat-work-group-size"="\d+,(\d+)"')
_WAVES = re.compile(r' "amdgpu-waves-per-eu"="(\d+)[\d,]*"')
_CALL = re.compile(rf"\bcall [^@\n]*({GLOBAL})\(")
_INDIRECT = re.compile(r"\bcall [^@\n\"]*%\w+\(")
_INTRINSIC = re.compile(
    r"@llvm\.amdgcn\.((?:mfma|wmma)\.[\w.]*?|udot4)(?:\.v\d\w+)*\(|asm[^\"\n]*\"\s*(v_\w+)"
)
_WRITES = re.compile(
    r"\n  (?:store |%\S+ = (?:tail call .*@llvm\.amdgcn\.\S*)?(?:atomic|cmpxchg))"
    r"(?![^\n]*ptr addrspace\([35]\))"
    r"|@llvm\.mem(?:cpy|set|move)\.p[01]|@llvm\.amdgcn\.\S*store|asm sideeffect \"[^\"]*(?:store|atomic)"
)
_TRAPS = re.compile(r"@llvm\.(?:debug)?trap\(")
_LABEL = re.compile(r"\n([\w.$-]+):")
_SUCCESSOR = re.compile(r"label %([\w.$-]+)")
_DEBUG = re.compile(r"!dbg !(\d+)")
_INSTRUCTION = re.compile(r"\n  (?:(%[\w.]+) = )?([^\n!]*)")
_EXCHANGES = ("llvm.amdgcn.ballot", "ds.bpermute")
_PRINTING = ("llvm.", "__ockl_printf", "__ockl_fprintf", "__ockl_hostcall")


class _AmdFunction:
    def __init__(self, module: IrModule, function: IrFunction) -> None:
        self._module, self.text = module, function.text

    def frames(self, text: str, offset: int) -> Frames:
        end = text.find("\n", offset)
        found = _DEBUG.search(text, offset, end if end >= 0 else len(text))
        return self._module.frames(int(found[1])) if found else ()

    def _calls(self, text: str) -> Iterator[tuple[str, int]]:
        calls = ((global_name(found[1]), found.start()) for found in _CALL.finditer(text))
        return ((name, offset) for name, offset in calls if not name.startswith(_PRINTING))

    @property
    def callees(self) -> list[str]:
        return [name for name, _ in self._calls(self.text)]

    def plainly_works(self) -> bool:
        return not _TRAPS.search(self.text) and bool(_WRITES.search(self.text))

    def uses(self) -> Iterator[Use]:
        firsts = {
            found[1] or found[2]: found.start() for found in reversed(list(_INTRINSIC.finditer(self.text)))
        }
        for name, offset in firsts.items():
            mnemonic = amd_mnemonic(name)
            if feature := feature_of(mnemonic):
                yield Use(feature, mnemonic, self.frames(self.text, offset))

    def listing(self) -> Listing:
        lines = _INSTRUCTION.finditer(self.text)
        return Listing(
            tuple(
                Instruction(line[2].rstrip(", "), self.frames(self.text, line.start(2)), line[1] or "")
                for line in lines
            )
        )

    def blocks(self) -> dict[str, Block]:
        first, *parts = _LABEL.split(self.text)
        labelled = list(zip(parts[::2], parts[1::2], strict=True))
        return {
            label: Block(
                successors=_SUCCESSOR.findall(text),
                returns="\n  ret " in text,
                writes=bool(_WRITES.search(text) or _INDIRECT.search(text)),
                trap=self.frames(text, trap.start()) if (trap := _TRAPS.search(text)) else None,
                calls=[(name, self.frames(text, offset)) for name, offset in self._calls(text)],
            )
            for label, text in ([("", first), *labelled] if first.strip() else labelled)
        }


def amd_mnemonic(name: str) -> str:
    """Returns the instruction behind an intrinsic or a builtin, given the part of its name after `amdgcn`."""
    if name.startswith("v_"):
        return name
    if name == "udot4":
        return "v_dot4_u32_u8"
    return "v_" + re.sub(r"_w(32|64)(_gfx12)?$", "", name.replace(".", "_"))


class AmdIr:
    def __init__(self, data: bytes) -> None:
        self._text = data.decode(errors="replace")
        self._module = IrModule(self._text)
        self._groups: dict[str, str] = dict(_GROUP.findall(self._text))
        functions = self._module.functions.items()
        self._functions = {
            name: _AmdFunction(self._module, function) for name, function in functions if function.text
        }
        self._kernels = {
            name: function
            for name, function in functions
            if function.text and "amdgpu_kernel" in function.linkage
        }
        self._bodies = Bodies(self._functions.get)

    def kernels(self, wave_size: int) -> dict[str, DeviceCode]:
        return {name: self._code(name, wave_size) for name in self._kernels}

    def listings(self, kernel: str) -> list[Listing]:
        return [function.listing() for function in self._own_functions(kernel)]

    def _own_functions(self, kernel: str) -> list[_AmdFunction]:
        """Returns the kernel and the functions that it calls, except those of the device library."""
        names = self._bodies.reachable(kernel)
        return [self._functions[name] for name in names if name in self._functions and name[:2] != "__"]

    def with_bounds(self, bounds: Mapping[str, Bound]) -> bytes:
        text, groups = self._text, []
        for number, (name, bound) in enumerate(bounds.items(), 1 + max(map(int, self._groups))):
            attributes = _WAVES.sub("", _FLAT.sub("", self._attributes(name)))
            attributes += f'"amdgpu-flat-work-group-size"="1,{bound.threads}" '
            attributes += f'"amdgpu-waves-per-eu"="{bound.second}" ' if bound.second else ""
            groups.append(f"attributes #{number} = {{{attributes}}}\n")
            signature = name + self._kernels[name].signature
            text = text.replace(signature, _GROUP_NUMBER.sub(f" #{number}", signature), 1)
        return "".join([text, *groups]).encode()

    def _attributes(self, name: str) -> str:
        return "".join(
            self._groups.get(number, "") for number in _GROUP_NUMBER.findall(self._kernels[name].signature)
        )

    def _code(self, name: str, wave_size: int) -> DeviceCode:
        attributes, reachable = self._attributes(name), self._bodies.reachable(name)
        flat, waves = _FLAT.search(attributes), _WAVES.search(attributes)
        body = self._bodies.body(name)
        is_wide = (
            wave_size == 64 and "+wavefrontsize32" not in attributes
        ) or "+wavefrontsize64" in attributes
        exchanges = any(
            mark in function.text for function in self._own_functions(name) for mark in _EXCHANGES
        )
        return DeviceCode(
            symbol=name,
            launch_bound=int(flat[1]) if flat else None,
            min_blocks=int(waves[1]) if waves else None,
            calls_external=any(callee not in self._functions for callee in reachable),
            cross_lane_width=(64 if is_wide else 32) if exchanges else 0,
            body=body,
        )
