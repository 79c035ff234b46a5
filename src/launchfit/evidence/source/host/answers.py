"""Answers, for each target, the queries that host code makes to the runtime about a device or a kernel."""

from launchfit.analysis.symbolic import terms
from launchfit.analysis.symbolic.intervals import Range
from launchfit.analysis.symbolic.terms import Integer, Origin, Symbol, Term, Value
from launchfit.evidence.source.host.job import HostQuestion, version
from launchfit.model import judge
from launchfit.model.device import device_properties
from launchfit.model.kernel import Kernel
from launchfit.targets import Target

_MOST_SMS = 4096
"""An upper bound on the SMs, which vary within an architecture. It is over ten times what any GPU has."""


class TargetAnswers:
    """Puts one target's answers in place of the questions in a term."""

    def __init__(self, target: Target, question: HostQuestion) -> None:
        self.target, self._kernels = target, question.figures.get(target.name, {})
        self.is_known = "one-gpu" not in question.options.withdrawn
        """False if the device that is queried may differ from the one that launches."""
        self._sms = question.sms.get(target.name, (1, _MOST_SMS))
        self._device = device_properties(target)
        if self._sms[0] == self._sms[1]:
            self._device["multiProcessorCount"] = self._sms[0]
        versions = question.versions.get(target.name, (version(target), version(target)))
        self._versions = dict(zip(("ptxVersion", "binaryVersion"), versions, strict=True))
        self.lacking: set[str] = set()
        """The kernels that were queried, and whose figures were not given."""
        self._done: dict[Term, Value] = {}
        self._unknown: dict[Term, Symbol] = {}

    def __call__(self, value: Integer) -> Integer:
        return terms.integer(terms.answered(value, self._answer, self._done))

    @property
    def sms(self) -> Integer:
        return self(terms.ask("multiProcessorCount"))

    def _answer(self, ask: Term) -> Value:
        question, name, *arguments = ask.args
        if not self.is_known:
            cause = "the device that was asked may be another"
            return self._unknown.setdefault(ask, Symbol(Origin.DEVICE, ask.bounds, cause=cause))
        if name is None and question in self._device:
            return self._device[question]
        if question in self._versions:
            return self._versions[question]
        kernel = self._kernels.get(name)
        within = self._sms if question == "multiProcessorCount" else (1, _MOST_SMS)
        if name is not None:
            numbers = [argument if isinstance(argument, int) else None for argument in arguments]
            if (answer := _kernel_answer(question, self.target, kernel, numbers)) is not None:
                return answer
            if name and kernel is None:
                self.lacking.add(name)
            within = self._range_of(question, kernel, numbers)
        if ask not in self._unknown:
            subject = "the GPU's" if name is None else "the kernel's"
            self._unknown[ask] = Symbol(Origin.DEVICE, within, cause=f"it depends on {subject} {question}")
        return self._unknown[ask]

    def _range_of(self, question: str, kernel: Kernel | None, arguments: list[int | None]) -> Range:
        target = self.target
        threads = judge.max_threads(kernel, target) if kernel else target.max_threads_per_block
        if question == "best block":
            return 1, min(threads, arguments[1] or threads)
        return {
            "maxThreadsPerBlock": (1, threads),
            "blocks": (0, target.max_blocks_per_sm),
            "best blocks": (1, target.max_blocks_per_sm),
            "numRegs": (0, target.max_registers_per_thread),
            "sharedSizeBytes": (0, target.default_smem_per_block),
        }[question]


def _kernel_answer(
    question: str, target: Target, kernel: Kernel | None, arguments: list[int | None]
) -> int | None:
    """Returns the runtime's answer about a kernel, or None if its figures or an argument are not known."""
    known = [argument for argument in arguments if argument is not None]
    if kernel is None or len(known) < len(arguments):
        return None
    if question == "blocks":
        threads, smem, carve_out = known
        if threads <= 0 or smem < 0:
            return 0
        return judge.admitted_blocks(kernel, threads, smem, target, carve_out)
    if question == "best block":
        return _best_block(kernel, target, *known)
    if question == "best blocks":
        return judge.admitted_blocks(kernel, _best_block(kernel, target, *known), max(known[0], 0), target)
    ceiling = judge.max_threads(kernel, target)
    return {
        "maxThreadsPerBlock": ceiling,
        "numRegs": kernel.registers,
        "sharedSizeBytes": kernel.static_smem,
    }[question]


def _best_block(kernel: Kernel, target: Target, smem: int, limit: int) -> int:
    """Models `cudaOccupancyMaxPotentialBlockSize`: the largest size that keeps the most threads resident."""
    ceiling = min(judge.max_threads(kernel, target), limit or target.max_threads_per_block)
    sizes = [ceiling, *range((ceiling - 1) // target.warp_size * target.warp_size, 0, -target.warp_size)]
    return max(sizes, key=lambda size: size * judge.blocks_per_sm(kernel, size, max(smem, 0), target))
