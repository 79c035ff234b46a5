"""Models of the runtimes' other calls and of the vendors' libraries, which write only through arguments."""

import re

from launchfit.analysis.models.effects import (
    Model,
    has_result_slot,
    overwrite_pointee,
    pointer_arguments,
    result_of,
    status_code,
    written_at_any_time,
)
from launchfit.analysis.symbolic.calls import api_name
from launchfit.analysis.symbolic.frames import Call
from launchfit.analysis.symbolic.machine import Machine
from launchfit.analysis.symbolic.memory import pointees
from launchfit.analysis.symbolic.terms import Origin, Role, Value

_LIBRARY = re.compile(
    r"(?:(?:cu|hip|roc)(?:blas(?:Lt)?|dnn|rand|fft|sparse|solver(?:Dn)?)|nccl)_?([A-Za-z]\w*)$"
)
_WRITES_NOTHING = re.compile(
    r"(?!Graph(Add|.*Node))\w*(Free(Async|Host|Array)?|Destroy\w*|Synchronize|(Event|Stream)(Record|Wait)\w*)$"
    r"|GetLastError|PeekAtLastError|SetStream|\w*SetCacheConfig|Memcpy\w*To(Symbol|Array)|SetMathMode|Profiler"
    r"|MemPrefetch|MemAdvise|[A-Z]?[Gg]emm(Ex|Batched|Strided|$|_v)"
)
_GIVES_A_HANDLE = re.compile(r"(?!Graph[AE]|Malloc3D$)(?!.*Get)\w*(Malloc|Alloc|Create)")
_RUNTIME_SUBJECT = re.compile(
    r"Malloc|GetError|Mem|Stream|Event|Device|Graph|Ctx|Module|Host|Func|Occupancy|Pointer|Runtime|Driver|Ipc|Init$"
    r"|Get(Device|Symbol|Channel|Texture|Driver)|SetDevice|(Un)?[Bb]indTexture"
)
_ABOUT_THE_DEVICE = re.compile(r"Attribute|Propert|Occupancy|Version|Capability|Limit|MemGetInfo")
_CALLS_BACK = re.compile(r"HostFunc|Callback|HostNode|HostRegister")
_OUTPUT_SIZES = {
    "MemGetAllocationGranularity": (8,),
    "MemGetInfo": (8, 8),
    "MemAddressReserve": (8,),
    "DeviceGet": (4,),
    "DeviceGetLimit": (8,),
    "DeviceTotalMem": (8,),
    "DeviceCanAccessPeer": (4,),
    "DeviceGetStreamPriorityRange": (4, 4),
    "DriverGetVersion": (4,),
    "RuntimeGetVersion": (4,),
    "EventElapsedTime": (4,),
    "GetSymbolAddress": (8,),
    "GetSymbolSize": (8,),
}
"""Maps a call to the bytes that it writes through its first arguments. It only reads through the others."""
# These are values of cudaMemcpyKind.
_TO_DEVICE = (1, 3)


def model_for(name: str) -> Model | None:
    library = _LIBRARY.match(name)
    if not (action := library[1] if library else api_name(name)):
        return None
    if name.startswith("__") and action.startswith(("Register", "Unregister")):
        # These calls are the compiler's own bookkeeping.
        return lambda machine, call: result_of(call, Origin.UNREAD)
    if _CALLS_BACK.search(action):
        return written_at_any_time
    if _WRITES_NOTHING.match(action) or (action.startswith("GetError") and name.startswith(("cuda", "hip"))):
        return _wait
    if action.startswith(("Memcpy", "Memset")):
        return _copy
    if _GIVES_A_HANDLE.match(action):
        return _create
    # Any other name of this form may be a function of the user's.
    return _fill if library or _RUNTIME_SUBJECT.match(action) else None


def _wait(machine: Machine, call: Call) -> Value:
    machine.memory.havoc_wild(call.state, "the GPU may write it")
    return status_code() if call.instruction.type.bits else result_of(call, Origin.UNREAD)


def _copy(machine: Machine, call: Call) -> Value:
    destination, size = call.arguments[0], call.arguments[2:3]
    is_plain = api_name(call.name) in ("Memcpy", "MemcpyAsync", "MemcpyFromSymbol", "MemcpyFromSymbolAsync")
    is_to_device = (
        "Memset" in call.name
        or "toD" in call.name
        or (is_plain and "Symbol" not in call.name and call.arguments[3] in _TO_DEVICE)
    )
    # The GPU's memory is the host's too if it is managed, which matters once the host has looked at it.
    if not is_to_device or any(not target.is_wild for target in pointees(destination)):
        known = size[0] if is_plain and isinstance(size[0], int) and size[0] > 0 else None
        overwrite_pointee(machine, call, destination, known, role=Role.PLAIN if is_to_device else Role.TALLY)
    return _wait(machine, call)


def _create(machine: Machine, call: Call) -> Value:
    outputs = 2 if "Pitch" in call.name else 1
    if has_result_slot(call):
        return _fill(machine, call)
    for address in pointer_arguments(call)[:outputs]:
        overwrite_pointee(machine, call, address, 8)
    return _wait(machine, call)


def _fill(machine: Machine, call: Call) -> Value:
    origin = Origin.DEVICE if _ABOUT_THE_DEVICE.search(call.name) else Origin.UNREAD
    if sizes := _OUTPUT_SIZES.get((api_name(call.name) or "").removesuffix("_v2")):
        for address, size in zip(call.arguments, sizes, strict=False):
            if address != 0:
                overwrite_pointee(machine, call, address, size, origin)
        return _wait(machine, call)
    for address in pointer_arguments(call):
        # A pointer that the host has never looked through is a handle, or the GPU's memory.
        if pointees(address):
            overwrite_pointee(machine, call, address, None, origin)
    return _wait(machine, call)
