"""Loads a program's modules as the target's driver would, and finds each kernel's figures in them."""

import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from launchfit.cpp.names import demangle, parameter_types
from launchfit.errors import LaunchfitError
from launchfit.evidence.binary import cubin
from launchfit.evidence.binary.interface import Interface, Parameter, Variable
from launchfit.evidence.binary.jit import assemble
from launchfit.evidence.binary.library import Image, Module
from launchfit.evidence.binary.limits import Damaged, OverLimit
from launchfit.evidence.binary.load import load
from launchfit.evidence.binary.plan import make_plan
from launchfit.evidence.binary.scan import read_code
from launchfit.evidence.compilers.nvcc import find_nvcc
from launchfit.evidence.python.facts import LoadedKernel
from launchfit.model.code import Figures
from launchfit.model.loading import Gpu, choose
from launchfit.targets import Target

_POINTER_TO_CONST = re.compile(r"[^*]* const ?\*")
_ORIN = "sm_87"


class Found(NamedTuple):
    kernel: LoadedKernel
    figures: Figures | None = None
    """The figures that the program is told.

    If no image loads they are another image's, so that it goes on.
    """
    parameters: list[Parameter] | None = None
    ptx_version: int = 0
    binary_version: int = 0
    exists: bool = True


class LoadedModule:
    def __init__(self, file: str, data: bytes, target: Target) -> None:
        self._file, self._target = file, target
        self._library = read_code(file, data)
        self._module = self._library.modules[0] if self._library.modules else Module(file, 0)
        self._interfaces: dict[Image, Interface] = {}

    @cached_property
    def _image(self) -> Image | None:
        gpu, images = Gpu(self._target.name, self._target), self._module.images
        # Only Orin's choice depends on the toolkit, which takes a read of a cubin to learn.
        toolkit = make_plan(self._library, "", [gpu], None).toolkit if self._target.base == _ORIN else None
        return next((images[at] for at in choose([image.code for image in images], gpu, toolkit)), None)

    def find(self, symbol: str) -> Found:
        try:
            return self._find(symbol)
        except (Damaged, OverLimit) as error:
            return self._unread(symbol, str(error))

    def variable(self, symbol: str) -> Variable | None:
        image = self._image
        with suppress(Damaged, OverLimit, LaunchfitError):
            if image and image.payload and not image.code.portable:
                return self._interface(image).variable(symbol)
            if image and image.payload and isinstance(data := self._assemble(image), bytes):
                return Interface(data).variable(symbol)
        return None

    def _unread(self, symbol: str, reason: str) -> Found:
        return Found(LoadedKernel(symbol, self._file, lacking=f"its code could not be read: {reason}"))

    def _find(self, symbol: str) -> Found:
        image = self._image
        if image is None and (self._library.problems or self._library.unread or not self._module.images):
            problems = [problem.message for problem in self._library.problems]
            return self._unread(
                symbol, next(iter([*problems, *self._library.unread]), "its format is unknown")
            )
        if image is None:
            return self._without_image(symbol)
        figures = self._figures(image, symbol)
        if image.contents is None:
            return self._unread(
                symbol, next((problem.message for problem in self._library.problems), "it is obfuscated")
            )
        if figures is None:
            return self._unread(symbol, "its module has no such kernel")._replace(exists=False)
        if image.code.portable:
            return self._compiled(image, symbol, figures)
        kernel = LoadedKernel(
            symbol, self._file, image.code.architecture, figures, works_on=self._with_a_body(symbol, figures)
        )
        return self._found(kernel, figures, self._interface(image), _number(image.code.architecture))

    def _without_image(self, symbol: str) -> Found:
        images = self._module.images
        kernel = LoadedKernel(
            symbol, self._file, images=tuple(dict.fromkeys(image.code.architecture for image in images))
        )
        for image in reversed(images):
            if not image.code.portable and (figures := self._figures(image, symbol)):
                return self._found(kernel, figures, self._interface(image), _number(image.code.architecture))
        return Found(kernel)

    def _assemble(self, image: Image, *options: str) -> bytes | str:
        if image.code.vendor != "nvidia":
            return "SPIR-V is not compiled"
        return assemble(image, self._target.base, find_nvcc().ptxas, *options)

    def _compiled(self, image: Image, symbol: str, portable: Figures) -> Found:
        try:
            data = self._assemble(image, f"--entry={symbol}")
        except LaunchfitError:
            data = "ptxas was not found, which launchfit's `cuda` extra installs"
        if isinstance(data, str):
            lacking = f"the driver would compile it there, and its registers are not known: {data}"
            number = _number(image.code.architecture)
            return Found(
                LoadedKernel(symbol, self._file, lacking=lacking),
                portable,
                None,
                number,
                _number(self._target.base),
            )
        figures = cubin.read(data, len(data)).kernels[symbol]
        architecture = self._target.base + image.code.architecture.lstrip("compute_0123456789")
        kernel = LoadedKernel(
            symbol, self._file, architecture, figures, works_on=self._with_a_body(symbol, figures)
        )
        return self._found(kernel, figures, Interface(data), _number(architecture))

    def _found(self, kernel: LoadedKernel, figures: Figures, interface: Interface, version: int) -> Found:
        parameters, types = interface.parameters(kernel.symbol), parameter_types(demangle(kernel.symbol))
        if len(types) == len(parameters):
            parameters = [
                parameter._replace(is_read_only=True) if _POINTER_TO_CONST.fullmatch(kind) else parameter
                for parameter, kind in zip(parameters, types, strict=True)
            ]
        virtual = interface.virtual_architecture if self._target.vendor == "nvidia" else version
        return Found(kernel, figures, parameters, virtual, version)

    def _figures(self, image: Image, symbol: str) -> Figures | None:
        load(self._library, self._module, [image])
        return image.contents.kernels.get(symbol) if image.contents else None

    def _with_a_body(self, symbol: str, figures: Figures) -> tuple[str, ...]:
        """Returns the architectures on which a stub has a body."""
        others = ((image, self._figures(image, symbol)) for image in self._module.images if figures.stub)
        return tuple(
            dict.fromkeys(image.code.architecture for image, other in others if other and not other.stub)
        )

    def _interface(self, image: Image) -> Interface:
        if image not in self._interfaces:
            assert image.payload is not None
            data = next(image.payload.unpack([(image.start, image.size)]))
            self._interfaces[image] = Interface(bytes(data[: image.size]))
        return self._interfaces[image]


def _number(architecture: str) -> int:
    found = re.search(r"\d+", architecture)
    return int(found[0]) if found else 0
