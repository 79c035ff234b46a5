"""Errors of a launch that the driver, or a framework before it, refuses."""

import re

from launchfit.explain import commands, gpus
from launchfit.explain.diagnosis import Diagnosis, Family, Fault
from launchfit.explain.message import Message
from launchfit.model.judge import register_cap
from launchfit.targets import target

_NUMBERS = r"(?:\W{0,4}Required\W{1,3}(\d[\d,]{0,14})\W{0,4}Hardware limit\w*\W{1,3}(\d[\d,]{0,14}))?"
_NOT_A_LAUNCH = re.compile(
    r"\b(?:cuda|cu|hip)(?:Mem|Malloc|Free|Host|Stream(?!Sync)|Event|Ipc|Bind|SetDevice)\w*"
)

_GRID = Fault(
    "grid-dims",
    "A side of the grid is 0, as for an empty input, or its y or z is above 65,535, as for a large batch.",
)
_BLOCK = Fault("block-dims", "The block has no threads or more than 1,024, or its z is above 64.")
_BOUND = Fault("exceeds-bound", "The block is larger than the kernel's __launch_bounds__.")
_SMEM = Fault(
    "shared-memory",
    "The launch asks for more than 48 KiB of shared memory without opting in, or for more than this GPU has.",
)
_TRAP = Fault("trap", "An architecture guard left the kernel with only a trap or an assertion on this GPU.")


def _number(digits: str) -> int:
    return int(digits.replace(",", ""))


def _out_of_resources(found: re.Match[str], message: Message) -> Diagnosis:
    gpu = message.gpu or target("sm_90")
    caps = ", ".join(f"{register_cap(threads, gpu)} at {threads:,}" for threads in (1024, 768, 512, 256))
    cure = {
        "Triton": "Lower num_warps.",
        "Numba": "Launch fewer threads, or give cuda.jit a max_registers.",
    }.get(
        message.framework or "", "Give it __launch_bounds__ with its largest block, or launch fewer threads."
    )
    causes = [
        Fault(
            "registers",
            "The block needs more registers than the GPU has. Each GPU's compiler takes another number, "
            f"and so does a debug build. {cure}",
        ),
        Fault(None, "Through the driver's API: the arguments are not as many or as large as the kernel's."),
    ]
    facts = [] if message.on_amd else [f"the most registers a thread may have are {caps} threads"]
    return Diagnosis("too many resources requested for launch", causes, commands.for_launch(message), facts)


def _invalid_configuration(found: re.Match[str], message: Message) -> Diagnosis:
    causes = [_GRID, _BLOCK]
    if message.on_amd:
        causes[0] = Fault("grid-dims", "A side of the grid is 0, or has more than 2^32 - 1 threads in all.")
        causes.append(_BOUND)
    return Diagnosis("invalid configuration argument", causes, commands.for_launch(message))


def _invalid_value(found: re.Match[str], message: Message) -> Diagnosis:
    other_call = Fault(None, "Another call, such as a copy, was given a wrong pointer or size.")
    causes, facts = [_SMEM, _GRID, _BLOCK, _BOUND, other_call], []
    if message.has(r"FuncSetAttribute|MaxDynamicSharedMemory|MAX_DYNAMIC_SHARED"):
        causes = [
            Fault("shared-memory", "The opt-in, with the kernel's static bytes, is more than this GPU has.")
        ]
        if gpu := message.gpu:
            facts.append(f"{gpu.name} gives a block at most {gpu.max_smem_per_block:,} bytes")
    elif call := _NOT_A_LAUNCH.search(message.text):
        left = Fault(None, f"{call[0]} was given a wrong pointer or size. That is no fault of a launch.")
        causes = [left, *causes[:-1]]
    elif message.framework == "Triton":
        # Triton tests shared memory and threads itself, but not the grid.
        causes = [
            Fault("grid-dims", "The grid's second or third side is above 65,535; put it first."),
            other_call,
        ]
    elif message.framework:
        sizes = [_BLOCK, _GRID]
        causes = [_SMEM, *sizes, other_call] if message.has("shared_?mem=") else [*sizes, _SMEM, other_call]
    if not message.on_amd and not message.framework and len(causes) > 1:
        facts.append("from CUDA 13 on, a wrong grid or block is also reported in these words")
    return Diagnosis("invalid argument", causes, commands.for_launch(message), facts)


def _triton_limit(found: re.Match[str], message: Message) -> Diagnosis:
    # torch.compile puts the kernel's name in the place of the resource, which it checks only for memory.
    resource = "shared memory" if found[1].startswith("triton_") else found[1].lower()
    required, limit = (_number(found[2]), _number(found[3])) if found[2] else (None, None)
    facts: list[str] = []
    gpu = None
    if resource == "shared memory":
        cure = shared_memory_cure(message)
        cause = Fault("shared-memory", f"The tiles were chosen for a GPU with more shared memory. {cure}")
        if required and limit:
            facts, gpu = shared_memory_facts(required, limit, message)
    elif resource == "tensor memory":
        cause = Fault(
            None, "The accumulator is too large for Blackwell's tensor memory. Lower the block sizes."
        )
    elif limit and limit < 1024:
        cause = Fault(
            "registers", "The kernel takes too many registers for so many threads. Lower num_warps."
        )
    else:
        cause = Fault("block-dims", "num_warps is too high. A warp has 64 threads on AMD's Instinct GPUs.")
    sizes = f": it needs {required:,}, and the limit is {limit:,}" if required and limit else ""
    headline = f"a Triton kernel is out of {resource}{sizes}"
    return Diagnosis(headline, [cause], [commands.dry_run(message, gpu)], facts)


