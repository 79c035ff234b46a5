"""Runs a package's build as far as its compile commands, which are written down and not run."""

from __future__ import annotations

import json
import os
import runpy
import subprocess
import sys
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import imports
from .protocol import BUILD_VARIABLE

_SUCCEED = ["true"]
_MAKES_CODE = {"-c", "-shared", "-dlink"}

_extension: str | None = None
"""The name of the extension that setuptools is building."""


@cache
def _job() -> Any:
    return json.loads(os.environ[BUILD_VARIABLE], object_hook=lambda fields: SimpleNamespace(**fields))


def _note(**facts: object) -> None:
    with Path(_job().journal).open("a") as journal:
        journal.write(json.dumps(facts) + "\n")


def _finish() -> None:
    """Ends the process, since the rest of the build would look for files that were not made."""
    sys.stdout.flush()
    os._exit(0)


def main() -> None:
    job = _job()
    os.chdir(job.package)
    sys.path[0] = job.package
    _note(headers=[str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/*/include")])
    if job.backend != "setuptools":
        import_module(f"{job.backend}.build").build_wheel(job.build, {"build-dir": job.build})
        return
    sys.argv = ["setup.py", "build_ext", "--force", "--build-temp", job.build, "--build-lib", job.build]
    if Path("setup.py").is_file():
        runpy.run_path(str(Path(job.package, "setup.py")), run_name="__main__")
    else:
        import_module("setuptools").setup()


def _in_place_of(words: list[str], folder: Path) -> list[str]:
    """Returns the command to run. A probe of the compiler runs as it is."""
    program = Path(words[0]).name
    if program.startswith("cmake") and "--build" in words[:-1]:
        database = folder / words[words.index("--build") + 1] / "compile_commands.json"
        _note(extension="", entries=json.loads(database.read_bytes()))
        if _job().backend != "setuptools":
            _finish()
    elif program.startswith("cmake"):
        return _SUCCEED if "--install" in words else words
    elif _extension is None or "--version" in words or "compdb" in words:
        return words
    elif program.startswith("ninja"):
        listed = subprocess.check_output([words[0], "-t", "compdb"], cwd=folder)
        _note(extension=_extension, entries=json.loads(listed))
    elif "-o" not in words or _MAKES_CODE.isdisjoint(words):
        return words
    elif "-c" in words:
        _note(extension=_extension, entries=[{"directory": str(folder), "file": "", "arguments": words}])
    return _SUCCEED


def install() -> None:
    start = subprocess.Popen.__init__

    @wraps(start)
    def __init__(process: Any, args: Any, *others: Any, **options: Any) -> None:
        if isinstance(args, list | tuple) and args and not options.get("shell"):
            args = _in_place_of(list(map(os.fsdecode, args)), Path(options.get("cwd") or ".").absolute())
            if Path(args[0]).name.startswith("cmake"):
                options["env"] = {**vars(_job().cmake), **(options.get("env") or os.environ)}
        start(process, args, *others, **options)

    subprocess.Popen.__init__ = __init__  # type: ignore[method-assign, assignment]
    imports.after_import(
        {
            "setuptools.command.build_ext": "builds:follow_setuptools",
            "torch": "builds:pretend_a_gpu",
            "torch.utils.cpp_extension": "builds:leave_the_architecture_open",
        }
    )


def follow_setuptools() -> None:
    command: Any = sys.modules["setuptools.command.build_ext"].build_ext
    run, finalize, build = command.run, command.finalize_options, command.build_extension

    def finalize_options(self: Any) -> None:
        finalize(self)
        _note(extensions=len(self.extensions or ()))

    def run_until_built(self: Any) -> None:
        build_all = self.build_extensions

        def build_extensions() -> None:
            self.parallel = None
            build_all()
            _finish()

        self.build_extensions = build_extensions
        run(self)

    def build_extension(self: Any, extension: Any) -> None:
        global _extension
        _extension = extension.name
        try:
            build(self, extension)
        finally:
            _extension = None

    command.run, command.finalize_options = run_until_built, finalize_options
    command.build_extension = build_extension


def pretend_a_gpu() -> None:
    """Makes PyTorch report a GPU, since many packages leave their kernels out if it finds none."""
    torch = sys.modules["torch"]
    if torch.version.hip:
        torch.cuda.is_available = lambda: True
        return
    _note(is_cpu_only=not torch.version.cuda)

    def properties(device: object = None) -> Any:
        _note(asks_which_gpu=True)
        return _job().gpu

    torch.cuda.is_available = lambda: True
    torch.cuda.device_count, torch.cuda.current_device = lambda: 1, lambda: 0
    torch.cuda.get_device_properties = properties
    torch.cuda.get_device_capability = lambda device=None: (properties().major, properties().minor)
    torch.cuda.get_device_name = lambda device=None: properties().name


def leave_the_architecture_open() -> None:
    """Drops the architecture flags that PyTorch would choose for the local GPU.

    A check with no such flags already covers the GPU at hand.
    """

    def flags_for(original: Any) -> Any:
        def flags(*args: Any, **options: Any) -> Any:
            is_local = (os.environ.get("TORCH_CUDA_ARCH_LIST") or "native") == "native"
            return [] if is_local else original(*args, **options)

        return flags

    imports.wrap(sys.modules["torch.utils.cpp_extension"], "_get_cuda_arch_flags", flags_for)
