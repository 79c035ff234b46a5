"""Records a command, and explains its failed launches as they happen."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from launchfit.evidence.python.session import guest_variables
from launchfit.evidence.run.code import FoundCode
from launchfit.evidence.run.facts import kernel_facts
from launchfit.evidence.run.run import RunLaunch
from launchfit.evidence.run.session import Recorded, run_recorded
from launchfit.model.loading import Gpu
from launchfit.results.finding import Finding
from launchfit.rules.engine import judge_kernel
from launchfit.rules.findings import brief, fold_objections
from launchfit.targets import known_targets
from launchfit.targets.known import known_target


def record(
    command: Sequence[str], output: Path, explain: Callable[[Finding], None], tell: Callable[[str], None]
) -> Recorded:
    """Runs and records a command.

    Each fault of a kernel is explained once, however many launches and processes have it.
    """
    seen: set[tuple[str | None, ...]] = set()

    def on_failure(launch: RunLaunch) -> None:
        kernel = launch.kernel
        name = kernel.gpu or "this GPU"
        # A GPU that is not known gets only the driver's own words, so any target can carry its name.
        gpu = Gpu(name, known_target(name) or replace(known_targets()[0], base=name))
        on_this_gpu = replace(launch, kernel=replace(kernel, gpu=name))
        [judged] = judge_kernel(kernel_facts([on_this_gpu], FoundCode(file=kernel.library), [gpu])).launches
        first = judged.objections[0]
        # After a kernel faults, every later launch fails with the same error.
        fault = (kernel.name, first.rule) if first.rule else (launch.error,)
        if fault in seen:
            return
        seen.add(fault)
        if first.rule:
            explain(fold_objections([first], [name])[0])
        else:
            tell(f"{brief(kernel.name)}: {first.reason}; an earlier call or kernel may be at fault")

    return run_recorded(command, output, on_failure=on_failure, variables=guest_variables())
