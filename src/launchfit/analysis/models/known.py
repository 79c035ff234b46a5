"""Finds the model of a call. A function that has none, and no body to run, may do anything."""

import re
from functools import cache

from launchfit.analysis.ir.instructions import Instruction
from launchfit.analysis.ir.module import IrFunction
from launchfit.analysis.models import bits, c_library, cxx_library, text, transfers
from launchfit.analysis.models.effects import Model
from launchfit.analysis.models.events import LibraryEvent
from launchfit.analysis.models.exceptions import Exceptions
from launchfit.analysis.models.launches import LaunchCalls, only_packs_arguments
from launchfit.analysis.models.pytorch.library import PyTorch
from launchfit.analysis.models.queries import BEST_BLOCK, DeviceQueries
from launchfit.analysis.models.settings import stack_of
from launchfit.analysis.models.unread import call_unread
from launchfit.analysis.symbolic.calls import api_name
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.terms import Value

_api_name = cache(api_name)


@cache
def _listed(name: str) -> Model | None:
    return next(
        (model for pattern, model in (*text.MODELS, *bits.MODELS) if re.fullmatch(pattern, name)), None
    )


@cache
def _model_of_declared(name: str) -> Model | None:
    return _listed(name) or c_library.model_for(name) or transfers.model_for(name)


@cache
def _model_of_any(name: str) -> Model | None:
    if name.startswith("nvtx"):
        return c_library.model_for(name)
    return (_listed(name) or cxx_library.model_for(name)) if name.startswith("_Z") else None


class KnownFunctions:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.launches = LaunchCalls(machine)
        self._queries = DeviceQueries(machine, self.launches)
        self._handlers = self.launches.handlers | self._queries.handlers
        self._pytorch_model = cache(PyTorch(machine, self.launches.settings, self._queries).model_for)
        self._exceptions = Exceptions(machine)
        self.thrown, self.landed = self._exceptions.thrown, self._exceptions.landed
        self._ordinary: set[IrFunction] = set()
        """The functions that were found to have no model."""

    def known(self, call: Call) -> tuple[Value] | None:
        machine, name, callee = self._machine, call.name, call.callee
        graph = machine.program.graph(callee.module if callee else call.location.module)
        if machine.frames[-1].configuration and (
            name in graph.kernels or not (callee or call.instruction.type.size)
        ):
            self.launches.finish_configured(call, graph.kernels.get(name))
            return (None,)
        if callee is None:
            return None
        if callee in self._ordinary:
            return None
        if handler := self._handlers.get(_api_name(name) or ""):
            return (handler(call),)
        if BEST_BLOCK.match(name):
            return (self._queries.get_best_block(call),)
        if only_packs_arguments(callee):
            return (self.launches.launch_packed(call),)
        if graph.is_tuned(name):
            stack = stack_of(machine)
            machine.events += (LibraryEvent(kernel, stack) for kernel in graph.kernels_behind(name))
            return (call_unread(machine, call),)
        if bound := self._pytorch_model(callee) or self._exceptions.models.get(name):
            return (bound(call),)
        model = _model_of_any(name)
        if model and not _listed(name) and graph.runs_own_code(callee):
            model = None
        if model is None and not callee.text and not machine.program.is_defined(name):
            model = _model_of_declared(name)
        if model is None:
            self._ordinary.add(callee)
            return None
        return (model(machine, call),)

    def unread(self, call: Call) -> Value:
        self.launches.settings.note_skipped_call(call)
        return call_unread(self._machine, call)

    def loaded(self, address: Value, value: Value, size: int) -> Value:
        return self._queries.loaded(address, value, size)

    def addressed(self, instruction: Instruction, base: Value) -> None:
        self._queries.addressed(instruction, base)
