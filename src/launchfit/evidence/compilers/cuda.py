"""The steps of a CUDA build, by nvcc or clang. launchfit runs them itself, so that it can leave some out."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from launchfit.analysis.models.prelude import prelude
from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers import cudafe, reader
from launchfit.evidence.compilers.clang import HOST_IR, HOST_SIDE, Clang, Frontend, processors, without
from launchfit.evidence.compilers.flags import Flags, expanded
from launchfit.evidence.compilers.nvcc import Nvcc
from launchfit.evidence.compilers.toolchain import HostRecipe, Image, Recipe
from launchfit.facts.provenance import Compiler
from launchfit.jobs.cache import Cache
from launchfit.jobs.process import run
from launchfit.jobs.steps import INPUT, OUTPUT, SCRATCH, SOURCE, Step
from launchfit.place import normal_path
from launchfit.targets import Target
from launchfit.targets.known import known_target

SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/")

_ARCH_LIST = "-D__CUDA_ARCH_LIST__="
_TEMPORARY = re.compile(r".*tmpxft_[0-9a-f]+_\d+-\d+_")
_EMITS = re.compile(r'cicc"? .* -arch compute_(\w+) .* -o "([^"]+)"')
_ASSEMBLES = re.compile(r'ptxas"? .*-arch=(sm_\w+) .* -o "([^"]+)"')
_PACKS = re.compile(r'--image3?=(kind=\w+,sm=|profile=(?:sm|compute)_)(\d+[af]?),file=([^"]+)')
_INCLUDE_OPTION = re.compile(r"-(I|isystem)=?(.*)", re.DOTALL)
_INSTALLED = re.compile(r"/(?:site|dist)-packages/")
_GCC = re.compile(r"\b(?:gcc|g\+\+|cc|c\+\+)(?:-[\d.]+)?$")
_UNTRACKED = "-ftrack-macro-expansion=0"
"""Saves the third of gcc's time that goes to tracking each token's macro, which only its messages use."""
_TOOLS = {"cicc": ".ii", "cudafe++": ".ii", "ptxas": ".ptx"}
"""Maps each tool to the suffix of its input."""
# clang's own header includes these, but toolkits without cuRAND, or from 13 on, lack them.
_EMPTY_HEADERS = {
    "curand_mtgp32_kernel.h": b"",
    "texture_fetch_functions.h": b"",
}


def arch_number(target: Target) -> int:
    """Returns the target's value of `__CUDA_ARCH__`."""
    return 100 * target.compute_capability[0] + 10 * target.compute_capability[1]


def libraries(flags: Sequence[str], folder: str) -> tuple[str, ...]:
    """Returns the include folders that are marked as the system's, or are in an installed Python package."""
    found = []
    for word, following in pairwise((*flags, "")):
        if option := _INCLUDE_OPTION.fullmatch(word):
            path = normal_path(folder, option[2] or following) + "/"
            if option[1] == "isystem" or _INSTALLED.search(path):
                found.append(path)
    return tuple(found)


class _Toolkit:
    def __init__(self, nvcc: Nvcc, flags: Sequence[str], folder: str, files: Cache) -> None:
        self._nvcc, self._flags, self._folder, self._files = nvcc, tuple(flags), folder, files
        self.cuda_release: int | None = int(nvcc.version.partition(".")[0])
        roots = {nvcc.root, nvcc.root.resolve()}
        self.system = (*SYSTEM_FOLDERS, *(f"{root}/" for root in sorted(roots)), f"{files.folder}/")
        self.system += libraries(flags, folder)


