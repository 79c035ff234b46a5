"""Asks NVIDIA's driver about the GPUs at hand. No context is made, so none of their memory is taken."""

import ctypes
import sys

from msgspec import Struct

from launchfit.errors import LaunchfitError

# Maps each fact of a target to its values of cuda.h's CUdevice_attribute.
_ATTRIBUTES = {
    "compute_capability": (75, 76),
    "warp_size": (10,),
    "max_threads_per_block": (1,),
    "max_block_dims": (2, 3, 4),
    "max_grid_dims": (5, 6, 7),
    "max_threads_per_sm": (39,),
    "max_blocks_per_sm": (106,),
    "registers_per_sm": (82,),
    "registers_per_block": (12,),
    "smem_per_sm": (81,),
    "default_smem_per_block": (8,),
    "max_smem_per_block": (97,),
    "reserved_smem_per_block": (111,),
}
_NO_DEVICE = 100

Fact = int | list[int]


class NoGpu(LaunchfitError):
    """There is no driver, or it has no GPU."""


class Device(Struct, frozen=True):
    name: str
    architecture: str
    facts: dict[str, Fact]


class CudaDriver:
    def __init__(self) -> None:
        try:
            self._cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            raise NoGpu("no NVIDIA driver was found on this machine") from None
        result = self._cuda.cuInit(0)
        if result == _NO_DEVICE or (not result and not self._ask("cuDeviceGetCount")):
            raise NoGpu("the NVIDIA driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
        if result:
            name = ctypes.c_char_p()
            self._cuda.cuGetErrorName(result, ctypes.byref(name))
            reason = name.value.decode() if name.value else f"error {result}"
            raise LaunchfitError(f"the NVIDIA driver does not start ({reason}); check nvidia-smi")
        major, rest = divmod(self._ask("cuDriverGetVersion") or 0, 1000)
        self.cuda_version = major, rest // 10

    def devices(self) -> list[Device]:
        return [self._device(index) for index in range(self._ask("cuDeviceGetCount") or 0)]

    def _device(self, index: int) -> Device:
        handle = self._ask("cuDeviceGet", index)
        name = ctypes.create_string_buffer(256)
        self._cuda.cuDeviceGetName(name, len(name), handle)
        facts: dict[str, Fact] = {}
        for fact, attributes in _ATTRIBUTES.items():
            answers = [self._ask("cuDeviceGetAttribute", attribute, handle) for attribute in attributes]
            values = [answer for answer in answers if answer is not None]
            if len(values) == len(attributes):
                facts[fact] = values if len(values) > 1 else values[0]
        capability = facts.get("compute_capability")
        if not isinstance(capability, list):
            raise LaunchfitError(f"the NVIDIA driver cannot describe GPU {index}; check nvidia-smi")
        return Device(name.value.decode(errors="replace"), "sm_{}{}".format(*capability), facts)

    def _ask(self, function: str, *arguments: int | None) -> int | None:
        answer = ctypes.c_int()
        return None if getattr(self._cuda, function)(ctypes.byref(answer), *arguments) else answer.value
