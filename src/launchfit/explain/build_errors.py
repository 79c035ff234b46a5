"""Errors and warnings of compilers about a limit of the target."""

import re

from launchfit.explain import commands, gpus
from launchfit.explain.diagnosis import Diagnosis, Family, Fault
from launchfit.explain.launch_errors import shared_memory_facts
from launchfit.explain.message import Message
from launchfit.model.vendors import vendor_of
from launchfit.targets import known_features, targets_with
from launchfit.targets.known import known_target

_QUOTE = "['\u2018\u2019\"`]?"
_REQUIRES = re.compile(r"requires \.target sm_(\d{2,3})[af]? or higher")
_ARCH_OPTION = re.compile(r"-arch[= ](?:sm|compute)_(\d{2,3})")


def _next_commands(message: Message, gpu: str | None = None) -> list[commands.Command]:
    return [commands.dry_run(message, gpu) if message.framework else commands.check(message, gpu)]


def _static_smem(found: re.Match[str], message: Message) -> Diagnosis:
    required, limit = int(found[1], 16), int(found[2], 16)
    roomy = gpus.matching(
        message, lambda target: vendor_of(target).has_smem_opt_in and target.max_smem_per_block >= required
    )
    facts = [f"as dynamic shared memory it fits on {gpus.listed(roomy) or 'no known GPU'}"]
    cure = "Make the arrays smaller, or use `extern __shared__` and opt in with cudaFuncSetAttribute."
    cause = Fault("shared-memory", f"The kernel's __shared__ arrays are above the static limit. {cure}")
    headline = f"a kernel declares {required:,} bytes of shared memory, and the limit is {limit:,}"
    return Diagnosis(headline, [cause], _next_commands(message), facts)


def _lds(found: re.Match[str], message: Message) -> Diagnosis:
    required, limit = int(found[1]), int(found[2])
    facts, gpu = shared_memory_facts(required, limit, message)
    cause = Fault("shared-memory", "Its __shared__ arrays, which AMD calls LDS, are too large for this GPU.")
    headline = f"a kernel declares {required:,} bytes of shared memory, and the limit is {limit:,}"
    return Diagnosis(headline, [cause], _next_commands(message, gpu), facts)


def _instruction(found: re.Match[str], message: Message) -> Diagnosis:
    facts, gpu = [], None
    if needed := _REQUIRES.findall(message.text):
        facts.append(f"the code needs sm_{max(map(int, needed))} or later")
    if found["on"]:
        gpu = found["on"] if known_target(found["on"].rstrip("af")) else None
        name = re.split(r"[ .]", found["name"].lstrip("."))[0]
        having = (feature for feature in known_features() if feature.name == name)
        for feature in having:
            facts.append(
                f"{name} is only on {', '.join(target.name for target in targets_with(feature.name))}"
            )
    cure = (
        "Use a type or a kernel that this GPU has."
        if message.framework
        else "Guard it, or drop that target. Some instructions need the `a` variant, as sm_90a."
    )
    cause = Fault(
        "unsupported-instruction", f"It is compiled for a target that lacks the instruction. {cure}"
    )
    return Diagnosis(f"the target lacks {found['name']}", [cause], _next_commands(message, gpu), facts)


