"""Reads from an operator's schema what it does with its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

_OVERWRITE = {
    *("copy_", "fill_", "zero_", "_foreach_zero_", "_foreach_copy_", "normal_", "uniform_", "random_"),
    *("bernoulli_", "exponential_", "cauchy_", "log_normal_", "geometric_"),
}
# Their schemas do not say that they update the running statistics.
_UPDATE_STATISTICS = {"native_batch_norm", "cudnn_batch_norm", "batch_norm_gather_stats_with_counts"}
_READ_THEIR_LENGTH = {"nonzero", "_unique", "_unique2", "unique_consecutive"}
_WRAP_A_NUMBER = {"pow", "isin", "searchsorted", "bucketize"}
_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)


class Operator:
    def __init__(self, overload: Any) -> None:
        self.overload, arguments = overload, overload._schema.arguments
        self.title: str = overload._schema.name
        self.name, self.is_pytorchs = self.title.partition("::")[2], self.title.startswith("aten::")
        self.parameters = [argument.name for argument in arguments]
        self.written = {
            argument.name for argument in arguments if argument.alias_info and argument.alias_info.is_write
        }
        self.written |= {"running_mean", "running_var"} if self.name in _UPDATE_STATISTICS else set()
        self.only_written = {argument.name for argument in arguments if argument.is_out}
        self.only_written |= {"self"} if self.name in _OVERWRITE else set()
        self.wraps_a_number_on_the_gpu = self.name in _WRAP_A_NUMBER and overload._overloadname.startswith(
            "Scalar"
        )
        """True if it makes a special kind of tensor from its first number, as in `2 ** x`."""
        self.reads_its_length = self.name in _READ_THEIR_LENGTH
        """True if it reads one number back from the GPU: the length of its first result."""
        self.is_data_dependent = not {
            torch.Tag.dynamic_output_shape,
            torch.Tag.data_dependent_output,
        }.isdisjoint(overload.tags)
        """True if what it reads can decide what the program does next."""
        self._tensor_places = [at for at, argument in enumerate(arguments) if "Tensor" in str(argument.type)]

    def takes_a_number_as_tensor(self, args: Sequence[Any]) -> bool:
        return any(isinstance(args[at], _NUMBERS) for at in self._tensor_places if at < len(args))
