"""Runs a package's build in the sandbox, and collects its compile commands."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from launchfit.errors import LaunchfitError
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.python.guest.protocol import BUILD_VARIABLE
from launchfit.evidence.python.session import guest_variables
from launchfit.evidence.python.settings import largest_product
from launchfit.evidence.sandbox.command import Sandboxed, SandboxUnavailable
from launchfit.evidence.source.package.generated import GeneratedFiles
from launchfit.jobs.cache import Cache
from launchfit.jobs.process import scratch_folder
from launchfit.targets import Target

BUILD_FILES = ("setup.py", "pyproject.toml", "setup.cfg")

_START = "from _launchfit_guest import builds; builds.main()"
_HAS_MODULES = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
_LAST_LINES = 12


class Note(Struct):
    """One line of the guest's journal."""

    extension: str = ""
    """The extension's name, which is empty for a build by CMake."""
    entries: list[dict[str, Any]] | None = None
    """The entries of a compilation database."""
    extensions: int = 0
    headers: list[str] = []
    """The folders of NVIDIA's packages, whose headers PyTorch's own include."""
    asks_which_gpu: bool = False
    is_cpu_only: bool = False


@dataclass(frozen=True)
class PackageBuild:
    notes: list[Note]
    generated: GeneratedFiles
    shadow: Path
    """The folder that holds what the build wrote, for as long as the build is open."""


class Package:
    def __init__(self, folder: str, python: str | None) -> None:
        self._name, self.folder = folder, Path(os.path.realpath(folder))
        if not os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on an overlong name)
            raise LaunchfitError(f"--package {folder}: no such folder")
        texts = {
            name: (self.folder / name).read_text("utf-8-sig", errors="replace")
            for name in BUILD_FILES[:2]
            if (self.folder / name).is_file()
        }
        if not texts:
            raise LaunchfitError(f"--package {folder}: it has no setup.py or pyproject.toml")
        self._backend = self._backend_of(texts.get("pyproject.toml", ""), "setup.py" in texts)
        wanted = [self._backend, *(["torch"] if any("torch" in text for text in texts.values()) else [])]
        self._python = python or _python_with(wanted)

    def _backend_of(self, pyproject: str, has_script: bool) -> str:
        try:
            named = str(tomllib.loads(pyproject).get("build-system", {}).get("build-backend", "setuptools"))
        except (ValueError, AttributeError, RecursionError) as error:
            raise LaunchfitError(f"{self._name}/pyproject.toml is not valid: {error}") from error
        if named == "scikit_build_core.build":
            return "scikit_build_core"
        if has_script or named.startswith("setuptools"):
            return "setuptools"
        raise LaunchfitError(
            f"--package reads setuptools and scikit-build-core, and {self._name} uses {named}. "
            "`launchfit capture -- pip wheel .` gets the commands of any build"
        )

    @contextmanager
    def built(self, gpu: Target, targets: Sequence[Target], store: Cache) -> Iterator[PackageBuild]:
        """Runs the build and yields what it recorded.

        `gpu` is the one that PyTorch finds, and `targets` are those that CMake builds for by default.
        """
        with scratch_folder() as scratch:
            (journal := scratch / "journal").touch()
            job = {
                "package": str(self.folder),
                "build": str(self.folder / "launchfit-build"),
                "backend": self._backend,
                "journal": str(journal),
                "gpu": _properties(gpu),
                "cmake": _for_cmake(targets),
            }
            variables = {**self._variables(), BUILD_VARIABLE: json.dumps(job)}
            with (log := scratch / "log").open("wb") as output:
                run = Sandboxed(
                    [self._python, "-c", _START], variables, scratch / "sandbox", [journal], output
                )
            try:
                run.wait()
                outcome = run.outcome()
            except SandboxUnavailable as error:
                raise LaunchfitError(
                    f"the package's build was not run, since its writes cannot be kept from your files here "
                    f"({error.reason}). `launchfit capture -- pip wheel .` gets its commands"
                ) from error
            finally:
                run.stop()
            notes = [msgspec.json.decode(line, type=Note) for line in journal.read_bytes().splitlines()]
            self._require_success(outcome.status, notes, log)
            generated = GeneratedFiles(run.shadow, outcome.writes, self.folder, store)
            yield PackageBuild(notes, generated, run.shadow)

    def _variables(self) -> dict[str, str]:
        variables = {**os.environ, **guest_variables(), "PYTHONDONTWRITEBYTECODE": "1"}
        # The environment's own ninja and cmake are those that pip would find.
        folders = [str(Path(shutil.which(self._python) or self._python).parent), os.environ.get("PATH", "")]
        with suppress(LaunchfitError):
            nvcc = find_nvcc(None)
            variables |= {"CUDA_HOME": str(nvcc.root), "CUDACXX": str(nvcc.path)}
            folders.insert(0, str(nvcc.path.parent))
        return variables | {"PATH": os.pathsep.join(folders)}

    def _require_success(self, status: int, notes: Sequence[Note], log: Path) -> None:
        if any(note.is_cpu_only for note in notes):
            raise LaunchfitError(
                f"{self._python} has a build of PyTorch for the CPU alone, which cannot build GPU code. "
                "Install one for CUDA, or name another Python with --python"
            )
        by_cmake = sum(note.entries is not None and not note.extension for note in notes)
        # Once CMake has configured every extension, a script may fail on the library that was not built.
        if status and not 0 < max((note.extensions for note in notes), default=0) <= by_cmake:
            said = "\n".join(log.read_text(errors="replace").strip().splitlines()[-_LAST_LINES:])
            raise LaunchfitError(
                f"the build of {self._name} stopped before its compiles:\n{said}\n"
                f"It ran with {self._python}, which must have what the build needs; --python names another."
            )


def _python_with(modules: Sequence[str]) -> str:
    """Returns the first Python that has all the modules: the one on PATH, then launchfit's own."""
    found = [*filter(None, map(shutil.which, ("python", "python3"))), sys.executable]
    able = (
        python
        for python in found
        if not subprocess.run([python, "-c", _HAS_MODULES, *modules], cwd="/", capture_output=True).returncode
    )
    return next(able, found[0])


def _properties(gpu: Target) -> dict[str, object]:
    product, (major, minor) = largest_product(gpu), gpu.compute_capability
    return {"name": product.name, "major": major, "minor": minor, "multi_processor_count": product.sms}


def _for_cmake(targets: Sequence[Target]) -> dict[str, str]:
    capabilities = [target.compute_capability for target in targets]
    return {
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        "CUDAARCHS": ";".join(f"{major}{minor}-real" for major, minor in capabilities),
        "TORCH_CUDA_ARCH_LIST": ";".join(f"{major}.{minor}" for major, minor in capabilities),
    }
