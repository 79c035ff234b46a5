"""Errors that a library of kernels raises itself, in its own words."""

import re

from launchfit.explain import commands
from launchfit.explain.diagnosis import Diagnosis, Family, Fault
from launchfit.explain.launch_errors import shared_memory_cure, shared_memory_facts
from launchfit.explain.message import Message

_ABOUT_SHARED_MEMORY = r"shared[ _-]?mem|\bsmem|\bLDS\b"
_SIZE = r"(\d[\d,]{2,11}(?:\.\d{1,3})?|\d{2}(?:\.\d{1,3})?(?= ?K))( ?Ki?B)?"
_NEED = re.compile(
    rf"(?:requir|request|need|allocat|\bus(?:e|ing)|asks|size)[a-z_ :=(]{{0,50}}?\W{{0,3}}{_SIZE}",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    rf"(?:limit|max|available|allow|support|only|exceeds)[a-z_ :=(]{{0,50}}?\W{{0,3}}{_SIZE}", re.IGNORECASE
)
_ANY_SIZE = re.compile(rf"(?<![\w.:/-]){_SIZE}(?![\w/:])", re.IGNORECASE)
_NEAR = 250
_LEAST_LIMIT, _MOST_LIMIT = 16 << 10, 1 << 20


def _bytes(found: re.Match[str]) -> int:
    return int(float(found[1].replace(",", "")) * (1024 if found[2] else 1))


def _need_and_limit(found: re.Match[str]) -> tuple[int, int] | None:
    """Returns the bytes needed and the limit, from the text around the match.

    The need is the larger of the two, whichever words introduce them.
    """
    near = found.string[max(found.start() - _NEAR, 0) : found.end() + _NEAR]
    named = {_bytes(match) for pattern in (_NEED, _LIMIT) for match in pattern.finditer(near)}
    for sizes in (named, set(map(_bytes, _ANY_SIZE.finditer(near)))):
        plausible = sorted(size for size in sizes if size >= _LEAST_LIMIT)
        if len(plausible) >= 2 and plausible[-2] <= _MOST_LIMIT:
            return plausible[-1], plausible[-2]
    return None


def _too_much_shared_memory(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "shared-memory",
        f"The tiles were chosen for a GPU with more shared memory. {shared_memory_cure(message)}",
    )
    facts: list[str] = []
    headline, gpu = "a kernel asks for too much shared memory", None
    if sizes := _need_and_limit(found):
        headline = "a kernel is out of shared memory: it needs {:,}, and the limit is {:,}".format(*sizes)
        facts, gpu = shared_memory_facts(*sizes, message)
    elif asked := re.search(r"shared memory size to (\d{4,9})", message.text):
        headline = f"a kernel is refused {int(asked[1]):,} bytes of shared memory"
        facts, gpu = shared_memory_facts(
            int(asked[1]), message.gpu.max_smem_per_block if message.gpu else 0, message
        )
    return Diagnosis(headline, [cause], [commands.dry_run(message, gpu)], facts)


def _refuses_the_gpu(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "no-image",
        "The library has no kernels for this GPU, and says so before it launches. Use another of its back "
        "ends, "
        "or a release or a build that has this GPU.",
    )
    forgotten = Fault(
        "forgotten-target", "If the GPU is newer than those that it names, its test may be too narrow."
    )
    return Diagnosis(
        "a library refuses this GPU",
        [cause, forgotten],
        [commands.inspect(message), commands.dry_run(message)],
    )


def _other_architecture(found: re.Match[str], message: Message) -> Diagnosis:
    wanted, own = re.findall(r"sm_\d{2,3}[af]?", found["wanted"]), re.search(r"sm_\d{2,3}", found["own"])
    cause = Fault(
        "unsupported-instruction",
        "The kernel is written for instructions that this GPU lacks. Choose the kernel by the GPU's "
        "capability.",
    )
    facts = [f"the operation is only on {', '.join(wanted)}"] if wanted else []
    return Diagnosis(
        "an operation is not on this GPU", [cause], [commands.dry_run(message, own and own[0])], facts
    )


def _no_allocator(found: re.Match[str], message: Message) -> Diagnosis:
    cause = Fault(
        "missing-allocator",
        "A Triton kernel makes a tensor descriptor, which takes scratch memory on this GPU. "
        "Call triton.set_allocator before the launch.",
    )
    return Diagnosis("a kernel needs an allocator", [cause], [commands.dry_run(message)])


FAMILIES = (
    Family(r"requires a runtime memory allocation|no allocator was set", _no_allocator),
    Family(
        r"expects arch to be (?:one of )?(?P<wanted>.{1,300}?),? but got (?P<own>\S{1,40})",
        _other_architecture,
    ),
    Family(
        r"only supports? (?:\w{1,12} ){0,3}(?:Volta|Turing|Ampere|Ada|Hopper|Blackwell|sm_?\d\d)"
        r"|(?:is )?only supported on (?:CUDA )?(?:devices with )?(?:compute capability|sm_?\d\d|Hopper"
        r"|Blackwell|Ampere)"
        r"|requires (?:a GPU with |device with )?(?:compute capability|CUDA capability"
        r"|sm_?\d\d\d?\b(?! or higher))"
        r"|unsupported (?:cuda |device )?(?:compute capability|sm version)"
        r"|no (?:compiled )?\w{1,40} for (?:CUDA )?device capability",
        _refuses_the_gpu,
    ),
)
FALLBACKS = (
    Family(
        rf"(?:{_ABOUT_SHARED_MEMORY}).{{0,120}}?(?:exceed|too (?:large|much|big)|insufficient|not enough"
        rf"|larger than|available|limit|only )"
        rf"|(?:exceeds?|too much|insufficient|not enough|out of|failed to (?:set|configure"
        rf"|allocate)).{{0,80}}?(?:{_ABOUT_SHARED_MEMORY})",
        _too_much_shared_memory,
    ),
)
"""The loose patterns that are tried only where no precise family matches."""
