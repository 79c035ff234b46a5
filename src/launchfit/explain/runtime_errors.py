"""Errors of the runtime and the driver that no size of a launch causes."""

import re
from collections.abc import Callable

from launchfit.explain import commands
from launchfit.explain.diagnosis import Diagnosis, Family, Fault
from launchfit.explain.message import Message

_DOCTOR = "launchfit doctor", "shows the driver, the GPUs and the compilers at hand"
_SANITIZER = "compute-sanitizer ./PROGRAM", "names the instruction that faults"
_Next = Callable[[Message], commands.Command]


def _family(pattern: str, code: int | None, headline: str, cause: Fault, next_step: _Next) -> Family:
    def diagnose(found: re.Match[str], message: Message) -> Diagnosis:
        return Diagnosis(headline, [cause], [next_step(message)])

    return Family(pattern, diagnose, code, vague=True)


FAMILIES = (
    _family(
        r"(?:CUDA|HIP)(?: error:| failure)? out of memory|Error_?(?:MemoryAllocation|Out_?Of_?Memory)"
        r"|RESOURCE_EXHAUSTED: Out of memory|Failed to allocate \d+ bytes on device",
        2,
        "the GPU is out of memory",
        Fault(
            "out-of-memory",
            "The program needs more than this GPU has. A large stack frame counts for every thread.",
        ),
        commands.dry_run,
    ),
    _family(
        r"illegal memory access|Error_?Illegal_?Address|misaligned address|Error_?Misaligned_?Address"
        r"|Memory access fault by GPU|hardware stack error|invalid program counter"
        r"|operation not supported on global/shared",
        700,
        "a kernel made an access that is not allowed",
        Fault(
            None,
            "It did launch. An index may have wrapped in 32 bits, or its block is not the size that it was "
            "built for.",
        ),
        lambda _: _SANITIZER,
    ),
    _family(
        r"device-side assert triggered|cudaErrorAssert|CUDA_ERROR_ASSERT",
        710,
        "a kernel failed an assertion",
        Fault("trap", "An index or an input is out of range, or a guard left only an assertion on this GPU."),
        commands.dry_run,
    ),
    _family(
        r"launch timed out|Error_?Launch_?Time_?out",
        702,
        "a kernel ran too long",
        Fault(
            None,
            "A GPU that drives a display ends a kernel after seconds. Split the work, or look for an "
            "endless loop.",
        ),
        lambda _: _DOCTOR,
    ),
    _family(
        r"exceed(?:ed|s) (?:the )?max(?:imum)? (?:launch )?depth|Launch_?(?:Max_?Depth"
        r"|Pending_?Count)_?Exceeded|Sync_?Depth_?Exceeded",
        69,
        "launches from device code pass a limit",
        Fault(
            None, "They nest too deep, or too many are pending. cudaDeviceSetLimit raises the second limit."
        ),
        commands.check,
    ),
    _family(
        r"function call is not configured|Error_?Missing_?Configuration",
        52,
        "a kernel was called with no configuration",
        Fault(
            None,
            "It was called as a plain function, or was built with another CUDA release than its runtime.",
        ),
        commands.check,
    ),
    _family(
        r"no (?:CUDA|ROCm)-capable device|Error_?No_?Device|Found no NVIDIA driver|CUDA driver is a stub"
        r"|Error_?Stub_?Library",
        100,
        "no GPU was found",
        Fault(None, "No driver is loaded, the container has no GPU, or CUDA_VISIBLE_DEVICES hides it."),
        lambda _: _DOCTOR,
    ),
    _family(
        r"unsupported display driver ?/ ?cuda driver|System_?Driver_?Mismatch"
        r"|Driver/library version mismatch",
        803,
        "the driver's parts differ in their versions",
        Fault(
            None,
            "It was updated with no restart, or a compatibility package's libcuda comes first on the path.",
        ),
        lambda _: _DOCTOR,
    ),
    _family(
        r"forward compatibility was attempted|Compat_?Not_?Supported_?On_?Device",
        804,
        "forward compatibility is not for this GPU",
        Fault(
            "no-image",
            "The cuda-compat package is for data-centre GPUs. Update the driver, or use an older build.",
        ),
        commands.inspect,
    ),
    _family(
        r"system not yet initialized|System_?Not_?Ready",
        802,
        "the system is not ready",
        Fault(None, "The fabric manager is not running, or is not of the driver's version."),
        lambda _: _DOCTOR,
    ),
    _family(
        r"not supported in the installed CUDA driver|Call_?Requires_?Newer_?Driver",
        36,
        "a call needs a newer driver",
        Fault("no-image", "The toolkit is newer than the driver, which lacks this call. Update the driver."),
        commands.inspect,
    ),
    _family(
        r"JIT compiler library not found|Jit_?Compiler_?Not_?Found|JIT compilation was disabled"
        r"|Jit_?Compilation_?Disabled",
        221,
        "the driver may not compile the PTX",
        Fault(
            "no-image",
            "There is no machine code for this GPU, and the driver's compiler is missing or turned off.",
        ),
        commands.inspect,
    ),
    _family(
        r"shared object (?:initialization failed|symbol not found)|Shared_?Object_?(?:Init_?Failed"
        r"|Symbol_?Not_?Found)",
        303,
        "a module did not load",
        Fault("no-image", "It has no code for this GPU, or lacks a symbol that another should define."),
        commands.inspect,
    ),
)