class NvccToolchain(_Toolkit):
    def __init__(self, nvcc: Nvcc, flags: Sequence[str], folder: str, files: Cache) -> None:
        super().__init__(nvcc, flags, folder, files)
        self.compilers: tuple[Compiler, ...] = (Compiler("nvcc", nvcc.version),)

    def builds_for(self, target: Target) -> bool:
        return target.name in self._nvcc.architectures

    def images(self, flags: Flags) -> list[Image]:
        command = (str(self._nvcc.path), "-dryrun", "-c", *self._flags, *flags.chosen, SOURCE)
        return _images(command, self._folder) if flags.chosen else []

    def device(self, target: Target, together: Sequence[Target]) -> Recipe:
        steps = self._steps(target.name)
        expand = _with_arch_list(steps["device"], together)
        return Recipe(
            expand=expand,
            emit=steps["cicc"],
            line_flags=("-generate-line-info",),
            sketch_flags=("--Ofast-compile=max",) if self._nvcc.has_fast_mode else (),
            assemble=steps["ptxas"],
        )

    def _steps(self, target: str) -> dict[str, Step]:
        """Returns nvcc's steps by name. Options files are expanded, so that the cache sees their contents."""
        steps = _dry_run(self._nvcc, self._flags, self._folder, target)
        return {
            name: replace(step, command=tuple(expanded(step.command, self._folder)))
            for name, step in steps.items()
        }

    def host_text(self, together: Sequence[Target]) -> Step:
        return _with_arch_list(self._steps(together[0].name)["host"], together)

    def host(self, together: Sequence[Target]) -> Iterator[HostRecipe]:
        """Yields nvcc's first two steps, with clang to preprocess: it cannot compile what gcc expanded."""
        front_end = self._steps(together[0].name)["cudafe++"]
        own = self.host_text(together)
        program, *words = (word for word in own.command if word not in (SOURCE, _UNTRACKED))
        preprocessor, others = reader.split_flags(words)
        host = reader.describe_host((program, *others), self._folder, own.env.get("PATH"))
        standard = [f"-std=gnu{word[3:]}" for word in front_end.command if re.fullmatch(r"--c\+\+\d+", word)]
        language = reader.language_flags(host, [*standard, *others])
        for candidate in reader.find_readers():
            clang = (*candidate.command, *language, "-x", "c++")
            expand = (*clang, "-E", *preprocessor, *reader.search_flags(host, candidate))
            header = without(expand, re.compile("-D|-include|-imacros"))
            yield HostRecipe(
                reader=Compiler("clang", candidate.version),
                gather=Step((*expand, "-D__NV_NO_HOST_COMPILER_CHECK=1", SOURCE), candidate.version),
                cudafe=cudafe.for_clang(front_end, candidate.version),
                runtime_header=Step((*header, "-frewrite-includes", SOURCE), candidate.version),
                emit=Step(
                    (*clang, *HOST_IR, "-gno-column-info", "-S", "-emit-llvm", INPUT, "-o", OUTPUT),
                    candidate.version,
                ),
                build_macros=reader.differing_macros(host, reader.describe_host((*clang, "-E"), "/", None)),
            )


class ClangCudaToolchain(_Toolkit):
    def __init__(self, clang: Clang, nvcc: Nvcc, flags: Sequence[str], folder: str, files: Cache) -> None:
        super().__init__(nvcc, flags, folder, files)
        self._clang = clang
        self.compilers: tuple[Compiler, ...] = (
            Compiler("clang", clang.version),
            Compiler("ptxas", nvcc.version),
        )

    def builds_for(self, target: Target) -> bool:
        return target.name in self._nvcc.architectures & processors(self._clang, "nvptx64-nvidia-cuda")

    def images(self, flags: Flags) -> list[Image]:
        command = (str(self._clang.path), "-###", "-c", f"--cuda-path={self._nvcc.root}", *self._flags)
        return (
            _images((*command, *flags.chosen, "-x", "cuda", os.devnull), self._folder) if flags.chosen else []
        )

    def device(self, target: Target, together: Sequence[Target]) -> Recipe:
        flags = (*self._flags, "--cuda-device-only", f"--offload-arch={target.name}")
        frontend = self._frontend(flags, together)
        forwarded = [value for flag, value in pairwise(flags) if flag == "-Xcuda-ptxas"]
        levels = [flag for flag in flags if re.fullmatch(r"-O[0-3]", flag)] or ["-O3"]
        linked_later = ["-c"] if "-fgpu-rdc" in flags else []
        ptxas = (str(self._nvcc.ptxas), f"-arch={target.name}", "-m64", levels[-1], *forwarded, *linked_later)
        return Recipe(
            expand=frontend.preprocess(),
            gather=frontend.gather(),
            emit=frontend.compile("-S"),
            line_flags=("-debug-info-kind=line-directives-only", "-dwarf-version=2"),
            assemble=Step((*ptxas, INPUT, "-o", OUTPUT), self._nvcc.version, suffix=".ptx"),
        )

    def host_text(self, together: Sequence[Target]) -> Step:
        return self._host_pass(together).preprocess()

    def host(self, together: Sequence[Target]) -> Iterator[HostRecipe]:
        yield self._host_pass(together).host_recipe()

    def _host_pass(self, together: Sequence[Target]) -> Frontend:
        header = self._files.files({"prelude.h": prelude("cuda").encode()}) / "prelude.h"
        return self._frontend(("-include", str(header), *self._flags, "-nocudalib", *HOST_SIDE), together)

    def _frontend(self, flags: Sequence[str], together: Sequence[Target]) -> Frontend:
        stand_ins = self._files.files(_EMPTY_HEADERS)
        toolkit = (f"--cuda-path={self._nvcc.root}", "-isystem", f"{self._nvcc.root}/include/cccl")
        words = (*toolkit, *flags, "-idirafter", str(stand_ins), "-U__CUDA_ARCH_LIST__", _arch_list(together))
        return Frontend(self._clang, "cuda", words, self._folder)


