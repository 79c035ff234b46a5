"""Picks the model of a PyTorch function. A function with no model is treated like any other."""

import re
from collections.abc import Callable
from functools import partial

from launchfit.analysis.ir.module import IrFunction
from launchfit.analysis.models.effects import (
    has_result_slot,
    overwrite_pointee,
    pointer_arguments,
    result_of,
    written_at_any_time,
)
from launchfit.analysis.models.pytorch.methods import TensorMethods
from launchfit.analysis.models.pytorch.operators import TensorOperators
from launchfit.analysis.models.pytorch.tensors import WORD, Tensors
from launchfit.analysis.models.queries import DeviceQueries
from launchfit.analysis.models.settings import KernelSettings
from launchfit.analysis.models.unread import changes_parameters
from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.terms import Origin, Role, Symbol, Value
from launchfit.cpp.names import demangle, parameter_types, template_name

BoundModel = Callable[[Call], Value]

_OWN_SYMBOL = re.compile(r"_ZN[KRO]*(2at|3c10|5torch)|(aoti_)?torch_")
_OWN_HEADER = re.compile(r"/(ATen|c10|torch/csrc|torch/headeronly)/")
_QUALIFIERS = re.compile(r"\)( const)?( &&?)?$")
_HOLDER = re.compile(
    r"_ZN[KRO]*(?P<optional>St8optional|3c108optional)?(St6vector|3c10\d+(HeaderOnly)?ArrayRef)?"
    r"IN(2at|5torch6stable)6TensorE.*?E(5value|de|pt|ix|2at)E[vm]$"
)
_HANDLE_SIZES = {"at::Tensor": WORD, "at::TensorBase": WORD, "torch::stable::Tensor": 2 * WORD}
_COPIES = re.compile(
    r"(Tensor|TensorBase|operator=)\((at::Tensor(Base)?|torch::stable::Tensor)( const)?&?&?\)"
)
_MADE_OF_OTHERS = re.compile(r"\w*accessor(32|64)?|is_(floating_point|complex|signed)|data")
_LEFT_ALONE = re.compile(
    r"Tensor(Base)?|reset|get|unsafe\w+|getIntrusivePtr|_?backward|grad|expect_contiguous"
)
_RUNS_OTHER_CODE = re.compile(r"lambda|std::function|\(\*\)|function_ref|IValue")
_COUNTS_REFERENCES = re.compile(r"_ZN3c1013intrusive_ptrINS_10TensorImplE.*E(6reset_|7retain_)Ev")
_SAME_SIZES = re.compile(r"_ZNK3c10\d+(HeaderOnly)?ArrayRefIlE6equalsE")
_GUARD = re.compile(r"(c10::(cuda::)?|torch::stable::accelerator::)(Optional)?(CUDA|Device)(Stream)?Guard")
_QUIET_CLASS = re.compile(
    r"c10::(TensorOptions|Scalar|Warning|Stream|AutoGradMode|NoGradGuard|InferenceMode|cuda::CUDAStream)"
    r"|at::(Context|RecordFunction|DeprecatedTypeProperties)|torch::stable::accelerator::Stream"
)
_QUIET_FUNCTION = re.compile(
    r"c10::(str|warn|toString|dtype|device|device_of|detail::torchCheckMsgImpl)"
    r"|c10::cuda::(c10_cuda_check_implementation|get\w*Stream\w*|setCurrentCUDAStream|device_count)"
    r"|at::(globalContext|device_of|detail::record_kernel_function_dtype|cuda::getCurrentCUDA\w+)"
    r"|at::check(All)?(Same(GPU|Type)|Contiguous|ScalarTypes?|DeviceType|Backend|Layout|Defined)"
    r"|torch::stable::accelerator::getCurrent\w+"
)
_QUIET_SHIM = re.compile(
    r"(aoti_)?torch_(get_current_(cuda_)?(stream|device_index|blas_handle)|stream_|dtype_|device_type_|layout_"
    r"|memory_format_|abi_version|c10_cuda_(check|free_error)_msg|delete_)"
)