def _data_type(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault("unsupported-instruction", "The GPU is older than this type. Use float16 or float32 there.")
    facts = ["on NVIDIA, bfloat16 needs sm_80 or later, and fp8e4nv sm_89"]
    return Diagnosis("the GPU lacks a data type", [cause], [commands.dry_run(message)], facts)


def _amd_instruction(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault("unsupported-instruction", "Only other AMD GPUs have it. Guard it, or drop that target.")
    return Diagnosis("the target lacks an instruction", [cause], _next_commands(message))


def _unknown_architecture(found: re.Match[str], message: Message) -> Diagnosis:
    option = _ARCH_OPTION.search(message.text)
    number = next(filter(None, found.groups()), option[1] if option else None)
    number = number and number.replace(".", "")
    gpu = known_target(f"sm_{number}") if number else message.gpu
    whose = {"Triton": "Triton's own ptxas", "JAX": "JAX's ptxas", None: "The CUDA toolkit"}.get(
        message.framework, "NVRTC"
    )
    too_old = Fault(None, f"{whose} is older than the GPU. Use a newer one.")
    too_new = Fault(
        None, f"{whose} has dropped this GPU. Use an older one, or take it off the list of targets."
    )
    causes, facts = [too_old, too_new], []
    if gpu and gpu.first_cuda:
        span = f"to {gpu.last_cuda}" if gpu.last_cuda else "and later"
        facts.append(f"{gpu.name} is known to CUDA {gpu.first_cuda} {span}")
        causes = [too_new, too_old] if gpu.last_cuda else [too_old]
    elif number and int(number) < 50:
        causes = [too_new]
    doctor = "launchfit doctor", "shows the compilers that are installed"
    return Diagnosis("the compiler does not know the architecture", causes, [doctor], facts)


def _register_cap(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "registers",
        "A bound caps its registers, and a function that is not inlined, as under -G or -rdc, takes more. "
        "Inline it, loosen the bound, or build with -maxrregcount.",
    )
    return Diagnosis("a kernel cannot be fitted into its registers", [cause], _next_commands(message))


def _ignored_bound(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "bound-ignored",
        "Its arguments ask for more threads or blocks than this target's SM holds. Choose them by target.",
    )
    return Diagnosis("the compiler discards a launch bound", [cause], _next_commands(message))


def _parameters(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "unsupported-instruction",
        "The limit is 4,096 bytes, or 32,764 from CUDA 12.1 and sm_70 on. Pass a pointer instead.",
    )
    return Diagnosis("a kernel's parameters are too large", [cause], _next_commands(message))


def _spills(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "spills", "Its bound, or -maxrregcount, leaves it too few registers. It still runs, but slower."
    )
    return Diagnosis("a kernel spills registers", [cause], _next_commands(message))


FAMILIES = (
    Family(
        r"uses too much shared data \(0x([0-9a-f]{1,9}) bytes[^)]{0,60}?0x([0-9a-f]{1,9}) max", _static_smem
    ),
    Family(r"local memory (?:limit exceeded )?\((\d{1,12})\) exceeds limit \((\d{1,12})\)", _lds),
    Family(
        rf"(?:Feature|Instruction|Modifier) {_QUOTE}(?P<name>[^'\u2019\"`]{{1,80}}){_QUOTE} "
        rf"(?:requires \.target|(?:is )?not supported on \.target {_QUOTE}(?P<on>sm_\d{{2,3}}[af]?))",
        _instruction,
    ),
    Family(
        r"__builtin_amdgcn_\w{1,80}\W{1,3}needs target feature|instruction not supported on this GPU"
        r"|Cannot select: intrinsic %llvm\.amdgcn",
        _amd_instruction,
    ),
    Family(
        rf"Unsupported gpu architecture:? {_QUOTE}(?:sm|compute)_(\d{{2,3}})"
        rf"|Value {_QUOTE}sm_(\d{{2,3}})[af]?{_QUOTE} is not defined for option"
        rf"|sm_(\d{{2,3}})[af]?{_QUOTE} is not a recognized processor|invalid value for --gpu-architecture"
        r"|ptxas does not support CC (\d\d?\.\d)|ptxas too old",
        _unknown_architecture,
    ),
    Family(
        r"max regcount of \d+ calls function|Register allocation failed with register count", _register_cap
    ),
    Family(r"Value of \w{1,20}(?: per SM)? for entry \S{1,4000} is out of range", _ignored_bound),
    Family(
        r"fp8\w{2,8} (?:data type is )?not supported (?:in this architecture|on CUDA arch)"
        r"|bfloat16 is only supported on GPUs with",
        _data_type,
    ),
    Family(r"parameter space overflowed|uses too much parameter space", _parameters),
    Family(r"\b[1-9]\d{0,9} bytes spill stores|Registers are spilled to local memory", _spills, vague=True),
)