def _arch_list(targets: Sequence[Target]) -> str:
    return _ARCH_LIST + ",".join(map(str, sorted(set(map(arch_number, targets)))))


def _with_arch_list(step: Step, together: Sequence[Target]) -> Step:
    words = tuple(_arch_list(together) if word.startswith(_ARCH_LIST) else word for word in step.command)
    return Step(words, step.version, step.env)


@cache
def _images(command: tuple[str, ...], folder: str) -> list[Image]:
    """Returns the code objects that a compiler driver would build.

    They are read from the steps that it prints, since each driver has its own short forms and defaults.
    """
    done = run(command, folder)
    sources, machines, images = dict[str, str](), dict[str, str](), []
    for line in done.errors.splitlines() if done.status == 0 else ():
        if emitted := _EMITS.search(line):
            sources[emitted[2]] = f"sm_{emitted[1]}"
        elif assembled := _ASSEMBLES.search(line):
            ptx = next((file for file in sources if file in line), "")
            sources[assembled[2]], machines[assembled[2]] = sources.get(ptx, assembled[1]), assembled[1]
        for kind, number, file in _PACKS.findall(line):
            name = f"sm_{number}"
            if kind in ("kind=ptx,sm=", "profile=compute_"):
                images.append(Image(f"compute_{number}", name, None))
            else:
                images.append(Image(name, sources.get(file, name), machines.get(file, name)))
    return images if all(known_target(image.source.rstrip("af")) for image in images) else []


@cache
def _dry_run(nvcc: Nvcc, flags: tuple[str, ...], folder: str, target: str) -> dict[str, Step]:
    """Returns the steps that `nvcc -dryrun` prints, by name.

    nvcc would give them to a shell. Here they are split into words, and name no file of the user's.
    """
    architecture = f"-gencode=arch={target.replace('sm_', 'compute_')},code={target}"
    done = run([str(nvcc.path), "-dryrun", "-c", *flags, architecture, SOURCE], folder)
    if done.status:
        said = "\n".join(line for line in done.errors.splitlines() if not line.startswith("#$"))
        needs_host = "Failed to preprocess host compiler properties" in said and "No such file" in said
        advice = "\nnvcc needs a host C++ compiler: sudo apt-get install g++" if needs_host else ""
        raise LaunchfitError(f"nvcc cannot run with these flags:\n{said}{advice}")
    settings: dict[str, str] = {}
    steps: dict[str, Step] = {}
    for line in re.findall(r"^#\$ (.*)", done.errors, re.MULTILINE):
        if setting := re.match(r"(\w+)=(.*)", line):
            settings[setting[1]] = setting[2]
            continue
        program, *words = shlex.split(line)
        program = re.sub(r"\$(\w+)", lambda found: settings.get(found[1], ""), program)
        env: dict[str, str] = {
            name: settings[name]
            for name in ("PATH", "LD_LIBRARY_PATH", "NVVMIR_LIBRARY_DIR")
            if name in settings
        }
        words, tool = without(words, re.compile("-o")), Path(program).name
        if "-E" in words:
            side = "device" if any(word.startswith("-D__CUDA_ARCH__=") for word in words) else "host"
            steps[side] = Step((program, *words), nvcc.version, env)
        elif suffix := _TOOLS.get(tool):
            steps[tool] = Step((program, *_standalone_arguments(tool, words)), nvcc.version, env, suffix)
    if missing := {"host", "device", *_TOOLS} - steps.keys():
        raise LaunchfitError(f"with these flags nvcc builds no device code: it has no {min(missing)} step")
    if _GCC.search(steps["device"].command[0]) and "--clang" not in steps["cicc"].command:
        steps |= {side: steps[side].plus(_UNTRACKED) for side in ("host", "device")}
    return steps


def _standalone_arguments(tool: str, words: Sequence[str]) -> list[str]:
    """Returns a tool's arguments, for a run with no other step's files around it."""
    own = [INPUT if word.endswith(_TOOLS[tool]) else _TEMPORARY.sub(f"{SCRATCH}/", word) for word in words]
    if tool == "ptxas":
        return [*own, "-o", OUTPUT]
    output = "-o" if tool == "cicc" else "--gen_c_file_name"
    kept = without(own, re.compile(f"--orig_src_path_name|{output}"))
    # In a whole build only one step writes the module's id.
    kept = [word for word in kept if word != "--gen_module_id_file"]
    return ["--orig_src_path_name", SOURCE, "--gen_module_id_file", output, OUTPUT, *kept]