class PyTorch:
    def __init__(self, machine: Machine, settings: KernelSettings, queries: DeviceQueries) -> None:
        self._machine, self._settings = machine, settings
        self._tensors = Tensors(machine)
        self._methods = TensorMethods(machine, self._tensors)
        self._operators = TensorOperators(machine, self._tensors)
        self._device_functions: dict[str, BoundModel] = {
            **dict.fromkeys(
                ("at::cuda::getCurrentDeviceProperties", "at::cuda::getDeviceProperties"),
                lambda call: queries.properties_object.at(),
            ),
            "at::cuda::warp_size": lambda call: terms.ask("warpSize"),
            "c10::cuda::current_device": settings.current_device,
            **dict.fromkeys(("c10::cuda::set_device", "c10::cuda::SetDevice"), self._set_device),
            "c10::cuda::MaybeSetDevice": self._set_device,
        }

    def model_for(self, callee: IrFunction) -> BoundModel | None:
        symbol = callee.name
        if (holder := _HOLDER.match(symbol)) and callee.text and not callee.linkage.endswith("void "):
            return partial(self._methods.inside, "(*{})" if holder["optional"] else "{}[{}]")
        if not _OWN_SYMBOL.match(symbol) or not self._belongs_to_pytorch(callee):
            return None
        if _COUNTS_REFERENCES.match(symbol):
            return lambda call: None
        if _SAME_SIZES.match(symbol):
            return self._methods.equal_sizes
        if _QUIET_SHIM.match(symbol):
            return self._shim
        signature = _QUALIFIERS.sub(")", demangle(symbol))
        scope, _, name = template_name(signature).rpartition("::")
        scope, types = scope.rpartition(" ")[2], parameter_types(signature)
        if name.endswith("_blob") and types[:1] == ["void*"]:
            return partial(written_at_any_time, self._machine)
        if _RUNS_OTHER_CODE.search(signature):
            return None
        if scope in _HANDLE_SIZES:
            return self._method(scope, name, signature, callee)
        if scope == "c10::TensorImpl" and name in ("numel", "dim"):
            return lambda call: self._methods.getters[name](call, call.arguments[0])
        if _GUARD.fullmatch(scope):
            return self._leave_device if name.startswith("~") else partial(self._guard, scope.endswith(name))
        if scope == "c10::Scalar" and name in ("toInt", "toLong", "to") and callee.text:
            return self._scalar
        if _QUIET_CLASS.fullmatch(scope) or _QUIET_FUNCTION.fullmatch(f"{scope}::{name}"):
            return partial(self._quiet, bool(_QUIET_CLASS.fullmatch(scope)) and not symbol.startswith("_ZNK"))
        is_operator = "Tensor" in callee.signature.partition(")")[0] or name.endswith(("_", "_out", "_outf"))
        if scope in ("at", "torch", "torch::stable") and is_operator and _writes_only_tensors(name, types):
            return partial(self._operators.apply, name, types)
        return self._device_functions.get(f"{scope}::{name}")

    def _belongs_to_pytorch(self, callee: IrFunction) -> bool:
        """Says whether a function is PyTorch's own. A program may add functions to these namespaces."""
        program = self._machine.program
        if not callee.text:
            return not program.is_defined(callee.name)
        place = callee.location.place
        is_own = bool(place and _OWN_HEADER.search(place.file))
        return is_own and callee.name not in program.graph(callee.module).launching

    def _method(self, scope: str, name: str, signature: str, callee: IrFunction) -> BoundModel | None:
        methods, types = self._methods, parameter_types(signature)
        if name.startswith("~"):
            return lambda call: None
        if _COPIES.search(signature) and "_ZNO" not in callee.name:
            return partial(methods.copy, _HANDLE_SIZES[scope])
        if scope.endswith(name) and not types:
            return methods.undefined
        if (getter := methods.getters.get(name)) and types in ([], ["long"], ["c10::MemoryFormat"]):
            return partial(methods.get, getter)
        if name == "item" and " sret(" not in callee.signature:
            return partial(methods.get, methods.item)
        if (
            _MADE_OF_OTHERS.fullmatch(name)
            and callee.text
            and 'sret(%"class.at::Tensor' + '"' not in callee.signature
        ):
            return methods.name_and_run
        if _LEFT_ALONE.fullmatch(name) or not _writes_only_tensors(name, types):
            return None
        if name.startswith(("is_", "has_")) or name in ("layout", "requires_grad", "storage_offset"):
            return partial(methods.get, methods.property) if not types else partial(self._quiet, False)
        return partial(self._operators.apply, name, [scope, *types])

    def _quiet(self, changes_its_object: bool, call: Call) -> Value:
        """Models a function that writes its result, its object and its mutable arguments, and keeps none."""
        assert call.callee
        own = has_result_slot(call) + changes_its_object
        pointers = pointer_arguments(call)
        for address in pointers if changes_parameters(call.name) else pointers[:own]:
            size = call.callee.dereferenceable.get(call.arguments.index(address))
            overwrite_pointee(self._machine, call, address, size)
        return result_of(call, Origin.UNREAD)

    def _shim(self, call: Call) -> Value:
        """Models a simple function of the stable C interface, which answers through its last argument."""
        if "delete_" not in call.name and "free_" not in call.name:
            for address in pointer_arguments(call)[-1:]:
                overwrite_pointee(self._machine, call, address, None)
        is_constant = not call.arguments
        return result_of(call, Origin.UNREAD if is_constant else Origin.STATUS)

    def _scalar(self, call: Call) -> Value:
        result = result_of(call, Origin.UNREAD)
        if isinstance(result, Symbol):
            result.role, result.cause = Role.TALLY, "it is read from a Scalar"
        return result

    def _set_device(self, call: Call) -> Value:
        self._settings.set_device(call, call.arguments[0])
        return result_of(call, Origin.STATUS)

    def _guard(self, is_constructor: bool, call: Call) -> Value:
        """Models a device guard, which saves the previous device. An opt-in holds for one device only."""
        if is_constructor:
            self._machine.memory.store(call.state, call.arguments[0], 1, self._settings.current_device(call))
        if wanted := call.arguments[1:]:
            is_number = isinstance(wanted[0], int) or terms.is_op(wanted[0], "symbol")
            self._settings.set_device(call, wanted[0] if is_number else Symbol(Origin.STATUS, (0, 127)))
        return result_of(call, Origin.UNREAD)

    def _leave_device(self, call: Call) -> Value:
        self._settings.set_device(call, self._machine.memory.load(call.state, call.arguments[0], 1))
        return None


def _writes_only_tensors(name: str, types: list[str]) -> bool:
    """Says whether an operator can change only the tensors that its model finds."""
    mutable = (
        kind for kind in types if kind.endswith(("*", "&")) and not kind.endswith((" const&", " const*"))
    )
    has_listed_outputs = name.endswith(("_out", "_outf")) and any(
        "ArrayRef<at::Tensor>" in kind for kind in types
    )
    return not has_listed_outputs and all(kind.endswith(("Tensor&", "Tensor&&")) for kind in mutable)
