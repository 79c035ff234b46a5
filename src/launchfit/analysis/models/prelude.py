"""The header that clang reads before the user's file."""

DEVICE_FACTS = {
    "major": "ComputeCapabilityMajor",
    "minor": "ComputeCapabilityMinor",
    "warpSize": "WarpSize",
    "multiProcessorCount": "MultiProcessorCount",
    "cooperativeLaunch": "CooperativeLaunch",
    "maxThreadsPerBlock": "MaxThreadsPerBlock",
    "maxThreadsPerMultiProcessor": "MaxThreadsPerMultiProcessor",
    "sharedMemPerBlock": "MaxSharedMemoryPerBlock",
    **{f"maxThreadsDim[{at}]": f"MaxBlockDim{axis}" for at, axis in enumerate("XYZ")},
}
"""Maps each field of `cudaDeviceProp` that targets answer to its name after `cudaDevAttr`."""
NVIDIA_FACTS = {
    "maxBlocksPerMultiProcessor": "MaxBlocksPerMultiprocessor",
    "regsPerBlock": "MaxRegistersPerBlock",
    "regsPerMultiprocessor": "MaxRegistersPerMultiprocessor",
    "sharedMemPerBlockOptin": "MaxSharedMemoryPerBlockOptin",
    "sharedMemPerMultiprocessor": "MaxSharedMemoryPerMultiprocessor",
    "reservedSharedMemPerBlock": "ReservedSharedMemoryPerBlock",
    "clusterLaunch": "ClusterLaunch",
    **{f"maxGridSize[{at}]": f"MaxGridDim{axis}" for at, axis in enumerate("XYZ")},
}
_IN_HIP = {"multiProcessorCount": "MultiprocessorCount"}
KERNEL_FIELDS = ("maxThreadsPerBlock", "numRegs", "sharedSizeBytes", "ptxVersion", "binaryVersion")
"""The fields of `cudaFuncAttributes` that targets answer."""
LAYOUT = "__launchfit_layout"

# nvcc offers these to host code too; clang has them for the device alone.
_MIN_MAX_TYPES = [
    *((kind, kind, kind) for kind in ("float", "double")),
    ("double", "float", "double"),
    ("double", "double", "float"),
    *(
        overload
        for signed in ("int", "long", "long long")
        for unsigned in [f"unsigned {signed}"]
        for overload in (
            (signed, signed, signed),
            (unsigned, unsigned, unsigned),
            (unsigned, signed, unsigned),
            (unsigned, unsigned, signed),
        )
    ),
]


def layout_rows(runtime: str) -> list[tuple[str, str, str]]:
    """Returns (group, name, C++ expression) for each number that the toolkit's own headers decide."""
    hip = runtime == "hip"
    properties = "hipDeviceProp_t" if hip else "cudaDeviceProp"
    attribute = "hipDeviceAttribute" if hip else "cudaDevAttr"
    facts = DEVICE_FACTS | _IN_HIP if hip else DEVICE_FACTS | NVIDIA_FACTS
    fields = [("device", properties, field) for field in facts]
    fields += [("kernel", f"{runtime}FuncAttributes", field) for field in KERNEL_FIELDS]
    return [
        *(
            (f"{group} offset", field, f"__builtin_offsetof({struct}, {field})")
            for group, struct, field in fields
        ),
        *((f"{group} size", field, f"sizeof((({struct}*)0)->{field})") for group, struct, field in fields),
        *(("attribute", field, attribute + name) for field, name in facts.items()),
        ("struct", "device", f"sizeof({properties})"),
        ("struct", "kernel", f"sizeof({runtime}FuncAttributes)"),
    ]


def prelude(runtime: str) -> str:
    lines = ["#pragma clang system_header"]
    if runtime == "hip":
        lines.append("#include <hip/hip_runtime_api.h>")
    else:
        lines += [
            f"static inline __host__ {result} {name}({left} a, {right} b) "
            f"{{ return ({result})a {relation} ({result})b ? ({result})a : ({result})b; }}"
            for name, relation in (("min", "<"), ("max", ">"))
            for result, left, right in _MIN_MAX_TYPES
        ]
    return "\n".join((*lines, layout_table(runtime)))


def layout_table(runtime: str) -> str:
    """Returns C++ for a variable through which the compiler tells the analysis the `layout_rows`."""
    numbers = ", ".join(f"(long)({expression})" for _, _, expression in layout_rows(runtime))
    return f'extern "C" __attribute__((used)) const long {LAYOUT}_{runtime}[] = {{{numbers}}};\n'
