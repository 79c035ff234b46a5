"""A product's answers to `cudaGetDeviceProperties`, `cudaDeviceGetAttribute` and their kin."""

import struct

from launchfit.evidence.python.guest.protocol import GuestSettings
from launchfit.evidence.standin import interfaces
from launchfit.model.device import device_properties
from launchfit.targets import Target

_UUID_END = 272
_FORMATS = {"int": "<i", "size_t": "<Q"}

# These decide no launch's verdict, and the table of products lacks them. They are an H100's.
_NOMINAL = {
    "clockRate": 1_980_000,
    "memoryClockRate": 2_619_000,
    "memoryBusWidth": 5120,
    "l2CacheSize": 50 << 20,
    "totalConstMem": 64 << 10,
    "memPitch": 2**31 - 1,
    "textureAlignment": 512,
    "texturePitchAlignment": 32,
    "surfaceAlignment": 512,
    "maxTexture1DLinear": 1 << 28,
    "asyncEngineCount": 3,
    "singleToDoublePrecisionPerfRatio": 2,
}
_SUPPORTED = (
    *("deviceOverlap", "canMapHostMemory", "concurrentKernels", "unifiedAddressing", "managedMemory"),
    *("streamPrioritiesSupported", "globalL1CacheSupported", "localL1CacheSupported", "memoryPoolsSupported"),
    *("concurrentManagedAccess", "computePreemptionSupported", "canUseHostPointerForRegisteredMem"),
    *("hostRegisterSupported", "ipcEventSupported", "virtualMemoryManagementSupported"),
)
# Maps an attribute to its property, where the two names differ in more than letter case.
_PROPERTY_OF = {
    **{f"MaxBlockDim{axis}": f"maxThreadsDim[{at}]" for at, axis in enumerate("XYZ")},
    **{f"MaxGridDim{axis}": f"maxGridSize[{at}]" for at, axis in enumerate("XYZ")},
    "ComputeCapabilityMajor": "major",
    "ComputeCapabilityMinor": "minor",
    "MaxSharedMemoryPerBlock": "sharedMemPerBlock",
    "MaxSharedMemoryPerBlockOptin": "sharedMemPerBlockOptin",
    "MaxSharedMemoryPerMultiprocessor": "sharedMemPerMultiprocessor",
    "ReservedSharedMemoryPerBlock": "reservedSharedMemPerBlock",
    "MaxRegistersPerBlock": "regsPerBlock",
    "MaxRegistersPerMultiprocessor": "regsPerMultiprocessor",
    "TotalConstantMemory": "totalConstMem",
    "MaxPitch": "memPitch",
    "GpuOverlap": "deviceOverlap",
    "GlobalMemoryBusWidth": "memoryBusWidth",
    "IpcEventSupport": "ipcEventSupported",
    "MaxTexture1DLinearWidth": "maxTexture1DLinear",
    "PhysicalMultiProcessorCount": "multiProcessorCount",
}
_OF_THE_DRIVER_ALONE = {102: "virtualMemoryManagementSupported", 127: "clusterLaunch"}
"""The attributes that only the driver has. The second asks for tensor maps, which came with clusters."""


def _properties(target: Target, settings: GuestSettings, device: int) -> dict[str, int]:
    """Returns the device's properties by their names in lower case."""
    known = {
        **_NOMINAL,
        **dict.fromkeys(_SUPPORTED, 1),
        **device_properties(target),
        "multiProcessorCount": settings.sms,
        "totalGlobalMem": settings.memory,
        "maxSharedMemoryPerMultiProcessor": target.smem_per_sm,
        "integrated": int(settings.is_integrated),
        "pciBusID": device + 1,
    }
    return {name.lower(): value for name, value in known.items()}


def attribute(target: Target, settings: GuestSettings, device: int, number: int) -> int:
    """Returns a device attribute, which is 0 for a feature that the stand-in does not know."""
    names = interfaces.attribute_names(target.vendor)
    name = (_OF_THE_DRIVER_ALONE if target.vendor == "nvidia" else {}).get(number) or names.get(number, "")
    return min(_properties(target, settings, device).get(_PROPERTY_OF.get(name, name).lower(), 0), 2**31 - 1)


def properties_struct(target: Target, settings: GuestSettings, device: int, layout_name: str) -> bytes:
    layout, known = interfaces.properties_layout(layout_name), _properties(target, settings, device)
    data = bytearray(layout.size)
    texts = {"name": settings.product, "gcnArchName": settings.gcn_name}
    for name, (kind, offset) in layout.fields.items():
        if kind == "char":
            text = texts.get(name, "").encode()[:255]
            data[offset : offset + len(text)] = text
        elif name.lower() in known:
            struct.pack_into(_FORMATS[kind], data, offset, known[name.lower()])
        elif f"{name.lower()}[0]" in known:
            struct.pack_into("<3i", data, offset, *(known[f"{name.lower()}[{at}]"] for at in range(3)))
    data[_UUID_END - 1] = device + 1
    return bytes(data)
