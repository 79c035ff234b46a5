"""Models of PyTorch's operators, which make and reshape tensors and write nothing else of the program's."""

import re
from collections.abc import Sequence

from launchfit.analysis.models.effects import has_result_slot, overwrite_pointee, result_of
from launchfit.analysis.models.pytorch.methods import array_argument
from launchfit.analysis.models.pytorch.shapes import rank_on
from launchfit.analysis.models.pytorch.tensors import AXES, SHAPE, WORD, Tensors, product, shape_of
from launchfit.analysis.symbolic import objects, terms
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.terms import Integer, Origin, Value

_TENSOR = re.compile(r"(at::Tensor(Base)?|torch::stable::Tensor)( const)?&?")
_OUTPUT = re.compile(r"(at::Tensor(Base)?|torch::stable::Tensor)&")
_SIZES = re.compile(r"c10::(HeaderOnly)?ArrayRef<long>")
_RETURNS_A_TENSOR = re.compile(r' sret\(%"class\.(at::Tensor(Base)?|torch::stable::Tensor)"\)')
_MAY_RETURN_ITSELF = re.compile(r"contiguous|to|toType|type_as|cuda|cpu|pin_memory")
_KEEPS_THE_TYPE = re.compile(r"contiguous|clone|detach|cuda|cpu|view|reshape|flatten|t|transpose|unsqueeze")
_KEEPS_THE_SHAPE = re.compile(
    rf"{_MAY_RETURN_ITSELF.pattern}|clone|detach|(empty|zeros|ones|full|rand|randn)_like"
    r"|abs|neg|exp|log|sqrt|rsqrt|sigmoid|tanh|relu|ceil|floor|round|cumsum|softmax|log_softmax"
)
_TAKES_THE_SHAPE = re.compile(r"(new_)?(empty|zeros|ones|full|empty_strided)|randn?|view|reshape")
_RESHAPES_IN_PLACE = re.compile(
    r".*resize.*_|(un)?squeeze_|t_|_?(mkldnn_)?transpose_|swap(axes|dims)_|set_(data)?|as_strided_|rename_"
    r"|(addb?mm|addmv|baddbmm|addr)_"
)