def shared_memory_cure(message: Message) -> str:
    if message.has(r"flex_?(attention|decoding)"):
        return (
            "Give flex_attention kernel_options with a smaller BLOCK_M, BLOCK_N or num_stages; a dry run "
            "finds some that fit."
        )
    if message.framework == "Triton":
        return "Lower num_stages or the block sizes, or give the autotuner a configuration that fits."
    return "Use smaller tiles or fewer stages there."


def shared_memory_facts(required: int, limit: int, message: Message) -> tuple[list[str], str | None]:
    """Returns facts on which GPUs have this limit and which have enough, and a GPU that shows the fault."""
    limited = gpus.matching(message, lambda gpu: gpu.max_smem_per_block == limit)
    roomy = gpus.matching(message, lambda gpu: gpu.max_smem_per_block >= required)
    facts = [f"{limit:,} bytes is the limit of {gpus.listed(limited)}"] if limited else []
    facts.append(f"{required:,} bytes fit " + (f"on {gpus.listed(roomy)}" if roomy else "on no known GPU"))
    return facts, gpus.likeliest(message, limited)


def _above_bound(found: re.Match[str], message: Message) -> Diagnosis:
    threads = int(found[1]) * int(found[2]) * int(found[3])
    cure = f"Write __launch_bounds__({threads}), or build with --gpu-max-threads-per-block={threads}."
    cause = Fault(
        "exceeds-bound", f"The kernel's bound, or the compiler's default, is below its block. {cure}"
    )
    headline = f"a launch has {threads:,} threads, and its kernel's bound is {int(found[4]):,}"
    return Diagnosis(headline, [cause if threads <= 1024 else _BLOCK], [commands.check(message, "amd")])


def _cooperative(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "cooperative-grid",
        "All its blocks must be resident at once, and this GPU has fewer SMs or fits fewer blocks on each. "
        "Size the grid by cudaOccupancyMaxActiveBlocksPerMultiprocessor times the number of SMs.",
    )
    return Diagnosis("too many blocks in a cooperative launch", [cause], commands.for_launch(message))


def _cluster(found: re.Match[str], message: Message) -> Diagnosis:
    causes = [
        Fault(
            "grid-dims",
            "The grid is no multiple of the cluster, or that has over 8 blocks without opting in.",
        ),
        Fault("shared-memory", "The launch asks for more shared memory than it opted in to."),
    ]
    return Diagnosis("a wrong cluster size", causes, commands.for_launch(message))


def _died(found: re.Match[str], message: Message) -> Diagnosis:
    fault = Fault(
        None, "The kernel did launch, and then faulted. A debugger or compute-sanitizer finds that."
    )
    causes = [_BOUND, fault, _TRAP] if message.on_amd else [fault, _TRAP]
    return Diagnosis("the kernel died", causes, [commands.check(message)])


def _illegal_instruction(found: re.Match[str], message: Message) -> Diagnosis:
    fault = Fault(
        None, "The kernel misuses an instruction, or overwrote its stack. compute-sanitizer finds that."
    )
    return Diagnosis("the kernel met an illegal instruction", [_TRAP, fault], [commands.check(message)])


def _stub(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "trap", "The kernel was built for an older architecture, where a guard takes its body away."
    )
    return Diagnosis("the kernel is a stub on this GPU", [cause], [commands.check(message)])


FAMILIES = (
    Family(
        r"out of resources?: (shared memory|tensor memory|threads|registers|triton_\w{1,300})" + _NUMBERS,
        _triton_limit,
    ),
    Family(
        r"launch params \((\d{1,9}), ?(\d{1,9}), ?(\d{1,9})\) are larger than launch bounds \((\d{1,9})\)",
        _above_bound,
    ),
    Family(
        r"too many resources requested|Launch_?Out_?Of_?Resources|ERROR_OUT_OF_REGISTERS",
        _out_of_resources,
        701,
    ),
    Family(r"too many blocks in cooperative launch|Cooperative_?Launch_?Too_?Large", _cooperative, 720),
    Family(r"cluster misconfiguration|Invalid_?Cluster_?Size", _cluster, 912),
    Family(r"invalid configuration argument|Error_?Invalid_?Configuration", _invalid_configuration, 9),
    Family(
        r"has no device code compatible with|Arch conditional MMA instruction used without"
        r"|kernel \S{1,200} is for sm\d+\S{0,9}, but was built for",
        _stub,
    ),
    Family(r"invalid argument|(?:cuda|hip)_?Error_?Invalid_?Value", _invalid_value, vague=True),
    Family(r"an illegal instruction was|Error_?Illegal_?Instruction", _illegal_instruction, 715, vague=True),
    Family(r"unspecified launch failure|Error_?Launch_?Fail(?:ure|ed)", _died, 719, vague=True),
)
