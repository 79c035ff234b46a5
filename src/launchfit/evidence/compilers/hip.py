"""The steps of a HIP build."""

from collections.abc import Iterator, Sequence

from launchfit.analysis.models.prelude import prelude
from launchfit.cpp.declarations import HIP_MARK
from launchfit.evidence.compilers.clang import HOST_SIDE, Frontend, Hip, processors
from launchfit.evidence.compilers.cuda import SYSTEM_FOLDERS, libraries
from launchfit.evidence.compilers.flags import Flags
from launchfit.evidence.compilers.toolchain import HostRecipe, Image, Recipe
from launchfit.facts.provenance import Compiler
from launchfit.jobs.cache import Cache
from launchfit.jobs.steps import Step
from launchfit.targets import Target

_MARKING_HEADER = f"""\
#pragma clang system_header
#include_next <hip/hip_runtime.h>
#undef __launch_bounds__
#define __launch_bounds__(...) __attribute__(({HIP_MARK}(__VA_ARGS__)))
"""
_FIRST_WITHOUT_WAVE_MACRO = 22
_FIRST_HIP_WITHOUT_WAVE_MACRO = 7


class HipToolchain:
    def __init__(self, hip: Hip, flags: Sequence[str], folder: str, files: Cache) -> None:
        self._hip, self._flags, self._folder, self._files = hip, tuple(flags), folder, files
        self.compilers: tuple[Compiler, ...] = (
            Compiler("clang", hip.clang.version),
            Compiler("HIP", hip.version),
        )
        self.cuda_release: int | None = None
        own = [
            f"{root}/{part}/"
            for root in (hip.root, hip.root.resolve())
            for part in ("include", "lib", "llvm")
        ]
        self.system = (*SYSTEM_FOLDERS, *dict.fromkeys(own), f"{files.folder}/", *libraries(flags, folder))

    def builds_for(self, target: Target) -> bool:
        """Returns whether clang knows the target, and the device library too if it is in the usual place."""
        known = {path.stem for path in self._hip.root.glob("amdgcn/bitcode/oclc_isa_version_*.bc")}
        has_library = not known or f"oclc_isa_version_{target.name.removeprefix('gfx')}" in known
        return has_library and target.name in processors(self._hip.clang, "amdgcn-amd-amdhsa")

    def images(self, flags: Flags) -> list[Image]:
        return [Image(name, name, name) for name in flags.native if not name.startswith("sm_")]

    def device(self, target: Target, together: Sequence[Target]) -> Recipe:
        frontend = self._frontend(
            target, "--cuda-device-only", "--no-gpu-bundle-output", "-gline-tables-only"
        )
        return Recipe(
            expand=self._expand(frontend),
            gather=frontend.gather(),
            emit=frontend.compile("-emit-llvm"),
            assemble=frontend.backend(),
        )

    def host_text(self, together: Sequence[Target]) -> Step:
        return self._expand(self._host_pass(together))

    def host(self, together: Sequence[Target]) -> Iterator[HostRecipe]:
        yield self._host_pass(together).host_recipe()

    def _host_pass(self, together: Sequence[Target]) -> Frontend:
        header = self._files.files({"prelude.h": prelude("hip").encode()}) / "prelude.h"
        widest = max(together, key=lambda target: target.warp_size)
        return self._frontend(widest, "-nogpulib", "-include", str(header), *HOST_SIDE)

    def _expand(self, frontend: Frontend) -> Step:
        marking = self._files.files({"hip/hip_runtime.h": _MARKING_HEADER.encode()})
        return frontend.preprocess("-I", str(marking))

    def _frontend(self, target: Target, *last: str) -> Frontend:
        hip = self._hip
        # hipcc optimises unless told not to.
        flags = [f"--rocm-path={hip.root}", "-O3", *self._flags, f"--offload-arch={target.name}", *last]
        old_headers = int(hip.version.partition(".")[0] or 0) < _FIRST_HIP_WITHOUT_WAVE_MACRO
        if old_headers and hip.clang.major >= _FIRST_WITHOUT_WAVE_MACRO:
            flags += [
                f"-D__AMDGCN_WAVEFRONT_SIZE{end}={wave_size(target, self._flags)}" for end in ("", "__")
            ]
        return Frontend(hip.clang, "hip", flags, self._folder)


def wave_size(target: Target, flags: Sequence[str]) -> int:
    return 64 if "-mwavefrontsize64" in flags else target.warp_size