class TensorOperators:
    def __init__(self, machine: Machine, tensors: Tensors) -> None:
        self._machine, self._tensors = machine, tensors

    def apply(self, name: str, types: Sequence[str], call: Call) -> Value:
        """Models an operator. `types` are those of its parameters, with a method's own tensor first."""
        own = call._replace(arguments=call.arguments[has_result_slot(call) :])
        takes_tensor = bool(types and _TENSOR.fullmatch(types[0]))
        handle = self._tensors.handle(call, own.arguments[0]) if takes_tensor else None
        cause = f"`{name}` gives it"
        sizes = None
        if _SIZES.fullmatch("".join(types[takes_tensor : takes_tensor + 1])):
            sizes = self._listed(call, has_result_slot(call) + takes_tensor)
        outputs = self._outputs(name, types, own.arguments)
        for address in outputs:
            known = shape_of(sizes) if sizes is not None and name == "resize_" else {}
            self._tensors.reshape(call, self._tensors.handle(call, address), cause, known)
        self._machine.memory.havoc_wild(call.state, "the GPU may write it")
        assert call.callee
        if _RETURNS_A_TENSOR.search(call.callee.signature):
            known = self._shape(name, own, handle, sizes, types)
            # `view` with a type in place of sizes reads the same bytes as that type.
            if handle is not None and _KEEPS_THE_TYPE.fullmatch(name) and "ScalarType" not in "".join(types):
                known |= self._tensors.fields(call, handle, ["scalar_type()"])
            result = self._tensors.new(cause, known)
            if handle is not None and (_MAY_RETURN_ITSELF.fullmatch(name) or not known.keys() >= {*SHAPE}):
                self._tensors.link_aliases(call, handle, result)
            self._machine.memory.store(call.state, call.arguments[0], WORD, result)
            self._tensors.handle(call, call.arguments[0])
        elif has_result_slot(call):
            overwrite_pointee(self._machine, call, call.arguments[0], None)
        elif outputs or (takes_tensor and name.endswith("_")):
            return outputs[0] if outputs else own.arguments[0]
        return result_of(call, Origin.UNREAD)

    @staticmethod
    def _outputs(name: str, types: Sequence[str], arguments: Sequence[Value]) -> Sequence[Value]:
        """Returns the tensors that it may reshape. Outputs come first or last, each as one argument."""
        if _RESHAPES_IN_PLACE.fullmatch(name):
            return arguments[:1]
        if not name.endswith(("_out", "_outf")):
            return ()
        count = max(1, sum(bool(_OUTPUT.fullmatch(kind)) for kind in types))
        return arguments[-count:] if name.endswith("_outf") else arguments[:count]

    def _listed(self, call: Call, at: int) -> list[Integer] | None:
        start, count = array_argument(call, at)
        rank = rank_on(call.state.path, count)
        if rank is None or not 0 <= rank <= AXES.stop:
            return None
        load = self._machine.memory.load
        sizes = (load(call.state, objects.advance(start, WORD * axis), WORD) for axis in range(rank))
        return [terms.signed(terms.integer(size), 64) for size in sizes]

    def _shape(
        self, name: str, call: Call, handle: Value, sizes: list[Integer] | None, types: Sequence[str]
    ) -> dict[str, Value]:
        if handle is None:
            return shape_of(sizes) if sizes is not None and _TAKES_THE_SHAPE.fullmatch(name) else {}
        own = self._tensors.fields(call, handle, SHAPE)
        count = {"numel()": own["numel()"]}
        if _KEEPS_THE_SHAPE.fullmatch(name):
            return own
        if name in ("view", "reshape"):
            if sizes is None:
                return {} if "ScalarType" in "".join(types) else count
            return shape_of(_inferred(sizes, terms.integer(own["numel()"]))) | count
        if sizes is not None and _TAKES_THE_SHAPE.fullmatch(name):
            return shape_of(sizes)
        if name not in ("t", "transpose", "unsqueeze", "flatten", "permute", "squeeze"):
            return {}
        rank, axes = rank_on(call.state.path, own["dim()"]), call.arguments[1:]
        if rank and rank < AXES.stop and all(kind == "long" for kind in types[1:]):
            before = [terms.integer(own[f"size({axis})"]) for axis in range(rank)]
            numbers = [axis for axis in axes if isinstance(axis, int)]
            if len(numbers) == len(axes) and (after := _moved(name, before, numbers)):
                return shape_of(after) | count
        return count


def _inferred(sizes: list[Integer], count: Integer) -> list[Integer]:
    """Returns the sizes with a -1 replaced by what the others leave of the count."""

    def size_at(axis: int) -> Integer:
        others = product(sizes[:axis] + sizes[axis + 1 :])
        is_open = terms.compare("eq", sizes[axis], -1)
        if is_open == 0 or (-1 in sizes and is_open != 1):
            return sizes[axis]
        return terms.choose_integer(is_open, terms.arithmetic("div", count, others), sizes[axis])

    return list(map(size_at, range(len(sizes))))


def _moved(name: str, sizes: list[Integer], axes: list[int]) -> list[Integer] | None:
    if name == "unsqueeze":
        at = axes[0] % (len(sizes) + 1)
        return [*sizes[:at], 1, *sizes[at:]]
    if name == "squeeze":
        return None
    first, last = (axis % len(sizes) for axis in axes or (0, -1))
    if name == "flatten":
        return [*sizes[:first], product(sizes[first : last + 1]), *sizes[last + 1 :]]
    return [sizes[{first: last, last: first}.get(axis, axis)] for axis in range(len(sizes))]
