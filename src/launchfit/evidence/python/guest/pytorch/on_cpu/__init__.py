"""Runs a build of PyTorch that cannot use the target: its tensors stay on the CPU, but claim a GPU.

`device` answers the queries of `torch.cuda`. `tensors` tracks which tensors claim the GPU and which hold a
kernel's output. `operators` and `products` replace operators that the CPU lacks or runs slowly.
"""

from . import device, operators, tensors


def install() -> None:
    device.install()
    tensors.install()
    operators.install()
