"""A build of PyTorch that cannot run on the target: its tensors stay on the CPU, and say that they do not."""

from . import device, operators, tensors


def install() -> None:
    device.install()
    tensors.install()
    operators.install()
