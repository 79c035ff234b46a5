"""One sample of each operator in PyTorch's `op_db`, forward and backward: `operators.py PART PARTS`.

Each runs as a test, from a line whose number is its own, which is how its launches are told apart.
"""

import sys
import unittest
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

FIRST_LINE = 1000


def on_gpu(value):
    if isinstance(value, torch.Tensor):
        return value.detach().cuda().requires_grad_(value.requires_grad)
    return "cuda" if isinstance(value, str | torch.device) and str(value) == "cpu" else value


def sample_of(operator):
    """It is made on the CPU, so that a real run and a dry one have the same values."""
    types = operator.supported_dtypes("cuda")
    dtype = next(
        iter([each for each in (torch.float32, torch.bfloat16) if each in types] or sorted(types, key=str))
    )
    wants_gradients = operator.supports_autograd and dtype in operator.supported_backward_dtypes("cuda")
    torch.manual_seed(0)
    try:
        samples = list(operator.sample_inputs("cpu", dtype, requires_grad=wants_gradients))
    except RuntimeError:
        samples = list(operator.sample_inputs("cuda", dtype, requires_grad=wants_gradients))
    # The first is often a scalar or empty, which launches little.
    sample = max(
        samples[:8], key=lambda each: sum(getattr(one, "numel", int)() for one in tree_leaves(each.input))
    )
    return tree_map(on_gpu, (sample.input, sample.args, sample.kwargs))


def forward_and_backward(operator, first, args, kwargs):
    """It is compiled again for each operator, at that operator's line."""
    return compile(
        "\n" * (FIRST_LINE + op_db.index(operator) - 1) + "backward(operator(first, *args, **kwargs))",
        __file__,
        "exec",
    ), {
        "__name__": __name__,
        "backward": BACKWARD,
        "operator": operator,
        "first": first,
        "args": args,
        "kwargs": kwargs,
    }


def _backward(result):
    if outputs := [each for each in tree_leaves(result) if getattr(each, "requires_grad", False)]:
        torch.autograd.backward(outputs, [each.detach() for each in outputs])


# A dry run takes a function with no file for a library's, and names its caller.
BACKWARD = type(_backward)(
    _backward.__code__.replace(co_filename="<backward>"), {**globals(), "__name__": "backward"}
)


def run(part, parts, watch):
    """`watch` is given each operator's line and name, and a function that runs it."""
    warnings.simplefilter("ignore")
    for at, operator in list(enumerate(op_db))[part::parts]:

        def test(at=at, operator=operator):
            call = forward_and_backward(operator, *sample_of(operator))
            watch(FIRST_LINE + at, operator.full_name, lambda: exec(*call))

        result = unittest.TestResult()
        unittest.FunctionTestCase(test).run(result)
        for _, trace in result.errors + result.failures:
            print(f"{FIRST_LINE + at} {operator.full_name} raised {trace.strip().splitlines()[-1][:150]}")


if __name__ == "__main__":
    run(*map(int, sys.argv[1:]), lambda line, name, call: call())
