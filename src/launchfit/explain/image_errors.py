"""Errors of code that does not load: it was built for other GPUs, or for a newer driver."""

import re

from launchfit.explain import commands
from launchfit.explain.diagnosis import Diagnosis, Family, Fault
from launchfit.explain.message import Message
from launchfit.model.code import Code
from launchfit.model.drivers import Driver, branch, parse_release, release_needed

_BUILT_FOR = re.compile(r"supports CUDA capabilities((?: (?:sm|compute)_\d{2,3}[af]?)+)")
_BUILT_FOR_LISTED = re.compile(r"- (\d\d?)\.(\d) which supports hardware")
_DRIVER_FOUND = re.compile(r"found version (\d\d?)0(\d)0\b")

_OLD_DRIVER = Fault(
    "no-image",
    "The driver is older than the CUDA toolkit that built the code. Update it, or use an older build.",
)
_TRITONS_PTXAS = Fault(
    None,
    "Triton's own ptxas is newer than the driver. Update that, or set TRITON_PTXAS_PATH to an older one.",
)


def _driver_for(release: tuple[int, int]) -> Driver:
    return Driver("{}.{}".format(*release), branch(release))


def _no_image(found: re.Match[str], message: Message) -> Diagnosis:
    listing = _BUILT_FOR.search(message.text)
    built = (
        listing[1].split()
        if listing
        else [f"sm_{major}{minor}" for major, minor in _BUILT_FOR_LISTED.findall(message.text)]
    )
    facts = [f"PyTorch was built for {', '.join(built)}"] if built else []
    culprit = (
        "PyTorch" if built else "A package or extension" if message.is_python else "The program or a library"
    )
    causes = [Fault("no-image", f"{culprit} was not built for this GPU. {_cure(message, built)}")]
    if message.architecture:
        facts.insert(0, f"the GPU is {message.architecture}")
    if message.on_amd:
        causes.append(Fault(None, "HSA_OVERRIDE_GFX_VERSION is wrong, or an integrated GPU was picked."))
    elif message.has(r"invalid.?device.?function"):
        causes.append(Fault(None, "An extension was built with another CUDA release than its host package."))
    elif not built:
        causes.append(_OLD_DRIVER)
    return Diagnosis("no code loads on this GPU", causes, [commands.inspect(message)], facts)


def _cure(message: Message, built: list[str]) -> str:
    gpu = message.gpu
    if message.on_amd:
        return f"Use a build made with --offload-arch={message.architecture or 'gfxN'}."
    numbers = [int(re.sub(r"\D", "", name)) for name in built]
    own = int(re.sub(r"\D", "", message.architecture or "0"))
    if gpu and gpu.first_cuda and not gpu.last_cuda and own > max(numbers, default=0):
        return f"It needs a build that has {gpu.name}, which takes CUDA {gpu.first_cuda} or later."
    if gpu and gpu.last_cuda:
        return f"It needs a build that still has {gpu.name}, which takes CUDA {gpu.last_cuda} or earlier."
    if own and own < min(numbers, default=0):
        return "The GPU is older than all that it has; use an older release."
    return "Install a build that has its architecture, or build one."


def _ptx_too_new(found: re.Match[str], message: Message) -> Diagnosis:
    causes = [
        _OLD_DRIVER,
        Fault("no-image", "It has no machine code for this GPU, which would load on the older driver too."),
    ]
    return Diagnosis("the driver cannot read this PTX", causes, [commands.inspect(message)])


def _ptx_version(found: re.Match[str], message: Message) -> Diagnosis:
    given, known = ((int(found[at]), int(found[at + 1])) for at in (1, 3))
    needed, own = (_driver_for(release_needed(Code("compute", version), None)) for version in (given, known))
    facts = [f"PTX {found[1]}.{found[2]} needs {needed}; what read it is from CUDA {own.cuda}"]
    old_tool = Fault(None, "An older ptxas or nvJitLink comes first on the path than the compiler's own.")
    causes = (
        [_OLD_DRIVER, old_tool] if message.has(r"application ptx input|cuLink") else [old_tool, _OLD_DRIVER]
    )
    return Diagnosis("the PTX is too new", causes, [commands.inspect(message, "--driver", own.cuda)], facts)


def _driver_too_old(found: re.Match[str], message: Message) -> Diagnosis:
    version = _DRIVER_FOUND.search(message.text)
    driver = _driver_for(parse_release(f"{version[1]}.{version[2]}")) if version else None
    causes = [_OLD_DRIVER, Fault(None, "There is no driver, or a container was started without the GPU.")]
    command = commands.inspect(message, *(("--driver", driver.cuda) if driver else ()))
    facts = [f"this machine has {driver}"] if driver else []
    return Diagnosis("the driver is too old", causes[:1] if driver else causes, [command], facts)


def _invalid_image(found: re.Match[str], message: Message) -> Diagnosis:
    causes = [
        _TRITONS_PTXAS if message.framework == "Triton" else _OLD_DRIVER,
        Fault("no-image", "The code was built for another GPU, or a cache of it is damaged."),
    ]
    return Diagnosis(
        "the driver refuses the code", causes[1:] if message.on_amd else causes, [commands.inspect(message)]
    )


def _jit_failed(found: re.Match[str], message: Message) -> Diagnosis:
    causes = [
        Fault("no-image", "The PTX is for a newer GPU than this one, or newer than the driver."),
        Fault("unsupported-instruction", "It has an instruction that this GPU lacks."),
        Fault("shared-memory", "A kernel declares more than 48 KiB of static shared memory."),
    ]
    lines = [commands.inspect(message, "--jit"), commands.check(message)]
    return Diagnosis("the driver could not compile the PTX", causes, lines)


FAMILIES = (
    Family(
        r"no kernel image (?:is )?available|No_?Kernel_?Image_?For_?Device|No_?Binary_?For_?Gpu"
        r"|is not compatible with the current PyTorch install|which is of (?:cuda|compute) capability"
        r"|(?:unable to|n't|cannot) find (?:code object|binary|CO) (?:for|in the bundle)"
        r"|no compatible code objects? found"
        r"|TensileLibrary\S{0,40} .{0,60}for GPU arch|HSA_STATUS_ERROR_INVALID_ISA"
        r"|CU[A-Z]{2,6}_STATUS_ARCH_MISMATCH|Failed to load in-memory CUBIN \(compiled for a different GPU",
        _no_image,
        209,
    ),
    Family(r"invalid device function|Error_?Invalid_?Device_?Function", _no_image, 98),
    Family(r"named symbol not found|invalid device symbol", _no_image, vague=True),
    Family(r"unsupported \.version (\d\d?)\.(\d\d?); current version is '?(\d\d?)\.(\d\d?)", _ptx_version),
    Family(
        r"compiled with an unsupported toolchain|Unsupported_?Ptx_?Version", _ptx_too_new, 222, vague=True
    ),
    Family(
        r"driver version is insufficient|Error_?Insufficient_?Driver|driver on your system is too old",
        _driver_too_old,
        35,
    ),
    Family(
        r"device kernel image is invalid|Error_?Invalid_?(?:(?:Kernel)?_?Image|Source)", _invalid_image, 200
    ),
    Family(r"PTX JIT compilation failed|Error_?Invalid_?Ptx", _jit_failed, 218, vague=True),
)
